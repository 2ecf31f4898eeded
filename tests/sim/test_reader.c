/* Text that is malformed, or too new for its target, is refused with its line. */
#include "harness.h"

#include <stdlib.h>
#include <string.h>

static void malformed_statements_are_refused_with_their_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"frob.u32 %r0;", "unknown instruction 'frob.u32'"},
        {"add.u32.u32 %r0, 1, 2;", "unknown instruction"},
        {"add.u32 %r0, %r1;", "expected ','"},
        {"add.u32 %r32, 1, 2;", "'%r32' is not declared"},
        {"add.u32 %r0, %d0, 2;", "%d0 is not a 32-bit register"},
        {"add.u32 1, 1, 2;", "the destination '1' is not a register"},
        {"mov.u32 %tid.x, 0;", "%tid.x is read-only"},
        {"@%r0 ret;", "%r0 is not a predicate"},
        {"mov.f32 %f0, 1;", "a floating-point operand cannot be an integer"},
        {"mov.u64 %d0, 18446744073709551616;", "expected an integer of at most 64 bits"},
        {"ld.global.v2.u32 {%r0}, [%in];", "expected a vector of 2 elements"},
        {"cvt.f16.f32 %h0, %f0;", "cvt.f16.f32: it needs .rn"},
        {"bra nowhere;", "the label 'nowhere' is not defined"},
        {"L: L:", "'L' is declared twice"},
        {".reg .b32 %x<4000000000>;", "4000000000 is outside"},
        {".pragma \"used_bytes_mask 15\"; .pragma \"frob\";",
         "expected '\"nounroll\"', found '\"frob"},
        {"// caf\xc3\xa9", "PTX must be ASCII"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_result(run(text("// one\n/* two */\n%s", cases[i][0])), CUDA_ERROR_INVALID_PTX,
                      text("kernel k, line 3: %s", cases[i][1]));
}

static void instructions_need_their_target_and_version(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {".version 7.8 .target sm_75", "cp.async.wait_all;", "needs .target sm_80"},
        {".version 7.8 .target sm_80", "mov.u32 %r0, %clusterid.x;", "needs .target sm_90"},
        {".version 7.8 .target sm_90", "fence.proxy.async;", "needs .version 8.0"},
        {".version 8.0 .target sm_90", "wgmma.fence.sync.aligned;", "needs .target sm_90a"},
        {".version 7.8 .target sm_90a", "", "sm_90a needs .version 8.0"},
        {".version 8.7 .target sm_120", "", "cannot run on sm_90"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        setup.header = cases[i][0];
        assert_result(run(cases[i][1]), CUDA_ERROR_INVALID_PTX, cases[i][2]);
    }
    setup.header = ".version 9.9 .target sm_90";
    assert_result(run(""), CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "too new");
}

static void the_error_log_is_cut_to_its_buffer(void **state)
{
    (void)state;
    char log[8];
    int options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER + 1};
    void *values[] = {log, (void *)sizeof log};
    CUmodule module;
    assert_result(cuModuleLoadDataEx(&module, "\n?", 2, options, values), CUDA_ERROR_INVALID_PTX,
                  "expected '.version'");
    assert_string_equal(log, "line 2:");
    assert_ptr_equal(values[1], (void *)7);
}

static void load_or_refuse(const char *source)
{
    CUmodule module;
    CUresult result = cuModuleLoadData(&module, source);
    if (result)
        assert_non_null(strstr(ptx_sim_report(), "line "));
    else
        assert_ok(cuModuleUnload(module));
}

static void damaged_text_never_crashes(void **state)
{
    (void)state;
    char *source =
        strdup(module_text("L: @!%p0 mov.b64 {%r0, _}, %d1; { .shared .b8 a[4]; "
                           "st.shared.v2.f32 [a+-4], {0f00000000, %f1}; } bra L;"
                           "cp.async.bulk.tensor.3d.shared::cluster.global.im2col.mbarrier::"
                           "complete_tx::bytes [%s], [%map, {0, 1, 2}], [%s], {%h0};"
                           "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f0, %f1, %f2, "
                           "%f3}, %d0, %d1, 1, 1, -1, 0, 1;"));
    assert_non_null(source);
    for (char *at = source; *at; at++) {
        char original = *at;
        for (const char *c = "{}[,;.9% "; (*at = *c); c++)
            load_or_refuse(source);
        load_or_refuse(source); /* cut short here */
        *at = original;
    }
    free(source);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SIM_TEST(malformed_statements_are_refused_with_their_line),
        SIM_TEST(instructions_need_their_target_and_version),
        SIM_TEST(the_error_log_is_cut_to_its_buffer),
        SIM_TEST(damaged_text_never_crashes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
