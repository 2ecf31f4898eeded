/* Floating-point arithmetic. It is done in double and rounded to the type, which gives the exact
 * result for add, mul, div and sqrt. Approximate instructions get the C library's accuracy. The
 * common f32 and f64 forms have loops of their own. */
#include "form.h"
#include "formats.h"
#include "simd.h"

#include <math.h>

typedef double RealOperation(double a, double b, double c);

static void apply_to_element(Warp *w, const Instruction *in, RealOperation *op, int half,
                             Values out)
{
    Reals v[3] = {{0}}, results;
    for (int i = 0; i < 3 && arg_length(in, i + 1); i++)
        read_reals(w, arg(in, i + 1), in->type[0], half, v[i]);
    EACH_LANE (lane)
        results[lane] = op(v[0][lane], v[1][lane], v[2][lane]);
    if (in->mod[MOD_NAN])
        EACH_LANE (lane)
            if (isunordered(v[0][lane], v[1][lane]))
                results[lane] = NAN;
    encode_results(in, results, out);
}

static void apply(Warp *w, const Instruction *in, RealOperation *op)
{
    Values low, high;
    apply_to_element(w, in, op, 0, low);
    if (element_type(in->type[0]) != in->type[0]) {
        apply_to_element(w, in, op, 1, high);
        EACH_LANE (lane)
            low[lane] |= high[lane] << 16;
    }
    write_values(w, arg(in, 0), low);
}

/* A NaN loses to a number, and -0 is less than +0. */
static double lesser(double a, double b)
{
    return isnan(b) || a < b || (a == b && signbit(a)) ? a : b;
}

/* Rounds to odd, so that rounding again to a narrower type gives the once-rounded result. The
 * product of two such values is exact in double. */
static double narrow_fma(double a, double b, double c)
{
    double product = a * b, sum = product + c, part = sum - product;
    double error = (product - (sum - part)) + (c - part);
    bool is_odd = encode_real(sum, F64, NEAREST_EVEN) & 1;
    return isfinite(sum) && error != 0 && !is_odd ? nextafter(sum, error * INFINITY) : sum;
}

#define DEFINE(name, expression)                                                                   \
    static double name##_lane(double a, double b, double c)                                        \
    {                                                                                              \
        (void)b, (void)c;                                                                          \
        return expression;                                                                         \
    }                                                                                              \
    static void run_##name(Warp *w, const Instruction *in)                                         \
    {                                                                                              \
        apply(w, in, name##_lane);                                                                 \
    }

#define DEFINE_F32(name, expression)                                                               \
    static void run_##name##_f32(Warp *w, const Instruction *in)                                   \
    {                                                                                              \
        const float *a = row(w, arg(in, 1)), *b = row(w, arg(in, 2));                              \
        float out[WARP_SIZE];                                                                      \
        EACH_LANE (lane)                                                                           \
            out[lane] = expression;                                                                \
        write_words(w, arg(in, 0), out);                                                           \
    }

/* clang-format off */
DEFINE(add, a + b)
DEFINE(sub, a - b)
DEFINE(mul, a * b)
DEFINE(fma, narrow_fma(a, b, c))
DEFINE(div, a / b)
DEFINE(rcp, 1 / a)
DEFINE(sqrt, sqrt(a))
DEFINE(rsqrt, 1 / sqrt(a))
DEFINE(min, lesser(a, b))
DEFINE(max, -lesser(-a, -b))
DEFINE(neg, -a)
DEFINE(abs, fabs(a))
DEFINE(copysign, copysign(b, a))
DEFINE(ex2, exp2(a))
DEFINE(lg2, log2(a))
DEFINE(tanh, tanh(a))
DEFINE(sin, sin(a))
DEFINE(cos, cos(a))
DEFINE_F32(add, a[lane] + b[lane])
DEFINE_F32(sub, a[lane] - b[lane])
DEFINE_F32(mul, a[lane] * b[lane])
DEFINE_F32(min, (float)lesser(a[lane], b[lane]))
DEFINE_F32(max, (float)-lesser(-a[lane], -b[lane]))
/* clang-format on */

static void run_fma_f32(Warp *w, const Instruction *in)
{
    float out[WARP_SIZE];
    fuse_floats(out, row(w, arg(in, 1)), row(w, arg(in, 2)), row(w, arg(in, 3)));
    write_words(w, arg(in, 0), out);
}

static void run_fma_f64(Warp *w, const Instruction *in)
{
    Values out;
    fuse_doubles((double *)out, row(w, arg(in, 1)), row(w, arg(in, 2)), row(w, arg(in, 3)));
    write_values(w, arg(in, 0), out);
}

#define HALVES "f16|f16x2"
#define BRAINS "bf16|bf16x2"

/* clang-format off */
#define ARITHMETIC(name) \
    {#name " rn? f32", "T t t", run_##name##_f32}, \
    {#name " rn? f64", "T t t", run_##name}, \
    {#name " rn? ftz? sat? f32|" HALVES, "T t t", run_##name}, \
    {#name " rn? " BRAINS, "T t t", run_##name, 90, 78}
#define EXTREME(name) \
    {#name " f32", "T t t", run_##name##_f32}, \
    {#name " f64", "T t t", run_##name}, \
    {#name " ftz? NaN? f32", "T t t", run_##name}, \
    {#name " ftz? NaN? " HALVES "|" BRAINS, "T t t", run_##name, 80, 70}
/* clang-format on */

const Form real_forms[] = {
    ARITHMETIC(add),
    ARITHMETIC(sub),
    ARITHMETIC(mul),
    EXTREME(min),
    EXTREME(max),
    {"fma|mad rn f32", "T t t t", run_fma_f32},
    {"fma|mad rn f64", "T t t t", run_fma_f64},
    {"fma rn ftz? sat? f32|" HALVES, "T t t t", run_fma},
    {"fma rn ftz? relu? " HALVES "|" BRAINS, "T t t t", run_fma},
    {"div rn|approx|full ftz? f32", "T t t", run_div},
    {"div rn f64", "T t t", run_div},
    {"rcp rn|approx ftz? f32", "T t", run_rcp},
    {"rcp rn|approx.ftz f64", "T t", run_rcp},
    {"sqrt rn|approx ftz? f32", "T t", run_sqrt},
    {"sqrt rn f64", "T t", run_sqrt},
    {"rsqrt approx ftz? f32|f64", "T t", run_rsqrt},
    {"neg ftz? f32|f64|" HALVES "|" BRAINS, "T t", run_neg},
    {"abs ftz? f32|f64", "T t", run_abs},
    {"abs ftz? " HALVES "|" BRAINS, "T t", run_abs, 0, 65},
    {"copysign f32|f64", "T t t", run_copysign},
    {"ex2 approx ftz? f32", "T t", run_ex2},
    {"ex2 approx " HALVES, "T t", run_ex2, 75, 70},
    {"ex2 approx ftz " BRAINS, "T t", run_ex2, 90, 78},
    {"lg2 approx ftz? f32", "T t", run_lg2},
    {"sin approx ftz? f32", "T t", run_sin},
    {"cos approx ftz? f32", "T t", run_cos},
    {"tanh approx f32|" HALVES, "T t", run_tanh, 75, 70},
    {"tanh approx " BRAINS, "T t", run_tanh, 90, 78},
    {0},
};
