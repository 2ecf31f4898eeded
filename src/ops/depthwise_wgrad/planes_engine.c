/* The frame's side of an engine: cutting the filter into pieces and dy into tiles, laying those
 * out, and costing them. */
#include "base/util.h"
#include "ops/conv/padding.h"
#include "ops/depthwise/frame.h"
#include "ops/depthwise_wgrad/planes.h"

#include <stdio.h>

enum {
    SECTOR_BYTES = 32,
    MAX_EXTENT = 1 << 18, /* which is more than any box that fits has */
    FRAME_REGISTERS = 32,
};

struct planes_config {
    struct planes_shape shape;
    int32_t parts;
};

struct search {
    const struct conv_problem *p;
    const struct planes_kernel *kernel;
    bool specialize;
    struct choices *choices;
    struct planes s;
};

static bool is_channels_last(const struct view *view)
{
    return box_vector_axis(view) == AXIS_C;
}

/* The least that covers `all` in as few turns as `most` does. */
static int32_t balanced(int64_t all, int64_t most)
{
    return (int32_t)ceil_div(all, ceil_div(all, max64(most, 1)));
}

/* ---- Layout ---- */

static bool is_whole(const struct search *f, int axis)
{
    const struct planes_shape *shape = &f->s.shape;
    return axis != AXIS_C && (int64_t)shape->patch[axis] * shape->patches[axis] >=
                                 known_size(f->p->y.extent[axis], axis, f->specialize);
}

/* Planar rows are loaded in aligned vectors, so the box starts at one. */
static void set_vector(struct search *f, int vector)
{
    int64_t pad = f->p->window.pad[AXIS_W];
    f->s.shape.vector = vector;
    f->s.shift =
        is_channels_last(&f->p->x) ? 0 : (int32_t)(-pad - floor_div(-pad, vector) * vector);
}

/* Shares the copy among the threads. Along an axis that one tile covers, the tensor always starts
 * at the same cell, and the padding is left out. */
static void share_copy(const struct search *f, struct operand *operand, const struct view *view,
                       const int64_t start[AXES])
{
    for (int axis = 0; axis < AXES; axis++) {
        int64_t unit = operand->box.unit[axis], end = round_up(operand->span[axis], unit), lead = 0;
        if (is_whole(f, axis) && (operand != &f->s.x || f->s.pad_modes[axis] == PTX_PAD_ZEROS)) {
            lead = min64(round_down(max64(start[axis], 0), unit), end - unit);
            end = min64(end, start[axis] + known_size(view->extent[axis], axis, f->specialize));
        }
        operand->lead[axis] = (int32_t)lead;
        operand->span[axis] = (int32_t)round_up(max64(end - lead, 1), unit);
    }
    box_assign_threads(&operand->box, operand->span, planes_threads(&f->s.shape));
}

static void lay_out_dy(struct search *f)
{
    struct operand *dy = &f->s.dy;
    const struct view *view = &f->p->y;
    int axis = box_vector_axis(view);
    for (int i = 0; i < AXES; i++)
        dy->span[i] = f->s.shape.patch[i] * f->s.shape.patches[i];
    dy->box =
        box_of(view, dy->span, (int)min64(view_vector(view, axis), lowest_bit(dy->span[axis])));
    share_copy(f, dy, view, (int64_t[AXES]){0});
}

/* Unless tiles start at whole input channels or lie within one, they may straddle one more. */
static void lay_out_x(struct search *f)
{
    struct planes *s = &f->s;
    const int32_t *tile = s->dy.box.extent;
    int32_t extent[AXES], channels = tile[AXIS_C], vector = s->shape.vector;
    int64_t start[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        int64_t taps = axis > AXIS_C ? s->pieces[axis] * s->shape.piece[axis] : 1;
        int64_t span = planes_cell(s, axis, 0, 0) + 1 + (tile[axis] - 1L) * s->window.stride[axis] +
                       (taps - 1) * s->window.dilation[axis];
        extent[axis] = s->x.span[axis] = (int32_t)min64(span, MAX_EXTENT);
        start[axis] = planes_cell(s, axis, 0, 0) + s->window.pad[axis];
    }
    bool straddles = channels % s->multiplier && s->multiplier % channels;
    extent[AXIS_C] = s->x.span[AXIS_C] = (int32_t)ceil_div(channels, s->multiplier) + straddles;
    extent[AXIS_W] +=
        (int32_t)round_up(planes_reach(s, AXIS_W), f->kernel->overread) - planes_reach(s, AXIS_W);
    if (is_channels_last(&f->p->x))
        vector = straddles ? 1 : (int32_t)min64(vector, lowest_bit(extent[AXIS_C]));
    s->x.box = box_of(&f->p->x, extent, vector);
    share_copy(f, &s->x, &f->p->x, start);
}

