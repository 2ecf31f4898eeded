/* Types, literals, and the expressions of nodes that only compute. */
#include "ptxgen/source/printer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_DECIMAL = 1 << 24, LONGEST_VECTOR = 16 };

/* The scalar type that holds one word of a value. */
static ptx_type holder_of(ptx_type type)
{
    return in_set(type, TRUTHS | NUMBERS) ? ptx_scalar(type) : PTX_U32;
}

ptx_type stored_type(ptx_type type)
{
    int size = ptx_type_size(type);
    return size == 1 ? PTX_U8 : size == 2 ? PTX_U16 : holder_of(type);
}

static bool has_type(const struct printer *p, ptx_type type)
{
    ptx_type holder = holder_of(type);
    if (in_set(type, 1 << PTX_S8 | 1 << PTX_S16) || ptx_type_size(type) > LONGEST_VECTOR)
        return false;
    if (holder == PTX_U64 && ptx_lanes(type) > 1)
        return p->facts->has_long_integers;
    return holder == PTX_F64 ? p->facts->has_f64 : p->language->types[holder] != NULL;
}

const char *type_name(struct printer *p, ptx_type type)
{
    if (!has_type(p, type))
        return refuse(p, format(p, "the type %s", TYPE_TEXT(type)));
    const char *word = p->language->types[holder_of(type)];
    if (word_count(type) == 1)
        return word;
    return fill(p, p->language->vector_type, word, WITH(format(p, "%d", word_count(type))));
}

const char *spell(struct printer *p, enum op op, ptx_type from, ptx_type to,
                  const char *const *operands)
{
    const char *template = find_spelling(p->language, op, from, to);
    const char *type = type_name(p, to);
    if (template)
        return fill(p, template, type, operands);
    if (op_table[op].function)
        return refuse(p, format(p, "%s on %s", op_table[op].function, TYPE_TEXT(from)));
    return refuse(p, format(p, "a conversion from %s to %s", TYPE_TEXT(from), TYPE_TEXT(to)));
}

const char *reinterpret(struct printer *p, const char *text, ptx_type from, ptx_type to)
{
    if (holder_of(from) == holder_of(to))
        return text;
    return spell(p, OP_CAST, holder_of(from), holder_of(to), WITH(text));
}

/* ---- Literals ---- */

static const char *unsigned_literal(struct printer *p, uint64_t bits)
{
    return format(p, bits < LARGEST_DECIMAL && bits != 0xffff ? "%" PRIu64 "u" : "%#" PRIx64 "u",
                  bits);
}

/* C has no literal of the most negative number. */
static const char *integer_literal(struct printer *p, ptx_val v)
{
    int64_t value = const_value(v), least = v.type == PTX_S32 ? INT32_MIN : INT64_MIN;
    if (is_signed(v.type) && value == least)
        return format(p, "%s - 1", integer_literal(p, ptx_const(v.type, v.bits + 1)));
    const char *text =
        is_signed(v.type) ? format(p, "%" PRId64, value) : unsigned_literal(p, v.bits);
    if (ptx_type_size(v.type) < 8)
        return text;
    return fill(
        p, p->language->long_literal, type_name(p, v.type),
        WITH(text, unsigned_literal(p, (uint32_t)v.bits), unsigned_literal(p, v.bits >> 32)));
}

/* The fewest digits that give the value back, whether a compiler reads them at once or by way of
 * f64. Only the digits are taken from printf, as its decimal point depends on the locale. */
static const char *decimal(struct printer *p, double value, bool is_single)
{
    char text[40];
    for (int digits = 6; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (is_single ? strtof(text, NULL) == value && (float)strtod(text, NULL) == value
                      : strtod(text, NULL) == value)
            break;
    }
    int whole = (int)strspn(text, "-0123456789");
    const char *rest = text + whole + strcspn(text + whole, "0123456789e");
    return format(p, "%.*s.%s%s%s", whole, text, *rest && *rest != 'e' ? "" : "0", rest,
                  is_single ? "f" : "");
}

