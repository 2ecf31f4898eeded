/* What a sum over pixels must get right, on every engine of the weight and bias gradients. */
#include "conv/problems.h"

static const ptx_conv_pass passes[] = {PTX_CONV_WEIGHT_GRADIENT, PTX_CONV_BIAS_GRADIENT};

static void assert_each_engine_passes(ptx_handle *handle, struct check_fixture *fixture,
                                      const ptx_conv_desc *desc)
{
    struct ways ways = ways_of(handle, desc);
    for (int i = 0; i < ways.count; i += 2) {
        const ptx_conv_desc *way = &ways.at[i];
        if (way->dtype != desc->dtype || way->layout != desc->layout)
            continue;
        ptx_plan *plan;
        struct check_result result;
        assert_ok(ptx_conv_plan(handle, way, &plan));
        assert_ok(check_plan(fixture, plan, &result));
        ptx_plan_destroy(plan);
        if (!result.passed) {
            print_command("check", way, ptx_handle_target(handle)->sm);
            fail_msg("\n%s", result.message);
        }
    }
}

/* 2^21 pixels on a GPU. With no workspace, a block or a cluster has all of them to itself. The
 * reference is slow, so each type has one. */
static void assert_accurate(ptx_handle *handle, ptx_conv_desc desc)
{
    static const ptx_type types[] = {PTX_F32, PTX_TF32, PTX_F16};
    desc.batch = test_on_gpu() ? 512 : 5;
    for (int i = 0; i < COUNT_OF(types); i++) {
        desc.dtype = types[i];
        desc.out_dtype = desc.dtype == PTX_F16 ? PTX_F32 : PTX_NO_TYPE;
        desc.layout = desc.dtype == PTX_TF32 ? PTX_NCHW : PTX_NHWC;
        struct check_fixture *fixture;
        assert_ok(conv_fixture_create(handle, &desc, NULL, &fixture));
        desc.workspace_limit = 0;
        assert_each_engine_passes(handle, fixture, &desc);
        desc.workspace_limit = UINT64_MAX;
        assert_each_engine_passes(handle, fixture, &desc);
        check_fixture_destroy(fixture);
    }
}

static void long_sums_of_dense_weights_keep_their_accuracy(void **state)
{
    int64_t channels = test_on_gpu() ? 8 : 2;
    ptx_conv_desc desc = problem(1, channels, ptx_dims2(64, 64), channels, 1);
    desc.pass = PTX_CONV_WEIGHT_GRADIENT;
    assert_accurate(*state, desc);
}

static void long_sums_of_depthwise_weights_keep_their_accuracy(void **state)
{
    int64_t channels = test_on_gpu() ? 8 : 1;
    ptx_conv_desc desc = same_problem(1, channels, ptx_dims2(64, 64), channels, 3);
    desc.pass = PTX_CONV_WEIGHT_GRADIENT;
    desc.groups = channels;
    assert_accurate(*state, desc);
}

static void long_sums_of_biases_keep_their_accuracy(void **state)
{
    ptx_conv_desc desc = problem(1, 1, ptx_dims2(64, 64), 8, 1);
    desc.pass = PTX_CONV_BIAS_GRADIENT;
    assert_accurate(*state, desc);
}

static void an_empty_batch_gives_zeros(void **state)
{
    ptx_conv_desc desc = problem(0, 3, ptx_dims2(100, 50), 16, 3);
    desc.layout = PTX_NHWC;
    for (int i = 0; i < COUNT_OF(passes); i++) {
        desc.pass = passes[i];
        assert_right_every_way(*state, &desc, CHECK_SMALL_INTEGERS);
    }
}

