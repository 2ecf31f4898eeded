/* A descriptor's defaults, and the names of its choices. */
#include "base/sized.h"
#include "base/util.h"

#include <ptxgen/resize.h>

const char *ptx_resize_mode_name(int mode)
{
    static const char *const names[] = {"nearest", "linear", "cubic"};
    return NAME_AT(names, mode);
}

const char *ptx_resize_coordinates_name(int coordinates)
{
    static const char *const names[] = {"usual", "asymmetric", "half_pixel", "pytorch_half_pixel",
                                        "align_corners"};
    return NAME_AT(names, coordinates);
}

const char *ptx_resize_rounding_name(int rounding)
{
    static const char *const names[] = {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"};
    return NAME_AT(names, rounding);
}

const char *ptx_resize_pass_name(int pass)
{
    static const char *const names[] = {"forward", "gradient"};
    return NAME_AT(names, pass);
}

void ptx_resize_desc_init(ptx_resize_desc *desc, size_t size)
{
    ptx_resize_desc defaults = {
        .batch = 1,
        .channels = 1,
        .out_batch = -1,
        .out_channels = -1,
        .out = ptx_dims_all(-1),
        .cubic_a = -0.75,
        .dtype = PTX_F32,
        .alignment = 16,
        .config = -1,
    };
    sized_write(desc, size, &defaults, sizeof defaults);
}
