/* Control flow, variables, memory and raw PTX, executed by threads that diverge. */
#include "builder/harness.h"

enum { THREADS = 2 * WARP, ROWS = 4, UNTOUCHED = 999 };

/* Runs a kernel on in[i] = 10 i, and holds its rows of output to a function of row and thread. */
static void assert_rows(void **state, ptx_build_fn build, uint32_t (*want)(int row, uint32_t t))
{
    uint32_t in[ROWS * THREADS], out[ROWS * THREADS];
    for (uint32_t i = 0; i < ROWS * THREADS; i++) {
        in[i] = 10 * i;
        out[i] = UNTOUCHED;
    }
    run_job(*state, (struct job){build, .threads = THREADS, READS(in), WRITES(out)});
    for (int i = 0; i < ROWS * THREADS; i++)
        if (out[i] != want(i / THREADS, i % THREADS))
            fail_msg("row %d of thread %d is %u, not %u", i / THREADS, i % THREADS, out[i],
                     want(i / THREADS, i % THREADS));
}

static void put(ptx_builder *b, int row, ptx_val value)
{
    ptx_store(b, own(b, output(b, PTX_U32), row), value);
}

static void increase(ptx_builder *b, ptx_var var, ptx_val by)
{
    ptx_set(b, var, ptx_add(b, ptx_get(b, var), by));
}

static ptx_val is_odd(ptx_builder *b, ptx_val x)
{
    return ptx_ne(b, ptx_and(b, x, ptx_int(1)), ptx_int(0));
}

static void build_collatz(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_var n = ptx_var_new(b, ptx_thread_id(b, 0)), steps = ptx_var_new(b, ptx_int(0));
    ptx_return_if(b, ptx_eq(b, ptx_get(b, n), ptx_int(0)));
    ptx_loop(b);
    ptx_break_if(b, ptx_eq(b, ptx_get(b, n), ptx_int(1)));
    ptx_if(b, is_odd(b, ptx_get(b, n)));
    ptx_set(b, n, ptx_mad(b, ptx_get(b, n), ptx_int(3), ptx_int(1)));
    ptx_else(b);
    ptx_set(b, n, ptx_div(b, ptx_get(b, n), ptx_int(2)));
    ptx_end_if(b);
    increase(b, steps, ptx_int(1));
    ptx_end_loop(b);
    put(b, 0, ptx_get(b, steps));
}

static uint32_t collatz(int row, uint32_t n)
{
    if (row || n <= 1)
        return row || !n ? UNTOUCHED : 0;
    return 1 + collatz(0, n % 2 ? 3 * n + 1 : n / 2);
}

static void threads_take_their_own_branches_loops_and_returns(void **state)
{
    assert_rows(state, build_collatz, collatz);
}

/* Loops of no turns, of a signed index, and nested with a break inside an if. */
static void build_loops(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_val t = ptx_thread_id(b, 0), i, j;
    ptx_var sums[ROWS];
    for (int row = 0; row < ROWS; row++)
        sums[row] = ptx_var_new(b, ptx_int(0));
    ptx_for(b, &i, ptx_int(5), t, ptx_int(3));
    increase(b, sums[0], i);
    ptx_end_for(b);
    ptx_for(b, &i, ptx_int(4), ptx_int(4), ptx_int(1));
    increase(b, sums[1], i);
    ptx_end_for(b);
    ptx_for(b, &i, ptx_neg(b, ptx_convert(b, t, PTX_S64)), ptx_int(2), ptx_int(1));
    increase(b, sums[2], ptx_int(1));
    ptx_end_for(b);
    ptx_for(b, &i, ptx_int(0), ptx_int(3), ptx_int(1));
    ptx_for(b, &j, ptx_int(0), ptx_int(10), ptx_int(1));
    ptx_if(b, is_odd(b, t));
    ptx_break_if(b, ptx_gt(b, j, i));
    ptx_end_if(b);
    increase(b, sums[3], ptx_int(1));
    ptx_end_for(b);
    ptx_end_for(b);
    for (int row = 0; row < ROWS; row++)
        put(b, row, ptx_get(b, sums[row]));
}

static uint32_t loops(int row, uint32_t t)
{
    uint32_t sum = 0;
    for (uint32_t i = 5; i < t; i += 3)
        sum += i;
    return (uint32_t[]){sum, 0, t + 2, t % 2 ? 6 : 30}[row];
}

static void for_loops_run_as_in_c(void **state)
{
    assert_rows(state, build_loops, loops);
}

static void build_constant_conditions(ptx_builder *b, const void *user)
{
    (void)user;
    for (int row = 0; row < 2; row++) {
        ptx_if(b, ptx_bool(row));
        ptx_if(b, is_odd(b, ptx_thread_id(b, 0)));
        put(b, row, ptx_u32(1));
        ptx_end_if(b);
        ptx_else(b);
        put(b, row, ptx_u32(2));
        ptx_end_if(b);
    }
    ptx_loop(b);
    ptx_break_if(b, ptx_bool(false));
    ptx_return_if(b, ptx_bool(false));
    put(b, 2, ptx_u32(3));
    ptx_break_if(b, ptx_bool(true));
    ptx_end_loop(b);
    ptx_return_if(b, ptx_bool(true));
    put(b, 3, ptx_u32(4));
}

