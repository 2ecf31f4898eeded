/* Which context a handle takes, and that every call leaves the thread's own as it was. */
#include "driver/fixture.h"
#include "driver/handle.h"

static const struct driver *driver_of(const ptx_handle *handle)
{
    return handle->context.driver;
}

static cu_context current_context(const struct driver *driver)
{
    cu_context current;
    assert_ok(CALL(driver, cuCtxGetCurrent, &current));
    return current;
}

static cu_context push_new_context(const ptx_handle *handle)
{
    cu_context context;
    assert_ok(CALL(driver_of(handle), cuCtxCreate_v2, &context, 0, handle->context.device));
    return context;
}

/* Compiles, launches, copies, fails in the driver, and destroys the handle. */
static void use_up(ptx_handle *handle)
{
    ptx_kernel *kernel = get_store(handle), *missing;
    assert_ok(try_store(handle, kernel, 7, NULL));
    assert_fails(ptx_kernel_get_text(handle, "load", store_ptx, &missing), PTX_ERROR_COMPILE, "");
    ptx_kernel_release(kernel);
    ptx_handle_destroy(handle);
}

static void a_thread_with_no_context_is_left_with_none(void **state)
{
    use_up(test_handle());
    assert_null(current_context(driver_of(*state)));
}

static void a_thread_with_another_context_keeps_it(void **state)
{
    ptx_handle *handle = test_handle();
    cu_context other = push_new_context(*state);
    use_up(handle);
    assert_ptr_equal(current_context(driver_of(*state)), other);
    assert_ok(CALL(driver_of(*state), cuCtxDestroy_v2, other));
}

static void a_handle_borrows_the_current_context(void **state)
{
    cu_context ours = push_new_context(*state);
    ptx_handle *handle = test_handle();
    assert_ptr_equal(handle->context.id, ours);
    use_up(handle);
    assert_ptr_equal(current_context(driver_of(*state)), ours);
    assert_ok(CALL(driver_of(*state), cuCtxDestroy_v2, ours));
}

static void naming_a_device_takes_its_primary_context(void **state)
{
    const ptx_handle *primary = *state;
    cu_context other = push_new_context(primary);
    ptx_handle_options options = test_options();
    options.device = 0;
    ptx_handle *handle = test_handle_with(&options);
    assert_ptr_equal(handle->context.id, primary->context.id);
    ptx_handle_destroy(handle);
    assert_ok(CALL(driver_of(primary), cuCtxDestroy_v2, other));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(a_thread_with_no_context_is_left_with_none),
        device_test(a_thread_with_another_context_keeps_it),
        device_test(a_handle_borrows_the_current_context),
        device_test(naming_a_device_takes_its_primary_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
