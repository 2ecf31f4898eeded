/* From a problem and a shape to the thin gradient's spec. */
#include "base/util.h"
#include "ops/conv/padding.h"
#include "ops/wgrad/thin.h"

#include <string.h>

enum { MOST_TRIPS = 32, FEW_INPUTS = CORE / 2 };

static void join_batch(struct view *view)
{
    view->extent[AXIS_W] *= view->extent[AXIS_N];
    view->extent[AXIS_N] = 1;
}

struct conv_problem thin_wgrad_problem(const struct conv_problem *p)
{
    struct conv_problem q = *p;
    bool flat = conv_pixels(p) <= INT32_MAX / 2;
    for (int axis = AXIS_D; axis < AXES; axis++) {
        if (q.window.taps[axis] == 1 && !conv_reaches_padding(p, axis)) {
            view_select(
                &q.x, axis,
                (struct progression){-q.window.pad[axis], q.window.stride[axis], q.y.extent[axis]});
            q.window.stride[axis] = 1;
            q.window.pad[axis] = 0;
        }
        flat &= conv_is_one_to_one(&q, axis);
    }
    if (!flat || !view_flat_stride(&q.x, AXIS_D) || !view_flat_stride(&q.y, AXIS_D))
        return q;
    q.x = view_as_one_row(q.x);
    q.y = view_as_one_row(q.y);
    if (q.y.extent[AXIS_W] > 1 && view_flat_stride(&q.x, AXIS_N) &&
        view_flat_stride(&q.y, AXIS_N)) {
        join_batch(&q.x);
        join_batch(&q.y);
    }
    return q;
}

/* ldmatrix takes rows of 16 bytes, which a tap along W would shift out of line in a planar box. */
static enum reading reading_of(const struct conv_problem *p, enum side side)
{
    const struct view *view = side == ROWS ? &p->x : &p->y;
    if (ptx_type_size(p->math) != 2)
        return BY_ELEMENT;
    if (box_vector_axis(view) == AXIS_W && (side == COLUMNS || conv_is_one_to_one(p, AXIS_W)))
        return BY_MATRIX;
    if (side == COLUMNS || view->extent[AXIS_C] > FEW_INPUTS)
        return BY_TRANSPOSED_MATRIX;
    bool pairs = p->window.stride[AXIS_W] % 2 == 0 && p->window.dilation[AXIS_W] == 1;
    return pairs && view->extent[AXIS_C] > 2 ? BY_PIXEL_PAIRS : BY_ELEMENT;
}

bool thin_wgrad_has_channels_inner(const struct conv_problem *p)
{
    return reading_of(p, ROWS) >= BY_TRANSPOSED_MATRIX || view_has_channels_last(&p->x);
}

/* A bundle has the fewest groups that make whole cores of both inputs and outputs. */
struct thin_wgrad thin_wgrad_bundles(const struct conv_problem *p)
{
    int64_t inputs = p->w.extent[AXIS_C], outputs = conv_group_outputs(p);
    int64_t groups = min64(CORE / lowest_bit(inputs | outputs | CORE), p->groups);
    struct thin_wgrad s = {
        .window = p->window,
        .math = p->math,
        .reading = {reading_of(p, ROWS), reading_of(p, COLUMNS)},
        .bundle = {(int32_t)(groups * inputs), (int32_t)(groups * outputs)},
    };
    list_pad_modes(p, s.pad_modes);
    return s;
}

void thin_wgrad_set_warps(struct thin_wgrad *s, const struct conv_problem *p)
{
    const struct thin_wgrad_shape *shape = &s->shape;
    bool pairs = s->reading[ROWS] == BY_PIXEL_PAIRS;
    int unit = pairs ? FEW_INPUTS : s->reading[ROWS] == BY_TRANSPOSED_MATRIX ? CORE : 1;
    s->map =
        weight_map_of(p, round_up(shape->channels[ROWS], unit), thin_wgrad_has_channels_inner(p));
    s->map.taps[AXIS_W] += pairs ? s->map.taps[AXIS_W] % 2 : 0;
    s->cores[ROWS] = 2 * (int32_t)ceil_div(weight_rows(&s->map), 2 * CORE * shape->warps[ROWS]);
    s->cores[COLUMNS] = (int32_t)ceil_div(shape->channels[COLUMNS], CORE * shape->warps[COLUMNS]);
    for (int side = 0; side < SIDES; side++)
        s->slabs[side] = (int32_t)ceil_div(s->bundle[side], shape->channels[side]);
    s->map.mixes_groups = s->bundle[COLUMNS] > s->map.group_outputs;
    s->map.whole_columns =
        p->y.extent[AXIS_C] % (s->bundle[COLUMNS] * shape->bundle_warps) == 0 &&
        s->bundle[COLUMNS] % shape->channels[COLUMNS] == 0 &&
        shape->channels[COLUMNS] == s->cores[COLUMNS] * CORE * shape->warps[COLUMNS];
    s->bundle_slabs =
        (int32_t)ceil_div(p->x.extent[AXIS_C], (int64_t)s->bundle[ROWS] * shape->bundle_warps);
}

