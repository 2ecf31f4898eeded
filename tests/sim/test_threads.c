/* How threads run and meet: divergence, shuffles, barriers, mbarriers and clusters. */
#include "harness.h"

#define STORE_R0 "st.global.u32 [%mine], %r0;"

/* Checks the word that each thread `t` of the block has stored. */
#define assert_each_thread(expression)                                                             \
    for (uint32_t t = 0; t < setup.threads; t++)                                                   \
    assert_int_equal(out->u32[t], (uint32_t)(expression))

static void lanes_leave_a_loop_one_by_one_and_reconverge(void **state)
{
    (void)state;
    assert_ok(run("mov.u32 %r0, 0; mov.u32 %r1, %t;"
                  "top: setp.eq.u32 %p0, %r1, 0; @%p0 bra done;"
                  "add.u32 %r0, %r0, %r1; sub.u32 %r1, %r1, 1; bra top;"
                  "done: activemask.b32 %r2; and.b32 %r0, %r0, %r2;" STORE_R0));
    assert_each_thread(t * (t + 1) / 2);
}

static void inner_scopes_have_their_own_registers_and_labels(void **state)
{
    (void)state;
    assert_ok(run("mov.u32 %r0, 1; { .reg .b32 %r0; mov.u32 %r0, 2; bra L; trap; L: }"
                  "{ bra L; trap; L: add.u32 %r0, %r0, %t; }" STORE_R0));
    assert_each_thread(t + 1);
}

static void shuffles_keep_to_their_segments(void **state)
{
    (void)state;
    assert_ok(run("shfl.sync.idx.b32 %r0, %t, 3, 0x181f, -1;" STORE_R0));
    assert_each_thread(t / 8 * 8 + 3);
    assert_ok(run("shfl.sync.up.b32 %r0|%p0, %t, 2, 0, -1; @!%p0 mov.u32 %r0, 99;" STORE_R0));
    assert_each_thread(t < 2 ? 99 : t - 2);
    assert_ok(run("shfl.sync.down.b32 %r0, %t, 4, 31, -1;" STORE_R0));
    assert_each_thread(t < 28 ? t + 4 : t);
    assert_ok(run("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;" STORE_R0));
    assert_each_thread(t ^ 5);
}

static void votes_count_only_live_lanes(void **state)
{
    (void)state;
    setup.threads = 20;
    assert_ok(run("setp.ge.u32 %p0, %t, 4; vote.sync.ballot.b32 %r0, %p0, -1;"
                  "vote.sync.all.pred %p1, %p0, -1; @%p1 trap;"
                  "vote.sync.any.pred %p1, %p0, -1; @!%p1 trap;"
                  "elect.sync _|%p1, -1; @%p1 mov.u32 %r0, 0;" STORE_R0));
    assert_each_thread(t ? 0xffff0 : 0);
}

static unsigned wrong_words_after_exchange(const char *barrier)
{
    setup.threads = 128;
    assert_ok(run(text("%s %s %s", "mad.lo.u32 %r1, %t, 4, %s; st.shared.u32 [%r1], %t;", barrier,
                       "xor.b32 %r1, %r1, 256; ld.shared.u32 %r0, [%r1];" STORE_R0)));
    unsigned wrong = 0;
    for (uint32_t t = 0; t < setup.threads; t++)
        wrong += out->u32[t] != (t ^ 64);
    return wrong;
}

static void a_dropped_barrier_gives_a_wrong_result_with_any_seed(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 8; seed++) {
        ptx_sim_seed(seed);
        assert_int_equal(wrong_words_after_exchange("bar.sync 0;"), 0);
        assert_int_equal(wrong_words_after_exchange(""), 64);
    }
}

/* Each lane stores at %r1, and may load from there or from its neighbour's place, %r2. */
static CUresult pass_within_warp(const char *store, const char *between, const char *load)
{
    return run(text("mad.lo.u32 %%r1, %%t, 16, %%s; xor.b32 %%r2, %%r1, 16; %s; %s %s;", store,
                    between, load));
}

static void lanes_need_a_barrier_to_pass_data_through_shared_memory(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"st.shared.u32 [%r1], %t", "ld.shared.u32 %r0, [%r2]"},
        {"st.shared.u8 [%r1+15], %t", "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%r2]"},
        {"stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r1], {%t}", "ld.shared.u16 %h0, [%r2+2]"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        assert_result(pass_within_warp(pairs[i][0], "", pairs[i][1]), CUDA_ERROR_LAUNCH_FAILED,
                      "thread (0,0,0): shared memory at offset 1");
        assert_ok(pass_within_warp(pairs[i][0], "bar.warp.sync -1;", pairs[i][1]));
        assert_ok(pass_within_warp(pairs[i][0], "bar.sync 0;", pairs[i][1]));
    }
}

static void a_lane_needs_no_barrier_for_its_own_bytes_or_untouched_ones(void **state)
{
    (void)state;
    assert_ok(pass_within_warp("st.shared.u32 [%r1], %t", "", "ld.shared.u32 %r0, [%r1]"));
    assert_ok(pass_within_warp("st.shared.u32 [%r1], %t", "", "ld.shared.u32 %r0, [%r2+4]"));
    assert_ok(pass_within_warp("st.shared.u32 [%s], 7", "", "ld.shared.u32 %r0, [%s]"));
}

