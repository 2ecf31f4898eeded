/* The search for the thin gradient's shape: a slab, then warps over it, then a tile of pixels. */
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/wgrad/thin.h"

#include <stdio.h>

enum { FEW_WARPS = 8, MANY_WARPS = 16, MOST_STAGES = 4, MOST_RESIDENT = 4 };
enum { FEWEST_PIXELS = 64, MOST_PIXELS = 512, NARROWEST = 16, WIDEST = 128 };
enum { SHORT_ROW = 16, LONG_ROW = 64 };

struct thin_wgrad_config {
    struct thin_wgrad_shape shape;
    int32_t parts;
};

struct search {
    struct conv_problem p;
    struct sharing sharing;
    struct choices *choices;
};

static struct shares share_tiles(const struct search *search, struct thin_wgrad *s)
{
    const ptx_target *target = search->choices->target;
    thin_wgrad_set_stages(s);
    s->shape.resident = (int32_t)min64(resident_blocks(target, thin_wgrad_threads(&s->shape),
                                                       thin_wgrad_registers(s), s->shared_bytes),
                                       MOST_RESIDENT);
    bool async = !stream_held(&s->boxes[ROWS]) && !stream_held(&s->boxes[COLUMNS]);
    if (!s->shape.resident || (!async && s->shape.stages > 2))
        return (struct shares){0};
    struct block_work work = thin_wgrad_workload(s, &search->p, target->sm);
    return share_out(&search->sharing, &work);
}

/* Offers the best depth of the ring, which trades against the blocks that an SM holds. */
static void try_rings(const struct search *search, struct thin_wgrad *s, int fewest, int most)
{
    struct thin_wgrad_config best = {0};
    double best_us = 0;
    if (thin_wgrad_pixels(&s->shape) % (thin_wgrad_slice(s) * s->shape.pixel_warps) ||
        !thin_wgrad_set_boxes(s, &search->p))
        return;
    for (s->shape.stages = fewest; s->shape.stages <= most; s->shape.stages++) {
        struct shares shares = share_tiles(search, s);
        if (!shares.parts)
            break;
        if (!best.parts || shares.microseconds < best_us) {
            best = (struct thin_wgrad_config){s->shape, shares.parts};
            best_us = shares.microseconds;
        }
    }
    if (best.parts)
        offer(search->choices, &best, sizeof best, best_us);
}

/* Rows grow to `row` pixels. Beyond that the tile is as square as the image allows, which keeps
 * halos small. */
static void shape_tile(const int64_t image[AXES], int pixels, int row, int32_t tile[AXES])
{
    for (int axis = 0; axis < AXES; axis++)
        tile[axis] = axis == AXIS_W ? CORE : 1;
    for (int left = pixels / CORE; left > 1; left /= 2) {
        int axis = AXIS_N;
        for (int other = AXIS_D; other < AXES; other++)
            if (tile[other] < image[other] && (axis == AXIS_N || tile[other] <= tile[axis]))
                axis = other;
        tile[tile[AXIS_W] < min64(image[AXIS_W], row) && left > 4 ? AXIS_W : axis] *= 2;
    }
}

/* Planes are read along their rows, so long ones may pay. A lower tile may waste fewer rows. */
static void try_tiles(const struct search *search, struct thin_wgrad *s, int pixels)
{
    const struct view *y = &search->p.y;
    int32_t *tile = s->shape.tile;
    int longest =
        box_vector_axis(y) == AXIS_W && y->extent[AXIS_W] > SHORT_ROW && y->extent[AXIS_H] > 1
            ? LONG_ROW
            : SHORT_ROW;
    for (int row = SHORT_ROW; row <= longest; row *= LONG_ROW / SHORT_ROW) {
        shape_tile(y->extent, pixels, row, tile);
        try_rings(search, s, 2, MOST_STAGES);
        int64_t lower = tile[AXIS_H] - tile[AXIS_H] / CORE;
        if (lower < tile[AXIS_H] && tile[AXIS_N] * tile[AXIS_D] == 1 &&
            ceil_div(y->extent[AXIS_H], lower) == ceil_div(y->extent[AXIS_H], tile[AXIS_H])) {
            tile[AXIS_H] = (int32_t)lower;
            try_rings(search, s, 2, MOST_STAGES);
        }
    }
}

