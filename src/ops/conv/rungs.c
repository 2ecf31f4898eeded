#include "ops/conv/rungs.h"

#include "base/util.h"

#include <stdlib.h>
#include <string.h>

/* Images up to SMALL_SIDE have classes of their own, and those up to TINY_SIDE keep their
 * alignment. One side of LARGE_SIDE stands for all that are longer. */
enum { TINY_SIDE = 32, SMALL_SIDE = 64, LARGE_SIDE = 128 };

/* Rungs are this many times as many pixels apart, up to so many outputs for each SM. */
enum { WORK_STEP = 4, AMPLE_OUTPUTS = 1 << 18 };

enum { WORD_BYTES = 4 };

/* Whether engines may take each image for one long row. */
static bool is_flat(const struct conv_problem *p)
{
    for (int axis = AXIS_D; axis < AXES; axis++)
        if (p->window.taps[axis] > 1 || p->window.stride[axis] > 1 || conv_reaches_padding(p, axis))
            return false;
    return view_flat_stride(&p->x, AXIS_D) && view_flat_stride(&p->y, AXIS_D) &&
           view_elements(&p->x) / p->x.extent[AXIS_C] == conv_pixels(p);
}

static struct view rows_of(const struct view *view, bool flat)
{
    return flat ? view_as_one_row(*view) : *view;
}

/* The alignment that all rows have, in bytes. */
static int row_alignment(const struct view *view)
{
    int64_t elements = view->extent[AXIS_W] * view->stride[AXIS_W];
    for (int axis = 0; axis < AXIS_W; axis++)
        if (view->extent[axis] > 1 && !(axis == AXIS_C && view_has_channels_last(view)))
            elements |= view->stride[axis];
    return (int)lowest_bit(elements * ptx_type_size(view->type) | view->alignment |
                           view->widest_row_access | VECTOR_BYTES);
}

void coarsen_rows(struct conv_problem *p)
{
    bool flat = is_flat(p);
    struct view x = rows_of(&p->x, flat), y = rows_of(&p->y, flat);
    if (has_tiny_images(p))
        return;
    int bytes = (int)min64(row_alignment(&x), row_alignment(&y));
    p->x.widest_row_access = p->y.widest_row_access =
        bytes == VECTOR_BYTES ? 0 : (int)min64(bytes, WORD_BYTES);
    if (row_alignment(&x) == VECTOR_BYTES)
        p->x.widest_row_access = 0;
}

/* ---- Sizes ---- */

int64_t side_class(int64_t side)
{
    int64_t power = next_power_of_two(side);
    return power >= 8 && power <= SMALL_SIDE && side <= power / 8 * 7 ? power / 8 * 7 : power;
}

/* Axes that are not much shorter than the longest are as long as it. Few frames stay few. */
static struct rung plane_class(const struct view *y, bool as_large)
{
    int64_t longest = max64(max64(y->extent[AXIS_D], y->extent[AXIS_H]), y->extent[AXIS_W]);
    int64_t small = y->rank == 1 ? 16 * SMALL_SIDE : SMALL_SIDE;
    bool is_large = as_large || longest > small;
    struct rung sizes = {{1, 1, 1, 1, 1}, .is_large = is_large};
    for (int axis = AXES - y->rank; axis < AXES; axis++) {
        bool is_short = 4 * y->extent[axis] <= min64(longest, 2 * small) || y->extent[axis] == 1 ||
                        (axis == AXIS_D && y->extent[axis] <= small);
        sizes.extent[axis] = is_short   ? next_power_of_two(y->extent[axis])
                             : is_large ? (y->rank == 1 ? 32 : 1) * LARGE_SIDE
                                        : side_class(longest);
    }
    return sizes;
}

/* Past this many pixels, more no longer change the best config. */
static int64_t many_pixels(const struct view *y, const ptx_target *target)
{
    return next_power_of_two(
        ceil_div((int64_t)target->sm_count * AMPLE_OUTPUTS, y->extent[AXIS_C]));
}