static void place_boxes(struct planes *s)
{
    struct operand *operands[] = {&s->x, &s->dy};
    s->box_bytes = 0;
    for (int i = 0; i < COUNT_OF(operands); i++) {
        struct box *box = &operands[i]->box;
        int buffers = stream_held(box) ? 1 : 2;
        box->offset = s->box_bytes;
        operands[i]->second = (buffers - 1) * box_bytes(box) / ptx_type_size(box->type);
        s->box_bytes += buffers * box_bytes(box);
    }
}

static int64_t count_jobs(struct planes *s)
{
    int64_t jobs = 1;
    for (int axis = AXIS_C; axis < AXES; axis++) {
        int32_t all = axis == AXIS_C ? s->shape.patches[axis] : s->window.taps[axis];
        s->pieces[axis] = (int32_t)ceil_div(all, s->shape.piece[axis]);
        jobs *= s->pieces[axis];
    }
    return jobs;
}

static void lay_out(struct search *f)
{
    struct planes *s = &f->s;
    s->crew = (int32_t)ceil_div(count_jobs(s), s->shape.jobs);
    s->channel_tiles = (int32_t)ceil_div(f->p->y.extent[AXIS_C], s->shape.patches[AXIS_C]);
    lay_out_dy(f);
    lay_out_x(f);
    place_boxes(s);
}

/* Pads both boxes for the way that a warp's lanes step from patch to patch. */
static void pad_boxes(struct planes *s)
{
    struct box_access x = {.bytes = 16}, dy = x;
    for (int axis = 0; axis < AXES; axis++) {
        x.count[axis] = dy.count[axis] = axis == AXIS_C ? 1 : s->shape.patches[axis];
        dy.step[axis] = s->shape.patch[axis];
        x.step[axis] = s->shape.patch[axis] * s->window.stride[axis];
    }
    box_pad(&s->x.box, &x);
    box_pad(&s->dy.box, &dy);
    place_boxes(s);
}

static int shared_bytes_of(const struct planes *s)
{
    int slots = s->shape.jobs * piece_weights(&s->shape) * planes_slot_pitch(&s->shape);
    return (int)max64(s->box_bytes, (int64_t)slots * ptx_type_size(sum_type(s->math)));
}

static int64_t tiles_along(const struct search *f, int axis)
{
    return ceil_div(f->p->y.extent[axis], f->s.dy.box.extent[axis]);
}

static int64_t count_tiles(const struct search *f)
{
    return tiles_along(f, AXIS_N) * tiles_along(f, AXIS_D) * tiles_along(f, AXIS_H) *
           tiles_along(f, AXIS_W);
}

/* ---- Cost ---- */

static int held_registers(const struct box *box)
{
    return stream_held(box) *
           (int)ceil_div((int64_t)box->unit[box->vector_axis] * ptx_type_size(box->type), 4);
}

/* A block's work on one tile. */
struct tile_work {
    double issued, shared, arithmetic;
    double bytes, fetched; /* the latter counts what short runs waste */
};

static void add_copy(struct tile_work *work, const struct operand *operand, const struct view *view,
                     int warps)
{
    struct box box = planes_copied(operand);
    struct box_footprint print = box_footprint(&box, view);
    double trips = (double)box_trips(&box) * warps, stores = trips * box.unit[AXIS_C];
    work->issued += 15.0 * warps + 6 * trips + (stream_held(&box) ? 2 * stores : 0);
    work->shared += print.bytes / 128 + print.bytes / (print.run < 128 ? print.run : 128) + stores;
    work->bytes += print.bytes;
    work->fetched += print.bytes * (1 + 66 / print.run);
}

