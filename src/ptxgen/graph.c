/* Checking operands, and recording nodes without duplicates. */
#include "ptxgen/graph.h"

#include "base/util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const struct op_info op_table[] = {
#define OP(id, ...) {__VA_ARGS__},
#include "ptxgen/opcodes.def"
#undef OP
};

bool is_value_type(ptx_type type)
{
    if (ptx_lanes(type) == 1)
        return in_set(type, TRUTHS | BYTES | INTEGERS | FLOATS);
    return in_set(type, INTEGERS | FLOATS) && ptx_lanes(type) <= 8 &&
           is_power_of_two((uint64_t)ptx_lanes(type)) && ptx_type_size(type) <= 4 * MAX_WORDS;
}

ptx_type word_type(ptx_type type)
{
    bool paired = ptx_lanes(type) > 1 && ptx_type_size(ptx_scalar(type)) == 2;
    return ptx_vec(ptx_scalar(type), paired ? 2 : 1);
}

int word_count(ptx_type type)
{
    return ptx_lanes(type) / ptx_lanes(word_type(type));
}

struct type_text type_text(ptx_type type)
{
    struct type_text result;
    const char *name = type == LITERAL ? "ptx_int" : ptx_type_name(type);
    int length = snprintf(result.text, sizeof result.text, "%s", name ? name : "no type");
    if (name && ptx_lanes(type) > 1)
        snprintf(result.text + length, sizeof result.text - (size_t)length, "x%d", ptx_lanes(type));
    return result;
}

static bool is_in_scope(const ptx_builder *b, const struct node *node)
{
    return node->depth <= b->depth && b->blocks[node->depth].id == node->block;
}

bool check_value(ptx_builder *b, const char *function, ptx_val v)
{
    if (!EXPECT(b, v.type == LITERAL || is_value_type(v.type), "%s: an operand is not a value",
                function))
        return false;
    return is_immediate(v) ||
           (EXPECT(b, v.owner == b->owner && v.bits < b->node_count,
                   "%s: an operand belongs to another builder", function) &&
            EXPECT(b, is_in_scope(b, &b->nodes[v.bits]),
                   "%s: an operand's block has ended; carry it out in a ptx_var", function));
}

bool check_pointer(ptx_builder *b, const char *function, ptx_ptr p)
{
    return check_value(b, function, p.base) &&
           EXPECT(b,
                  !is_immediate(p.base) && in_set(p.element, BYTES | INTEGERS | FLOATS) &&
                      ptx_lanes(p.element) == 1,
                  "%s: memory cannot hold elements of %s", function, TYPE_TEXT(p.element));
}

bool check_shared(ptx_builder *b, const char *function, ptx_ptr p)
{
    return check_pointer(b, function, p) &&
           EXPECT(b, p.base.type == PTX_U32, "%s: a global pointer where a shared one belongs",
                  function);
}

bool check_global(ptx_builder *b, const char *function, ptx_ptr p)
{
    return check_pointer(b, function, p) &&
           EXPECT(b, p.base.type == PTX_U64, "%s: a shared pointer where a global one belongs",
                  function);
}

bool check_var(ptx_builder *b, const char *function, ptx_var var)
{
    return check_value(b, function, var.slot) &&
           EXPECT(b, node_if(b, var.slot, OP_VAR), "%s: an operand is not a variable", function);
}

/* A small negative number also fits an unsigned type, as the constant that subtracts it. */
static bool literal_fits(int64_t value, ptx_type type)
{
    int width = 8 * ptx_type_size(type);
    return width == 64 || (value >= -(INT64_C(1) << (width - 1)) &&
                           value < INT64_C(1) << (width - is_signed(type)));
}

bool check_type(ptx_builder *b, const char *function, ptx_val *v, ptx_type type)
{
    if (!check_value(b, function, *v))
        return false;
    if (v->type == LITERAL && ptx_lanes(type) == 1 && in_set(type, BYTES | INTEGERS)) {
        if (!EXPECT(b, literal_fits(const_value(*v), type), "%s: %lld does not fit %s", function,
                    (long long)const_value(*v), TYPE_TEXT(type)))
            return false;
        *v = ptx_const(type, v->bits);
    }
    return EXPECT(b, v->type == type, "%s: an operand is %s where %s belongs", function,
                  TYPE_TEXT(v->type), TYPE_TEXT(type));
}

bool unify(ptx_builder *b, const char *function, ptx_val *values, int count, ptx_type fallback)
{
    ptx_type type = LITERAL;
    for (int i = 0; i < count; i++) {
        ptx_type own = values[i].type;
        if (!check_value(b, function, values[i]) ||
            !EXPECT(b, type == LITERAL || own == LITERAL || own == type,
                    "%s: operands are %s and %s", function, TYPE_TEXT(type), TYPE_TEXT(own)))
            return false;
        type = own == LITERAL ? type : own;
    }
    for (int i = 0; i < count; i++)
        if (!check_type(b, function, &values[i], type == LITERAL ? fallback : type))
            return false;
    return true;
}

