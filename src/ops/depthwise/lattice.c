#include "ops/depthwise/lattice.h"

#include "base/util.h"
#include "ops/conv/padding.h"

static const char *const divisors[AXES] = {[AXIS_D] = "patches_d", "patches_h", "patches_w"};

struct lattice lattice_of(const struct window *window, int axis, int outputs)
{
    int32_t common = (int32_t)gcd64(window->stride[axis], window->dilation[axis]);
    int32_t step = window->stride[axis] / common;
    return (struct lattice){.outputs = outputs,
                            .gap = outputs > 1 ? window->dilation[axis] / common : 1,
                            .step = step,
                            .points = (outputs - 1) * step + window->taps[axis]};
}

bool lattice_is_compact(const struct window *window, const int32_t tile[AXES])
{
    enum { MOST_ROWS = 1024 };
    int64_t slices = lattice_of(window, AXIS_D, tile[AXIS_D]).points;
    return slices * lattice_of(window, AXIS_H, tile[AXIS_H]).points <= MOST_ROWS &&
           lattice_of(window, AXIS_W, tile[AXIS_W]).points <= LATTICE_MAX_ROW;
}

int64_t patches_along(const struct conv_problem *p, int axis, const struct lattice *lattice)
{
    return ceil_div(p->y.extent[axis], (int64_t)lattice->outputs * lattice->gap) * lattice->gap;
}

struct patch_size measure_patch(const struct conv_problem *p, const int32_t tile[AXES])
{
    struct patch_size size = {.outputs = 1, .loads = 1, .patches = p->y.extent[AXIS_N]};
    for (int axis = AXIS_D; axis < AXES; axis++) {
        struct lattice lattice = lattice_of(&p->window, axis, tile[axis]);
        size.outputs *= lattice.outputs;
        size.loads *= min64(lattice.points, (int64_t)lattice.outputs * p->window.taps[axis]);
        size.row = lattice.points;
        size.patches *= patches_along(p, axis, &lattice);
    }
    return size;
}

int64_t live_outputs(const struct window *window, int axis, int outputs)
{
    return min64(outputs, ceil_div(window->taps[axis], lattice_of(window, axis, outputs).step));
}

/* With the sizes compiled in, most bounds checks are known to pass. */
static void find_borders(const struct conv_problem *p, int axis, bool specialize,
                         struct lattice *lattice)
{
    const struct window *window = &p->window;
    if (!specialize && has_axis(p->x.rank, axis)) {
        lattice->ragged = lattice->outputs > 1;
        return;
    }
    int64_t covered = patches_along(p, axis, lattice) * lattice->outputs;
    int64_t last_patch = covered - 1 - (int64_t)(lattice->outputs - 1) * lattice->gap;
    int64_t room = p->x.extent[axis] + window->pad[axis] - last_patch * window->stride[axis];
    lattice->ragged = covered > p->y.extent[axis];
    lattice->safe_from = (int32_t)ceil_div(max64(window->pad[axis], 0), window->dilation[axis]);
    lattice->safe_to = (int32_t)ceil_div(max64(room, 0), window->dilation[axis]);
}

void lay_out_lattices(const struct conv_problem *p, const int32_t tile[AXES], bool specialize,
                      struct lattice lattice[AXES])
{
    for (int axis = AXIS_D; axis < AXES; axis++) {
        lattice[axis] = lattice_of(&p->window, axis, tile[axis]);
        lattice[axis].pad_mode = pad_mode_along(p, axis);
        find_borders(p, axis, specialize, &lattice[axis]);
    }
}

void step_lattices(struct step *step, const struct conv_problem *p,
                   const struct lattice lattice[AXES])
{
    for (int axis = AXIS_D; axis < AXES; axis++)
        step_axis_divisor(step, divisors[axis], p->y.rank, axis,
                          patches_along(p, axis, &lattice[axis]));
}

struct patch_walk start_patch_walk(ptx_builder *b, const struct signature *args,
                                   const struct window *window, const struct lattice lattice[AXES])
{
    return (struct patch_walk){
        b, args, window, lattice, arg_tensor(b, args, "x"), arg_tensor(b, args, "y")};
}

