/* Winograd at the edges of its tiles, of its chunks, and of its accuracy. */
#include "conv/problems.h"

static ptx_conv_desc by_winograd(ptx_conv_desc desc, ptx_type type, ptx_layout layout)
{
    desc.engine = "winograd";
    desc.dtype = type;
    desc.layout = layout;
    desc.flags |= PTX_CONV_BIAS;
    return desc;
}

static void assert_form_right(ptx_handle *handle, ptx_conv_desc desc, const char *form)
{
    desc.config = config_described(ptx_handle_target(handle), desc, form);
    assert_true(desc.config >= 0);
    assert_right(handle, &desc, CHECK_NORMAL);
}

static void every_form_is_right_with_each_remainder_of_a_tile(void **state)
{
    static const struct {
        const char *name;
        int taps, outputs;
        ptx_type type;
    } forms[] = {
        {"F(2x2,3x3)", 3, 2, PTX_F32}, {"F(4x4,3x3)", 3, 4, PTX_F32}, {"F(2x2,5x5)", 5, 2, PTX_F32},
        {"F(4x4,5x5)", 5, 4, PTX_F32}, {"F(4x4,3x3)", 3, 4, PTX_F64}, {"F(6x6,3x3)", 3, 6, PTX_F32},
    };
    for (int i = 0; i < COUNT_OF(forms); i++)
        for (int more = 0; more < forms[i].outputs; more++) {
            ptx_dims in = ptx_dims2(forms[i].outputs + more, 2 * forms[i].outputs - more);
            ptx_conv_desc desc = same_problem(2, 4, in, 8, forms[i].taps);
            desc = by_winograd(desc, forms[i].type, (i + more) % 2 ? PTX_NHWC : PTX_NCHW);
            assert_form_right(*state, desc, forms[i].name);
        }
}

/* Rows of 12 are loaded as vectors, which each padding cuts differently. */
static void any_padding_is_as_explicit_zeros(void **state)
{
    for (int pad = -1; pad <= 4; pad++) {
        ptx_conv_desc desc = problem(1, 8, ptx_dims2(9, 12), 8, 3);
        desc.pad_lo = ptx_dims2(3 - pad, pad);
        desc.pad_hi = ptx_dims2(pad, 2 - pad);
        assert_form_right(*state, by_winograd(desc, PTX_F32, PTX_NCHW), "F(4x4,3x3)");
    }
}

/* In F(2x2,3x3): 3 images of 3x3 tiles, with 16 points and 2 groups. */
enum { TILES = 27, FILTER_BYTES = 16 * 8 * 4 * 4, TILE_BYTES = 16 * (8 + 8) * 4, SLACK = 512 };

static ptx_conv_desc within(int tiles, ptx_layout layout)
{
    ptx_conv_desc desc = same_problem(3, 8, ptx_dims2(5, 6), 8, 3);
    desc.groups = 2;
    desc.workspace_limit = FILTER_BYTES + SLACK + (uint64_t)tiles * TILE_BYTES;
    return by_winograd(desc, PTX_F32, layout);
}

static void assert_chunks(ptx_handle *handle, int tiles, int64_t repeats)
{
    for (int layout = PTX_NCHW; layout <= PTX_NHWC; layout++) {
        ptx_conv_desc desc = within(tiles, layout);
        desc.config = config_described(ptx_handle_target(handle), desc, "F(2x2");
        assert_true(desc.config >= 0);
        ptx_plan *plan;
        assert_ok(ptx_conv_plan(handle, &desc, &plan));
        assert_true(info_of(plan).workspace_bytes <= desc.workspace_limit);
        assert_int_equal(kernel_of(plan, 0).repeat, 1);
        assert_int_equal(kernel_of(plan, 1).repeat, repeats);
        ptx_plan_destroy(plan);
        assert_right(handle, &desc, CHECK_NORMAL);
    }
}