static int64_t count_rounds(const struct search *f)
{
    return ceil_div(planes_patches(&f->s.shape), (int64_t)f->kernel->group * f->s.shape.shares);
}

static struct tile_work count_tile(const struct search *f, struct planes_work group)
{
    const struct planes_shape *shape = &f->s.shape;
    int warps = shape->jobs * shape->shares;
    double groups = (double)count_rounds(f) * warps * shape->piece[AXIS_C];
    struct tile_work work = {groups * group.issued, groups * group.shared,
                             groups * group.arithmetic};
    add_copy(&work, &f->s.x, &f->p->x, warps);
    add_copy(&work, &f->s.dy, &f->p->y, warps);
    return work;
}

static double estimate(const struct search *f, struct tile_work work, struct deal deal,
                       int64_t parts)
{
    const struct planes *s = &f->s;
    const ptx_target *target = f->choices->target;
    int warps = s->shape.jobs * s->shape.shares;
    double turns = (double)ceil_div(deal.turns, parts);
    int64_t blocks = ceil_div(parts * deal.blocks_in_part, target->sm_count);
    double busy = overlapped(overlapped(work.issued / 3.4, work.shared), work.arithmetic);
    double ends =
        (double)s->box_bytes / 128 + 100.0 * warps + s->shape.jobs * piece_weights(&s->shape);
    double alone =
        overlapped(1000 + work.bytes / 30, at_least(busy, 4 * work.issued / warps)) + 200;
    double waiting = (double)ceil_div(blocks, s->shape.resident) * (turns * alone + 1000);
    double clocks = overlapped((double)blocks * (turns * busy + ends), waiting);
    double fetched = (double)(deal.turns * deal.blocks_in_part) * work.fetched;
    double memory = memory_us(target, 0.76 * conv_bytes(f->p) + 0.17 * fetched);
    return 1 + overlapped(memory, clocks / CLOCKS_PER_US) + (busy + 500) / CLOCKS_PER_US +
           parts_us(f->p, target, parts);
}

/* How many blocks an SM holds; 0 if the shape will not do. */
static int count_resident(const struct search *f, struct planes_work group)
{
    const struct planes *s = &f->s;
    const struct box *x = &s->x.box, *dy = &s->dy.box;
    if (!group.registers || max64(box_trips(x), box_trips(dy)) > BOX_MAX_TRIPS ||
        max64(stream_held(x), stream_held(dy)) > STREAM_MAX_HELD || count_tiles(f) > 1 << 30)
        return 0;
    int registers = s->shape.piece[AXIS_C] * f->kernel->sum_registers(s) + group.registers +
                    held_registers(x) + held_registers(dy) + 2 * (box_trips(x) + box_trips(dy)) +
                    FRAME_REGISTERS;
    return resident_blocks(f->choices->target, planes_threads(&s->shape), registers,
                           shared_bytes_of(s));
}

/* Offers a full GPU, and a plan without parts. */
static void consider(struct search *f)
{
    struct planes *s = &f->s;
    lay_out(f);
    struct planes_work group = f->kernel->work(s);
    if (!count_resident(f, group))
        return;
    pad_boxes(s);
    s->shape.resident = count_resident(f, group);
    struct tile_work work = count_tile(f, group);
    struct deal deal = {count_tiles(f),
                        count_rounds(f) * f->kernel->terms_in_row * s->shape.patch[AXIS_H],
                        (int64_t)s->crew * s->channel_tiles};
    for (int blocks = s->shape.resident; blocks >= 0 && s->shape.resident;
         blocks -= s->shape.resident) {
        struct planes_config c = {s->shape, (int32_t)count_parts(f->p, f->choices, deal, blocks)};
        if (c.parts)
            offer(f->choices, &c, sizeof c, estimate(f, work, deal, c.parts));
    }
}

/* ---- Search ---- */

static int64_t patches_needed(const struct search *f, int axis)
{
    return ceil_div(known_size(f->p->y.extent[axis], axis, f->specialize), f->s.shape.patch[axis]);
}

