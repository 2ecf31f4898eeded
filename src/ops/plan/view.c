#include "ops/plan/view.h"

#include "base/util.h"

#include <stdio.h>
#include <stdlib.h>

const char *const tile_counts[AXES] = {"tiles_n", "tiles_c", "tiles_d", "tiles_h", "tiles_w"};

void view_make_dense(struct view *view, ptx_layout layout)
{
    int64_t stride = 1;
    for (int level = 0; level < AXES; level++) {
        int axis = axis_at_level(layout == PTX_NHWC, level);
        view->stride[axis] = has_axis(view->rank, axis) ? stride : 0;
        stride *= view->extent[axis];
    }
}

struct view view_in_workspace(ptx_type type, int64_t images, int64_t channels, int64_t pixels,
                              ptx_layout layout)
{
    struct view view = {
        {ROLE_WORKSPACE}, type, 1, WORKSPACE_ALIGNMENT, {images, channels, 1, 1, pixels}};
    view_make_dense(&view, layout);
    return view;
}

int64_t view_elements(const struct view *view)
{
    int64_t count = 1;
    for (int axis = 0; axis < AXES; axis++)
        count *= view->extent[axis];
    return count;
}

int64_t view_bytes(const struct view *view)
{
    return view_elements(view) * ptx_type_size(view->type);
}

int64_t view_image_pixels(const struct view *view)
{
    return view->extent[AXIS_D] * view->extent[AXIS_H] * view->extent[AXIS_W];
}

ptx_dims view_spatial_size(const struct view *view)
{
    ptx_dims size = {.rank = view->rank};
    for (int i = 0; i < view->rank; i++)
        size.at[i] = view->extent[AXES - view->rank + i];
    return size;
}

bool view_is_contiguous(const struct view *view, int axis)
{
    return view->stride[axis] == 1 || view->extent[axis] == 1;
}

bool view_has_strides_of(const struct view *view, const struct view *other)
{
    for (int axis = 0; axis < AXES; axis++)
        if (view->extent[axis] > 1 && view->stride[axis] != other->stride[axis])
            return false;
    return true;
}

int view_vector(const struct view *view, int axis)
{
    if (!view_is_contiguous(view, axis))
        return 1;
    int64_t bits =
        min64(view->alignment, VECTOR_BYTES) / ptx_type_size(view->type) | view->extent[axis];
    if (axis == AXIS_W && view->widest_row_access)
        bits |= max64(view->widest_row_access / ptx_type_size(view->type), 1);
    for (int other = 0; other < AXES; other++)
        if (other != axis && view->extent[other] > 1)
            bits |= view->stride[other];
    return (int)lowest_bit(bits);
}

int64_t view_flat_stride(const struct view *view, int first)
{
    int64_t stride = 0, pixels = 1;
    for (int axis = AXIS_W; axis >= first; axis--) {
        if (axis == AXIS_C || view->extent[axis] == 1)
            continue;
        stride = pixels == 1 ? view->stride[axis] : stride;
        if (view->stride[axis] != stride * pixels)
            return 0;
        pixels *= view->extent[axis];
    }
    return pixels == 1 ? view->stride[AXIS_W] : stride;
}

void view_select(struct view *view, int axis, struct progression taken)
{
    int64_t offset = taken.first * view->stride[axis] * ptx_type_size(view->type);
    view->place.offset += offset;
    view->alignment = (int)lowest_bit(view->alignment | offset);
    view->extent[axis] = taken.count;
    view->stride[axis] *= taken.count > 1 ? taken.step : 1;
}

struct view view_swapped(struct view view, int axis, int other)
{
    struct view swapped = view;
    swapped.extent[axis] = view.extent[other];
    swapped.stride[axis] = view.stride[other];
    swapped.extent[other] = view.extent[axis];
    swapped.stride[other] = view.stride[axis];
    return swapped;
}

