/* Planning for a language: what is chosen, what is refused, and the limits of a launch. */
#include "resize/problems.h"

#include <string.h>

/* As each API documents them, apart from the library's own table. */
static const struct {
    ptx_language language;
    uint32_t threads, shared_bytes, blocks, wave;
} limits[] = {
    {PTX_LANGUAGE_CUDA, 1024, 227 * 1024, INT32_MAX, 32},
    {PTX_LANGUAGE_HIP, 1024, 64 * 1024, UINT32_MAX / 1024, 64},
    {PTX_LANGUAGE_OPENCL, 256, 32 * 1024, INT32_MAX, 1},
    {PTX_LANGUAGE_WGSL, 256, 16 * 1024, 65535, 1},
    {PTX_LANGUAGE_METAL, 1024, 32 * 1024, INT32_MAX, 32},
};

static ptx_status plan_in(ptx_language language, const ptx_conv_desc *desc, ptx_plan **plan)
{
    ptx_target target = target_of(90);
    target.language = language;
    return ptx_conv_plan_for(&target, desc, plan);
}

static void assert_within_limits(ptx_plan *plan, int row)
{
    for (int i = 0; i < info_of(plan).kernel_count; i++) {
        ptx_plan_kernel_info kernel = kernel_of(plan, i);
        assert_non_null(strstr(kernel.source, kernel.name));
        assert_false(kernel.uses_tensor_cores);
        assert_in_range(kernel.launch->block[0], 1, limits[row].threads);
        assert_int_equal(kernel.launch->block[0] % limits[row].wave, 0);
        assert_in_range(kernel.launch->shared_bytes, 0, limits[row].shared_bytes);
        assert_in_range(kernel.launch->grid[0], 1, limits[row].blocks);
        assert_in_range(kernel.launch->grid[1], 1, 65535);
    }
    assert_int_equal(info_of(plan).workspace_bytes, 0);
    ptx_plan_destroy(plan);
}

static void assert_exported_or_excused(ptx_status status, ptx_plan *plan, int row)
{
    if (status != PTX_ERROR_UNSUPPORTED) {
        assert_ok(status);
        assert_within_limits(plan, row);
    } else if (!strstr(ptx_last_error(), "negative stride")) {
        assert_fails(status, PTX_ERROR_UNSUPPORTED, "f64");
    }
}

static void every_problem_is_exported_within_the_limits_of_its_api(void **state)
{
    (void)state;
    for (int turn = 0; turn < 500; turn++) {
        int row = turn % COUNT_OF(limits);
        struct dice dice = dice_for(0, "limits", turn);
        ptx_target target = target_of(90);
        target.language = limits[row].language;
        ptx_plan *plan;
        ptx_conv_desc conv = draw_problem(&dice, turn % 3 ? 1 : 16);
        draw_epilogue(&dice, &conv);
        conv.flags |= (uint32_t)PICK(&dice, 0, PTX_CONV_SPECIALIZE, PTX_CONV_BATCH_INVARIANT);
        ptx_status status = ptx_conv_plan_for(&target, &conv, &plan);
        assert_exported_or_excused(status, plan, row);
        ptx_resize_desc resize = draw_resize(&dice);
        status = ptx_resize_plan_for(&target, &resize, &plan);
        assert_exported_or_excused(status, plan, row);
    }
}

static void a_grid_too_long_for_webgpu_is_folded(void **state)
{
    (void)state;
    ptx_conv_desc desc = problem(64, 1, ptx_dims2(512, 512), 1, 1);
    desc.engine = "general";
    ptx_plan *plan;
    assert_ok(plan_in(PTX_LANGUAGE_WGSL, &desc, &plan));
    const ptx_launch *launch = kernel_of(plan, 0).launch;
    assert_true(launch->grid[1] > 1);
    assert_true(launch->grid[0] * launch->grid[1] * launch->block[0] >= 64 * 512 * 512);
    assert_within_limits(plan, 3);
}

static void sizes_that_share_an_entry_point_share_its_source(void **state)
{
    (void)state;
    enum { SIZES = 24 };
    ptx_plan *plans[SIZES];
    int kernels = 0;
    for (int i = 0; i < SIZES; i++) {
        ptx_conv_desc desc = same_problem(1, 16, ptx_dims2(40 + i, 50 + 3 * i), 16, 3);
        assert_ok(plan_in(PTX_LANGUAGE_WGSL, &desc, &plans[i]));
        int like = 0;
        while (strcmp(kernel_of(plans[like], 0).name, kernel_of(plans[i], 0).name) != 0)
            like++;
        assert_string_equal(kernel_of(plans[like], 0).source, kernel_of(plans[i], 0).source);
        kernels += like == i;
    }
    assert_in_range(kernels, 1, 8);
    for (int i = 0; i < SIZES; i++)
        ptx_plan_destroy(plans[i]);
}

