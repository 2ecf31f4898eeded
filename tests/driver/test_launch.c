/* Launching: sizes, arguments, shared memory, clusters and overlap. */
#include "base/util.h"
#include "driver/fixture.h"

struct counter {
    ptx_handle *handle;
    ptx_kernel *kernel;
    void *word;
    uint32_t last_shared; /* the index of the shared word that the kernel goes through */
};

/* Every thread adds one, which it first passes through shared memory if the launch has any. */
static void build_count(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_ptr total = ptx_param_ptr(b, 0, "total", PTX_U32);
    ptx_val index = ptx_param(b, 1, "last_shared", PTX_U32);
    ptx_val has_shared = ptx_ne(b, index, ptx_int(0));
    ptx_ptr slot = ptx_at(b, ptx_shared_dynamic(b, PTX_U32), index);
    if (ptx_builder_sm(b) >= 90)
        ptx_grid_dependency_wait(b);
    ptx_store_if(b, has_shared, slot, ptx_u32(1));
    ptx_atomic(b, PTX_ATOMIC_ADD, total, ptx_load_or(b, has_shared, slot, ptx_u32(1)), NULL);
}

static struct counter open_counter(ptx_handle *handle)
{
    if (!handle)
        skip();
    struct counter counter = {handle};
    assert_ok(ptx_kernel_get(handle, "count", build_count, NULL, &counter.kernel));
    assert_ok(ptx_device_alloc(handle, sizeof(uint32_t), &counter.word));
    assert_ok(ptx_device_fill(handle, counter.word, 0, sizeof(uint32_t), NULL));
    return counter;
}

static ptx_status count(struct counter *counter, ptx_launch launch)
{
    ptx_arg args[] = {{PTX_U64, &counter->word}, {PTX_U32, &counter->last_shared}};
    return ptx_kernel_launch(counter->kernel, &launch, args, COUNT_OF(args), NULL);
}

static void close_expecting(struct counter *counter, uint32_t threads)
{
    uint32_t total;
    assert_ok(ptx_device_download(counter->handle, &total, counter->word, sizeof total, NULL));
    assert_int_equal(total, threads);
    assert_ok(ptx_device_free(counter->handle, counter->word));
    ptx_kernel_release(counter->kernel);
    ptx_handle_destroy(counter->handle);
}

static void every_axis_of_grid_and_block_counts(void **state)
{
    (void)state;
    struct counter counter = open_counter(test_handle());
    assert_ok(count(&counter, (ptx_launch){sizeof(ptx_launch), {2, 3, 5}, {7, 11, 13}}));
    close_expecting(&counter, 2 * 3 * 5 * 7 * 11 * 13);
}

static void an_empty_grid_succeeds_and_runs_nothing(void **state)
{
    (void)state;
    struct counter counter = open_counter(test_handle());
    assert_ok(count(&counter, ptx_launch_1d(0, 32)));
    assert_ok(count(&counter, (ptx_launch){sizeof(ptx_launch), {1, 1, 0}, {32, 1, 1}}));
    close_expecting(&counter, 0);
}

static void shared_memory_may_grow_to_the_limit_and_shrink(void **state)
{
    (void)state;
    struct counter counter = open_counter(test_handle());
    uint32_t limit = ptx_handle_target(counter.handle)->shared_per_block;
    uint32_t sizes[] = {1024, 50 * 1024, limit, 1024, limit};
    ptx_launch launch = ptx_launch_1d(1, 1);
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        launch.shared_bytes = sizes[i];
        counter.last_shared = sizes[i] / sizeof(uint32_t) - 1;
        assert_ok(count(&counter, launch));
    }
    launch.shared_bytes = limit + 1;
    assert_fails(count(&counter, launch), PTX_ERROR_INVALID, "shared_bytes is");
    close_expecting(&counter, COUNT_OF(sizes));
}

static void a_bad_size_is_named(void **state)
{
    (void)state;
    const struct {
        ptx_launch launch;
        const char *message;
    } cases[] = {
        {{sizeof(ptx_launch), {1U << 31, 1, 1}, {1, 1, 1}}, "grid[0] is 2147483648"},
        {{sizeof(ptx_launch), {1, 65536, 1}, {1, 1, 1}}, "grid[1] is 65536"},
        {{sizeof(ptx_launch), {1, 1, 1}, {0, 1, 1}}, "block[0] is 0"},
        {{sizeof(ptx_launch), {1, 1, 1}, {1, 1, 65}}, "block[2] is 65"},
        {{sizeof(ptx_launch), {1, 1, 1}, {64, 32, 1}}, "2048 threads"},
        {{sizeof(ptx_launch), {1, 1, 1}, {1, 1, 1}, .flags = 2}, "flags is 0x2"},
        {{0}, "struct_size is 0"},
    };
    struct counter counter = open_counter(test_handle());
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_fails(count(&counter, cases[i].launch), PTX_ERROR_INVALID, cases[i].message);
    close_expecting(&counter, 0);
}

