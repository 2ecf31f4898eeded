/* Data gradients and transposed convolutions: the cases that a random sweep seldom draws. */
#include "conv/problems.h"

static ptx_conv_desc gradient_of(ptx_conv_desc desc, int64_t stride)
{
    desc.pass = PTX_CONV_DATA_GRADIENT;
    desc.stride = ptx_dims_all(stride);
    return desc;
}

static ptx_conv_desc transposed(ptx_conv_desc desc, int64_t stride, int64_t output_padding)
{
    desc.flags |= PTX_CONV_TRANSPOSED | PTX_CONV_BIAS;
    desc.stride = ptx_dims_all(stride);
    desc.output_padding = ptx_dims_all(output_padding);
    return desc;
}

static void assert_exact(void **state, ptx_conv_desc desc)
{
    assert_right_every_way(*state, &desc, CHECK_SMALL_INTEGERS);
}

static void assert_refused(ptx_conv_desc desc, const char *part)
{
    ptx_dims out;
    assert_fails(ptx_conv_output_size(&desc, &out), PTX_ERROR_INVALID, part);
}

static void odd_channels_cause_no_misaligned_access(void **state)
{
    ptx_dims in = test_on_gpu() ? ptx_dims2(32, 48) : ptx_dims2(4, 6);
    ptx_conv_desc desc = gradient_of(same_problem(1, 90, in, 45, 2), 2);
    desc.dtype = PTX_F16;
    desc.layout = PTX_NHWC;
    assert_exact(state, desc);
}

/* No window covers the last three of 1603 inputs. */
static void inputs_past_the_last_window_get_zeros(void **state)
{
    assert_exact(state, gradient_of(problem(1, 2, ptx_dims1(1603), 2, 4), 4));
}

static void inputs_between_the_windows_get_zeros(void **state)
{
    ptx_conv_desc shortcut = gradient_of(problem(2, 8, ptx_dims2(7, 8), 16, 1), 2);
    ptx_conv_desc dilated = gradient_of(same_problem(1, 4, ptx_dims2(11, 12), 4, 3), 4);
    dilated.dilation = ptx_dims2(2, 3);
    for (uint32_t layout = PTX_NCHW; layout <= PTX_NHWC; layout++) {
        shortcut.layout = dilated.layout = layout;
        assert_exact(state, shortcut);
        assert_exact(state, dilated);
    }
}

static void windows_side_by_side_share_a_launch_and_a_bias(void **state)
{
    ptx_conv_desc desc = transposed(problem(2, 16, ptx_dims2(3, 5), 24, 2), 2, 0);
    desc.flags |= PTX_CONV_SCALE | PTX_CONV_RESIDUAL;
    desc.dtype = PTX_F16;
    desc.layout = PTX_NHWC;
    assert_exact(state, desc);
    ptx_plan *plan;
    desc.engine = "general";
    assert_ok(ptx_conv_plan(*state, &desc, &plan));
    assert_int_equal(info_of(plan).kernel_count, 1 + 2);
    ptx_plan_destroy(plan);
}

static void a_stride_may_have_hundreds_of_phases(void **state)
{
    assert_exact(state, gradient_of(problem(1, 3, ptx_dims2(33, 32), 8, 16), 16));
}

static void a_filter_longer_than_the_output_costs_only_its_outputs(void **state)
{
    ptx_conv_desc desc = gradient_of(problem(1, 2, ptx_dims2(41, 13), 2, 1), 2);
    desc.filter = ptx_dims2(36, 4);
    desc.dilation = ptx_dims2(1, 3);
    assert_exact(state, desc);
    ptx_target target = target_of(90);
    ptx_candidate first;
    int count;
    desc = gradient_of(problem(2, 32, ptx_dims3(192, 192, 192), 1, 192), 1);
    assert_ok(ptx_conv_candidates(&target, &desc, &first, sizeof first, 1, &count));
    assert_true(first.estimate_us < 1e6);
}

static void positions_may_need_64_bits(void **state)
{
    ptx_conv_desc desc = gradient_of(problem(1, 2, ptx_dims1(40), 2, 3), 1000000007);
    desc.dilation = ptx_dims_all(1000000009);
    desc.pad_lo = desc.pad_hi = ptx_dims_all(2000000000);
    assert_exact(state, desc);
}

