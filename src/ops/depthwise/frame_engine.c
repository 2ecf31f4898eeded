/* The frame's side of an engine: growing patches into tiles, laying them out, and costing them. */
#include "base/util.h"
#include "ops/conv/padding.h"
#include "ops/conv/rungs.h"
#include "ops/depthwise/frame.h"

#include <stdio.h>

enum { MAX_BOX_EXTENT = 1 << 15 };

const char *frame_needs(const struct conv_problem *p)
{
    if (p->w.extent[AXIS_C] != 1)
        return "one input channel in a group";
    for (int axis = AXIS_D; axis < AXES; axis++)
        if (window_span(&p->window, axis, 1) > MAX_BOX_EXTENT || p->window.stride[axis] > 64)
            return "a window that fits in shared memory";
    if (window_taps(&p->window) > LONGEST_SUM || !conv_has_modest_axes(p))
        return "at most 16384 taps, and axes below 2^30";
    return NULL;
}

int64_t known_size(int64_t size, int axis, bool specialize)
{
    return specialize || axis == AXIS_C ? size
           : axis == AXIS_N             ? next_power_of_two(size)
                                        : side_class(size);
}

bool patch_suits(const struct conv_problem *p, int axis, int length, bool specialize)
{
    int64_t size = known_size(p->y.extent[axis], axis, specialize);
    return length <= 1 || 7 * round_up(size, length) <= 8 * size;
}

int32_t rows_in_turn(int filter_rows, int64_t budget)
{
    int32_t rows = (int32_t)min64(budget, filter_rows);
    while (rows && rows + filter_rows % rows > budget)
        rows--;
    return rows;
}

double frame_cells_read(const struct frame *f, int axis, int outputs, int taps)
{
    int span = frame_cell(f, axis, outputs - 1, taps - 1) - f->shift[axis] + 1;
    return (double)min64(min64(span, (int64_t)outputs * taps), f->in.extent[axis]);
}

/* ---- Layout ---- */

static int widest_vector(const struct view *view, const int32_t extent[AXES], int64_t origins_apart)
{
    int axis = box_vector_axis(view);
    return (int)min64(view_vector(view, axis),
                      lowest_bit(axis == AXIS_C ? extent[axis] : origins_apart));
}

static void share_copy(struct box *box, const struct view *view, int threads, bool specialize)
{
    int32_t span[AXES];
    for (int axis = 0; axis < AXES; axis++)
        span[axis] = specialize || axis == AXIS_C
                         ? (int32_t)min64(box->extent[axis], view->extent[axis])
                         : box->extent[axis];
    box_assign_threads(box, span, threads);
}

/* The input's extent, if the output's is at most `outputs`. */
static int64_t most_inputs(const struct conv_problem *p, int axis, int64_t outputs, bool specialize)
{
    if (specialize)
        return p->x.extent[axis];
    return (outputs + surplus_inputs(p, axis)) * p->window.stride[axis];
}

/* The box starts far enough to the left for its rows to be loaded in aligned units. */
static void lay_out_input(const struct conv_problem *p, struct frame *f, bool specialize)
{
    const struct frame_config *c = &f->config;
    const int32_t *tile = f->out.extent;
    int32_t extent[AXES] = {tile[AXIS_N], (int32_t)ceil_div(tile[AXIS_C], f->multiplier)};
    int64_t apart = c->whole[AXIS_W] ? 16 : (int64_t)tile[AXIS_W] * p->window.stride[AXIS_W];
    int vector = (int)min64(widest_vector(&p->x, extent, apart), c->vector);
    int unit = box_of(&p->x, extent, vector).unit[AXIS_W];
    for (int axis = AXIS_D; axis < AXES; axis++) {
        int64_t start = -(int64_t)p->window.pad[axis];
        f->shift[axis] =
            (int32_t)(c->whole[axis] ? start : floor_mod(start, axis == AXIS_W ? unit : 1));
        int64_t cells = f->shift[axis] + window_span(&p->window, axis, tile[axis]);
        if (c->whole[axis])
            cells = max64(min64(cells, most_inputs(p, axis, tile[axis], specialize)), 1);
        extent[axis] =
            (int32_t)min64(round_up(cells, axis == AXIS_W ? unit : 1), MAX_BOX_EXTENT * 8);
    }
    f->in = box_of(&p->x, extent, vector);
}

static int table_bytes(const struct frame *f)
{
    int64_t cells = (int64_t)f->out.extent[AXIS_C] * f->table.channel;
    return (int)min64(round_up(cells * ptx_type_size(f->table.type), 16), 1 << 26);
}