/* Spends up to `budget` patches on W, until rows are long enough, and the rest on the other axes.
 */
static void grow_tile(struct search *f, int64_t budget)
{
    static const int inner_first[] = {AXIS_W, AXIS_H, AXIS_D, AXIS_N};
    struct planes_shape *shape = &f->s.shape;
    int64_t row = (is_channels_last(&f->p->y) ? 64 : 128) / shape->patch[AXIS_W];
    int64_t across = min64(budget, max64(row, budget / patches_needed(f, AXIS_H)));
    for (int i = 0; i < COUNT_OF(inner_first); i++) {
        int axis = inner_first[i];
        shape->patches[axis] = balanced(patches_needed(f, axis), i ? budget : across);
        budget /= shape->patches[axis];
    }
    if (planes_patches(shape) == shape->patches[AXIS_W] && shape->patches[AXIS_W] > row)
        shape->patches[AXIS_W] = (int32_t)round_up(shape->patches[AXIS_W], f->kernel->group);
}

/* Tiles give each thread so many bytes to fetch, in whole rounds of patches. */
static void list_tiles(struct search *f)
{
    static const int heights[] = {1, 2, 4, 7, 8, 14, 16};
    struct planes_shape *shape = &f->s.shape;
    const int32_t *stride = f->s.window.stride;
    int64_t round = (int64_t)f->kernel->group * shape->shares;
    for (int h = 0; h < COUNT_OF(heights); h++) {
        shape->patch[AXIS_H] = heights[h];
        int64_t patch_bytes = (int64_t)heights[h] * shape->patch[AXIS_W] * shape->patches[AXIS_C] *
                              (1 + stride[AXIS_H] * stride[AXIS_W]) * ptx_type_size(f->p->y.type);
        int64_t previous = 0;
        for (int bytes = 64; bytes <= 256 && patch_suits(f->p, AXIS_H, heights[h], f->specialize);
             bytes *= 2) {
            int64_t rounds =
                max64((int64_t)planes_threads(shape) * bytes / (patch_bytes * round), 1);
            grow_tile(f, rounds * round);
            if (planes_patches(shape) != previous)
                consider(f);
            previous = planes_patches(shape);
        }
    }
}

/* The largest piece whose sums fit, in whole filter rows if it can. */
static bool cut_filter(struct search *f, int registers)
{
    int32_t *piece = f->s.shape.piece;
    const struct window *window = &f->s.window;
    int64_t unit = PLANES_ALIGNMENT / lowest_bit(window->dilation[AXIS_W] | PLANES_ALIGNMENT);
    piece[AXIS_H] = 1;
    piece[AXIS_W] = window->taps[AXIS_W];
    for (int64_t cuts = 2; f->kernel->sum_registers(&f->s) > registers; cuts *= 2) {
        if (piece[AXIS_W] <= unit)
            return false;
        piece[AXIS_W] = (int32_t)round_up(ceil_div(window->taps[AXIS_W], cuts), unit);
    }
    piece[AXIS_H] = balanced(window->taps[AXIS_H], registers / f->kernel->sum_registers(&f->s));
    return true;
}

static void list_block(struct search *f, int channels, int in_job, int warps)
{
    struct planes_shape *shape = &f->s.shape;
    shape->patches[AXIS_C] = channels;
    shape->piece[AXIS_C] = in_job;
    if (in_job > channels || channels >= 2 * f->p->y.extent[AXIS_C] ||
        !cut_filter(f, f->kernel->most_sums / in_job))
        return;
    shape->jobs = balanced(count_jobs(&f->s), warps);
    shape->shares = warps / shape->jobs;
    list_tiles(f);
}

/* With channels last, a block needs enough of them to fill sectors. */
static void list_blocks(struct search *f)
{
    int sector = SECTOR_BYTES / ptx_type_size(f->p->y.type);
    if (is_channels_last(&f->p->y) && f->p->y.extent[AXIS_C] > sector / 4) {
        for (int channels = sector / 2; channels <= 2 * sector; channels *= 2)
            for (int warps = 8; warps <= 16; warps *= 2)
                for (int in_job = 1; in_job <= 4 && (in_job == 1 || in_job * warps <= channels);
                     in_job *= 2)
                    list_block(f, channels, in_job, warps);
        return;
    }
    for (int warps = 4; warps <= 8; warps *= 2)
        for (int channels = 1; channels <= warps; channels *= 2)
            list_block(f, channels, 1, warps);
}

