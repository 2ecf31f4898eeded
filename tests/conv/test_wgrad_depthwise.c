/* The edges of the depthwise weight gradients' patches, tiles, pieces and parts. On two SMs, every
 * block walks and most gradients have parts. */
#include "conv/values.h"

#include <math.h>

static ptx_conv_desc depthwise(int64_t batch, int64_t channels, ptx_dims in, int64_t taps)
{
    ptx_conv_desc desc = same_problem(batch, channels, in, channels, taps);
    desc.groups = channels;
    desc.pass = PTX_CONV_WEIGHT_GRADIENT;
    desc.dtype = PTX_F16;
    desc.out_dtype = PTX_F32;
    desc.flags = PTX_CONV_SPECIALIZE;
    return desc;
}

static void assert_engine_right(ptx_handle *handle, const char *engine, ptx_layout layout,
                                ptx_conv_desc desc)
{
    desc.engine = engine;
    desc.layout = layout;
    assert_extremes_right(handle, desc, 2);
}

static void assert_planes_right(ptx_handle *handle, ptx_layout layout, ptx_conv_desc desc)
{
    if (ptx_handle_target(handle)->sm < 80)
        skip();
    assert_engine_right(handle, "wgrad_diagonal", layout, desc);
    assert_engine_right(handle, "wgrad_tiled", layout, desc);
}

static void assert_all_right(ptx_handle *handle, ptx_conv_desc desc)
{
    assert_engine_right(handle, "wgrad_window", PTX_NHWC, desc);
    assert_planes_right(handle, PTX_NHWC, desc);
    assert_planes_right(handle, PTX_NCHW, desc);
}

static void planes_may_end_on_either_side_of_a_patch(void **state)
{
    for (int size = 15; size <= 17; size++) {
        ptx_conv_desc desc = depthwise(3, 4, ptx_dims2(size, size), 3);
        assert_all_right(*state, desc);
        desc.flags = 0;
        assert_all_right(*state, desc);
    }
}

static void patches_may_end_on_either_side_of_a_product(void **state)
{
    for (int batch = 15; batch <= 17; batch++)
        assert_planes_right(*state, PTX_NCHW, depthwise(batch, 2, ptx_dims2(4, 7), 3));
}

static void channels_may_end_on_either_side_of_a_tile(void **state)
{
    for (int channels = 30; channels <= 34; channels += 2)
        assert_all_right(*state, depthwise(2, channels, ptx_dims2(4, 8), 3));
}

/* Warps transpose 8 channels of 8 pixels at a time, and mostly several such matrices at once. */
static void a_tile_may_hold_an_odd_number_of_matrices(void **state)
{
    assert_planes_right(*state, PTX_NHWC, depthwise(1, 8, ptx_dims2(7, 7), 3));
}

/* Eight columns under 9 taps fill a block of the product, and under 17 its folded half. */
static void taps_may_end_on_either_side_of_a_block(void **state)
{
    static const int widths[] = {8, 9, 10, 17, 18};
    for (int i = 0; i < COUNT_OF(widths); i++) {
        ptx_conv_desc desc = depthwise(2, 1, ptx_dims2(8, 32), 1);
        desc.filter = ptx_dims2(2 + i % 2, widths[i]);
        assert_planes_right(*state, PTX_NCHW, desc);
    }
}

static void the_last_piece_of_a_filter_may_be_short(void **state)
{
    assert_planes_right(*state, PTX_NCHW, depthwise(1, 2, ptx_dims2(8, 16), 31));
    assert_planes_right(*state, PTX_NHWC, depthwise(1, 8, ptx_dims2(4, 8), 19));
    assert_planes_right(*state, PTX_NCHW, depthwise(1, 1, ptx_dims1(130), 501));
    assert_planes_right(*state, PTX_NHWC, depthwise(1, 8, ptx_dims3(3, 4, 8), 3));
}

static void a_tile_may_start_within_a_group(void **state)
{
    for (int multiplier = 2; multiplier <= 3; multiplier++) {
        ptx_conv_desc desc = depthwise(2, 12, ptx_dims2(4, 8), 3);
        desc.out_channels *= multiplier;
        assert_all_right(*state, desc);
    }
}

static void strides_and_dilations_pick_their_diagonals(void **state)
{
    ptx_conv_desc desc = depthwise(2, 2, ptx_dims2(18, 40), 3);
    desc.stride = ptx_dims2(2, 3);
    desc.dilation = ptx_dims2(3, 2);
    assert_all_right(*state, desc);
}

static void no_sum_outgrows_its_limit_for_want_of_workspace(void **state)
{
    static const char *const engines[] = {"wgrad_window", "wgrad_tiled", "wgrad_diagonal"};
    (void)state;
    ptx_target target = target_of(90);
    for (int i = 0; i < COUNT_OF(engines); i++) {
        ptx_conv_desc desc = depthwise(512, 64, ptx_dims2(256, 256), 3);
        ptx_plan *plan;
        desc.layout = PTX_NHWC;
        desc.engine = engines[i];
        desc.workspace_limit = 1 << 20;
        assert_ok(ptx_conv_plan_for(&target, &desc, &plan));
        assert_in_range(info_of(plan).workspace_bytes, 1, desc.workspace_limit);
        ptx_plan_destroy(plan);
        desc.workspace_limit = 0;
        assert_int_equal(ptx_conv_plan_for(&target, &desc, &plan), PTX_ERROR_UNSUPPORTED);
    }
}

static double nan_in_the_last_pixel(struct at at)
{
    return at.h == 16 && at.w == 16 ? NAN : 1;
}

static double nan_in_the_last_tap(struct at at)
{
    return at.h == 2 && at.w == 2 ? NAN : 15 * 15;
}

static void a_strict_nan_reaches_only_the_taps_that_see_it(void **state)
{
    ptx_conv_desc desc = depthwise(1, 4, ptx_dims2(17, 17), 3);
    desc.pad_lo = desc.pad_hi = ptx_dims_all(0);
    desc.out_dtype = PTX_NO_TYPE;
    desc.flags = PTX_CONV_STRICT;
    assert_values_every_way(*state, &desc,
                            (struct values){nan_in_the_last_pixel, one, nan_in_the_last_tap});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(planes_may_end_on_either_side_of_a_patch),
        device_test(patches_may_end_on_either_side_of_a_product),
        device_test(channels_may_end_on_either_side_of_a_tile),
        device_test(a_tile_may_hold_an_odd_number_of_matrices),
        device_test(taps_may_end_on_either_side_of_a_block),
        device_test(the_last_piece_of_a_filter_may_be_short),
        device_test(a_tile_may_start_within_a_group),
        device_test(strides_and_dilations_pick_their_diagonals),
        cmocka_unit_test(no_sum_outgrows_its_limit_for_want_of_workspace),
        device_test(a_strict_nan_reaches_only_the_taps_that_see_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
