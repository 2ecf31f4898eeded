/* Fails each driver call in a handle's life in turn, on the simulator, and looks for leaks. */
#include "base/error.h"
#include "driver/fixture.h"

#include <ptxgen/sim.h>

#include <pthread.h>
#include <string.h>

enum { UNKNOWN_ERROR = 999, NO_DEVICE = 100 };

static uint64_t live_resources(void)
{
    return ptx_sim_count(PTX_SIM_ALLOCATIONS) + ptx_sim_count(PTX_SIM_MODULES) +
           ptx_sim_count(PTX_SIM_OBJECTS);
}

struct resources {
    ptx_handle *handle;
    ptx_kernel *kernel;
    void *stream, *word;
};

static ptx_status work(struct resources *held, int sim_sm)
{
    ptx_handle_options options = test_options();
    options.sim_sm = sim_sm;
    uint32_t value = 7;
    ptx_launch launch = ptx_launch_1d(1, 1);
    launch.shared_bytes = 1024;
    ptx_arg args[] = {{PTX_U64, &held->word}, {PTX_U32, &value}};
    TRY(ptx_handle_create(&options, &held->handle));
    TRY(ptx_kernel_get(held->handle, "store", build_store, NULL, &held->kernel));
    TRY(ptx_stream_create(held->handle, &held->stream));
    TRY(ptx_device_alloc(held->handle, sizeof value, &held->word));
    TRY(ptx_kernel_launch(held->kernel, &launch, args, 2, held->stream));
    return ptx_device_download(held->handle, &value, held->word, sizeof value, held->stream);
}

static void clean_up(const struct resources *held)
{
    assert_ok(ptx_device_free(held->handle, held->word));
    assert_ok(ptx_stream_destroy(held->handle, held->stream));
    ptx_kernel_release(held->kernel);
    ptx_handle_destroy(held->handle);
}

/* A failed pop leaves its context current, so each trial has a thread of its own. */
struct trial {
    int sim_sm;
    uint64_t failing_call, calls_made;
    ptx_status status;
    bool names_the_error;
};

static void *run_lifetime(void *user)
{
    struct trial *trial = user;
    struct resources held = {0};
    uint64_t calls_before = ptx_sim_count(PTX_SIM_CALLS);
    ptx_sim_fail_call(trial->failing_call, UNKNOWN_ERROR);
    trial->status = work(&held, trial->sim_sm);
    ptx_sim_fail_call(0, 0);
    trial->calls_made = ptx_sim_count(PTX_SIM_CALLS) - calls_before;
    trial->names_the_error = strstr(ptx_last_error(), "CUDA_ERROR_UNKNOWN (999)");
    clean_up(&held);
    return NULL;
}

static struct trial run_trial(int sim_sm, uint64_t failing_call)
{
    struct trial trial = {sim_sm, failing_call};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run_lifetime, &trial), 0);
    pthread_join(thread, NULL);
    return trial;
}

static void fail_each_call(int sim_sm)
{
    ptx_handle_destroy(test_handle()); /* the first handle makes calls that later ones do not */
    uint64_t before = live_resources();
    struct trial clean = run_trial(sim_sm, 0);
    assert_int_equal(clean.status, PTX_OK);
    assert_true(clean.calls_made > 20);
    for (uint64_t call = 1; call <= clean.calls_made; call++) {
        struct trial trial = run_trial(sim_sm, call);
        assert_int_not_equal(trial.status, PTX_OK);
        assert_true(trial.names_the_error);
        assert_int_equal(live_resources(), before);
    }
}

static void no_failure_leaks_in_the_primary_context(void **state)
{
    (void)state;
    fail_each_call(0);
}

static void no_failure_leaks_in_a_context_of_its_own(void **state)
{
    (void)state;
    fail_each_call(80);
}

static void a_driver_that_finds_no_device_offers_the_simulator(void **state)
{
    (void)state;
    ptx_handle *handle;
    ptx_handle_options options = test_options();
    ptx_handle_destroy(test_handle());
    ptx_sim_fail_call(1, NO_DEVICE);
    assert_fails(ptx_handle_create(&options, &handle), PTX_ERROR_NO_DRIVER,
                 "cuInit failed with CUDA_ERROR_NO_DEVICE");
    assert_non_null(strstr(ptx_last_error(), "PTXGEN_DRIVER=sim"));
}

static void a_module_stays_until_the_last_reference_goes(void **state)
{
    (void)state;
    ptx_handle *handle = test_handle();
    ptx_kernel *kernel = get_store(handle);
    ptx_handle_destroy(handle);
    assert_int_equal(ptx_sim_count(PTX_SIM_MODULES), 1);
    ptx_kernel_release(kernel);
    assert_int_equal(ptx_sim_count(PTX_SIM_MODULES), 0);
}

static void a_kernels_fault_carries_the_simulators_report(void **state)
{
    ptx_kernel *kernel = get_store(*state);
    uint64_t nowhere = 256;
    ptx_launch launch = ptx_launch_1d(1, 1);
    ptx_arg args[] = {{PTX_U64, &nowhere}, {PTX_U32, &nowhere}};
    ptx_status status = ptx_kernel_launch(kernel, &launch, args, 2, NULL);
    assert_fails(status != PTX_OK ? status : ptx_stream_synchronize(*state, NULL), PTX_ERROR_DRIVER,
                 "CUDA_ERROR_ILLEGAL_ADDRESS");
    assert_non_null(strstr(ptx_last_error(), "thread"));
    ptx_kernel_release(kernel);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_failure_leaks_in_the_primary_context),
        cmocka_unit_test(no_failure_leaks_in_a_context_of_its_own),
        cmocka_unit_test(a_driver_that_finds_no_device_offers_the_simulator),
        cmocka_unit_test(a_module_stays_until_the_last_reference_goes),
        device_test(a_kernels_fault_carries_the_simulators_report),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
