/* Floating-point arithmetic and functions against C. */
#include "builder/harness.h"
#include "check/element.h"

#include <math.h>
#include <string.h>

static const double edges[] = {0,    1,     -1,        0.1,      3,  -2.5, 1.0009765625,
                               1e-6, 60000, -1234.567, INFINITY, NAN};
enum { EDGES = COUNT_OF(edges), PAIRS = EDGES * EDGES };

/* The 16-bit types have those before DIV. */
enum operation {
    ADD,
    SUB,
    MUL,
    FMA,
    UNFUSED,
    NEG,
    ABS,
    MIN,
    MAX,
    DIV,
    SQRT,
    EQ,
    NE,
    LT,
    LE,
    GT,
    GE,
    OPERATIONS
};

static int operations_of(ptx_type type)
{
    return ptx_type_size(ptx_scalar(type)) == 2 ? DIV : OPERATIONS;
}

static ptx_val apply(ptx_builder *b, enum operation op, ptx_val x, ptx_val y)
{
    /* clang-format off */
    switch (op) {
    case ADD:     return ptx_add(b, x, y);
    case SUB:     return ptx_sub(b, x, y);
    case MUL:     return ptx_mul(b, x, y);
    case FMA:     return ptx_fma(b, x, y, y);
    case UNFUSED: return ptx_add(b, ptx_mul(b, y, x), y);
    case NEG:     return ptx_neg(b, x);
    case ABS:     return ptx_abs(b, x);
    case MIN:     return ptx_min(b, x, y);
    case MAX:     return ptx_max(b, x, y);
    case DIV:     return ptx_div(b, x, y);
    case SQRT:    return ptx_sqrt(b, x);
    case EQ:      return ptx_eq(b, x, y);
    case NE:      return ptx_ne(b, x, y);
    case LT:      return ptx_lt(b, x, y);
    case LE:      return ptx_le(b, x, y);
    case GT:      return ptx_gt(b, x, y);
    default:      return ptx_ge(b, x, y);
    }
    /* clang-format on */
}

static double compute(enum operation op, ptx_type type, double x, double y)
{
    double fused = type == PTX_F32 ? fmaf((float)x, (float)y, (float)y) : fma(x, y, y);
    const double results[OPERATIONS] = {
        [ADD] = x + y,
        [SUB] = x - y,
        [MUL] = x * y,
        [FMA] = fused,
        [UNFUSED] = check_round(type, x * y) + y,
        [NEG] = -x,
        [ABS] = fabs(x),
        [MIN] = fmin(x, y),
        [MAX] = fmax(x, y),
        [DIV] = x / y,
        [SQRT] = sqrt(x),
        [EQ] = x == y,
        [NE] = x != y,
        [LT] = x < y,
        [LE] = x <= y,
        [GT] = y < x,
        [GE] = x >= y,
    };
    return check_round(type, results[op]);
}

static ptx_ptr own_lanes(ptx_builder *b, ptx_ptr rows, int row, int lanes)
{
    return ptx_at(b, rows, ptx_mad(b, ptx_thread_id(b, 0), ptx_int(lanes), ptx_int(row * PAIRS)));
}

static void build_operations(ptx_builder *b, const void *user)
{
    ptx_type type = *(const ptx_type *)user, scalar = ptx_scalar(type);
    int lanes = ptx_lanes(type);
    ptx_val x = ptx_load_vec(b, own_lanes(b, input(b, scalar), 0, lanes), lanes);
    ptx_val y = ptx_load_vec(b, own_lanes(b, input(b, scalar), 1, lanes), lanes);
    for (int op = 0; op < operations_of(type); op++)
        ptx_store(b, own_lanes(b, output(b, scalar), op, lanes),
                  ptx_convert(b, apply(b, op, x, y), scalar));
}