const struct node *node_if(const ptx_builder *b, ptx_val v, enum op op)
{
    return v.owner && b->nodes[v.bits].op == op ? &b->nodes[v.bits] : NULL;
}

static uint32_t *bucket_of(const ptx_builder *b, const struct node *node, const ptx_val *args)
{
    bool pinned = op_table[node->op].kind != PURE;
    uint64_t head[] = {node->op, node->type, (uint64_t)node->detail, pinned ? node->segment : 0};
    uint64_t hash = hash_bytes(HASH_START, head, sizeof head);
    hash = hash_bytes(hash, args, node->arg_count * sizeof *args);
    return &b->buckets[hash % b->node_capacity];
}

static bool computes_the_same(const ptx_builder *b, const struct node *old, const struct node *node,
                              const ptx_val *args)
{
    return old->op == node->op && old->type == node->type && old->detail == node->detail &&
           old->arg_count == node->arg_count && is_in_scope(b, old) &&
           (op_table[node->op].kind == PURE || old->segment == node->segment) &&
           (!node->arg_count || !memcmp(args_of(b, old), args, node->arg_count * sizeof *args)) &&
           (!node->text || !strcmp(old->text, node->text));
}

static void link_node(ptx_builder *b, uint32_t index)
{
    struct node *node = &b->nodes[index];
    if (op_table[node->op].kind != PURE && op_table[node->op].kind != PINNED)
        return;
    uint32_t *bucket = bucket_of(b, node, args_of(b, node));
    node->next_alike = *bucket;
    *bucket = index + 1;
}

static bool grow_nodes(ptx_builder *b)
{
    uint32_t capacity = b->node_capacity ? 4 * b->node_capacity : 256;
    struct node *nodes = realloc(b->nodes, capacity * sizeof *nodes);
    if (!nodes)
        return false;
    b->nodes = nodes;
    uint32_t *buckets = calloc(capacity, sizeof *buckets);
    if (!buckets)
        return false;
    free(b->buckets);
    b->buckets = buckets;
    b->node_capacity = capacity;
    for (uint32_t i = 0; i < b->node_count; i++)
        link_node(b, i);
    return true;
}

static bool grow_args(ptx_builder *b, uint32_t more)
{
    uint32_t capacity = 2 * (b->arg_count + more) + 256;
    ptx_val *args = realloc(b->args, capacity * sizeof *args);
    if (!args)
        return false;
    b->args = args;
    b->arg_capacity = capacity;
    return true;
}

static bool make_room(ptx_builder *b, uint32_t args)
{
    if (!EXPECT(b, b->node_count < MAX_NODES && b->arg_count < 8 * MAX_NODES,
                "the kernel is past the limit of %d operations", MAX_NODES))
        return false;
    if ((b->arg_count + args >= b->arg_capacity && !grow_args(b, args)) ||
        (b->node_count == b->node_capacity && !grow_nodes(b)))
        fail_no_memory(b);
    return b->status == PTX_OK;
}

static ptx_val value_of(const ptx_builder *b, uint32_t index)
{
    return (ptx_val){.bits = index, .owner = b->owner, .type = b->nodes[index].type};
}

ptx_val add_node(ptx_builder *b, struct node node, const ptx_val *args, int count)
{
    if (!is_usable(b) || !make_room(b, (uint32_t)count))
        return NO_VALUE;
    /* Parameters and arrays belong to the whole kernel, wherever they are first asked for. */
    if (node.op != OP_PARAM && node.op != OP_SHARED) {
        node.segment = b->segment;
        node.depth = b->depth;
        node.block = b->blocks[b->depth].id;
    }
    node.arg_count = (uint32_t)count;
    for (uint32_t i = *bucket_of(b, &node, args); i; i = b->nodes[i - 1].next_alike)
        if (computes_the_same(b, &b->nodes[i - 1], &node, args))
            return value_of(b, i - 1);

    if (node.text && !(node.text = keep_string(b, node.text)))
        return NO_VALUE;
    if (op_table[node.op].kind == EFFECT) {
        b->segment++;
        node.segment = b->blocks[b->depth].dead ? NEVER_RUNS : node.segment;
    }
    node.first_arg = b->arg_count;
    for (int i = 0; i < count; i++)
        b->args[b->arg_count++] = args[i];
    b->nodes[b->node_count] = node;
    link_node(b, b->node_count);
    return value_of(b, b->node_count++);
}
