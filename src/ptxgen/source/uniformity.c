/* Where the threads of a block may part ways. Outside CUDA, a barrier may not stand there: WGSL
 * makes that a rule of the language, and the others leave it undefined.
 *
 * A value varies if it comes from a thread's place or from writable memory. Flow diverges under a
 * condition that varies, in all of a loop that some threads leave early, and after a return that
 * not all take. A variable that is set there varies too, so the walk repeats until nothing changes.
 */
#include "ptxgen/source/printer.h"

#include <string.h>

static bool operands_vary(const struct printer *p, const struct node *node)
{
    bool varies = false;
    for (int i = 0; i < (int)node->arg_count; i++) {
        ptx_val v = operand_of(p, node, i);
        varies |= !is_immediate(v) && p->notes[v.bits].varies;
    }
    return varies;
}

static bool is_source_of_variation(const struct printer *p, const struct node *node)
{
    if (node->op == OP_SPECIAL)
        return !strncmp(node->text, "tid", 3);
    if (node->op == OP_FOR)
        return operands_vary(p, &p->b->nodes[note_of(p, node)->closer]);
    return node->op == OP_LOAD && !is_read_only(p->b, operand_of(p, node, 0));
}

static bool set_flag(bool *flag)
{
    bool changed = !*flag;
    *flag = true;
    return changed;
}

static bool diverge(struct printer *p, uint32_t first, uint32_t last)
{
    bool changed = false;
    for (uint32_t position = first; position <= last; position++)
        changed |= set_flag(&note_of(p, node_at(p, position))->is_divergent);
    return changed;
}

static bool diverge_within(struct printer *p, const struct note *opener)
{
    return diverge(p, opener->position, p->notes[opener->closer].position);
}

/* The innermost or outermost loop around a node, or else the node itself. */
static const struct note *loop_around(const struct printer *p, const struct note *note,
                                      bool outermost)
{
    const struct note *loop = note;
    for (const struct note *at = note; at->scope && (outermost || loop == note);) {
        const struct node *opener = node_at(p, at->scope);
        at = note_of(p, opener);
        loop = opener->op == OP_FOR || opener->op == OP_LOOP ? at : loop;
    }
    return loop;
}

/* Whether anything new was learnt. */
static bool visit(struct printer *p, const struct node *node)
{
    struct note *note = note_of(p, node);
    bool varies = operands_vary(p, node) || is_source_of_variation(p, node);
    bool changed = varies && set_flag(&note->varies);
    if (varies && (node->op == OP_IF || node->op == OP_FOR))
        return diverge_within(p, note) || changed;
    if (!varies && !note->is_divergent)
        return false;
    if (node->op == OP_SET)
        changed |= set_flag(&p->notes[operand_of(p, node, 0).bits].varies);
    if (node->op == OP_BREAK_IF)
        changed |= diverge_within(p, loop_around(p, note, false));
    if (node->op == OP_RETURN_IF)
        changed |= diverge(p, loop_around(p, note, true)->position, p->count);
    return changed;
}

void find_divergence(struct printer *p)
{
    for (bool changed = !p->language->is_nvidia; changed;) {
        changed = false;
        for (uint32_t position = 1; position <= p->count; position++)
            changed |= visit(p, node_at(p, position));
    }
}
