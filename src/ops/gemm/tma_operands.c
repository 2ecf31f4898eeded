#include "ops/gemm/tma_operands.h"

#include "base/util.h"
#include "ops/gemm/flat_pixels.h"

static bool is_plain_matrix(const struct conv_problem *p)
{
    return conv_maps_pixel_to_pixel(p) && view_flat_stride(&p->x, AXIS_N) > 0;
}

/* The last window's origin, counted from the input's last element. */
static int64_t upper_corner(const struct conv_problem *p, int axis)
{
    return (p->y.extent[axis] - 1) * p->window.stride[axis] - p->window.pad[axis] -
           (p->x.extent[axis] - 1);
}

/* The fields for corners and tap offsets share 16 bits among the spatial axes. */
static bool fits_im2col(const struct conv_problem *p)
{
    int64_t limit = INT64_C(1) << (16 / p->x.rank - 1);
    for (int axis = AXES - p->x.rank; axis < AXES; axis++) {
        int64_t lower = -(int64_t)p->window.pad[axis], upper = upper_corner(p, axis);
        if (p->window.stride[axis] > 8 || min64(lower, upper) < -limit ||
            max64(lower, upper) >= limit || window_span(&p->window, axis, 1) >= 2 * limit)
            return false;
    }
    return true;
}

bool tma_takes_window(const struct conv_problem *p)
{
    return is_plain_matrix(p) || fits_im2col(p);
}

static bool tma_takes_filter_rows(const struct conv_problem *p)
{
    return tma_takes(&p->w) &&
           (window_taps(&p->window) == 1 || view_flat_stride(&p->w, AXIS_D) > 0);
}

/* The filter that a turned one was made from. */
static struct view turned_back(const struct view *w)
{
    struct view back = view_swapped(*w, AXIS_N, AXIS_C);
    for (int axis = AXIS_D; axis < AXES; axis++)
        view_select(&back, axis, backwards(w->extent[axis]));
    return back;
}

bool filter_is_turned(const struct conv_problem *p)
{
    if (ptx_type_size(p->math) != 2 || p->groups > 1 || p->w.stride[AXIS_N] != 1)
        return false;
    struct view back = turned_back(&p->w);
    return tma_takes(&back) && !tma_takes_filter_rows(p);
}

bool tma_takes_filter(const struct conv_problem *p)
{
    return tma_takes_filter_rows(p) || filter_is_turned(p);
}

const char *tma_operands_need(const struct conv_problem *p)
{
    if (!tma_takes(&p->x) || !tma_takes_filter(p))
        return "channels last in x and w, with pointers and strides that are multiples of 16 bytes";
    /* A slice that reached into the next group could bring a NaN with it. */
    if (p->groups > 1 && p->w.extent[AXIS_C] * ptx_type_size(p->x.type) % SLICE_BYTES)
        return "groups whose input channels are a multiple of 32 bytes";
    if (!tma_takes_window(p))
        return "padding, stride and dilation within the TMA unit's limits";
    return NULL;
}

struct tma_operands tma_operands_of(const struct conv_problem *p)
{
    return (struct tma_operands){.window = p->window,
                                 .im2col_rank = is_plain_matrix(p) ? 0 : p->x.rank,
                                 .group_inputs = (int32_t)p->w.extent[AXIS_C]};
}

static ptx_tensor_map_desc pixel_map(const struct conv_problem *p, const struct wgmma_tile *tile)
{
    const struct view *x = &p->x;
    bool plain = is_plain_matrix(p);
    ptx_tensor_map_desc map = map_over(p->math, plain ? 2 : x->rank + 2, tile->row_bytes);
    map_axis(&map, 0, x->extent[AXIS_C], 1, tile->row_bytes / ptx_type_size(x->type));
    if (plain) {
        map_axis(&map, 1, conv_pixels(p), view_flat_stride(x, AXIS_N), tile_pixels(tile));
        return map;
    }
    map.pixels = (uint32_t)tile_pixels(tile);
    map_axis(&map, x->rank + 1, x->extent[AXIS_N], x->stride[AXIS_N], 1);
    for (int i = 0, axis = AXIS_W; i < x->rank; i++, axis--) {
        map_axis(&map, i + 1, x->extent[axis], x->stride[axis], 1);
        map.step[i + 1] = (uint32_t)p->window.stride[axis];
        map.lower[i] = -p->window.pad[axis];
        map.upper[i] = (int32_t)upper_corner(p, axis);
    }
    return map;
}

