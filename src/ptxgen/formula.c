/* The formula's builder stores the result and is finished as a kernel. That checks it, and gives
 * a text to hash and the canonical order in which to copy its nodes. */
#include "ptxgen/formula.h"

#include "base/error.h"
#include "base/util.h"
#include "ptxgen/graph.h"

#include <stdlib.h>
#include <string.h>

struct formula {
    ptx_builder *source;
    ptx_val result;
    uint32_t *order, count;
};

static void check_nodes(ptx_builder *b, int inputs)
{
    for (uint32_t i = 0; is_usable(b) && i < b->node_count; i++) {
        enum op op = b->nodes[i].op;
        if (op == OP_SPECIAL || op == OP_SHARED || b->param_count > inputs)
            ptx_fail(b, "it asks for a thread's place, shared memory or a parameter of its own");
        else if (op != OP_COMMENT && op != OP_LOAD && op_table[op].kind != PURE)
            ptx_fail(b, "it stores, branches, loops or has another effect; it may only load and "
                        "compute, and choose with ptx_select");
    }
}

ptx_status formula_create(ptx_builder *b, int inputs, ptx_val result, struct formula **formula)
{
    const char *text;
    check_nodes(b, inputs);
    ptx_store(b, ptx_param_ptr(b, inputs, "formula_result", result.type), result);
    ptx_status status = ptx_builder_finish(b, &text);
    struct formula own = {b, result};
    own.order = status == PTX_OK ? schedule(b, &own.count) : NULL;
    *formula = own.order ? malloc(sizeof own) : NULL;
    if (*formula) {
        **formula = own;
        return PTX_OK;
    }
    free(own.order);
    ptx_builder_destroy(b);
    return status == PTX_OK ? FAIL(PTX_ERROR_NO_MEMORY, "out of memory for a formula") : status;
}

void formula_destroy(struct formula *formula)
{
    if (!formula)
        return;
    ptx_builder_destroy(formula->source);
    free(formula->order);
    free(formula);
}

uint64_t formula_hash(const struct formula *formula)
{
    const char *text = formula->source->output.chars;
    return hash_bytes(HASH_START, text, strlen(text));
}

static const struct node *node_at(const struct formula *formula, uint32_t i)
{
    return &formula->source->nodes[formula->order[i]];
}

bool formula_reads(const struct formula *formula, int input)
{
    for (uint32_t i = 0; i < formula->count; i++)
        if (node_at(formula, i)->op == OP_PARAM && node_at(formula, i)->detail == input)
            return true;
    return false;
}

static bool loads_through(const ptx_builder *b, const struct node *node, int input)
{
    if (node->op != OP_LOAD)
        return false;
    do
        node = &b->nodes[args_of(b, node)[0].bits];
    while (node->op == OP_AT || node->op == OP_CAST);
    return node->op == OP_PARAM && node->detail == input;
}

int formula_element_size(const struct formula *formula, int input)
{
    int64_t size = 1;
    for (uint32_t i = 0; i < formula->count; i++)
        if (loads_through(formula->source, node_at(formula, i), input))
            size = max64(size, ptx_type_size(ptx_scalar(node_at(formula, i)->type)));
    return (int)size;
}

/* Nodes are copied without folding, so an operand that was in a register must be in one again. */
static ptx_val in_register(ptx_builder *b, ptx_val v)
{
    struct node sum = {.op = OP_ADD, .type = v.type};
    return is_immediate(v) ? add_node(b, sum, ARGS(v, ptx_zero(v.type))) : v;
}

/* `copies` has a value for each node of the source, and then room for as many as its operands. */
static ptx_val copy_node(ptx_builder *b, const ptx_builder *source, const struct node *node,
                         ptx_val *copies)
{
    ptx_val *args = copies + source->node_count;
    for (uint32_t i = 0; i < node->arg_count; i++) {
        ptx_val arg = args_of(source, node)[i];
        args[i] = is_immediate(arg) ? arg : copies[arg.bits];
    }
    return add_node(b, (struct node){node->op, node->type, node->detail, node->text}, args,
                    (int)node->arg_count);
}

ptx_val formula_apply(ptx_builder *b, const struct formula *formula, const ptx_val *inputs)
{
    const ptx_builder *source = formula->source;
    if (!check_target(b, "a formula", source->sm, source->ptx_version))
        return NO_VALUE;
    b->arch_specific |= source->arch_specific;
    ptx_val *copies = calloc(source->node_count + source->arg_count, sizeof *copies);
    if (!copies) {
        fail_no_memory(b);
        return NO_VALUE;
    }
    for (uint32_t i = 0; i < formula->count; i++) {
        const struct node *node = node_at(formula, i);
        ptx_val *copy = &copies[formula->order[i]];
        if (node->op != OP_PARAM && op_table[node->op].kind != EFFECT)
            *copy = copy_node(b, source, node, copies);
        else if (node->op == OP_PARAM && node->detail < source->param_count - 1)
            *copy = in_register(b, inputs[node->detail]);
    }
    ptx_val result = is_immediate(formula->result) ? formula->result : copies[formula->result.bits];
    free(copies);
    return result;
}

static ptx_val repeat_steps(ptx_builder *b, ptx_val address, ptx_val start)
{
    const struct node *node = &b->nodes[address.bits];
    if (node->op == OP_PARAM)
        return start;
    ptx_val from = args_of(b, node)[0];
    if (node->op == OP_CAST)
        return repeat_steps(b, from, start);
    struct node step = {OP_AT, node->type, node->detail};
    ptx_val index = args_of(b, node)[1];
    return add_node(b, step, ARGS(repeat_steps(b, from, start), index));
}

ptx_ptr same_steps_from(ptx_builder *b, ptx_ptr p, ptx_ptr start)
{
    if (!check_global(b, __func__, p) || !check_global(b, __func__, start))
        return (ptx_ptr){0};
    p.base = repeat_steps(b, p.base, start.base);
    return p;
}
