/* Transcendental functions of f32, from the hardware's 2^x, log2 x and 1/x. */
#include "base/util.h"
#include "ptxgen/graph.h"

#define LOG2_E 1.44269504088896341f
#define LN_2   0.69314718055994531f

ptx_val ptx_exp(ptx_builder *b, ptx_val x)
{
    if (!check_type(b, __func__, &x, PTX_F32))
        return NO_VALUE;
    ptx_val power = ptx_mul(b, x, ptx_f32(LOG2_E));
    return arithmetic(b, OP_EXP2, &power, 1);
}

ptx_val ptx_log(ptx_builder *b, ptx_val x)
{
    return ptx_mul(b, arithmetic(b, OP_LOG2, &x, 1), ptx_f32(LN_2));
}

/* c[0] + c[1] x + c[2] x^2 + ... */
static ptx_val polynomial(ptx_builder *b, ptx_val x, const float *c, int count)
{
    ptx_val sum = ptx_f32(c[count - 1]);
    for (int i = count - 2; i >= 0; i--)
        sum = ptx_fma(b, sum, x, ptx_f32(c[i]));
    return sum;
}

/* An odd function that tends to 1, given 1 - f(|x|). Near zero that difference would cancel, so
 * the Taylor series, in odd powers, takes over. */
static ptx_val odd_sigmoid(ptx_builder *b, ptx_val x, ptx_val tail, const float *series, int count)
{
    ptx_val magnitude = ptx_sub(b, ptx_f32(1), tail);
    ptx_val far = ptx_select(b, ptx_lt(b, x, ptx_f32(0)), ptx_neg(b, magnitude), magnitude);
    ptx_val near = ptx_mul(b, x, polynomial(b, ptx_mul(b, x, x), series, count));
    return ptx_select(b, ptx_lt(b, ptx_abs(b, x), ptx_f32(0.4f)), near, far);
}

ptx_val ptx_tanh(ptx_builder *b, ptx_val x)
{
    static const float series[] = {1,           -1.f / 3,    2.f / 15,
                                   -17.f / 315, 62.f / 2835, -1382.f / 155925};
    if (!check_type(b, __func__, &x, PTX_F32))
        return NO_VALUE;
    ptx_val growth = ptx_exp(b, ptx_mul(b, ptx_abs(b, x), ptx_f32(2)));
    ptx_val tail = ptx_mul(b, ptx_rcp(b, ptx_add(b, growth, ptx_f32(1))), ptx_f32(2));
    return odd_sigmoid(b, x, tail, series, COUNT_OF(series));
}

/* The tail is formula 7.1.26 of Abramowitz and Stegun. */
ptx_val ptx_erf(ptx_builder *b, ptx_val x)
{
    static const float series[] = {1.12837917f, -0.37612639f, 0.11283792f, -0.02686617f,
                                   0.00522398f};
    static const float fit[] = {0.254829592f, -0.284496736f, 1.421413741f, -1.453152027f,
                                1.061405429f};
    if (!check_type(b, __func__, &x, PTX_F32))
        return NO_VALUE;
    ptx_val t = ptx_rcp(b, ptx_fma(b, ptx_abs(b, x), ptx_f32(0.3275911f), ptx_f32(1)));
    ptx_val bell = ptx_exp(b, ptx_neg(b, ptx_mul(b, x, x)));
    ptx_val tail = ptx_mul(b, ptx_mul(b, t, polynomial(b, t, fit, COUNT_OF(fit))), bell);
    return odd_sigmoid(b, x, tail, series, COUNT_OF(series));
}
