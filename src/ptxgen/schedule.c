/* The canonical order of a graph.
 *
 * Walk the effects in order, and their operands from left to right; rank nodes as the walk leaves
 * them; print by segment, then rank. None of that depends on when a node was recorded, so builds
 * whose compilers evaluate arguments in opposite orders print the same text. Nodes that the walk
 * misses are dead.
 */
#include "ptxgen/graph.h"

#include <stdlib.h>

struct walk {
    const ptx_builder *b;
    uint32_t *ranked, ranked_count;
    uint32_t *stack;    /* explicit, since unrolled sums make chains of any depth */
    uint32_t *progress; /* for each node: 0 unseen, else one more than the operands visited */
};

static void rank_from(struct walk *walk, uint32_t root)
{
    uint32_t height = 0;
    walk->stack[height++] = root;
    walk->progress[root] = 1;
    while (height) {
        uint32_t top = walk->stack[height - 1];
        const struct node *node = &walk->b->nodes[top];
        if (walk->progress[top] > node->arg_count) {
            walk->ranked[walk->ranked_count++] = walk->stack[--height];
            continue;
        }
        ptx_val arg = args_of(walk->b, node)[walk->progress[top]++ - 1];
        if (!is_immediate(arg) && !walk->progress[arg.bits]) {
            walk->progress[arg.bits] = 1;
            walk->stack[height++] = (uint32_t)arg.bits;
        }
    }
}

/* A stable counting sort, with two keys to a segment so that its effect comes last. */
static uint32_t key_of(const struct node *node)
{
    return 2 * node->segment + (op_table[node->op].kind == EFFECT);
}

static void sort_by_segment(const struct walk *walk, uint32_t *starts, uint32_t *order)
{
    const struct node *nodes = walk->b->nodes;
    for (uint32_t i = 0; i < walk->ranked_count; i++)
        starts[key_of(&nodes[walk->ranked[i]]) + 1]++;
    for (uint32_t key = 1; key < 2 * (walk->b->segment + 1); key++)
        starts[key] += starts[key - 1];
    for (uint32_t i = 0; i < walk->ranked_count; i++)
        order[starts[key_of(&nodes[walk->ranked[i]])]++] = walk->ranked[i];
}

uint32_t *schedule(const ptx_builder *b, uint32_t *count)
{
    size_t n = b->node_count;
    uint32_t *order = calloc(4 * n + 2 * (size_t)b->segment + 3, sizeof *order);
    if (!order)
        return NULL;
    struct walk walk = {
        .b = b, .ranked = order + n, .stack = order + 2 * n, .progress = order + 3 * n};
    for (uint32_t i = 0; i < n; i++)
        if (op_table[b->nodes[i].op].kind == EFFECT && b->nodes[i].segment != NEVER_RUNS)
            rank_from(&walk, i);
    sort_by_segment(&walk, order + 4 * n, order);
    *count = walk.ranked_count;
    return order;
}