void step_tma_pixels(struct step *step, const struct conv_problem *p, const struct wgmma_tile *tile)
{
    ptx_tensor_map_desc map = pixel_map(p, tile);
    step_tensor_map(step, "x", &map, p->x.place);
}

static void step_turned_filter(struct step *step, const struct conv_problem *p,
                               const struct wgmma_tile *tile)
{
    struct view w = turned_back(&p->w);
    ptx_tensor_map_desc map = map_over(p->math, w.rank + 2, PLANAR_LINE_BYTES);
    map_axis(&map, 0, w.extent[AXIS_C], 1, PLANAR_BOX);
    map_axis(&map, 1, w.extent[AXIS_N], w.stride[AXIS_N], tile->row_bytes / ptx_type_size(w.type));
    for (int i = 0, axis = AXIS_W; i < w.rank; i++, axis--)
        map_axis(&map, i + 2, w.extent[axis], w.stride[axis], 1);
    step_tensor_map(step, "w", &map, w.place);
}

void step_tma_filter(struct step *step, const struct conv_problem *p, const struct wgmma_tile *tile)
{
    if (filter_is_turned(p)) {
        step_turned_filter(step, p, tile);
        return;
    }
    const struct view *w = &p->w;
    ptx_tensor_map_desc map = map_over(p->math, 3, tile->row_bytes);
    map_axis(&map, 0, w->extent[AXIS_C], 1, tile->row_bytes / ptx_type_size(w->type));
    map_axis(&map, 1, window_taps(&p->window), view_flat_stride(w, AXIS_D), 1);
    map_axis(&map, 2, w->extent[AXIS_N], w->stride[AXIS_N], tile_channels(tile));
    step_tensor_map(step, "w", &map, w->place);
}

struct reduction_step locate_step(ptx_builder *b, const struct window *window, int chunk_inputs,
                                  ptx_val step)
{
    ptx_val tap = split_by(b, &step, window_taps(window));
    return (struct reduction_step){ptx_mul(b, step, ptx_int(chunk_inputs)), tap};
}

ptx_tma_box filter_box(ptx_builder *b, const struct signature *args, ptx_val output,
                       struct reduction_step step)
{
    return (ptx_tma_box){arg_value(b, args, "w"), 3, .at = {step.channel, step.tap, output}};
}

ptx_tma_box first_pixel_box(ptx_builder *b, const struct signature *args,
                            const struct tma_operands *operands, const struct tile_origin *origin)
{
    const struct window *window = &operands->window;
    int rank = operands->im2col_rank;
    struct flat_pixel pixel = locate_pixel(b, args, origin->pixel);
    ptx_tma_box box = {arg_value(b, args, "x"), rank + 2};
    box.at[0] = ptx_mul(b, origin->group, ptx_int(operands->group_inputs));
    for (int i = 0, axis = AXIS_W; i < rank; i++, axis--)
        box.at[i + 1] =
            ptx_mad(b, pixel.at[axis], ptx_int(window->stride[axis]), ptx_int(-window->pad[axis]));
    box.at[rank + 1] = rank ? pixel.at[AXIS_N] : origin->pixel;
    return box;
}

ptx_tma_box pixel_box_at(ptx_builder *b, const struct tma_operands *operands, ptx_tma_box first,
                         struct reduction_step step)
{
    const struct window *window = &operands->window;
    first.at[0] = ptx_add(b, first.at[0], step.channel);
    for (int i = 0, axis = AXIS_W; i < operands->im2col_rank; i++, axis--)
        first.offset[i] =
            ptx_mul(b, split_by(b, &step.tap, window->taps[axis]), ptx_int(window->dilation[axis]));
    return first;
}