/* Shared memory holds the input, the table, the output, then the epilogue's terms. */
static int place_parts(struct frame *f)
{
    f->table.offset = box_bytes(&f->in);
    f->out.offset = f->table.offset + table_bytes(f);
    f->terms_offset = f->out.offset + box_bytes(&f->out);
    return f->terms_offset + term_table_bytes(&f->epilogue, f->out.extent[AXIS_C]);
}

static struct frame lay_out(const struct conv_problem *p, const struct frame_kernel *kernel,
                            const struct frame_config *c, bool specialize)
{
    struct frame f = {*c, p->window, p->epilogue, .math = p->math,
                      .multiplier = (int32_t)conv_group_outputs(p)};
    int32_t tile[AXES];
    list_pad_modes(p, f.pad_modes);
    for (int axis = 0; axis < AXES; axis++)
        tile[axis] = c->patch[axis] * c->patches[axis];
    f.out = box_of(&p->y, tile, widest_vector(&p->y, tile, c->whole[AXIS_W] ? 16 : tile[AXIS_W]));
    lay_out_input(p, &f, specialize);
    share_copy(&f.in, &p->x, c->threads, specialize);
    share_copy(&f.out, &p->y, c->threads, specialize);
    kernel->lay_out_table(&f);
    return f;
}

/* Pads both boxes for the way that a warp's lanes, or a matrix's rows, step from patch to patch. */
static void pad_boxes(struct frame *f, const struct frame_kernel *kernel, double conflicts[2])
{
    struct box_access in = {.bytes = kernel->input_bytes(f)};
    struct box_access out = {.bytes = kernel->output_bytes(f)};
    for (int axis = 0; axis < AXES; axis++) {
        bool still = axis == AXIS_C && kernel->shares_channel;
        in.count[axis] = out.count[axis] = still ? 1 : f->config.patches[axis];
        out.step[axis] = f->config.patch[axis];
        in.step[axis] = f->config.patch[axis] * f->window.stride[axis];
    }
    conflicts[0] = box_pad(&f->in, &in);
    conflicts[1] = box_pad(&f->out, &out);
}

/* ---- Cost ---- */

static int64_t count_tiles(const struct conv_problem *p, const struct frame *f)
{
    int64_t tiles = 1;
    for (int axis = 0; axis < AXES; axis++)
        tiles *= ceil_div(p->y.extent[axis], f->out.extent[axis]);
    return tiles;
}

static void add_copy(struct frame_work *work, const struct box *box, struct box_footprint print,
                     int threads, bool async)
{
    double trips = (double)box_trips(box) * threads / WARP;
    int parts = box->unit[AXIS_C];
    work->issued += 13.0 * threads / WARP + trips * (async ? 5.3 : 12.0 + 2.3 * parts);
    /* L1 and shared memory are one array, which serves a line or a conflict-free access a clock. */
    double per_access = print.bytes / (32 * parts * box->unit[AXIS_W] * ptx_type_size(box->type));
    work->shared += print.bytes / 128 + 1.2 * print.bytes / (print.run < 128 ? print.run : 128) +
                    1.5 * per_access * parts;
}

/* A padding mode has threads fetch a layer of the box for each cell of padding, unit by unit. */
static double border_instructions(const struct conv_problem *p, const struct frame *f)
{
    const double each = 40.0 / 32;
    double units = 1.0 / f->in.unit[AXIS_C], share = 0;
    for (int axis = 0; axis < AXES; axis++) {
        double tiles = (double)ceil_div(p->y.extent[axis], f->out.extent[axis]);
        int64_t cells = window_span(&p->window, axis, p->y.extent[axis]) - p->x.extent[axis];
        units *= f->in.extent[axis];
        if (f->pad_modes[axis] != PTX_PAD_ZEROS)
            share += (double)max64(cells, 1) / (tiles * f->in.extent[axis]);
    }
    return each * units * share;
}