static void a_grouped_filter_needs_no_workspace(void **state)
{
    ptx_conv_desc desc = gradient_of(same_problem(2, 6, ptx_dims2(5, 6), 9, 3), 2);
    desc.groups = 3;
    desc.workspace_limit = 0;
    assert_exact(state, desc);
}

/* With no workspace, there is no copy to read. */
static void wgmma_reads_a_filter_with_channels_last_where_it_lies(void **state)
{
    (void)state;
    static const char *const engines[] = {"implicit_wgmma", "patch_wgmma", "pointwise_patch"};
    for (int i = 0; i < COUNT_OF(engines); i++) {
        int taps = i < 2 ? 3 : 1, stride = i ? 1 : 2;
        ptx_conv_desc desc = gradient_of(same_problem(1, 136, ptx_dims2(5, 8), 24, taps), stride);
        desc.dtype = PTX_BF16;
        desc.layout = taps > 1 ? PTX_NHWC : PTX_NCHW;
        desc.engine = engines[i];
        desc.workspace_limit = 0;
        assert_right_on_hopper(desc, 2, CHECK_SMALL_INTEGERS);
    }
}

static void padding_modes_fold_back_onto_the_input(void **state)
{
    for (uint32_t mode = PTX_PAD_REFLECT; mode <= PTX_PAD_CIRCULAR; mode++) {
        ptx_conv_desc desc = gradient_of(same_problem(1, 4, ptx_dims2(3, 9), 4, 5), 1);
        desc.pad_mode = mode;
        assert_exact(state, desc);
    }
}

static void output_padding_adds_outputs_that_hold_the_bias(void **state)
{
    ptx_conv_desc desc = transposed(problem(2, 8, ptx_dims2(4, 5), 8, 3), 3, 2);
    ptx_dims out;
    assert_ok(ptx_conv_output_size(&desc, &out));
    assert_int_equal(out.at[0], 14);
    assert_int_equal(out.at[1], 17);
    assert_exact(state, desc);
}

static void a_turned_filter_can_be_prepared_once(void **state)
{
    (void)state;
    ptx_target target = target_of(90);
    ptx_conv_desc desc = transposed(same_problem(8, 64, ptx_dims2(32, 32), 64, 3), 2, 1);
    ptx_plan *plan;
    assert_ok(ptx_conv_plan_for(&target, &desc, &plan));
    assert_true(info_of(plan).prepared_bytes >= sizeof(float) * 64 * 64 * 9);
    ptx_plan_destroy(plan);
}

static void impossible_transpositions_are_refused_by_name(void **state)
{
    (void)state;
    ptx_conv_desc plain = problem(1, 2, ptx_dims1(4), 2, 3), desc = transposed(plain, 2, 2);
    assert_refused(desc, "output_padding is 2 along w");
    desc = transposed(plain, 2, 0);
    desc.pad_lo = ptx_dims_all(9);
    assert_refused(desc, "the output's size is 0");
    desc = transposed(plain, 2, 0);
    desc.pad_mode = PTX_PAD_REFLECT;
    assert_refused(desc, "pad_mode is reflect");
    plain.output_padding = ptx_dims_all(1);
    assert_refused(plain, "not PTX_CONV_TRANSPOSED");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        device_test(odd_channels_cause_no_misaligned_access),
        device_test(inputs_past_the_last_window_get_zeros),
        device_test(inputs_between_the_windows_get_zeros),
        device_test(windows_side_by_side_share_a_launch_and_a_bias),
        device_test(a_stride_may_have_hundreds_of_phases),
        device_test(a_filter_longer_than_the_output_costs_only_its_outputs),
        device_test(positions_may_need_64_bits),
        device_test(a_grouped_filter_needs_no_workspace),
        cmocka_unit_test(wgmma_reads_a_filter_with_channels_last_where_it_lies),
        device_test(padding_modes_fold_back_onto_the_input),
        device_test(output_padding_adds_outputs_that_hold_the_bias),
        cmocka_unit_test(a_turned_filter_can_be_prepared_once),
        cmocka_unit_test(impossible_transpositions_are_refused_by_name),
    };
    return run_shard(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
