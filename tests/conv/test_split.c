/* f32 in split precision on wgmma, at the edges of its tiles, steps and rings. */
#include "conv/problems.h"
#include "ops/conv/engine.h"

/* On a target of one SM, a block takes every tile in turn and goes round its rings. */
static void assert_configs_right(ptx_conv_desc desc, enum check_data data)
{
    ptx_handle *handle = test_handle_for(90);
    if (!handle)
        skip();
    ptx_target target = target_of(90);
    target.sm_count = 1;
    desc.engine = "implicit_split";
    desc.flags |= PTX_CONV_BIAS;
    struct check_fixture *fixture;
    assert_ok(conv_fixture_create(handle, &desc, &(struct check_options){.data = data}, &fixture));
    int configs = count_candidates(&target, &desc);
    assert_true(configs > 0);
    for (desc.config = 0; desc.config < configs; desc.config++) {
        ptx_plan *plan;
        struct check_result result;
        assert_ok(conv_plan_among(conv_engines, handle, &target, &desc, &plan));
        assert_ok(check_plan(fixture, plan, &result));
        if (!result.passed)
            fail_msg("%s: %s", result.config, result.message);
        ptx_plan_destroy(plan);
    }
    check_fixture_destroy(fixture);
    ptx_handle_destroy(handle);
}

static void planes_are_exact_past_the_edges_of_tiles_and_groups(void **state)
{
    (void)state;
    ptx_conv_desc desc = problem(2, 2 * 36, ptx_dims2(14, 14), 2 * 131, 1);
    desc.groups = 2;
    assert_configs_right(desc, CHECK_SMALL_INTEGERS);
}

static void channels_last_is_exact_past_the_edges_of_tiles(void **state)
{
    (void)state;
    ptx_conv_desc desc = same_problem(1, 20, ptx_dims2(13, 15), 100, 3);
    desc.layout = PTX_NHWC;
    assert_configs_right(desc, CHECK_SMALL_INTEGERS);
}

static void long_sums_hold_the_f32_bound(void **state)
{
    (void)state;
    assert_configs_right(problem(1, 8192, ptx_dims1(32), 8, 1), CHECK_NORMAL);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(planes_are_exact_past_the_edges_of_tiles_and_groups),
        cmocka_unit_test(channels_last_is_exact_past_the_edges_of_tiles),
        cmocka_unit_test(long_sums_hold_the_f32_bound),
    };
    return run_shard(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
