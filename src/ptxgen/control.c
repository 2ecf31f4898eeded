/* Variables and structured control flow. PTX registers are mutable, so no phi nodes are needed. */
#include "ptxgen/graph.h"

ptx_var ptx_var_new(ptx_builder *b, ptx_val initial)
{
    if (!unify(b, __func__, &initial, 1, PTX_U32))
        return (ptx_var){0};
    return (ptx_var){add_node(b, (struct node){.op = OP_VAR, .type = initial.type}, &initial, 1)};
}

ptx_val ptx_get(ptx_builder *b, ptx_var var)
{
    if (!check_var(b, __func__, var))
        return NO_VALUE;
    return add_node(b, (struct node){.op = OP_GET, .type = var.slot.type}, &var.slot, 1);
}

void ptx_set(ptx_builder *b, ptx_var var, ptx_val value)
{
    if (check_var(b, __func__, var) && check_type(b, __func__, &value, var.slot.type))
        add_node(b, (struct node){.op = OP_SET}, ARGS(var.slot, value));
}

/* Effects open blocks, so their ids do not depend on the C compiler, and serve as labels. */
static struct block *open_block(ptx_builder *b, struct block block)
{
    if (!EXPECT(b, b->depth + 1 < MAX_DEPTH, "blocks are nested over %d deep", MAX_DEPTH - 1))
        return NULL;
    block.id = ++b->block_count;
    block.dead |= b->blocks[b->depth].dead;
    b->blocks[++b->depth] = block;
    return &b->blocks[b->depth];
}

static struct block *innermost(ptx_builder *b, const char *function, enum op opener, enum op other)
{
    struct block *block = is_usable(b) ? &b->blocks[b->depth] : NULL;
    bool matches = block && b->depth && (block->op == opener || block->op == other);
    return EXPECT(b, matches, "%s does not match the innermost open block", function) ? block
                                                                                      : NULL;
}

static ptx_val mark(ptx_builder *b, enum op op, const struct block *block, const ptx_val *args,
                    int count)
{
    if (!block || block->silent)
        return NO_VALUE;
    ptx_type type = op == OP_FOR ? args[0].type : PTX_NO_TYPE;
    return add_node(b, (struct node){op, type, block->id}, args, count);
}

static void close_block(ptx_builder *b, enum op op, const struct block *block)
{
    if (!block)
        return;
    mark(b, op, block, (ptx_val[]){block->index, block->limit, block->step},
         op == OP_END_FOR ? 3 : 0);
    b->depth--;
}

void ptx_if(ptx_builder *b, ptx_val condition)
{
    if (!check_type(b, __func__, &condition, PTX_PRED))
        return;
    bool constant = is_immediate(condition);
    struct block block = {.op = OP_IF, .silent = constant, .dead = constant && !condition.bits};
    mark(b, OP_IF, open_block(b, block), &condition, 1);
}

void ptx_else(ptx_builder *b)
{
    const struct block *then = innermost(b, __func__, OP_IF, OP_IF);
    if (!then)
        return;
    ptx_val skipped = ptx_u32(then->id);
    struct block block = {
        .op = OP_ELSE, .silent = then->silent, .dead = then->silent && !then->dead};
    b->depth--;
    mark(b, OP_ELSE, open_block(b, block), &skipped, 1);
}

void ptx_end_if(ptx_builder *b)
{
    close_block(b, OP_END_IF, innermost(b, __func__, OP_IF, OP_ELSE));
}

void ptx_for(ptx_builder *b, ptx_val *index, ptx_val first, ptx_val limit, ptx_val step)
{
    ptx_val args[] = {first, limit, step};
    if (index)
        *index = NO_VALUE;
    if (!EXPECT(b, index, "ptx_for: index is a null pointer") ||
        !unify(b, __func__, args, 3, PTX_U32) ||
        !EXPECT(b, ptx_lanes(args[0].type) == 1 && in_set(args[0].type, INTEGERS),
                "ptx_for does not take %s", TYPE_TEXT(args[0].type)) ||
        !EXPECT(b, !is_immediate(step) || const_value(step) > 0,
                "ptx_for: the step must be positive"))
        return;
    ptx_val entered = ptx_lt(b, args[0], args[1]);
    struct block *block =
        open_block(b, (struct block){.op = OP_FOR, .limit = args[1], .step = args[2]});
    *index = mark(b, OP_FOR, block, ARGS(args[0], entered));
    if (block)
        block->index = *index;
}

void ptx_end_for(ptx_builder *b)
{
    close_block(b, OP_END_FOR, innermost(b, __func__, OP_FOR, OP_FOR));
}

void ptx_loop(ptx_builder *b)
{
    if (is_usable(b))
        mark(b, OP_LOOP, open_block(b, (struct block){.op = OP_LOOP}), NULL, 0);
}

void ptx_end_loop(ptx_builder *b)
{
    close_block(b, OP_END_LOOP, innermost(b, __func__, OP_LOOP, OP_LOOP));
}

void ptx_break_if(ptx_builder *b, ptx_val condition)
{
    if (!check_type(b, __func__, &condition, PTX_PRED))
        return;
    uint32_t depth = b->depth;
    while (depth && b->blocks[depth].op != OP_FOR && b->blocks[depth].op != OP_LOOP)
        depth--;
    if (EXPECT(b, depth, "ptx_break_if is outside any loop") &&
        (!is_immediate(condition) || condition.bits))
        mark(b, OP_BREAK_IF, &b->blocks[depth], &condition, 1);
}

void ptx_return_if(ptx_builder *b, ptx_val condition)
{
    if (check_type(b, __func__, &condition, PTX_PRED) &&
        (!is_immediate(condition) || condition.bits))
        add_node(b, (struct node){.op = OP_RETURN_IF}, &condition, 1);
}