/* Rounds the batch up, so that a winner is known to reach the top of its rung, or else shortens the
 * outer axes of a large plane. */
static struct rung with_pixels(struct rung sizes, int64_t pixels)
{
    int64_t *extent = sizes.extent, plane = extent[AXIS_D] * extent[AXIS_H] * extent[AXIS_W];
    extent[AXIS_N] = ceil_div(pixels, plane);
    for (int axis = AXIS_D; axis < AXES && sizes.is_large; axis++)
        while (plane > pixels + pixels / 2 && extent[axis] > SMALL_SIDE) {
            plane = plane / extent[axis] * (extent[axis] / 16 * 8);
            extent[axis] = extent[axis] / 16 * 8;
        }
    return sizes;
}

/* ---- Stand-ins ---- */

/* The same layout at other extents. Pixels that were reversed or unevenly spaced stay so. */
static void resize_view(struct view *view, const int64_t extent[AXES], int row_bytes)
{
    bool last = view_has_channels_last(view);
    bool has_gaps = !view_flat_stride(view, last ? AXIS_N : AXIS_D);
    int64_t stride = max64(llabs(view->stride[AXIS_W]), 1);
    if (last)
        view->alignment = view_vector(view, AXIS_C) * ptx_type_size(view->type);
    for (int axis = AXIS_W; axis >= AXIS_N; axis--) {
        if (axis != AXIS_C)
            view->extent[axis] = extent[axis];
        if (!has_axis(view->rank, axis) || (axis == AXIS_C && last))
            continue;
        view->stride[axis] = axis == AXIS_W ? view->stride[axis] : stride;
        stride *= view->extent[axis] * (axis == AXIS_W && has_gaps ? 2 : 1);
    }
    view->place.offset = 0;
    view->widest_row_access = row_bytes % VECTOR_BYTES;
}

/* The longest row up to `most` that is no better aligned than the problem's own. */
static int64_t row_like(const struct view *rows, int64_t most)
{
    int64_t pixel_bytes = max64(llabs(rows->stride[AXIS_W]), 1) * ptx_type_size(rows->type);
    int64_t unit = row_alignment(rows) / lowest_bit(pixel_bytes | VECTOR_BYTES);
    if (row_alignment(rows) == VECTOR_BYTES || !unit || most < unit)
        return most;
    return most - (most + unit) % (2 * unit);
}

int64_t surplus_inputs(const struct conv_problem *p, int axis)
{
    return ceil_div(p->x.extent[axis], p->window.stride[axis]) - p->y.extent[axis];
}

/* A view with long strides may pass 64 bits at other extents. */
static bool can_resize(const struct view *view, const int64_t extent[AXES])
{
    double reach = (double)llabs(view->stride[AXIS_W]);
    for (int axis = 0; axis < AXES; axis++)
        reach *= (double)(axis == AXIS_C ? view->extent[axis] : extent[axis]);
    return reach < 0x1p56;
}

/* Whether its axes nest as in one of the two layouts, which is all that resize_view can keep. */
static bool is_orderly(const struct view *view)
{
    int64_t inner = 0;
    for (int level = 0; level < AXES; level++) {
        int axis = axis_at_level(view_has_channels_last(view), level);
        if (view->extent[axis] > 1 && view->stride[axis] && llabs(view->stride[axis]) < inner)
            return false;
        inner = view->extent[axis] > 1 ? max64(inner, llabs(view->stride[axis])) : inner;
    }
    return true;
}

