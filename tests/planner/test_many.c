/* Planning many problems in one call. */
#include "conv/problems.h"
#include "support/device.h"

#include <pthread.h>
#include <string.h>

enum { LAYERS = 6, DISTINCT = 3, THREADS = 8 };

struct network {
    ptx_handle *handle;
    ptx_conv_desc layers[LAYERS];
    const ptx_conv_desc *descs[LAYERS];
    ptx_plan *plans[LAYERS];
    ptx_status status;
};

static void describe(struct network *net, ptx_handle *handle)
{
    net->handle = handle;
    for (int i = 0; i < LAYERS; i++) {
        net->layers[i] = problem(1, 4 + i % DISTINCT, ptx_dims2(6, 7), 4, 3);
        net->layers[i].engine = "general";
        net->descs[i] = &net->layers[i];
    }
}

static ptx_status plan_all(struct network *net, const ptx_plan_options *options)
{
    return ptx_conv_plan_many(net->handle, net->descs, LAYERS, options, net->plans);
}

static void check_and_destroy(struct network *net)
{
    for (int i = 0; i < LAYERS; i++) {
        struct check_fixture *fixture;
        struct check_result result;
        assert_ok(conv_fixture_create(net->handle, net->descs[i], NULL, &fixture));
        assert_ok(check_plan(fixture, net->plans[i], &result));
        assert_true(result.passed);
        check_fixture_destroy(fixture);
        ptx_plan_destroy(net->plans[i]);
    }
}

static uint64_t compiles_of(ptx_handle *handle)
{
    ptx_handle_info info;
    assert_ok(ptx_handle_get_info(handle, &info, sizeof info));
    return info.cache_misses;
}

static void every_plan_is_right_and_each_kernel_compiles_once(void **state)
{
    struct network net;
    describe(&net, *state);
    assert_ok(plan_all(&net, NULL));
    assert_int_equal(compiles_of(*state), DISTINCT);
    check_and_destroy(&net);
}

static void the_plans_are_those_that_single_calls_make(void **state)
{
    struct network net;
    describe(&net, *state);
    for (int i = 0; i < LAYERS; i++) {
        net.layers[i] =
            same_problem(2, 8 << i % DISTINCT, ptx_dims2(9 * i + 5, 40), 16, 1 + i % 2 * 2);
        net.layers[i].dtype = PTX_F16;
        net.layers[i].flags = i == 0 ? PTX_CONV_SPECIALIZE : 0;
    }
    assert_ok(plan_all(&net, NULL));
    for (int i = 0; i < LAYERS; i++) {
        ptx_plan *alone;
        assert_ok(ptx_conv_plan_for(ptx_handle_target(*state), net.descs[i], &alone));
        assert_string_equal(kernel_of(net.plans[i], 0).name, kernel_of(alone, 0).name);
        assert_string_equal(kernel_of(net.plans[i], 0).arguments, kernel_of(alone, 0).arguments);
        assert_string_equal(info_of(net.plans[i]).reason, info_of(alone).reason);
        ptx_plan_destroy(alone);
        ptx_plan_destroy(net.plans[i]);
    }
}

static void without_room_for_plans_it_fills_the_cache(void **state)
{
    struct network net;
    describe(&net, *state);
    assert_ok(ptx_conv_plan_many(*state, net.descs, LAYERS, NULL, NULL));
    assert_int_equal(compiles_of(*state), DISTINCT);
    for (int i = 0; i < LAYERS; i++)
        assert_right(*state, net.descs[i], CHECK_NORMAL);
    assert_int_equal(compiles_of(*state), DISTINCT);
}

static void a_cache_with_no_room_costs_no_second_compile(void **state)
{
    (void)state;
    ptx_handle_options options = test_options();
    options.cache_limit = 0;
    struct network net;
    describe(&net, test_handle_with(&options));
    assert_ok(plan_all(&net, NULL));
    assert_int_equal(compiles_of(net.handle), DISTINCT);
    check_and_destroy(&net);
    ptx_handle_destroy(net.handle);
}

static void the_first_failure_names_its_problem_and_leaves_no_plan(void **state)
{
    struct network net;
    describe(&net, *state);
    net.layers[4].groups = net.layers[5].groups = 7;
    for (ptx_tune tune = PTX_TUNE_NONE; tune <= PTX_TUNE_ALL; tune++) {
        assert_fails(plan_all(&net, &(ptx_plan_options){sizeof(ptx_plan_options), tune}),
                     PTX_ERROR_INVALID, "problem 4: in_channels is 5");
        for (int i = 0; i < LAYERS; i++)
            assert_null(net.plans[i]);
    }
    assert_int_equal(compiles_of(*state), 0);
}

