/* The cache's limit: which kernel goes, and when it is safe to unload it. */
#include "driver/fixture.h"
#include "driver/handle.h"

#include <pthread.h>

enum { THREADS = 8, CAPTURE_GLOBAL = 0 };

static ptx_handle *handle_with_room_for(int limit)
{
    ptx_handle_options options = test_options();
    options.cache_limit = limit;
    return test_handle_with(&options);
}

static ptx_kernel *get(ptx_handle *handle, const char *name)
{
    ptx_kernel *kernel;
    assert_ok(ptx_kernel_get(handle, name, build_store, NULL, &kernel));
    return kernel;
}

/* Gets and releases the kernel. */
static bool was_cached(ptx_handle *handle, const char *name)
{
    uint64_t misses = info_of(handle).cache_misses;
    ptx_kernel_release(get(handle, name));
    return info_of(handle).cache_misses == misses;
}

static void the_least_recently_used_goes_first(void **state)
{
    (void)state;
    ptx_handle *handle = handle_with_room_for(2);
    assert_false(was_cached(handle, "a"));
    assert_false(was_cached(handle, "b"));
    assert_true(was_cached(handle, "a"));
    assert_false(was_cached(handle, "c"));
    assert_int_equal(info_of(handle).cache_size, 2);
    assert_true(was_cached(handle, "a"));
    assert_false(was_cached(handle, "b"));
    ptx_handle_destroy(handle);
}

static void a_kernel_stays_until_its_last_holder_lets_go(void **state)
{
    (void)state;
    ptx_handle *handle = handle_with_room_for(0);
    ptx_kernel *held = get(handle, "held");
    assert_true(was_cached(handle, "held"));
    assert_false(was_cached(handle, "other"));
    assert_ok(try_store(handle, held, 7, NULL));
    ptx_kernel_release(held);
    assert_int_equal(info_of(handle).cache_size, 0);
    ptx_handle_destroy(handle);
}

static void a_negative_limit_is_refused(void **state)
{
    (void)state;
    ptx_handle *handle;
    ptx_handle_options options = test_options();
    options.cache_limit = -1;
    assert_fails(ptx_handle_create(&options, &handle), PTX_ERROR_INVALID, "cache_limit is -1");
}

static void store_once(ptx_handle *handle, const char *name, void *word, void *stream)
{
    uint32_t value = 7;
    ptx_kernel *kernel = get(handle, name);
    ptx_launch launch = ptx_launch_1d(1, 1);
    ptx_arg args[] = {{PTX_U64, &word}, {PTX_U32, &value}};
    assert_ok(ptx_kernel_launch(kernel, &launch, args, 2, stream));
    ptx_kernel_release(kernel);
}

static void replay(const struct driver *driver, cu_graph graph, void *stream)
{
    cu_graph_exec executable;
    assert_ok(CALL(driver, cuGraphInstantiateWithFlags, &executable, graph, 0));
    assert_ok(CALL(driver, cuGraphLaunch, executable, stream));
    assert_ok(CALL(driver, cuStreamSynchronize, stream));
    assert_ok(CALL(driver, cuGraphExecDestroy, executable));
    assert_ok(CALL(driver, cuGraphDestroy, graph));
}

static void overflowing_the_cache_harms_no_capture_and_no_graph(void **state)
{
    (void)state;
    ptx_handle *handle = handle_with_room_for(0);
    const struct driver *driver = handle->context.driver;
    void *word, *stream;
    cu_graph graph;
    bool pushed;
    assert_ok(ptx_device_alloc(handle, sizeof(uint32_t), &word));
    assert_ok(ptx_stream_create(handle, &stream));
    assert_ok(context_enter(&handle->context, &pushed));
    assert_ok(CALL(driver, cuStreamBeginCapture_v2, stream, CAPTURE_GLOBAL));
    store_once(handle, "captured", word, stream);
    assert_false(was_cached(handle, "during"));
    assert_int_equal(info_of(handle).cache_size, 2);
    assert_ok(CALL(driver, cuStreamEndCapture, stream, &graph));
    store_once(handle, "during", word, stream); /* a hit, which must not wait for an unload */
    assert_int_equal(info_of(handle).cache_size, 2);
    store_once(handle, "afterwards", word, stream);
    assert_int_equal(info_of(handle).cache_size, 1);
    assert_ok(ptx_device_fill(handle, word, 0, sizeof(uint32_t), stream));
    replay(driver, graph, stream);
    uint32_t stored;
    assert_ok(ptx_device_download(handle, &stored, word, sizeof stored, stream));
    assert_int_equal(stored, 7);
    assert_ok(context_leave(&handle->context, pushed, ptx_stream_destroy(handle, stream)));
    assert_ok(ptx_device_free(handle, word));
    ptx_handle_destroy(handle);
}

