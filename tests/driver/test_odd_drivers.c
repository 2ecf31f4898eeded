/* Drivers that are absent, old or broken, and paths that only a real one takes. Each test gives a
 * simulated handle a copy of its driver's table, and replaces entries of that. */
#include "base/util.h"
#include "driver/fixture.h"
#include "driver/handle.h"

#include <dlfcn.h>
#include <string.h>

static struct driver table;
static cu_result planted_result;
static int calls;

static int open_with_own_table(void **state)
{
    ptx_handle *handle = test_handle_for(90);
    table = *handle->context.driver;
    handle->context.driver = &table;
    calls = 0;
    *state = handle;
    return 0;
}

static void with_no_libcuda_the_message_offers_the_simulator(void **state)
{
    (void)state;
    if (dlopen("libcuda.so.1", RTLD_LAZY))
        skip();
    ptx_handle_options options = ptx_handle_defaults();
    options.driver = "cuda";
    ptx_handle *handle;
    assert_fails(ptx_handle_create(&options, &handle), PTX_ERROR_NO_DRIVER, "PTXGEN_DRIVER=sim");
    assert_non_null(strstr(ptx_last_error(), "no NVIDIA driver (libcuda.so.1"));
    assert_null(handle);
}

static cu_result count_no_devices(int *count)
{
    *count = 0;
    return CU_OK;
}

