/* Choosing the frame's shapes: cutting the filter into pieces, and dy into tiles. */
#include "base/util.h"
#include "ops/conv/padding.h"
#include "ops/depthwise/frame.h"
#include "ops/depthwise_wgrad/layout.h"

enum {
    FEWEST_BYTES = 64, /* that a thread fetches for a tile */
    MOST_BYTES = 256,
    ROW_PIXELS = 64,  /* with channels last; planar rows are twice as long */
    PLANAR_WARPS = 4, /* channels last takes twice as many */
    LARGE_SIDE = 64,  /* with run-time sizes, longer ones all share their kernels */
};

struct search {
    struct planes_layout layout;
    struct choices *choices;
    bool has_fit;
    bool wants_one; /* any shape that fits is as good as another, so all sizes share the first */
};

/* The least that covers `all` in as few turns as `most` does. */
static int32_t balanced(int64_t all, int64_t most)
{
    return (int32_t)even_part(all, max64(most, 1));
}

static int64_t patches_needed(const struct search *search, int axis)
{
    return ceil_div(known_size(search->layout.p->y.extent[axis], axis, search->choices->specialize),
                    search->layout.s.shape.patch[axis]);
}

/* Spends patches on W until rows are long enough, and the rest on the other axes. A tile that is
 * one long row takes whole groups. */
static void grow_tile(struct search *search, int64_t budget)
{
    struct planes_shape *shape = &search->layout.s.shape;
    int64_t row = (view_has_channels_last(&search->layout.p->y) ? ROW_PIXELS : 2 * ROW_PIXELS) /
                  shape->patch[AXIS_W];
    int64_t across = min64(budget, max64(row, budget / patches_needed(search, AXIS_H)));
    for (int i = 0; i < COUNT_OF(pixel_axes); i++) {
        int axis = pixel_axes[i];
        shape->patches[axis] = balanced(patches_needed(search, axis), i ? budget : across);
        budget /= shape->patches[axis];
    }
    if (planes_patches(shape) == shape->patches[AXIS_W] && shape->patches[AXIS_W] > row)
        shape->patches[AXIS_W] =
            (int32_t)round_up(shape->patches[AXIS_W], search->layout.kernel->group);
}

static void find_whole_axes(struct search *search)
{
    struct planes_shape *shape = &search->layout.s.shape;
    for (int axis = AXIS_D; axis < AXES; axis++) {
        int64_t x = known_size(search->layout.p->x.extent[axis], axis, search->choices->specialize);
        int64_t dy =
            known_size(search->layout.p->y.extent[axis], axis, search->choices->specialize);
        bool is_whole = (int64_t)shape->patch[axis] * shape->patches[axis] >= dy &&
                        max64(x, dy) <= (search->choices->specialize ? INT16_MAX : LARGE_SIDE);
        shape->longest_x[axis - AXIS_D] = (int16_t)(is_whole ? x : 0);
        shape->longest_dy[axis - AXIS_D] = (int16_t)(is_whole ? dy : 0);
    }
}

static bool is_done(const struct search *search)
{
    return search->wants_one && search->has_fit;
}

/* Tiles give each thread about so many bytes to fetch, in whole rounds of patches. */
static void list_lengths(struct search *search)
{
    struct planes_shape *shape = &search->layout.s.shape;
    const int32_t *stride = search->layout.s.window.stride;
    int64_t round = (int64_t)search->layout.kernel->group * shape->shares, previous = 0;
    int64_t patch_bytes = (int64_t)shape->patch[AXIS_H] * shape->patch[AXIS_W] *
                          shape->patches[AXIS_C] * (1 + stride[AXIS_H] * stride[AXIS_W]) *
                          ptx_type_size(search->layout.p->y.type);
    for (int64_t bytes = MOST_BYTES >> search->wants_one; bytes >= FEWEST_BYTES && !is_done(search);
         bytes /= 2) {
        grow_tile(search, round * max64(planes_threads(shape) * bytes / (patch_bytes * round), 1));
        find_whole_axes(search);
        if (planes_patches(shape) != previous)
            search->has_fit |= consider_planes(&search->layout, search->choices);
        previous = planes_patches(shape);
    }
}

static void list_tiles(struct search *search)
{
    int64_t rows =
        known_size(search->layout.p->y.extent[AXIS_H], AXIS_H, search->choices->specialize);
    int32_t tallest = (int32_t)min64(next_power_of_two(rows), PLANES_MAX_ROWS >> search->wants_one);
    for (int32_t height = tallest; height > 1 || (height && (rows == 1 || !search->has_fit));
         height /= 2) {
        search->layout.s.shape.patch[AXIS_H] = fitted_length(rows, height);
        list_lengths(search);
    }
}

/* The largest piece whose sums fit, in whole filter rows if it can. */
static bool cut_filter(struct search *search, int registers)
{
    int32_t *piece = search->layout.s.shape.piece;
    const struct window *window = &search->layout.s.window;
    int64_t unit = PLANES_ALIGNMENT / lowest_bit(window->dilation[AXIS_W] | PLANES_ALIGNMENT);
    piece[AXIS_H] = 1;
    piece[AXIS_W] = window->taps[AXIS_W];
    for (int64_t cuts = 2; search->layout.kernel->sum_registers(&search->layout.s) > registers;
         cuts *= 2) {
        if (piece[AXIS_W] <= unit)
            return false;
        piece[AXIS_W] = (int32_t)round_up(ceil_div(window->taps[AXIS_W], cuts), unit);
    }
    piece[AXIS_H] = balanced(window->taps[AXIS_H],
                             registers / search->layout.kernel->sum_registers(&search->layout.s));
    return true;
}

