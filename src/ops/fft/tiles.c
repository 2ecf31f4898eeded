#include "ops/fft/tiles.h"

#include "base/util.h"
#include "ops/conv/padding.h"

#include <stdlib.h>

static int32_t pieces_along(const struct conv_problem *p, int axis)
{
    return (int32_t)ceil_div(p->w.extent[axis], p->window.taps[axis]);
}

int64_t filter_pieces(const struct conv_problem *p)
{
    return (int64_t)pieces_along(p, AXIS_H) * pieces_along(p, AXIS_W);
}

int64_t whole_axis_length(const struct conv_problem *p, int axis)
{
    const struct window *window = &p->window;
    int64_t outputs = p->y.extent[axis], reach = window_span(window, axis, outputs);
    bool may_wrap = pieces_along(p, axis) == 1 && p->pad_mode == PTX_PAD_ZEROS;
    int64_t low = may_wrap ? max64(window->pad[axis], 0) : 0;
    int64_t high = max64(reach - window->pad[axis] - p->x.extent[axis], 0);
    int64_t least = max64(window_span(window, axis, 1), (outputs - 1) * window->stride[axis] + 1);
    return max64(reach - min64(low, high), least);
}

static int32_t tile_outputs(const struct conv_problem *p, const struct transform *t, int axis)
{
    int64_t length = transform_length(t, axis);
    int64_t overlap =
        length < whole_axis_length(p, axis) ? window_span(&p->window, axis, 1) - 1 : 0;
    return (int32_t)ceil_div(length - overlap, p->window.stride[axis]);
}

static int64_t tiles_needed(const struct conv_problem *p, const struct transform *t, int axis)
{
    return ceil_div(p->y.extent[axis], tile_outputs(p, t, axis));
}

/* The two tiles of a pair round each other's results. For batch invariance, idle tiles along the
 * longer axis make an image's number even, so that no pair spans two. */
static int64_t tiles_along(const struct conv_problem *p, const struct transform *t, int axis)
{
    int64_t down = tiles_needed(p, t, AXIS_H), across = tiles_needed(p, t, AXIS_W);
    bool adds_one = p->batch_invariant && down * across % 2 && (axis == AXIS_H) == (down > across);
    return (axis == AXIS_H ? down : across) + adds_one;
}

int64_t tile_pairs(const struct conv_problem *p, const struct transform *t)
{
    return ceil_div(p->y.extent[AXIS_N] * tiles_along(p, t, AXIS_H) * tiles_along(p, t, AXIS_W), 2);
}

/* ---- The step ---- */

static void step_tiles(struct step *step, const struct conv_problem *p, const struct transform *t,
                       unsigned uses)
{
    int64_t overhang[AXES] = {0};
    for (int axis = AXIS_H; axis < AXES; axis++)
        overhang[axis] = transform_length(t, axis) + 2 * llabs(p->window.pad[axis]) +
                         p->w.extent[axis] * p->window.dilation[axis] +
                         max64(whole_axis_length(p, axis) - p->x.extent[axis], 0);
    if (uses & READS_INPUT)
        step_tensor(step, "x", &p->x, false, overhang);
    if (uses & WRITES_OUTPUT) {
        step_tensor(step, "y", &p->y, true, overhang);
        step_epilogue(step, p);
    }
    step_axis_divisor(step, "tiles_h", p->x.rank, AXIS_H, tiles_along(p, t, AXIS_H));
    step_divisor(step, "tiles_w", tiles_along(p, t, AXIS_W));
}

