/* What planning promises, and what it refuses. Nothing here runs a kernel. */
#include "resize/problems.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ptx_resize_desc photo(void)
{
    ptx_resize_desc desc =
        resize_problem(PTX_RESIZE_NEAREST, ptx_dims2(480, 640), ptx_dims2(960, 1280));
    desc.channels = 3;
    return desc;
}

static ptx_plan *plan_of(const ptx_resize_desc *desc)
{
    ptx_target target = target_of(90);
    ptx_plan *plan;
    assert_ok(ptx_resize_plan_for(&target, desc, &plan));
    return plan;
}

static void assert_refused(const ptx_resize_desc *desc, ptx_status status, const char *part)
{
    ptx_target target = target_of(90);
    ptx_plan *plan;
    assert_fails(ptx_resize_plan_for(&target, desc, &plan), status, part);
    assert_null(plan);
}

/* The photograph's descriptor, after these statements on `d`. */
#define assert_invalid(part, ...)                                                                  \
    do {                                                                                           \
        ptx_resize_desc d = photo();                                                               \
        __VA_ARGS__;                                                                               \
        assert_refused(&d, PTX_ERROR_INVALID, part);                                               \
    } while (0)

static void the_two_sides_must_agree_on_batch_and_channels(void **state)
{
    (void)state;
    assert_invalid("out_batch is 2 and batch is 1", d.out_batch = 2);
    assert_invalid("out_channels is 4 and channels is 3", d.out_channels = 4);
    ptx_resize_desc desc = photo();
    desc.out_batch = 1;
    desc.out_channels = 3;
    ptx_plan_destroy(plan_of(&desc));
}

static void bad_sizes_are_named(void **state)
{
    (void)state;
    assert_invalid("in has rank 4", d.in.rank = 4);
    assert_invalid("out has rank 1", d.out = ptx_dims1(5));
    assert_invalid("out is -2", d.out.at[1] = -2);
    assert_invalid("in has a size of 0", d.in.at[0] = 0);
    assert_invalid("neither a size", d.out.at[0] = -1);
    assert_invalid("scales has nan", d.scales[1] = NAN);
    assert_invalid("scales has -2", d.scales[0] = -2);
    assert_invalid("takes 480 only to 720", d.scales[0] = 1.5);
    assert_invalid("the output's size", d.out.at[0] = -1, d.scales[0] = 1e8);
    assert_invalid("the limit is 2^40", d.out = ptx_dims_all(1 << 20));
    assert_invalid("outputs overlap", d.y_strides = (ptx_strides){4, {1, 1, 1, 1}});
}

static void taps_past_2_to_the_31_are_refused(void **state)
{
    (void)state;
    ptx_resize_desc desc = resize_problem(PTX_RESIZE_LINEAR, ptx_dims1(INT32_MAX), ptx_dims1(9));
    desc.coordinates = PTX_RESIZE_ALIGN_CORNERS;
    ptx_plan_destroy(plan_of(&desc));
    desc.mode = PTX_RESIZE_CUBIC;
    assert_refused(&desc, PTX_ERROR_UNSUPPORTED, "the filter reaches 2147483648");
}

static void bad_settings_are_named(void **state)
{
    (void)state;
    assert_invalid("mode is 3", d.mode = 3);
    assert_invalid("coordinates is 5", d.coordinates = 5);
    assert_invalid("rounding is 4", d.rounding = 4);
    assert_invalid("pass is 2", d.pass = 2);
    assert_invalid("dtype is tf32", d.dtype = PTX_TF32);
    assert_invalid("unknown bits", d.flags = 8);
    assert_invalid("cubic_a is 1", d.mode = PTX_RESIZE_CUBIC, d.cubic_a = 1);
    assert_invalid("antialiasing", d.flags = PTX_RESIZE_ANTIALIAS);
    assert_invalid("PyTorch's", d.flags = PTX_RESIZE_TORCH_INDICES, d.rounding = PTX_RESIZE_CEIL);
    assert_invalid("the engines are: strip", d.engine = "none");
}

static void a_forced_engine_says_what_it_needs(void **state)
{
    (void)state;
    ptx_resize_desc desc = photo();
    desc.pass = PTX_RESIZE_GRADIENT;
    desc.engine = "strip";
    assert_refused(&desc, PTX_ERROR_UNSUPPORTED, "strip needs a forward pass");
}

