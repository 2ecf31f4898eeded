/* A handle's options, their environment variables, and the target that results. */
#include "driver/fixture.h"

#include <stdlib.h>
#include <string.h>

static ptx_handle_options simulating(int sm)
{
    ptx_handle_options options = ptx_handle_defaults();
    options.driver = "sim";
    options.sim_sm = sm;
    return options;
}

static void assert_refused(const ptx_handle_options *options, ptx_status status, const char *part)
{
    ptx_handle *handle;
    assert_fails(ptx_handle_create(options, &handle), status, part);
    assert_null(handle);
}

static void the_info_describes_the_device(void **state)
{
    ptx_handle_info info = info_of(*state);
    assert_int_equal(info.is_simulator, !test_on_gpu());
    assert_int_equal(info.device_sm, ptx_handle_target(*state)->sm);
    assert_true(info.driver_version >= 11000);
    assert_true(strlen(info.device_name) > 0);
    assert_in_range(info.memory_bandwidth, 1e10, 1e14);
}

static void an_earlier_target_has_its_own_limits_and_the_devices_size(void **state)
{
    ptx_handle_options options = test_options();
    options.sm = 70;
    ptx_handle *handle = test_handle_with(&options);
    const ptx_target *target = ptx_handle_target(handle), *device = ptx_handle_target(*state);
    assert_int_equal(target->sm, 70);
    assert_int_equal(target->sm_count, device->sm_count);
    assert_in_range(target->shared_per_block, 64 * 1024, 96 * 1024);
    assert_int_equal(info_of(handle).device_sm, device->sm);
    ptx_handle_destroy(handle);
}

static void an_earlier_target_never_exceeds_the_devices_limits(void **state)
{
    (void)state;
    ptx_handle_options options = simulating(86);
    options.sm = 80;
    ptx_handle *handle = test_handle_with(&options);
    assert_int_equal(ptx_handle_target(handle)->shared_per_block, 99 * 1024);
    assert_int_equal(ptx_handle_target(handle)->shared_per_sm, 100 * 1024);
    ptx_handle_destroy(handle);
}

static void handles_on_different_devices_live_side_by_side(void **state)
{
    ptx_handle_options volta = simulating(70), blackwell = simulating(120);
    ptx_handle *handles[] = {test_handle_with(&volta), test_handle_with(&blackwell), *state};
    assert_int_equal(info_of(handles[0]).device_sm, 70);
    assert_int_equal(info_of(handles[1]).device_sm, 120);
    for (int i = 0; i < 3; i++) {
        ptx_kernel *kernel = get_store(handles[i]);
        assert_ok(try_store(handles[i], kernel, 7, NULL));
        ptx_kernel_release(kernel);
    }
    ptx_handle_destroy(handles[0]);
    ptx_handle_destroy(handles[1]);
}

static int sm_played(int option)
{
    ptx_handle_options options = simulating(option);
    ptx_handle *handle = test_handle_with(&options);
    int sm = info_of(handle).device_sm;
    ptx_handle_destroy(handle);
    return sm;
}

static void the_option_outranks_the_variable_and_that_the_default(void **state)
{
    (void)state;
    setenv("PTXGEN_SIM_SM", "80", true);
    assert_int_equal(sm_played(0), 80);
    assert_int_equal(sm_played(75), 75);
    unsetenv("PTXGEN_SIM_SM");
    assert_int_equal(sm_played(0), 90);
}

static void a_bad_variable_is_named(void **state)
{
    (void)state;
    ptx_handle_options options = simulating(0);
    setenv("PTXGEN_SIM_SM", "hopper", true);
    assert_refused(&options, PTX_ERROR_INVALID, "PTXGEN_SIM_SM is \"hopper\"");
    setenv("PTXGEN_SIM_SM", "61", true);
    assert_refused(&options, PTX_ERROR_INVALID, "PTXGEN_SIM_SM: sm is 61");
    unsetenv("PTXGEN_SIM_SM");
}

static void a_bad_option_is_named(void **state)
{
    (void)state;
    ptx_handle_options options = test_options();
    options.device = 1000;
    assert_refused(&options, PTX_ERROR_INVALID, "device is 1000");
    options.device = -2;
    assert_refused(&options, PTX_ERROR_INVALID, "device is -2");
    options = test_options();
    options.driver = "opencl";
    assert_refused(&options, PTX_ERROR_INVALID, "driver is \"opencl\"");
    options = simulating(80);
    options.sm = 85;
    assert_refused(&options, PTX_ERROR_INVALID, "sm is 85");
    options.sm = 90;
    assert_refused(&options, PTX_ERROR_UNSUPPORTED, "only sm_80");
    assert_refused(&(ptx_handle_options){0}, PTX_ERROR_INVALID, "struct_size is 0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(the_info_describes_the_device),
        device_test(an_earlier_target_has_its_own_limits_and_the_devices_size),
        cmocka_unit_test(an_earlier_target_never_exceeds_the_devices_limits),
        device_test(handles_on_different_devices_live_side_by_side),
        cmocka_unit_test(the_option_outranks_the_variable_and_that_the_default),
        cmocka_unit_test(a_bad_variable_is_named),
        cmocka_unit_test(a_bad_option_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
