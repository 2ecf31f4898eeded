/* Which algorithm a plan takes, and how many kernels a layer's sizes share. */
#include "conv/draw.h"

enum { ALGORITHMS = PTX_CONV_FFT, MOST_KERNELS = 8, SIZES = 1000 };

static ptx_conv_desc wide_layer(int64_t taps, ptx_type dtype)
{
    ptx_conv_desc desc = same_problem(32, 256, ptx_dims2(56, 56), 256, taps);
    desc.dtype = dtype;
    return desc;
}

static ptx_conv_desc tiny_layer(ptx_layout layout)
{
    ptx_conv_desc desc = same_problem(1, 4, ptx_dims2(8, 8), 4, 3);
    desc.layout = layout;
    return desc;
}

static const char *selected(int sm, ptx_conv_desc desc)
{
    ptx_target target = target_of(sm);
    ptx_plan *plan;
    assert_ok(ptx_conv_plan_for(&target, &desc, &plan));
    const char *algorithm = info_of(plan).algorithm;
    ptx_plan_destroy(plan);
    return algorithm;
}

static void large_f32_3x3_takes_winograd(void **state)
{
    (void)state;
    assert_string_equal(selected(80, wide_layer(3, PTX_F32)), "winograd");
    assert_string_equal(selected(80, wide_layer(3, PTX_F16)), "implicit_gemm");
}

static void f32_from_7x7_takes_fft(void **state)
{
    (void)state;
    assert_string_equal(selected(80, wide_layer(7, PTX_F32)), "fft");
    assert_string_equal(selected(80, wide_layer(7, PTX_F64)), "fft");
}

static void a_small_layer_goes_by_its_layout_and_gpu(void **state)
{
    (void)state;
    assert_string_equal(selected(80, tiny_layer(PTX_NHWC)), "implicit_gemm");
    assert_string_equal(selected(80, tiny_layer(PTX_NCHW)), "im2col_gemm");
    assert_string_equal(selected(75, tiny_layer(PTX_NHWC)), "im2col_gemm");
    assert_string_equal(selected(75, tiny_layer(PTX_NCHW)), "im2col_gemm");
}

static void pointwise_and_depthwise_are_direct(void **state)
{
    (void)state;
    assert_string_equal(selected(86, wide_layer(1, PTX_F16)), "direct");
    ptx_conv_desc depthwise = wide_layer(7, PTX_F32);
    depthwise.groups = 256;
    assert_string_equal(selected(86, depthwise), "direct");
}

static void a_rule_without_an_engine_passes_to_the_next(void **state)
{
    (void)state;
    ptx_conv_desc desc = wide_layer(3, PTX_F32);
    desc.flags = PTX_CONV_STRICT;
    assert_string_equal(selected(80, desc), "im2col_gemm");
    desc.workspace_limit = 0;
    assert_string_equal(selected(80, desc), "implicit_gemm");
}

static bool can_force(const ptx_target *target, ptx_conv_desc desc, uint32_t algorithm)
{
    desc.algorithm = algorithm;
    return count_candidates(target, &desc) > 0;
}

static void assert_lists_each_once(int sm, ptx_conv_desc desc)
{
    ptx_target target = target_of(sm);
    uint32_t algorithms[ALGORITHMS];
    int count, times[ALGORITHMS + 1] = {0};
    assert_ok(ptx_conv_algorithms(&target, &desc, algorithms, ALGORITHMS, &count));
    assert_in_range(count, 1, ALGORITHMS);
    assert_string_equal(ptx_conv_algorithm_name((int)algorithms[0]), selected(sm, desc));
    for (int i = 0; i < count; i++)
        times[algorithms[i]]++;
    for (uint32_t algorithm = 1; algorithm <= ALGORITHMS; algorithm++)
        assert_int_equal(times[algorithm], can_force(&target, desc, algorithm));
}

static void the_algorithms_that_apply_start_with_the_selected_one(void **state)
{
    (void)state;
    for (int sm = 80; sm <= 90; sm += 10) {
        assert_lists_each_once(sm, wide_layer(3, PTX_F32));
        assert_lists_each_once(sm, wide_layer(1, PTX_BF16));
        assert_lists_each_once(sm, tiny_layer(PTX_NCHW));
    }
}

static void assert_same_kernels(const ptx_plan *one, const ptx_plan *other)
{
    assert_int_equal(info_of(one).kernel_count, info_of(other).kernel_count);
    for (int i = 0; i < info_of(one).kernel_count; i++)
        assert_string_equal(kernel_of(one, i).name, kernel_of(other, i).name);
}

static uint64_t count_compiles(ptx_conv_desc desc, int64_t shortest, int64_t longest)
{
    ptx_handle *handle = test_handle_for(90);
    if (!handle)
        skip();
    struct dice dice = dice_for(0, "sizes", 0);
    for (int i = 0; i < SIZES; i++) {
        ptx_plan *plan;
        desc.in.at[0] = roll(&dice, shortest, longest);
        desc.in.at[1] = roll(&dice, shortest, longest);
        assert_ok(ptx_conv_plan(handle, &desc, &plan));
        ptx_plan_destroy(plan);
    }
    ptx_handle_info info;
    assert_ok(ptx_handle_get_info(handle, &info, sizeof info));
    ptx_handle_destroy(handle);
    return info.cache_misses;
}