struct step *append_tile_job(struct recipe *recipe, const struct conv_problem *p,
                             const struct transform *t, const struct tile_job *job)
{
    struct tile_spec s = {*t, p->window};
    if (job->uses & READS_INPUT)
        s.pad_mode = p->pad_mode;
    if (job->uses & WRITES_OUTPUT)
        s.epilogue = p->epilogue;
    struct conv_problem whole = *p;
    for (int axis = AXIS_H; axis < AXES; axis++) {
        whole.window.taps[axis] = (int32_t)p->w.extent[axis];
        s.outputs[axis] = job->uses == READS_FILTER ? 0 : tile_outputs(p, t, axis);
        s.pieces[axis] = pieces_along(p, axis);
    }
    struct step *step =
        recipe_add(recipe, job->generate, &s, sizeof s, conv_name(&whole, job->name).text);
    if (job->uses == READS_FILTER)
        step_fixed_tensor(step, "w", &p->w, false);
    else
        step_tiles(step, p, t, job->uses);

    /* Blocks that share sectors run together; otherwise those that share a filter do. */
    bool channels_first = job->interleaves || t->channels_inner;
    int64_t channel_blocks = ceil_div(job->channels, t->channels);
    step_constant(step, "channel_blocks", PTX_U32, channels_first ? channel_blocks : 0);
    if (!channels_first)
        step_divisor(step, "tiles", job->tiles);
    step_launch(step, job->tiles * channel_blocks, t->threads, transform_shared_bytes(t));
    return step;
}

/* ---- The kernel ---- */

struct tile_kernel begin_tile_kernel(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct tile_kernel k = {b, spec, args, .piece = ptx_u32(0)};
    int64_t channel_blocks = 0;
    ptx_is_const(arg_value(b, args, "channel_blocks"), &channel_blocks);
    ptx_val outer = ptx_block_id(b, 0);
    ptx_val inner = split_by_arg(b, &outer, args, channel_blocks ? "channel_blocks" : "tiles");
    k.tile = channel_blocks ? outer : inner;
    k.channel = ptx_mul(b, channel_blocks ? inner : outer, ptx_int(k.s->transform.channels));
    return k;
}

void locate_pair(struct tile_kernel *k, ptx_val pair)
{
    ptx_builder *b = k->b;
    for (int part = 0; part < 2; part++) {
        ptx_val *origin = k->origin[part], tile = ptx_mad(b, pair, ptx_int(2), ptx_int(part));
        ptx_val column = split_by_arg(b, &tile, k->args, "tiles_w");
        ptx_val row = split_by_arg(b, &tile, k->args, "tiles_h");
        origin[AXIS_N] = tile;
        origin[AXIS_D] = ptx_u32(0);
        origin[AXIS_H] = ptx_mul(b, row, ptx_int(k->s->outputs[AXIS_H]));
        origin[AXIS_W] = ptx_mul(b, column, ptx_int(k->s->outputs[AXIS_W]));
    }
}

/* The part of a tensor that lies on a real tile. Its elements are `spacing` points apart, and the
 * tile has room for `most` of them; if that is NULL, it is filled, and may start outside. */
struct patch {
    struct tensor tensor;
    ptx_val origin[AXES];
    const int32_t *spacing, *most;
    ptx_pad_mode pad_mode;
};

struct element {
    ptx_ptr at;
    ptx_val exists;
    ptx_val coordinates[AXES];
};

/* Where the point own + more falls along an axis: on element first + further, if on any. The
 * constant is kept apart, so that a butterfly's points share their address arithmetic. */
struct footing {
    ptx_val first, exists;
    int further;
};

static struct footing footing_of(ptx_builder *b, const struct patch *patch, int axis, ptx_val own,
                                 int more)
{
    int spacing = patch->spacing[axis], further = more / spacing;
    ptx_val steps = ptx_add(b, own, ptx_int(more % spacing)), origin = patch->origin[axis];
    ptx_val exact = ptx_eq(b, split_by(b, &steps, spacing), ptx_int(0));
    ptx_val first = ptx_add(b, origin, steps), inside = ptx_bool(false);
    if (patch->pad_mode != PTX_PAD_ZEROS) {
        first = pad_coordinate(b, patch->pad_mode, ptx_add(b, first, ptx_int(further)),
                               patch->tensor.extent[axis]);
        further = 0;
    }
    if (!patch->most) {
        inside = tensor_holds(b, &patch->tensor, axis, ptx_add(b, first, ptx_int(further)));
    } else if (further < patch->most[axis]) {
        ptx_val rest = ptx_convert(b, ptx_sub(b, patch->tensor.extent[axis], origin), PTX_S32);
        ptx_val left = ptx_sub(b, ptx_min(b, rest, ptx_int(patch->most[axis])),
                               ptx_convert(b, steps, PTX_S32));
        inside = ptx_gt(b, left, ptx_int(further));
    }
    return (struct footing){first, ptx_and(b, exact, inside), further};
}

