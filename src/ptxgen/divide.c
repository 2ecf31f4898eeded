/* Division by constants and by run-time sizes, as a multiplication by a scaled reciprocal.
 * The assembler does not do this itself: its div.u32 by a constant costs some 14 instructions. */
#include "base/util.h"
#include "ptxgen/graph.h"

/* Fails on a constant zero; otherwise gives the operands one type. */
static bool check_division(ptx_builder *b, const char *function, ptx_val args[2])
{
    int64_t divisor;
    return unify(b, function, args, 2, PTX_U32) &&
           EXPECT(b, !ptx_is_const(args[1], &divisor) || divisor, "%s: division by zero", function);
}

static bool is_unsigned_by_constant(const ptx_val args[2])
{
    return in_set(args[0].type, INTEGERS & ~SIGNED) && ptx_is_const(args[1], NULL) &&
           !is_immediate(args[0]);
}

/* With s = ceil(log2 d), the reciprocal is (2^32 + multiplier) / 2^(32 + s), rounded up. */
ptx_divisor ptx_divisor_of(uint32_t divisor)
{
    if (divisor <= 1)
        return (ptx_divisor){.multiplier = 1};
    uint32_t shift = (uint32_t)floor_log2(divisor - 1) + 1;
    uint64_t excess = (UINT64_C(1) << shift) - divisor;
    return (ptx_divisor){.multiplier = (uint32_t)((excess << 32) / divisor + 1), .shift = shift};
}

ptx_val ptx_div_by(ptx_builder *b, ptx_val x, ptx_val multiplier, ptx_val shift)
{
    if (!check_type(b, __func__, &x, PTX_U32))
        return NO_VALUE;
    return ptx_shr(b, ptx_add(b, ptx_mul_hi(b, x, multiplier), x), shift);
}

/* As ptx_div_by, but halving the sum first so that it cannot overflow. */
static ptx_val divide_any_u32(ptx_builder *b, ptx_val x, uint32_t divisor)
{
    ptx_divisor by = ptx_divisor_of(divisor);
    ptx_val high = ptx_mul_hi(b, x, ptx_u32(by.multiplier));
    ptx_val half = ptx_add(b, high, ptx_shr(b, ptx_sub(b, x, high), ptx_int(1)));
    return ptx_shr(b, half, ptx_u32(by.shift - 1));
}

ptx_val ptx_div(ptx_builder *b, ptx_val x, ptx_val y)
{
    ptx_val args[] = {x, y};
    if (!check_division(b, __func__, args))
        return NO_VALUE;
    if (is_unsigned_by_constant(args) && is_power_of_two(args[1].bits))
        return ptx_shr(b, x, ptx_int(floor_log2(args[1].bits)));
    if (is_unsigned_by_constant(args) && x.type == PTX_U32)
        return divide_any_u32(b, x, (uint32_t)args[1].bits);
    return arithmetic(b, OP_DIV, ARGS(x, y));
}

ptx_val ptx_div31(ptx_builder *b, ptx_val x, ptx_val y)
{
    ptx_val args[] = {x, y};
    if (!check_type(b, __func__, &args[0], PTX_U32) || !check_division(b, __func__, args))
        return NO_VALUE;
    uint64_t divisor = args[1].bits;
    if (!is_unsigned_by_constant(args) || is_power_of_two(divisor))
        return ptx_div(b, args[0], args[1]);
    int shift = floor_log2(divisor);
    uint32_t multiplier = (uint32_t)((UINT64_C(1) << (32 + shift)) / divisor + 1);
    return ptx_shr(b, ptx_mul_hi(b, x, ptx_u32(multiplier)), ptx_int(shift));
}

ptx_val ptx_rem(ptx_builder *b, ptx_val x, ptx_val y)
{
    ptx_val args[] = {x, y};
    if (!check_division(b, __func__, args))
        return NO_VALUE;
    if (is_unsigned_by_constant(args) && is_power_of_two(args[1].bits))
        return ptx_and(b, x, ptx_const(x.type, args[1].bits - 1));
    if (is_unsigned_by_constant(args) && x.type == PTX_U32)
        return ptx_mad(b, ptx_div(b, x, y), ptx_const(PTX_U32, -args[1].bits), x);
    return arithmetic(b, OP_REM, ARGS(x, y));
}
