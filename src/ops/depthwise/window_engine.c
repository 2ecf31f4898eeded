/* Choosing patches for the register-window depthwise kernel. */
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/depthwise/window.h"

#include <stdio.h>

struct window_config {
    int32_t tile[AXES]; /* outputs of one thread */
    int32_t turns;      /* patches that share one load of the filter */
};

static int64_t count_threads(const struct conv_problem *p, const struct window_config *c,
                             const struct patch_counts *n)
{
    return ceil_div(n->patches, c->turns) * (p->y.extent[AXIS_C] / c->tile[AXIS_C]);
}

/* Clocks of L1 for one warp. With few channels, lanes lie a patch apart and touch many lines. */
static double l1_clocks(const struct conv_problem *p, const struct window_config *c,
                        const struct patch_counts *n)
{
    int64_t size = ptx_type_size(p->x.type), lanes_together = p->y.extent[AXIS_C] / c->tile[AXIS_C];
    double patch = (double)n->loads * (1.2 + 1.4 * (double)n->load_words) +
                   (double)n->sums * (0.18 * (double)size + 1.1 / c->tile[AXIS_C]);
    int64_t apart = min64(c->tile[AXIS_W] * p->y.extent[AXIS_C] * size, 128);
    int64_t lines = lanes_together < 8 ? max64(apart / (4 * lanes_together), 1) : 1;
    double filter = 0.36 * (double)(window_taps(&p->window) * min64(n->weights * size / 8 + 1, 16));
    return (double)(c->turns * lines) * patch + filter;
}

/* A little of the patches' overlap misses L1. Where pixels do not start on sectors, two warps, or
 * two stores of one warp, share the sector between them. */
static double memory_bytes(const struct conv_problem *p, const struct window_config *c,
                           const struct patch_counts *n)
{
    int64_t size = ptx_type_size(p->x.type);
    int64_t warp_bytes = 32 * size * c->tile[AXIS_C], pixel_bytes = p->y.stride[AXIS_W] * size;
    double loaded =
        (double)(n->loads * n->inputs * size) * (double)count_threads(p, c, n) * c->turns;
    double shared = pixel_bytes % 32 == 0      ? 0
                    : pixel_bytes > warp_bytes ? 22.0 / (double)warp_bytes
                    : c->tile[AXIS_W] > 1      ? 0.125
                                               : 0;
    return 0.92 * conv_bytes_touched(p) + 0.045 * loaded + shared * (double)view_bytes(&p->y);
}

/* With run-time sizes every load has a bounds check, and past 3x3 those crowd the registers. */
static double estimate(const struct conv_problem *p, const struct window_config *c,
                       const struct patch_counts *n, const struct choices *choices)
{
    const ptx_target *target = choices->target;
    double checks = choices->specialize || window_taps(&p->window) <= 9 ? 1 : 1.2;
    double warp_clocks = c->turns * n->issued + 1.1 * (double)n->weights + 25;
    double warps = (double)ceil_div(count_threads(p, c, n), 32) / target->sm_count;
    double resident = 4 * resident_blocks(target, WINDOW_THREADS, n->registers, 0);
    double clocks = warps * overlapped(warp_clocks * (1 + 2.3 / resident) / 4, l1_clocks(p, c, n));
    double last_warp = 2.8 * warp_clocks + 440 * c->turns;
    return 0.85 +
           overlapped(memory_us(target, memory_bytes(p, c, n)), checks * clocks / CLOCKS_PER_US) +
           last_warp / CLOCKS_PER_US;
}

static void consider(const struct conv_problem *p, const struct window_config *c,
                     struct choices *choices)
{
    struct patch_counts n = count_patch(p, c->tile);
    if (n.registers && count_threads(p, c, &n) * c->turns <= 1 << 30)
        offer(choices, c, sizeof *c, estimate(p, c, &n, choices));
}

/* A tile is worth trying if no shorter one covers the axis in as few patches. */
static bool is_worth_trying(const struct conv_problem *p, int axis, int tile, bool specialize)
{
    if (!has_axis(p->x.rank, axis) || tile == 1)
        return tile == 1;
    if (!specialize)
        return (is_power_of_two((uint64_t)tile) || tile == 7 ||
                (tile == 3 && p->window.dilation[axis] > 1)) &&
               tile < 2 * p->y.extent[axis];
    int64_t length = ceil_div(p->y.extent[axis], lattice_of(&p->window, axis, tile).gap);
    return (length % tile == 0 || is_power_of_two((uint64_t)tile)) && tile <= length;
}

static void list_patches(const struct conv_problem *p, int channels, struct choices *choices)
{
    bool fitted = choices->specialize;
    for (int d = 1; d <= 8; d++)
        for (int h = 1; h <= 16 && is_worth_trying(p, AXIS_D, d, fitted); h++)
            for (int w = 1; w <= 16 && is_worth_trying(p, AXIS_H, h, fitted); w++)
                for (int turns = 1; turns <= 4 && is_worth_trying(p, AXIS_W, w, fitted); turns *= 4)
                    consider(p, &(struct window_config){{1, channels, d, h, w}, turns}, choices);
}

static const char *list(const struct conv_problem *p, struct choices *choices)
{
    if (!view_is_contiguous(&p->x, AXIS_C) || !view_is_contiguous(&p->y, AXIS_C))
        return "one input channel in a group, and channels last";
    const char *needs = window_needs(p);
    if (!needs && choices->only) {
        consider(p, choices->only, choices);
        return NULL;
    }
    for (int channels = view_vector(&p->y, AXIS_C); !needs && channels >= 1; channels /= 2)
        if (window_takes_channels(p, channels))
            list_patches(p, channels, choices);
    return needs;
}

static void describe(const void *config, char *text, size_t size)
{
    const struct window_config *c = config;
    snprintf(text, size, "patch %dx%dx%d, channels %d, turns %d", c->tile[AXIS_D], c->tile[AXIS_H],
             c->tile[AXIS_W], c->tile[AXIS_C], c->turns);
}

/* Ragged patches have so many predicates that the assembler delays loads to save some, and a thread
 * then waits for memory row after row. */
static bool should_load_early(const struct conv_problem *p, const struct window_spec *spec,
                              const struct patch_counts *n, const ptx_target *target)
{
    enum { MOST_REGISTERS = 200 };
    int64_t more = (int64_t)2 * (WINDOW_EARLY_ROWS - 1) * n->row * n->load_words;
    return (spec->lattice[AXIS_H].ragged || spec->lattice[AXIS_W].ragged) && p->x.rank == 2 &&
           n->registers + more <= MOST_REGISTERS && target->sm >= 80 && !target->language;
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    const struct window_config *c = config;
    struct window_spec spec = window_spec_of(p, c->tile, recipe->specialize);
    struct patch_counts n = count_patch(p, c->tile);
    spec.looped = c->turns > 1;
    spec.loads_early = should_load_early(p, &spec, &n, &recipe->target);
    struct step *step = recipe_add(recipe, generate_window, &spec, sizeof spec,
                                   conv_name(p, "depthwise_conv").text);
    step_patches(step, p, &spec);
    step_size(step, "patches", PTX_U32, n.patches);
    step_size(step, "walkers", PTX_U32, ceil_div(n.patches, c->turns));
    step_launch(step, ceil_div(count_threads(p, c, &n), WINDOW_THREADS), WINDOW_THREADS, 0);
}

const struct conv_engine depthwise_window_engine = {
    .name = "depthwise_window",
    .algorithm = PTX_CONV_DIRECT,
    .list = list,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
    .invariance = INVARIANT_ENGINE,
    .is_portable = true,
};
