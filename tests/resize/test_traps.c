/* Problems of the kinds that resize implementations have got wrong, with their right values. */
#include "resize/problems.h"

#include <math.h>
#include <stdlib.h>

enum { LONGEST = 128 * 128 };

static const double *ramp(void)
{
    static double values[LONGEST];
    for (int i = 0; i < LONGEST; i++)
        values[i] = i;
    return values;
}

static const double *ones(void)
{
    static double values[LONGEST];
    for (int i = 0; i < LONGEST; i++)
        values[i] = 1;
    return values;
}

static void assert_near(double got, double want, double tolerance)
{
    if (got != want && !(fabs(got - want) <= tolerance))
        fail_msg("got %.17g, not %.17g", got, want);
}

/* On every candidate. */
static void assert_gives(ptx_handle *handle, const ptx_resize_desc *desc, const double *x,
                         const double *want, double tolerance)
{
    struct resize_ways ways = resize_ways_of(ptx_handle_target(handle), desc);
    for (int way = 0; way < ways.count; way++) {
        double *y = resize_values(handle, &ways.at[way], x);
        for (int64_t i = 0; i < (desc->pass ? count_inputs(desc) : count_outputs(desc)); i++)
            assert_near(y[i], want[i], tolerance);
        free(y);
    }
}

static ptx_resize_desc nearest(int64_t in, int64_t out, ptx_resize_coordinates coordinates,
                               ptx_resize_rounding rounding)
{
    ptx_resize_desc desc = resize_problem(PTX_RESIZE_NEAREST, ptx_dims1(in), ptx_dims1(out));
    desc.coordinates = coordinates;
    desc.rounding = rounding;
    return desc;
}

static double source_of(ptx_handle *handle, const ptx_resize_desc *desc, int output)
{
    double *y = resize_values(handle, desc, ramp()), source = y[output];
    free(y);
    return source;
}

static void each_rounding_rule_breaks_ties_its_own_way(void **state)
{
    static const double sources[][6] = {
        [PTX_RESIZE_FLOOR] = {1, 4, 7, 11, 14, 17},
        [PTX_RESIZE_CEIL] = {2, 5, 8, 12, 15, 18},
        [PTX_RESIZE_ROUND_PREFER_FLOOR] = {1, 4, 8, 11, 14, 18},
        [PTX_RESIZE_ROUND_PREFER_CEIL] = {1, 5, 8, 11, 15, 18},
    };
    for (int rounding = 0; rounding < COUNT_OF(sources); rounding++) {
        ptx_resize_desc desc = nearest(20, 6, PTX_RESIZE_HALF_PIXEL, rounding);
        assert_gives(*state, &desc, ramp(), sources[rounding], 0);
    }
}

static void nearest_exact_takes_the_upper_input_on_a_tie(void **state)
{
    ptx_resize_desc desc = nearest(20, 11, PTX_RESIZE_HALF_PIXEL, PTX_RESIZE_ROUND_PREFER_CEIL);
    assert_near(source_of(*state, &desc, 5), 10, 0);
    desc.flags = PTX_RESIZE_TORCH_INDICES;
    assert_near(source_of(*state, &desc, 5), 10, 0);
}

/* 41 * 2 / 82 is 1, and in f32 just below. */
static void the_default_is_exact_where_pytorch_rounds(void **state)
{
    ptx_resize_desc desc = nearest(2, 82, PTX_RESIZE_USUAL, PTX_RESIZE_FLOOR);
    assert_near(source_of(*state, &desc, 41), 1, 0);
    desc.flags = PTX_RESIZE_TORCH_INDICES;
    assert_near(source_of(*state, &desc, 41), 0, 0);
}

/* The double nearest to 0.1 is a little more, which would give 9 and 19. */
static void a_scale_is_the_fraction_that_it_stands_for(void **state)
{
    ptx_resize_desc desc = nearest(30, -1, PTX_RESIZE_USUAL, PTX_RESIZE_FLOOR);
    desc.scales[0] = 0.1;
    assert_gives(*state, &desc, ramp(), (double[]){0, 10, 20}, 0);
}

/* Its one output lies far beyond the input, and its widened filter still reaches back. */
static void an_output_beyond_the_input_is_right(void **state)
{
    ptx_resize_desc desc = resize_problem(PTX_RESIZE_LINEAR, ptx_dims1(5), ptx_dims1(1));
    desc.scales[0] = 0.01;
    for (desc.flags = 0; desc.flags <= PTX_RESIZE_ANTIALIAS; desc.flags++)
        for (desc.pass = PTX_RESIZE_FORWARD; desc.pass <= PTX_RESIZE_GRADIENT; desc.pass++)
            assert_resize_is_right(*state, &desc);
}