static void dense_layers_are_bound_by_compute_and_depthwise_ones_by_memory(void **state)
{
    (void)state;
    for (int groups = 1; groups <= 128; groups *= 128) {
        ptx_conv_desc desc = same_problem(8, 128, ptx_dims2(56, 56), 128, 3);
        desc.groups = groups;
        ptx_plan *plan;
        assert_ok(plan_in(PTX_LANGUAGE_METAL, &desc, &plan));
        assert_int_equal(kernel_of(plan, 0).is_compute_bound, groups == 1);
        assert_non_null(strstr(info_of(plan).engine, groups == 1 ? "implicit_fma" : "depthwise"));
        ptx_plan_destroy(plan);
    }
}

static void a_plan_in_ptx_has_no_source(void **state)
{
    (void)state;
    ptx_conv_desc desc = problem(1, 4, ptx_dims1(9), 4, 3);
    ptx_plan *plan;
    assert_ok(plan_in(PTX_LANGUAGE_PTX, &desc, &plan));
    assert_null(kernel_of(plan, 0).source);
    ptx_plan_destroy(plan);
}

static ptx_status plan_long_sums(ptx_language language, ptx_type dtype)
{
    ptx_target target = target_of(90);
    target.language = language;
    ptx_resize_desc desc = ptx_resize_defaults();
    desc.pass = PTX_RESIZE_GRADIENT;
    desc.in = ptx_dims1(1);
    desc.out = ptx_dims1(5000);
    desc.dtype = dtype;
    ptx_plan *plan;
    ptx_status status = ptx_resize_plan_for(&target, &desc, &plan);
    ptx_plan_destroy(plan);
    return status;
}

static void a_resize_with_long_sums_needs_f64_and_a_wide_type(void **state)
{
    (void)state;
    assert_ok(plan_long_sums(PTX_LANGUAGE_CUDA, PTX_F32));
    assert_fails(plan_long_sums(PTX_LANGUAGE_CUDA, PTX_F16), PTX_ERROR_UNSUPPORTED, "sums in f64");
    assert_fails(plan_long_sums(PTX_LANGUAGE_WGSL, PTX_F32), PTX_ERROR_UNSUPPORTED, "sums in f64");
}

static void what_cannot_be_exported_is_refused_with_its_cause(void **state)
{
    (void)state;
    const ptx_conv_desc plain = problem(1, 4, ptx_dims1(9), 4, 3);
    ptx_conv_desc desc = plain;
    ptx_plan *plan;
    assert_fails(plan_in(6, &desc, &plan), PTX_ERROR_INVALID, "language is 6");
    desc.dtype = PTX_F64;
    assert_fails(plan_in(PTX_LANGUAGE_WGSL, &desc, &plan), PTX_ERROR_UNSUPPORTED,
                 "f64, which wgsl");
    desc = plain;
    desc.pass = PTX_CONV_WEIGHT_GRADIENT;
    assert_fails(plan_in(PTX_LANGUAGE_HIP, &desc, &plan), PTX_ERROR_UNSUPPORTED, "gradients");
    desc = plain;
    desc.flags = PTX_CONV_TRANSPOSED;
    assert_fails(plan_in(PTX_LANGUAGE_CUDA, &desc, &plan), PTX_ERROR_UNSUPPORTED, "transposed");
    desc = plain;
    desc.engine = "implicit_mma";
    assert_fails(plan_in(PTX_LANGUAGE_CUDA, &desc, &plan), PTX_ERROR_UNSUPPORTED, "needs PTX");
    desc = plain;
    desc.x_strides = (ptx_strides){3, {36, 9, -1}};
    assert_fails(plan_in(PTX_LANGUAGE_OPENCL, &desc, &plan), PTX_ERROR_UNSUPPORTED,
                 "x has a negative stride");
    desc = problem(4096, 4, ptx_dims1(1 << 20), 4, 3);
    assert_fails(plan_in(PTX_LANGUAGE_WGSL, &desc, &plan), PTX_ERROR_UNSUPPORTED, "2^31");
    assert_null(plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_problem_is_exported_within_the_limits_of_its_api),
        cmocka_unit_test(a_grid_too_long_for_webgpu_is_folded),
        cmocka_unit_test(sizes_that_share_an_entry_point_share_its_source),
        cmocka_unit_test(dense_layers_are_bound_by_compute_and_depthwise_ones_by_memory),
        cmocka_unit_test(a_plan_in_ptx_has_no_source),
        cmocka_unit_test(a_resize_with_long_sums_needs_f64_and_a_wide_type),
        cmocka_unit_test(what_cannot_be_exported_is_refused_with_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
