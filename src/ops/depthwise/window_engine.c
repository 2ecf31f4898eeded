/* Choosing patches for the register-window depthwise kernel. */
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/depthwise/window.h"

#include <stdio.h>

enum { MAX_PRODUCTS = 2000 }; /* unrolled in one patch, which bounds the compile time */

struct window_config {
    int32_t tile[AXES]; /* outputs of one thread */
    int32_t turns;      /* patches that share one load of the filter */
};

/* The work of one patch, and how many there are. */
struct patch_counts {
    int64_t patches, sums, live_sums, loads, row, weights;
    int64_t inputs, load_words; /* the channels of one load, and their registers */
    int64_t threads;
};

static struct patch_counts count_patch(const struct conv_problem *p, const struct window_config *c)
{
    struct patch_counts n = {p->y.extent[AXIS_N], c->tile[AXIS_C], c->tile[AXIS_C], 1};
    bool outermost = true;
    for (int axis = AXIS_D; axis < AXES; axis++) {
        struct lattice lattice = lattice_of(&p->window, axis, c->tile[axis]);
        int taps = p->window.taps[axis];
        n.patches *= patches_along(p, axis, &lattice);
        n.sums *= lattice.outputs;
        n.loads *= min64(lattice.points, (int64_t)lattice.outputs * taps);
        n.row = lattice.points;
        /* Along the outermost axis, only the outputs under the filter are alive at once. */
        bool streams = outermost && lattice.points > 1 && axis != AXIS_W;
        n.live_sums *=
            streams ? min64(lattice.outputs, ceil_div(taps, lattice.step)) : lattice.outputs;
        outermost &= lattice.points == 1;
    }
    n.weights = c->tile[AXIS_C] * window_taps(&p->window);
    n.inputs = ceil_div(c->tile[AXIS_C], conv_group_outputs(p));
    n.load_words = ceil_div(n.inputs * ptx_type_size(p->x.type), 4);
    n.threads = ceil_div(n.patches, c->turns) * (p->y.extent[AXIS_C] / c->tile[AXIS_C]);
    return n;
}

static int64_t sum_words(const struct conv_problem *p)
{
    return ptx_type_size(sum_type(p->math)) / 4;
}

/* With run-time sizes, each row of each slice has a pointer and a bounds check of its own. */
static int64_t count_registers(const struct conv_problem *p, const struct patch_counts *n)
{
    int64_t rows = p->x.rank == 3 ? n->loads / n->row : 0;
    return (n->weights + n->live_sums) * sum_words(p) + 2 * n->row * n->load_words + rows + 32;
}

/* Clocks of L1 for one warp. With few channels, its lanes lie a patch apart and touch many lines.
 */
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

/* A little of the patches' overlap misses L1. Where pixels do not start on sectors, two warps share
 * the sector between their stores. */
static double memory_bytes(const struct conv_problem *p, const struct window_config *c,
                           const struct patch_counts *n)
{
    int64_t size = ptx_type_size(p->x.type);
    int64_t warp_bytes = 32 * size * c->tile[AXIS_C], pixel_bytes = p->y.stride[AXIS_W] * size;
    double loaded = (double)(n->loads * n->inputs * size) * (double)n->threads * c->turns;
    int64_t shared =
        pixel_bytes % 32 && pixel_bytes > warp_bytes ? view_bytes(&p->y) / warp_bytes : 0;
    return 0.92 * conv_bytes_touched(p) + 0.045 * loaded + 48 * (double)shared;
}

static double estimate(const struct conv_problem *p, const struct window_config *c,
                       const struct patch_counts *n, const ptx_target *target)
{
    double widened = ptx_type_size(p->x.type) == 2 ? (double)n->inputs : 0;
    double issued = 0.9 * (double)(n->sums * (window_taps(&p->window) * sum_words(p) + 1)) +
                    (double)n->loads * (1.9 + 0.78 * widened) + 25;
    double warp_clocks = c->turns * issued + 1.1 * (double)n->weights + 25;
    double warps = (double)ceil_div(n->threads, 32) / target->sm_count;
    double resident = 4 * resident_blocks(target, WINDOW_THREADS, (int)count_registers(p, n), 0);
    double clocks = warps * overlapped(warp_clocks * (1 + 2.3 / resident) / 4, l1_clocks(p, c, n));
    double last_warp = 2.8 * warp_clocks + 440 * c->turns;
    return 0.85 + overlapped(memory_us(target, memory_bytes(p, c, n)), clocks / CLOCKS_PER_US) +
           last_warp / CLOCKS_PER_US;
}

