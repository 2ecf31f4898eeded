/* The driver's own objects: devices, contexts, memory, graphs, and failures on request. */
#include "harness.h"

#include <pthread.h>

enum { SM_MAJOR = 75, SHARED_PER_BLOCK = 97 };

static CUfunction load_counter(CUmodule *module)
{
    CUfunction function;
    assert_ok(cuModuleLoadData(module, module_text("red.global.add.u32 [%out], 1;")));
    assert_ok(cuModuleGetFunction(&function, *module, "k"));
    return function;
}

static CUresult launch(CUfunction function, unsigned shared_bytes, CUstream stream)
{
    Buffer *target = out;
    return cuLaunchKernel(function, 2, 1, 1, 4, 2, 1, shared_bytes, stream,
                          (void *[]){&in, &target, tensor_map}, NULL);
}

static void a_context_keeps_the_gpu_that_was_played(void **state)
{
    (void)state;
    int major, shared;
    CUcontext context;
    ptx_sim_play(86);
    assert_ok(cuDeviceGetAttribute(&major, SM_MAJOR, 0));
    assert_ok(cuDeviceGetAttribute(&shared, SHARED_PER_BLOCK, 0));
    assert_int_equal(major, 8);
    assert_int_equal(shared, 99 << 10);
    assert_ok(run(""));
    assert_ok(cuCtxCreate_v2(&context, 0, 0));
    assert_result(run(""), CUDA_ERROR_INVALID_PTX, "cannot run on sm_86");
    assert_ok(cuCtxDestroy_v2(context));
    ptx_sim_play(12);
    assert_result(cuDeviceGet(&major, 0), CUDA_ERROR_NO_DEVICE, "sm_12");
}

typedef struct {
    CUcontext context;
    CUfunction function;
    CUresult without_context, with_context;
} Job;

static void *launch_often(void *data)
{
    Job *job = data;
    job->without_context = launch(job->function, 0, NULL);
    job->with_context = cuCtxPushCurrent_v2(job->context);
    for (int i = 0; i < 100 && !job->with_context; i++)
        job->with_context = launch(job->function, 0, NULL);
    return NULL;
}