static uint32_t constant_conditions(int row, uint32_t t)
{
    return (uint32_t[]){2, t % 2 ? 1 : UNTOUCHED, 3, UNTOUCHED}[row];
}

static void constant_conditions_choose_the_same_paths(void **state)
{
    assert_rows(state, build_constant_conditions, constant_conditions);
}

static void build_snapshots(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_val t = ptx_thread_id(b, 0), i;
    ptx_var pair = ptx_var_new(b, ptx_pack(b, (ptx_val[]){t, ptx_u32(100)}, 2));
    ptx_for(b, &i, ptx_int(0), ptx_int(3), ptx_int(1));
    ptx_val old = ptx_get(b, pair);
    ptx_set(b, pair, ptx_pack(b, (ptx_val[]){ptx_lane(b, old, 1), ptx_lane(b, old, 0)}, 2));
    ptx_end_for(b);
    put(b, 0, ptx_lane(b, ptx_get(b, pair), 0));
    put(b, 1, ptx_lane(b, ptx_get(b, pair), 1));

    ptx_ptr cell = own(b, output(b, PTX_U32), 2);
    ptx_val before = ptx_load(b, cell);
    ptx_store(b, cell, t);
    put(b, 3, ptx_sub(b, before, ptx_load(b, cell)));
}

static uint32_t snapshots(int row, uint32_t t)
{
    return (uint32_t[]){100, t, t, UNTOUCHED - t}[row];
}

static void a_read_keeps_the_value_from_before_a_write(void **state)
{
    assert_rows(state, build_snapshots, snapshots);
}

/* Where a condition fails, the address is far outside any allocation. */
static void build_guards(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_val t = ptx_thread_id(b, 0), odd = is_odd(b, t);
    ptx_val far = ptx_select(b, odd, ptx_const(PTX_S64, 0), ptx_int(-(INT64_C(1) << 40)));
    ptx_ptr in = ptx_at(b, input(b, PTX_U32), far);
    put(b, 0, ptx_load_or(b, odd, ptx_at(b, in, t), ptx_int(7)));
    ptx_val four =
        ptx_load_or(b, odd, ptx_at(b, in, ptx_int(4)), ptx_const(ptx_vec(PTX_U32, 4), 8));
    put(b, 1, ptx_lane(b, four, 3));
    ptx_store_if(b, odd, ptx_at(b, own(b, output(b, PTX_U32), 2), far), t);

    ptx_ptr away = ptx_at(b, input(b, PTX_U32), ptx_int(INT64_C(1) << 33));
    ptx_ptr back = ptx_at(b, ptx_at(b, away, ptx_int(-(INT64_C(1) << 33))), ptx_int(THREADS));
    put(b, 3, ptx_load(b, ptx_at(b, back, ptx_neg(b, ptx_convert(b, t, PTX_S32)))));
}

static uint32_t guards(int row, uint32_t t)
{
    return (uint32_t[]){t % 2 ? 10 * t : 7, t % 2 ? 70 : 8, t % 2 ? t : UNTOUCHED,
                        10 * (THREADS - t)}[row];
}

static void guarded_accesses_touch_nothing_and_indices_may_be_negative_or_huge(void **state)
{
    assert_rows(state, build_guards, guards);
}

static void build_raw(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_val t = ptx_thread_id(b, 0);
    put(b, 0, ptx_raw_pure(b, PTX_U32, "xor.b32 $0, $1, $2;", (ptx_val[]){t, ptx_u32(5)}, 2));
    ptx_var sum = ptx_var_new(b, t);
    for (int twice = 0; twice < 2; twice++)
        ptx_raw(b, ".reg .b32 %square;\nmul.lo.u32 %square, $1, $1;\nadd.u32 $0, $0, %square;",
                &sum, 1, &t, 1);
    put(b, 1, ptx_get(b, sum));
    ptx_val address = ptx_address(b, ptx_at(b, input(b, PTX_U32), ptx_int(2)));
    ptx_val pair = ptx_raw_pure(b, ptx_vec(PTX_U32, 2), "ld.global.v2.u32 $0, [$1];", &address, 1);
    put(b, 2, ptx_lane(b, pair, 0));
    put(b, 3, ptx_lane(b, pair, 1));
}

static uint32_t raw(int row, uint32_t t)
{
    return (uint32_t[]){t ^ 5, t + 2 * t * t, 20, 30}[row];
}

static void raw_text_reads_and_writes_its_operands(void **state)
{
    assert_rows(state, build_raw, raw);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(threads_take_their_own_branches_loops_and_returns),
        device_test(for_loops_run_as_in_c),
        device_test(constant_conditions_choose_the_same_paths),
        device_test(a_read_keeps_the_value_from_before_a_write),
        device_test(guarded_accesses_touch_nothing_and_indices_may_be_negative_or_huge),
        device_test(raw_text_reads_and_writes_its_operands),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