static void bad_arguments_are_named(void **state)
{
    struct network net;
    describe(&net, *state);
    ptx_plan_options options = ptx_plan_defaults();
    options.tune = 3;
    assert_fails(plan_all(&net, &options), PTX_ERROR_INVALID, "tune is 3");
    assert_fails(ptx_conv_plan_many(NULL, net.descs, 1, NULL, NULL), PTX_ERROR_INVALID, "handle");
    assert_fails(ptx_conv_plan_many(*state, NULL, 1, NULL, NULL), PTX_ERROR_INVALID, "descs");
    assert_fails(ptx_conv_plan_many(*state, net.descs, -1, NULL, NULL), PTX_ERROR_INVALID, "count");
    net.descs[2] = NULL;
    assert_fails(plan_all(&net, NULL), PTX_ERROR_INVALID, "problem 2: the ptx_conv_desc is a null");
    assert_ok(ptx_resize_plan_many(*state, NULL, 0, NULL, NULL));
}

struct listener {
    pthread_t caller;
    int calls, last_call;
    bool strayed;
};

static ptx_status listen(void *user, int done, int total)
{
    struct listener *listener = user;
    listener->strayed |= !pthread_equal(listener->caller, pthread_self()) ||
                         done != ++listener->calls || total != LAYERS;
    return done == listener->last_call ? PTX_ERROR_IO : PTX_OK;
}

static void progress_counts_up_on_the_callers_thread_and_can_end_the_call(void **state)
{
    struct network net;
    describe(&net, *state);
    for (ptx_tune tune = PTX_TUNE_NONE; tune <= PTX_TUNE_MISSING; tune++) {
        struct listener ending = {pthread_self(), .last_call = 2}, patient = {pthread_self()};
        ptx_plan_options options = {sizeof options, tune, listen, .user = &ending};
        assert_fails(plan_all(&net, &options), PTX_ERROR_IO, "progress callback");
        assert_null(net.plans[0]);
        options.user = &patient;
        assert_ok(ptx_conv_plan_many(*state, net.descs, LAYERS, &options, NULL));
        assert_int_equal(ending.calls, 2);
        assert_int_equal(patient.calls, LAYERS);
        assert_false(ending.strayed || patient.strayed);
    }
}

static ptx_val add_extra(ptx_builder *b, const ptx_epilogue_args *args, void *user)
{
    struct listener *listener = user;
    listener->calls++;
    listener->strayed |= !pthread_equal(listener->caller, pthread_self());
    return ptx_add(b, args->value, ptx_load(b, ptx_as(args->extra[0], PTX_F32)));
}

static void a_custom_epilogue_is_called_on_the_callers_thread_alone(void **state)
{
    struct network net;
    struct listener listener = {pthread_self()};
    describe(&net, *state);
    for (int i = 0; i < LAYERS; i++) {
        net.layers[i].epilogue = add_extra;
        net.layers[i].epilogue_user = &listener;
    }
    assert_ok(ptx_conv_plan_many(*state, net.descs, LAYERS, NULL, NULL));
    assert_true(listener.calls >= LAYERS && !listener.strayed);
    listener.calls = 0;
    ptx_plan_options options = {sizeof options, PTX_TUNE_ALL};
    assert_ok(ptx_conv_plan_many(*state, net.descs, 1, &options, net.plans));
    assert_true(listener.calls > 0 && !listener.strayed);
    assert_non_null(strstr(info_of(net.plans[0]).reason, "tuned"));
    assert_non_null(strstr(kernel_of(net.plans[0], 0).arguments, "extra[0]"));
    ptx_plan_destroy(net.plans[0]);
}

static void *plan_on_thread(void *user)
{
    struct network *net = user;
    net->status = plan_all(net, NULL);
    return NULL;
}

static void threads_on_a_cold_handle_share_their_compiles(void **state)
{
    struct network nets[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        describe(&nets[i], *state);
        assert_int_equal(pthread_create(&threads[i], NULL, plan_on_thread, &nets[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(compiles_of(*state), DISTINCT);
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(nets[i].status, PTX_OK);
        check_and_destroy(&nets[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(every_plan_is_right_and_each_kernel_compiles_once),
        device_test(the_plans_are_those_that_single_calls_make),
        device_test(without_room_for_plans_it_fills_the_cache),
        cmocka_unit_test(a_cache_with_no_room_costs_no_second_compile),
        device_test(the_first_failure_names_its_problem_and_leaves_no_plan),
        device_test(bad_arguments_are_named),
        device_test(progress_counts_up_on_the_callers_thread_and_can_end_the_call),
        device_test(a_custom_epilogue_is_called_on_the_callers_thread_alone),
        device_test(threads_on_a_cold_handle_share_their_compiles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
