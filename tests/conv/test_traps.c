/* Small problems of the kinds that convolution libraries have got wrong, on every engine. Where a
 * tuned engine would refuse the problem as stated, a sibling with other channels follows it. */
#include "conv/values.h"

#include <math.h>

static ptx_conv_desc with_groups(ptx_conv_desc desc, int64_t groups, int64_t in_channels,
                                 int64_t out_channels)
{
    desc.groups = groups;
    desc.in_channels = in_channels;
    desc.out_channels = out_channels;
    return desc;
}

static void assert_exact(void **state, ptx_conv_desc desc)
{
    assert_right_every_way(*state, &desc, CHECK_SMALL_INTEGERS);
}

/* More blocks, whatever the tile, than the 65535 that a grid has along y or z. */
static void a_long_signal_is_not_limited_by_the_grid(void **state)
{
    ptx_conv_desc desc = same_problem(1, 1, ptx_dims1(176000), test_on_gpu() ? 32 : 1, 7);
    assert_exact(state, desc);
}

static void a_large_batch_is_not_limited_by_the_grid(void **state)
{
    if (!test_on_gpu())
        skip();
    assert_exact(state, with_groups(same_problem(70000, 8, ptx_dims2(1, 1), 8, 3), 8, 8, 8));
}

static void odd_channels_cause_no_misaligned_access(void **state)
{
    ptx_conv_desc desc = same_problem(1, 45, ptx_dims2(8, 12), 90, 2);
    desc.stride = ptx_dims_all(2);
    desc.dtype = PTX_F16;
    desc.layout = PTX_NHWC;
    assert_exact(state, desc);
}

/* The last chunk of the reduction lacks only its last channel, whatever the chunk's size. */
static void no_channel_past_the_last_is_read(void **state)
{
    ptx_conv_desc desc = same_problem(1, 127, ptx_dims2(6, 6), 8, 3);
    desc.dtype = PTX_F16;
    assert_exact(state, desc);
}

static void offset_pointers_work_when_declared(void **state)
{
    ptx_conv_desc desc = same_problem(2, 8, ptx_dims2(9, 9), 8, 3);
    desc.dtype = PTX_F16;
    desc.alignment = 2;
    assert_exact(state, desc);
    assert_exact(state, with_groups(desc, 8, 8, 8));
}

static double four_thousand_and_ninety_six(struct at at)
{
    return 4096 * one(at);
}

static void half_precision_sums_do_not_stall(void **state)
{
    struct values values = {one, one, four_thousand_and_ninety_six};
    ptx_conv_desc desc = with_groups(problem(1, 8, ptx_dims1(4096), 8, 4096), 8, 8, 8);
    desc.dtype = PTX_F16;
    assert_values_every_way(*state, &desc, values);
    desc = problem(1, 4096, ptx_dims1(8), 8, 1);
    desc.dtype = PTX_F16;
    assert_values_every_way(*state, &desc, values);
}

static void sums_of_over_16384_terms_keep_their_accuracy(void **state)
{
    ptx_conv_desc desc = problem(1, 2056, ptx_dims2(4, 6), 8, 3);
    assert_right_every_way(*state, &desc, CHECK_NORMAL);
    assert_exact(state, desc);
}

static void filters_of_over_16384_taps_keep_their_accuracy(void **state)
{
    ptx_conv_desc desc = with_groups(problem(1, 2, ptx_dims1(20015), 2, 20000), 2, 2, 2);
    assert_right_every_way(*state, &desc, CHECK_NORMAL);
}

static void a_ragged_reduction_takes_in_no_nan(void **state)
{
    ptx_conv_desc desc = problem(1, 3, ptx_dims2(28, 28), 32, 14);
    desc.stride = ptx_dims_all(14);
    desc.dtype = PTX_F16;
    assert_exact(state, desc);
    assert_exact(state, same_problem(1, 24, ptx_dims2(5, 5), 8, 3));
}

static void build_soil(ptx_builder *b, const void *user)
{
    const ptx_target *target = user;
    ptx_val i;
    ptx_for(b, &i, ptx_thread_id(b, 0), ptx_u32((uint32_t)target->shared_per_block / 4),
            ptx_block_size(b, 0));
    ptx_store(b, ptx_at(b, ptx_shared_dynamic(b, PTX_U32), i), ptx_u32(UINT32_MAX));
    ptx_end_for(b);
}

struct soiled_run {
    ptx_kernel *soil;
    ptx_launch launch;
    ptx_plan *plan;
};

static ptx_status run_after_soiling(const void *user, const ptx_buffers *buffers)
{
    const struct soiled_run *run = user;
    CHECK_TRY(ptx_kernel_launch(run->soil, &run->launch, NULL, 0, NULL));
    return ptx_plan_run(run->plan, buffers, NULL);
}

