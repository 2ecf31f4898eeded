/* Reflected, replicated and circular padding, where the sweep seldom goes. */
#include "conv/values.h"

static const ptx_pad_mode modes[] = {PTX_PAD_REFLECT, PTX_PAD_REPLICATE, PTX_PAD_CIRCULAR};

static double column_number(struct at at)
{
    return (double)(at.w + 1);
}

static double reflected(struct at at)
{
    return ((const double[]){3, 2, 1, 2, 3, 2, 1})[at.w];
}

static double replicated(struct at at)
{
    return ((const double[]){1, 1, 1, 2, 3, 3, 3})[at.w];
}

static double wrapped(struct at at)
{
    return ((const double[]){2, 3, 1, 2, 3, 1, 2})[at.w];
}

static void each_mode_pads_as_the_header_shows(void **state)
{
    element_fn *const padded[] = {reflected, replicated, wrapped};
    ptx_conv_desc desc = problem(1, 8, ptx_dims1(3), 8, 1);
    desc.groups = 8;
    desc.pad_lo = desc.pad_hi = ptx_dims1(2);
    for (int i = 0; i < COUNT_OF(modes); i++) {
        desc.pad_mode = modes[i];
        assert_values_every_way(*state, &desc, (struct values){column_number, one, padded[i]});
    }
}

static void padding_may_be_as_wide_as_its_mode_allows(void **state)
{
    enum { HEIGHT = 3, WIDTH = 4 };
    ptx_conv_desc desc = problem(2, 8, ptx_dims2(HEIGHT, WIDTH), 8, 3);
    desc.groups = 8;
    for (int i = 0; i < COUNT_OF(modes); i++) {
        int more = modes[i] == PTX_PAD_REFLECT ? -1 : modes[i] == PTX_PAD_CIRCULAR ? 0 : 3;
        desc.pad_mode = modes[i];
        desc.pad_lo = desc.pad_hi = ptx_dims2(HEIGHT + more, WIDTH + more);
        assert_right_every_way(*state, &desc, CHECK_SMALL_INTEGERS);
    }
}

/* Channels first, the patch kernel loads columns in pairs, unless reflection would part them. */
static void pairs_of_columns_find_their_padding(void **state)
{
    ptx_conv_desc desc = problem(1, 8, ptx_dims2(4, 6), 8, 3);
    desc.dtype = PTX_F16;
    desc.engine = "patch_wgmma";
    if (ptx_handle_target(*state)->sm != 90)
        skip();
    for (int i = 0; i < 3 * COUNT_OF(modes); i++) {
        desc.pad_mode = modes[i / 3];
        desc.pad_lo = desc.pad_hi = ptx_dims2(1, 1 + i % 3);
        assert_right(*state, &desc, CHECK_SMALL_INTEGERS);
    }
}

/* Such planes share their kernels with even ones, whose windows never reach the padding. */
static void odd_planes_alone_may_reach_their_padding(void **state)
{
    for (int side = 3; side <= 15; side += 4) {
        ptx_conv_desc desc = problem(4, 8, ptx_dims2(side, side), 8, 2);
        desc.groups = 8;
        desc.dtype = PTX_F16;
        desc.stride = ptx_dims_all(2);
        desc.pad_hi = ptx_dims_all(1);
        desc.pad_mode = PTX_PAD_REFLECT;
        assert_right(*state, &desc, CHECK_SMALL_INTEGERS);
        desc.engine = "depthwise_tiled";
        assert_right(*state, &desc, CHECK_SMALL_INTEGERS);
    }
}

static ptx_conv_desc strided_layer(int64_t side)
{
    ptx_conv_desc desc = same_problem(1, 8, ptx_dims2(side, side), 8, 3);
    desc.stride = ptx_dims_all(2);
    desc.dtype = PTX_F16;
    desc.layout = PTX_NHWC;
    desc.pad_mode = PTX_PAD_REFLECT;
    desc.engine = "implicit_wgmma";
    return desc;
}

