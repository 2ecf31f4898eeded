/* The cooperative kernel at the edges of its tiles, and im2col at the edges of its chunks. */
#include "conv/problems.h"

static ptx_conv_desc on_engine(ptx_conv_desc desc, const char *engine, ptx_type type,
                               ptx_layout layout)
{
    desc.engine = engine;
    desc.dtype = type;
    desc.layout = layout;
    desc.flags |= PTX_CONV_BIAS;
    return desc;
}

/* Takes every `apart`th config from `first`; the GPU, which compiles slowly, only the first. */
static void assert_configs_exact(ptx_handle *handle, ptx_conv_desc desc, int first, int apart)
{
    int count = count_candidates(ptx_handle_target(handle), &desc);
    assert_true(count > 0);
    for (desc.config = first % count; desc.config < count;
         desc.config += test_on_gpu() ? count : apart)
        assert_right(handle, &desc, CHECK_SMALL_INTEGERS);
}

/* Tiles are powers of two, so each size here is one below, at, or one above a whole number. */
static void walk_tile_edges(int sm, const char *engine, ptx_type type)
{
    enum { PIXELS = 256, OUTPUTS = 64, INPUTS = 64, EVERY = 6 };
    ptx_handle *handle = test_handle_for(sm);
    if (!handle)
        skip();
    for (int i = 0; i < 6; i++) {
        int off = i % 3 - 1;
        ptx_conv_desc desc =
            same_problem(1, INPUTS + off, ptx_dims1(PIXELS - off), OUTPUTS + off, i % 2 ? 3 : 1);
        assert_configs_exact(handle, on_engine(desc, engine, type, i < 3 ? PTX_NCHW : PTX_NHWC), i,
                             EVERY);
    }
    ptx_handle_destroy(handle);
}

static void tile_edges_are_exact_with_asynchronous_copies(void **state)
{
    (void)state;
    walk_tile_edges(80, "implicit_mma", PTX_BF16);
    walk_tile_edges(80, "implicit_mma", PTX_TF32);
}

static void tile_edges_are_exact_in_split_precision(void **state)
{
    (void)state;
    walk_tile_edges(80, "implicit_mma", PTX_F32);
}

static void split_precision_holds_the_f32_bound_on_long_sums(void **state)
{
    if (ptx_handle_target(*state)->sm < 80)
        skip();
    ptx_conv_desc desc = problem(1, 20000, ptx_dims1(16), 16, 1);
    desc = on_engine(desc, "pointwise_mma", PTX_F32, PTX_NHWC);
    assert_right(*state, &desc, CHECK_NORMAL);
}

/* The simulator cannot show a fault of the assembler, so the GPU runs every config. */
static void every_f64_config_on_tensor_cores_is_exact(void **state)
{
    if (ptx_handle_target(*state)->sm < 90)
        skip();
    ptx_conv_desc desc = problem(1, 160, ptx_dims1(32), 32, 1);
    desc = on_engine(desc, "pointwise_mma", PTX_F64, PTX_NHWC);
    for (int count = count_candidates(ptx_handle_target(*state), &desc); ++desc.config < count;)
        assert_right(*state, &desc, CHECK_SMALL_INTEGERS);
    assert_true(desc.config > 0);
}

static void strict_rules_out_split_precision(void **state)
{
    (void)state;
    ptx_target target = target_of(90);
    ptx_conv_desc desc = problem(1, 64, ptx_dims1(64), 64, 1);
    desc.engine = "pointwise_mma";
    desc.flags = PTX_CONV_STRICT;
    ptx_plan *plan;
    assert_fails(ptx_conv_plan_for(&target, &desc, &plan), PTX_ERROR_UNSUPPORTED, "strict");
}

static void tile_edges_are_exact_with_copies_through_registers(void **state)
{
    (void)state;
    walk_tile_edges(75, "implicit_mma", PTX_F16);
}

static void tile_edges_are_exact_without_tensor_cores(void **state)
{
    (void)state;
    walk_tile_edges(70, "implicit_fma", PTX_F16);
    walk_tile_edges(80, "implicit_fma", PTX_F32);
}