static double estimate(const struct conv_problem *p, struct frame *f, struct frame_work work,
                       const ptx_target *target)
{
    int threads = f->config.threads, shared = place_parts(f);
    bool async = box_loads_async(&f->in, target->sm);
    struct box_footprint in = box_footprint(&f->in, &p->x), out = box_footprint(&f->out, &p->y);
    int staged = 24 + (async ? 0 : (int)min64(96, (int64_t)in.bytes / threads / 3));
    int resident = resident_blocks(target, threads, (int)max64(work.registers, staged), shared);
    if (!resident || !work.registers)
        return 1e30;
    add_copy(&work, &f->in, in, threads, async);
    add_copy(&work, &f->out, out, threads, false);
    work.issued += p->pad_mode == PTX_PAD_ZEROS ? 0 : border_instructions(p, f);
    double weights = (double)(f->out.extent[AXIS_C] * window_taps(&f->window));
    work.issued += (double)f->out.offset / 512 + weights * 1.2;
    work.shared += (double)f->out.offset / 128 + weights * 0.12;

    /* Short runs waste parts of sectors and of DRAM bursts, and halos come again from L2. */
    double tiles = (double)count_tiles(p, f);
    double outputs = out.bytes * (1 + has_twin(&f->epilogue));
    double fetched = tiles * (in.bytes * (1 + 66.0 / in.run) + outputs * (1 + 73.0 / out.run));
    double memory = memory_us(target, 0.76 * conv_bytes(p) + 0.17 * fetched) * CLOCKS_PER_US;
    double turns = (double)ceil_div((int64_t)tiles, target->sm_count);
    double busy = overlapped(overlapped(work.issued / 4.0, work.shared / 1.4), work.arithmetic);
    double alone = 1500.0 + in.bytes / 33.0 + 33.0 * work.issued / threads + 0.41 * work.shared +
                   0.33 * work.arithmetic + 33.0 * weights / threads;
    double waiting = alone * (turns > resident ? turns / resident + 1.3 : 1);
    double tail = 0.37 * busy * (double)min64(resident, (int64_t)turns);
    return 0.65 + (overlapped(overlapped(turns * busy, memory), waiting) + tail) / CLOCKS_PER_US;
}

static void consider(const struct conv_problem *p, const struct frame_kernel *kernel,
                     struct frame_config c, struct choices *choices)
{
    for (int axis = AXIS_H; axis < AXES && !choices->only; axis++)
        c.whole[axis] &= pad_mode_along(p, axis) == PTX_PAD_ZEROS &&
                         c.patch[axis] >= known_size(p->y.extent[axis], axis, choices->specialize);
    struct frame f = lay_out(p, kernel, &c, choices->specialize);
    c.vector = f.in.unit[f.in.vector_axis];
    bool aligned =
        c.whole[AXIS_W] || f.out.extent[AXIS_W] * f.window.stride[AXIS_W] % f.in.unit[AXIS_W] == 0;
    if (!aligned || box_trips(&f.in) > BOX_MAX_TRIPS || box_trips(&f.out) > BOX_MAX_TRIPS ||
        count_tiles(p, &f) > INT32_MAX || place_parts(&f) > choices->target->shared_per_block ||
        !is_wanted(choices, estimate(p, &f, kernel->work(&f, 1, 1), choices->target)))
        return;
    double conflicts[2];
    pad_boxes(&f, kernel, conflicts);
    double microseconds =
        estimate(p, &f, kernel->work(&f, conflicts[0], conflicts[1]), choices->target);
    if (microseconds < 1e30)
        offer(choices, &c, sizeof c, microseconds);
}

/* ---- Tiles ---- */

struct search {
    const struct conv_problem *p;
    const struct frame_kernel *kernel;
    struct choices *choices;
    struct frame_config config;
};

/* Up to `most` patches along an axis, and no more than split it evenly. */
static int32_t balanced_patches(const struct search *s, int axis, int64_t most)
{
    int64_t size = known_size(s->p->y.extent[axis], axis, s->choices->specialize);
    int64_t needed = ceil_div(size, s->config.patch[axis]);
    return (int32_t)even_part(needed, max64(most, 1));
}

/* A tile's channels come from whole input channels, or all from one. */
static int32_t fitting_channels(const struct search *s, int64_t most)
{
    int64_t multiplier = conv_group_outputs(s->p);
    int64_t channels = min64(max64(most, 1), s->p->y.extent[AXIS_C]);
    while (channels % multiplier && multiplier % channels)
        channels--;
    return (int32_t)channels;
}

/* Spends what is left of a block's patches on planes. */
static void add_planes(struct search *s, int left)
{
    int32_t *patches = s->config.patches;
    int in_plane = patches[AXIS_D] * patches[AXIS_H] * patches[AXIS_W];
    if (view_has_channels_last(&s->p->y)) {
        patches[AXIS_N] = balanced_patches(s, AXIS_N, left);
    } else if (s->kernel->shares_channel) {
        /* Images share a filter table, and channels make longer runs. So try both: images alone,
         * and as few as fill the 16 rows of a product. */
        patches[AXIS_C] = 1;
        patches[AXIS_N] = balanced_patches(s, AXIS_N, left);
        consider(s->p, s->kernel, s->config, s->choices);
        patches[AXIS_N] = balanced_patches(s, AXIS_N, min64(left, 16 / lowest_bit(in_plane | 16)));
        patches[AXIS_C] = fitting_channels(s, left / patches[AXIS_N]);
        patches[AXIS_N] = balanced_patches(s, AXIS_N, left / patches[AXIS_C]);
    } else {
        patches[AXIS_C] = fitting_channels(s, left);
        patches[AXIS_N] = balanced_patches(s, AXIS_N, left / patches[AXIS_C]);
    }
    consider(s->p, s->kernel, s->config, s->choices);
}

