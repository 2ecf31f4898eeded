/* Choosing patches and tiles for the register window that is staged through shared memory. */
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/conv/padding.h"
#include "ops/depthwise/window.h"
#include "ops/stage/box.h"
#include "ops/stage/run.h"

#include <stdio.h>

enum { WARP = 32, BANKS = 32, LONGEST_PATCH = 20 };

struct staged_config {
    int32_t patch[AXES];
    int32_t cut;     /* as in the spec */
    int32_t patches; /* of a tile, along the axis that is cut */
};

static int axis_at(const struct conv_problem *p, int level)
{
    return box_copy_axis(&(struct box){.vector_axis = box_vector_axis(&p->y)}, level);
}

/* How many of its inner axes lie in a tensor without gaps. */
static int dense_levels(const struct conv_problem *p, const struct view *view)
{
    int64_t stride = 1;
    for (int level = 0; level < AXES; stride *= view->extent[axis_at(p, level++)])
        if (view->extent[axis_at(p, level)] > 1 && view->stride[axis_at(p, level)] != stride)
            return level;
    return AXES;
}

/* ---- A tile ---- */

struct tile {
    int axis;
    int64_t outputs; /* along that axis */
    int64_t threads, count;
    int64_t in_bytes, out_bytes;
};

static int64_t count_patches(const struct conv_problem *p, int axis, int outputs)
{
    struct lattice lattice = lattice_of(&p->window, axis, outputs);
    return patches_along(p, axis, &lattice);
}

static int64_t tiles_along(const struct conv_problem *p, const struct tile *tile, int axis)
{
    return ceil_div(p->y.extent[axis], axis == tile->axis ? tile->outputs : 1);
}

static struct tile tile_of(const struct conv_problem *p, const struct staged_config *c)
{
    int cut = axis_at(p, c->cut);
    struct tile tile = {cut, (int64_t)c->patches * c->patch[cut], c->patches, 1};
    int64_t in = cut == AXIS_C ? ceil_div(tile.outputs, conv_group_outputs(p))
                               : window_span(&p->window, cut, tile.outputs);
    int64_t out = min64(tile.outputs, p->y.extent[cut]);
    in = min64(in, p->x.extent[cut]);
    for (int level = 0; level < AXES; level++) {
        int axis = axis_at(p, level);
        if (level < c->cut) {
            tile.threads *= count_patches(p, axis, c->patch[axis]);
            in *= p->x.extent[axis];
            out *= p->y.extent[axis];
        } else {
            tile.count *= tiles_along(p, &tile, axis);
        }
    }
    tile.in_bytes = run_bytes(p->x.type, in);
    tile.out_bytes = run_bytes(p->y.type, out);
    return tile;
}

static int shared_size(const struct tile *tile)
{
    return (int)min64(STAGED_INPUT_OFFSET + tile->in_bytes + tile->out_bytes, INT32_MAX);
}

/* ---- Cost ---- */

/* The turns that shared memory takes over one access of the first warp to the output. */
static double count_turns(const struct conv_problem *p, const struct staged_config *c)
{
    int64_t size = ptx_type_size(p->y.type), words = ceil_div(c->patch[AXIS_C] * size, 4);
    int64_t counts[AXES], digits[AXES] = {0}, offset = 0, previous = -1, turns = 0;
    for (int level = 0; level <= c->cut; level++)
        counts[level] = level == c->cut
                            ? c->patches
                            : count_patches(p, axis_at(p, level), c->patch[axis_at(p, level)]);
    int uses[BANKS] = {0};
    for (int lane = 0, level = 0; lane < WARP && level <= c->cut; lane++) {
        int64_t word = offset * size / 4;
        if (word != previous)
            turns = max64(turns, ++uses[word / words % (BANKS / words)]);
        previous = word;
        for (level = 0; level <= c->cut; digits[level++] = 0) {
            int axis = axis_at(p, level);
            int64_t step = p->y.stride[axis] * c->patch[axis] * (counts[level] > 1);
            offset += step;
            if (++digits[level] < counts[level])
                break;
            offset -= step * counts[level];
        }
    }
    return (double)turns;
}

static double estimate(const struct conv_problem *p, const struct tile *tile,
                       const struct patch_counts *n, double turns, const ptx_target *target)
{
    int threads = (int)round_up(tile->threads, WARP);
    int resident = resident_blocks(target, threads, n->registers, shared_size(tile));
    if (!resident)
        return 1e30;
    double warps = (double)threads / WARP, bytes = (double)(tile->in_bytes + tile->out_bytes);
    double stores = (double)(n->sums * tile->threads) / (double)max64(tile->threads, 1);
    double issued = n->issued + 2 * stores + 2.0 * (double)n->weights + 80;
    double accesses = ((double)n->loads + stores / (double)n->inputs) * turns;
    double busy = overlapped(warps * issued / 4, warps * accesses + bytes / 128);
    double rounds = (double)ceil_div(tile->count, target->sm_count);
    double alone = 2500 + bytes / 40 + 2.5 * issued;
    double waiting = alone * (rounds > resident ? rounds / resident : 1);
    double memory = memory_us(target, 0.85 * conv_bytes(p) + 0.1 * bytes * (double)tile->count);
    return 0.9 + overlapped(memory, overlapped(rounds * busy, waiting) / CLOCKS_PER_US) +
           2.5 * issued / CLOCKS_PER_US;
}

/* ---- The search ---- */

/* Tiles hold whole sets of interleaved patches, and all or one of the outputs of an input channel.
 */
