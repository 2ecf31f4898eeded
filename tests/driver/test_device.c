/* Device memory, registered host memory, streams and timing. */
#include "driver/fixture.h"

#include <stdlib.h>
#include <unistd.h>

static void bytes_survive_upload_fill_copy_and_download(void **state)
{
    void *stream, *first, *second;
    char text[] = "abcdefgh";
    assert_ok(ptx_stream_create(*state, &stream));
    assert_ok(ptx_device_alloc(*state, sizeof text, &first));
    assert_ok(ptx_device_alloc(*state, sizeof text, &second));
    assert_int_equal((uintptr_t)second % 256, 0);
    assert_ok(ptx_device_upload(*state, first, text, sizeof text, stream));
    assert_ok(ptx_device_fill(*state, (char *)first + 2, '-', 3, stream));
    assert_ok(ptx_device_copy(*state, second, first, sizeof text, stream));
    assert_ok(ptx_device_download(*state, text, second, sizeof text, stream));
    assert_string_equal(text, "ab---fgh");
    assert_ok(ptx_device_free(*state, first));
    assert_ok(ptx_device_free(*state, second));
    assert_ok(ptx_stream_destroy(*state, stream));
}

static void zero_bytes_need_no_pointers(void **state)
{
    void *pointer = state;
    assert_ok(ptx_device_alloc(*state, 0, &pointer));
    assert_null(pointer);
    assert_ok(ptx_device_upload(*state, NULL, NULL, 0, NULL));
    assert_ok(ptx_device_download(*state, NULL, NULL, 0, NULL));
    assert_ok(ptx_device_copy(*state, NULL, NULL, 0, NULL));
    assert_ok(ptx_device_fill(*state, NULL, 0, 0, NULL));
    assert_ok(ptx_device_free(*state, NULL));
}

static void a_null_pointer_is_named(void **state)
{
    void *pointer;
    assert_fails(ptx_device_alloc(NULL, 1, &pointer), PTX_ERROR_INVALID, "handle is a null");
    assert_fails(ptx_device_upload(*state, NULL, state, 1, NULL), PTX_ERROR_INVALID,
                 "to is a null");
    assert_fails(ptx_device_download(*state, state, NULL, 1, NULL), PTX_ERROR_INVALID,
                 "from is a null");
}

static void too_large_an_allocation_is_out_of_memory(void **state)
{
    void *pointer;
    assert_fails(ptx_device_alloc(*state, (size_t)1 << 50, &pointer), PTX_ERROR_NO_MEMORY,
                 "1125899906842624 bytes");
    assert_null(pointer);
}

static void a_kernel_can_write_registered_host_memory(void **state)
{
    size_t page = (size_t)getpagesize();
    uint32_t *host = aligned_alloc(page, page), value = 7;
    ptx_kernel *kernel = get_store(*state);
    ptx_launch launch = ptx_launch_1d(1, 1);
    ptx_arg args[] = {{PTX_U64, &host}, {PTX_U32, &value}};
    assert_ok(ptx_host_register(*state, host, page));
    assert_ok(ptx_kernel_launch(kernel, &launch, args, 2, NULL));
    assert_ok(ptx_stream_synchronize(*state, NULL));
    assert_int_equal(*host, value);
    assert_ok(ptx_host_unregister(*state, host));
    ptx_kernel_release(kernel);
    free(host);
}

struct timed_fill {
    ptx_handle *handle;
    void *memory;
    size_t bytes;
};

static ptx_status fill_with_index(void *user, int index, void *stream)
{
    const struct timed_fill *fill = user;
    return ptx_device_fill(fill->handle, fill->memory, (uint8_t)index, fill->bytes, stream);
}

static void timing_refuses_the_simulator(void **state)
{
    (void)state;
    ptx_handle_options options = ptx_handle_defaults();
    options.driver = "sim";
    struct timed_fill fill = {test_handle_with(&options)};
    double microseconds;
    assert_fails(ptx_device_time(fill.handle, fill_with_index, &fill, 1, &microseconds),
                 PTX_ERROR_UNSUPPORTED, "simulator");
    assert_fails(ptx_device_time(fill.handle, fill_with_index, &fill, 0, &microseconds),
                 PTX_ERROR_INVALID, "calls is 0");
    ptx_handle_destroy(fill.handle);
}

/* Other programs on the GPU can only slow the fill, so its upper bound is loose. */
static void a_timed_fill_takes_about_what_the_bandwidth_allows(void **state)
{
    if (!test_on_gpu())
        skip();
    struct timed_fill fill = {*state, .bytes = (size_t)1 << 29};
    double microseconds, least = 1e6 * (double)fill.bytes / info_of(*state).memory_bandwidth;
    uint8_t last;
    assert_ok(ptx_device_alloc(*state, fill.bytes, &fill.memory));
    assert_ok(ptx_device_time(*state, fill_with_index, &fill, 10, &microseconds));
    assert_in_range(microseconds, least / 2, least * 100);
    assert_ok(ptx_device_download(*state, &last, fill.memory, 1, NULL));
    assert_int_equal(last, 9);
    assert_ok(ptx_device_free(*state, fill.memory));
}

static void a_failing_timed_call_ends_the_capture(void **state)
{
    if (!test_on_gpu())
        skip();
    struct timed_fill fill = {*state, NULL, 1};
    double microseconds;
    assert_fails(ptx_device_time(*state, fill_with_index, &fill, 10, &microseconds),
                 PTX_ERROR_INVALID, "to is a null");
    assert_ok(ptx_device_alloc(*state, 1, &fill.memory));
    assert_ok(ptx_device_free(*state, fill.memory));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(bytes_survive_upload_fill_copy_and_download),
        device_test(zero_bytes_need_no_pointers),
        device_test(a_null_pointer_is_named),
        device_test(too_large_an_allocation_is_out_of_memory),
        device_test(a_kernel_can_write_registered_host_memory),
        cmocka_unit_test(timing_refuses_the_simulator),
        device_test(a_timed_fill_takes_about_what_the_bandwidth_allows),
        device_test(a_failing_timed_call_ends_the_capture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