struct view view_as_one_row(struct view view)
{
    view.stride[AXIS_W] = view_flat_stride(&view, AXIS_D);
    view.extent[AXIS_W] = view_image_pixels(&view);
    view.extent[AXIS_D] = view.extent[AXIS_H] = view.rank = 1;
    view.stride[AXIS_D] = view.stride[AXIS_H] = 0;
    return view;
}

struct argument_name axis_argument(const char *owner, const char *what, int axis)
{
    struct argument_name name;
    snprintf(name.text, sizeof name.text, "%s_%s%c", owner, what, "ncdhw"[axis]);
    return name;
}

static ptx_type offset_type(const struct view *view, const int64_t overhang[AXES])
{
    double reach = 0;
    for (int axis = 0; axis < AXES; axis++)
        reach += (double)(view->extent[axis] + (overhang ? overhang[axis] : 0)) *
                 (double)llabs(view->stride[axis]);
    return reach < INT32_MAX ? PTX_S32 : PTX_S64;
}

static void add_tensor(struct step *step, const char *name, const struct view *view,
                       ptx_type offsets, bool fixed)
{
    for (int axis = 0; axis < AXES; axis++) {
        bool known = fixed || !has_axis(view->rank, axis);
        bool inner = view->stride[axis] == 1 || (axis == AXIS_W && view->stride[AXIS_C] == 1);
        step_integer(step, axis_argument(name, "", axis).text, PTX_U32, view->extent[axis],
                     known || axis == AXIS_C);
        step_integer(step, axis_argument(name, "stride_", axis).text, offsets, view->stride[axis],
                     known || inner || !view->stride[axis]);
    }
}

void step_tensor(struct step *step, const char *name, const struct view *view, bool is_output,
                 const int64_t overhang[AXES])
{
    (is_output ? step_output : step_input)(step, name, view->type, view->place);
    add_tensor(step, name, view, offset_type(view, overhang), false);
}

void step_fixed_tensor(struct step *step, const char *name, const struct view *view, bool is_output)
{
    (is_output ? step_output : step_input)(step, name, view->type, view->place);
    add_tensor(step, name, view, offset_type(view, NULL), true);
}

void step_axis_divisor(struct step *step, const char *name, int rank, int axis, int64_t value)
{
    if (has_axis(rank, axis) && axis != AXIS_C)
        step_divisor(step, name, value);
    else
        step_constant(step, name, PTX_U32, value);
}

struct tensor arg_tensor(ptx_builder *b, const struct signature *args, const char *name)
{
    struct tensor t = {.base = arg_buffer(b, args, name)};
    for (int axis = 0; axis < AXES; axis++) {
        t.extent[axis] = arg_value(b, args, axis_argument(name, "", axis).text);
        t.stride[axis] = arg_value(b, args, axis_argument(name, "stride_", axis).text);
    }
    return t;
}

static ptx_val as_offset(ptx_builder *b, const struct tensor *t, ptx_val count)
{
    return ptx_convert(b, ptx_convert(b, count, PTX_S32), ptx_type_of(t->stride[AXIS_N]));
}

ptx_ptr tensor_step(ptx_builder *b, const struct tensor *t, ptx_ptr from, int axis, ptx_val count)
{
    return ptx_at(b, from, ptx_mul(b, as_offset(b, t, count), t->stride[axis]));
}

ptx_val tensor_offset(ptx_builder *b, const struct tensor *t, const ptx_val at[AXES])
{
    ptx_val offset = ptx_int(0);
    for (int axis = 0; axis < AXES; axis++)
        offset = ptx_mad(b, as_offset(b, t, at[axis]), t->stride[axis], offset);
    return offset;
}

ptx_ptr tensor_at(ptx_builder *b, const struct tensor *t, const ptx_val at[AXES])
{
    return ptx_at(b, t->base, tensor_offset(b, t, at));
}

ptx_val tensor_holds(ptx_builder *b, const struct tensor *t, int axis, ptx_val at)
{
    return ptx_lt(b, at, t->extent[axis]);
}