static int64_t tile_grain(const struct conv_problem *p, int axis, int outputs)
{
    return axis == AXIS_C ? conv_group_outputs(p) : lattice_of(&p->window, axis, outputs).gap;
}

static void list_tiles(const struct conv_problem *p, struct staged_config c,
                       const struct patch_counts *n, struct choices *choices)
{
    int axis = axis_at(p, c.cut);
    int64_t grain = tile_grain(p, axis, c.patch[axis]);
    int64_t grains = count_patches(p, axis, c.patch[axis]) / grain;
    c.patches = 1;
    int64_t in_grain = tile_of(p, &c).threads * grain;
    for (int threads = 2 * WARP; threads <= STAGED_MAX_THREADS; threads *= 2) {
        if (in_grain > threads)
            continue;
        c.patches = (int32_t)(grain * ceil_div(grains, ceil_div(grains, threads / in_grain)));
        struct tile tile = tile_of(p, &c);
        if (tile.count > INT32_MAX ||
            !is_wanted(choices, estimate(p, &tile, n, 1, choices->target)))
            continue;
        double microseconds = estimate(p, &tile, n, count_turns(p, &c), choices->target);
        if (microseconds < 1e30)
            offer(choices, &c, sizeof c, microseconds);
    }
}

/* A run has no room for the halo of any spatial axis but the outermost, nor for what a padding mode
 * brings from elsewhere. */
static void list_cuts(const struct conv_problem *p, struct staged_config c, int levels,
                      struct choices *choices)
{
    struct patch_counts n = count_patch(p, c.patch);
    bool is_inner = true;
    for (c.cut = 0; n.registers && c.cut < levels; c.cut++) {
        int axis = axis_at(p, c.cut);
        is_inner &= axis != AXES - p->y.rank;
        bool is_local = pad_mode_along(p, axis) == PTX_PAD_ZEROS;
        if (!is_inner && is_local && has_axis(p->y.rank, axis))
            list_tiles(p, c, &n, choices);
    }
}

/* A length is worth trying if no shorter one covers the axis in as few patches. */
static bool is_worth_trying(const struct conv_problem *p, int axis, int length, bool specialize)
{
    int64_t extent = p->y.extent[axis];
    if (!has_axis(p->y.rank, axis) || length == 1)
        return length == 1;
    if (!specialize)
        return length == 2 || length == 4 || length == 7 || length == 8;
    return ceil_div(extent, ceil_div(extent, length)) == length;
}

static void list_patches(const struct conv_problem *p, int channels, int levels,
                         struct choices *choices)
{
    bool fitted = choices->specialize;
    for (int d = 1; d <= 2; d++)
        for (int h = 1; h <= LONGEST_PATCH && is_worth_trying(p, AXIS_D, d, fitted); h++)
            for (int w = 1; w <= LONGEST_PATCH && is_worth_trying(p, AXIS_H, h, fitted); w++)
                if (is_worth_trying(p, AXIS_W, w, fitted))
                    list_cuts(p, (struct staged_config){{1, channels, d, h, w}}, levels, choices);
}

static const char *list(const struct conv_problem *p, struct choices *choices)
{
    const char *needs = choices->target->sm < 90 ? "sm_90 or later" : window_needs(p);
    if (needs || !is_wanted(choices, memory_us(choices->target, conv_bytes(p))))
        return needs;
    if (has_twin(&p->epilogue) && p->fusion.residual.alignment < 16)
        return "a residual and an output that are aligned to 16 bytes";
    int levels = (int)min64(dense_levels(p, &p->x), dense_levels(p, &p->y));
    for (int channels = axis_at(p, 0) == AXIS_C ? view_vector(&p->y, AXIS_C) : 1; channels >= 1;
         channels /= 2)
        if (window_takes_channels(p, channels))
            list_patches(p, channels, levels, choices);
    return "an input and an output of one layout, with rows that have no gaps and fit a block";
}

static void describe(const void *config, char *text, size_t size)
{
    const struct staged_config *c = config;
    snprintf(text, size, "patch %dx%dx%d, channels %d, %d along axis %d", c->patch[AXIS_D],
             c->patch[AXIS_H], c->patch[AXIS_W], c->patch[AXIS_C], c->patches, c->cut);
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    const struct staged_config *c = config;
    struct staged_spec spec = {window_spec_of(p, c->patch, recipe->specialize), .cut = c->cut};
    for (int level = 0; level < AXES; level++)
        spec.order[level] = axis_at(p, level);
    struct step *step = recipe_add(recipe, generate_staged, &spec, sizeof spec,
                                   conv_name(p, "depthwise_staged_conv").text);
    struct tile tile = tile_of(p, c);
    step->awaits_inputs = true;
    step_patches(step, p, &spec.patches);
    step_size(step, "tile", PTX_U32, tile.outputs);
    step_size(step, "output_offset", PTX_U32, STAGED_INPUT_OFFSET + tile.in_bytes);
    for (int level = c->cut; level < AXES - 1; level++)
        step_divisor(step, staged_divisors[spec.order[level]],
                     tiles_along(p, &tile, spec.order[level]));
    step_launch(step, tile.count, (int)round_up(tile.threads, WARP), shared_size(&tile));
}

const struct conv_engine depthwise_staged_engine = {
    "depthwise_staged",
    PTX_CONV_DIRECT,
    list,
    describe,
    append,
    .takes_pad_modes = true,
    .invariance = INVARIANT_ENGINE,
};