/* From a reduction that a ring holds whole to one that goes round it. */
static void every_number_of_steps_is_exact(void **state)
{
    for (int inputs = 8; inputs <= 48; inputs += 8) {
        ptx_conv_desc desc = problem(1, inputs, ptx_dims1(24), 8, 1);
        assert_configs_exact(*state, on_engine(desc, "pointwise_fma", PTX_F32, PTX_NHWC), 0, 3);
    }
}

/* The bounds of such a window need more than 32 bits. */
static void a_large_padded_window_in_three_axes_is_exact(void **state)
{
    ptx_conv_desc desc = same_problem(1, 1, ptx_dims3(3, 4, 5), 8, 17);
    assert_configs_exact(*state, on_engine(desc, "implicit_fma", PTX_F32, PTX_NCHW), 0, 8);
}

/* 5 images of 35 pixels, each with 2 groups of 27 terms that unfold to 32. */
enum { IMAGES = 5, IMAGE_PIXELS = 35, LINE_BYTES = 2 * 32 * 2, FILTER_BYTES = 16 * 32 * 2 };

static ptx_conv_desc im2col_within(uint64_t limit, ptx_layout layout)
{
    ptx_conv_desc desc = same_problem(IMAGES, 6, ptx_dims2(5, 7), 16, 3);
    desc.groups = 2;
    desc.workspace_limit = limit;
    return on_engine(desc, "im2col", PTX_F16, layout);
}

static void assert_chunks(ptx_handle *handle, int lines, int64_t repeats, int kernels)
{
    for (int layout = PTX_NCHW; layout <= PTX_NHWC; layout++) {
        ptx_conv_desc desc = im2col_within(FILTER_BYTES + lines * LINE_BYTES, layout);
        ptx_plan *plan;
        assert_ok(ptx_conv_plan(handle, &desc, &plan));
        assert_true(info_of(plan).workspace_bytes <= desc.workspace_limit);
        assert_int_equal(info_of(plan).kernel_count, kernels);
        assert_int_equal(kernel_of(plan, 1).repeat, repeats);
        ptx_plan_destroy(plan);
        assert_right(handle, &desc, CHECK_SMALL_INTEGERS);
    }
}

static void im2col_takes_one_chunk_if_it_fits(void **state)
{
    assert_chunks(*state, IMAGES * IMAGE_PIXELS, 1, 3);
}

static void im2col_takes_whole_images_and_then_the_rest(void **state)
{
    assert_chunks(*state, 2 * IMAGE_PIXELS, 2, 5);
    assert_chunks(*state, IMAGE_PIXELS, IMAGES, 3);
}

static void im2col_cuts_images_that_do_not_fit(void **state)
{
    assert_chunks(*state, 3 * IMAGES, IMAGE_PIXELS / 3, 5);
    assert_chunks(*state, IMAGES, IMAGE_PIXELS, 3);
}

static void im2col_says_when_the_workspace_is_too_small(void **state)
{
    ptx_conv_desc desc = im2col_within(FILTER_BYTES + IMAGES * LINE_BYTES - 1, PTX_NCHW);
    ptx_plan *plan;
    assert_fails(ptx_conv_plan(*state, &desc, &plan), PTX_ERROR_UNSUPPORTED, "needs workspace");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tile_edges_are_exact_with_asynchronous_copies),
        cmocka_unit_test(tile_edges_are_exact_in_split_precision),
        device_test(split_precision_holds_the_f32_bound_on_long_sums),
        device_test(every_f64_config_on_tensor_cores_is_exact),
        cmocka_unit_test(strict_rules_out_split_precision),
        cmocka_unit_test(tile_edges_are_exact_with_copies_through_registers),
        cmocka_unit_test(tile_edges_are_exact_without_tensor_cores),
        device_test(every_number_of_steps_is_exact),
        device_test(a_large_padded_window_in_three_axes_is_exact),
        device_test(im2col_takes_one_chunk_if_it_fits),
        device_test(im2col_takes_whole_images_and_then_the_rest),
        device_test(im2col_cuts_images_that_do_not_fit),
        device_test(im2col_says_when_the_workspace_is_too_small),
    };
    return run_shard(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
