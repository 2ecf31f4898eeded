/* The depthwise engines that move tiles with the TMA unit, at the edges of those tiles. */
#include "conv/problems.h"

#include <string.h>

static ptx_conv_desc layer(const char *engine, int64_t batch, int64_t channels, ptx_dims in,
                           int64_t taps)
{
    ptx_conv_desc desc = same_problem(batch, channels, in, channels, taps);
    desc.groups = channels;
    desc.dtype = PTX_F16;
    desc.engine = engine;
    desc.flags = PTX_CONV_BIAS;
    return desc;
}

static void runs_may_start_anywhere_in_a_vector(void **state)
{
    ptx_conv_desc desc = layer("depthwise_staged", 3, 5, ptx_dims2(9, 3), 3);
    (void)state;
    for (desc.alignment = 2; desc.alignment <= 16; desc.alignment *= 2)
        assert_right_on_hopper(desc, 2, CHECK_SMALL_INTEGERS);
}

static void runs_may_be_shorter_than_a_vector(void **state)
{
    (void)state;
    for (int length = 1; length <= 9; length += 2)
        assert_right_on_hopper(layer("depthwise_staged", 1, 2, ptx_dims1(length), 3), 2,
                               CHECK_SMALL_INTEGERS);
}

static void a_run_that_is_all_padding_is_empty(void **state)
{
    ptx_conv_desc desc = layer("depthwise_staged", 1, 58, ptx_dims2(2, 7), 3);
    (void)state;
    desc.layout = PTX_NHWC;
    desc.pad_lo = desc.pad_hi = ptx_dims2(12, 1);
    assert_right_on_hopper(desc, 2, CHECK_SMALL_INTEGERS);
}

/* With one SM, a block goes round its two buffers several times. */
static void pairs_take_turns_at_their_buffers(void **state)
{
    ptx_conv_desc desc = layer("depthwise_paired", 1, 8, ptx_dims1(6000), 5);
    (void)state;
    desc.layout = PTX_NHWC;
    assert_right_on_hopper(desc, 1, CHECK_SMALL_INTEGERS);
    desc.flags |= PTX_CONV_RESIDUAL;
    assert_right_on_hopper(desc, 1, CHECK_SMALL_INTEGERS);
}

/* A wide slab's biases are fetched by other warps than those that use them. */
static void pairs_wait_for_each_others_biases(void **state)
{
    ptx_conv_desc desc = layer("depthwise_paired", 1, 256, ptx_dims2(4, 8), 3);
    (void)state;
    desc.layout = PTX_NHWC;
    assert_right_on_hopper(desc, 4, CHECK_SMALL_INTEGERS);
}

static void a_slab_of_pairs_may_overhang_the_channels(void **state)
{
    ptx_conv_desc desc = layer("depthwise_paired", 3, 24, ptx_dims2(5, 7), 3);
    (void)state;
    desc.layout = PTX_NHWC;
    desc.flags |= PTX_CONV_SPECIALIZE;
    assert_right_on_hopper(desc, 2, CHECK_SMALL_INTEGERS);
}

/* A patch of two such rows would have its generator visit all the rows between them. */
static void rows_that_lie_far_apart_share_no_patch(void **state)
{
    (void)state;
    ptx_target target = target_of(80);
    ptx_conv_desc desc = problem(64, 4, ptx_dims2(1 << 20, 64), 4, 3);
    desc.groups = 4;
    desc.layout = PTX_NHWC;
    desc.stride = ptx_dims2(60000, 1);
    for (int is_gradient = 0; is_gradient < 2; is_gradient++) {
        ptx_candidate offered[64];
        int count;
        desc.pass = is_gradient ? PTX_CONV_WEIGHT_GRADIENT : PTX_CONV_FORWARD;
        desc.engine = is_gradient ? "wgrad_window" : "depthwise_window";
        assert_ok(ptx_conv_candidates(&target, &desc, offered, sizeof *offered, COUNT_OF(offered),
                                      &count));
        assert_in_range(count, 1, COUNT_OF(offered));
        for (int i = 0; i < count; i++)
            assert_non_null(
                strstr(offered[i].description, is_gradient ? "patch 1x" : "patch 1x1x"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(runs_may_start_anywhere_in_a_vector),
        device_test(runs_may_be_shorter_than_a_vector),
        device_test(a_run_that_is_all_padding_is_empty),
        device_test(pairs_take_turns_at_their_buffers),
        device_test(pairs_wait_for_each_others_biases),
        device_test(a_slab_of_pairs_may_overhang_the_channels),
        cmocka_unit_test(rows_that_lie_far_apart_share_no_patch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