/* A warp takes several channels if those outnumber the warps and it has room for all their taps. */
static void list_block(struct search *search, int channels, int warps)
{
    struct planes *s = &search->layout.s;
    struct planes_shape *shape = &s->shape;
    int most = search->layout.kernel->most_sums;
    if (channels >= 2 * search->layout.p->y.extent[AXIS_C] || !cut_filter(search, most))
        return;
    int fitting = 1 << floor_log2((uint64_t)(most / search->layout.kernel->sum_registers(s)));
    shape->patches[AXIS_C] = channels;
    shape->piece[AXIS_C] = (int32_t)min64(ceil_div(channels, warps), fitting);
    shape->jobs = balanced(count_jobs(s), warps);
    shape->shares = warps / shape->jobs;
    list_tiles(search);
}

/* The TMA unit fetches if it can, into two buffers if they fit. */
static void list_feeds(struct search *search, int channels, int warps)
{
    const struct conv_problem *p = search->layout.p;
    int32_t inputs[AXES] = {[AXIS_C] = channels / search->layout.s.multiplier};
    int32_t outputs[AXES] = {[AXIS_C] = channels};
    bool transits = search->choices->target->sm >= 90 && p->pad_mode == PTX_PAD_ZEROS &&
                    channels % search->layout.s.multiplier == 0 && transit_takes(&p->x, inputs) &&
                    transit_takes(&p->y, outputs);
    search->has_fit = false;
    for (int buffers = transits ? 2 : 0; buffers >= 0 && !search->has_fit; buffers--) {
        search->layout.s.shape.transits = buffers;
        list_block(search, channels, warps);
    }
}

/* With channels last, a block needs enough of them to fill sectors. */
static void list_blocks(struct search *search)
{
    int sector = SECTOR_BYTES / ptx_type_size(search->layout.p->y.type);
    if (view_has_channels_last(&search->layout.p->y) &&
        search->layout.p->y.extent[AXIS_C] > sector / 4) {
        for (int channels = sector / 2; channels <= 2 * sector; channels *= 2)
            list_feeds(search, channels, 2 * PLANAR_WARPS);
        return;
    }
    search->wants_one = !search->choices->specialize &&
                        search->layout.p->y.extent[AXIS_W] > LARGE_SIDE &&
                        search->layout.p->y.extent[AXIS_H] >= LARGE_SIDE;
    for (int channels = 1; channels <= PLANAR_WARPS; channels *= 2)
        list_block(search, channels, PLANAR_WARPS);
}

static int32_t widest_vector(const struct conv_problem *p)
{
    int axis = box_vector_axis(&p->x);
    return axis == AXIS_W && pad_mode_along(p, axis) != PTX_PAD_ZEROS ? 1
                                                                      : view_vector(&p->x, axis);
}

/* Narrower loads let the box start nearer the first tap, which can save sums. */
static struct planes_layout choose_vector(const struct conv_problem *p,
                                          const struct planes_kernel *kernel, int width)
{
    struct planes_shape shape = {{1, 1, 1, 1, width},
                                 .piece = {1, 1, 1, 2, p->window.taps[AXIS_W]},
                                 .vector = widest_vector(p)};
    struct planes_layout wide = start_planes(p, kernel, shape);
    if (shape.vector * ptx_type_size(p->x.type) < 16)
        return wide;
    shape.vector /= 2;
    struct planes_layout narrow = start_planes(p, kernel, shape);
    return kernel->sum_registers(&narrow.s) < kernel->sum_registers(&wide.s) ? narrow : wide;
}

/* A shape that was chosen for other sizes. */
static void reconsider(const struct conv_problem *p, const struct planes_kernel *kernel,
                       struct planes_shape shape, struct choices *choices)
{
    for (int i = 0; i < COUNT_OF(shape.longest_x); i++)
        if (p->x.extent[AXIS_D + i] > shape.longest_x[i] ||
            p->y.extent[AXIS_D + i] > shape.longest_dy[i])
            shape.longest_x[i] = shape.longest_dy[i] = 0;
    if (shape.transits && p->pad_mode != PTX_PAD_ZEROS)
        return;
    shape.vector = (int32_t)min64(shape.vector, widest_vector(p));
    struct planes_layout layout = start_planes(p, kernel, shape);
    consider_planes(&layout, choices);
}

const char *planes_list(const struct conv_problem *p, const struct planes_kernel *kernel, int width,
                        struct choices *choices)
{
    const double least_share = 0.85; /* of the time to move the tensors; no estimate is lower */
    const char *needs = choices->target->sm < 80 ? "sm_80 or later" : frame_needs(p);
    if (needs || !is_wanted(choices, least_share * memory_us(choices->target, conv_bytes(p))))
        return needs;
    struct search search = {choose_vector(p, kernel, width), choices};
    const struct planes_config *only = choices->only;
    if (only)
        reconsider(p, kernel, only->shape, choices);
    else
        list_blocks(&search);
    return "more workspace, or a window that fits in shared memory";
}
