/* Choosing patches and tiles for the depthwise kernel on pairs of channels. */
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/conv/rungs.h"
#include "ops/depthwise/paired.h"
#include "ops/stage/tensor_map.h"

#include <stdio.h>

enum {
    LONGEST_BOX = 256,    /* that the TMA unit takes, along any axis */
    BOX_ALIGNMENT = 1024, /* after which every swizzle repeats */
    MAX_PRODUCTS = 500,   /* unrolled in one tile, which bounds the compile time */
    MAX_TILES = 1 << 30,  /* of all slabs together */
    MOST_WARPS = 8,
};

static int band_blocks(const struct window *window)
{
    return (int)min64(ceil_div(window_span(window, AXIS_W, PAIRED_COLUMNS), PAIRED_COLUMNS),
                      INT16_MAX);
}

static int place_box(struct pixel_box *box, int offset)
{
    box->offset = offset;
    box->bytes =
        (int32_t)round_up((int64_t)pixel_box_pixels(box) * pixel_box_row_bytes(box), BOX_ALIGNMENT);
    return offset + PAIRED_BUFFERS * box->bytes;
}

/* False if a box is too long. */
static bool lay_out(const struct conv_problem *p, const struct paired_config *c,
                    struct paired_spec *s)
{
    const struct window *window = &p->window;
    const int32_t patch[AXES] = {1, PAIRED_CHANNELS, 1, c->rows, PAIRED_COLUMNS};
    *s = (struct paired_spec){*c, *window, p->epilogue, p->math, .blocks = band_blocks(window)};
    for (int axis = 0; axis < AXES; axis++) {
        int64_t outputs = (int64_t)patch[axis] * c->patches[axis];
        int64_t inputs = axis == AXIS_W ? (outputs - PAIRED_COLUMNS) * window->stride[axis] +
                                              (int64_t)s->blocks * PAIRED_COLUMNS
                                        : window_span(window, axis, outputs);
        if (inputs > LONGEST_BOX)
            return false;
        s->out.extent[axis] = (int32_t)outputs;
        s->in.extent[axis] = (int32_t)inputs;
    }
    s->slabs = (int32_t)ceil_div(p->y.extent[AXIS_C], s->out.extent[AXIS_C]);
    s->barrier_offset = place_box(&s->out, place_box(&s->in, 0));
    return true;
}

static int shared_size(const struct paired_spec *s)
{
    return s->barrier_offset + PAIRED_BARRIER_BYTES +
           term_table_bytes(&s->epilogue, s->out.extent[AXIS_C]);
}

static int64_t tiles_along(const struct conv_problem *p, const struct paired_spec *s, int axis)
{
    return ceil_div(p->y.extent[axis], s->out.extent[axis]);
}

static int64_t count_tiles(const struct conv_problem *p, const struct paired_spec *s)
{
    return tiles_along(p, s, AXIS_N) * tiles_along(p, s, AXIS_H) * tiles_along(p, s, AXIS_W);
}

/* ---- Cost ---- */

/* The bands, the sums and a row of inputs are all four registers for each block or pair. */
static int count_registers(const struct paired_spec *s)
{
    enum { ADDRESSING = 28 };
    return 4 * (s->window.taps[AXIS_H] * s->blocks + 4 * s->config.rows + 6) + ADDRESSING;
}

static int count_resident(const struct paired_spec *s, const ptx_target *target)
{
    return resident_blocks(target, paired_threads(&s->config), count_registers(s), shared_size(s));
}

/* The blocks that share the tiles of each slab. */
static int64_t count_walkers(const struct conv_problem *p, const struct paired_spec *s,
                             const ptx_target *target)
{
    int64_t slots = (int64_t)count_resident(s, target) * target->sm_count;
    return min64(count_tiles(p, s), max64(slots / s->slabs, 1));
}

static int count_products(const struct paired_spec *s)
{
    return s->config.rows * s->window.taps[AXIS_H] * (int)ceil_div(s->blocks, 2) * PAIRED_CHANNELS /
           2;
}

