/* Scales, residuals and activations, where the random sweep is unlikely to look. */
#include "check/element.h"
#include "conv/values.h"

#include <math.h>

enum { FUSED = PTX_CONV_SCALE | PTX_CONV_BIAS | PTX_CONV_RESIDUAL, POINTS = 256 };

/* ---- Activations ---- */

static double probe(struct at at)
{
    static const double odd[] = {NAN, INFINITY, -INFINITY, 0, 3, -3, 6, 100, -100, 6e4, -6e4, 1e-3};
    int64_t i = 2 * at.w + at.c;
    return i < COUNT_OF(odd) ? odd[i] : (double)(i - POINTS) / 25;
}

/* One rounding of the result, and the slack that numerics.md states in proportion to the input. */
static bool is_close(ptx_type type, double x, double got, double want)
{
    static const double rounding[] = {
        [PTX_F16] = 0x1p-11, [PTX_BF16] = 0x1p-8, [PTX_F32] = 0x1p-24, [PTX_F64] = 0x1p-53};
    static const double slack[] = {
        [PTX_F16] = 2e-5, [PTX_BF16] = 3e-4, [PTX_F32] = 4e-7, [PTX_F64] = 1e-15};
    if (!isfinite(want))
        return got == want || (isnan(got) && isnan(want));
    return fabs(got - want) <= rounding[type] * fabs(want) + slack[type] * fabs(x);
}

static void assert_activates(ptx_handle *handle, const ptx_conv_desc *desc)
{
    ptx_plan *plan;
    double host[2 * POINTS];
    assert_ok(ptx_conv_plan(handle, desc, &plan));
    struct operands o = operands_create(handle, desc, 0);
    tensor_write(&o.x, probe);
    tensor_write(&o.w, one);
    assert_ok(ptx_plan_run(plan, &o.buffers, NULL));
    assert_ok(ptx_device_download(handle, host, o.buffers.y, o.y.buffer.bytes, NULL));
    for (int i = 0; i < 2 * POINTS; i++) {
        double x = check_round(desc->dtype, probe((struct at){.c = i % 2, .w = i / 2}));
        double got = check_load(desc->dtype, host, i), want = check_activation(desc, x);
        if (!is_close(desc->dtype, x, got, want))
            fail_msg("%s(%g) in %s is %.17g, not %.17g", ptx_activation_name((int)desc->activation),
                     x, ptx_type_name(desc->dtype), got, want);
    }
    operands_destroy(&o);
    ptx_plan_destroy(plan);
}

/* The general engine rounds one value at a time, and the tiled one several. */
static void activations_are_accurate_and_keep_nan_and_infinity(void **state)
{
    (void)state;
    ptx_conv_desc desc = problem(1, 2, ptx_dims1(POINTS), 2, 1);
    desc.groups = 2;
    desc.layout = PTX_NHWC;
    for (int sm = 70; sm <= 80; sm += 10) {
        ptx_handle *handle = test_handle_for(sm);
        for (desc.dtype = PTX_F16; handle && desc.dtype <= PTX_F64; desc.dtype++)
            for (desc.activation = 1; ptx_activation_name((int)desc.activation); desc.activation++)
                for (int tiled = 0; tiled < 2; tiled++) {
                    desc.engine = tiled ? "depthwise_tiled" : "general";
                    assert_activates(handle, &desc);
                }
        ptx_handle_destroy(handle);
    }
}

/* ---- A residual that is y ---- */

static ptx_conv_desc fused(ptx_conv_desc desc, const char *engine, ptx_layout layout)
{
    desc.flags |= FUSED;
    desc.activation = PTX_ACT_RELU;
    desc.dtype = PTX_BF16;
    desc.engine = engine;
    desc.layout = layout;
    return desc;
}

/* One SM takes every tile, so their channels change and their chunks outnumber the buffers. */
static void a_persistent_block_renews_its_terms_and_residual(void **state)
{
    (void)state;
    ptx_conv_desc desc = problem(1, 16, ptx_dims2(10, 15), 328, 1);
    assert_right_on_hopper(fused(desc, "pointwise_wgmma", PTX_NHWC), 1, CHECK_SMALL_INTEGERS);
}

static void planes_take_a_residual_by_tma(void **state)
{
    (void)state;
    ptx_conv_desc desc = problem(2, 16, ptx_dims2(13, 40), 24, 1);
    assert_right_on_hopper(fused(desc, "pointwise_patch", PTX_NCHW), 1, CHECK_SMALL_INTEGERS);
}

static void chunks_that_overlap_add_the_residual_once(void **state)
{
    (void)state;
    ptx_conv_desc desc = same_problem(1, 8, ptx_dims2(14, 14), 24, 3);
    assert_right_on_hopper(fused(desc, "patch_wgmma", PTX_NCHW), 1, CHECK_SMALL_INTEGERS);
    assert_right_on_hopper(fused(desc, "patch_wgmma", PTX_NHWC), 1, CHECK_SMALL_INTEGERS);
}

static void the_pieces_of_a_long_filter_keep_the_residual(void **state)
{
    ptx_conv_desc desc =
        fused(problem(1, 1, ptx_dims1(33100), 2, 33001), "fft_depthwise", PTX_NCHW);
    desc.dtype = PTX_F32;
    assert_right(*state, &desc, CHECK_NORMAL);
}

