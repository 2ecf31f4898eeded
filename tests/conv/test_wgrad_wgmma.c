/* The weight gradient on wgmma, at the edges of its tiles, blocks of pixels and bundles. */
#include "conv/problems.h"
#include "ops/conv/problem.h"
#include "ops/plan/choice.h"

#include <string.h>

enum { H100_SMS = 132 };

static ptx_conv_desc gradient_of(ptx_conv_desc desc, ptx_layout layout)
{
    desc.pass = PTX_CONV_WEIGHT_GRADIENT;
    desc.engine = "wgrad_wgmma";
    desc.dtype = PTX_F16;
    desc.layout = layout;
    desc.flags = PTX_CONV_SPECIALIZE;
    return desc;
}

static bool offers(const ptx_conv_desc *desc, int sm_count, const char *words)
{
    ptx_target target = target_of(90);
    ptx_candidate listed[MAX_CHOICES];
    int count = 0;
    target.sm_count = sm_count;
    assert_ok(ptx_conv_candidates(&target, desc, listed, sizeof *listed, MAX_CHOICES, &count));
    for (int i = 0; i < count; i++)
        if (strstr(listed[i].description, words))
            return true;
    return false;
}

/* Few SMs bring large tiles that go round their rings, and many bring clusters and parts. */
static void assert_exact(ptx_conv_desc desc, int sm_count, const char *feed)
{
    assert_true(offers(&desc, sm_count, feed));
    assert_right_on_hopper(desc, sm_count, CHECK_SMALL_INTEGERS);
}

static void runs_are_exact_past_the_edges_of_tiles(void **state)
{
    (void)state;
    assert_exact(gradient_of(problem(3, 264, ptx_dims2(9, 13), 136, 1), PTX_NHWC), 2, "gather");
    assert_exact(gradient_of(problem(1, 56, ptx_dims1(1025), 8, 1), PTX_NHWC), H100_SMS, "1x8");
}

static void patches_are_exact_past_the_edges_of_their_blocks(void **state)
{
    (void)state;
    ptx_conv_desc desc = gradient_of(same_problem(3, 56, ptx_dims2(7, 13), 40, 3), PTX_NHWC);
    assert_exact(desc, 1, "abreast, patch");
    desc.dilation = ptx_dims2(2, 3);
    assert_exact(desc, 3, "patch");
    assert_exact(gradient_of(same_problem(2, 16, ptx_dims3(3, 4, 7), 8, 3), PTX_NHWC), 1, "patch");
}

static void eight_images_share_a_patch_at_any_stride(void **state)
{
    (void)state;
    ptx_conv_desc desc = gradient_of(same_problem(15, 32, ptx_dims2(7, 11), 24, 3), PTX_NHWC);
    desc.stride = ptx_dims2(3, 2);
    assert_exact(desc, 1, "patch 32ch 8x");
}

static void bundles_keep_their_groups_apart(void **state)
{
    (void)state;
    ptx_conv_desc desc = gradient_of(same_problem(2, 5 * 24, ptx_dims2(6, 8), 5 * 20, 3), PTX_NHWC);
    desc.groups = 5;
    assert_exact(desc, 4, "patch");
}

/* A tile that overhangs its bundle finds the next one's right sums, and must not add them too. */
static void only_its_own_bundle_adds_to_a_weight(void **state)
{
    (void)state;
    ptx_conv_desc desc = gradient_of(same_problem(1, 4 * 40, ptx_dims2(6, 8), 4 * 24, 3), PTX_NHWC);
    desc.groups = 4;
    desc.flags |= PTX_CONV_RESIDUAL;
    assert_exact(desc, 1, "patch");
}

static void planes_are_read_where_they_lie(void **state)
{
    (void)state;
    ptx_conv_desc desc = gradient_of(problem(3, 70, ptx_dims2(9, 8), 131, 1), PTX_NCHW);
    desc.workspace_limit = 0;
    assert_exact(desc, H100_SMS, "planes");
    desc.dtype = PTX_TF32;
    assert_exact(desc, 1, "planes");
    assert_exact(gradient_of(same_problem(2, 20, ptx_dims2(12, 10), 70, 3), PTX_NCHW), 4, "mixed");
}

static void a_strict_problem_gets_no_block_that_overhangs(void **state)
{
    (void)state;
    ptx_conv_desc desc = gradient_of(same_problem(64, 64, ptx_dims2(61, 61), 64, 3), PTX_NHWC);
    assert_true(offers(&desc, H100_SMS, "patch"));
    desc.flags |= PTX_CONV_STRICT;
    assert_false(offers(&desc, H100_SMS, "patch"));
}

/* With no workspace, the parts are the blocks of one cluster. */
static void no_part_has_more_pixels_than_a_sum_may(void **state)
{
    (void)state;
    ptx_conv_desc desc = gradient_of(problem(8, 64, ptx_dims1(LONGEST_SUM), 64, 1), PTX_NHWC);
    ptx_target target = target_of(90);
    ptx_plan *plan;
    desc.workspace_limit = 0;
    assert_true(offers(&desc, 1, "parts 1x8"));
    assert_false(offers(&desc, 1, "parts 1x4"));
    desc.batch++;
    assert_int_equal(ptx_conv_plan_for(&target, &desc, &plan), PTX_ERROR_UNSUPPORTED);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_are_exact_past_the_edges_of_tiles),
        cmocka_unit_test(patches_are_exact_past_the_edges_of_their_blocks),
        cmocka_unit_test(eight_images_share_a_patch_at_any_stride),
        cmocka_unit_test(bundles_keep_their_groups_apart),
        cmocka_unit_test(only_its_own_bundle_adds_to_a_weight),
        cmocka_unit_test(planes_are_read_where_they_lie),
        cmocka_unit_test(a_strict_problem_gets_no_block_that_overhangs),
        cmocka_unit_test(no_part_has_more_pixels_than_a_sum_may),
    };
    return run_shard(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
