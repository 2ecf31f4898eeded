#include "ops/conv/padding.h"

ptx_pad_mode pad_mode_along(const struct conv_problem *p, int axis)
{
    bool is_mapped = p->pad_mode != PTX_PAD_ZEROS && axis > AXIS_C && conv_reaches_padding(p, axis);
    return is_mapped ? p->pad_mode : PTX_PAD_ZEROS;
}

void list_pad_modes(const struct conv_problem *p, ptx_pad_mode modes[AXES])
{
    for (int axis = 0; axis < AXES; axis++)
        modes[axis] = pad_mode_along(p, axis);
}

static ptx_val reflect(ptx_builder *b, ptx_val at, ptx_val last)
{
    return ptx_sub(b, last, ptx_abs(b, ptx_sub(b, last, ptx_abs(b, at))));
}

static ptx_val wrap(ptx_builder *b, ptx_val at, ptx_val size)
{
    ptx_val lowered = ptx_select(b, ptx_ge(b, at, size), ptx_sub(b, at, size), at);
    return ptx_select(b, ptx_lt(b, at, ptx_int(0)), ptx_add(b, at, size), lowered);
}

ptx_val pad_coordinate(ptx_builder *b, ptx_pad_mode mode, ptx_val at, ptx_val extent)
{
    if (mode == PTX_PAD_ZEROS)
        return ptx_convert(b, at, PTX_U32);
    ptx_type type = ptx_type_of(at) == PTX_S64 ? PTX_S64 : PTX_S32;
    ptx_val from = ptx_convert(b, at, type), size = ptx_convert(b, extent, type);
    ptx_val last = ptx_sub(b, size, ptx_int(1));
    ptx_val to = mode == PTX_PAD_REFLECT    ? reflect(b, from, last)
                 : mode == PTX_PAD_CIRCULAR ? wrap(b, from, size)
                                            : ptx_max(b, ptx_min(b, from, last), ptx_int(0));
    return ptx_convert(b, to, PTX_U32);
}