/* Overflows the cache during a capture in which the handle launches nothing. */
static uint64_t kernels_left_by_foreign_capture(unsigned stream_flags)
{
    ptx_handle *handle = handle_with_room_for(0);
    const struct driver *driver = handle->context.driver;
    ptx_kernel *kernel = get_store(handle);
    assert_ok(try_store(handle, kernel, 7, NULL));
    cu_stream stream;
    cu_graph graph;
    bool pushed;
    assert_ok(context_enter(&handle->context, &pushed));
    assert_ok(CALL(driver, cuStreamCreate, &stream, stream_flags));
    assert_ok(CALL(driver, cuStreamBeginCapture_v2, stream, CAPTURE_GLOBAL));
    ptx_kernel_release(kernel);
    uint64_t left = info_of(handle).cache_size;
    assert_ok(CALL(driver, cuStreamEndCapture, stream, &graph));
    assert_ok(CALL(driver, cuGraphDestroy, graph));
    assert_ok(context_leave(&handle->context, pushed, ptx_stream_destroy(handle, stream)));
    ptx_handle_destroy(handle);
    return left;
}

static void a_foreign_capture_puts_off_evictions_or_else_survives_them(void **state)
{
    (void)state;
    assert_int_equal(kernels_left_by_foreign_capture(0), 1);
    assert_int_equal(kernels_left_by_foreign_capture(CU_NON_BLOCKING), 0);
}

static struct driver real, watched;
static int waits, waits_before_unload;

static cu_result count_wait(cu_stream stream)
{
    waits++;
    return real.cuStreamSynchronize(stream);
}

static cu_result note_unload(cu_module module)
{
    waits_before_unload = waits;
    return real.cuModuleUnload(module);
}

static void the_default_stream_is_drained_before_a_kernel_of_its_own_goes(void **state)
{
    (void)state;
    ptx_handle *handle = handle_with_room_for(0);
    real = watched = *handle->context.driver;
    watched.cuStreamSynchronize = count_wait;
    watched.cuModuleUnload = note_unload;
    handle->context.driver = &watched;
    void *word;
    assert_ok(ptx_device_alloc(handle, sizeof(uint32_t), &word));
    assert_false(was_cached(handle, "never_launched"));
    assert_int_equal(waits, 0);
    store_once(handle, "launched", word, NULL);
    assert_int_equal(waits_before_unload, 1);
    assert_ok(ptx_device_free(handle, word));
    ptx_handle_destroy(handle);
}

static void *churn(void *handle)
{
    for (int i = 0; i < 12; i++) {
        char name[] = {(char)('a' + i % 3), '\0'};
        ptx_kernel *kernel;
        bool is_right = ptx_kernel_get(handle, name, build_store, NULL, &kernel) == PTX_OK &&
                        try_store(handle, kernel, (uint32_t)i, NULL) == PTX_OK;
        ptx_kernel_release(kernel);
        if (!is_right)
            return handle;
    }
    return NULL;
}

static void threads_may_evict_each_others_kernels(void **state)
{
    (void)state;
    ptx_handle *handle = handle_with_room_for(1);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, churn, handle), 0);
    for (int i = 0; i < THREADS; i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        assert_null(failed);
    }
    assert_int_equal(info_of(handle).cache_size, 1);
    ptx_handle_destroy(handle);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_least_recently_used_goes_first),
        cmocka_unit_test(a_kernel_stays_until_its_last_holder_lets_go),
        cmocka_unit_test(a_negative_limit_is_refused),
        cmocka_unit_test(overflowing_the_cache_harms_no_capture_and_no_graph),
        cmocka_unit_test(a_foreign_capture_puts_off_evictions_or_else_survives_them),
        cmocka_unit_test(the_default_stream_is_drained_before_a_kernel_of_its_own_goes),
        cmocka_unit_test(threads_may_evict_each_others_kernels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
