/* Exported source, in the hands of its language's own tools. usage: export_languages LANGUAGE
 *
 * The kernels here are a caller's own. Each must give the bits that its PTX gives.
 */
#include "builder/harness.h"
#include "export/runner.h"
#include "export/sweep.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 64, ROWS = 64, CELLS = THREADS * ROWS };

static ptx_language language;

/* Destroys the builder. */
static void run_exported(ptx_builder *b, const char *name, struct job job)
{
    char entry[PTX_NAME_SIZE];
    snprintf(entry, sizeof entry, "%s_%s", name, ptx_language_name(language));
    void *in = upload(runner_handle(), job.in, job.in_bytes);
    void *out = upload(runner_handle(), job.out, job.out_bytes);
    struct exported_launch exported = {
        .entry = entry,
        .launch = ptx_launch_1d((uint32_t)job.blocks, (uint32_t)job.threads),
        .arguments = {2, {{in}, {out}}},
        .bytes = {job.in_bytes, job.out_bytes},
    };
    exported.launch.shared_bytes = (uint32_t)job.shared_bytes;
    assert_ok(ptx_builder_export(b, language, &exported.launch, &exported.source));
    runner_launch(&exported);
    assert_ok(ptx_device_download(runner_handle(), job.out, out, job.out_bytes, NULL));
    ptx_device_free(runner_handle(), in);
    ptx_device_free(runner_handle(), out);
    ptx_builder_destroy(b);
}

static void assert_same_as_ptx(const char *name, ptx_build_fn build, const uint32_t in[2][THREADS])
{
    uint32_t want[CELLS] = {0}, got[CELLS] = {0};
    struct job job = {
        build,       NULL, 1, THREADS, .shared_bytes = 1024, .in = in, .in_bytes = 2 * sizeof *in,
        WRITES(want)};
    assert_ok(try_job(runner_handle(), job));
    ptx_builder *b = ptx_builder_create(name, 80);
    input(b, PTX_U8);
    output(b, PTX_U8);
    build(b, NULL);
    job.out = got;
    run_exported(b, name, job);
    for (int i = 0; runner_runs() && i < CELLS; i++)
        if (got[i] != want[i])
            fail_msg("row %d has %#x for %#x and %#x, and PTX gives %#x", i / THREADS, got[i],
                     in[0][i % THREADS], in[1][i % THREADS], want[i]);
}

static void assert_same_on_random_bits(const char *name, ptx_build_fn build)
{
    uint32_t in[2][THREADS], bits = 1;
    for (int i = 0; i < 2 * THREADS; i++)
        in[i % 2][i / 2] = bits = bits * 2891336453U + 12345;
    assert_same_as_ptx(name, build, in);
}

static ptx_val operand(ptx_builder *b, ptx_type type, int row)
{
    return ptx_load(b, own(b, input(b, type), row));
}

static void store_rows(ptx_builder *b, const ptx_val *values, int count)
{
    for (int row = 0; row < count; row++)
        ptx_store(b, own(b, output(b, PTX_U32), row), ptx_bitcast(b, values[row], PTX_U32));
}

static void build_integers(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_val x = operand(b, PTX_U32, 0), y = operand(b, PTX_U32, 1);
    ptx_val s = ptx_shr(b, ptx_bitcast(b, x, PTX_S32), ptx_int(17));
    ptx_val t = ptx_or(b, ptx_shr(b, ptx_bitcast(b, y, PTX_S32), ptx_int(24)), ptx_int(1));
    ptx_val count = ptx_and(b, y, ptx_int(31)), less = ptx_lt(b, x, y), odd = ptx_gt(b, s, t);
    ptx_val wide = ptx_mad(b, ptx_convert(b, x, PTX_U64), ptx_const(PTX_U64, 0x123456789abcdef),
                           ptx_convert(b, y, PTX_U64));
    ptx_val joined = ptx_bitcast(b, ptx_pack(b, (ptx_val[]){x, y}, 2), PTX_U64);
    ptx_val values[] = {
        ptx_sub(b, x, ptx_sub(b, y, count)),
        ptx_mul(b, ptx_add(b, x, ptx_int(-5)), ptx_xor(b, y, ptx_not(b, count))),
        ptx_mad(b, x, ptx_int(-7), ptx_add(b, y, count)),
        ptx_mul_hi(b, x, y),
        ptx_div(b, x, ptx_int(7)),
        ptx_div(b, ptx_abs(b, s), ptx_mul(b, t, t)),
        ptx_rem(b, x, ptx_or(b, ptx_shr(b, y, ptx_int(9)), ptx_int(1))),
        ptx_neg(b, ptx_neg(b, ptx_min(b, s, t))),
        ptx_max(b, ptx_mul(b, s, ptx_int(-3)), ptx_s32(INT32_MIN)),
        ptx_shl(b, ptx_add(b, x, y), count),
        ptx_shr(b, s, count),
        ptx_permute(b, x, y, ptx_and(b, y, ptx_int(0x7777))),
        ptx_select(b, ptx_and(b, ptx_or(b, less, odd), ptx_not(b, ptx_eq(b, count, ptx_int(3)))), x,
                   y),
        ptx_select(b, ptx_xor(b, less, odd), ptx_select(b, less, x, count), y),
        ptx_convert(b, ptx_convert(b, x, PTX_U8), PTX_U32),
        ptx_convert(b, ptx_shr(b, wide, ptx_add(b, count, count)), PTX_U32),
        ptx_lane(b, ptx_bitcast(b, ptx_shl(b, joined, count), ptx_vec(PTX_U32, 2)), 1),
    };
    store_rows(b, values, COUNT_OF(values));
}