static void an_empty_output_needs_no_kernel_and_no_buffers(void **state)
{
    ptx_resize_desc empty[] = {photo(), photo(), photo(), photo()};
    empty[0].batch = empty[1].channels = empty[2].out.at[0] = 0;
    empty[3].in.at[1] = empty[3].out.at[1] = 0;
    ptx_buffers none = ptx_buffers_defaults();
    for (int i = 0; i < COUNT_OF(empty); i++)
        assert_ok(ptx_resize_run(*state, &empty[i], &none, NULL));
}

static void a_scale_gives_the_floor_of_the_size(void **state)
{
    (void)state;
    ptx_resize_desc desc = resize_problem(PTX_RESIZE_LINEAR, ptx_dims2(5, 7), ptx_dims2(-1, 9));
    desc.scales[0] = 1.5;
    ptx_dims out, want = ptx_dims2(7, 9);
    assert_ok(ptx_resize_output_size(&desc, &out));
    assert_memory_equal(&out, &want, sizeof out);
}

static void a_plan_is_one_named_kernel_without_workspace(void **state)
{
    (void)state;
    ptx_resize_desc desc = photo();
    ptx_plan *plan = plan_of(&desc);
    assert_int_equal(info_of(plan).kernel_count, 1);
    assert_int_equal(info_of(plan).workspace_bytes, 0);
    assert_memory_equal(kernel_of(plan, 0).name, "resize_nearest_f32_", 19);
    ptx_plan_destroy(plan);
}

static void assert_has_text(const ptx_plan *plan, const char *want)
{
    char *text;
    assert_ok(ptx_plan_get_ptx(plan, 0, &text));
    assert_string_equal(text, want);
    free(text);
}

/* Counts the kernels, and holds each name to one text. */
static int count_kernels(ptx_resize_desc desc)
{
    enum { SIZES = 1000, COMPARED = 100, MOST = 32 };
    char *texts[MOST], names[MOST][PTX_NAME_SIZE];
    struct dice dice = dice_for(0, "sizes", 0);
    int count = 0;
    for (int i = 0; i < SIZES && count < MOST; i++) {
        for (int axis = 0; axis < 2; axis++) {
            desc.in.at[axis] = roll(&dice, 16, 2000);
            desc.out.at[axis] = roll(&dice, 16, 2000);
        }
        ptx_plan *plan = plan_of(&desc);
        int known = 0;
        while (known < count && strcmp(names[known], kernel_of(plan, 0).name) != 0)
            known++;
        if (known == count) {
            snprintf(names[count], PTX_NAME_SIZE, "%s", kernel_of(plan, 0).name);
            assert_ok(ptx_plan_get_ptx(plan, 0, &texts[count++]));
        } else if (i < COMPARED) {
            assert_has_text(plan, texts[known]);
        }
        ptx_plan_destroy(plan);
    }
    for (int i = 0; i < count; i++)
        free(texts[i]);
    return count;
}

static void a_thousand_image_sizes_share_at_most_8_kernels(void **state)
{
    (void)state;
    ptx_resize_desc desc = photo();
    for (desc.mode = PTX_RESIZE_NEAREST; desc.mode <= PTX_RESIZE_CUBIC; desc.mode++) {
        desc.layout = desc.mode == PTX_RESIZE_LINEAR ? PTX_NHWC : PTX_NCHW;
        assert_in_range(count_kernels(desc), 1, 8);
    }
    desc.mode = PTX_RESIZE_LINEAR;
    desc.flags = PTX_RESIZE_ANTIALIAS;
    assert_in_range(count_kernels(desc), 1, 8);
    desc.flags = 0;
    desc.channels = 64;
    desc.pass = PTX_RESIZE_GRADIENT;
    assert_in_range(count_kernels(desc), 1, 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_two_sides_must_agree_on_batch_and_channels),
        cmocka_unit_test(bad_sizes_are_named),
        cmocka_unit_test(taps_past_2_to_the_31_are_refused),
        cmocka_unit_test(bad_settings_are_named),
        cmocka_unit_test(a_forced_engine_says_what_it_needs),
        device_test(an_empty_output_needs_no_kernel_and_no_buffers),
        cmocka_unit_test(a_scale_gives_the_floor_of_the_size),
        cmocka_unit_test(a_plan_is_one_named_kernel_without_workspace),
        cmocka_unit_test(a_thousand_image_sizes_share_at_most_8_kernels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