static int vector_of(const struct thin_wgrad *s, const struct view *view, enum side side)
{
    if (view_has_channels_last(view)) {
        int origins = (s->slabs[side] > 1 || s->bundle_slabs > 1) * s->bundle[side];
        return (int)lowest_bit(view_vector(view, AXIS_C) | s->shape.channels[side] | origins);
    }
    if (side == ROWS &&
        (s->pad_modes[AXIS_W] != PTX_PAD_ZEROS || s->reading[side] == BY_PIXEL_PAIRS))
        return 1;
    return (int)min64(view_vector(view, AXIS_W),
                      s->reading[side] == BY_TRANSPOSED_MATRIX ? 2 : CORE);
}

/* Pixels of a few channels lie side by side, `pitch` elements apart. */
static void pack_pixels(struct box *box, int pitch)
{
    box->unit[AXIS_C] = (int32_t)min64(box->unit[AXIS_C], pitch);
    for (int axis = AXIS_W; axis >= AXIS_N; axis--) {
        if (axis == AXIS_C)
            continue;
        box->pitch[axis] = pitch;
        pitch *= box->extent[axis];
    }
}

static struct box box_for(const struct thin_wgrad *s, const struct view *view, enum side side,
                          const int32_t pixels[AXES])
{
    enum reading reading = (enum reading)s->reading[side];
    int32_t extent[AXES];
    memcpy(extent, pixels, sizeof extent);
    extent[AXIS_C] = s->shape.channels[side] * s->shape.bundle_warps;
    bool planar =
        box_vector_axis(view) == AXIS_W && (reading == BY_ELEMENT || reading == BY_MATRIX);
    struct box box =
        (planar ? planar_box : pixel_major_box)(view, extent, vector_of(s, view, side));
    if (reading == BY_PIXEL_PAIRS)
        pack_pixels(&box, FEW_INPUTS);
    else if (reading == BY_ELEMENT && !planar && extent[AXIS_C] <= FEW_INPUTS)
        pack_pixels(&box, extent[AXIS_C]);
    box_assign_threads(&box, extent, thin_wgrad_threads(&s->shape));
    return box;
}

bool thin_wgrad_set_boxes(struct thin_wgrad *s, const struct conv_problem *p)
{
    enum { LARGEST_PATCH = 1 << 16 };
    const int32_t *tile = s->shape.tile;
    int32_t patch[AXES];
    int along_w = box_vector_axis(&p->x) == AXIS_W ? vector_of(s, &p->x, ROWS) : 1;
    s->lead = -p->window.pad[AXIS_W] & (along_w - 1);
    int64_t cells = 1;
    for (int axis = 0; axis < AXES; axis++) {
        int64_t span = window_span(&p->window, axis, tile[axis]);
        span = axis == AXIS_W
                   ? round_up(span + s->lead, s->reading[ROWS] == BY_PIXEL_PAIRS ? 2 : along_w)
                   : span;
        if ((cells *= span) > LARGEST_PATCH)
            return false;
        patch[axis] = (int32_t)span;
    }
    s->boxes[ROWS] = box_for(s, &p->x, ROWS, patch);
    s->boxes[COLUMNS] = box_for(s, &p->y, COLUMNS, tile);
    s->stage_bytes = 0;
    for (int side = 0; side < SIDES; side++) {
        s->boxes[side].offset = s->stage_bytes;
        s->stage_bytes += (int32_t)round_up(stream_bytes(&s->boxes[side]), VECTOR_BYTES);
    }
    return box_trips(&s->boxes[ROWS]) + box_trips(&s->boxes[COLUMNS]) <= MOST_TRIPS &&
           stream_held(&s->boxes[ROWS]) + stream_held(&s->boxes[COLUMNS]) <= STREAM_MAX_HELD;
}

/* In the end, warps that shared the pixels exchange their sums where the stages were. */
void thin_wgrad_set_stages(struct thin_wgrad *s)
{
    const struct thin_wgrad_shape *shape = &s->shape;
    int exchanged = shape->pixel_warps > 1 ? thin_wgrad_threads(shape) * thin_wgrad_sums(s) : 0;
    s->shared_bytes =
        (int32_t)max64(shape->stages * s->stage_bytes, exchanged * ptx_type_size(PTX_F32));
}

int64_t thin_wgrad_tiles(const struct thin_wgrad *s, const struct conv_problem *p)
{
    int64_t tiles = 1;
    for (int axis = 0; axis < AXES; axis++)
        tiles *= axis == AXIS_C ? 1 : ceil_div(p->y.extent[axis], s->shape.tile[axis]);
    return tiles;
}