/* False if the padding leaves no input, or the tensors would be too large or unlike their own. */
static bool stand_in(const struct conv_problem *p, struct rung out, struct conv_problem *rung)
{
    if (!is_orderly(&p->x) || !is_orderly(&p->y))
        return false;
    bool flat = is_flat(p);
    struct view x_rows = rows_of(&p->x, flat), y_rows = rows_of(&p->y, flat);
    if (!flat && out.extent[AXIS_W] > SMALL_SIDE)
        out.extent[AXIS_W] = row_like(&y_rows, out.extent[AXIS_W]);
    struct rung in = out;
    for (int axis = AXIS_D; axis < AXES; axis++) {
        int64_t most = (out.extent[axis] + surplus_inputs(p, axis)) * p->window.stride[axis];
        if (p->pass == PTX_CONV_DATA_GRADIENT && axis == AXIS_W) /* its phases depend on this */
            most -= round_up(p->x.extent[axis], p->window.stride[axis]) - p->x.extent[axis];
        in.extent[axis] = has_axis(p->x.rank, axis) ? most : 1;
        if (in.extent[axis] < 1 || in.extent[axis] > 1 << 12 << (p->x.rank == 1 ? 12 : 0))
            return false;
    }
    if (!can_resize(&p->x, in.extent) || !can_resize(&p->y, out.extent))
        return false;
    *rung = *p;
    resize_view(&rung->x, in.extent, row_alignment(&x_rows));
    resize_view(&rung->y, out.extent, row_alignment(&y_rows));
    return true;
}

bool has_tiny_images(const struct conv_problem *p)
{
    return max64(max64(p->y.extent[AXIS_D], p->y.extent[AXIS_H]), p->y.extent[AXIS_W]) <= TINY_SIDE;
}

/* Large images in plenty, then the problem's own images with more pixels, as many, and fewer. */
int rungs_of(const struct conv_problem *p, const ptx_target *target, struct rung rungs[MAX_RUNGS])
{
    int64_t many = many_pixels(&p->y, target), pixels = many;
    while (pixels / WORK_STEP >= conv_pixels(p))
        pixels /= WORK_STEP;
    struct rung large = plane_class(&p->y, true), own = plane_class(&p->y, false);
    int count = 0;
    large.pixels = many;
    if (!has_tiny_images(p))
        rungs[count++] = large;
    int64_t fewest = has_tiny_images(p) ? pixels : max64(pixels / WORK_STEP, 1);
    for (own.pixels = pixels * WORK_STEP; own.pixels >= fewest; own.pixels /= WORK_STEP)
        if (own.pixels < many || (own.pixels == many && !own.is_large))
            rungs[count++] = own;
    return count;
}

bool rung_problem(const struct conv_problem *p, const struct rung *rung, int trial,
                  struct conv_problem *problem)
{
    static const int sixteenths[TRIALS][2] = {{16, 9}, {9, 11}, {13, 5}, {19, 15}, {27, 7}};
    struct rung sizes = *rung;
    for (int axis = AXIS_D; axis < AXES; axis++)
        if (rung->is_large && sizes.extent[axis] >= LARGE_SIDE)
            sizes.extent[axis] = sizes.extent[axis] / 16 * sixteenths[trial][0];
    return stand_in(p, with_pixels(sizes, max64(rung->pixels * sixteenths[trial][1] / 16, 1)),
                    problem);
}

static uint64_t hash_view(uint64_t hash, const struct view *view)
{
    int64_t facts[] = {view->type, view->rank, view->alignment, view->widest_row_access};
    hash = hash_bytes(hash, facts, sizeof facts);
    hash = hash_bytes(hash, view->extent, sizeof view->extent);
    return hash_bytes(hash, view->stride, sizeof view->stride);
}

uint64_t problem_hash(const struct conv_problem *p)
{
    int64_t facts[] = {
        p->groups,   p->math,      p->strict,           p->pass,
        p->pad_mode, p->is_border, p->is_untransformed, p->fusion.residual.alignment};
    uint64_t hash = hash_bytes(HASH_START, facts, sizeof facts);
    hash = hash_bytes(hash, &p->window, sizeof p->window);
    hash = hash_bytes(hash, &p->epilogue, sizeof p->epilogue);
    return hash_view(hash_view(hash_view(hash, &p->x), &p->w), &p->y);
}
