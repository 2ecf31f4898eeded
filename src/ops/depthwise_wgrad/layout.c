#include "ops/depthwise_wgrad/layout.h"

#include "base/util.h"
#include "ops/conv/padding.h"

#include <stdio.h>

enum { MAX_EXTENT = 1 << 18 }; /* which is more than any box that fits has */

static bool is_whole(const struct planes_shape *shape, int axis)
{
    return axis >= AXIS_D && shape->longest_dy[axis - AXIS_D];
}

/* Planar rows are loaded in aligned vectors, so the box starts at one. */
struct planes_layout start_planes(const struct conv_problem *p, const struct planes_kernel *kernel,
                                  struct planes_shape shape)
{
    struct planes s = {shape, p->window, .math = p->math,
                       .multiplier = (int32_t)conv_group_outputs(p), .strict = p->strict};
    if (box_vector_axis(&p->x) == AXIS_W)
        s.shift = (int32_t)floor_mod(-p->window.pad[AXIS_W], shape.vector);
    list_pad_modes(p, s.pad_modes);
    return (struct planes_layout){p, kernel, s};
}

/* Shares the copy among the threads. Along an axis that one tile covers, the tensor always starts
 * at the same cell, and the padding is left out. */
static void share_copy(const struct planes_layout *l, struct operand *operand,
                       const int16_t *longest, const int64_t start[AXES])
{
    if (l->s.shape.transits)
        operand->box.unit[AXIS_W] = TRANSIT_MATRIX;
    for (int axis = 0; axis < AXES; axis++) {
        int64_t unit = operand->box.unit[axis], end = round_up(operand->span[axis], unit), lead = 0;
        if (is_whole(&l->s.shape, axis) &&
            (operand != &l->s.x || l->s.pad_modes[axis] == PTX_PAD_ZEROS)) {
            lead = min64(round_down(max64(start[axis], 0), unit), end - unit);
            end = min64(end, start[axis] + longest[axis - AXIS_D]);
        }
        operand->lead[axis] = (int32_t)lead;
        operand->span[axis] = (int32_t)round_up(max64(end - lead, 1), unit);
    }
    if (!l->s.shape.transits)
        box_assign_threads(&operand->box, operand->span, planes_threads(&l->s.shape));
}

static void lay_out_dy(struct planes_layout *l)
{
    struct operand *dy = &l->s.dy;
    const struct view *view = &l->p->y;
    int axis = box_vector_axis(view);
    for (int i = 0; i < AXES; i++)
        dy->span[i] = l->s.shape.patch[i] * l->s.shape.patches[i];
    dy->box =
        box_of(view, dy->span, (int)min64(view_vector(view, axis), lowest_bit(dy->span[axis])));
    share_copy(l, dy, l->s.shape.longest_dy, (int64_t[AXES]){0});
}

/* Unless tiles start at whole input channels or lie within one, they may straddle one more. */
static void lay_out_x(struct planes_layout *l)
{
    struct planes *s = &l->s;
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
        (int32_t)round_up(planes_reach(s, AXIS_W), l->kernel->overread) - planes_reach(s, AXIS_W);
    if (view_has_channels_last(&l->p->x))
        vector = straddles ? 1 : (int32_t)min64(vector, lowest_bit(extent[AXIS_C]));
    s->x.box = box_of(&l->p->x, extent, vector);
    share_copy(l, &s->x, s->shape.longest_x, start);
}

static void place_boxes(struct planes *s)
{
    struct operand *operands[] = {&s->x, &s->dy};
    s->box_bytes = s->transit_bytes = 0;
    for (int i = 0; i < COUNT_OF(operands); i++) {
        struct box *box = &operands[i]->box, copied = planes_copied(operands[i]);
        int buffers = s->shape.transits || stream_held(box) ? 1 : 2;
        if (s->shape.transits) {
            transit_spread_channels(box);
            operands[i]->transit = s->transit_bytes;
            s->transit_bytes += (int32_t)round_up(transit_bytes(&copied), TRANSIT_ALIGNMENT);
        }
        box->offset = s->box_bytes;
        operands[i]->second = (buffers - 1) * box_bytes(box) / ptx_type_size(box->type);
        s->box_bytes += buffers * box_bytes(box);
    }
    if (s->shape.transits)
        s->box_bytes = (int32_t)round_up(s->box_bytes, TRANSIT_ALIGNMENT);
}

int64_t count_jobs(struct planes *s)
{
    int64_t jobs = 1;
    for (int axis = AXIS_C; axis < AXES; axis++) {
        int32_t all = axis == AXIS_C ? s->shape.patches[axis] : s->window.taps[axis];
        s->pieces[axis] = (int32_t)ceil_div(all, s->shape.piece[axis]);
        jobs *= s->pieces[axis];
    }
    return jobs;
}

