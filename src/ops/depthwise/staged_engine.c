/* Choosing patches and tiles for the register window that is staged through shared memory. */
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/conv/padding.h"
#include "ops/depthwise/window.h"
#include "ops/stage/run.h"

#include <stdio.h>

enum { LONGEST_PATCH = 20, LONGEST_COMMON_CODE = 1250 };

struct staged_config {
    int32_t patch[AXES];
    int32_t cut;     /* as in the spec */
    int32_t patches; /* of a tile, along the axis that is cut */
};

static int axis_at(const struct conv_problem *p, int level)
{
    return axis_at_level(view_has_channels_last(&p->y), level);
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

/* The turns that shared memory takes over one access of the first warp to the input. */
static double count_turns(const struct conv_problem *p, const struct staged_config *c)
{
    int64_t size = ptx_type_size(p->x.type), words = ceil_div(c->patch[AXIS_C] * size, 4);
    int64_t counts[AXES], steps[AXES], digits[AXES] = {0}, offset = 0, previous = -1, turns = 0;
    for (int level = 0; level <= c->cut; level++) {
        int axis = axis_at(p, level), outputs = c->patch[axis];
        counts[level] = level == c->cut ? c->patches : count_patches(p, axis, outputs);
        steps[level] = p->x.stride[axis] * outputs * p->window.stride[axis] * (counts[level] > 1);
    }
    int uses[BANKS] = {0};
    for (int lane = 0, level = 0; lane < WARP && level <= c->cut; lane++) {
        int64_t word = offset * size / 4;
        if (word != previous)
            turns = max64(turns, ++uses[word / words % (BANKS / words)]);
        previous = word;
        for (level = 0; level <= c->cut; digits[level++] = 0) {
            offset += steps[level];
            if (++digits[level] < counts[level])
                break;
            offset -= steps[level] * counts[level];
        }
    }
    return (double)turns;
}

struct search {
    const struct conv_problem *p;
    struct choices *choices;
    int dense_levels;
    struct staged_config config;
    struct patch_counts n;
};

static double count_instructions(const struct search *s)
{
    return (s->choices->specialize ? 1.08 : 1.44) * s->n.issued + (double)s->n.weights;
}

/* `moved` counts the rows that two tiles share twice. */
static double combined_us(const struct search *s, double moved, double clocks)
{
    double memory = memory_us(s->choices->target, 0.74 * conv_bytes(s->p) + 0.21 * moved);
    return 2.0 + overlapped(memory, clocks / CLOCKS_PER_US);
}

/* What no tile of the current patch beats. */
static double least_us(const struct search *s)
{
    double threads =
        (double)s->n.patches * (double)s->p->y.extent[AXIS_C] / s->config.patch[AXIS_C];
    return combined_us(s, conv_bytes(s->p),
                       threads * count_instructions(s) / (4 * WARP * s->choices->target->sm_count));
}

/* An SM starts a block only every so often, which small tiles feel. */
static double estimate(const struct search *s, const struct tile *tile, double turns)
{
    enum { BLOCK_CLOCKS = 240 };
    const ptx_target *target = s->choices->target;
    int threads = (int)round_up(tile->threads, WARP);
    int resident = resident_blocks(target, threads, s->n.registers, shared_size(tile));
    if (!resident)
        return 1e30;
    double warps = (double)threads / WARP, bytes = (double)(tile->in_bytes + tile->out_bytes);
    double accesses = (double)s->n.loads + (double)s->n.sums / s->config.patch[AXIS_C];
    double busy = warps * at_least(count_instructions(s) / 4, 0.8 * accesses * turns);
    double rounds = (double)ceil_div(tile->count, target->sm_count);
    double alone = 1000 + bytes / 16 + 1.7 * count_instructions(s);
    double clocks = overlapped(rounds * busy, alone * at_least(rounds / resident, 1));
    return combined_us(s, bytes * (double)tile->count + epilogue_bytes(s->p),
                       at_least(clocks, rounds * BLOCK_CLOCKS)) +
           0.09 * busy * (double)min64((int64_t)rounds, resident) / CLOCKS_PER_US;
}

/* ---- The search ---- */

/* Tiles hold whole sets of interleaved patches, and all or one of an input channel's outputs. */
static int64_t tile_grain(const struct conv_problem *p, int axis, int outputs)
{
    return axis == AXIS_C ? conv_group_outputs(p) : lattice_of(&p->window, axis, outputs).gap;
}

static void list_tiles(struct search *s)
{
    const struct conv_problem *p = s->p;
    struct staged_config *c = &s->config;
    int axis = axis_at(p, c->cut);
    int64_t grain = tile_grain(p, axis, c->patch[axis]);
    int64_t grains = count_patches(p, axis, c->patch[axis]) / grain;
    c->patches = 1;
    int64_t in_grain = tile_of(p, c).threads * grain;
    for (int threads = STAGED_MAX_THREADS; threads >= max64(in_grain, (int64_t)2 * WARP);
         threads /= 2) {
        c->patches = (int32_t)(grain * even_part(grains, threads / in_grain));
        struct tile tile = tile_of(p, c);
        if (tile.count > INT32_MAX || !is_wanted(s->choices, estimate(s, &tile, 1)))
            continue;
        double microseconds = estimate(s, &tile, count_turns(p, c));
        if (microseconds < 1e30)
            offer(s->choices, c, sizeof *c, microseconds);
    }
}

/* A run has no room for the halo of any spatial axis but the outermost, nor for what a padding mode
 * brings from elsewhere. */
static void list_cuts(struct search *s, struct staged_config c)
{
    const struct conv_problem *p = s->p;
    s->config = c;
    s->n = count_patch(p, c.patch);
    if (!s->n.registers || !is_wanted(s->choices, least_us(s)))
        return;
    bool is_inner = true;
    for (; s->config.cut < s->dense_levels; s->config.cut++) {
        int axis = axis_at(p, s->config.cut);
        is_inner &= axis != AXES - p->y.rank;
        if (!is_inner && has_axis(p->y.rank, axis) && pad_mode_along(p, axis) == PTX_PAD_ZEROS)
            list_tiles(s);
    }
}

/* A length is worth trying if no shorter one covers the axis in as few patches. */
static bool is_worth_trying(const struct conv_problem *p, int axis, int length)
{
    return even_part(p->y.extent[axis], length) == length;
}

/* Large patches come first, since they mostly win and so save estimating the rest. */
static void list_fitted_patches(struct search *s, int channels)
{
    int widths[LONGEST_PATCH], count = 0;
    for (int w = LONGEST_PATCH; w >= 1; w--)
        if (is_worth_trying(s->p, AXIS_W, w))
            widths[count++] = w;
    for (int h = LONGEST_PATCH; h >= 1; h--)
        for (int i = 0; i < count && is_worth_trying(s->p, AXIS_H, h); i++)
            list_cuts(s, (struct staged_config){{1, channels, 1, h, widths[i]}});
}

/* With run-time sizes, a layer has one patch, and any tile is the same kernel. Odd sides keep the
 * threads off one another's banks. */
static void list_common_patch(struct search *s, int channels)
{
    const struct conv_problem *p = s->p;
    struct staged_config c = {{1, channels, 1, 1, 1}};
    for (int axis = (int)max64(AXIS_H, AXES - p->y.rank); axis < AXES; axis++)
        c.patch[axis] = p->window.stride[axis] == 1 ? 7 : 4;
    if (p->y.rank == 1)
        c.patch[AXIS_W] = 2 * c.patch[AXIS_W] + 1;
    struct patch_counts n = count_patch(p, c.patch);
    if (!n.registers || n.issued > LONGEST_COMMON_CODE)
        c.patch[AXIS_H] = (c.patch[AXIS_H] + 1) / 2;
    list_cuts(s, c);
}

static const char *list(const struct conv_problem *p, struct choices *choices)
{
    const char *needs = choices->target->sm < 90 ? "sm_90 or later" : window_needs(p);
    if (needs || !is_wanted(choices, 0.95 * memory_us(choices->target, conv_bytes(p))))
        return needs;
    if (has_twin(&p->epilogue) && p->fusion.residual.alignment < 16)
        return "a residual and an output that are aligned to 16 bytes";
    struct search s = {p, choices, (int)min64(dense_levels(p, &p->x), dense_levels(p, &p->y))};
    const struct staged_config *only = choices->only;
    for (int channels = axis_at(p, 0) == AXIS_C ? view_vector(&p->y, AXIS_C) : 1; channels >= 1;
         channels /= 2)
        if (window_takes_channels(p, channels) && (!only || only->patch[AXIS_C] == channels))
            (choices->specialize ? list_fitted_patches : list_common_patch)(&s, channels);
    return "an input and an output of one layout, with rows that have no gaps and fit a block";
}

static void describe(const void *config, char *text, size_t size)
{
    const struct staged_config *c = config;
    snprintf(text, size, "patch %dx%d, channels %d, %d along axis %d", c->patch[AXIS_H],
             c->patch[AXIS_W], c->patch[AXIS_C], c->patches, c->cut);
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
        step_divisor(step, tile_counts[spec.order[level]],
                     tiles_along(p, &tile, spec.order[level]));
    step_launch(step, tile.count, (int)round_up(tile.threads, WARP), shared_size(&tile));
}

const struct conv_engine depthwise_staged_engine = {
    .name = "depthwise_staged",
    .algorithm = PTX_CONV_DIRECT,
    .list = list,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
    .invariance = INVARIANT_ENGINE,
};
