#include "ops/conv/activation.h"

#include "base/util.h"
#include "ops/plan/step.h"

#include <string.h>

#define LOG2_E    1.44269504088896340736
#define GELU_LINE 1.59576912160573071176 /* sqrt(8 / pi) */
#define GELU_CUBE 0.044715

struct activation activation_of(ptx_activation kind, double negative_slope)
{
    struct activation activation = {kind};
    if (kind == PTX_ACT_LEAKY_RELU)
        memcpy(activation.slope, &negative_slope, sizeof negative_slope);
    return activation;
}

static bool is_double(ptx_val x)
{
    return ptx_type_of(x) == PTX_F64;
}

/* A constant of x's type. */
static ptx_val like(ptx_val x, double value)
{
    return real_constant(ptx_type_of(x), value);
}

/* c[0] + c[1] x + c[2] x^2 + ... */
static ptx_val polynomial(ptx_builder *b, ptx_val x, const double *c, int count)
{
    ptx_val sum = like(x, c[count - 1]);
    for (int i = count - 2; i >= 0; i--)
        sum = ptx_fma(b, sum, x, like(x, c[i]));
    return sum;
}

/* ---- Piecewise ---- */

static bool is_recent_single(const ptx_builder *b, ptx_val x)
{
    return !is_double(x) && ptx_builder_sm(b) >= 80;
}

static ptx_val no_less(ptx_builder *b, ptx_val x, double least)
{
    ptx_val limit = like(x, least);
    if (!is_recent_single(b, x))
        return ptx_select(b, ptx_lt(b, x, limit), limit, x);
    return ptx_raw_pure(b, PTX_F32, "max.NaN.f32 $0, $1, $2;", (ptx_val[]){x, limit}, 2);
}

static ptx_val no_more(ptx_builder *b, ptx_val x, double most)
{
    ptx_val limit = like(x, most);
    if (!is_recent_single(b, x))
        return ptx_select(b, ptx_gt(b, x, limit), limit, x);
    return ptx_raw_pure(b, PTX_F32, "min.NaN.f32 $0, $1, $2;", (ptx_val[]){x, limit}, 2);
}

static ptx_val leaky_relu(ptx_builder *b, const struct activation *activation, ptx_val x)
{
    double slope;
    memcpy(&slope, activation->slope, sizeof slope);
    ptx_val leak = ptx_mul(b, x, like(x, slope));
    if ((float)slope > 0 && slope <= 1)
        return ptx_max(b, x, leak);
    return ptx_select(b, ptx_gt(b, x, like(x, 0)), x, leak);
}

static ptx_val hardswish(ptx_builder *b, ptx_val x)
{
    ptx_val line[] = {x, like(x, 1.0 / 6), like(x, 0.5)};
    if (is_recent_single(b, x))
        return ptx_mul(b, x, ptx_raw_pure(b, PTX_F32, "fma.rn.sat.f32 $0, $1, $2, $3;", line, 3));
    return ptx_mul(b, x, no_more(b, no_less(b, ptx_fma(b, x, line[1], line[2]), 0), 1));
}

/* ---- Smooth ---- */

/* In f64, a power of two: adding 1.5 * 2^52 leaves the nearest integer in the low bits, and
 * Taylor's series takes the rest. At the two limits, the power's bits are those of zero and of
 * infinity. */
static ptx_val exponential(ptx_builder *b, ptx_val x)
{
    enum { TERMS = 14, BIAS = 1023, FRACTION_BITS = 52 };
    if (!is_double(x))
        return ptx_exp(b, x);
    double series[TERMS] = {1};
    for (int i = 1; i < TERMS; i++)
        series[i] = series[i - 1] / (LOG2_E * i);
    x = no_more(b, no_less(b, ptx_mul(b, x, ptx_f64(LOG2_E)), -BIAS), BIAS + 1);
    ptx_val shift = ptx_f64(0x1.8p52 + BIAS), shifted = ptx_add(b, x, shift);
    ptx_val whole = ptx_shl(b, ptx_bitcast(b, shifted, PTX_U64), ptx_int(FRACTION_BITS));
    ptx_val rest = ptx_sub(b, x, ptx_sub(b, shifted, shift));
    return ptx_mul(b, polynomial(b, rest, series, TERMS), ptx_bitcast(b, whole, PTX_F64));
}

/* x times the sigmoid of x * (line + cube * x^2). The hardware's tanh has 11 bits, which do for
 * bf16 and take half as long as a power and a reciprocal. */
static ptx_val gated(ptx_builder *b, ptx_val x, double line, double cube, ptx_type result)
{
    bool by_tanh = result == PTX_BF16 && ptx_builder_sm(b) >= 80;
    double unit = by_tanh ? 0.5 : 1, slope[] = {line * unit, cube * unit};
    ptx_val gate = ptx_mul(b, x, polynomial(b, ptx_mul(b, x, x), slope, cube != 0 ? 2 : 1));
    if (by_tanh) {
        ptx_val half = ptx_mul(b, x, like(x, 0.5));
        return ptx_fma(b, half, ptx_raw_pure(b, PTX_F32, "tanh.approx.f32 $0, $1;", &gate, 1),
                       half);
    }
    ptx_val divisor = ptx_add(b, exponential(b, ptx_neg(b, gate)), like(x, 1));
    return is_double(x) ? ptx_div(b, x, divisor) : ptx_mul(b, x, ptx_rcp(b, divisor));
}