static void arguments_are_held_against_the_parameters(void **state)
{
    ptx_kernel *kernel = get_store(*state);
    ptx_launch launch = ptx_launch_1d(1, 1);
    uint64_t value = 0;
    ptx_arg swapped[] = {{PTX_U32, &value}, {PTX_U64, &value}};
    ptx_arg no_data[] = {{PTX_U64, &value}, {PTX_U32, NULL}};
    assert_fails(ptx_kernel_launch(kernel, &launch, swapped, 1, NULL), PTX_ERROR_INVALID,
                 "store: arg_count is 1, but the kernel has 2");
    assert_fails(ptx_kernel_launch(kernel, &launch, swapped, 2, NULL), PTX_ERROR_INVALID,
                 "store: argument 0 is u32");
    assert_fails(ptx_kernel_launch(kernel, &launch, no_data, 2, NULL), PTX_ERROR_INVALID,
                 "data of argument 1");
    assert_fails(ptx_kernel_launch(kernel, &launch, NULL, 2, NULL), PTX_ERROR_INVALID,
                 "args is a null pointer");
    ptx_kernel_release(kernel);
}

static void a_cluster_must_divide_the_grid(void **state)
{
    (void)state;
    struct counter counter = open_counter(test_handle_for(90));
    ptx_launch launch = ptx_launch_1d(6, 32);
    launch.cluster = 2;
    assert_ok(count(&counter, launch));
    launch.cluster = 4;
    assert_fails(count(&counter, launch), PTX_ERROR_INVALID, "cluster is 4");
    close_expecting(&counter, 6 * 32);
}

static void overlapping_launches_all_run(void **state)
{
    (void)state;
    struct counter counter = open_counter(test_handle_for(90));
    ptx_launch launch = ptx_launch_1d(2, 32);
    launch.flags = PTX_LAUNCH_OVERLAP;
    for (int i = 0; i < 100; i++)
        assert_ok(count(&counter, launch));
    close_expecting(&counter, 100 * 2 * 32);
}

/* A GPU would get it wrong only now and then. */
static void the_simulator_faults_an_overlapping_launch_that_does_not_wait(void **state)
{
    (void)state;
    if (test_on_gpu())
        skip();
    struct counter counter = open_counter(test_handle_for(90));
    ptx_kernel_release(counter.kernel);
    counter.kernel = get_store(counter.handle);
    ptx_launch launch = ptx_launch_1d(1, 1);
    launch.flags = PTX_LAUNCH_OVERLAP;
    assert_fails(count(&counter, launch), PTX_ERROR_DRIVER, "before griddepcontrol.wait");
    close_expecting(&counter, 0);
}

static void clusters_and_overlap_need_sm_90(void **state)
{
    (void)state;
    struct counter counter = open_counter(test_handle_for(80));
    ptx_launch clustered = ptx_launch_1d(2, 32), overlapping = clustered;
    clustered.cluster = 2;
    overlapping.flags = PTX_LAUNCH_OVERLAP;
    assert_fails(count(&counter, clustered), PTX_ERROR_UNSUPPORTED, "a cluster needs sm_90");
    assert_fails(count(&counter, overlapping), PTX_ERROR_UNSUPPORTED, "OVERLAP needs sm_90");
    close_expecting(&counter, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_axis_of_grid_and_block_counts),
        cmocka_unit_test(an_empty_grid_succeeds_and_runs_nothing),
        cmocka_unit_test(shared_memory_may_grow_to_the_limit_and_shrink),
        cmocka_unit_test(a_bad_size_is_named),
        device_test(arguments_are_held_against_the_parameters),
        cmocka_unit_test(a_cluster_must_divide_the_grid),
        cmocka_unit_test(overlapping_launches_all_run),
        cmocka_unit_test(the_simulator_faults_an_overlapping_launch_that_does_not_wait),
        cmocka_unit_test(clusters_and_overlap_need_sm_90),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