/* A constant distance is free in an address; any other costs least in the offset's own type. */
static ptx_ptr address_of(ptx_builder *b, const struct tensor *t, const ptx_val at[AXES], int axis,
                          int further)
{
    int64_t stride;
    if (ptx_is_const(t->stride[axis], &stride))
        return tensor_step(b, t, tensor_at(b, t, at), axis, ptx_int(further));
    return ptx_at(b, t->base,
                  ptx_mad(b, t->stride[axis], ptx_int(further), tensor_offset(b, t, at)));
}

/* What lies under point m of a butterfly of the first pass. */
static struct element element_under(const struct tile_kernel *k, const struct patch *patch,
                                    const struct butterfly *f, int m)
{
    ptx_builder *b = k->b;
    const struct transform *t = &k->s->transform;
    const ptx_val *origin = patch->origin;
    int width = transform_length(t, AXIS_W), more = m * pass_stride(t, 0);
    ptx_val row = t->h_passes ? f->index : ptx_u32(0);
    ptx_val column = t->h_passes ? split_by(b, &row, width) : f->index;
    struct footing h = footing_of(b, patch, AXIS_H, row, more / width);
    struct footing w = footing_of(b, patch, AXIS_W, column, more % width);
    struct footing along = t->h_passes ? h : w, across = t->h_passes ? w : h;
    ptx_val at[AXES] = {origin[AXIS_N], origin[AXIS_C], origin[AXIS_D], h.first, w.first};
    ptx_val plane = ptx_and(b, tensor_holds(b, &patch->tensor, AXIS_N, at[AXIS_N]),
                            tensor_holds(b, &patch->tensor, AXIS_C, at[AXIS_C]));
    return (struct element){
        address_of(b, &patch->tensor, at, t->h_passes ? AXIS_H : AXIS_W, along.further),
        ptx_and(b, ptx_and(b, plane, across.exists), along.exists),
        {at[AXIS_N], at[AXIS_C], at[AXIS_D], ptx_add(b, h.first, ptx_int(h.further)),
         ptx_add(b, w.first, ptx_int(w.further))},
    };
}

static bool never_exists(struct element e)
{
    int64_t exists;
    return ptx_is_const(e.exists, &exists) && !exists;
}

static struct real read_element(const struct tile_kernel *k, struct element e)
{
    ptx_val zero = ptx_zero(k->s->transform.type);
    return never_exists(e) ? (struct real){zero, 0}
                           : real_of(ptx_load_or(k->b, e.exists, e.at, zero));
}

static ptx_val first_tap(const struct tile_kernel *k, int axis)
{
    ptx_val row = k->piece, column = split_by(k->b, &row, k->s->pieces[AXIS_W]);
    ptx_val piece = axis == AXIS_W ? column : axis == AXIS_H ? row : ptx_u32(0);
    return ptx_mul(k->b, piece, ptx_int(k->s->window.taps[axis]));
}

static struct patch input_patch(const struct tile_kernel *k, int part, ptx_val channel)
{
    const struct window *window = &k->s->window;
    struct patch patch = {arg_tensor(k->b, k->args, "x"), .spacing = one_tap_window.stride,
                          .pad_mode = k->s->pad_mode};
    for (int axis = 0; axis < AXES; axis++) {
        ptx_val reach = ptx_mad(k->b, first_tap(k, axis), ptx_int(window->dilation[axis]),
                                ptx_u32((uint32_t)-window->pad[axis]));
        patch.origin[axis] = axis == AXIS_C ? channel
                                            : ptx_mad(k->b, k->origin[part][axis],
                                                      ptx_int(window->stride[axis]), reach);
    }
    return patch;
}

void read_input(const struct tile_kernel *k, struct butterfly *f, ptx_val channel)
{
    struct patch re = input_patch(k, 0, channel), im = input_patch(k, 1, channel);
    for (int m = 0; m < f->radix; m++) {
        f->points[m].re = read_element(k, element_under(k, &re, f, m));
        f->points[m].im = read_element(k, element_under(k, &im, f, m));
    }
}

