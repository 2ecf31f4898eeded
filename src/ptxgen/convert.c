/* Conversions, and the lanes of vectors.
 *
 * A vector is a row of registers, its words; 16-bit lanes share a word in pairs. Taking a word,
 * joining words and casting cost no instruction: the printer only looks up other register names.
 */
#include "ptxgen/graph.h"

ptx_val word_of(ptx_builder *b, ptx_val v, int index)
{
    if (!is_usable(b))
        return NO_VALUE;
    if (word_count(v.type) == 1)
        return v;
    if (is_immediate(v))
        return ptx_const(word_type(v.type), v.bits);
    if (node_if(b, v, OP_JOIN))
        return args_of(b, node_if(b, v, OP_JOIN))[index];
    return add_node(b, (struct node){OP_WORD, word_type(v.type), index}, &v, 1);
}

/* The value whose pieces 0, 1, ... these are, by `op`, if there is one of this type. */
static ptx_val whole_of(const ptx_builder *b, enum op op, ptx_type type, const ptx_val *pieces,
                        int count)
{
    bool uniform = ptx_scalar(type) == ptx_scalar(pieces[0].type);
    for (int i = 0; i < count; i++)
        uniform &= is_immediate(pieces[i]) && same_value(pieces[i], pieces[0]);
    if (uniform)
        return ptx_const(type, pieces[0].bits);
    ptx_val whole = NO_VALUE;
    for (int i = 0; i < count; i++) {
        const struct node *piece = node_if(b, pieces[i], op);
        if (!piece || piece->detail != i || (i && !same_value(args_of(b, piece)[0], whole)))
            return NO_VALUE;
        whole = args_of(b, piece)[0];
    }
    return whole.type == type ? whole : NO_VALUE;
}

static ptx_val assemble(ptx_builder *b, enum op op, ptx_type type, const ptx_val *pieces, int count)
{
    if (!is_usable(b))
        return NO_VALUE;
    if (count == 1)
        return pieces[0];
    ptx_val whole = whole_of(b, op == OP_JOIN ? OP_WORD : OP_PART, type, pieces, count);
    return whole.type ? whole : add_node(b, (struct node){.op = op, .type = type}, pieces, count);
}

ptx_val join_words(ptx_builder *b, ptx_type type, const ptx_val *words)
{
    return assemble(b, OP_JOIN, type, words, word_count(type));
}

static ptx_val part_of(ptx_builder *b, ptx_val word, ptx_type type, int index)
{
    const struct node *pair = is_usable(b) ? node_if(b, word, OP_PAIR) : NULL;
    if (pair && args_of(b, pair)[index].type == type)
        return args_of(b, pair)[index];
    return add_node(b, (struct node){OP_PART, type, index}, &word, 1);
}

ptx_val ptx_lane(ptx_builder *b, ptx_val vector, int index)
{
    ptx_type type = vector.type;
    if (!check_value(b, __func__, vector) ||
        !EXPECT(b, index >= 0 && index < ptx_lanes(type), "ptx_lane: %s has no lane %d",
                TYPE_TEXT(type), index))
        return NO_VALUE;
    if (is_immediate(vector))
        return type == LITERAL ? vector : ptx_const(ptx_scalar(type), vector.bits);
    if (ptx_lanes(word_type(type)) == 1)
        return word_of(b, vector, index);
    return part_of(b, word_of(b, vector, index / 2), ptx_scalar(type), index % 2);
}

ptx_val ptx_pack(ptx_builder *b, const ptx_val *parts, int count)
{
    if (!EXPECT(b, parts && count >= 1 && count <= 8, "ptx_pack: %d parts; it takes 1 to 8", count))
        return NO_VALUE;
    ptx_val own[8], words[MAX_WORDS] = {0};
    for (int i = 0; i < count; i++)
        own[i] = parts[i];
    if (!unify(b, __func__, own, count, PTX_U32))
        return NO_VALUE;
    ptx_type part = own[0].type, type = ptx_vec(ptx_scalar(part), count * ptx_lanes(part));
    if (!EXPECT(b, is_value_type(type), "ptx_pack: %s is not a vector type", TYPE_TEXT(type)))
        return NO_VALUE;
    for (int i = 0; i < word_count(type); i++)
        words[i] = word_type(type) == word_type(part)
                       ? word_of(b, own[i / word_count(part)], i % word_count(part))
                       : assemble(b, OP_PAIR, word_type(type), &own[i + i], 2);
    return join_words(b, type, words);
}

/* Between 64-bit words and pairs of 32-bit ones. */
static ptx_val regroup(ptx_builder *b, ptx_val x, ptx_type type)
{
    ptx_val words[MAX_WORDS] = {0};
    for (int i = 0; i < word_count(type); i++)
        words[i] = word_count(type) > word_count(x.type)
                       ? part_of(b, word_of(b, x, i / 2), word_type(type), i % 2)
                       : assemble(b, OP_PAIR, word_type(type),
                                  ARGS(word_of(b, x, 2 * i), word_of(b, x, 2 * i + 1)));
    return join_words(b, type, words);
}

