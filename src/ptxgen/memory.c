/* Parameters, shared arrays, pointers and accesses.
 *
 * A pointer is a chain of indices from a parameter or array, plus a constant displacement in
 * bytes. Each link is one multiply-add, so a 32-bit index on top of a 64-bit address stays cheap.
 */
#include "base/util.h"
#include "ptxgen/graph.h"

#include <string.h>

#define DYNAMIC_NAME "dynamic_shared"

static bool check_new_name(ptx_builder *b, const char *function, const char *name)
{
    if (!EXPECT(b, is_identifier(name), "%s: a name is a C identifier of under %d characters",
                function, PTX_NAME_SIZE))
        return false;
    bool taken = !strcmp(name, b->name) || !strcmp(name, DYNAMIC_NAME);
    for (int i = 0; i < b->param_count; i++)
        taken |= b->params[i].name && !strcmp(name, b->params[i].name);
    for (int i = 0; i < b->array_count; i++)
        taken |= !strcmp(name, b->arrays[i].name);
    return EXPECT(b, !taken, "%s: the name \"%s\" is taken", function, name);
}

ptx_val declare_param(ptx_builder *b, const char *function, int slot, struct param param)
{
    if (!EXPECT(b, slot >= 0 && slot < MAX_PARAMS && param.name,
                "%s: a parameter has a name and a slot below %d", function, MAX_PARAMS) ||
        !EXPECT(b, ptx_lanes(param.type) == 1 && in_set(param.type, BYTES | INTEGERS | FLOATS),
                "%s: a parameter cannot be of %s", function, TYPE_TEXT(param.type)))
        return NO_VALUE;
    struct param *known = &b->params[slot];
    if (known->kind == PARAM_UNUSED && check_new_name(b, function, param.name)) {
        *known = (struct param){param.kind, param.type, keep_string(b, param.name)};
        b->param_count = (int)max64(b->param_count, slot + 1);
    }
    if (!is_usable(b) ||
        !EXPECT(b,
                known->kind == param.kind && known->type == param.type &&
                    !strcmp(known->name, param.name),
                "%s: slot %d already holds another parameter, \"%s\"", function, slot, known->name))
        return NO_VALUE;
    ptx_type type = param.kind == PARAM_VALUE ? param.type : PTX_U64;
    return add_node(b, (struct node){OP_PARAM, type, slot}, NULL, 0);
}

ptx_val ptx_param(ptx_builder *b, int slot, const char *name, ptx_type type)
{
    return declare_param(b, __func__, slot, (struct param){PARAM_VALUE, type, name});
}

ptx_ptr ptx_param_ptr(ptx_builder *b, int slot, const char *name, ptx_type element)
{
    struct param param = {PARAM_POINTER, element, name};
    return (ptx_ptr){.base = declare_param(b, __func__, slot, param), .element = element};
}

ptx_ptr ptx_param_in(ptx_builder *b, int slot, const char *name, ptx_type element)
{
    struct param param = {PARAM_INPUT, element, name};
    return (ptx_ptr){.base = declare_param(b, __func__, slot, param), .element = element};
}

/* Keeps the arrays in order of name, so that their layout does not depend on the order of calls. */
static ptx_ptr declare_array(ptx_builder *b, const char *name, ptx_type element, int bytes)
{
    int at = 0;
    while (at < b->array_count && strcmp(b->arrays[at].name, name) < 0)
        at++;
    if (at == b->array_count || strcmp(b->arrays[at].name, name) != 0) {
        const char *kept = keep_string(b, name);
        if (!EXPECT(b, b->array_count < MAX_ARRAYS, "more than %d shared arrays", MAX_ARRAYS))
            return (ptx_ptr){0};
        memmove(&b->arrays[at + 1], &b->arrays[at],
                (size_t)(b->array_count++ - at) * sizeof *b->arrays);
        b->arrays[at] = (struct shared_array){kept, bytes};
    }
    struct node node = {.op = OP_SHARED, .type = PTX_U32, .text = name};
    return (ptx_ptr){.base = add_node(b, node, NULL, 0), .element = element};
}

ptx_ptr ptx_shared(ptx_builder *b, const char *name, ptx_type element, int count)
{
    enum { STATIC_LIMIT = 48 * 1024 };
    if (!check_new_name(b, __func__, name))
        return (ptx_ptr){0};
    int64_t bytes = (int64_t)count * ptx_type_size(element), total = bytes;
    for (int i = 0; i < b->array_count; i++)
        total += round_up(b->arrays[i].bytes, 16);
    if (!EXPECT(b, bytes > 0 && total <= STATIC_LIMIT,
                "ptx_shared: \"%s\" has %lld bytes; an array needs some, and all share %d", name,
                (long long)bytes, STATIC_LIMIT))
        return (ptx_ptr){0};
    return declare_array(b, name, element, (int)bytes);
}

ptx_ptr ptx_shared_dynamic(ptx_builder *b, ptx_type element)
{
    return is_usable(b) ? declare_array(b, DYNAMIC_NAME, element, 0) : (ptx_ptr){0};
}

ptx_ptr ptx_at(ptx_builder *b, ptx_ptr p, ptx_val index)
{
    if (!check_pointer(b, __func__, p) || !unify(b, __func__, &index, 1, PTX_S64) ||
        !EXPECT(b,
                ptx_lanes(index.type) == 1 && in_set(index.type, INTEGERS) &&
                    ptx_type_size(index.type) >= 4,
                "ptx_at: an index cannot be of %s", TYPE_TEXT(index.type)))
        return (ptx_ptr){0};
    int size = ptx_type_size(p.element);
    int32_t step, displacement;
    if (is_immediate(index) && !__builtin_mul_overflow(const_value(index), size, &step) &&
        !__builtin_add_overflow(p.displacement, step, &displacement)) {
        p.displacement = displacement;
        return p;
    }
    if (p.base.type == PTX_U32)
        index = ptx_convert(b, index, PTX_U32);
    p.base = add_node(b, (struct node){OP_AT, p.base.type, size}, ARGS(p.base, index));
    return p;
}