/* In f32, these positions would be off by up to an eighth of an input. */
static void positions_stay_exact_along_a_long_axis(void **state)
{
    ptx_resize_desc desc = resize_problem(PTX_RESIZE_LINEAR, ptx_dims1(3000017), ptx_dims1(1009));
    assert_resize_is_right(*state, &desc);
}

static void an_axis_of_one_element_is_finite_in_both_corner_modes(void **state)
{
    for (int mode = PTX_RESIZE_LINEAR; mode <= PTX_RESIZE_CUBIC; mode++) {
        ptx_resize_desc desc = resize_problem(mode, ptx_dims2(1, 6), ptx_dims2(1, 9));
        assert_gives(*state, &desc, ones(), ones(), 1e-6);
        desc.coordinates = PTX_RESIZE_ALIGN_CORNERS;
        assert_gives(*state, &desc, ones(), ones(), 1e-6);
    }
}

static void one_output_is_the_centre_or_for_pytorch_half_pixel_the_start(void **state)
{
    ptx_resize_desc desc = resize_problem(PTX_RESIZE_LINEAR, ptx_dims1(4), ptx_dims1(1));
    assert_gives(*state, &desc, ramp(), (double[]){1.5}, 0);
    desc.coordinates = PTX_RESIZE_PYTORCH_HALF_PIXEL;
    assert_gives(*state, &desc, ramp(), (double[]){0}, 0);
}

static void the_same_size_copies_even_infinity(void **state)
{
    const double x[] = {0.1f, 1, 2, 3, 4, INFINITY, 6, 7, 8, 9, -1e30f, 11};
    ptx_resize_desc desc = resize_problem(PTX_RESIZE_CUBIC, ptx_dims2(3, 4), ptx_dims2(3, 4));
    assert_gives(*state, &desc, x, x, 0);
}

static void a_nan_reaches_only_the_outputs_that_read_it(void **state)
{
    ptx_resize_desc desc = resize_problem(PTX_RESIZE_LINEAR, ptx_dims1(6), ptx_dims1(12));
    double *y = resize_values(*state, &desc, (double[]){0, 1, 2, 3, NAN, 5});
    for (int o = 0; o < 12; o++)
        assert_int_equal(!!isnan(y[o]), o >= 7 && o <= 10);
    free(y);
}

/* The weights are 1, 3, 3, 1 over 8, less those beyond the edge. */
static void antialiasing_widens_the_filter_and_rescales_at_the_edge(void **state)
{
    ptx_resize_desc desc = resize_problem(PTX_RESIZE_LINEAR, ptx_dims1(6), ptx_dims1(3));
    desc.flags = PTX_RESIZE_ANTIALIAS;
    assert_gives(*state, &desc, (double[]){0, 7, 0, 0, 56, 0}, (double[]){3, 7.875, 24}, 1e-5);
}

/* Column i of the forward's matrix must be row i of the gradient's. */
static void assert_transposed(ptx_handle *handle, ptx_resize_desc desc)
{
    enum { MOST = 16 };
    double unit[2 * MOST] = {[MOST] = 1}, matrix[MOST][MOST] = {0};
    int64_t inputs = count_inputs(&desc), outputs = count_outputs(&desc);
    desc.dtype = PTX_F64;
    for (int i = 0; i < inputs; i++) {
        double *column = resize_values(handle, &desc, unit + MOST - i);
        for (int o = 0; o < outputs; o++)
            matrix[o][i] = column[o];
        free(column);
    }
    desc.pass = PTX_RESIZE_GRADIENT;
    for (int o = 0; o < outputs; o++) {
        double *row = resize_values(handle, &desc, unit + MOST - o);
        for (int i = 0; i < inputs; i++)
            assert_near(row[i], matrix[o][i], 0);
        free(row);
    }
}

static void the_gradient_is_the_transpose_of_the_forward_pass(void **state)
{
    ptx_resize_desc desc = resize_problem(PTX_RESIZE_NEAREST, ptx_dims2(2, 4), ptx_dims_all(-1));
    desc.scales[0] = desc.scales[1] = 1.25;
    assert_transposed(*state, desc);
    desc.flags = PTX_RESIZE_TORCH_INDICES;
    assert_transposed(*state, desc);
    assert_transposed(*state, resize_problem(PTX_RESIZE_CUBIC, ptx_dims1(5), ptx_dims1(13)));
    desc = resize_problem(PTX_RESIZE_CUBIC, ptx_dims1(13), ptx_dims1(5));
    assert_transposed(*state, desc);
    desc.flags = PTX_RESIZE_ANTIALIAS;
    assert_transposed(*state, desc);
}