static void with_no_device_the_message_says_where_to_look(void **state)
{
    (void)state;
    table.cuDeviceGetCount = count_no_devices;
    struct context context = {0};
    assert_fails(context_open(&context, &table, &(struct settings){.usual_sim_sm = 90}),
                 PTX_ERROR_NO_DRIVER, "CUDA_VISIBLE_DEVICES");
    context_close(&context);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the driver sets the prototype */
static cu_result refuse_module(cu_module *module, const void *text, unsigned count, cu_enum *names,
                               void **values)
{
    (void)module, (void)text, (void)count, (void)names, (void)values;
    return planted_result;
}

static ptx_status compile_giving(ptx_handle *handle, cu_result result)
{
    table.cuModuleLoadDataEx = refuse_module;
    planted_result = result;
    ptx_kernel *kernel;
    return ptx_kernel_get_text(handle, "store", store_ptx, &kernel);
}

static void a_jit_that_is_missing_or_old_says_what_to_install(void **state)
{
    assert_fails(compile_giving(*state, 221), PTX_ERROR_NO_DRIVER,
                 "install libnvidia-ptxjitcompiler");
    assert_fails(compile_giving(*state, 222), PTX_ERROR_COMPILE, "install a newer NVIDIA driver");
    assert_fails(compile_giving(*state, 12345), PTX_ERROR_DRIVER, "(12345)");
}

static ptx_status encode_bytes(ptx_handle *handle, uint64_t bytes, ptx_tensor_map *map)
{
    ptx_tensor_map_desc desc = {sizeof desc,       PTX_U8,      1,
                                .extent = {bytes}, .box = {16}, .step = {1}};
    return ptx_tensor_map_encode(handle, &desc, map, map);
}

static void a_missing_entry_point_names_the_version_that_has_it(void **state)
{
    table.version = 11020;
    table.cuTensorMapEncodeTiled = NULL;
    table.cuLaunchKernelEx = NULL;
    ptx_tensor_map map = {0};
    assert_fails(encode_bytes(*state, 16, &map), PTX_ERROR_NO_DRIVER,
                 "CUDA 11.2, lacks cuTensorMapEncodeTiled: install an NVIDIA driver for CUDA 12.0");
    ptx_kernel *kernel = get_store(*state);
    ptx_launch launch = ptx_launch_1d(1, 1);
    launch.flags = PTX_LAUNCH_OVERLAP;
    ptx_arg args[] = {{PTX_U64, &map}, {PTX_U32, &map}};
    assert_fails(ptx_kernel_launch(kernel, &launch, args, 2, NULL), PTX_ERROR_NO_DRIVER,
                 "CUDA 11.8");
    assert_ok(try_store(*state, kernel, 7, NULL));
    ptx_kernel_release(kernel);
}

static cu_result encode_ones(cu_tensor_map *map, cu_enum type, unsigned rank, void *base,
                             const cu_size *extent, const cu_size *pitch, const unsigned *box,
                             const unsigned *step, cu_enum interleave, cu_enum swizzle,
                             cu_enum l2_line, cu_enum fill)
{
    (void)type, (void)rank, (void)base, (void)extent, (void)pitch, (void)box, (void)step;
    (void)interleave, (void)swizzle, (void)l2_line, (void)fill;
    memset(map, 0xff, sizeof(ptx_tensor_map));
    return CU_OK;
}

static uint64_t bits_cleared(ptx_handle *handle, int version, uint64_t bytes)
{
    table.version = version;
    ptx_tensor_map map = {0};
    assert_ok(encode_bytes(handle, bytes, &map));
    return ~map.opaque[1];
}

static void only_small_maps_from_affected_drivers_are_repaired(void **state)
{
    table.is_simulator = false;
    table.cuTensorMapEncodeTiled = encode_ones;
    assert_int_equal(bits_cleared(*state, 13010, 131071), 1 << 21);
    assert_int_equal(bits_cleared(*state, 13010, 131072), 0);
    assert_int_equal(bits_cleared(*state, 13020, 16), 0);
}

static cu_result count_attribute(cu_function function, cu_enum attribute, int value)
{
    (void)function, (void)attribute, (void)value;
    calls++;
    return CU_OK;
}

static void the_shared_limit_is_set_only_when_it_grows(void **state)
{
    table.cuFuncSetAttribute = count_attribute;
    ptx_kernel *kernel = get_store(*state);
    const unsigned sizes[] = {0, 64, 64, 32, 128, 64};
    for (int i = 0; i < COUNT_OF(sizes); i++)
        assert_ok(module_allow_shared(&kernel->module, sizes[i]));
    assert_int_equal(calls, 2);
    ptx_kernel_release(kernel);
}

static const float *planted_times;

static cu_result next_planted_time(float *ms, cu_event start, cu_event stop)
{
    (void)start, (void)stop;
    *ms = planted_times[calls++];
    return CU_OK;
}

static ptx_status queue_nothing(void *user, int index, void *stream)
{
    (void)user, (void)index, (void)stream;
    return PTX_OK;
}

static double time_ten_calls(ptx_handle *handle, const float *replay_ms)
{
    table.is_simulator = false;
    table.cuEventElapsedTime = next_planted_time;
    planted_times = replay_ms;
    double microseconds;
    assert_ok(ptx_device_time(handle, queue_nothing, NULL, 10, &microseconds));
    return microseconds;
}

static void a_timing_is_the_median_of_nine_replays_after_a_warm_up(void **state)
{
    assert_int_equal(time_ten_calls(*state, (float[]){50, 9, 1, 8, 2, 7, 3, 6, 5, 4}), 500);
    assert_int_equal(calls, 1 + 9);
}

static void slow_work_is_replayed_three_times(void **state)
{
    assert_int_equal(time_ten_calls(*state, (float[]){900, 400, 200, 300}), 30000);
    assert_int_equal(calls, 1 + 3);
}

#define table_test(test) cmocka_unit_test_setup_teardown(test, open_with_own_table, close_handle)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_no_libcuda_the_message_offers_the_simulator),
        table_test(with_no_device_the_message_says_where_to_look),
        table_test(a_jit_that_is_missing_or_old_says_what_to_install),
        table_test(a_missing_entry_point_names_the_version_that_has_it),
        table_test(only_small_maps_from_affected_drivers_are_repaired),
        table_test(the_shared_limit_is_set_only_when_it_grows),
        table_test(a_timing_is_the_median_of_nine_replays_after_a_warm_up),
        table_test(slow_work_is_replayed_three_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