/* Clocks of one SM for a tile. Tensor cores, shared memory and the TMA unit work side by side. */
static double tile_clocks(const struct paired_spec *s)
{
    const struct paired_config *c = &s->config;
    const struct window *window = &s->window;
    double warps = c->patches[AXIS_C];
    int64_t rows =
        min64(window_span(window, AXIS_H, c->rows), (int64_t)c->rows * window->taps[AXIS_H]);
    double conflicts = window->stride[AXIS_W] % 2 ? 1 : 2;
    double accesses = 2 * ((double)(rows * s->blocks) * conflicts + c->rows);
    double pixels = pixel_box_pixels(&s->in) + pixel_box_pixels(&s->out);
    double row_bytes = pixel_box_row_bytes(&s->in);
    double shared = 4 * warps * accesses + pixels * row_bytes / 128;
    return overlapped(overlapped(warps * count_products(s), 0.95 * shared), 1.2 * pixels);
}

/* Where pixels do not start on sectors, two blocks share the sector between their slabs. */
static double estimate(const struct conv_problem *p, const struct paired_spec *s,
                       const ptx_target *target)
{
    int64_t walkers = count_walkers(p, s, target);
    double tiles = (double)(ceil_div(count_tiles(p, s), walkers) *
                            ceil_div(walkers * s->slabs, target->sm_count));
    double each_us = tile_clocks(s) / CLOCKS_PER_US;
    double shared = p->y.stride[AXIS_W] % 16 ? 30.0 / pixel_box_row_bytes(&s->out) : 0;
    double bytes = 1.03 * conv_bytes(p) + shared * (double)view_bytes(&p->y);
    return 1.3 + each_us + overlapped(tiles * each_us, memory_us(target, bytes));
}

/* ---- The search ---- */

struct search {
    const struct conv_problem *p;
    struct choices *choices;
    struct paired_config config;
};

static void consider(const struct search *search)
{
    const struct conv_problem *p = search->p;
    const ptx_target *target = search->choices->target;
    struct paired_spec s;
    if (lay_out(p, &search->config, &s) && count_products(&s) <= MAX_PRODUCTS &&
        count_resident(&s, target) && count_tiles(p, &s) * s.slabs < MAX_TILES)
        offer(search->choices, &search->config, sizeof search->config, estimate(p, &s, target));
}

/* A square tile of 16 by 16 could be mostly outside a tiny image. */
static bool fits_tiles(const struct search *s)
{
    return s->choices->specialize || has_tiny_images(s->p);
}

/* Up to `most` patches of this length along an axis, and no more than split it evenly. Unless tiles
 * are fitted, the number is a power of two. */
static int32_t balanced_patches(const struct search *s, int axis, int length, int most)
{
    int64_t needed = ceil_div(s->p->y.extent[axis], length);
    if (fits_tiles(s))
        return (int32_t)even_part(needed, most);
    return 1 << floor_log2((uint64_t)min64(most, 2 * needed - 1));
}

/* Spreads the patches over a tile, in rows of at most `across`. */
static void try_tile(struct search *s, int rows, int across)
{
    int32_t *patches = s->config.patches, left = PAIRED_PATCHES;
    s->config.rows = rows;
    left /= patches[AXIS_W] = balanced_patches(s, AXIS_W, PAIRED_COLUMNS, across);
    left /= patches[AXIS_H] = balanced_patches(s, AXIS_H, rows, left);
    patches[AXIS_N] = balanced_patches(s, AXIS_N, 1, left);
    consider(s);
}

static void try_tiles(struct search *s)
{
    int64_t height = s->p->y.extent[AXIS_H];
    if (height == 1) {
        try_tile(s, 1, PAIRED_PATCHES);
    } else if (!fits_tiles(s)) {
        try_tile(s, PAIRED_COLUMNS, PAIRED_PATCHES / PAIRED_COLUMNS);
    } else {
        for (int rows = PAIRED_MAX_ROWS; rows >= 2; rows--)
            for (int across = 2; across < PAIRED_PATCHES && even_part(height, rows) == rows;
                 across *= 2)
                try_tile(s, rows, across);
    }
}