ptx_val ptx_bitcast(ptx_builder *b, ptx_val x, ptx_type type)
{
    if (!unify(b, __func__, &x, 1, type) ||
        !EXPECT(b, is_value_type(type) && ptx_type_size(type) == ptx_type_size(x.type),
                "ptx_bitcast: %s and %s differ in size", TYPE_TEXT(x.type), TYPE_TEXT(type)))
        return NO_VALUE;
    if (node_if(b, x, OP_CAST))
        x = args_of(b, node_if(b, x, OP_CAST))[0];
    if (x.type == type)
        return x;
    if (is_immediate(x) && (!x.bits || ptx_lanes(x.type) == ptx_lanes(type)))
        return ptx_const(type, x.bits);
    if (word_count(x.type) != word_count(type))
        return regroup(b, x, type);
    return add_node(b, (struct node){.op = OP_CAST, .type = type}, &x, 1);
}

/* A bf16 is the upper half of an f32, so a lane of a pair widens with one shift or mask. */
static ptx_val widen_bf16(ptx_builder *b, ptx_val x)
{
    const struct node *part = node_if(b, x, OP_PART);
    bool high = part && part->detail;
    ptx_val bits = part ? ptx_bitcast(b, args_of(b, part)[0], PTX_U32)
                        : ptx_convert(b, ptx_bitcast(b, x, PTX_U16), PTX_U32);
    bits = high ? ptx_and(b, bits, ptx_u32(0xffff0000)) : ptx_shl(b, bits, ptx_int(16));
    return ptx_bitcast(b, bits, PTX_F32);
}

/* Before sm_80: add just under half a unit, and one more if that breaks a tie towards even. */
static ptx_val round_to_bf16_by_bits(ptx_builder *b, ptx_val x)
{
    ptx_val bits = ptx_bitcast(b, x, PTX_U32);
    ptx_val odd = ptx_and(b, ptx_shr(b, bits, ptx_int(16)), ptx_int(1));
    ptx_val rounded = ptx_shr(b, ptx_add(b, ptx_add(b, bits, odd), ptx_int(0x7fff)), ptx_int(16));
    rounded = ptx_select(b, ptx_ne(b, x, x), ptx_int(0x7fff), rounded);
    return ptx_bitcast(b, ptx_convert(b, rounded, PTX_U16), PTX_BF16);
}

static ptx_val convert_scalar(ptx_builder *b, ptx_val x, ptx_type to);

/* An f32 on the way to bf16. Rounding it to nearest could make a tie that x was not, so it is cut
 * instead, and its last bit records whether anything was lost. */
static ptx_val round_to_odd_f32(ptx_builder *b, ptx_val x)
{
    if (ptx_type_size(x.type) < 4)
        return convert_scalar(b, x, PTX_F32);
    ptx_val cut =
        add_text(b, OP_TEXT_PURE, PTX_F32, &x, 1, "cvt.rz.f32.%s $0, $1;", ptx_type_name(x.type));
    ptx_val lost = convert_scalar(b, ptx_ne(b, convert_scalar(b, cut, x.type), x), PTX_U32);
    return ptx_bitcast(b, ptx_or(b, ptx_bitcast(b, cut, PTX_U32), lost), PTX_F32);
}

static ptx_val convert_scalar(ptx_builder *b, ptx_val x, ptx_type to)
{
    ptx_type from = x.type;
    if (!is_usable(b) || from == to)
        return is_usable(b) ? x : NO_VALUE;
    if (to == PTX_TF32)
        return check_type(b, "ptx_convert", &x, PTX_F32) && check_target(b, "tf32", 80, 70)
                   ? add_node(b, (struct node){OP_CONVERT, PTX_F32, true}, &x, 1)
                   : NO_VALUE;
    bool integers = !in_set(from, FLOATS) && !in_set(to, FLOATS);
    if (is_immediate(x) && (integers || !x.bits))
        return ptx_const(to, (uint64_t)const_value(x));
    if (from == PTX_PRED)
        return convert_scalar(b, ptx_select(b, x, ptx_u32(1), ptx_u32(0)), to);
    if (integers && ptx_type_size(from) == ptx_type_size(to))
        return ptx_bitcast(b, x, to);
    if (from == PTX_BF16)
        return convert_scalar(b, widen_bf16(b, x), to);
    if (to == PTX_BF16 && from != PTX_F32)
        return convert_scalar(b, round_to_odd_f32(b, x), to);
    if (to == PTX_BF16 && b->sm < 80)
        return round_to_bf16_by_bits(b, x);
    return add_node(b, (struct node){.op = OP_CONVERT, .type = to}, &x, 1);
}

ptx_val ptx_convert(ptx_builder *b, ptx_val x, ptx_type scalar)
{
    if (!unify(b, __func__, &x, 1, PTX_S64) ||
        !EXPECT(b, ptx_lanes(scalar) == 1 && ptx_type_size(scalar),
                "ptx_convert: %s is not a scalar number type", TYPE_TEXT(scalar)))
        return NO_VALUE;
    int lanes = ptx_lanes(x.type);
    bool by_pairs =
        ptx_scalar(x.type) == PTX_F32 && in_set(scalar, HALVES) && lanes > 1 && b->sm >= 80;
    ptx_val parts[8];
    int count = by_pairs ? lanes / 2 : lanes;
    for (int i = 0; i < count; i++)
        parts[i] = by_pairs ? add_node(b, (struct node){OP_CONVERT, ptx_vec(scalar, 2)},
                                       ARGS(ptx_lane(b, x, 2 * i + 1), ptx_lane(b, x, 2 * i)))
                            : convert_scalar(b, ptx_lane(b, x, i), scalar);
    return ptx_pack(b, parts, count);
}