static void each_thread_has_its_own_stack_of_contexts(void **state)
{
    (void)state;
    CUmodule module;
    Job jobs[4] = {{.function = load_counter(&module)}};
    pthread_t threads[COUNT_OF(jobs)];
    assert_ok(cuCtxGetCurrent(&jobs[0].context));
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        if (i)
            jobs[i] = (Job){jobs[0].context, jobs[0].function};
        assert_int_equal(pthread_create(&threads[i], NULL, launch_often, &jobs[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(jobs[i].without_context, CUDA_ERROR_INVALID_CONTEXT);
        assert_int_equal(jobs[i].with_context, CUDA_SUCCESS);
    }
    assert_int_equal(out->u32[0], 4 * 100 * 16);
    assert_ok(cuModuleUnload(module));
}

static void allocations_are_poisoned_and_exact(void **state)
{
    (void)state;
    CUdeviceptr p;
    uint8_t bytes[5];
    assert_ok(cuMemAlloc_v2(&p, 5));
    assert_int_equal(p % 256, 0);
    assert_ok(cuMemsetD8Async(p + 1, 7, 1, NULL));
    assert_ok(cuMemcpyHtoDAsync_v2(p + 2, "a", 1, NULL));
    assert_ok(cuMemcpyDtoDAsync_v2(p + 3, p + 1, 1, NULL));
    assert_ok(cuMemcpyDtoHAsync_v2(bytes, p, 5, NULL));
    assert_memory_equal(bytes, ((uint8_t[]){0xff, 7, 'a', 7, 0xff}), 5);
    assert_result(cuMemsetD8Async(p, 0, 6, NULL), CUDA_ERROR_INVALID_VALUE, "out of bounds");
    assert_ok(cuMemFree_v2(p));
    assert_result(cuMemFree_v2(p), CUDA_ERROR_INVALID_VALUE, "not the start");
    assert_result(cuMemAlloc_v2(&p, SIZE_MAX), CUDA_ERROR_OUT_OF_MEMORY, "more than");
    assert_result(cuMemHostRegister_v2(in->u8 + 8, 8, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
                  "overlap");
}

static void large_shared_memory_needs_an_opt_in(void **state)
{
    (void)state;
    CUmodule module;
    CUfunction function = load_counter(&module);
    assert_result(launch(function, 49153, NULL), CUDA_ERROR_INVALID_VALUE, "limit of 49152");
    assert_result(cuFuncSetAttribute(function, CU_FUNC_MAX_DYNAMIC_SHARED, 228 << 10),
                  CUDA_ERROR_INVALID_VALUE, "has room for");
    assert_ok(cuFuncSetAttribute(function, CU_FUNC_MAX_DYNAMIC_SHARED, 227 << 10));
    assert_ok(launch(function, 227 << 10, NULL));
    assert_ok(cuModuleUnload(module));
    assert_result(launch(function, 0, NULL), CUDA_ERROR_INVALID_HANDLE, "not a live function");
}

static void a_graph_replays_what_was_captured(void **state)
{
    (void)state;
    CUmodule module;
    CUstream stream;
    CUgraph graph;
    CUgraphExec executable;
    CUfunction function = load_counter(&module);
    assert_ok(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    assert_ok(cuStreamBeginCapture_v2(stream, CU_CAPTURE_GLOBAL));
    assert_ok(launch(function, 0, stream));
    assert_ok(cuMemcpyDtoDAsync_v2((uintptr_t)&out->u32[1], (uintptr_t)out, 4, stream));
    assert_ok(cuStreamEndCapture(stream, &graph));
    assert_ok(cuGraphInstantiateWithFlags(&executable, graph, 0));
    assert_ok(cuGraphDestroy(graph));
    assert_int_equal(out->u32[0], 0);
    assert_ok(cuGraphLaunch(executable, stream));
    assert_ok(cuGraphLaunch(executable, stream));
    assert_int_equal(out->u32[1], 32);
    assert_ok(cuModuleUnload(module));
    assert_result(cuGraphLaunch(executable, stream), CUDA_ERROR_INVALID_HANDLE, "unloaded");
    assert_ok(cuGraphExecDestroy(executable));
    assert_ok(cuStreamDestroy_v2(stream));
}

static void a_forbidden_call_spoils_a_capture(void **state)
{
    (void)state;
    CUstream stream;
    CUgraph graph;
    CUdeviceptr p;
    assert_ok(cuStreamCreate(&stream, 0));
    assert_ok(cuStreamBeginCapture_v2(stream, CU_CAPTURE_THREAD_LOCAL));
    assert_result(cuMemAlloc_v2(&p, 1), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "cuMemAlloc");
    assert_result(cuStreamSynchronize(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                  "synchronised");
    assert_result(cuStreamSynchronize(NULL), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "legacy");
    assert_result(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
                  "spoiled");
    assert_ok(cuStreamSynchronize(stream));
    assert_ok(cuStreamDestroy_v2(stream));
}

static void events_measure_the_time_between_them(void **state)
{
    (void)state;
    CUevent start, end;
    float milliseconds;
    assert_ok(cuEventCreate(&start, 0));
    assert_ok(cuEventCreate(&end, 0));
    assert_ok(cuEventRecord(start, NULL));
    assert_result(cuEventElapsedTime(&milliseconds, start, end), CUDA_ERROR_INVALID_HANDLE,
                  "recorded");
    assert_ok(run(""));
    assert_ok(cuEventRecord(end, NULL));
    assert_ok(cuEventSynchronize(end));
    assert_ok(cuEventElapsedTime(&milliseconds, start, end));
    assert_true(milliseconds > 0);
    assert_ok(cuEventDestroy_v2(start));
    assert_ok(cuEventDestroy_v2(end));
}

static void exactly_the_chosen_call_fails(void **state)
{
    (void)state;
    const char *name;
    uint64_t calls = ptx_sim_count(PTX_SIM_CALLS);
    ptx_sim_fail_call(2, CUDA_ERROR_OUT_OF_MEMORY);
    assert_ok(cuCtxSynchronize());
    assert_ok(cuGetErrorName(CUDA_ERROR_OUT_OF_MEMORY, &name));
    assert_string_equal(name, "CUDA_ERROR_OUT_OF_MEMORY");
    assert_result(cuCtxSynchronize(), CUDA_ERROR_OUT_OF_MEMORY, "asked to fail");
    assert_ok(cuCtxSynchronize());
    assert_int_equal(ptx_sim_count(PTX_SIM_CALLS), calls + 3);
    ptx_sim_fail_call(1, CUDA_ERROR_UNKNOWN);
    ptx_sim_fail_call(0, 0);
    assert_ok(cuCtxSynchronize());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SIM_TEST(a_context_keeps_the_gpu_that_was_played),
        SIM_TEST(each_thread_has_its_own_stack_of_contexts),
        SIM_TEST(allocations_are_poisoned_and_exact),
        SIM_TEST(large_shared_memory_needs_an_opt_in),
        SIM_TEST(a_graph_replays_what_was_captured),
        SIM_TEST(a_forbidden_call_spoils_a_capture),
        SIM_TEST(events_measure_the_time_between_them),
        SIM_TEST(exactly_the_chosen_call_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