/* The simulator's shared memory starts poisoned anyway, so one block will do there. */
static void stale_shared_memory_leaks_no_nan(void **state)
{
    const ptx_target *target = ptx_handle_target(*state);
    struct soiled_run run = {.launch = ptx_launch_1d(test_on_gpu() ? target->sm_count : 1, 256)};
    run.launch.shared_bytes = (uint32_t)target->shared_per_block;
    assert_ok(ptx_kernel_get(*state, "soil", build_soil, target, &run.soil));
    ptx_conv_desc desc = with_groups(same_problem(1, 22, ptx_dims2(28, 28), 22, 7), 22, 22, 22);
    desc.dtype = PTX_F16;
    struct ways ways = ways_of(*state, &desc);
    for (const ptx_conv_desc *way = ways.at; way < ways.at + ways.count; way++) {
        struct check_fixture *fixture;
        struct check_result result;
        assert_ok(ptx_conv_plan(*state, way, &run.plan));
        assert_ok(conv_fixture_create(*state, way, NULL, &fixture));
        struct check_subject subject = {run_after_soiling, &run, info_of(run.plan).workspace_bytes};
        assert_ok(check_run(fixture, &subject, &result));
        if (!result.passed)
            fail_msg("%s: %s", way->engine, result.message);
        check_fixture_destroy(fixture);
        ptx_plan_destroy(run.plan);
    }
    ptx_kernel_release(run.soil);
}

/* Every config runs with run-time sizes on one of the two problems. */
static void assert_configs_exact(void **state, ptx_conv_desc desc, int first)
{
    struct ways ways = ways_of(*state, &desc);
    for (ptx_conv_desc *way = ways.at; way < ways.at + ways.count; way++) {
        int configs = count_candidates(ptx_handle_target(*state), way);
        if (way->flags & PTX_CONV_SPECIALIZE)
            continue;
        for (way->config = first; way->config < configs; way->config += 2)
            assert_right(*state, way, CHECK_SMALL_INTEGERS);
    }
}

static void every_config_drains_a_short_odd_pipeline(void **state)
{
    int64_t side = test_on_gpu() ? 64 : 4;
    assert_configs_exact(state, problem(1, 104, ptx_dims2(side, side), 208, 1), 0);
}

static void every_config_drains_a_long_odd_pipeline(void **state)
{
    ptx_dims in = test_on_gpu() ? ptx_dims2(64, 64) : ptx_dims2(2, 4);
    assert_configs_exact(state, problem(1, 440, in, test_on_gpu() ? 440 : 56, 1), 1);
}

static double infinite(struct at at)
{
    return INFINITY * one(at);
}

static void strict_sums_of_infinity_are_infinite(void **state)
{
    ptx_conv_desc desc = problem(1, 128, ptx_dims2(6, 6), test_on_gpu() ? 256 : 24, 3);
    desc.flags = PTX_CONV_STRICT;
    struct values values = {infinite, one, infinite};
    assert_values_every_way(*state, &desc, values);
    desc = with_groups(desc, 24, 24, 24);
    assert_values_every_way(*state, &desc, values);
}

/* The input has one NaN, in channel 5 of image 0 at (4, 6); filters are 3x3 ones. */
static double one_nan(struct at at)
{
    return at.n == 0 && at.c == 5 && at.h == 4 && at.w == 6 ? NAN : 1;
}

static double window_of_nan(struct at at, int64_t group_size)
{
    bool sees = at.n == 0 && at.c / group_size == 5 / group_size && at.h >= 2 && at.h <= 4 &&
                at.w >= 4 && at.w <= 6;
    return sees ? NAN : 9.0 * (double)group_size;
}

static double nan_in_a_group_of_4(struct at at)
{
    return window_of_nan(at, 4);
}

static double nan_in_a_group_of_8(struct at at)
{
    return window_of_nan(at, 8);
}

static double nan_in_one_channel(struct at at)
{
    return window_of_nan(at, 1);
}

static void a_strict_nan_stays_in_its_window(void **state)
{
    ptx_conv_desc desc = problem(2, 16, ptx_dims2(10, 16), 16, 3);
    desc.flags = PTX_CONV_STRICT;
    desc.groups = 4;
    assert_values_every_way(*state, &desc, (struct values){one_nan, one, nan_in_a_group_of_4});
    desc.groups = 2;
    assert_values_every_way(*state, &desc, (struct values){one_nan, one, nan_in_a_group_of_8});
    desc.groups = 16;
    assert_values_every_way(*state, &desc, (struct values){one_nan, one, nan_in_one_channel});
}

static void f32_is_never_silently_tf32(void **state)
{
    for (int batch = 1; batch <= 8; batch *= 8) {
        ptx_conv_desc desc = problem(batch, 64, ptx_dims2(test_on_gpu() ? 16 : 2, 16), 128, 1);
        assert_right(*state, &desc, CHECK_NORMAL);
        desc.layout = PTX_NHWC;
        assert_right(*state, &desc, CHECK_NORMAL);
    }
}