static void a_thousand_sizes_share_a_few_kernels(void **state)
{
    (void)state;
    ptx_conv_desc desc = same_problem(8, 128, ptx_dims2(1, 1), 128, 3);
    desc.dtype = PTX_F16;
    for (desc.groups = 1; desc.groups <= 128; desc.groups *= 128)
        for (desc.layout = PTX_NCHW; desc.layout <= PTX_NHWC; desc.layout++)
            assert_in_range(count_compiles(desc, 65, 640), 1, MOST_KERNELS);
}

/* What a handle has remembered from other sizes, or the same, must not show. */
static void a_handle_plans_as_its_target_does(void **state)
{
    ptx_handle *handle = *state;
    ptx_conv_desc desc = same_problem(2, 16, ptx_dims2(1, 1), 16, 3);
    desc.dtype = PTX_F16;
    static const int sides[] = {200, 150, 112, 84, 63, 47, 35, 26, 19, 14, 10, 7, 5, 19, 7, 84};
    for (int i = 0; i < COUNT_OF(sides); i++) {
        ptx_plan *remembering, *fresh;
        desc.in = ptx_dims2(sides[i] + 3, sides[i]);
        assert_ok(ptx_conv_plan(handle, &desc, &remembering));
        assert_ok(ptx_conv_plan_for(ptx_handle_target(handle), &desc, &fresh));
        assert_same_kernels(remembering, fresh);
        ptx_plan_destroy(remembering);
        ptx_plan_destroy(fresh);
    }
}

/* A shared kernel is chosen on other sizes, whose rows must be no easier to load. */
static void shared_kernels_take_reversed_and_broadcast_rows(void **state)
{
    for (int64_t taps = 1; taps <= 3; taps += 2)
        for (int64_t step = -1; step <= 0; step++) {
            ptx_conv_desc desc = same_problem(1, 16, ptx_dims2(4, 40), 64, taps);
            desc.dtype = PTX_F16;
            desc.x_strides = (ptx_strides){4, {2560, 160, 40, step}};
            assert_right_every_way(*state, &desc, CHECK_SMALL_INTEGERS);
        }
}

static void assert_every_config_right(ptx_handle *handle, ptx_conv_desc desc, const char *engine)
{
    if (ptx_handle_target(handle)->sm != 90)
        skip();
    desc.engine = engine;
    int count = count_candidates(ptx_handle_target(handle), &desc);
    assert_true(count > 0);
    for (desc.config = 0; desc.config < count; desc.config++)
        assert_right(handle, &desc, CHECK_SMALL_INTEGERS);
}

/* Single pixels of those other sizes would have their channels side by side. */
static void shared_kernels_take_one_pixel_with_spaced_channels(void **state)
{
    ptx_conv_desc desc = same_problem(2, 24, ptx_dims2(1, 1), 4, 3);
    desc.dtype = PTX_F16;
    desc.x_strides = (ptx_strides){4, {216, 9, 1, 1}};
    assert_every_config_right(*state, desc, "patch_wgmma");
}

/* The other sizes follow the output's gradient, and so have several rows. */
static void shared_kernels_take_a_gradient_of_one_row(void **state)
{
    ptx_conv_desc desc = problem(64, 8, ptx_dims2(1, 40), 8, 3);
    desc.pass = PTX_CONV_DATA_GRADIENT;
    desc.pad_lo = desc.pad_hi = ptx_dims2(3, 1);
    desc.dtype = PTX_F16;
    desc.layout = PTX_NHWC;
    assert_every_config_right(*state, desc, "thin_matrix");
}

/* With the other sizes, channels would lie further apart than pixels, and tiles be turned. */
static void shared_kernels_take_an_output_with_its_axes_in_any_order(void **state)
{
    ptx_conv_desc desc = problem(1, 45, ptx_dims2(20, 17), 120, 1);
    desc.groups = 3;
    desc.stride = ptx_dims_all(2);
    desc.dtype = PTX_F64;
    desc.y_strides = (ptx_strides){4, {1, 20, 2, 2400}};
    assert_every_config_right(*state, desc, "implicit_fma");
}

/* TMA stores whole units of 16 bytes. */
static void a_plane_that_ends_inside_16_bytes_is_not_overrun(void **state)
{
    ptx_conv_desc desc = problem(2, 16, ptx_dims2(1, 1023), 8, 1);
    desc.dtype = PTX_BF16;
    desc.y_strides = (ptx_strides){4, {8192, 1024, 1024, 1}};
    assert_every_config_right(*state, desc, "pointwise_patch");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(large_f32_3x3_takes_winograd),
        cmocka_unit_test(f32_from_7x7_takes_fft),
        cmocka_unit_test(a_small_layer_goes_by_its_layout_and_gpu),
        cmocka_unit_test(pointwise_and_depthwise_are_direct),
        cmocka_unit_test(a_rule_without_an_engine_passes_to_the_next),
        cmocka_unit_test(the_algorithms_that_apply_start_with_the_selected_one),
        device_test(a_thousand_sizes_share_a_few_kernels),
        device_test(a_handle_plans_as_its_target_does),
        device_test(shared_kernels_take_reversed_and_broadcast_rows),
        device_test(shared_kernels_take_one_pixel_with_spaced_channels),
        device_test(shared_kernels_take_a_gradient_of_one_row),
        device_test(shared_kernels_take_an_output_with_its_axes_in_any_order),
        device_test(a_plane_that_ends_inside_16_bytes_is_not_overrun),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
