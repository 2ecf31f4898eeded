/* The edges of the thin engines' tiles, jobs, steps and chunks. One SM makes every block walk. */
#include "conv/problems.h"

static void assert_engine_right(ptx_handle *handle, const char *engine, ptx_conv_desc desc)
{
    if (ptx_handle_target(handle)->sm < 80)
        skip();
    desc.engine = engine;
    desc.dtype = PTX_F16;
    desc.flags |= PTX_CONV_BIAS;
    for (desc.layout = PTX_NCHW; desc.layout <= PTX_NHWC; desc.layout++)
        assert_extremes_right(handle, desc, 1);
}

static ptx_conv_desc grouped(int64_t groups, int64_t inputs, int64_t outputs)
{
    ptx_conv_desc desc = same_problem(2, groups * inputs, ptx_dims2(9, 10), groups * outputs, 3);
    desc.groups = groups;
    return desc;
}

static void planes_may_end_on_either_side_of_a_tile(void **state)
{
    for (int size = 31; size <= 33; size++) {
        assert_engine_right(*state, "thin_gather",
                            same_problem(3, 3, ptx_dims2(size, size), 16, 3));
        assert_engine_right(*state, "thin_matrix",
                            same_problem(3, 16, ptx_dims2(size, size), 3, 3));
    }
}

static void terms_may_end_anywhere_in_a_step(void **state)
{
    static const int taps[] = {7, 8, 9, 15, 16, 17};
    for (int i = 0; i < COUNT_OF(taps); i++)
        assert_engine_right(*state, "thin_gather", problem(1, 1, ptx_dims1(700), 8, taps[i]));
}

static void paired_terms_may_start_in_the_middle_of_a_word(void **state)
{
    for (int taps = 3; taps <= 4; taps++)
        for (int pad = 0; pad <= 1; pad++) {
            ptx_conv_desc desc = problem(2, 3, ptx_dims2(16, 24), 8, taps);
            desc.stride = ptx_dims2(2, 2);
            desc.pad_lo = ptx_dims2(pad, pad);
            assert_engine_right(*state, "thin_gather", desc);
        }
}

static void outputs_may_end_on_either_side_of_a_job(void **state)
{
    for (int outputs = 63; outputs <= 65; outputs++)
        assert_engine_right(*state, "thin_gather",
                            same_problem(1, 2, ptx_dims2(12, 16), outputs, 3));
}

static void odd_rows_may_start_and_end_anywhere_in_a_vector(void **state)
{
    for (int width = 65; width <= 71; width += 2) {
        assert_engine_right(*state, "thin_gather", same_problem(2, 1, ptx_dims2(9, width), 12, 3));
        assert_engine_right(*state, "thin_gather",
                            same_problem(2, 1, ptx_dims1(width + 960), 12, 3));
    }
}

static void inputs_may_end_on_either_side_of_a_chunk(void **state)
{
    for (int inputs = 126; inputs <= 130; inputs += 2)
        assert_engine_right(*state, "thin_matrix",
                            same_problem(1, inputs, ptx_dims2(20, 32), 3, 3));
}

static void the_last_bundle_may_lack_groups(void **state)
{
    assert_engine_right(*state, "thin_matrix", grouped(5, 4, 4));
    assert_engine_right(*state, "thin_matrix", grouped(3, 12, 4));
    assert_engine_right(*state, "thin_matrix", grouped(9, 2, 6));
    assert_engine_right(*state, "thin_matrix", grouped(3, 2, 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(planes_may_end_on_either_side_of_a_tile),
        device_test(terms_may_end_anywhere_in_a_step),
        device_test(paired_terms_may_start_in_the_middle_of_a_word),
        device_test(outputs_may_end_on_either_side_of_a_job),
        device_test(odd_rows_may_start_and_end_anywhere_in_a_vector),
        device_test(inputs_may_end_on_either_side_of_a_chunk),
        device_test(the_last_bundle_may_lack_groups),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