/* Warps that one bundle has no use for take other bundles, and then other pixels. */
static void add_spare_warps(struct thin_wgrad *s, const struct conv_problem *p, int warps)
{
    struct thin_wgrad_shape *shape = &s->shape;
    int64_t used = shape->warps[ROWS] * shape->warps[COLUMNS], spare = max64(warps / used, 1);
    bool whole =
        shape->channels[ROWS] == s->bundle[ROWS] && shape->channels[COLUMNS] == s->bundle[COLUMNS];
    int64_t bundles = whole ? ceil_div(p->x.extent[AXIS_C], s->bundle[ROWS]) : 1;
    shape->bundle_warps = (int32_t)even_part(bundles, spare);
    shape->pixel_warps = 1;
    while (2 * used * shape->bundle_warps * shape->pixel_warps <= min64(warps + 2, MANY_WARPS))
        shape->pixel_warps *= 2;
}

/* Finds the fastest grid of about so many warps. More warps leave each fewer registers. */
static double arrange_warps(const struct search *search, struct thin_wgrad *s, int about)
{
    int most_sums = MAX_THREAD_SUMS * FEW_WARPS / about;
    struct thin_wgrad trial = *s;
    int32_t *warps = trial.shape.warps;
    double best = 0;
    for (warps[COLUMNS] = 1; warps[COLUMNS] <= 4; warps[COLUMNS] *= 2)
        for (warps[ROWS] = 1; warps[ROWS] * warps[COLUMNS] <= min64(about * 3 / 2, MANY_WARPS);
             warps[ROWS]++) {
            add_spare_warps(&trial, &search->p, about);
            thin_wgrad_set_warps(&trial, &search->p);
            if (thin_wgrad_sums(&trial) > most_sums || trial.cores[ROWS] > MOST_WARP_CORES)
                continue;
            double clocks =
                thin_wgrad_slice_clocks(&trial, search->choices->target->sm) * trial.bundle_slabs;
            if (!best || clocks < best) {
                *s = trial;
                best = clocks;
            }
            if (thin_wgrad_sums(&trial) <= most_sums / 2)
                break;
        }
    return best * s->slabs[ROWS] * s->slabs[COLUMNS];
}

static void try_slab(const struct search *search, struct thin_wgrad s)
{
    const struct conv_problem *p = &search->p;
    double slices =
        (double)conv_pixels(p) / thin_wgrad_slice(&s) / search->choices->target->sm_count;
    for (int warps = FEW_WARPS; warps <= MANY_WARPS; warps *= 2) {
        double clocks = arrange_warps(search, &s, warps);
        if (clocks && is_wanted(search->choices, LAUNCH_US + slices * clocks / CLOCKS_PER_US))
            for (int pixels = MOST_PIXELS; pixels >= FEWEST_PIXELS; pixels /= 2)
                try_tiles(search, &s, pixels);
    }
}

/* A bundle's channels in equal slabs of whole cores; 0 if a lower limit gives the same. */
static int32_t even_channels(int64_t channels, int most)
{
    if (channels <= most)
        return most > NARROWEST && channels <= most / 2 ? 0 : (int32_t)channels;
    return (int32_t)round_up(even_part(channels, most), CORE);
}

static void try_slabs(const struct search *search, struct thin_wgrad s)
{
    for (int outputs = WIDEST; outputs >= NARROWEST; outputs /= 2)
        for (int inputs = WIDEST; inputs >= NARROWEST; inputs /= 2) {
            s.shape.channels[ROWS] = even_channels(s.bundle[ROWS], inputs);
            s.shape.channels[COLUMNS] = even_channels(s.bundle[COLUMNS], outputs);
            if (s.shape.channels[ROWS] && s.shape.channels[COLUMNS])
                try_slab(search, s);
        }
}

static void try_again(const struct search *search, struct thin_wgrad s,
                      const struct thin_wgrad_config *c)
{
    s.shape = c->shape;
    thin_wgrad_set_warps(&s, &search->p);
    if (thin_wgrad_sums(&s) <= MAX_THREAD_SUMS && s.cores[ROWS] <= MOST_WARP_CORES)
        try_rings(search, &s, c->shape.stages, c->shape.stages);
}

