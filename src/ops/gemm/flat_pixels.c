#include "ops/gemm/flat_pixels.h"

struct flat_pixels flat_pixels_of(const struct view *y)
{
    return (struct flat_pixels){y->extent[AXIS_W], y->extent[AXIS_H], 1, y->extent[AXIS_W]};
}

int64_t flat_positions(const struct flat_pixels *flat, const struct view *y)
{
    double count = (double)y->extent[AXIS_N] * (double)y->extent[AXIS_D] * (double)flat->strips *
                   (double)flat->rows * (double)flat->pitch;
    return count < 0x1p52 ? (int64_t)count : INT64_C(1) << 52;
}

void step_flat_pixels(struct step *step, const struct flat_pixels *flat, const struct view *y)
{
    step_divisor(step, "pitch", flat->pitch);
    step_axis_divisor(step, "rows", y->rank, AXIS_H, flat->rows);
    step_axis_divisor(step, "slices", y->rank, AXIS_D, y->extent[AXIS_D]);
    if (flat->may_be_cut) {
        step_divisor(step, "strips", flat->strips);
        step_size(step, "strip_width", PTX_U32, flat->strip_width);
    } else {
        step_constant(step, "strips", PTX_U32, 1);
        step_constant(step, "strip_width", PTX_U32, INT32_MAX);
    }
}

struct flat_pixel locate_pixel(ptx_builder *b, const struct signature *args, ptx_val position)
{
    struct flat_pixel pixel = {.at[AXIS_C] = ptx_u32(0)};
    ptx_val width = arg_value(b, args, "strip_width");
    ptx_val column = split_by_arg(b, &position, args, "pitch");
    pixel.at[AXIS_H] = split_by_arg(b, &position, args, "rows");
    ptx_val strip = split_by_arg(b, &position, args, "strips");
    pixel.at[AXIS_W] = ptx_mad(b, strip, width, column);
    pixel.at[AXIS_D] = split_by_arg(b, &position, args, "slices");
    pixel.at[AXIS_N] = position;
    pixel.in_strip = ptx_is_const(strip, NULL) ? ptx_bool(true) : ptx_lt(b, column, width);
    return pixel;
}