static void a_16_bit_gradient_is_summed_in_f32(void **state)
{
    ptx_resize_desc desc = resize_problem(PTX_RESIZE_CUBIC, ptx_dims2(1, 1), ptx_dims2(128, 128));
    desc.dtype = PTX_F16;
    desc.pass = PTX_RESIZE_GRADIENT;
    assert_gives(*state, &desc, ones(), (double[]){16384}, 0);
}

/* In f32, adding 1 to 2^24 changes nothing. */
static void a_very_long_sum_loses_no_terms(void **state)
{
    static double x[LONGEST];
    for (int i = 0; i < LONGEST; i++)
        x[i] = i ? 1 : 0x1p24 - 1;
    x[1] = 2;
    ptx_resize_desc desc = nearest(1, LONGEST, PTX_RESIZE_USUAL, PTX_RESIZE_FLOOR);
    desc.pass = PTX_RESIZE_GRADIENT;
    assert_gives(*state, &desc, x, (double[]){0x1p24 + LONGEST - 1}, 1);
}

static void the_gradient_of_an_empty_output_is_zero(void **state)
{
    ptx_resize_desc desc = resize_problem(PTX_RESIZE_LINEAR, ptx_dims2(2, 2), ptx_dims2(3, 0));
    desc.pass = PTX_RESIZE_GRADIENT;
    assert_gives(*state, &desc, NULL, (double[4]){0}, 0);
}

static void more_images_than_a_grid_has_rows_are_right(void **state)
{
    ptx_resize_desc desc = resize_problem(PTX_RESIZE_NEAREST, ptx_dims2(1, 1), ptx_dims2(3, 3));
    desc.batch = 70000;
    desc.channels = 4;
    assert_resize_is_right(*state, &desc);
}

/* One below, at and above the lengths at which a row fills a warp, a block and the stage. */
static void rows_of_every_alignment_are_right_on_every_candidate(void **state)
{
    static const int64_t widths[] = {1, 3, 127, 128, 129, 513, 2047, 2049};
    for (int i = 0; i < COUNT_OF(widths); i++) {
        ptx_resize_desc desc =
            resize_problem(PTX_RESIZE_LINEAR, ptx_dims2(3, 50), ptx_dims2(5, widths[i]));
        desc.channels = 3;
        struct resize_ways ways = resize_ways_of(ptx_handle_target(*state), &desc);
        for (int way = 0; way < ways.count; way++)
            assert_resize_is_right(*state, &ways.at[way]);
    }
}

static void an_output_past_2_to_the_32_elements_is_right_to_its_end(void **state)
{
    if (!test_on_gpu())
        skip();
    ptx_resize_desc desc =
        resize_problem(PTX_RESIZE_NEAREST, ptx_dims2(512, 512), ptx_dims2(1024, 1024));
    desc.batch = 17;
    desc.channels = 256;
    desc.dtype = PTX_BF16;
    desc.layout = PTX_NHWC;
    assert_resize_is_right(*state, &desc);
    desc.pass = PTX_RESIZE_GRADIENT;
    assert_resize_is_right(*state, &desc);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        device_test(each_rounding_rule_breaks_ties_its_own_way),
        device_test(nearest_exact_takes_the_upper_input_on_a_tie),
        device_test(the_default_is_exact_where_pytorch_rounds),
        device_test(a_scale_is_the_fraction_that_it_stands_for),
        device_test(an_output_beyond_the_input_is_right),
        device_test(positions_stay_exact_along_a_long_axis),
        device_test(an_axis_of_one_element_is_finite_in_both_corner_modes),
        device_test(one_output_is_the_centre_or_for_pytorch_half_pixel_the_start),
        device_test(the_same_size_copies_even_infinity),
        device_test(a_nan_reaches_only_the_outputs_that_read_it),
        device_test(antialiasing_widens_the_filter_and_rescales_at_the_edge),
        device_test(the_gradient_is_the_transpose_of_the_forward_pass),
        device_test(a_16_bit_gradient_is_summed_in_f32),
        device_test(a_very_long_sum_loses_no_terms),
        device_test(the_gradient_of_an_empty_output_is_zero),
        device_test(more_images_than_a_grid_has_rows_are_right),
        device_test(rows_of_every_alignment_are_right_on_every_candidate),
        device_test(an_output_past_2_to_the_32_elements_is_right_to_its_end),
    };
    return run_shard(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
