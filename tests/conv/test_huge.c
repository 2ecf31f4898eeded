/* Tensors past the reach of 32-bit offsets, which only a GPU has the speed for. */
#include "conv/problems.h"

#include <stdio.h>

static void assert_exact(ptx_handle *handle, const ptx_conv_desc *desc)
{
    struct check_result result;
    struct check_options options = {.data = CHECK_SMALL_INTEGERS};
    if (conv_check(handle, desc, &options, &result) == PTX_ERROR_NO_MEMORY)
        skip();
    if (!result.passed) {
        print_command("check --integers", desc, ptx_handle_target(handle)->sm);
        fail_msg("\n%s", result.message);
    }
}

/* A check moves gigabytes, so each engine runs once, and they take the size modes in turn. */
static void assert_exact_on_each_engine(ptx_handle *handle, const ptx_conv_desc *desc)
{
    struct ways ways = ways_of(handle, desc);
    for (int i = 0; i + 1 < ways.count; i += 2)
        assert_exact(handle, &ways.at[i + i / 2 % 2]);
}

static void an_input_past_2_to_the_31_elements_is_read_to_its_end(void **state)
{
    ptx_conv_desc desc = problem(1, 257, ptx_dims2(4096, 4096), 3, 1);
    desc.dtype = PTX_F16;
    assert_exact_on_each_engine(*state, &desc);
}

/* A stride keeps the output, which the host must scan, small. */
static void a_depthwise_input_past_2_to_the_31_elements_is_read_to_its_end(void **state)
{
    ptx_conv_desc desc = same_problem(33, 64, ptx_dims2(1024, 1024), 64, 3);
    desc.groups = 64;
    desc.stride = ptx_dims_all(8);
    desc.dtype = PTX_F16;
    assert_exact_on_each_engine(*state, &desc);
}

static void a_data_gradient_reads_past_2_to_the_31_elements(void **state)
{
    ptx_conv_desc desc = problem(1, 3, ptx_dims2(4096, 4096), 257, 1);
    desc.pass = PTX_CONV_DATA_GRADIENT;
    desc.dtype = PTX_F16;
    assert_exact_on_each_engine(*state, &desc);
}

/* A stride keeps the sums short enough for the reference. */
static void a_weight_gradient_reads_past_2_to_the_31_elements(void **state)
{
    ptx_conv_desc desc = same_problem(33, 64, ptx_dims2(1024, 1024), 64, 3);
    desc.pass = PTX_CONV_WEIGHT_GRADIENT;
    desc.stride = ptx_dims2(64, 2);
    desc.dtype = PTX_BF16;
    desc.groups = 64;
    assert_exact_on_each_engine(*state, &desc);
}

static void tensors_past_2_to_the_31_bytes_are_right_everywhere(void **state)
{
    ptx_conv_desc desc = problem(1, 16, ptx_dims3(124, 1282, 722), 16, 3);
    desc.filter = ptx_dims3(1, 3, 3);
    desc.dtype = PTX_BF16;
    assert_exact_on_each_engine(*state, &desc);
}

int main(int argc, char **argv)
{
    if (!test_on_gpu()) {
        fputs("skipped: these tensors are too large for the simulator\n", stderr);
        return TEST_SKIPPED;
    }
    const struct CMUnitTest tests[] = {
        device_test(an_input_past_2_to_the_31_elements_is_read_to_its_end),
        device_test(a_depthwise_input_past_2_to_the_31_elements_is_read_to_its_end),
        device_test(a_data_gradient_reads_past_2_to_the_31_elements),
        device_test(a_weight_gradient_reads_past_2_to_the_31_elements),
        device_test(tensors_past_2_to_the_31_bytes_are_right_everywhere),
    };
    return run_shard(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
