/* f32 in split precision on wgmma, at the edges of its tiles, steps and rings. */
#include "conv/problems.h"

/* On a target of one SM, a block takes every tile in turn and goes round its rings. */
static void assert_configs_right(ptx_conv_desc desc, enum check_data data)
{
    desc.engine = "implicit_split";
    desc.flags |= PTX_CONV_BIAS;
    assert_right_on_hopper(desc, 1, data);
}

static void planes_are_exact_past_the_edges_of_tiles_and_groups(void **state)
{
    (void)state;
    ptx_conv_desc desc = problem(2, 2 * 36, ptx_dims2(14, 14), 2 * 131, 1);
    desc.groups = 2;
    assert_configs_right(desc, CHECK_SMALL_INTEGERS);
}

static void channels_last_is_exact_past_the_edges_of_tiles(void **state)
{
    (void)state;
    ptx_conv_desc desc = same_problem(1, 20, ptx_dims2(13, 15), 100, 3);
    desc.layout = PTX_NHWC;
    assert_configs_right(desc, CHECK_SMALL_INTEGERS);
}

static void long_sums_hold_the_f32_bound(void **state)
{
    (void)state;
    assert_configs_right(problem(1, 8192, ptx_dims1(32), 8, 1), CHECK_NORMAL);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(planes_are_exact_past_the_edges_of_tiles_and_groups),
        cmocka_unit_test(channels_last_is_exact_past_the_edges_of_tiles),
        cmocka_unit_test(long_sums_hold_the_f32_bound),
    };
    return run_shard(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