static void assert_operations(ptx_handle *handle, ptx_type type)
{
    ptx_type scalar = ptx_scalar(type);
    double in[2 * PAIRS] = {0}, out[OPERATIONS * PAIRS] = {0};
    for (int i = 0; i < PAIRS; i++) {
        check_store(scalar, in, i, edges[i / EDGES]);
        check_store(scalar, in, PAIRS + i, edges[i % EDGES]);
    }
    run_job(handle, (struct job){build_operations, &type, .threads = PAIRS / ptx_lanes(type),
                                 READS(in), WRITES(out)});
    for (int i = 0; i < operations_of(type) * PAIRS; i++) {
        double x = check_load(scalar, in, i % PAIRS), y = check_load(scalar, in, PAIRS + i % PAIRS);
        double got = check_load(scalar, out, i), want = compute(i / PAIRS, scalar, x, y);
        if (got != want && !(isnan(got) && isnan(want)))
            fail_msg("operation %d on %s %g and %g gives %a, not %a", i / PAIRS,
                     ptx_type_name(type), x, y, got, want);
    }
}

static void f32_and_f64_round_as_in_c_and_never_fuse(void **state)
{
    assert_operations(*state, PTX_F32);
    assert_operations(*state, PTX_F64);
}

static void halves_and_their_pairs_round_once(void **state)
{
    (void)state;
    ptx_handle *handle = handle_or_skip(90);
    for (int lanes = 1; lanes <= 2; lanes++) {
        assert_operations(handle, ptx_vec(PTX_F16, lanes));
        assert_operations(handle, ptx_vec(PTX_BF16, lanes));
    }
    ptx_handle_destroy(handle);
}

static double reciprocal(double x)
{
    return 1 / x;
}

static double reciprocal_root(double x)
{
    return 1 / sqrt(x);
}

/* The error allowed is 2e-6 of the result or of `floor`, and `growth` of the result times |x|. */
static const struct function {
    ptx_val (*build)(ptx_builder *b, ptx_val x);
    double (*exact)(double x);
    double floor, growth;
} functions[] = {
    {ptx_rcp, reciprocal},
    {ptx_rsqrt, reciprocal_root},
    {ptx_exp, exp, 1e-30, 0x1p-23},
    {ptx_log, log, 1},
    {ptx_tanh, tanh},
    {ptx_erf, erf},
};

static void build_functions(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_val x = ptx_load(b, own(b, input(b, PTX_F32), 0));
    for (int i = 0; i < COUNT_OF(functions); i++)
        ptx_store(b, own(b, output(b, PTX_F32), i), functions[i].build(b, x));
}

static bool is_close(const struct function *f, double x, double got)
{
    double want = f->exact(x);
    if (!isfinite((float)want) || !isfinite(x))
        return got == (float)want || (isnan(got) && isnan(want));
    return fabs(got - want) <= 2e-6 * fmax(fabs(want), f->floor) + f->growth * fabs(x * want);
}

static void functions_meet_their_stated_error(void **state)
{
    enum { BLOCKS = 8, THREADS = 256, POINTS = BLOCKS * THREADS };
    static const float special[] = {0, INFINITY, -INFINITY, NAN, 1e-20f, 1e20f, -1e20f, 0.4f, 1};
    static float in[POINTS], out[COUNT_OF(functions)][POINTS];
    for (int i = 0; i < POINTS; i++)
        in[i] = (i % 2 ? -80.0f : 80.0f) * powf(0.993f, (float)i);
    memcpy(&in[POINTS - COUNT_OF(special)], special, sizeof special);
    run_job(*state, (struct job){build_functions, NULL, BLOCKS, THREADS, READS(in), WRITES(out)});
    for (int f = 0; f < COUNT_OF(functions); f++)
        for (int i = 0; i < POINTS; i++)
            if (!is_close(&functions[f], in[i], out[f][i]))
                fail_msg("function %d of %.9g is %.9g, not %.9g", f, in[i], out[f][i],
                         functions[f].exact(in[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(f32_and_f64_round_as_in_c_and_never_fuse),
        device_test(halves_and_their_pairs_round_once),
        device_test(functions_meet_their_stated_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
