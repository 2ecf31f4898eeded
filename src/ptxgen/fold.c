/* Folding of integer and predicate arithmetic. Floats are never touched.
 *
 * A rule keeps the type and only ever simplifies, so folding ends. It may look at an operand's
 * opcode and constants, but never at a node's index. A constant operand of a commuting opcode is
 * already on the right.
 */
#include "base/util.h"
#include "ptxgen/graph.h"

static bool is_less(ptx_val x, ptx_val y)
{
    return is_signed(x.type) ? const_value(x) < const_value(y) : x.bits < y.bits;
}

static uint64_t shift_right(ptx_val x, uint64_t count)
{
    uint64_t fill = is_signed(x.type) && const_value(x) < 0 ? UINT64_MAX : 0;
    return count > 63 ? fill : ((uint64_t)const_value(x) ^ fill) >> count ^ fill;
}

static uint64_t high_product(ptx_val x, ptx_val y)
{
    return (uint64_t)const_value(x) * (uint64_t)const_value(y) >> 32;
}

static uint64_t quotient(ptx_val x, ptx_val y)
{
    if (!is_signed(x.type))
        return x.bits / y.bits;
    return const_value(y) == -1 ? -x.bits : (uint64_t)(const_value(x) / const_value(y));
}

/* In unsigned arithmetic, which wraps as the GPU does; ptx_const cuts the result to its width. */
static ptx_val evaluate(enum op op, ptx_val x, ptx_val y, ptx_val z)
{
    /* clang-format off */
    switch (op) {
    case OP_ADD:    return ptx_const(x.type, x.bits + y.bits);
    case OP_SUB:    return ptx_const(x.type, x.bits - y.bits);
    case OP_MUL:    return ptx_const(x.type, x.bits * y.bits);
    case OP_MUL_HI: return ptx_const(x.type, high_product(x, y));
    case OP_MAD:    return ptx_const(x.type, x.bits * y.bits + z.bits);
    case OP_DIV:    return ptx_const(x.type, quotient(x, y));
    case OP_REM:    return ptx_const(x.type, x.bits - quotient(x, y) * y.bits);
    case OP_NEG:    return ptx_const(x.type, -x.bits);
    case OP_ABS:    return ptx_const(x.type, const_value(x) < 0 ? -x.bits : x.bits);
    case OP_MIN:    return is_less(x, y) ? x : y;
    case OP_MAX:    return is_less(x, y) ? y : x;
    case OP_AND:    return ptx_const(x.type, x.bits & y.bits);
    case OP_OR:     return ptx_const(x.type, x.bits | y.bits);
    case OP_XOR:    return ptx_const(x.type, x.bits ^ y.bits);
    case OP_NOT:    return ptx_const(x.type, ~x.bits);
    case OP_SHL:    return ptx_const(x.type, y.bits > 63 ? 0 : x.bits << y.bits);
    case OP_SHR:    return ptx_const(x.type, shift_right(x, y.bits));
    case OP_EQ:     return ptx_bool(x.bits == y.bits);
    case OP_NE:     return ptx_bool(x.bits != y.bits);
    case OP_LT:     return ptx_bool(is_less(x, y));
    case OP_LE:     return ptx_bool(!is_less(y, x));
    case OP_GT:     return ptx_bool(is_less(y, x));
    case OP_GE:     return ptx_bool(!is_less(x, y));
    default:        return NO_VALUE;
    }
    /* clang-format on */
}

/* (x + c1) + c2  ->  x + (c1 + c2) */
static ptx_val fold_add(ptx_builder *b, ptx_val x, ptx_val constant)
{
    const struct node *inner = node_if(b, x, OP_ADD);
    if (!constant.bits)
        return x;
    if (!inner || !is_immediate(args_of(b, inner)[1]))
        return NO_VALUE;
    ptx_val base = args_of(b, inner)[0];
    return ptx_add(b, base, ptx_const(x.type, args_of(b, inner)[1].bits + constant.bits));
}