static void chunks_may_end_inside_an_image_or_past_the_last(void **state)
{
    assert_chunks(*state, TILES + 1, 1);
    assert_chunks(*state, 16, 2);
    assert_chunks(*state, 4, 7);
    assert_chunks(*state, 1, TILES);
}

static void with_no_limit_the_workspace_is_at_most_the_tensors(void **state)
{
    (void)state;
    ptx_target target = target_of(90);
    ptx_conv_desc desc = same_problem(32, 256, ptx_dims2(56, 56), 256, 3);
    desc = by_winograd(desc, PTX_F32, PTX_NHWC);
    for (int configs = count_candidates(&target, &desc); ++desc.config < configs;) {
        ptx_plan *plan;
        assert_ok(ptx_conv_plan_for(&target, &desc, &plan));
        assert_true((double)info_of(plan).workspace_bytes <= info_of(plan).least_bytes);
        ptx_plan_destroy(plan);
    }
    assert_true(desc.config > 0);
}

static void a_large_tile_holds_the_bound_until_it_gives_way(void **state)
{
    const ptx_target *target = ptx_handle_target(*state);
    ptx_conv_desc desc = by_winograd(problem(1, 240, ptx_dims2(12, 12), 8, 5), PTX_F32, PTX_NHWC);
    assert_form_right(*state, desc, "F(4x4,5x5)");
    desc.in_channels = 256;
    assert_int_equal(config_described(target, desc, "F(4x4,5x5)"), -1);
    assert_form_right(*state, desc, "F(2x2,5x5)");
}

/* The first output sees one pixel, and its tile many. */
static void outputs_that_see_mostly_padding_hold_the_bound(void **state)
{
    ptx_conv_desc desc = by_winograd(problem(16, 72, ptx_dims2(8, 8), 16, 3), PTX_F32, PTX_NHWC);
    desc.pad_lo = ptx_dims_all(2);
    desc.pad_hi = ptx_dims_all(-7);
    for (int configs = count_candidates(ptx_handle_target(*state), &desc); ++desc.config < configs;)
        assert_right(*state, &desc, CHECK_NORMAL);
    assert_true(desc.config > 0);
}

static void a_refusal_says_why(void **state)
{
    (void)state;
    const ptx_conv_desc fine = same_problem(1, 8, ptx_dims2(9, 9), 8, 3);
    ptx_conv_desc half = fine, strict = fine, strided = fine, dilated = fine, deep = fine;
    half.dtype = PTX_F16;
    strict.flags = PTX_CONV_STRICT;
    strided.stride = dilated.dilation = ptx_dims_all(2);
    deep.in_channels = 100000;
    assert_algorithm_refuses(PTX_CONV_WINOGRAD, half, "f32 or f64");
    assert_algorithm_refuses(PTX_CONV_WINOGRAD, strict, "strict");
    assert_algorithm_refuses(PTX_CONV_WINOGRAD, strided, "stride 1");
    assert_algorithm_refuses(PTX_CONV_WINOGRAD, dilated, "dilation 1");
    assert_algorithm_refuses(PTX_CONV_WINOGRAD, deep, "error bound");
    assert_algorithm_refuses(PTX_CONV_WINOGRAD, same_problem(1, 8, ptx_dims2(9, 9), 8, 7),
                             "at most 5x5");
    assert_algorithm_refuses(PTX_CONV_WINOGRAD, within(0, PTX_NCHW), "workspace");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        device_test(every_form_is_right_with_each_remainder_of_a_tile),
        device_test(any_padding_is_as_explicit_zeros),
        device_test(chunks_may_end_inside_an_image_or_past_the_last),
        cmocka_unit_test(with_no_limit_the_workspace_is_at_most_the_tensors),
        device_test(a_large_tile_holds_the_bound_until_it_gives_way),
        device_test(outputs_that_see_mostly_padding_hold_the_bound),
        cmocka_unit_test(a_refusal_says_why),
    };
    return run_shard(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