static void integer_arithmetic_agrees_with_ptx(void **state)
{
    (void)state;
    assert_same_on_random_bits("integers", build_integers);
}

static void build_floats(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_val x = operand(b, PTX_F32, 0), n = operand(b, PTX_F32, 1);
    ptx_val pair = ptx_pack(b, (ptx_val[]){x, n}, 2), halves = ptx_convert(b, pair, PTX_F16);
    ptx_val values[] = {
        halves,
        ptx_convert(b, pair, PTX_BF16),
        ptx_convert(b, ptx_lane(b, halves, 1), PTX_F32),
        ptx_convert(b, ptx_convert(b, x, PTX_BF16), PTX_F32),
        ptx_sub(b, n, ptx_sub(b, ptx_abs(b, n), ptx_f32(-0.25f))),
        ptx_fma(b, n, ptx_neg(b, n), ptx_f32(0x1p-7f)),
        ptx_min(b, ptx_max(b, x, ptx_f32(1e-10f)), ptx_f32(123456.79f)),
        ptx_select(b, ptx_ge(b, n, x), n, ptx_f32(-INFINITY)),
        ptx_convert(b, n, PTX_S32),
        ptx_convert(b, n, PTX_U32),
        ptx_convert(b, ptx_bitcast(b, x, PTX_S32), PTX_F32),
    };
    store_rows(b, values, COUNT_OF(values));
}

/* The first operand is at, below and above ties of f16 and bf16, and at the ends of f16's range. */
static void floats_round_as_in_ptx(void **state)
{
    (void)state;
    static const float edges[] = {0x1.002p0f, -0x1.006p0f, 0x1.01p0f,    -0x1.03p0f,
                                  65504,      65520,       -1e9f,        0x1p-14f,
                                  0x1p-25f,   0x1.8p-24f,  -0x1.ffcp-15f};
    uint32_t in[2][THREADS];
    for (int i = 0; i < THREADS; i++) {
        memcpy(&in[0][i], &edges[i / 3 % COUNT_OF(edges)], sizeof(float));
        in[0][i] += (uint32_t)(i % 3 - 1);
        memcpy(&in[1][i], &(float){0.75f * (float)i - 20}, sizeof(float));
    }
    assert_same_as_ptx("floats", build_floats, in);
}

/* Values that were read from variables must outlive later assignments, also round a loop. */
static void build_flow(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_var one = ptx_var_new(b, operand(b, PTX_U32, 0)), other = ptx_var_new(b, ptx_u32(1));
    ptx_val first = ptx_get(b, one), i;
    ptx_for(b, &i, ptx_int(0), ptx_and(b, ptx_get(b, one), ptx_int(7)), ptx_int(1));
    ptx_val old = ptx_get(b, one), sum = ptx_add(b, ptx_get(b, other), first);
    ptx_set(b, other, ptx_xor(b, old, i));
    ptx_set(b, one, sum);
    ptx_if(b, ptx_lt(b, sum, old));
    ptx_set(b, one, ptx_add(b, ptx_get(b, one), old));
    ptx_else(b);
    ptx_loop(b);
    ptx_break_if(b, ptx_lt(b, ptx_get(b, other), ptx_int(1000)));
    ptx_set(b, other, ptx_shr(b, ptx_get(b, other), ptx_int(3)));
    ptx_end_loop(b);
    ptx_end_if(b);
    ptx_end_for(b);
    ptx_return_if(b, ptx_eq(b, ptx_thread_id(b, 0), ptx_int(5)));
    store_rows(b, (ptx_val[]){first, ptx_get(b, one), ptx_get(b, other)}, 3);
}