void lay_out_planes(struct planes_layout *l)
{
    struct planes *s = &l->s;
    s->crew = (int32_t)ceil_div(count_jobs(s), s->shape.jobs);
    s->channel_tiles = (int32_t)ceil_div(l->p->y.extent[AXIS_C], s->shape.patches[AXIS_C]);
    lay_out_dy(l);
    lay_out_x(l);
    place_boxes(s);
}

/* Pads both boxes for the way that a warp's lanes step from patch to patch. */
void pad_planes(struct planes *s)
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

int planes_shared_bytes(const struct planes *s)
{
    int slots = s->shape.jobs * piece_weights(&s->shape) * planes_slot_pitch(&s->shape);
    int transits = s->shape.transits * (s->transit_bytes + (int)sizeof(uint64_t));
    return (int)max64(s->box_bytes + transits, (int64_t)slots * ptx_type_size(sum_type(s->math)));
}

bool planes_fit(const struct planes *s, const ptx_target *target, int shared_bytes)
{
    return resident_blocks(target, planes_threads(&s->shape), 1, shared_bytes) >= s->shape.resident;
}

static int64_t tiles_along(const struct planes_layout *l, int axis)
{
    return ceil_div(l->p->y.extent[axis], l->s.dy.box.extent[axis]);
}

int64_t planes_tiles(const struct planes_layout *l)
{
    return tiles_along(l, AXIS_N) * tiles_along(l, AXIS_D) * tiles_along(l, AXIS_H) *
           tiles_along(l, AXIS_W);
}

void planes_describe(const void *config, char *text, size_t size)
{
    const struct planes_config *c = config;
    const struct planes_shape *s = &c->shape;
    snprintf(text, size, "%dx%dx%dx%dx%d of %dx%d, %dx%d warps of %dx%dx%d, v%d, t%d, %d parts",
             s->patches[AXIS_N], s->patches[AXIS_C], s->patches[AXIS_D], s->patches[AXIS_H],
             s->patches[AXIS_W], s->patch[AXIS_H], s->patch[AXIS_W], s->jobs, s->shares,
             s->piece[AXIS_C], s->piece[AXIS_H], s->piece[AXIS_W], s->vector, s->transits,
             c->parts);
}

static void step_walk(struct step *step, const struct planes_layout *l, int64_t parts)
{
    for (int axis = AXIS_D; axis < AXES; axis++)
        if (is_whole(&l->s.shape, axis))
            step_constant(step, tile_counts[axis], PTX_U32, 1);
        else
            step_divisor(step, tile_counts[axis], tiles_along(l, axis));
    step_size(step, "tiles", PTX_U32, planes_tiles(l));
    step_size(step, "parts", PTX_U32, parts);
}

static void step_operands(struct step *step, const struct conv_problem *p, const struct planes *s)
{
    struct box x = planes_copied(&s->x), dy = planes_copied(&s->dy);
    int32_t overhang[AXES];
    for (int axis = 0; axis < AXES; axis++)
        overhang[axis] = 2 * (s->dy.box.extent[axis] + s->x.box.extent[axis]);
    step_gradient_inputs(step, p, overhang);
    if (s->shape.transits) {
        step_transit(step, "x_map", &p->x, &x);
        step_transit(step, "y_map", &p->y, &dy);
    }
}

void planes_append(const struct conv_problem *p, const struct planes_kernel *kernel,
                   const void *config, struct recipe *recipe)
{
    const struct planes_config *c = config;
    struct partial_filters parts = parts_like_result(p, c->parts);
    struct planes_layout l = start_planes(p, kernel, c->shape);
    struct planes *s = &l.s;
    s->epilogue = parts_epilogue(p, &parts);
    lay_out_planes(&l);
    pad_planes(s);
    if (!planes_fit(s, &recipe->target, planes_shared_bytes(s)))
        lay_out_planes(&l);
    struct step *step =
        recipe_add(recipe, kernel->generate, s, sizeof *s, conv_name(p, kernel->family).text);
    step->awaits_inputs = true;
    step->uses_tensor_cores = kernel->uses_tensor_cores;
    step_operands(step, p, s);
    step_walk(step, &l, c->parts);
    int64_t blocks = (int64_t)c->parts * s->crew * s->channel_tiles;
    step_launch(step, blocks, planes_threads(&s->shape),
                evenly_spread(&recipe->target, blocks, planes_shared_bytes(s)));
    finish_gradient(step, p, parts, recipe);
}