static const char *real_literal(struct printer *p, ptx_val v)
{
    bool is_single = v.type == PTX_F32;
    union {
        uint64_t bits;
        float single; /* hosts are little-endian */
        double twice;
    } as = {v.bits};
    double value = is_single ? as.single : as.twice;
    if (isfinite(value))
        return decimal(p, value, is_single);
    ptx_val bits = ptx_const(is_single ? PTX_U32 : PTX_U64, v.bits);
    const char *text = integer_literal(p, bits);
    return reinterpret(p, p->language->has_pointers ? text : format(p, "not_constant(%s)", text),
                       bits.type, v.type);
}

static const char *word_literal(struct printer *p, ptx_val v)
{
    ptx_type word = word_type(v.type);
    type_name(p, word);
    if (word == PTX_PRED)
        return v.bits ? "true" : "false";
    if (in_set(word, REALS))
        return real_literal(p, ptx_const(word, v.bits));
    uint64_t bits = ptx_lanes(word) == 2 ? v.bits << 16 | v.bits : v.bits;
    return integer_literal(p, ptx_const(holder_of(word), bits));
}

/* ---- Values ---- */

const char *vector_text(struct printer *p, ptx_type type, const char *const *words)
{
    const char *name = type_name(p, type), *list = words[0];
    if (word_count(type) == 1)
        return list;
    for (int i = 1; i < word_count(type); i++)
        list = format(p, "%s, %s", list, words[i]);
    return fill(p, p->language->vector, name, WITH(list));
}

const char *word_text(struct printer *p, ptx_val v, int index)
{
    if (is_immediate(v))
        return word_literal(p, v);
    const struct node *node = node_of(p, v);
    if (node->op == OP_JOIN && note_of(p, node)->is_inline)
        return value_text(p, operand_of(p, node, index));
    const char *whole = value_text(p, v);
    return word_count(v.type) == 1 ? whole : format(p, "%s.%c", whole, "xyzw"[index % 4]);
}

const char *value_text(struct printer *p, ptx_val v)
{
    if (!is_immediate(v))
        return p->notes[v.bits].root ? refuse(p, "ptx_address") : p->notes[v.bits].text;
    const char *words[MAX_WORDS];
    for (int i = 0; i < MAX_WORDS; i++)
        words[i] = i ? words[0] : word_literal(p, v);
    return vector_text(p, v.type, words);
}

/* ---- Nodes ---- */

const char *operand_text(struct printer *p, const struct node *node, int index)
{
    return value_text(p, operand_of(p, node, index));
}

/* The builder subtracts a constant by adding its negative. */
static bool is_subtrahend(ptx_val v)
{
    int32_t value = (int32_t)v.bits;
    return is_immediate(v) && in_set(v.type, WORDS) && value < 0 && value > -LARGEST_DECIMAL;
}

static const char *sum_text(struct printer *p, const char *first, ptx_val last)
{
    bool subtracts = is_subtrahend(last);
    const char *text = value_text(p, subtracts ? ptx_const(last.type, -last.bits) : last);
    return spell(p, subtracts ? OP_SUB : OP_ADD, last.type, last.type, WITH(first, text));
}

static const char *mad_text(struct printer *p, const struct node *node)
{
    ptx_val factor = operand_of(p, node, 1), addend = operand_of(p, node, 2);
    bool subtracts = is_subtrahend(factor);
    const char *texts[2] = {operand_text(p, node, 0)};
    texts[1] = value_text(p, subtracts ? ptx_const(factor.type, -factor.bits) : factor);
    const char *product = spell(p, OP_MUL, node->type, node->type, texts);
    if (!subtracts)
        return sum_text(p, product, addend);
    return spell(p, OP_SUB, node->type, node->type, WITH(value_text(p, addend), product));
}

static const char *arithmetic_text(struct printer *p, const struct node *node)
{
    ptx_val last = operand_of(p, node, (int)node->arg_count - 1);
    const char *texts[3] = {0};
    if (op_table[node->op].flags & SHIFTS && is_immediate(last) &&
        last.bits >= 8 * (uint64_t)ptx_type_size(node->type))
        return refuse(p, "a shift past the width of its type");
    for (int i = 0; i < (int)node->arg_count; i++)
        texts[i] = operand_text(p, node, i);
    return spell(p, node->op, operand_of(p, node, 0).type, node->type, texts);
}