static uint32_t last_warp_to_run(uint64_t seed)
{
    ptx_sim_seed(seed);
    assert_ok(run("shr.u32 %r0, %t, 5; st.global.u32 [%out], %r0;"));
    return out->u32[0];
}

static void the_seed_decides_the_order_of_warps(void **state)
{
    (void)state;
    setup.threads = 128;
    unsigned seen = 0;
    for (uint64_t seed = 0; seed < 32; seed++) {
        seen |= 1u << last_warp_to_run(seed);
        assert_int_equal(last_warp_to_run(seed), last_warp_to_run(seed));
    }
    assert_int_equal(seen, 15);
}

static void barriers_count_arrivals_and_forget_exited_warps(void **state)
{
    (void)state;
    setup.threads = 96;
    assert_ok(run("setp.ge.u32 %p0, %t, 64; @%p0 ret; bar.sync 0; setp.lt.u32 %p0, %t, 32;"
                  "@%p0 st.shared.u32 [%s], 7; @%p0 bar.arrive 3, 64; @%p0 ret;"
                  "mov.u32 %r1, 3; bar.sync %r1, 64; ld.shared.u32 %r0, [%s];" STORE_R0));
    assert_each_thread(t / 32 == 1 ? 7 : 0);
}

static void a_waiting_lane_does_not_starve_its_warp(void **state)
{
    (void)state;
    static const char *const waits[] = {"try_wait", "test_wait"};
    for (size_t i = 0; i < COUNT_OF(waits); i++) {
        assert_ok(run(text(
            "%s%s%s",
            "setp.ne.u32 %p0, %t, 0; @!%p0 mbarrier.init.shared.b64 [%s], 31; mov.u32 %r0, 1;"
            "@%p0 bra arrive; wait: mbarrier.",
            waits[i],
            ".parity.shared.b64 %p1, [%s], 0; @!%p1 bra wait; ld.shared.u32 %r0, [%s+8]; bra done;"
            "arrive: st.shared.u32 [%s+8], 5; mbarrier.arrive.shared.b64 _, [%s];"
            "done: bar.warp.sync -1;" STORE_R0)));
        assert_each_thread(t ? 1 : 5);
    }
}

static void a_block_can_wait_for_a_later_one(void **state)
{
    (void)state;
    setup.blocks = 6;
    assert_ok(run("red.release.gpu.global.add.u32 [%out], 1;"
                  "spin: ld.acquire.gpu.global.u32 %r0, [%out]; setp.lt.u32 %p0, %r0, 192;"
                  "@%p0 bra spin; red.global.add.u32 [%out+4], %r0;"));
    assert_int_equal(out->u32[1], 192 * 192);
}

static void blocks_of_a_cluster_reach_each_others_memory(void **state)
{
    (void)state;
    setup.blocks = 8;
    setup.cluster = 4;
    assert_ok(run("mov.u32 %r1, %ctaid.x; st.shared.u32 [%s], %r1;"
                  "barrier.cluster.arrive; barrier.cluster.wait;"
                  "mov.u32 %r2, %cluster_ctarank; xor.b32 %r2, %r2, 3;"
                  "mapa.shared::cluster.u32 %r2, %s, %r2; ld.shared::cluster.u32 %r0, [%r2];"
                  "mad.wide.u32 %d0, %r1, 4, %out; st.global.u32 [%d0], %r0;"
                  "barrier.cluster.arrive; barrier.cluster.wait;"));
    for (uint32_t block = 0; block < setup.blocks; block++)
        assert_int_equal(out->u32[block], block ^ 3);
}

static void registers_and_shared_memory_start_poisoned_in_every_block(void **state)
{
    (void)state;
    setup.blocks = 3;
    assert_ok(run("ld.shared.u32 %r1, [%s+64]; and.b32 %r0, %r1, %r9;" STORE_R0
                  "st.shared.u32 [%s+64], 0; mov.u32 %r9, 0;"));
    assert_each_thread(UINT32_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SIM_TEST(lanes_leave_a_loop_one_by_one_and_reconverge),
        SIM_TEST(inner_scopes_have_their_own_registers_and_labels),
        SIM_TEST(shuffles_keep_to_their_segments),
        SIM_TEST(votes_count_only_live_lanes),
        SIM_TEST(a_dropped_barrier_gives_a_wrong_result_with_any_seed),
        SIM_TEST(lanes_need_a_barrier_to_pass_data_through_shared_memory),
        SIM_TEST(a_lane_needs_no_barrier_for_its_own_bytes_or_untouched_ones),
        SIM_TEST(the_seed_decides_the_order_of_warps),
        SIM_TEST(barriers_count_arrivals_and_forget_exited_warps),
        SIM_TEST(a_waiting_lane_does_not_starve_its_warp),
        SIM_TEST(a_block_can_wait_for_a_later_one),
        SIM_TEST(blocks_of_a_cluster_reach_each_others_memory),
        SIM_TEST(registers_and_shared_memory_start_poisoned_in_every_block),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