static struct search start_search(const struct conv_problem *p, const struct planes_kernel *kernel,
                                  bool specialize)
{
    struct search f = {p, kernel, specialize,
                       .s = {.window = p->window,
                             .math = p->math,
                             .multiplier = (int32_t)conv_group_outputs(p),
                             .strict = p->strict}};
    list_pad_modes(p, f.s.pad_modes);
    return f;
}

/* Narrower loads let the box start nearer the first tap, which can save sums. */
const char *planes_list(const struct conv_problem *p, const struct planes_kernel *kernel, int width,
                        struct choices *choices)
{
    const char *needs = choices->target->sm < 80 ? "sm_80 or later" : frame_needs(p);
    if (needs)
        return needs;
    struct search f = start_search(p, kernel, choices->specialize);
    f.choices = choices;
    f.s.shape =
        (struct planes_shape){{1, 1, 1, 1, width}, .piece = {1, 1, 1, 1, p->window.taps[AXIS_W]}};
    int axis = box_vector_axis(&p->x), fewest = INT32_MAX;
    int widest = f.s.pad_modes[axis] == PTX_PAD_ZEROS ? view_vector(&p->x, axis) : 1;
    for (int vector = widest; vector >= min64(widest, 2); vector /= 2) {
        set_vector(&f, vector);
        f.s.shape.piece[AXIS_H] = 1;
        f.s.shape.piece[AXIS_W] = p->window.taps[AXIS_W];
        if (kernel->sum_registers(&f.s) < fewest) {
            fewest = kernel->sum_registers(&f.s);
            list_blocks(&f);
        }
    }
    return "more workspace, or a window that fits in shared memory";
}

void planes_describe(const void *config, char *text, size_t size)
{
    const struct planes_config *c = config;
    const struct planes_shape *s = &c->shape;
    snprintf(text, size, "%dx%dx%dx%dx%d of %dx%d, %dx%d warps of %dx%dx%d, v%d, %d parts",
             s->patches[AXIS_N], s->patches[AXIS_C], s->patches[AXIS_D], s->patches[AXIS_H],
             s->patches[AXIS_W], s->patch[AXIS_H], s->patch[AXIS_W], s->jobs, s->shares,
             s->piece[AXIS_C], s->piece[AXIS_H], s->piece[AXIS_W], s->vector, c->parts);
}

void planes_append(const struct conv_problem *p, const struct planes_kernel *kernel,
                   const void *config, struct recipe *recipe)
{
    const struct planes_config *c = config;
    struct partial_filters parts = parts_like_result(p, c->parts);
    struct search f = start_search(p, kernel, recipe->specialize);
    struct planes *s = &f.s;
    s->shape = c->shape;
    s->epilogue = parts_epilogue(p, &parts);
    set_vector(&f, c->shape.vector);
    lay_out(&f);
    pad_boxes(s);
    struct step *step =
        recipe_add(recipe, kernel->generate, s, sizeof *s, conv_name(p, kernel->family).text);
    int32_t overhang[AXES];
    for (int axis = 0; axis < AXES; axis++)
        overhang[axis] = 2 * (s->dy.box.extent[axis] + s->x.box.extent[axis]);
    step->awaits_inputs = true;
    step->uses_tensor_cores = kernel->uses_tensor_cores;
    step_gradient_inputs(step, p, overhang);
    for (int axis = AXIS_D; axis < AXES; axis++)
        if (is_whole(&f, axis))
            step_constant(step, planes_divisors[axis], PTX_U32, 1);
        else
            step_divisor(step, planes_divisors[axis], tiles_along(&f, axis));
    step_size(step, "tiles", PTX_U32, count_tiles(&f));
    step_size(step, "parts", PTX_U32, c->parts);
    step_launch(step, (int64_t)c->parts * s->crew * s->channel_tiles, planes_threads(&s->shape),
                shared_bytes_of(s));
    finish_gradient(step, p, parts, recipe);
}
