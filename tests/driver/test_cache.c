/* The kernel cache: what counts as a hit, names, failures, threads and lifetimes. */
#include "base/util.h"
#include "driver/builtin.h"
#include "driver/fixture.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { THREADS = 8 };

static void assert_counts(ptx_handle *handle, int hits, int misses, int size)
{
    ptx_handle_info info = info_of(handle);
    assert_int_equal(info.cache_hits, hits);
    assert_int_equal(info.cache_misses, misses);
    assert_int_equal(info.cache_size, size);
}

static void a_second_request_builds_nothing(void **state)
{
    atomic_int builds = 0;
    ptx_kernel *first, *second;
    assert_ok(ptx_kernel_get(*state, "store", build_store, &builds, &first));
    ptx_kernel_release(first);
    assert_ok(ptx_kernel_get(*state, "store", build_store, &builds, &second));
    assert_ptr_equal(first, second);
    assert_int_equal(builds, 1);
    assert_counts(*state, 1, 1, 1);
    assert_ok(try_store(*state, second, 7, NULL));
    ptx_kernel_release(second);
}

static void finished_text_is_cached_and_runs(void **state)
{
    ptx_kernel *first, *second;
    assert_ok(ptx_kernel_get_text(*state, "store", store_ptx, &first));
    assert_ok(ptx_kernel_get_text(*state, "store", store_ptx, &second));
    assert_counts(*state, 1, 1, 1);
    assert_ok(try_store(*state, second, 7, NULL));
    ptx_kernel_release(first);
    ptx_kernel_release(second);
}

static void a_callers_name_never_finds_a_builtin_kernel(void **state)
{
    ptx_kernel *ours, *theirs = get_store(*state);
    assert_ok(builtin_kernel_get(*state, &(struct source){"store", .build = build_store}, &ours));
    assert_ptr_not_equal(ours, theirs);
    assert_counts(*state, 0, 2, 2);
    ptx_kernel_release(ours);
    ptx_kernel_release(theirs);
}

static void names_must_be_short_identifiers(void **state)
{
    char too_long[PTX_NAME_SIZE + 1] = "";
    memset(too_long, 'a', PTX_NAME_SIZE);
    const char *names[] = {NULL, "", "_", "1st", "two words", "sub/folder", "naïve", too_long};
    ptx_kernel *kernel;
    for (int i = 0; i < COUNT_OF(names); i++)
        assert_fails(ptx_kernel_get(*state, names[i], build_store, NULL, &kernel),
                     PTX_ERROR_INVALID, "C identifier");
    assert_null(kernel);
    assert_counts(*state, 0, 0, 0);
}

static void a_name_follows_from_prefix_and_spec(void **state)
{
    (void)state;
    char first[PTX_NAME_SIZE], same[PTX_NAME_SIZE], other[PTX_NAME_SIZE];
    assert_ok(ptx_kernel_name(first, "scale", (int[]){1, 2}, 2 * sizeof(int)));
    assert_ok(ptx_kernel_name(same, "scale", (int[]){1, 2}, 2 * sizeof(int)));
    assert_ok(ptx_kernel_name(other, "scale", (int[]){2, 1}, 2 * sizeof(int)));
    assert_string_equal(first, same);
    assert_string_not_equal(first, other);
    assert_memory_equal(first, "scale_", strlen("scale_"));
    assert_int_equal(strspn(first + strlen("scale_"), "0123456789abcdef"), 16);
}

static void a_prefix_must_leave_room_for_the_hash(void **state)
{
    (void)state;
    char name[PTX_NAME_SIZE], prefix[PTX_NAME_SIZE] = "";
    memset(prefix, 'a', 110);
    assert_ok(ptx_kernel_name(name, prefix, NULL, 0));
    assert_int_equal(strlen(name), PTX_NAME_SIZE - 1);
    prefix[110] = 'a';
    assert_fails(ptx_kernel_name(name, prefix, NULL, 0), PTX_ERROR_INVALID, "at most 110");
}

static void give_up(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_fail(b, "no tile fits");
}

static void a_failed_build_is_reported_and_not_cached(void **state)
{
    ptx_kernel *kernel;
    assert_fails(ptx_kernel_get(*state, "store", give_up, NULL, &kernel), PTX_ERROR_COMPILE,
                 "no tile fits");
    assert_counts(*state, 0, 1, 0);
    ptx_kernel_release(get_store(*state));
    assert_counts(*state, 0, 2, 1);
}

static void bad_ptx_gets_the_error_name_and_the_jit_log(void **state)
{
    const char *ptx = ".version 6.0\n.target sm_70\n.address_size 64\n"
                      ".visible .entry broken()\n{\n    frobnicate;\n}\n";
    ptx_kernel *kernel;
    assert_fails(ptx_kernel_get_text(*state, "broken", ptx, &kernel), PTX_ERROR_COMPILE,
                 "compiling broken failed with CUDA_ERROR_INVALID_PTX");
    assert_non_null(strstr(ptx_last_error(), "frobnicate"));
}

