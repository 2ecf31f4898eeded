/* The FFT engines at the edges of their tiles and chunks, and what they refuse. */
#include "conv/problems.h"

#include <string.h>

static ptx_conv_desc by_fft(ptx_conv_desc desc, int64_t groups)
{
    desc.algorithm = PTX_CONV_FFT;
    desc.engine = groups == desc.in_channels ? "fft_depthwise" : "fft_dense";
    desc.groups = groups;
    desc.flags |= PTX_CONV_BIAS;
    return desc;
}

/* Sets the config whose tiles are as named. */
static void choose_tiles(ptx_handle *handle, ptx_conv_desc *desc, const char *tiles)
{
    desc->config = config_described(ptx_handle_target(handle), *desc, tiles);
    assert_true(desc->config >= 0);
}

/* With 9 taps, a tile of 32 gives 24 outputs. Three tiles leave half a pair empty. */
static void signals_end_before_at_and_after_a_tile(void **state)
{
    static const int outputs[] = {47, 48, 49};
    for (int i = 0; i < 2 * COUNT_OF(outputs); i++) {
        ptx_conv_desc desc = by_fft(problem(1, 2, ptx_dims1(outputs[i / 2] + 8), 2, 9), 1 + i % 2);
        choose_tiles(*state, &desc, "1x32 ");
        assert_right(*state, &desc, CHECK_NORMAL);
    }
}

static void images_end_before_at_and_after_a_tile(void **state)
{
    for (int i = 0; i < 6; i++) {
        int off = i / 2 - 1;
        ptx_conv_desc desc = by_fft(problem(1, 2, ptx_dims2(10 + off, 10 - off), 2, 7), 1 + i % 2);
        desc.layout = i < 3 ? PTX_NCHW : PTX_NHWC;
        choose_tiles(*state, &desc, "8x8 ");
        assert_right(*state, &desc, CHECK_NORMAL);
    }
}

/* 28 inputs and 4 zeros fill a tile of 32, whose last windows wrap round into the first zeros. */
static void windows_wrap_round_only_into_padding(void **state)
{
    static const int cases[][3] = {{28, 4, 4}, {29, 4, 4}, {28, 3, 5}, {28, 5, 3}, {24, 8, 0}};
    for (int i = 0; i < 2 * COUNT_OF(cases); i++) {
        const int *sizes = cases[i / 2];
        ptx_conv_desc desc = by_fft(problem(3, 2, ptx_dims1(sizes[0]), 2, 9), 1 + i % 2);
        desc.pad_lo = ptx_dims1(sizes[1]);
        desc.pad_hi = ptx_dims1(sizes[2]);
        choose_tiles(*state, &desc, "1x32 ");
        assert_right(*state, &desc, CHECK_NORMAL);
    }
}

/* A filter as long as its input leaves one choice of tile. In f64, a wrong constant cannot hide. */
static void every_kind_of_radix_keeps_full_precision(void **state)
{
    static const int lengths[] = {10, 12, 14, 18, 30, 56, 240, 1152};
    for (int i = 0; i < 2 * COUNT_OF(lengths); i++) {
        int length = lengths[i / 2];
        ptx_conv_desc desc = by_fft(problem(8, 2, ptx_dims1(length), 2, length - 1), 1 + i % 2);
        desc.dtype = PTX_F64;
        desc.flags |= PTX_CONV_SPECIALIZE;
        assert_right(*state, &desc, CHECK_NORMAL);
    }
}

/* No tile holds these filters, and their last pieces are short. */
static void the_pieces_of_a_long_filter_add_up(void **state)
{
    ptx_conv_desc desc = by_fft(problem(3, 1, ptx_dims1(32900), 2, 33001), 1);
    desc.pad_lo = desc.pad_hi = ptx_dims1(100);
    assert_right(*state, &desc, CHECK_NORMAL);
    desc = by_fft(problem(1, 2, ptx_dims2(190, 200), 2, 91), 2);
    desc.dilation = ptx_dims_all(2);
    desc.layout = PTX_NHWC;
    assert_right(*state, &desc, CHECK_NORMAL);
}

static void strides_and_dilations_thin_out_a_tile(void **state)
{
    for (int groups = 1; groups <= 2; groups++) {
        ptx_conv_desc desc = by_fft(same_problem(1, 2, ptx_dims2(37, 41), 4, 5), groups);
        desc.stride = ptx_dims2(3, 2);
        desc.dilation = ptx_dims2(2, 3);
        assert_right(*state, &desc, CHECK_NORMAL);
    }
}

static void tf32_gets_full_precision(void **state)
{
    ptx_conv_desc desc = by_fft(same_problem(2, 32, ptx_dims1(200), 32, 9), 1);
    desc.dtype = PTX_TF32;
    struct check_result result;
    assert_ok(conv_check(*state, &desc, NULL, &result));
    assert_true(result.passed && result.error < 1e-5);
}

static uint64_t workspace_of(ptx_handle *handle, const ptx_conv_desc *desc)
{
    ptx_plan *plan;
    if (ptx_conv_plan_for(ptx_handle_target(handle), desc, &plan) != PTX_OK)
        return 0;
    uint64_t bytes = info_of(plan).workspace_bytes;
    ptx_plan_destroy(plan);
    return bytes;
}

