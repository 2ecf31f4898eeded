/* Nodes that are PTX text: the caller's own, and the instructions that only PTX has. */
#include "ptxgen/graph.h"

#include <stdlib.h>

enum { MAX_RAW_OPERANDS = 256 };

ptx_val add_text(ptx_builder *b, enum op op, ptx_type type, const ptx_val *args, int count,
                 const char *format, ...)
{
    if (!is_usable(b))
        return NO_VALUE;
    struct text text = {0};
    va_list list;
    va_start(list, format);
    text_add_list(&text, format, list);
    va_end(list);
    if (text.failed)
        fail_no_memory(b);
    ptx_val result = add_node(b, (struct node){op, type, 0, text.chars}, args, count);
    free(text.chars);
    return result;
}

void add_plain(ptx_builder *b, const char *function, int sm, int ptx_version, const char *text)
{
    if (check_target(b, function, sm, ptx_version))
        add_node(b, (struct node){.op = OP_TEXT_EFFECT, .text = text}, NULL, 0);
}

static bool check_text(ptx_builder *b, const char *function, const char *text, int operands)
{
    if (!EXPECT(b, text && *text, "%s: there is no text", function))
        return false;
    for (const char *c = text; *c; c++) {
        bool ascii = (*c >= ' ' && *c <= '~') || *c == '\n' || *c == '\t';
        bool operand = c[0] == '$' && c[1] >= '0' && c[1] <= '9';
        if (!EXPECT(b, ascii, "%s: byte %td of the text is not printable ASCII", function,
                    c - text) ||
            !EXPECT(b, !operand || strtol(c + 1, NULL, 10) < operands,
                    "%s: the text names $%ld, and there are %d operands", function,
                    strtol(c + 1, NULL, 10), operands))
            return false;
    }
    return true;
}

static bool check_count(ptx_builder *b, const char *function, const void *array, int count)
{
    return EXPECT(b, count >= 0 && count <= MAX_RAW_OPERANDS && (array || !count),
                  "%s: %d operands; it takes an array of up to %d", function, count,
                  MAX_RAW_OPERANDS);
}

static bool take_inputs(ptx_builder *b, const char *function, ptx_val *args, const ptx_val *inputs,
                        int count)
{
    if (!check_count(b, function, inputs, count))
        return false;
    for (int i = 0; i < count; i++) {
        args[i] = inputs[i];
        if (!unify(b, function, &args[i], 1, PTX_S64))
            return false;
    }
    return true;
}

ptx_val ptx_raw_pure(ptx_builder *b, ptx_type type, const char *text, const ptx_val *inputs,
                     int input_count)
{
    ptx_val args[MAX_RAW_OPERANDS];
    if (!EXPECT(b, is_value_type(type), "ptx_raw_pure: the result cannot be of %s",
                TYPE_TEXT(type)) ||
        !take_inputs(b, __func__, args, inputs, input_count) ||
        !check_text(b, __func__, text, input_count + 1))
        return NO_VALUE;
    return add_node(b, (struct node){OP_TEXT_PURE, type, 0, text}, args, input_count);
}

void ptx_raw(ptx_builder *b, const char *text, const ptx_var *outputs, int output_count,
             const ptx_val *inputs, int input_count)
{
    ptx_val args[2 * MAX_RAW_OPERANDS];
    if (!check_count(b, __func__, outputs, output_count))
        return;
    for (int i = 0; i < output_count; i++) {
        check_var(b, __func__, outputs[i]);
        args[i] = outputs[i].slot;
    }
    if (take_inputs(b, __func__, args + output_count, inputs, input_count) &&
        check_text(b, __func__, text, output_count + input_count))
        add_node(b, (struct node){.op = OP_TEXT_EFFECT, .text = text}, args,
                 output_count + input_count);
}

void ptx_require(ptx_builder *b, int sm, int ptx_version)
{
    check_target(b, "raw PTX", sm, ptx_version);
}
