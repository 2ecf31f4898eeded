/* One handle under load: many threads at once, and very many plans. CI also runs this under
 * ThreadSanitizer. */
#include "conv/problems.h"
#include "planner/errands.h"
#include "support/scratch.h"

#include <malloc.h>
#include <pthread.h>

enum { THREADS = 8, PLANS = 100000, SIZES = 500 };

struct worker {
    pthread_t thread;
    struct bench bench;
    const struct errand *errand;
    pthread_barrier_t *start;
    ptx_status status;
};

static void *work(void *user)
{
    struct worker *worker = user;
    pthread_barrier_wait(worker->start);
    worker->status = worker->errand->run(&worker->bench);
    return NULL;
}

static uint64_t result_alone(const struct errand *errand)
{
    struct bench bench;
    ptx_handle *handle = test_handle();
    bench_open(&bench, handle);
    bench.handle = handle;
    assert_ok(errand->run(&bench));
    uint64_t result = bench_take_result(&bench, handle);
    bench_close(&bench, handle);
    ptx_handle_destroy(handle);
    return result;
}

/* Half of the threads run one errand, and half the next. The cache is small enough to overflow. */
static void race(int first)
{
    ptx_handle_options options = test_options();
    options.tuning_file = "tuning.txt";
    options.cache_limit = 1;
    ptx_handle *handle = test_handle_with(&options);
    struct worker workers[THREADS];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.errand = &errands[(first + i % 2) % ERRAND_COUNT], &start};
        bench_open(&workers[i].bench, handle);
        workers[i].bench.handle = handle;
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    uint64_t wanted[] = {result_alone(workers[0].errand), result_alone(workers[1].errand)};
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(workers[i].status, PTX_OK);
        assert_int_equal(bench_take_result(&workers[i].bench, handle), wanted[i % 2]);
        bench_close(&workers[i].bench, handle);
    }
    pthread_barrier_destroy(&start);
    ptx_handle_destroy(handle);
}

static void threads_on_a_cold_handle_get_what_one_thread_does(void **state)
{
    (void)state;
    for (int first = 0; first < ERRAND_COUNT; first++)
        race(first);
}

static void make_and_destroy_plans(ptx_handle *handle, int count)
{
    ptx_conv_desc conv = problem(1, 4, ptx_dims2(8, 8), 4, 3);
    ptx_resize_desc resize = ptx_resize_defaults();
    for (int i = 0; i < count; i += 2) {
        ptx_plan *plans[2];
        conv.in = resize.in = ptx_dims2(8, 8 + i / 2 % SIZES);
        resize.out = ptx_dims2(16, 16);
        assert_ok(ptx_conv_plan(handle, &conv, &plans[0]));
        assert_ok(ptx_resize_plan(handle, &resize, &plans[1]));
        ptx_plan_destroy(plans[0]);
        ptx_plan_destroy(plans[1]);
    }
}

static void plans_that_come_and_go_leave_memory_flat(void **state)
{
    (void)state;
#if defined __SANITIZE_ADDRESS__ || defined __SANITIZE_THREAD__
    skip(); /* mallinfo2 does not see a sanitizer's heap */
#endif
    ptx_handle *handle = test_handle();
    make_and_destroy_plans(handle, 2 * SIZES);
    size_t before = mallinfo2().uordblks;
    make_and_destroy_plans(handle, PLANS);
    assert_in_range(mallinfo2().uordblks, before / 2, before + PLANS / 4);
    ptx_handle_destroy(handle);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(threads_on_a_cold_handle_get_what_one_thread_does),
        cmocka_unit_test(plans_that_come_and_go_leave_memory_flat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
