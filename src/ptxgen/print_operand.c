/* Register names and literals. Registers are numbered as they are printed. */
#include "ptxgen/print.h"

#include <inttypes.h>
#include <stdio.h>

static const struct {
    const char *prefix, *type;
} classes[REG_CLASSES] = {
    [REG_PRED] = {"p", "pred"}, [REG_16] = {"h", "b16"}, [REG_32] = {"r", "b32"},
    [REG_F32] = {"f", "b32"},   [REG_64] = {"d", "b64"}, [REG_F64] = {"fd", "b64"},
};

static enum register_class class_of(ptx_type type)
{
    ptx_type word = word_type(type);
    int size = ptx_type_size(word);
    if (word == PTX_F32 || word == PTX_F64)
        return word == PTX_F32 ? REG_F32 : REG_F64;
    return size == 0 ? REG_PRED : size <= 2 ? REG_16 : size == 4 ? REG_32 : REG_64;
}

const char *bits_suffix(ptx_type type)
{
    return classes[class_of(type)].type;
}

struct type_text access_suffix(ptx_type type)
{
    static const char *const vectors[] = {[1] = "", [2] = ".v2", [4] = ".v4"};
    struct type_text suffix;
    snprintf(suffix.text, sizeof suffix.text, "%s.%s", vectors[word_count(type)],
             in_set(type, BYTES) ? "u8" : bits_suffix(type));
    return suffix;
}

void line(struct printer *p, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    text_add_line(&p->body, p->indent, format, args);
    va_end(args);
}

void allocate_registers(struct printer *p, ptx_val result)
{
    p->first_register[result.bits] = p->used[class_of(result.type)];
    p->used[class_of(result.type)] += (uint32_t)word_count(result.type);
}

static struct operand register_name(ptx_type type, uint32_t number)
{
    struct operand name;
    snprintf(name.text, sizeof name.text, "%%%s%u", classes[class_of(type)].prefix, number);
    return name;
}

struct operand scratch_register(struct printer *p, ptx_type type)
{
    return register_name(type, p->used[class_of(type)]++);
}

void declare_registers(const struct printer *p, struct text *out)
{
    for (int i = 0; i < REG_CLASSES; i++)
        if (p->used[i])
            text_add(out, "    .reg .%s %%%s<%u>;\n", classes[i].type, classes[i].prefix,
                     p->used[i]);
}

/* Follows casts, words and joins to the node or constant that really holds a word. */
static ptx_val resolve(const ptx_builder *b, ptx_val v, int *index)
{
    while (!is_immediate(v)) {
        const struct node *node = &b->nodes[v.bits];
        if (node->op != OP_CAST && node->op != OP_WORD && node->op != OP_JOIN)
            break;
        v = args_of(b, node)[node->op == OP_JOIN ? *index : 0];
        *index = node->op == OP_CAST ? *index : node->op == OP_WORD ? (int)node->detail : 0;
    }
    return v;
}

/* Floats are printed as their bits, which no locale can change. */
static struct operand literal(ptx_val source, ptx_type type)
{
    uint64_t bits = ptx_lanes(word_type(source.type)) == 2 ? source.bits * 0x10001 : source.bits;
    int64_t number = ptx_lanes(type) == 1 ? const_value(ptx_const(type, bits)) : (int64_t)bits;
    struct operand out;
    if (type == PTX_F32)
        snprintf(out.text, sizeof out.text, "0f%08" PRIX64, bits);
    else if (type == PTX_F64)
        snprintf(out.text, sizeof out.text, "0d%016" PRIX64, bits);
    else if (in_set(type, HALVES) || number > INT32_MAX || number < -INT32_MAX)
        snprintf(out.text, sizeof out.text, "0x%" PRIx64, bits);
    else
        snprintf(out.text, sizeof out.text, "%" PRId64, number);
    return out;
}

struct operand bits_operand(const struct printer *p, ptx_val v, int index)
{
    ptx_val source = resolve(p->b, v, &index);
    if (is_immediate(source))
        return literal(source, word_type(v.type));
    return register_name(source.type, p->first_register[source.bits] + (uint32_t)index);
}

struct operand word_operand(struct printer *p, ptx_val v, int index)
{
    struct operand operand = bits_operand(p, v, index);
    if (operand.text[0] == '%' || !in_set(v.type, HALVES | TRUTHS | BYTES))
        return operand;
    struct operand scratch = scratch_register(p, v.type);
    line(p, "mov.%s %s, %s;", bits_suffix(v.type), scratch.text, operand.text);
    return scratch;
}

struct operand value_operand(struct printer *p, ptx_val v)
{
    int count = word_count(v.type);
    if (count == 1)
        return word_operand(p, v, 0);
    struct operand list = {"{"};
    size_t length = 1;
    for (int i = 0; i < count; i++)
        length += (size_t)snprintf(list.text + length, sizeof list.text - length, "%.20s%s",
                                   word_operand(p, v, i).text, i + 1 < count ? ", " : "}");
    return list;
}