ptx_val first_output(const struct patch_walk *k, int axis, ptx_val patch)
{
    const struct lattice *lattice = &k->lattice[axis];
    ptx_val phase = split_by(k->b, &patch, lattice->gap);
    return ptx_mad(k->b, patch, ptx_int((int64_t)lattice->outputs * lattice->gap), phase);
}

ptx_val split_patch(const struct patch_walk *k, int axis, ptx_val *index)
{
    return first_output(k, axis, split_by_arg(k->b, index, k->args, divisors[axis]));
}

ptx_val first_input(const struct patch_walk *k, int axis, ptx_val output)
{
    return ptx_mad(k->b, output, ptx_int(k->window->stride[axis]), ptx_int(-k->window->pad[axis]));
}

void address_patch(struct patch_walk *k)
{
    for (int axis = AXIS_W; axis >= AXIS_D; axis--)
        k->in[axis] = first_input(k, axis, k->out[axis]);
    k->in[AXIS_N] = k->out[AXIS_N];
    k->first_in = tensor_at(k->b, &k->x, k->in);
    k->first_out = tensor_at(k->b, &k->y, k->out);
}

void locate_patch(struct patch_walk *k, ptx_val patch)
{
    for (int axis = AXIS_W; axis >= AXIS_D; axis--)
        k->out[axis] = split_patch(k, axis, &patch);
    k->out[AXIS_N] = patch;
    address_patch(k);
}

static struct pixel_cursor to_input(const struct patch_walk *k, struct pixel_cursor from, int axis,
                                    int point)
{
    ptx_builder *b = k->b;
    const struct lattice *lattice = &k->lattice[axis];
    ptx_val offset = ptx_int((int64_t)point * k->window->dilation[axis]);
    if (point < lattice->safe_from || point >= lattice->safe_to) {
        ptx_val at = pad_coordinate(b, lattice->pad_mode, ptx_add(b, k->in[axis], offset),
                                    k->x.extent[axis]);
        from.inside = ptx_and(b, from.inside, tensor_holds(b, &k->x, axis, at));
        offset = lattice->pad_mode == PTX_PAD_ZEROS ? offset : ptx_sub(b, at, k->in[axis]);
    }
    return (struct pixel_cursor){tensor_step(b, &k->x, from.at, axis, offset), from.inside};
}

static struct pixel_cursor to_output(const struct patch_walk *k, struct pixel_cursor from, int axis,
                                     int output)
{
    ptx_builder *b = k->b;
    const struct lattice *lattice = &k->lattice[axis];
    ptx_val offset = ptx_int((int64_t)output * lattice->gap);
    ptx_val inside = lattice->ragged
                         ? tensor_holds(b, &k->y, axis, ptx_add(b, k->out[axis], offset))
                         : ptx_bool(true);
    return (struct pixel_cursor){tensor_step(b, &k->y, from.at, axis, offset),
                                 ptx_and(b, from.inside, inside)};
}

struct pixel_cursor patch_output(const struct patch_walk *k, int d, int h, int w)
{
    struct pixel_cursor first = {k->first_out, ptx_bool(true)};
    return to_output(k, to_output(k, to_output(k, first, AXIS_D, d), AXIS_H, h), AXIS_W, w);
}

void load_lattice_row(const struct patch_walk *k, int index, int channels, ptx_val *pixels)
{
    int rows = k->lattice[AXIS_H].points;
    ptx_type type = ptx_vec(k->x.base.element, channels);
    struct pixel_cursor row = {k->first_in, ptx_bool(true)};
    row = to_input(k, to_input(k, row, AXIS_D, index / rows), AXIS_H, index % rows);
    for (int w = 0; w < k->lattice[AXIS_W].points; w++) {
        struct pixel_cursor pixel = to_input(k, row, AXIS_W, w);
        pixels[w] = ptx_load_or(k->b, pixel.inside, pixel.at, ptx_zero(type));
    }
}

int filter_row_between(const struct patch_walk *k, int d, int h, int index)
{
    const int32_t *taps = k->window->taps;
    int rows = k->lattice[AXIS_H].points;
    int tap_d = tap_lying_at(index / rows - d * k->lattice[AXIS_D].step, 1, taps[AXIS_D]);
    int tap_h = tap_lying_at(index % rows - h * k->lattice[AXIS_H].step, 1, taps[AXIS_H]);
    return tap_d < 0 || tap_h < 0 ? -1 : tap_d * taps[AXIS_H] + tap_h;
}