static void assert_exact_in_every_thin_config(ptx_handle *handle, ptx_conv_desc desc)
{
    desc.pass = PTX_CONV_WEIGHT_GRADIENT;
    desc.dtype = PTX_F16;
    desc.flags = PTX_CONV_SPECIALIZE;
    desc.engine = "wgrad_thin";
    for (desc.layout = PTX_NCHW; desc.layout <= PTX_NHWC; desc.layout++) {
        desc.config = -1;
        int configs = count_candidates(ptx_handle_target(handle), &desc);
        if (!configs && ptx_handle_target(handle)->sm < 80)
            skip();
        assert_true(configs > 1);
        for (desc.config = 0; desc.config < configs; desc.config++)
            assert_right(handle, &desc, CHECK_SMALL_INTEGERS);
    }
}

/* Its rows have a fourth channel and an eighth tap, which are no weights. */
static void a_stem_that_is_read_in_pixel_pairs_writes_only_its_weights(void **state)
{
    ptx_conv_desc desc = same_problem(1, 3, ptx_dims2(28, 30), 12, 7);
    desc.stride = ptx_dims_all(2);
    assert_exact_in_every_thin_config(*state, desc);
}

static void an_odd_group_out_is_bundled_with_no_other(void **state)
{
    ptx_conv_desc desc = same_problem(2, 20, ptx_dims2(14, 14), 20, 3);
    desc.groups = 5;
    assert_exact_in_every_thin_config(*state, desc);
}

static void without_workspace_a_cluster_shares_the_pixels(void **state)
{
    if (ptx_handle_target(*state)->sm != 90)
        skip();
    ptx_conv_desc desc = same_problem(3, 4, ptx_dims2(31, 33), 6, 3);
    desc.pass = PTX_CONV_WEIGHT_GRADIENT;
    desc.workspace_limit = 0;
    desc.engine = "wgrad_mma";
    ptx_plan *plan;
    assert_ok(ptx_conv_plan(*state, &desc, &plan));
    assert_true(kernel_of(plan, 0).launch->cluster > 1);
    ptx_plan_destroy(plan);
    assert_right(*state, &desc, CHECK_SMALL_INTEGERS);
}

static void no_candidate_is_estimated_to_take_no_time(void **state)
{
    ptx_conv_desc desc = same_problem(8, 32, ptx_dims2(40, 40), 32, 3);
    ptx_candidate candidates[256];
    int count;
    desc.pass = PTX_CONV_WEIGHT_GRADIENT;
    assert_ok(ptx_conv_candidates(ptx_handle_target(*state), &desc, candidates, sizeof *candidates,
                                  COUNT_OF(candidates), &count));
    assert_in_range(count, 1, COUNT_OF(candidates));
    for (int i = 0; i < count; i++)
        assert_true(candidates[i].estimate_us > 1);
}

/* Planning alone: the tensors have 2^40 elements, or the filter has. */
static void the_largest_problems_have_a_plan_without_workspace(void **state)
{
    ptx_conv_desc descs[] = {same_problem(1 << 10, 1, ptx_dims2(1 << 15, 1 << 15), 1, 3),
                             problem(1, 1 << 20, ptx_dims1(1), 1 << 20, 1)};
    for (int i = 0; i < COUNT_OF(descs) * COUNT_OF(passes); i++) {
        ptx_conv_desc desc = descs[i / COUNT_OF(passes)];
        desc.pass = passes[i % COUNT_OF(passes)];
        desc.workspace_limit = 0;
        ptx_plan *plan;
        assert_ok(ptx_conv_plan(*state, &desc, &plan));
        assert_int_equal(info_of(plan).workspace_bytes, 0);
        ptx_plan_destroy(plan);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        device_test(long_sums_of_dense_weights_keep_their_accuracy),
        device_test(long_sums_of_depthwise_weights_keep_their_accuracy),
        device_test(long_sums_of_biases_keep_their_accuracy),
        device_test(an_empty_batch_gives_zeros),
        device_test(a_stem_that_is_read_in_pixel_pairs_writes_only_its_weights),
        device_test(an_odd_group_out_is_bundled_with_no_other),
        device_test(without_workspace_a_cluster_shares_the_pixels),
        device_test(no_candidate_is_estimated_to_take_no_time),
        device_test(the_largest_problems_have_a_plan_without_workspace),
    };
    return run_shard(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