/* Lowers the limit until the engine gives up, which it must not do before `least`. */
static void assert_right_in_less_and_less(ptx_handle *handle, ptx_conv_desc desc, uint64_t least)
{
    for (uint64_t bytes; (bytes = workspace_of(handle, &desc));
         desc.workspace_limit = bytes * 2 / 3) {
        assert_true(bytes <= desc.workspace_limit);
        assert_right(handle, &desc, CHECK_NORMAL);
    }
    assert_true(desc.workspace_limit < least);
    assert_non_null(strstr(ptx_last_error(), "needs workspace"));
}

static void depthwise_chunks_of_channels_keep_to_the_limit(void **state)
{
    enum { ONE_SPECTRUM = 16 * 8 };
    ptx_conv_desc desc = by_fft(same_problem(1, 7, ptx_dims1(50), 14, 15), 7);
    desc.layout = PTX_NHWC;
    assert_right_in_less_and_less(*state, desc, ONE_SPECTRUM);
}

static void dense_chunks_of_tiles_and_outputs_keep_to_the_limit(void **state)
{
    enum { ONE_OUTPUT_OF_ONE_PAIR = (2 * 3 + 6 + 2) * 6 * 8 * 8 + 512 };
    ptx_conv_desc desc = by_fft(same_problem(3, 6, ptx_dims2(9, 13), 10, 5), 2);
    assert_right_in_less_and_less(*state, desc, ONE_OUTPUT_OF_ONE_PAIR);
}

/* The filter dwarfs the input, which is transformed once. */
static void slices_of_the_outputs_share_a_small_input(void **state)
{
    ptx_conv_desc desc = by_fft(problem(1, 4, ptx_dims1(32), 23, 31), 1);
    desc.workspace_limit = workspace_of(*state, &desc) / 2;
    assert_right(*state, &desc, CHECK_NORMAL);
}

static void the_workspace_does_not_outgrow_a_gibibyte(void **state)
{
    for (int groups = 1; groups <= 16; groups *= 16) {
        ptx_conv_desc desc = by_fft(same_problem(64, 16, ptx_dims2(4096, 4096), 16, 31), groups);
        assert_in_range(workspace_of(*state, &desc), 1, UINT64_C(1) << 30);
    }
}

static void long_filters_choose_it_and_short_ones_do_not(void **state)
{
    static const int taps[] = {3, 31};
    for (int i = 0; i < 4; i++) {
        ptx_conv_desc desc = same_problem(16, 32, ptx_dims2(128, 128), 32, taps[i % 2]);
        desc.groups = i < 2 ? 1 : 32;
        ptx_plan *plan;
        assert_ok(ptx_conv_plan_for(ptx_handle_target(*state), &desc, &plan));
        assert_int_equal(!strcmp(info_of(plan).algorithm, "fft"), i % 2);
        ptx_plan_destroy(plan);
    }
}

static void a_refusal_says_why(void **state)
{
    (void)state;
    ptx_conv_desc desc = problem(1, 4, ptx_dims2(20, 20), 4, 9);
    desc.flags = PTX_CONV_STRICT;
    assert_algorithm_refuses(PTX_CONV_FFT, desc, "strict");
    desc.flags = 0;
    desc.dtype = PTX_F16;
    assert_algorithm_refuses(PTX_CONV_FFT, desc, "f32 or f64");
    assert_algorithm_refuses(PTX_CONV_FFT, problem(1, 4, ptx_dims3(9, 9, 9), 4, 5),
                             "two spatial axes");
    assert_algorithm_refuses(PTX_CONV_FFT, problem(1, 4, ptx_dims1(9), 4, 1), "more than one tap");
    assert_algorithm_refuses(PTX_CONV_FFT, problem(1, 2, ptx_dims2(600, 600), 1, 500),
                             "shared memory");
    desc = problem(1, 4, ptx_dims1(4), 4, 2);
    desc.stride = desc.pad_hi = ptx_dims1(8);
    desc.pad_lo = ptx_dims1(2);
    assert_algorithm_refuses(PTX_CONV_FFT, desc, "meets the input");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        device_test(signals_end_before_at_and_after_a_tile),
        device_test(images_end_before_at_and_after_a_tile),
        device_test(windows_wrap_round_only_into_padding),
        device_test(every_kind_of_radix_keeps_full_precision),
        device_test(the_pieces_of_a_long_filter_add_up),
        device_test(strides_and_dilations_thin_out_a_tile),
        device_test(tf32_gets_full_precision),
        device_test(depthwise_chunks_of_channels_keep_to_the_limit),
        device_test(dense_chunks_of_tiles_and_outputs_keep_to_the_limit),
        device_test(slices_of_the_outputs_share_a_small_input),
        device_test(the_workspace_does_not_outgrow_a_gibibyte),
        device_test(long_filters_choose_it_and_short_ones_do_not),
        cmocka_unit_test(a_refusal_says_why),
    };
    return run_shard(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
