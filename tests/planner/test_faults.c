/* Fails each driver call, and each of the library's allocations, in turn, through a handle that
 * tunes, saves and plans. Each gives a status or is made good, and nothing leaks. */
#include "base/error.h"
#include "planner/rigged.h"
#include "support/scratch.h"

#include <ptxgen/sim.h>

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { UNKNOWN_ERROR = 999 };

static atomic_long allocations, failing_allocation;

static bool is_spared(void)
{
    return ++allocations != failing_allocation;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap sets these names */
#define WRAP(name, arguments, ...)                                                                 \
    void *__real_##name(__VA_ARGS__);                                                              \
    PTX_API void *__wrap_##name(__VA_ARGS__)                                                       \
    {                                                                                              \
        return is_spared() ? __real_##name arguments : NULL;                                       \
    }

WRAP(malloc, (size), size_t size)
WRAP(calloc, (count, size), size_t count, size_t size)
WRAP(realloc, (old, size), void *old, size_t size)
WRAP(strdup, (text), const char *text)
WRAP(tsearch, (key, root, compare), const void *key, void **root, void *compare)

/* A thousand saves need not wait for the disk. */
PTX_API int __wrap_fsync(int descriptor)
{
    (void)descriptor;
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

struct trial {
    uint64_t failing_call, calls;
    long failing_allocation, allocations;
    ptx_status status, status_afterwards;
    bool has_message, was_freeing;
};

static ptx_status work(ptx_handle **handle)
{
    ptx_handle_options options = test_options();
    options.tuning_file = "tuning.txt";
    if (!*handle)
        TRY(ptx_handle_create(&options, handle));
    ptx_resize_desc desc = ptx_resize_defaults();
    desc.in = ptx_dims1(2);
    desc.out = ptx_dims1(3);
    desc.engine = "gather";
    const ptx_resize_desc *descs[] = {&desc};
    ptx_plan_options tune = {sizeof tune, PTX_TUNE_ALL};
    return ptx_resize_plan_many(*handle, descs, 1, &tune, NULL);
}

/* A failed pop leaves its context current, so each trial has a thread of its own. */
static void *run_trial(void *user)
{
    struct trial *trial = user;
    ptx_handle *handle = NULL;
    uint64_t calls_before = ptx_sim_count(PTX_SIM_CALLS);
    allocations = 0;
    failing_allocation = trial->failing_allocation;
    ptx_sim_fail_call(trial->failing_call, UNKNOWN_ERROR);
    trial->status = work(&handle);
    ptx_sim_fail_call(0, 0);
    failing_allocation = 0;
    trial->calls = ptx_sim_count(PTX_SIM_CALLS) - calls_before;
    trial->allocations = allocations;
    trial->has_message = strstr(ptx_last_error(), trial->failing_call ? "(999)" : "memory");
    trial->was_freeing = trial->status == PTX_OK || strstr(ptx_last_error(), "cuMemFree") ||
                         strstr(ptx_last_error(), "Destroy") || strstr(ptx_last_error(), "cuCtx");
    trial->status_afterwards = work(&handle);
    ptx_handle_destroy(handle);
    return NULL;
}

static uint64_t live_resources(void)
{
    return ptx_sim_count(PTX_SIM_ALLOCATIONS) + ptx_sim_count(PTX_SIM_MODULES) +
           ptx_sim_count(PTX_SIM_OBJECTS);
}

/* Gives how many of the driver's objects it left behind. */
static uint64_t run(struct trial *trial)
{
    uint64_t before = live_resources();
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run_trial, trial), 0);
    pthread_join(thread, NULL);
    assert_true(trial->status == PTX_OK || trial->has_message);
    assert_int_equal(trial->status_afterwards, PTX_OK);
    return live_resources() - before;
}

static void a_failed_allocation_leaks_nothing(void **state)
{
    (void)state;
    struct trial clean = {0};
    run(&clean);
    assert_int_equal(run(&clean), 0);
    int failures = 0;
    for (long n = 1; n <= clean.allocations; n++) {
        struct trial trial = {.failing_allocation = n};
        assert_int_equal(run(&trial), 0);
        assert_true(trial.status == PTX_OK || trial.status == PTX_ERROR_NO_MEMORY);
        failures += trial.status != PTX_OK;
    }
    assert_true(failures > 10);
}

static void a_failed_driver_call_leaks_only_what_it_was_to_free(void **state)
{
    (void)state;
    struct trial clean = {0};
    assert_int_equal(run(&clean), 0);
    int failures = 0;
    for (uint64_t n = 1; n <= clean.calls; n++) {
        struct trial trial = {.failing_call = n};
        uint64_t left = run(&trial);
        assert_true(left <= trial.was_freeing);
        failures += trial.status != PTX_OK;
    }
    assert_true(failures > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_failed_allocation_leaks_nothing),
        scratch_test(a_failed_driver_call_leaks_only_what_it_was_to_free),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
