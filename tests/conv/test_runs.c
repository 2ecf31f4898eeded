/* What running promises: order in a stream, threads, graph capture, and no allocation. */
#include "conv/values.h"
#include "driver/handle.h"

#include <pthread.h>

enum { CHANNELS = 16, THREADS = 8 };

/* Only on a GPU can a launch overtake another. */
static int calls(void)
{
    return test_on_gpu() ? 100 : 4;
}

/* With x[c] = c + 1 and a filter that is one at its centre alone, each run moves channels round. */
static ptx_conv_desc layer(int64_t groups)
{
    int64_t side = test_on_gpu() ? 96 : 2;
    ptx_conv_desc desc = same_problem(1, CHANNELS, ptx_dims2(side, side), CHANNELS, 3);
    desc.groups = groups;
    desc.dtype = PTX_F16;
    desc.layout = PTX_NHWC;
    desc.flags = PTX_CONV_STRICT;
    return desc;
}

static double channel_number(struct at at)
{
    return (double)(at.c % CHANNELS + 1);
}

static double take_next_channel(struct at at)
{
    return at.h == 1 && at.w == 1 && at.c == (at.n + 1) % CHANNELS;
}

static double moved_once(struct at at)
{
    return channel_number((struct at){.c = at.c + 1});
}

static double moved_by_every_call(struct at at)
{
    return channel_number((struct at){.c = at.c + calls()});
}

/* Depthwise: each call moves the rows up by one, and zeros come in from the padding. */
static double take_next_row(struct at at)
{
    return at.h == 2 && at.w == 1;
}

static double row_number(struct at at)
{
    return (double)(at.h + 1);
}

static double raised_by_every_call(struct at at)
{
    return at.h < 4 ? row_number(at) + calls() : 0;
}

static void assert_chain(ptx_handle *handle, const ptx_conv_desc *desc, struct values values)
{
    struct ways ways = ways_of(handle, desc);
    for (const ptx_conv_desc *way = ways.at; way < ways.at + ways.count; way++) {
        ptx_plan *plan;
        assert_ok(ptx_conv_plan(handle, way, &plan));
        struct operands o = operands_create(handle, way, info_of(plan).workspace_bytes);
        tensor_write(&o.x, values.x);
        tensor_write(&o.w, values.w);
        ptx_buffers back = o.buffers;
        back.x = o.buffers.y;
        back.y = check_tensor_pointer(&o.x);
        for (int call = 0; call < calls(); call++)
            assert_ok(ptx_plan_run(plan, call % 2 ? &back : &o.buffers, NULL));
        if (!tensor_equals(&o.x, values.y))
            fail_msg("%s", way->engine);
        operands_destroy(&o);
        ptx_plan_destroy(plan);
    }
}

static void each_of_many_calls_reads_the_last_ones_output(void **state)
{
    ptx_conv_desc desc = layer(1);
    assert_chain(*state, &desc,
                 (struct values){channel_number, take_next_channel, moved_by_every_call});
}

static void each_of_many_depthwise_calls_reads_the_last_ones_output(void **state)
{
    ptx_conv_desc desc = layer(CHANNELS);
    desc.in = ptx_dims2(calls() + 4, test_on_gpu() ? 512 : 1);
    assert_chain(*state, &desc, (struct values){row_number, take_next_row, raised_by_every_call});
}

static struct operands filled_operands(ptx_handle *handle, const ptx_conv_desc *desc)
{
    struct operands o = operands_create(handle, desc, 0);
    tensor_write(&o.x, channel_number);
    tensor_write(&o.w, take_next_channel);
    assert_ok(ptx_stream_synchronize(handle, NULL));
    return o;
}

struct worker {
    pthread_t thread;
    ptx_handle *handle;
    ptx_conv_desc desc;
    struct operands operands;
    void *stream;
    bool has_other_context, kept_its_context;
    ptx_status status;
};

static void *work(void *user)
{
    struct worker *w = user;
    const struct driver *driver = w->handle->context.driver;
    cu_context own = NULL, after = NULL;
    if (w->has_other_context)
        w->status = CALL(driver, cuCtxCreate_v2, &own, 0, w->handle->context.device);
    if (w->status == PTX_OK)
        w->status = ptx_conv_run(w->handle, &w->desc, &w->operands.buffers, w->stream);
    if (w->status == PTX_OK)
        w->status = ptx_stream_synchronize(w->handle, w->stream);
    w->kept_its_context = driver->cuCtxGetCurrent(&after) == CU_OK && after == own;
    if (own)
        driver->cuCtxDestroy_v2(own);
    return NULL;
}