static void borders_are_mended_at_both_ends(void **state)
{
    ptx_conv_desc desc = strided_layer(9);
    desc.flags = PTX_CONV_BIAS;
    if (ptx_handle_target(*state)->sm != 90)
        skip();
    for (int i = 0; i < COUNT_OF(modes); i++) {
        desc.pad_mode = modes[i];
        assert_right(*state, &desc, CHECK_SMALL_INTEGERS);
    }
}

static void borders_of_other_sizes_share_their_kernels(void **state)
{
    ptx_target target = target_of(90);
    ptx_conv_desc smaller = strided_layer(33), larger = strided_layer(37);
    ptx_plan *plans[2];
    (void)state;
    assert_ok(ptx_conv_plan_for(&target, &smaller, &plans[0]));
    assert_ok(ptx_conv_plan_for(&target, &larger, &plans[1]));
    assert_int_equal(info_of(plans[0]).kernel_count, 5);
    assert_int_equal(info_of(plans[0]).workspace_bytes, 0);
    for (int i = 1; i < 5; i++)
        assert_string_equal(kernel_of(plans[0], i).name, kernel_of(plans[1], i).name);
    ptx_plan_destroy(plans[0]);
    ptx_plan_destroy(plans[1]);
}

static void planning_ends_however_thick_a_border_is(void **state)
{
    (void)state;
    ptx_target target = target_of(90);
    ptx_conv_desc desc = problem(2, 64, ptx_dims1(1 << 16), 64, 3);
    desc.dtype = PTX_F16;
    desc.layout = PTX_NHWC;
    desc.pad_mode = PTX_PAD_REPLICATE;
    desc.engine = "implicit_wgmma";
    for (int pad = 1; pad <= 1024; pad *= 2) {
        ptx_plan *plan;
        desc.pad_lo = ptx_dims1(pad);
        assert_ok(ptx_conv_plan_for(&target, &desc, &plan));
        assert_int_equal(info_of(plan).kernel_count, 2);
        ptx_plan_destroy(plan);
    }
}

/* Such a stride takes the padded input's coordinates past 32 bits. */
static void far_padding_is_taken_from_the_right_end(void **state)
{
    ptx_conv_desc desc = problem(1, 2, ptx_dims1(5), 2, 2);
    desc.pad_mode = PTX_PAD_REPLICATE;
    desc.pad_lo = ptx_dims1(2);
    desc.pad_hi = ptx_dims1(INT32_MAX);
    desc.stride = ptx_dims1(INT32_MAX);
    desc.dilation = ptx_dims1(5);
    assert_right(*state, &desc, CHECK_SMALL_INTEGERS);
}

static void a_mode_that_no_window_meets_rules_no_engine_out(void **state)
{
    ptx_target target = target_of(90);
    ptx_conv_desc desc = problem(1, 32, ptx_dims2(8, 8), 32, 3);
    ptx_plan *plan;
    (void)state;
    desc.layout = PTX_NHWC;
    desc.pad_mode = PTX_PAD_CIRCULAR;
    desc.engine = "implicit_split";
    assert_true(count_candidates(&target, &desc) > 0);
    desc.pad_hi = ptx_dims_all(1);
    assert_fails(ptx_conv_plan_for(&target, &desc, &plan), PTX_ERROR_UNSUPPORTED,
                 "padding with zeros");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        device_test(each_mode_pads_as_the_header_shows),
        device_test(padding_may_be_as_wide_as_its_mode_allows),
        device_test(pairs_of_columns_find_their_padding),
        device_test(odd_planes_alone_may_reach_their_padding),
        device_test(borders_are_mended_at_both_ends),
        cmocka_unit_test(borders_of_other_sizes_share_their_kernels),
        cmocka_unit_test(planning_ends_however_thick_a_border_is),
        device_test(far_padding_is_taken_from_the_right_end),
        cmocka_unit_test(a_mode_that_no_window_meets_rules_no_engine_out),
    };
    return run_shard(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