static void assert_unequal_padding(void **state, int64_t low, int64_t high)
{
    ptx_conv_desc desc = problem(1, 3, ptx_dims2(8, 8), 4, 3);
    desc.stride = ptx_dims_all(2);
    desc.pad_lo = ptx_dims_all(low);
    desc.pad_hi = ptx_dims_all(high);
    assert_exact(state, desc);
    assert_exact(state, with_groups(desc, 8, 8, 8));
}

static void padding_at_the_high_end_acts_as_zeros(void **state)
{
    assert_unequal_padding(state, 0, 1);
}

static void padding_at_the_low_end_acts_as_zeros(void **state)
{
    assert_unequal_padding(state, 1, 0);
}

static void padding_that_differs_by_axis_acts_as_zeros(void **state)
{
    ptx_conv_desc desc = problem(1, 16, ptx_dims2(9, 12), 16, 3);
    desc.pad_lo = ptx_dims2(0, 1);
    desc.pad_hi = ptx_dims2(2, 0);
    assert_exact(state, desc);
}

static double numbered(struct at at)
{
    return (double)(1 + at.c + 8 * at.w + 48 * at.h);
}

static double identity(struct at at)
{
    return at.n == at.c;
}

static double last_column_then_zeros(struct at at)
{
    return at.w ? 0 : numbered((struct at){.c = at.c, .h = at.h, .w = 5});
}

static void negative_padding_crops(void **state)
{
    ptx_conv_desc desc = problem(1, 8, ptx_dims2(15, 6), 8, 1);
    desc.pad_lo = ptx_dims2(0, -5);
    desc.pad_hi = ptx_dims2(0, 1);
    desc.layout = PTX_NHWC;
    struct values values = {numbered, identity, last_column_then_zeros};
    assert_values_every_way(*state, &desc, values);
    desc.groups = 8;
    values.w = one;
    assert_values_every_way(*state, &desc, values);
}

static void assert_dilated(void **state, ptx_dims in, int64_t dilation)
{
    assert_exact(state, dilated_problem(in, dilation));
}

static void dilation_beyond_the_corners_of_tma_works(void **state)
{
    assert_dilated(state, ptx_dims2(test_on_gpu() ? 40 : 2, 300), 130);
    assert_dilated(state, ptx_dims3(18, 2, 19), 17);
}

static double input_channel(struct at at)
{
    return (double)(at.c + 1);
}

static double nine_of_channel_over_16(struct at at)
{
    return 9 * input_channel((struct at){.c = at.c / 16});
}

static void with_a_multiplier_output_k_reads_input_k_over_16(void **state)
{
    ptx_conv_desc desc = with_groups(problem(2, 2, ptx_dims2(8, 8), 32, 3), 2, 2, 32);
    assert_values_every_way(*state, &desc,
                            (struct values){input_channel, one, nine_of_channel_over_16});
}

static void an_empty_batch_succeeds_and_launches_nothing(void **state)
{
    ptx_conv_desc desc = problem(0, 3, ptx_dims2(100, 50), 16, 3);
    desc.layout = PTX_NHWC;
    ptx_buffers no_buffers = ptx_buffers_defaults();
    struct ways ways = ways_of(*state, &desc);
    for (int i = 0; i < ways.count; i++) {
        ptx_plan *plan;
        assert_ok(ptx_conv_plan(*state, &ways.at[i], &plan));
        assert_int_equal(info_of(plan).kernel_count, 0);
        assert_ok(ptx_plan_run(plan, &no_buffers, NULL));
        ptx_plan_destroy(plan);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        device_test(a_long_signal_is_not_limited_by_the_grid),
        device_test(a_large_batch_is_not_limited_by_the_grid),
        device_test(odd_channels_cause_no_misaligned_access),
        device_test(no_channel_past_the_last_is_read),
        device_test(offset_pointers_work_when_declared),
        device_test(half_precision_sums_do_not_stall),
        device_test(sums_of_over_16384_terms_keep_their_accuracy),
        device_test(filters_of_over_16384_taps_keep_their_accuracy),
        device_test(a_ragged_reduction_takes_in_no_nan),
        device_test(stale_shared_memory_leaks_no_nan),
        device_test(every_config_drains_a_short_odd_pipeline),
        device_test(every_config_drains_a_long_odd_pipeline),
        device_test(strict_sums_of_infinity_are_infinite),
        device_test(a_strict_nan_stays_in_its_window),
        device_test(f32_is_never_silently_tf32),
        device_test(padding_at_the_high_end_acts_as_zeros),
        device_test(padding_at_the_low_end_acts_as_zeros),
        device_test(padding_that_differs_by_axis_acts_as_zeros),
        device_test(negative_padding_crops),
        device_test(dilation_beyond_the_corners_of_tma_works),
        device_test(with_a_multiplier_output_k_reads_input_k_over_16),
        device_test(an_empty_batch_succeeds_and_launches_nothing),
    };
    return run_shard(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