static void variables_and_loops_agree_with_ptx(void **state)
{
    (void)state;
    assert_same_on_random_bits("flow", build_flow);
}

/* Neighbours store halves and bytes of one word, which others read back as vectors. The names and
 * comments would be keywords, macros or line splices if they were printed as they are. */
static void build_memory(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_ptr halves = ptx_shared(b, "half", PTX_U16, THREADS),
            bytes = ptx_shared(b, "NULL", PTX_U8, THREADS);
    ptx_ptr words = ptx_shared_dynamic(b, PTX_U32);
    ptx_val thread = ptx_thread_id(b, 0), mirror = ptx_xor(b, thread, ptx_int(THREADS - 1));
    ptx_section(b, "*/ /* \" $0 %s\n#error \\");
    ptx_store(b, ptx_at(b, halves, thread), operand(b, PTX_U16, 1));
    ptx_section(b, "\xc3\xa9/");
    ptx_store(b, ptx_at(b, bytes, thread), operand(b, PTX_U8, 3));
    ptx_store(b, ptx_at(b, words, thread), operand(b, PTX_U32, 1));
    ptx_barrier(b);
    ptx_val quarter = ptx_and(b, mirror, ptx_int(THREADS / 4 - 4));
    ptx_val four = ptx_load_vec(b, ptx_at(b, ptx_as(halves, PTX_U32), quarter), 4);
    ptx_val some =
        ptx_load_or(b, ptx_lt(b, thread, ptx_int(40)),
                    ptx_at(b, ptx_at(b, ptx_as(words, PTX_U16), mirror), ptx_int(3)), ptx_int(7));
    ptx_val values[] = {ptx_lane(b, four, 3),
                        ptx_load(b, ptx_at(b, ptx_as(bytes, PTX_U32), quarter)),
                        ptx_convert(b, some, PTX_U32)};
    store_rows(b, values, COUNT_OF(values));
    ptx_store(b,
              ptx_at(b, output(b, PTX_U32), ptx_mad(b, thread, ptx_int(4), ptx_int(4 * THREADS))),
              four);
    ptx_store(b, own(b, output(b, PTX_U16), 20), some);
}

static void mixed_types_in_memory_and_awkward_names_agree_with_ptx(void **state)
{
    (void)state;
    assert_same_on_random_bits("kernel", build_memory);
}

/* A prime, so that the fold has blocks to spare. The unused parameter keeps its binding. */
static void every_block_of_a_long_grid_runs_once(void **state)
{
    (void)state;
    enum { BLOCKS = 65539 };
    static uint32_t out[BLOCKS];
    ptx_builder *b = ptx_builder_create("long_grid", 70);
    ptx_param_in(b, 0, "float", PTX_F32);
    ptx_ptr cell = ptx_at(b, ptx_param_ptr(b, 1, "var", PTX_U32), ptx_block_id(b, 0));
    ptx_store(b, cell,
              ptx_add(b, ptx_load(b, cell), ptx_sub(b, ptx_grid_size(b, 0), ptx_block_id(b, 0))));
    struct job job = {.blocks = BLOCKS, .threads = 1, READS(language), WRITES(out)};
    run_exported(b, "long_grid", job);
    for (uint32_t i = 0; runner_runs() && i < BLOCKS; i++)
        assert_int_equal(out[i], BLOCKS - i);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integer_arithmetic_agrees_with_ptx),
        cmocka_unit_test(floats_round_as_in_ptx),
        cmocka_unit_test(variables_and_loops_agree_with_ptx),
        cmocka_unit_test(mixed_types_in_memory_and_awkward_names_agree_with_ptx),
        cmocka_unit_test(every_block_of_a_long_grid_runs_once),
        cmocka_unit_test_prestate(convolutions_match_the_reference, &language),
        cmocka_unit_test_prestate(resizes_match_the_reference, &language),
    };
    language = runner_start(argc > 1 ? argv[1] : "opencl");
    int status = cmocka_run_group_tests(tests, NULL, NULL);
    runner_stop();
    return status;
}