void read_filter(const struct tile_kernel *k, struct butterfly *f, ptx_val output, ptx_val input)
{
    struct patch patch = {
        arg_tensor(k->b, k->args, "w"),
        {output, input, ptx_u32(0), first_tap(k, AXIS_H), first_tap(k, AXIS_W)},
        k->s->window.dilation,
        k->s->window.taps,
    };
    for (int m = 0; m < f->radix; m++) {
        struct real tap = read_element(k, element_under(k, &patch, f, m));
        f->points[m] = (struct point){tap, real_scaled(tap, 0)};
    }
}

static struct patch output_patch(const struct tile_kernel *k, int part, ptx_val channel)
{
    struct patch patch = {arg_tensor(k->b, k->args, "y"), .spacing = k->s->window.stride,
                          .most = k->s->outputs};
    for (int axis = 0; axis < AXES; axis++)
        patch.origin[axis] = axis == AXIS_C ? channel : k->origin[part][axis];
    return patch;
}

/* The pieces of a filter add up in y, which may be the twin. So they are scaled as they come, and
 * the first adds the twin where the others add y. */
static ptx_val add_piece(const struct tile_kernel *k, struct element e, struct outputs output)
{
    ptx_builder *b = k->b;
    struct epilogue rest = k->s->epilogue;
    ptx_val is_first = ptx_eq(b, k->piece, ptx_int(0)), sum = output.sums[0];
    if (rest.has_scale)
        sum = ptx_mul(b, sum, output.terms->scale);
    if (has_twin(&rest))
        sum = ptx_add(b, sum,
                      epilogue_twin(b, k->args, &rest, e.at, ptx_and(b, e.exists, is_first), 1));
    e.exists = ptx_and(b, e.exists, ptx_not(b, is_first));
    output.sums[0] = ptx_add(b, sum, real_value(b, read_element(k, e)));
    rest.has_scale = false;
    rest.residual = has_twin(&rest) ? RESIDUAL_NONE : rest.residual;
    return ptx_select(b, ptx_eq(b, k->piece, ptx_int(spec_pieces(k->s) - 1)),
                      epilogue_finish(b, k->args, &rest, &output), output.sums[0]);
}

static ptx_val output_value(const struct tile_kernel *k, const struct channel_terms *terms,
                            struct element e, ptx_val sum)
{
    struct outputs output = outputs_at(e.coordinates, AXIS_W, 1, terms);
    output.sums[0] = sum;
    if (spec_pieces(k->s) > 1)
        return add_piece(k, e, output);
    output.twin = epilogue_twin(k->b, k->args, &k->s->epilogue, e.at, e.exists, 1);
    return epilogue_finish(k->b, k->args, &k->s->epilogue, &output);
}

/* A few values at a time are finished before any is stored, so that their loads overlap. */
static void write_part(const struct tile_kernel *k, const struct butterfly *f, ptx_val channel,
                       int part)
{
    enum { TOGETHER = 8 };
    ptx_builder *b = k->b;
    struct patch patch = output_patch(k, part, channel);
    struct channel_terms terms = epilogue_channel(b, k->args, &k->s->epilogue, channel,
                                                  tensor_holds(b, &patch.tensor, AXIS_C, channel));
    for (int first = 0; first < f->radix; first += TOGETHER) {
        struct element elements[TOGETHER];
        ptx_val values[TOGETHER];
        int count = (int)min64(TOGETHER, f->radix - first);
        for (int i = 0; i < count; i++) {
            struct point z = f->points[first + i];
            elements[i] = element_under(k, &patch, f, first + i);
            values[i] = output_value(k, &terms, elements[i], real_value(b, part ? z.im : z.re));
        }
        for (int i = 0; i < count; i++)
            if (!never_exists(elements[i]))
                ptx_store_if(b, elements[i].exists, elements[i].at, values[i]);
    }
}

void write_output(const struct tile_kernel *k, const struct butterfly *f, ptx_val channel)
{
    write_part(k, f, channel, 0);
    write_part(k, f, channel, 1);
}