/* The normal distribution's tail beyond a >= 0 is exp(-a^2 / 2) / (a + 5) times a smooth function
 * of (a - 5) / (a + 5), which is fitted as far as the tail exceeds 1e-20. */
static ptx_val exact_tail(ptx_builder *b, ptx_val a)
{
    static const double fit[] = {
        0.7691930497500629,      -0.6653825028900541,     0.4953056159700207,
        -0.3135331566717451,     0.1650203661658219,      -0.06911863868995781,
        0.020795066984367633,    -0.002993376836210645,   -0.0007978726920209404,
        0.0005448937230907444,   -5.9354270952787647e-05, -4.968194840555678e-05,
        1.6719910195780444e-05,  3.712977018274165e-06,   -3.4249225976362036e-06,
        -1.0168055666485823e-06, 1.2614305094304534e-07,  6.017977937783938e-08};
    ptx_val inverse = ptx_div(b, like(a, 1), ptx_add(b, a, like(a, 5)));
    ptx_val smooth =
        polynomial(b, ptx_fma(b, inverse, like(a, -10), like(a, 1)), fit, COUNT_OF(fit));
    ptx_val bell = exponential(b, ptx_mul(b, ptx_mul(b, a, a), like(a, -0.5)));
    return ptx_mul(b, ptx_mul(b, smooth, inverse), bell);
}

/* The tail's logarithm is nearly a parabola. These fits leave errors of 1e-5 and 2e-8 in the tail,
 * and keep falling beyond the range that they were fitted on. */
static ptx_val fitted_tail(ptx_builder *b, ptx_val a, ptx_type result)
{
    static const double coarse[] = {-0.693169029,  -0.797466485,  -0.319558292,
                                    -0.0351602637, 0.00459697323, -0.000284555492};
    static const double fine[] = {-0.693147136,    -0.79788729,   -0.318283044,
                                  -0.036435831,    0.00496667925, -0.000149725296,
                                  -0.000106125634, 2.2431679e-05, -1.55665825e-06};
    return ptx_exp(b, result == PTX_F32 ? polynomial(b, a, fine, COUNT_OF(fine))
                                        : polynomial(b, a, coarse, COUNT_OF(coarse)));
}

static ptx_val gelu(ptx_builder *b, ptx_val x, ptx_type result)
{
    ptx_val a = ptx_abs(b, x), tail = is_double(x) ? exact_tail(b, a) : fitted_tail(b, a, result);
    return ptx_mul(b, x,
                   ptx_select(b, ptx_lt(b, x, like(x, 0)), tail, ptx_sub(b, like(x, 1), tail)));
}

ptx_val activate(ptx_builder *b, const struct activation *activation, ptx_val x, ptx_type result)
{
    switch (activation->kind) {
    case PTX_ACT_RELU:
        return no_less(b, x, 0);
    case PTX_ACT_RELU6:
        return no_more(b, no_less(b, x, 0), 6);
    case PTX_ACT_LEAKY_RELU:
        return leaky_relu(b, activation, x);
    case PTX_ACT_HARDSWISH:
        return hardswish(b, x);
    case PTX_ACT_SILU:
        return gated(b, x, 1, 0, result);
    case PTX_ACT_GELU:
        return gelu(b, x, result);
    case PTX_ACT_GELU_TANH:
        return gated(b, x, GELU_LINE, GELU_LINE * GELU_CUBE, result);
    default:
        return x;
    }
}

/* Rounding a pair clamps it at 0 for nothing, and 6 is exact, so it may be applied afterwards. */
static ptx_val round_and_clamp(ptx_builder *b, const ptx_val *pair, ptx_type result, bool to_six)
{
    enum { F16_SIX = 0x4600, BF16_SIX = 0x40c0 };
    bool f16 = result == PTX_F16;
    ptx_type type = ptx_vec(result, 2);
    ptx_val clamped = ptx_raw_pure(
        b, type, f16 ? "cvt.rn.relu.f16x2.f32 $0, $2, $1;" : "cvt.rn.relu.bf16x2.f32 $0, $2, $1;",
        pair, 2);
    if (!to_six)
        return clamped;
    return ptx_raw_pure(b, type, f16 ? "min.NaN.f16x2 $0, $1, $2;" : "min.NaN.bf16x2 $0, $1, $2;",
                        (ptx_val[]){clamped, ptx_const(type, f16 ? F16_SIX : BF16_SIX)}, 2);
}

ptx_val activate_and_round(ptx_builder *b, const struct activation *activation,
                           const ptx_val *values, int count, ptx_type result)
{
    ptx_val parts[8];
    bool to_six = activation->kind == PTX_ACT_RELU6;
    if ((to_six || activation->kind == PTX_ACT_RELU) && count > 1 && ptx_type_size(result) == 2 &&
        ptx_builder_sm(b) >= 80) {
        for (int i = 0; i < count; i += 2)
            parts[i / 2] = round_and_clamp(b, &values[i], result, to_six);
        return ptx_pack(b, parts, count / 2);
    }
    for (int i = 0; i < count; i++)
        parts[i] = activate(b, activation, values[i], result);
    return ptx_convert(b, ptx_pack(b, parts, count), result);
}