static const char *needs(const struct conv_problem *p, const ptx_target *target)
{
    if (target->sm < 90 || ptx_type_size(p->math) != 2 || p->y.type != p->math || p->strict)
        return "sm_90 or later, f16 or bf16 both in and out, and no strict flag";
    if (p->groups != p->x.extent[AXIS_C] || p->groups != p->y.extent[AXIS_C] || p->x.rank > 2)
        return "one input and one output channel in a group, and one or two spatial axes";
    if (p->groups % PAIRED_CHANNELS || !tma_takes(&p->x) || !tma_takes(&p->y) ||
        (has_twin(&p->epilogue) && p->fusion.residual.alignment < 16))
        return "channels last, in multiples of 16 bytes";
    if (!conv_has_modest_axes(p) ||
        (int64_t)p->window.taps[AXIS_H] * band_blocks(&p->window) > PAIRED_MAX_BLOCKS)
        return "a filter that fits in registers, and axes below 2^30";
    return NULL;
}

static const char *list(const struct conv_problem *p, struct choices *choices)
{
    if (needs(p, choices->target) ||
        !is_wanted(choices, LAUNCH_US + memory_us(choices->target, conv_bytes(p))))
        return needs(p, choices->target);
    struct search s = {p, choices, {.patches[AXIS_D] = 1}};
    if (choices->only) {
        s.config = *(const struct paired_config *)choices->only;
        consider(&s);
        return NULL;
    }
    for (int warps = MOST_WARPS; warps >= 2; warps /= 2) {
        s.config.patches[AXIS_C] = warps;
        int64_t channels = (int64_t)warps * PAIRED_CHANNELS;
        if (warps == 2 ? channels >= p->groups : channels < 2 * p->groups)
            try_tiles(&s);
    }
    return NULL;
}

static void describe(const void *config, char *text, size_t size)
{
    const struct paired_config *c = config;
    const int32_t *patches = c->patches;
    snprintf(text, size, "%dx%dx%d patches of %dx%d, channels %d", patches[AXIS_N], patches[AXIS_H],
             patches[AXIS_W], c->rows, PAIRED_COLUMNS, patches[AXIS_C] * PAIRED_CHANNELS);
}

static ptx_tensor_map_desc map_of(const struct view *view, const struct pixel_box *box)
{
    static const int inner_first[] = {AXIS_C, AXIS_W, AXIS_H, AXIS_N};
    ptx_tensor_map_desc map = map_over(view->type, COUNT_OF(inner_first), pixel_box_row_bytes(box));
    for (int i = 0; i < COUNT_OF(inner_first); i++) {
        int axis = inner_first[i];
        map_axis(&map, i, view->extent[axis], view->stride[axis], box->extent[axis]);
    }
    return map;
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    struct paired_spec s;
    lay_out(p, config, &s);
    struct step *step = recipe_add(recipe, generate_paired, &s, sizeof s,
                                   conv_name(p, "depthwise_paired_conv").text);
    ptx_tensor_map_desc in = map_of(&p->x, &s.in), out = map_of(&p->y, &s.out);
    int64_t walkers = count_walkers(p, &s, &recipe->target);
    step->awaits_inputs = step->uses_tensor_cores = true;
    step_tensor_map(step, "x", &in, p->x.place);
    step_fixed_tensor(step, "w", &p->w, false);
    step_tensor_map(step, "y", &out, p->y.place);
    if (has_twin(&p->epilogue))
        step_tensor_map(step, "twin_map", &out, twin_place(p));
    step_epilogue(step, p);
    step_divisor(step, "tiles_w", tiles_along(p, &s, AXIS_W));
    step_axis_divisor(step, "tiles_h", p->y.rank, AXIS_H, tiles_along(p, &s, AXIS_H));
    step_size(step, "tiles", PTX_U32, count_tiles(p, &s));
    step_size(step, "walkers", PTX_U32, walkers);
    step_launch(step, walkers * s.slabs, paired_threads(&s.config), shared_size(&s));
}

const struct conv_engine depthwise_paired_engine = {
    .name = "depthwise_paired",
    .algorithm = PTX_CONV_DIRECT,
    .list = list,
    .describe = describe,
    .append = append,
    .invariance = INVARIANT_ENGINE,
};
