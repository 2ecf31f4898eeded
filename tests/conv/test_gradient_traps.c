/* The kinds of problem in test_traps.c, on every engine of the data and weight gradients. */
#include "conv/values.h"

#include <math.h>

static const ptx_conv_pass passes[] = {PTX_CONV_DATA_GRADIENT, PTX_CONV_WEIGHT_GRADIENT};

/* Each engine runs once, and they take the size modes in turn. */
static void assert_exact(void **state, ptx_conv_desc desc)
{
    for (int pass = 0; pass < COUNT_OF(passes); pass++) {
        desc.pass = passes[pass];
        struct ways ways = ways_of(*state, &desc);
        for (int i = 0; i + 1 < ways.count; i += 2)
            assert_right(*state, &ways.at[i + i / 2 % 2], CHECK_SMALL_INTEGERS);
    }
}

static void assert_exact_dense_and_depthwise(void **state, ptx_conv_desc desc)
{
    assert_exact(state, desc);
    desc.groups = desc.in_channels = desc.out_channels = 8;
    assert_exact(state, desc);
}

static void assert_values(void **state, ptx_conv_pass pass, ptx_conv_desc desc,
                          struct values values)
{
    desc.pass = pass;
    assert_values_every_way(*state, &desc, values);
}

static void long_signals_and_large_batches_are_not_limited_by_the_grid(void **state)
{
    if (!test_on_gpu())
        skip();
    assert_exact(state, same_problem(1, 1, ptx_dims1(176000), 32, 7));
    assert_exact_dense_and_depthwise(state, same_problem(70000, 8, ptx_dims2(1, 1), 8, 3));
}

static void offset_pointers_work_when_declared(void **state)
{
    ptx_conv_desc desc = same_problem(2, 8, ptx_dims2(9, 9), 8, 3);
    desc.dtype = PTX_F16;
    desc.alignment = 2;
    assert_exact_dense_and_depthwise(state, desc);
}

static void a_ragged_reduction_takes_in_no_nan(void **state)
{
    ptx_conv_desc desc = problem(1, 3, ptx_dims2(28, 28), 32, 14);
    desc.stride = ptx_dims_all(14);
    desc.dtype = PTX_F16;
    assert_exact(state, desc);
}

static void unequal_padding_acts_as_zeros(void **state)
{
    ptx_conv_desc desc = problem(1, 3, ptx_dims2(8, 8), 4, 3);
    desc.stride = ptx_dims_all(2);
    desc.pad_lo = ptx_dims2(0, 1);
    desc.pad_hi = ptx_dims2(1, 0);
    assert_exact_dense_and_depthwise(state, desc);
}

static void negative_padding_crops(void **state)
{
    ptx_conv_desc desc = problem(1, 8, ptx_dims2(15, 6), 8, 1);
    desc.pad_lo = ptx_dims2(0, -5);
    desc.pad_hi = ptx_dims2(0, 1);
    desc.layout = PTX_NHWC;
    assert_exact_dense_and_depthwise(state, desc);
}

static void assert_dilated(void **state, ptx_dims in, int64_t dilation)
{
    assert_exact(state, dilated_problem(in, dilation));
}

static void dilation_beyond_the_corners_of_tma_works(void **state)
{
    assert_dilated(state, test_on_gpu() ? ptx_dims2(40, 300) : ptx_dims2(1, 140), 130);
    assert_dilated(state, ptx_dims3(18, 1, test_on_gpu() ? 19 : 2), 17);
}

static void a_channel_multiplier_keeps_its_groups_apart(void **state)
{
    ptx_conv_desc desc = problem(2, 2, ptx_dims2(8, 8), 32, 3);
    desc.groups = 2;
    assert_exact(state, desc);
}

static double four_thousand_and_ninety_six(struct at at)
{
    return 4096 * one(at);
}

static void half_precision_sums_over_pixels_do_not_stall(void **state)
{
    struct values values = {one, one, four_thousand_and_ninety_six};
    ptx_conv_desc desc = problem(1, 2, ptx_dims2(64, 64), 2, 1);
    desc.dtype = PTX_F16;
    desc.groups = 2;
    assert_values(state, PTX_CONV_WEIGHT_GRADIENT, desc, values);
}

static double infinite(struct at at)
{
    return INFINITY * one(at);
}

/* The phases have unequal numbers of taps, and a zero that made up for one would give NaN. */
static void strict_sums_of_infinity_are_infinite(void **state)
{
    ptx_conv_desc desc = problem(1, 8, ptx_dims2(7, 7), 8, 3);
    desc.stride = ptx_dims_all(2);
    desc.flags = PTX_CONV_STRICT;
    for (int i = 0; i < 2 * COUNT_OF(passes); i++) {
        desc.groups = i % 2 ? 8 : 1;
        assert_values(state, passes[i / 2], desc, (struct values){infinite, one, infinite});
    }
}

static double nan_in_channel_5(struct at at)
{
    return at.c == 5 && at.h == 1 && at.w == 2 ? NAN : 0;
}

static double window_of_nan(struct at at)
{
    return at.c / 4 == 1 && at.h >= 2 && at.h <= 4 && at.w >= 4 && at.w <= 6 ? NAN : 0;
}

static void a_strict_nan_goes_back_to_its_window_alone(void **state)
{
    ptx_conv_desc desc = problem(1, 16, ptx_dims2(7, 9), 16, 3);
    desc.stride = ptx_dims_all(2);
    desc.flags = PTX_CONV_STRICT;
    desc.groups = 4;
    assert_values(state, PTX_CONV_DATA_GRADIENT, desc,
                  (struct values){nan_in_channel_5, one, window_of_nan});
}

static void f32_is_never_silently_tf32(void **state)
{
    ptx_conv_desc desc = problem(8, 64, ptx_dims2(test_on_gpu() ? 16 : 1, 16), 128, 1);
    for (int i = 0; i < 2 * COUNT_OF(passes); i++) {
        desc.pass = passes[i / 2];
        desc.layout = i % 2 ? PTX_NHWC : PTX_NCHW;
        assert_right(*state, &desc, CHECK_NORMAL);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        device_test(long_signals_and_large_batches_are_not_limited_by_the_grid),
        device_test(offset_pointers_work_when_declared),
        device_test(a_ragged_reduction_takes_in_no_nan),
        device_test(unequal_padding_acts_as_zeros),
        device_test(negative_padding_crops),
        device_test(dilation_beyond_the_corners_of_tma_works),
        device_test(a_channel_multiplier_keeps_its_groups_apart),
        device_test(half_precision_sums_over_pixels_do_not_stall),
        device_test(strict_sums_of_infinity_are_infinite),
        device_test(a_strict_nan_goes_back_to_its_window_alone),
        device_test(f32_is_never_silently_tf32),
    };
    return run_shard(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
