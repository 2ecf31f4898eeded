/* The arithmetic rows of opcodes.def, and selection. */
#include "ptxgen/graph.h"

/* Arithmetic on 16-bit floats arrived in stages. */
static bool check_half_support(ptx_builder *b, enum op op, ptx_type type)
{
    const char *function = op_table[op].function;
    bool rounds = op == OP_ADD || op == OP_SUB || op == OP_MUL;
    if (ptx_scalar(type) == PTX_BF16)
        return rounds ? check_target(b, function, 90, 78) : check_target(b, function, 80, 70);
    if (op == OP_MIN || op == OP_MAX)
        return check_target(b, function, 80, 70);
    return check_target(b, function, 70, op == OP_ABS ? 65 : 60);
}

static bool check_operands(ptx_builder *b, enum op op, ptx_val *args, int count)
{
    const struct op_info *info = &op_table[op];
    if (info->flags & SHIFTS ? !unify(b, info->function, args, 1, PTX_U32) ||
                                   !check_type(b, info->function, &args[1], PTX_U32)
                             : !unify(b, info->function, args, count, PTX_S64))
        return false;
    ptx_type type = args[0].type;
    bool one_register = ptx_lanes(type) <= (in_set(type, HALVES) ? 2 : 1);
    return EXPECT(b, in_set(type, info->types) && one_register, "%s does not take %s",
                  info->function, TYPE_TEXT(type)) &&
           (!in_set(type, HALVES) || check_half_support(b, op, type));
}

ptx_val arithmetic(ptx_builder *b, enum op op, const ptx_val *operands, int count)
{
    ptx_val args[3] = {0};
    bool literal = !(op_table[op].flags & (COMPARES | SHIFTS));
    for (int i = 0; i < count; i++) {
        args[i] = operands[i];
        literal &= args[i].type == LITERAL;
    }
    if (!check_operands(b, op, args, count))
        return NO_VALUE;
    if (op_table[op].flags & COMMUTES && is_immediate(args[0]) && !is_immediate(args[1])) {
        ptx_val constant = args[0];
        args[0] = args[1];
        args[1] = constant;
    }
    ptx_val folded = in_set(args[0].type, FLOATS) ? NO_VALUE : fold(b, op, args, count);
    if (folded.type)
        return literal ? ptx_int(const_value(folded)) : folded;
    ptx_type type = op_table[op].flags & COMPARES ? PTX_PRED : args[0].type;
    return add_node(b, (struct node){.op = op, .type = type}, args, count);
}

#define UNARY(name, op)                                                                            \
    ptx_val name(ptx_builder *b, ptx_val x)                                                        \
    {                                                                                              \
        return arithmetic(b, op, &x, 1);                                                           \
    }
#define BINARY(name, op)                                                                           \
    ptx_val name(ptx_builder *b, ptx_val x, ptx_val y)                                             \
    {                                                                                              \
        return arithmetic(b, op, ARGS(x, y));                                                      \
    }

UNARY(ptx_neg, OP_NEG)
UNARY(ptx_abs, OP_ABS)
UNARY(ptx_not, OP_NOT)
UNARY(ptx_sqrt, OP_SQRT)
UNARY(ptx_rsqrt, OP_RSQRT)
UNARY(ptx_rcp, OP_RCP)
BINARY(ptx_add, OP_ADD)
BINARY(ptx_sub, OP_SUB)
BINARY(ptx_mul, OP_MUL)
BINARY(ptx_mul_hi, OP_MUL_HI)
BINARY(ptx_min, OP_MIN)
BINARY(ptx_max, OP_MAX)
BINARY(ptx_and, OP_AND)
BINARY(ptx_or, OP_OR)
BINARY(ptx_xor, OP_XOR)
BINARY(ptx_shl, OP_SHL)
BINARY(ptx_shr, OP_SHR)
BINARY(ptx_eq, OP_EQ)
BINARY(ptx_ne, OP_NE)
BINARY(ptx_lt, OP_LT)
BINARY(ptx_le, OP_LE)
BINARY(ptx_gt, OP_GT)
BINARY(ptx_ge, OP_GE)

ptx_val ptx_mad(ptx_builder *b, ptx_val x, ptx_val y, ptx_val z)
{
    return arithmetic(b, OP_MAD, ARGS(x, y, z));
}

ptx_val ptx_fma(ptx_builder *b, ptx_val x, ptx_val y, ptx_val z)
{
    return arithmetic(b, OP_FMA, ARGS(x, y, z));
}

ptx_val ptx_permute(ptx_builder *b, ptx_val low, ptx_val high, ptx_val selector)
{
    if (!check_type(b, __func__, &low, PTX_U32))
        return NO_VALUE;
    return arithmetic(b, OP_PERMUTE, ARGS(low, high, selector));
}

ptx_val ptx_below(ptx_builder *b, ptx_val x, ptx_val limit)
{
    ptx_val args[] = {x, limit};
    if (!unify(b, __func__, args, 2, PTX_S64) ||
        !EXPECT(b, in_set(args[0].type, INTEGERS), "ptx_below does not take %s",
                TYPE_TEXT(args[0].type)))
        return NO_VALUE;
    ptx_type twin = args[0].type - is_signed(args[0].type); /* each unsigned type comes first */
    return ptx_lt(b, ptx_bitcast(b, args[0], twin), ptx_bitcast(b, args[1], twin));
}

ptx_val ptx_select(ptx_builder *b, ptx_val condition, ptx_val yes, ptx_val no)
{
    ptx_val args[] = {condition, yes, no};
    if (!check_type(b, __func__, &args[0], PTX_PRED) || !unify(b, __func__, args + 1, 2, PTX_U32))
        return NO_VALUE;
    ptx_type type = args[1].type;
    if (is_immediate(condition) || same_value(args[1], args[2]))
        return condition.bits || !is_immediate(condition) ? args[1] : args[2];
    if (type == PTX_PRED)
        return ptx_or(b, ptx_and(b, condition, yes), ptx_and(b, ptx_not(b, condition), no));
    return add_node(b, (struct node){.op = OP_SELECT, .type = type}, args, 3);
}