static const char *needs(const struct conv_problem *p, const ptx_target *target)
{
    enum { MOST_TAPS = 1024, MOST_CHANNELS = 1 << 16 };
    if (target->sm < 80 || p->math == PTX_F64)
        return "f16, bf16, tf32 or f32, on sm_80 or later";
    if (p->strict)
        return "leave to multiply inputs outside any window by zero, which strict denies";
    if (!conv_has_modest_axes(p) || conv_pixels(p) > INT32_MAX / 2 ||
        window_taps(&p->window) > MOST_TAPS ||
        max64(p->x.extent[AXIS_C], p->y.extent[AXIS_C]) > MOST_CHANNELS)
        return "at most 2^30 pixels, 2^16 channels and 2^10 taps";
    return NULL;
}

static const char *list(const struct conv_problem *p, struct choices *choices)
{
    const ptx_target *target = choices->target;
    if (needs(p, target) ||
        !is_wanted(choices, LAUNCH_US + memory_us(target, conv_bytes_touched(p))))
        return needs(p, target);
    struct search search = {thin_wgrad_problem(p), .choices = choices};
    search.sharing =
        sharing_of(p, weight_parts(p, thin_wgrad_has_channels_inner(&search.p), 1), choices);
    struct thin_wgrad s = thin_wgrad_bundles(&search.p);
    if (choices->only)
        try_again(&search, s, choices->only);
    else
        try_slabs(&search, s);
    return "a window that fits shared memory, and workspace if the pixels are many";
}

static void describe(const void *config, char *text, size_t size)
{
    const struct thin_wgrad_config *c = config;
    const struct thin_wgrad_shape *shape = &c->shape;
    snprintf(text, size, "%dx%dx%d by %dx%dx%d, %dx%dx%d warps, %d stages, %d parts",
             shape->bundle_warps, shape->channels[ROWS], shape->channels[COLUMNS],
             shape->tile[AXIS_N] * shape->tile[AXIS_D], shape->tile[AXIS_H], shape->tile[AXIS_W],
             shape->warps[ROWS], shape->warps[COLUMNS], shape->pixel_warps, shape->stages,
             c->parts);
}

static void step_tiles(struct step *step, const struct thin_wgrad *s, const struct conv_problem *p,
                       int64_t parts)
{
    struct box reach = s->boxes[COLUMNS];
    reach.extent[AXIS_C] += s->boxes[ROWS].extent[AXIS_C];
    step_gradient_inputs(step, p, reach.extent);
    step_size(step, "parts", PTX_U32, parts);
    step_size(step, "turns", PTX_U32, ceil_div(thin_wgrad_tiles(s, p), parts));
    for (int axis = AXIS_D; axis < AXES; axis++)
        step_axis_divisor(step, tile_counts[axis], p->y.rank, axis,
                          ceil_div(p->y.extent[axis], reach.extent[axis]));
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    const struct thin_wgrad_config *c = config;
    struct conv_problem q = thin_wgrad_problem(p);
    struct thin_wgrad s = thin_wgrad_bundles(&q);
    s.shape = c->shape;
    thin_wgrad_set_warps(&s, &q);
    thin_wgrad_set_boxes(&s, &q);
    thin_wgrad_set_stages(&s);
    struct partial_filters parts = weight_parts(p, s.map.channels_inner, c->parts);
    s.map.epilogue = parts_epilogue(p, &parts);
    struct step *step =
        recipe_add(recipe, generate_thin_wgrad, &s, sizeof s, conv_name(p, "thin_wgrad").text);
    step->uses_tensor_cores = step->awaits_inputs = true;
    step_tiles(step, &s, &q, c->parts);
    step_launch(step, slab_count(&s) * c->parts, thin_wgrad_threads(&s.shape), s.shared_bytes);
    finish_gradient(step, p, parts, recipe);
}

const struct conv_engine wgrad_thin_engine = {
    .name = "wgrad_thin",
    .algorithm = PTX_CONV_IMPLICIT_GEMM,
    .list = list,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
};
