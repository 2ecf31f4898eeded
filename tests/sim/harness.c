/* Wraps a test's PTX in a kernel, and checks after each test that it left nothing behind. */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Buffer *in, *out;
_Alignas(64) uint8_t tensor_map[128];
struct Setup setup;

static CUcontext context;

/* The gap after the buffer belongs to no allocation. */
static Buffer *new_buffer(void)
{
    Buffer *buffer = aligned_alloc(_Alignof(Buffer), 2 * sizeof *buffer);
    assert_non_null(buffer);
    memset(buffer, 0, sizeof *buffer);
    assert_ok(cuMemHostRegister_v2(buffer, sizeof *buffer, 0));
    return buffer;
}

int harness_open(void **state)
{
    (void)state;
    setenv("PTXGEN_SIM_TIMEOUT", "2", 1);
    ptx_sim_play(90);
    ptx_sim_seed(0);
    assert_ok(cuInit(0));
    assert_ok(cuCtxCreate_v2(&context, 0, 0));
    in = new_buffer();
    out = new_buffer();
    for (size_t i = 0; i < COUNT_OF(in->u16); i++)
        in->u16[i] = (uint16_t)i;
    memset(tensor_map, 0, sizeof tensor_map);
    setup = (struct Setup){".version 8.1 .target sm_90a", "", 1, 32, 1};
    return 0;
}

int harness_close(void **state)
{
    (void)state;
    assert_ok(cuMemHostUnregister(in));
    assert_ok(cuMemHostUnregister(out));
    assert_ok(cuCtxDestroy_v2(context));
    free(in);
    free(out);
    assert_int_equal(ptx_sim_count(PTX_SIM_ALLOCATIONS), 0);
    assert_int_equal(ptx_sim_count(PTX_SIM_MODULES), 0);
    assert_int_equal(ptx_sim_count(PTX_SIM_OBJECTS), 0);
    return 0;
}

const char *text(const char *format, ...)
{
    static char buffers[4][4096];
    static unsigned turn;
    char *buffer = buffers[turn++ % COUNT_OF(buffers)];
    va_list args;
    va_start(args, format);
    vsnprintf(buffer, sizeof *buffers, format, args);
    va_end(args);
    return buffer;
}

const char *module_text(const char *body)
{
    static char module[8192];
    snprintf(module, sizeof module,
             "%s .address_size 64 .extern .shared .align 1024 .b8 smem[]; %s %s %s %s\n}\n",
             setup.header,
             ".visible .entry k(.param .u64 in, .param .u64 out, .param .align 64 .b8 map[128])",
             setup.directives,
             "{ .reg .pred %p<32>; .reg .b16 %h<32>; .reg .b32 %r<32>, %t, %s; .reg .f32 %f<32>;"
             ".reg .b64 %d<32>, %in, %out, %mine, %map;"
             "ld.param.u64 %in, [in]; ld.param.u64 %out, [out]; mov.u32 %t, %tid.x;"
             "mov.u32 %s, smem; mad.wide.u32 %mine, %t, 4, %out; cvta.param.u64 %map, map;",
             body);
    return module;
}

CUresult run(const char *body)
{
    CUmodule module;
    CUfunction function;
    CUresult result = cuModuleLoadData(&module, module_text(body));
    if (result)
        return result;
    assert_ok(cuModuleGetFunction(&function, module, "k"));
    CUlaunchAttribute cluster = {CU_LAUNCH_CLUSTER, {setup.cluster, 1, 1}};
    CUlaunchConfig config = {
        {setup.blocks, 1, 1}, {setup.threads, 1, 1}, SHARED_BYTES, NULL, &cluster, 1};
    result = cuLaunchKernelEx(&config, function, (void *[]){&in, &out, tensor_map}, NULL);
    assert_ok(cuModuleUnload(module));
    return result;
}

void check_result(CUresult result, CUresult code, const char *words, const char *file, int line)
{
    const char *report = result ? ptx_sim_report() : "";
    if (result == code && strstr(report, words))
        return;
    print_error("expected %d '%s', got %d '%s'\n", code, words, result, report);
    _fail(file, line);
}