static void text_must_have_an_entry_of_the_name(void **state)
{
    ptx_kernel *kernel;
    assert_fails(ptx_kernel_get_text(*state, "load", store_ptx, &kernel), PTX_ERROR_COMPILE,
                 "no entry");
    assert_counts(*state, 0, 1, 0);
}

struct nested_request {
    ptx_handle *handle;
    const char *name;
};

static void request_while_building(ptx_builder *b, const void *user)
{
    const struct nested_request *request = user;
    ptx_kernel *kernel;
    if (ptx_kernel_get(request->handle, request->name, build_store, NULL, &kernel) != PTX_OK)
        ptx_fail(b, "%s", ptx_last_error());
    ptx_kernel_release(kernel);
    build_store(b, NULL);
}

static void a_build_may_ask_for_any_kernel_but_its_own(void **state)
{
    struct nested_request request = {*state, "inner"};
    ptx_kernel *kernel;
    assert_fails(ptx_kernel_get(*state, "inner", request_while_building, &request, &kernel),
                 PTX_ERROR_COMPILE, "its own build function");
    assert_ok(ptx_kernel_get(*state, "outer", request_while_building, &request, &kernel));
    assert_counts(*state, 0, 3, 2);
    ptx_kernel_release(kernel);
}

struct race {
    ptx_handle *handle;
    int failing_builds;
    pthread_barrier_t start;
    atomic_int builds, successes;
};

/* It lingers, so that the other threads ask while the kernel is under way. */
static void build_slowly(ptx_builder *b, const void *user)
{
    struct race *race = (struct race *)user;
    usleep(20000);
    (race->builds++ < race->failing_builds ? give_up : build_store)(b, NULL);
}

static void *get_and_run(void *user)
{
    struct race *race = user;
    ptx_kernel *kernel;
    void *stream = NULL;
    pthread_barrier_wait(&race->start);
    race->successes += !ptx_kernel_get(race->handle, "store", build_slowly, race, &kernel) &&
                       !ptx_stream_create(race->handle, &stream) &&
                       !try_store(race->handle, kernel, (uint32_t)gettid(), stream);
    ptx_stream_destroy(race->handle, stream);
    ptx_kernel_release(kernel);
    return NULL;
}

static void run_race(struct race *race)
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&race->start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, get_and_run, race), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&race->start);
}

static void eight_threads_share_one_compile(void **state)
{
    struct race race = {.handle = *state};
    run_race(&race);
    assert_int_equal(race.successes, THREADS);
    assert_int_equal(race.builds, 1);
    assert_counts(*state, THREADS - 1, 1, 1);
}

static void a_waiting_thread_takes_over_from_a_failed_one(void **state)
{
    struct race race = {.handle = *state, .failing_builds = 1};
    run_race(&race);
    assert_int_equal(race.successes, THREADS - 1);
    assert_counts(*state, THREADS - 2, 2, 1);
}

static void a_kernel_keeps_its_handle_alive(void **state)
{
    ptx_handle *creator = test_handle();
    ptx_kernel *kernel = get_store(creator);
    ptx_handle_destroy(creator);
    assert_ok(try_store(*state, kernel, 7, NULL));
    ptx_kernel_release(kernel);
}

static void queued_work_survives_its_handle(void **state)
{
    ptx_handle *launcher = test_handle();
    ptx_kernel *kernel = get_store(launcher);
    void *word;
    uint32_t value = 7, stored;
    assert_ok(ptx_device_alloc(*state, sizeof value, &word));
    ptx_launch launch = ptx_launch_1d(1, 1);
    ptx_arg args[] = {{PTX_U64, &word}, {PTX_U32, &value}};
    assert_ok(ptx_kernel_launch(kernel, &launch, args, 2, NULL));
    ptx_kernel_release(kernel);
    ptx_handle_destroy(launcher);
    assert_ok(ptx_device_download(*state, &stored, word, sizeof stored, NULL));
    assert_int_equal(stored, value);
    assert_ok(ptx_device_free(*state, word));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(a_second_request_builds_nothing),
        device_test(finished_text_is_cached_and_runs),
        device_test(a_callers_name_never_finds_a_builtin_kernel),
        device_test(names_must_be_short_identifiers),
        cmocka_unit_test(a_name_follows_from_prefix_and_spec),
        cmocka_unit_test(a_prefix_must_leave_room_for_the_hash),
        device_test(a_failed_build_is_reported_and_not_cached),
        device_test(bad_ptx_gets_the_error_name_and_the_jit_log),
        device_test(text_must_have_an_entry_of_the_name),
        device_test(a_build_may_ask_for_any_kernel_but_its_own),
        device_test(eight_threads_share_one_compile),
        device_test(a_waiting_thread_takes_over_from_a_failed_one),
        device_test(a_kernel_keeps_its_handle_alive),
        device_test(queued_work_survives_its_handle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
