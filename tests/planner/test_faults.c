/* Fails each driver call, and each of the library's allocations, in turn, through each errand. It
 * gives a status or the usual result, the handle then works as usual, and nothing leaks. Leaks of
 * host memory show under AddressSanitizer. */
#include "base/error.h"
#include "planner/errands.h"
#include "support/scratch.h"
#include "support/shard.h"

#include <ptxgen/sim.h>

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum { UNKNOWN_ERROR = 999 };

static atomic_long allocations, failing_allocation;

static bool is_spared(void)
{
    if (++allocations != failing_allocation)
        return true;
    errno = ENOMEM;
    return false;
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
WRAP(open_memstream, (text, size), char **text, size_t *size)
WRAP(fopen, (path, mode), const char *path, const char *mode)
WRAP(fdopen, (descriptor, mode), int descriptor, const char *mode)

__attribute__((format(printf, 2, 3))) PTX_API int __wrap_asprintf(char **text, const char *format,
                                                                  ...)
{
    va_list args;
    va_start(args, format);
    int length = is_spared() ? vasprintf(text, format, args) : -1;
    va_end(args);
    return length;
}

int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
PTX_API int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                                  void *(*start)(void *), void *user)
{
    return is_spared() ? __real_pthread_create(thread, attributes, start, user) : EAGAIN;
}

/* A thousand saves need not wait for the disk. */
PTX_API int __wrap_fsync(int descriptor)
{
    (void)descriptor;
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* Its own calls never fail: it keeps the buffers, and reads the results. */
static ptx_handle *witness;
static struct bench bench;

struct trial {
    const struct errand *errand;
    uint64_t failing_call, calls;
    long failing_allocation, allocations;
    ptx_status status;
    bool has_message, was_freeing;
};

static ptx_status work(const struct errand *errand)
{
    ptx_handle_options options = test_options();
    options.tuning_file = "tuning.txt";
    options.cache_limit = 1;
    if (!bench.handle)
        TRY(ptx_handle_create(&options, &bench.handle));
    return errand->run(&bench);
}

/* A failed pop leaves its context current, so each trial has a thread of its own. */
static void *run_trial(void *user)
{
    struct trial *trial = user;
    uint64_t calls_before = ptx_sim_count(PTX_SIM_CALLS);
    allocations = 0;
    failing_allocation = trial->failing_allocation;
    ptx_sim_fail_call(trial->failing_call, UNKNOWN_ERROR);
    trial->status = work(trial->errand);
    ptx_sim_fail_call(0, 0);
    failing_allocation = 0;
    trial->calls = ptx_sim_count(PTX_SIM_CALLS) - calls_before;
    trial->allocations = allocations;
    trial->has_message = strstr(ptx_last_error(), trial->failing_call ? "(999)" : "memory");
    trial->was_freeing = trial->status == PTX_OK || strstr(ptx_last_error(), "cuMemFree") ||
                         strstr(ptx_last_error(), "Destroy") || strstr(ptx_last_error(), "cuCtx");
    return NULL;
}

static uint64_t live_resources(void)
{
    return ptx_sim_count(PTX_SIM_ALLOCATIONS) + ptx_sim_count(PTX_SIM_MODULES) +
           ptx_sim_count(PTX_SIM_OBJECTS);
}

/* Gives the errand's usual result. Only the call that was to free an object may leave it behind. */
static uint64_t run(struct trial *trial)
{
    uint64_t before = live_resources();
    pthread_t thread;
    bench.handle = NULL;
    assert_int_equal(pthread_create(&thread, NULL, run_trial, trial), 0);
    pthread_join(thread, NULL);
    uint64_t result = bench_take_result(&bench, witness);
    assert_ok(work(trial->errand));
    uint64_t afterwards = bench_take_result(&bench, witness);
    ptx_handle_destroy(bench.handle);
    assert_true(trial->status == PTX_OK ? result == afterwards : trial->has_message);
    assert_in_range(live_resources() - before, 0, trial->failing_call && trial->was_freeing);
    return afterwards;
}

static void fail_each_allocation(const struct trial *clean, uint64_t usual)
{
    int failures = 0;
    for (long n = 1; n <= clean->allocations; n++) {
        struct trial trial = {clean->errand, .failing_allocation = n};
        assert_int_equal(run(&trial), usual);
        assert_true(trial.status == PTX_OK || trial.status == PTX_ERROR_NO_MEMORY);
        failures += trial.status != PTX_OK;
    }
    assert_true(failures > 1);
}

static void fail_each_call(const struct trial *clean, uint64_t usual)
{
    int failures = 0;
    for (uint64_t n = 1; n <= clean->calls; n++) {
        struct trial trial = {clean->errand, .failing_call = n};
        assert_int_equal(run(&trial), usual);
        failures += trial.status != PTX_OK;
    }
    assert_true(failures > 1);
}

static void no_failure_does_lasting_harm(void **state)
{
    struct trial clean = {*state};
    void *scratch;
    assert_int_equal(enter_scratch(&scratch), 0);
    witness = test_handle();
    bench_open(&bench, witness);
    run(&clean); /* leaves a tuning file for the others to read */
    uint64_t usual = run(&clean);
    assert_int_equal(clean.status, PTX_OK);
    fail_each_allocation(&clean, usual);
    fail_each_call(&clean, usual);
    bench_close(&bench, witness);
    ptx_handle_destroy(witness);
    assert_int_equal(remove_scratch(&scratch), 0);
}

int main(int argc, char **argv)
{
    struct CMUnitTest tests[ERRAND_COUNT];
    for (int i = 0; i < ERRAND_COUNT; i++)
        tests[i] = (struct CMUnitTest){errands[i].name, no_failure_does_lasting_harm,
                                       .initial_state = (void *)&errands[i]};
    return run_shard(tests, ERRAND_COUNT, argc > 1 ? argv[1] : NULL);
}