ptx_ptr ptx_as(ptx_ptr p, ptx_type element)
{
    p.element = element;
    return p;
}

/* The cast costs nothing, and hides the parameter from is_read_only. */
ptx_ptr ptx_ordered(ptx_builder *b, ptx_ptr p)
{
    if (!check_pointer(b, __func__, p))
        return (ptx_ptr){0};
    p.base = add_node(b, (struct node){.op = OP_CAST, .type = p.base.type}, &p.base, 1);
    return p;
}

ptx_val ptx_address(ptx_builder *b, ptx_ptr p)
{
    return check_pointer(b, __func__, p) ? ptx_add(b, p.base, ptx_int(p.displacement)) : NO_VALUE;
}

bool is_read_only(const ptx_builder *b, ptx_val address)
{
    while (node_if(b, address, OP_AT))
        address = args_of(b, node_if(b, address, OP_AT))[0];
    const struct node *param = node_if(b, address, OP_PARAM);
    return param && b->params[param->detail].kind == PARAM_INPUT;
}

bool check_writable(ptx_builder *b, const char *function, ptx_ptr p)
{
    return check_pointer(b, function, p) &&
           EXPECT(b, !is_read_only(b, p.base), "%s: ptx_param_in memory cannot be written",
                  function);
}

bool check_access(ptx_builder *b, const char *function, ptx_ptr p, ptx_type type)
{
    return check_pointer(b, function, p) &&
           EXPECT(b, is_value_type(type) && ptx_type_size(type) <= 16,
                  "%s: %s cannot be moved in one access", function, TYPE_TEXT(type)) &&
           EXPECT(b, ptx_scalar(type) == p.element, "%s: the value is %s and memory holds %s",
                  function, TYPE_TEXT(type), TYPE_TEXT(p.element));
}

ptx_val ptx_load_vec(ptx_builder *b, ptx_ptr p, int lanes)
{
    ptx_type type = ptx_vec(p.element, lanes);
    if (!check_access(b, "ptx_load", p, type))
        return NO_VALUE;
    return add_node(b, (struct node){OP_LOAD, type, p.displacement}, &p.base, 1);
}

ptx_val ptx_load(ptx_builder *b, ptx_ptr p)
{
    return ptx_load_vec(b, p, 1);
}

ptx_val ptx_load_or(ptx_builder *b, ptx_val condition, ptx_ptr p, ptx_val otherwise)
{
    if (!check_type(b, __func__, &condition, PTX_PRED) || !check_pointer(b, __func__, p) ||
        !unify(b, __func__, &otherwise, 1, p.element) ||
        !check_access(b, __func__, p, otherwise.type))
        return NO_VALUE;
    if (is_immediate(condition))
        return condition.bits ? ptx_load_vec(b, p, ptx_lanes(otherwise.type)) : otherwise;
    return add_node(b, (struct node){OP_LOAD, otherwise.type, p.displacement},
                    ARGS(p.base, condition, otherwise));
}

void ptx_store_if(ptx_builder *b, ptx_val condition, ptx_ptr p, ptx_val value)
{
    if (!check_type(b, __func__, &condition, PTX_PRED) || !check_writable(b, "ptx_store", p) ||
        !unify(b, "ptx_store", &value, 1, p.element) ||
        !check_access(b, "ptx_store", p, value.type))
        return;
    if (!is_immediate(condition) || condition.bits)
        add_node(b, (struct node){.op = OP_STORE, .detail = p.displacement},
                 ARGS(p.base, condition, value));
}

void ptx_store(ptx_builder *b, ptx_ptr p, ptx_val value)
{
    ptx_store_if(b, ptx_bool(true), p, value);
}

void ptx_prefetch(ptx_builder *b, ptx_ptr p)
{
    if (check_global(b, __func__, p))
        add_text(b, OP_PREFETCH, PTX_NO_TYPE, ARGS(PLACE(p)), "prefetch.global.L2 [$0+$1];");
}

void ptx_atomic(ptx_builder *b, ptx_atomic_op op, ptx_ptr p, ptx_val value, ptx_val *old)
{
    static const char *const names[] = {"add", "min", "max", "and", "or", "xor", "exch"};
    ptx_val unused;
    old = old ? old : &unused;
    *old = NO_VALUE;
    int bits = 8 * ptx_type_size(p.element);
    if (!check_writable(b, __func__, p) || !check_type(b, __func__, &value, p.element) ||
        !EXPECT(b,
                (unsigned)op < COUNT_OF(names) && bits >= 32 &&
                    (op == PTX_ATOMIC_ADD || in_set(p.element, INTEGERS)),
                "ptx_atomic: operation %d does not take %s", (int)op, TYPE_TEXT(p.element)))
        return;
    const char *kind = op >= PTX_ATOMIC_AND                           ? "b"
                       : in_set(p.element, FLOATS)                    ? "f"
                       : op != PTX_ATOMIC_ADD && is_signed(p.element) ? "s"
                                                                      : "u";
    *old = add_text(
        b, OP_TEXT_EFFECT, p.element, ARGS(p.base, value), "atom.%s.%s.%s%d $0, [$1+%d], $2;",
        p.base.type == PTX_U32 ? "shared" : "global", names[op], kind, bits, p.displacement);
}

void ptx_fence(ptx_builder *b)
{
    add_text(b, OP_TEXT_EFFECT, PTX_NO_TYPE, NULL, 0, "fence.acq_rel.gpu;");
}