static void consider(const struct conv_problem *p, const struct window_config *c,
                     struct choices *choices)
{
    struct patch_counts n = count_patch(p, c);
    bool fits = n.weights <= WINDOW_MAX_WEIGHTS && n.sums <= WINDOW_MAX_SUMS &&
                n.row <= LATTICE_MAX_ROW && count_registers(p, &n) + n.weights / 2 <= 220;
    if (fits && n.sums * window_taps(&p->window) <= MAX_PRODUCTS && n.threads * c->turns <= 1 << 30)
        offer(choices, c, sizeof *c, estimate(p, c, &n, choices->target));
}

/* A tile is worth trying if no shorter one covers the axis in as few patches. */
static bool is_worth_trying(const struct conv_problem *p, int axis, int tile, bool specialize)
{
    if (!has_axis(p->x.rank, axis) || tile == 1)
        return tile == 1;
    if (!specialize)
        return (is_power_of_two((uint64_t)tile) || tile == 7) && tile < 2 * p->y.extent[axis];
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
    if (p->w.extent[AXIS_C] != 1 || !view_is_contiguous(&p->x, AXIS_C) ||
        !view_is_contiguous(&p->y, AXIS_C))
        return "one input channel in a group, and channels last";
    if (window_taps(&p->window) > WINDOW_MAX_WEIGHTS || !conv_has_modest_axes(p))
        return "a filter that fits in registers, and axes below 2^30";
    int64_t multiplier = conv_group_outputs(p);
    for (int channels = view_vector(&p->y, AXIS_C); channels >= 1; channels /= 2)
        if (multiplier % channels == 0 ||
            (channels % multiplier == 0 && channels / multiplier <= view_vector(&p->x, AXIS_C)))
            list_patches(p, channels, choices);
    return NULL;
}

static void describe(const void *config, char *text, size_t size)
{
    const struct window_config *c = config;
    snprintf(text, size, "patch %dx%dx%d, channels %d, turns %d", c->tile[AXIS_D], c->tile[AXIS_H],
             c->tile[AXIS_W], c->tile[AXIS_C], c->turns);
}

static int32_t weight_vector(const struct conv_problem *p, int channels)
{
    int64_t lanes =
        channels * window_taps(&p->window) | min64(p->w.alignment, 16) / ptx_type_size(p->w.type);
    return view_flat_stride(&p->w, AXIS_N) == 1 ? (int32_t)(lanes & -lanes) : 0;
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    const struct window_config *c = config;
    struct window_spec spec = {
        .window = p->window,
        .epilogue = p->epilogue,
        .sum = sum_type(p->math),
        .channels = c->tile[AXIS_C],
        .multiplier = (int32_t)conv_group_outputs(p),
        .channel_tiles = (int32_t)(p->y.extent[AXIS_C] / c->tile[AXIS_C]),
        .weight_vector = weight_vector(p, c->tile[AXIS_C]),
        .looped = c->turns > 1,
    };
    int32_t overhang[AXES] = {0};
    lay_out_lattices(p, c->tile, recipe->specialize, spec.lattice);
    for (int axis = AXIS_D; axis < AXES; axis++)
        overhang[axis] = c->tile[axis] * spec.lattice[axis].gap;
    struct step *step = recipe_add(recipe, generate_window, &spec, sizeof spec,
                                   conv_name(p, "depthwise_conv").text);
    int64_t patches = count_patch(p, c).patches, walkers = ceil_div(patches, c->turns);
    step_conv_tensors(step, p, overhang);
    step_size(step, "patches", PTX_U32, patches);
    step_size(step, "walkers", PTX_U32, walkers);
    step_lattices(step, p, spec.lattice);
    step_launch(step, ceil_div(walkers * spec.channel_tiles, WINDOW_THREADS), WINDOW_THREADS, 0);
}

const struct conv_engine depthwise_window_engine = {"depthwise_window", PTX_CONV_DIRECT, list,
                                                    describe, append};