static const char *convert_text(struct printer *p, const struct node *node)
{
    ptx_type from = operand_of(p, node, 0).type;
    const char *first = operand_text(p, node, 0);
    if (node->detail)
        return refuse(p, "rounding to tf32");
    if (node->arg_count == 1)
        return spell(p, OP_CONVERT, from, node->type, WITH(first));
    return spell(p, OP_PAIR, from, node->type, WITH(operand_text(p, node, 1), first));
}

static const char *wordwise_text(struct printer *p, const struct node *node)
{
    ptx_val first = operand_of(p, node, 0);
    const char *words[MAX_WORDS] = {""};
    for (int i = 0; i < word_count(node->type); i++)
        words[i] = node->op == OP_JOIN
                       ? operand_text(p, node, i)
                       : reinterpret(p, word_text(p, first, i), first.type, node->type);
    return vector_text(p, node->type, words);
}

static const char *part_text(struct printer *p, const struct node *node)
{
    ptx_val whole = operand_of(p, node, 0);
    const char *text = value_text(p, whole);
    if (ptx_type_size(whole.type) == 4)
        return fill(p, node->detail ? "$.0 >> 16u" : "$.0 & 0xffffu", NULL, WITH(text));
    text = reinterpret(p, text, whole.type, PTX_U64);
    if (node->detail)
        text = spell(p, OP_SHR, PTX_U64, PTX_U64, WITH(text, "32u"));
    return reinterpret(p, spell(p, OP_CONVERT, PTX_U64, PTX_U32, WITH(text)), PTX_U32, node->type);
}

static const char *pair_text(struct printer *p, const struct node *node)
{
    const char *halves[2];
    for (int i = 0; i < 2; i++)
        halves[i] = reinterpret(p, operand_text(p, node, i), operand_of(p, node, i).type, PTX_U32);
    if (ptx_type_size(node->type) == 4)
        return fill(p, "$.0 | ($.1 << 16u)", NULL, halves);
    for (int i = 0; i < 2; i++)
        halves[i] = spell(p, OP_CONVERT, PTX_U32, PTX_U64, WITH(halves[i]));
    halves[1] = spell(p, OP_SHL, PTX_U64, PTX_U64, WITH(halves[1], "32u"));
    return reinterpret(p, spell(p, OP_ADD, PTX_U64, PTX_U64, halves), PTX_U64, node->type);
}

const char *position_name(struct printer *p, enum position position, int axis)
{
    static const char *const names[POSITIONS] = {"thread", "block", "blocks"};
    return format(p, "%s_%c", names[position], 'x' + axis);
}

/* A special register's name is "tid.x", say. */
static const char *special_text(struct printer *p, const char *name)
{
    const char *dot = strchr(name, '.');
    if (!dot)
        return refuse(p, format(p, "the special register %%%s", name));
    int axis = dot[1] - 'x';
    if (!strncmp(name, "ntid", 4))
        return format(p, "%uu", p->launch.block[axis]);
    enum position position = name[0] == 't' ? THREAD : name[0] == 'c' ? BLOCK : BLOCKS;
    p->reads_position[position][axis] = true;
    return position_name(p, position, axis);
}

static const char *scalar_text(struct printer *p, const struct node *node)
{
    const char *name = format(p, "arg_%s", p->b->params[node->detail].name);
    p->reads_scalars = true;
    return p->language->block ? format(p, "given.%s", name) : name;
}

const char *expression_of(struct printer *p, const struct node *node)
{
    if (node->op == OP_ADD && is_subtrahend(operand_of(p, node, 1)))
        return sum_text(p, operand_text(p, node, 0), operand_of(p, node, 1));
    if (node->op == OP_MAD && in_set(node->type, WORDS))
        return mad_text(p, node);
    /* clang-format off */
    switch (node->op) {
    case OP_CONVERT: return convert_text(p, node);
    case OP_CAST:
    case OP_JOIN:    return wordwise_text(p, node);
    case OP_WORD:    return word_text(p, operand_of(p, node, 0), (int)node->detail);
    case OP_PART:    return part_text(p, node);
    case OP_PAIR:    return pair_text(p, node);
    case OP_SPECIAL: return special_text(p, node->text);
    case OP_PARAM:   return scalar_text(p, node);
    case OP_GET:     return operand_text(p, node, 0);
    default:         return arithmetic_text(p, node);
    }
    /* clang-format on */
}