static void threads_with_no_context_or_another_share_a_cold_handle(void **state)
{
    struct worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        struct worker *w = &workers[i];
        *w = (struct worker){.handle = *state, .desc = layer(1), .has_other_context = i == 0};
        w->desc.layout = i % 2 ? PTX_NCHW : PTX_NHWC;
        w->operands = filled_operands(*state, &w->desc);
        assert_ok(ptx_stream_create(*state, &w->stream));
    }
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_join(workers[i].thread, NULL), 0);
    for (struct worker *w = workers; w < workers + THREADS; w++) {
        assert_int_equal(w->status, PTX_OK);
        assert_true(w->kept_its_context);
        assert_true(tensor_equals(&w->operands.y, moved_once));
        assert_ok(ptx_stream_destroy(*state, w->stream));
        operands_destroy(&w->operands);
    }
}

static void compile_other_kernels(ptx_handle *handle)
{
    for (int channels = 1; channels <= 8; channels++) {
        ptx_conv_desc desc = problem(1, channels, ptx_dims1(8), 1, 1);
        ptx_plan *plan;
        assert_ok(ptx_conv_plan(handle, &desc, &plan));
        ptx_plan_destroy(plan);
    }
}

/* The one-call form has destroyed its plan, and the cache has overflowed, before the replay. */
static void a_captured_call_replays_on_new_data(void **state)
{
    (void)state;
    ptx_handle_options options = test_options();
    options.cache_limit = 2;
    ptx_handle *handle = test_handle_with(&options);
    const struct driver *driver = handle->context.driver;
    ptx_conv_desc desc = layer(1);
    struct operands o = filled_operands(handle, &desc);
    void *stream;
    cu_graph graph;
    cu_graph_exec executable;
    bool pushed;
    tensor_write(&o.x, one);
    assert_ok(ptx_conv_run(handle, &desc, &o.buffers, NULL));
    assert_ok(ptx_stream_create(handle, &stream));
    assert_ok(context_enter(&handle->context, &pushed));
    assert_ok(CALL(driver, cuStreamBeginCapture_v2, stream, CU_CAPTURE_THIS_THREAD));
    assert_ok(ptx_conv_run(handle, &desc, &o.buffers, stream));
    assert_ok(CALL(driver, cuStreamEndCapture, stream, &graph));
    assert_ok(CALL(driver, cuGraphInstantiateWithFlags, &executable, graph, 0));

    compile_other_kernels(handle);
    tensor_write(&o.x, channel_number);
    assert_ok(CALL(driver, cuGraphLaunch, executable, stream));
    assert_ok(ptx_stream_synchronize(handle, stream));
    assert_true(tensor_equals(&o.y, moved_once));

    assert_ok(CALL(driver, cuGraphExecDestroy, executable));
    assert_ok(context_leave(&handle->context, pushed, CALL(driver, cuGraphDestroy, graph)));
    assert_ok(ptx_stream_destroy(handle, stream));
    operands_destroy(&o);
    ptx_handle_destroy(handle);
}

static cu_result refuse_to_allocate(cu_address *address, size_t bytes)
{
    *address = 0;
    fail_msg("the library asked for %zu bytes of device memory", bytes);
    return CU_OK;
}

static void planning_and_running_allocate_no_device_memory(void **state)
{
    ptx_handle *handle = *state;
    const struct driver *real = handle->context.driver;
    static struct driver watched;
    watched = *real;
    watched.cuMemAlloc_v2 = refuse_to_allocate;
    ptx_conv_desc desc = layer(1);
    struct operands o = filled_operands(handle, &desc);
    handle->context.driver = &watched;
    assert_ok(ptx_conv_run(handle, &desc, &o.buffers, NULL));
    handle->context.driver = real;
    assert_true(tensor_equals(&o.y, moved_once));
    operands_destroy(&o);
}

static void a_plan_keeps_its_handle_alive(void **state)
{
    ptx_conv_desc desc = layer(1);
    desc.workspace_limit = 0;
    struct operands o = filled_operands(*state, &desc);
    ptx_handle *own = test_handle();
    ptx_plan *plan;
    assert_ok(ptx_conv_plan(own, &desc, &plan));
    ptx_handle_destroy(own);
    assert_ok(ptx_plan_run(plan, &o.buffers, NULL));
    assert_true(tensor_equals(&o.y, moved_once));
    ptx_plan_destroy(plan);
    operands_destroy(&o);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(each_of_many_calls_reads_the_last_ones_output),
        device_test(each_of_many_depthwise_calls_reads_the_last_ones_output),
        device_test(threads_with_no_context_or_another_share_a_cold_handle),
        cmocka_unit_test(a_captured_call_replays_on_new_data),
        device_test(planning_and_running_allocate_no_device_memory),
        device_test(a_plan_keeps_its_handle_alive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