/* x * 0  ->  0,  x * 2^k  ->  x << k */
static ptx_val fold_mul(ptx_builder *b, ptx_val x, ptx_val constant)
{
    if (!constant.bits)
        return constant;
    if (is_power_of_two(constant.bits))
        return ptx_shl(b, x, ptx_int(floor_log2(constant.bits)));
    return NO_VALUE;
}

static ptx_val fold_with_constant(ptx_builder *b, enum op op, ptx_val x, ptx_val constant)
{
    bool zero = !constant.bits;
    bool ones = same_value(constant, ptx_const(constant.type, UINT64_MAX));
    /* clang-format off */
    switch (op) {
    case OP_ADD: return fold_add(b, x, constant);
    case OP_SUB: return ptx_add(b, x, ptx_const(x.type, -constant.bits));
    case OP_MUL: return fold_mul(b, x, constant);
    case OP_AND: return zero ? constant : ones ? x : NO_VALUE;
    case OP_OR:  return zero ? x : ones ? constant : NO_VALUE;
    case OP_XOR:
    case OP_SHL:
    case OP_SHR: return zero ? x : NO_VALUE;
    case OP_LT:  return zero && !is_signed(x.type) ? ptx_bool(false) : NO_VALUE;
    default:     return NO_VALUE;
    }
    /* clang-format on */
}

/* x * y + z  ->  (x * y) + z, where either part then goes */
static ptx_val fold_mad(ptx_builder *b, ptx_val x, ptx_val y, ptx_val z)
{
    bool trivial_product = is_immediate(y) && (is_immediate(x) || y.bits <= 1);
    if (trivial_product || (is_immediate(z) && !z.bits))
        return ptx_add(b, ptx_mul(b, x, y), z);
    return NO_VALUE;
}

/* The assembler forgets that a negated 16-bit number can wrap, but not that a product can:
 * -x  ->  x * -1,  |x|  ->  max(x, -x) */
static ptx_val fold_short_negation(ptx_builder *b, enum op op, const ptx_val *args)
{
    ptx_val minus_one = ptx_const(args[0].type, UINT64_MAX);
    if (op == OP_SUB)
        return is_immediate(args[0]) && !args[0].bits ? ptx_mul(b, args[1], minus_one) : NO_VALUE;
    ptx_val negated = ptx_mul(b, args[0], minus_one);
    return op == OP_NEG ? negated : ptx_max(b, args[0], negated);
}

/* x - x  ->  0,  x & x  ->  x,  and so on */
static ptx_val fold_equal_operands(enum op op, ptx_val x)
{
    if (op == OP_SUB || op == OP_XOR)
        return ptx_zero(x.type);
    return op == OP_AND || op == OP_OR || op == OP_MIN || op == OP_MAX ? x : NO_VALUE;
}

ptx_val fold(ptx_builder *b, enum op op, const ptx_val *args, int count)
{
    bool all_constant = true;
    for (int i = 0; i < count; i++)
        all_constant &= is_immediate(args[i]);
    if (all_constant)
        return evaluate(op, args[0], args[1], args[2]);
    if (ptx_type_size(args[0].type) == 2 &&
        (op == OP_NEG || op == OP_ABS || (op == OP_SUB && is_immediate(args[0]))))
        return fold_short_negation(b, op, args);
    if (op == OP_MAD)
        return fold_mad(b, args[0], args[1], args[2]);
    if (op == OP_NOT && node_if(b, args[0], OP_NOT))
        return args_of(b, node_if(b, args[0], OP_NOT))[0];
    if (count != 2)
        return NO_VALUE;
    if (is_immediate(args[1]))
        return fold_with_constant(b, op, args[0], args[1]);
    return same_value(args[0], args[1]) ? fold_equal_operands(op, args[0]) : NO_VALUE;
}
