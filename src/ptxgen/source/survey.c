/* What the printer must know before it starts: scopes, where each address points, and which values
 * can do without a name. */
#include "ptxgen/source/printer.h"

#include "base/util.h"

#include <string.h>

enum { LARGEST_EXPRESSION = 4 }; /* in operations, which keeps most lines under 100 columns */

ptx_val operand_of(const struct printer *p, const struct node *node, int index)
{
    ptx_val v = args_of(p->b, node)[index];
    while (node_if(p->b, v, OP_CAST) && args_of(p->b, node_of(p, v))[0].type == v.type)
        v = args_of(p->b, node_of(p, v))[0];
    return v;
}

bool takes_address(const struct node *node, int index)
{
    if (node->op == OP_COPY_ASYNC)
        return index == 0 || index == 2;
    return index == 0 && (node->op == OP_AT || node->op == OP_LOAD || node->op == OP_STORE ||
                          node->op == OP_PREFETCH);
}

/* The note of an operand that appears in the node's text, or NULL. */
static struct note *used_operand(const struct printer *p, const struct node *node, int index)
{
    ptx_val v = operand_of(p, node, index);
    bool is_entry_test = node->op == OP_FOR && index == 1;
    return is_immediate(v) || is_entry_test ? NULL : &p->notes[v.bits];
}

bool is_printed(const struct printer *p, const struct node *node)
{
    if (op_table[node->op].kind != EFFECT)
        return note_of(p, node)->uses > 0;
    if (node->op == OP_SET)
        return p->notes[operand_of(p, node, 0).bits].is_read;
    const char *spelling = node->text ? find_spelling(p->language, node->op, 0, 0) : NULL;
    return !spelling || *spelling;
}

static void find_scopes(struct printer *p)
{
    uint32_t openers[MAX_DEPTH] = {0}, scopes[MAX_DEPTH] = {0}, depth = 0;
    for (uint32_t position = 1; position <= p->count; position++) {
        uint32_t index = p->order[position - 1];
        enum op op = p->b->nodes[index].op;
        p->notes[index].position = position;
        p->notes[index].scope = scopes[depth - (op == OP_ELSE)];
        if (op == OP_IF || op == OP_FOR || op == OP_LOOP) {
            openers[++depth] = index;
            scopes[depth] = position;
        } else if (op == OP_ELSE) {
            scopes[depth] = position;
        } else if (op == OP_END_IF || op == OP_END_FOR || op == OP_END_LOOP) {
            p->notes[openers[depth--]].closer = index;
        }
    }
}

static struct root *root_of(struct printer *p, const struct node *node)
{
    if (node->op == OP_AT)
        return p->notes[operand_of(p, node, 0).bits].root;
    if (node->op == OP_PARAM && p->b->params[node->detail].kind != PARAM_VALUE)
        return &p->buffers[node->detail];
    for (int i = 0; node->op == OP_SHARED && i < p->b->array_count; i++)
        if (!strcmp(p->b->arrays[i].name, node->text))
            return &p->arrays[i];
    return NULL;
}

static void note_access(struct printer *p, const struct node *node)
{
    struct root *root = p->notes[operand_of(p, node, 0).bits].root;
    if (!root)
        return;
    root->is_used = true;
    if (node->op == OP_LOAD)
        p->shares_global |= !root->is_shared && !root->is_read_only;
    else if (!p->language->has_pointers && ptx_type_size(operand_of(p, node, 2).type) < 4)
        *root = (struct root){root->name, PTX_U32, root->is_shared, false, true, true};
}

static void find_roots(struct printer *p)
{
    for (uint32_t position = 1; position <= p->count; position++) {
        const struct node *node = node_at(p, position);
        note_of(p, node)->root = root_of(p, node);
        if (node->op == OP_LOAD || node->op == OP_STORE)
            note_access(p, node);
    }
}

/* Gives whether it found another variable to be read, whose assignments then count too. */
static bool count_uses(struct printer *p)
{
    bool found = false;
    for (uint32_t position = p->count; position; position--)
        note_of(p, node_at(p, position))->uses = 0;
    for (uint32_t position = p->count; position; position--) {
        const struct node *node = node_at(p, position);
        for (int i = 0; is_printed(p, node) && i < (int)node->arg_count; i++) {
            struct note *used = used_operand(p, node, i);
            if (!used)
                continue;
            used->uses++;
            used->is_far |= used->scope != note_of(p, node)->scope;
            found |= node->op == OP_GET && !used->is_read;
            used->is_read |= node->op == OP_GET;
        }
    }
    return found;
}

/* These are names already. A variable's value may be one; see keep_reads_in_place. */
static bool is_leaf(const struct node *node)
{
    return node->op == OP_PARAM || node->op == OP_SPECIAL || node->op == OP_SHARED ||
           node->op == OP_WORD || node->op == OP_GET;
}

static bool can_be_inline(const struct printer *p, const struct node *node)
{
    const struct note *note = note_of(p, node);
    bool is_whole = word_count(node->type) == 1 || node->op == OP_JOIN;
    return op_table[node->op].kind == PURE && node->op != OP_TEXT_PURE && is_whole &&
           note->uses == 1 && !note->is_far;
}

static struct note *largest_operand(const struct printer *p, const struct node *node, int *total)
{
    struct note *largest = NULL;
    *total = node->op != OP_CAST && op_table[node->op].kind != EFFECT;
    for (int i = 0; i < (int)node->arg_count; i++) {
        struct note *used = used_operand(p, node, i);
        if (!used || !used->is_inline)
            continue;
        *total += used->size;
        largest = !largest || used->size > largest->size ? used : largest;
    }
    return largest;
}

static void choose_expressions(struct printer *p)
{
    for (uint32_t position = 1; position <= p->count; position++) {
        const struct node *node = node_at(p, position);
        struct note *note = note_of(p, node);
        note->is_inline = is_leaf(node) || can_be_inline(p, node);
        for (bool fits = is_leaf(node) || !is_printed(p, node); !fits;) {
            struct note *largest = largest_operand(p, node, &note->size);
            fits = note->size <= LARGEST_EXPRESSION;
            if (!fits)
                largest->is_inline = false;
        }
    }
}

/* The variable's name stands for a value that was read from it, unless it is set in between. */
static void keep_reads_in_place(struct printer *p)
{
    for (uint32_t position = p->count; position; position--) {
        const struct node *node = node_at(p, position);
        struct note *note = note_of(p, node);
        if (node->op == OP_SET)
            used_operand(p, node, 0)->next_set = position;
        if (node->op == OP_GET) {
            uint32_t next_set = used_operand(p, node, 0)->next_set;
            note->is_inline = !note->is_far && (!next_set || note->last <= next_set);
        }
        for (int i = 0; is_printed(p, node) && i < (int)node->arg_count; i++) {
            struct note *used = used_operand(p, node, i);
            if (!used)
                continue;
            used->last = (uint32_t)max64(used->last, note->is_inline ? note->last : position);
            used->is_far |= note->is_inline && note->is_far;
        }
    }
}

void survey(struct printer *p)
{
    find_scopes(p);
    find_roots(p);
    while (count_uses(p))
        continue;
    choose_expressions(p);
    keep_reads_in_place(p);
    find_divergence(p);
}