/* Tries a few splits of each spatial axis, from W outwards, among `left` patches. */
static void grow_tile(struct search *s, int axis, int left)
{
    if (axis == AXIS_C) {
        add_planes(s, left);
        return;
    }
    int count = balanced_patches(s, axis, left);
    bool covers = (int64_t)count * s->config.patch[axis] >= s->p->y.extent[axis];
    bool has_outer = has_axis(s->p->y.rank, axis - 1) && axis > AXIS_D;
    int tries = !has_outer ? 1 : covers && count <= 8 ? 2 : 4;
    for (int previous = 0; tries-- && count != previous;
         count = balanced_patches(s, axis, (count + 1) / 2)) {
        s->config.patches[axis] = previous = count;
        grow_tile(s, axis - 1, left / count);
    }
}

bool frame_lists_only(const struct conv_problem *p, const struct frame_kernel *kernel,
                      struct choices *choices)
{
    const struct frame_config *c = choices->only;
    bool fits = c;
    for (int axis = AXIS_H; axis < AXES && fits; axis++)
        fits = !c->whole[axis] || c->patch[axis] >= p->y.extent[axis];
    if (fits)
        consider(p, kernel, *c, choices);
    return c;
}

void frame_list(const struct conv_problem *p, const struct frame_kernel *kernel,
                struct frame_config config, struct choices *choices)
{
    if (!is_wanted(choices, 1.05 * memory_us(choices->target, conv_bytes(p))))
        return;
    struct search s = {p, kernel, choices, config};
    bool channels_last = view_has_channels_last(&p->y);
    int sector = SECTOR_BYTES / ptx_type_size(p->x.type);
    for (int threads = 128; threads <= 256; threads *= 2)
        for (int rounds = 1; rounds <= (kernel->shares_channel ? 4 : 2); rounds *= 2)
            for (int sectors = 1; sectors <= 1 + channels_last; sectors++) {
                s.config.threads = threads;
                s.config.patches[AXIS_C] =
                    channels_last ? fitting_channels(&s, sectors * sector) : 1;
                int patches = threads * rounds / kernel->lanes_in_patch;
                grow_tile(&s, AXIS_W, (int)max64(patches / s.config.patches[AXIS_C], 1));
            }
}

void frame_describe(const void *config, char *text, size_t size)
{
    const struct frame_config *c = config;
    const int32_t *patches = c->patches;
    snprintf(text, size, "%dx%dx%dx%dx%d patches of %dx%d%s, %d threads, vector %d",
             patches[AXIS_N], patches[AXIS_C], patches[AXIS_D], patches[AXIS_H], patches[AXIS_W],
             c->patch[AXIS_H], c->patch[AXIS_W], c->whole[AXIS_W] ? " (whole)" : "", c->threads,
             c->vector);
}

void frame_append(const struct conv_problem *p, const struct frame_kernel *kernel,
                  const struct frame_config *config, struct recipe *recipe)
{
    struct frame f = lay_out(p, kernel, config, recipe->specialize);
    pad_boxes(&f, kernel, (double[2]){0});
    int shared = place_parts(&f);
    struct step *step =
        recipe_add(recipe, kernel->generate, &f, sizeof f, conv_name(p, kernel->family).text);
    int32_t overhang[AXES];
    for (int axis = 0; axis < AXES; axis++)
        overhang[axis] = 2 * f.out.extent[axis] + f.in.extent[axis];
    step->awaits_inputs = true;
    step->uses_tensor_cores = kernel->shares_channel;
    step_conv_tensors(step, p, overhang);
    for (int axis = AXIS_C; axis < AXES; axis++) {
        int64_t tiles = ceil_div(p->y.extent[axis], f.out.extent[axis]);
        if (config->whole[axis])
            step_constant(step, tile_counts[axis], PTX_U32, tiles);
        else
            step_axis_divisor(step, tile_counts[axis], p->y.rank, axis, tiles);
    }
    step_launch(step, count_tiles(p, &f), config->threads, shared);
}
