/* Each kind of fault in a running kernel is reported with its place, and is not sticky. */
#include "harness.h"

#define ONE_THREAD "setp.ne.u32 %p0, %t, 0; @%p0 ret;"

static void an_overrun_names_its_kernel_line_block_and_thread(void **state)
{
    (void)state;
    setup.blocks = 4;
    assert_result(
        run("mov.u32 %r0, %ctaid.x; setp.ge.u32 %p0, %r0, 2;\n"
            "\n@%p0 ld.global.u32 %r0, [%mine+32748];"),
        CUDA_ERROR_ILLEGAL_ADDRESS,
        "kernel k, line 3, block (2,0,0), thread (5,0,0): out of bounds: 4 bytes at offset 32768");
    assert_ok(run("st.global.u8 [%out+32767], 1;"));
    assert_int_equal(out->u8[BUFFER_BYTES - 1], 1);
}

static void accesses_outside_any_space_fault(void **state)
{
    (void)state;
    static const char *const bodies[] = {
        "ld.global.u8 %r0, [0];",
        "st.shared.u8 [%s+16384], 0;",
        "ld.shared.u32 %r0, [%s+-4];",
        "ld.param.u64 %d0, [map+128];",
        "red.global.add.u32 [%out+32768], 1;",
        "cp.async.cg.shared.global [%s], [%in+32768], 16;",
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
        assert_result(run(bodies[i]), CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds");
}

static void misaligned_accesses_fault(void **state)
{
    (void)state;
    static const char *const bodies[] = {
        "ld.global.u32 %r0, [%in+2];",
        "st.shared.v4.b32 [%s+8], {0, 0, 0, 0};",
        "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%s+8];",
        "cp.async.ca.shared.global [%s], [%in+4], 8;",
        "mbarrier.init.shared.b64 [%s+4], 1;",
        "cp.async.bulk.global.shared::cta.bulk_group [%out], [%s], 24;",
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
        assert_result(run(bodies[i]), CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned");
}

static void a_deadlock_says_where_each_side_waits(void **state)
{
    (void)state;
    setup.threads = 64;
    assert_result(run("setp.lt.u32 %p0, %t, 32; @%p0 bar.sync 1;\n@!%p0 bar.sync 2;"),
                  CUDA_ERROR_LAUNCH_TIMEOUT,
                  "line 1, block (0,0,0), thread (0,0,0): deadlock: no thread can go on, and this "
                  "one waits here; warp 1 of rank 0 is at line 2");
    assert_result(
        run(ONE_THREAD
            "mbarrier.init.shared.b64 [%s], 2; mbarrier.arrive.expect_tx.shared.b64 _, [%s], 48;"
            "mbarrier.try_wait.parity.shared.b64 %p0, [%s], 0;"),
        CUDA_ERROR_LAUNCH_TIMEOUT, "lacks 1 arrivals and 48 bytes");
}

static void an_endless_loop_times_out(void **state)
{
    (void)state;
    assert_result(run("\nagain: bra again;"), CUDA_ERROR_LAUNCH_TIMEOUT, "line 2");
}

static void broken_rules_of_use_fault(void **state)
{
    (void)state;
    static const struct {
        const char *body;
        CUresult code;
        const char *words;
    } cases[] = {
        {"trap;", CUDA_ERROR_LAUNCH_FAILED, "trap"},
        {"bar.sync 16;", CUDA_ERROR_ILLEGAL_INSTRUCTION, "no barrier 16"},
        {"bar.warp.sync 0xffff;", CUDA_ERROR_ILLEGAL_INSTRUCTION, "member mask"},
        {"setp.eq.u32 %p0, %t, 3; @%p0 bra.uni L; L:", CUDA_ERROR_ILLEGAL_INSTRUCTION, "diverges"},
        {ONE_THREAD "movmatrix.sync.aligned.m8n8.trans.b16 %r0, %t;",
         CUDA_ERROR_ILLEGAL_INSTRUCTION, "whole warp"},
        {"wgmma.fence.sync.aligned;", CUDA_ERROR_ILLEGAL_INSTRUCTION, "warpgroup"},
        {"mbarrier.arrive.shared.b64 _, [%s];", CUDA_ERROR_LAUNCH_FAILED, "not initialised"},
        {"mbarrier.init.shared.b64 [%s], 1; mbarrier.arrive.shared.b64 _, [%s], 2;",
         CUDA_ERROR_LAUNCH_FAILED, "more arrivals"},
        {"mapa.shared::cluster.u32 %r0, %s, 1;", CUDA_ERROR_ILLEGAL_ADDRESS, "no rank 1"},
        {"prefetch.tensormap [%map];", CUDA_ERROR_ILLEGAL_INSTRUCTION, "no encoded tensor map"},
        {"st.shared.u32 [%s], 0; cp.async.bulk.global.shared::cta.bulk_group [%out], [%s], 16;",
         CUDA_ERROR_LAUNCH_FAILED, "fence.proxy.async"},
        {"st.shared.u32 [%s], 0; cp.async.bulk.shared::cluster.shared::cta"
         ".mbarrier::complete_tx::bytes [%s+16], [%s], 16, [%s+32];",
         CUDA_ERROR_LAUNCH_FAILED, "fence.proxy.async"},
        {"cp.async.bulk.global.shared::cta.bulk_group [%out], [%s], 16;", CUDA_ERROR_LAUNCH_FAILED,
         "nothing waited"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_result(run(cases[i].body), cases[i].code, cases[i].words);
}

static void an_exited_block_has_no_shared_memory(void **state)
{
    (void)state;
    setup.blocks = setup.cluster = 2;
    assert_result(run("mov.u32 %r0, %cluster_ctarank; xor.b32 %r0, %r0, 1;"
                      "mapa.shared::cluster.u32 %r0, %s, %r0; st.shared::cluster.u32 [%r0], 0;"),
                  CUDA_ERROR_ILLEGAL_ADDRESS, "has exited");
}

static void launches_past_a_limit_are_refused(void **state)
{
    (void)state;
    static const struct {
        const char *directives;
        unsigned blocks, threads, cluster;
        CUresult code;
        const char *words;
    } cases[] = {
        {"", 1, 1025, 1, CUDA_ERROR_INVALID_VALUE, "a block cannot"},
        {"", 0, 32, 1, CUDA_ERROR_INVALID_VALUE, "a grid cannot"},
        {".maxntid 64", 1, 65, 1, CUDA_ERROR_INVALID_VALUE, ".maxntid"},
        {".reqntid 64, 1, 1", 1, 32, 1, CUDA_ERROR_INVALID_VALUE, ".reqntid"},
        {".maxnreg 128", 1, 544, 1, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "registers"},
        {"", 3, 32, 2, CUDA_ERROR_INVALID_CLUSTER_SIZE, "divide"},
        {"", 16, 32, 16, CUDA_ERROR_INVALID_CLUSTER_SIZE, "at most 8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        setup = (struct Setup){setup.header, cases[i].directives, cases[i].blocks, cases[i].threads,
                               cases[i].cluster};
        assert_result(run(""), cases[i].code, cases[i].words);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SIM_TEST(an_overrun_names_its_kernel_line_block_and_thread),
        SIM_TEST(accesses_outside_any_space_fault),
        SIM_TEST(misaligned_accesses_fault),
        SIM_TEST(a_deadlock_says_where_each_side_waits),
        SIM_TEST(an_endless_loop_times_out),
        SIM_TEST(broken_rules_of_use_fault),
        SIM_TEST(an_exited_block_has_no_shared_memory),
        SIM_TEST(launches_past_a_limit_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