static void chunks_of_images_and_of_pixels_keep_their_places(void **state)
{
    static const uint64_t limits[] = {4000, 15000};
    for (int i = 0; i < 2 * COUNT_OF(limits); i++) {
        ptx_conv_desc desc = fused(same_problem(5, 8, ptx_dims2(6, 7), 8, 3), "im2col", i % 2);
        desc.epilogue = check_custom_epilogue;
        desc.workspace_limit = limits[i / 2];
        assert_right(*state, &desc, CHECK_SMALL_INTEGERS);
    }
}

static void the_check_notices_another_activation(void **state)
{
    ptx_conv_desc desc = fused(problem(2, 8, ptx_dims1(40), 8, 3), NULL, PTX_NCHW);
    struct check_fixture *fixture;
    struct check_result result;
    ptx_plan *plan;
    desc.activation = PTX_ACT_GELU;
    assert_ok(conv_fixture_create(*state, &desc, NULL, &fixture));
    desc.activation = PTX_ACT_SILU;
    assert_ok(ptx_conv_plan(*state, &desc, &plan));
    assert_ok(check_plan(fixture, plan, &result));
    assert_false(result.passed);
    ptx_plan_destroy(plan);
    check_fixture_destroy(fixture);
}

/* ---- Bad input ---- */

/* The assignments to `d`, a valid descriptor, make it invalid. */
#define assert_refused(part, ...)                                                                  \
    do {                                                                                           \
        ptx_conv_desc d = problem(2, 8, ptx_dims1(9), 8, 3);                                       \
        __VA_ARGS__;                                                                               \
        assert_fails(ptx_conv_output_size(&d, &(ptx_dims){0}), PTX_ERROR_INVALID, part);           \
    } while (0)

static void an_impossible_epilogue_is_refused_by_name(void **state)
{
    (void)state;
    const ptx_strides of_channels = {3, {0, 1, 0}};
    assert_refused("activation is 8", d.activation = 8);
    assert_refused("negative_slope is inf", d.activation = PTX_ACT_LEAKY_RELU,
                   d.negative_slope = INFINITY);
    assert_refused("bias_dtype is f16", d.bias_dtype = PTX_F16);
    assert_refused("PTX_CONV_RESIDUAL_LAST is given, but", d.flags = PTX_CONV_RESIDUAL_LAST);
    assert_refused("residual_strides is given, but", d.residual_strides = of_channels);
    assert_refused("residual_strides has count 4", d.flags = PTX_CONV_RESIDUAL,
                   d.residual_strides.count = 4);
    for (uint32_t pass = PTX_CONV_WEIGHT_GRADIENT; pass <= PTX_CONV_BIAS_GRADIENT; pass++) {
        assert_refused("cannot have PTX_CONV_SCALE", d.pass = pass, d.flags = PTX_CONV_SCALE);
        assert_refused("cannot have PTX_CONV_BIAS", d.pass = pass, d.flags = PTX_CONV_BIAS);
        assert_refused("cannot have an activation", d.pass = pass, d.activation = PTX_ACT_RELU);
        assert_refused("cannot have an epilogue", d.pass = pass,
                       d.epilogue = check_custom_epilogue);
        assert_refused("cannot have residual_strides", d.pass = pass, d.flags = PTX_CONV_RESIDUAL,
                       d.residual_strides = of_channels);
    }
}

static void buffers_must_match_the_epilogue(void **state)
{
    ptx_conv_desc desc = problem(2, 8, ptx_dims1(9), 8, 3);
    desc.flags = PTX_CONV_RESIDUAL;
    desc.residual_strides = (ptx_strides){3, {0, 1, 0}};
    desc.epilogue = check_custom_epilogue;
    desc.workspace_limit = 0;
    ptx_plan *plan;
    assert_ok(ptx_conv_plan(*state, &desc, &plan));
    struct operands o = operands_create(*state, &desc, 0);
    const char *memory = o.buffers.x;
    assert_fails(ptx_plan_run(plan, &o.buffers, NULL), PTX_ERROR_INVALID, "residual is a null");
    o.buffers.residual = memory + 4;
    assert_fails(ptx_plan_run(plan, &o.buffers, NULL), PTX_ERROR_INVALID, "aligned to 16 bytes");
    o.buffers.residual = o.buffers.y;
    assert_fails(ptx_plan_run(plan, &o.buffers, NULL), PTX_ERROR_INVALID, "extra[0] is a null");
    o.buffers.extra[0] = memory + 2;
    assert_fails(ptx_plan_run(plan, &o.buffers, NULL), PTX_ERROR_INVALID, "aligned to 4 bytes");
    o.buffers.extra[0] = memory;
    assert_fails(ptx_plan_run(plan, &o.buffers, NULL), PTX_ERROR_INVALID, "the residual is y, but");
    o.buffers.residual = o.buffers.scale = memory;
    assert_fails(ptx_plan_run(plan, &o.buffers, NULL), PTX_ERROR_INVALID, "a scale is given, but");
    operands_destroy(&o);
    ptx_plan_destroy(plan);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(activations_are_accurate_and_keep_nan_and_infinity),
        cmocka_unit_test(a_persistent_block_renews_its_terms_and_residual),
        cmocka_unit_test(planes_take_a_residual_by_tma),
        cmocka_unit_test(chunks_that_overlap_add_the_residual_once),
        device_test(the_pieces_of_a_long_filter_keep_the_residual),
        device_test(chunks_of_images_and_of_pixels_keep_their_places),
        device_test(the_check_notices_another_activation),
        cmocka_unit_test(an_impossible_epilogue_is_refused_by_name),
        device_test(buffers_must_match_the_epilogue),
    };
    return run_shard(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
