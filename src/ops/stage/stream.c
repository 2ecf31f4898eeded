/* The threads form a grid over the whole box, and step through it on trips. A thread's cells are
 * the same for every tile, so all that a tile adds is one address and a bound for each axis. */
#include "ops/stage/stream.h"

#include "base/util.h"
#include "ops/conv/padding.h"

#include <ptxgen/tensor_core.h>

enum {
    ROW_BYTES = 16,       /* of a matrix in shared memory */
    LARGEST = 1 << 22,    /* pitch, which is more than any box that fits has */
    UNROLLED_STORES = 16, /* in one turn of a loop */
};

/* ---- Layout ---- */

/* Nests the axes in this order. The pitch at level `spread` is an odd number of matrix rows. */
static struct box nest(const struct view *view, const int32_t extent[AXES], int vector,
                       const int order[AXES], int spread)
{
    struct box box = {.type = view->type, .skew_every = 1, .vector_axis = box_vector_axis(view)};
    int64_t pitch = 1, row = ROW_BYTES / ptx_type_size(view->type);
    for (int level = 0; level < AXES; level++) {
        int axis = order[level];
        pitch = level == spread ? (ceil_div(pitch, row) | 1) * row : pitch;
        box.extent[axis] = extent[axis];
        box.unit[axis] = axis == box.vector_axis ? vector : 1;
        box.pitch[axis] = (int32_t)pitch;
        pitch = min64(pitch * extent[axis], LARGEST);
    }
    return box;
}

struct box planar_box(const struct view *view, const int32_t extent[AXES], int vector)
{
    return nest(view, extent, vector, (int[]){AXIS_W, AXIS_H, AXIS_D, AXIS_N, AXIS_C}, AXES - 1);
}

struct box pixel_major_box(const struct view *view, const int32_t extent[AXES], int vector)
{
    struct box box = nest(view, extent, vector, (int[]){AXIS_C, AXIS_W, AXIS_H, AXIS_D, AXIS_N}, 1);
    if (box.vector_axis == AXIS_W)
        box.unit[AXIS_C] = ROW_BYTES / ptx_type_size(box.type);
    return box;
}

int stream_bytes(const struct box *box)
{
    int outer = box->pitch[AXIS_C] == 1 ? AXIS_N : AXIS_C;
    return (int)min64((int64_t)box->extent[outer] * box->pitch[outer], LARGEST) *
           ptx_type_size(box->type);
}

/* A unit that is transposed is one load for each of its cells along this axis. */
static int across_vectors(const struct box *box)
{
    return box->vector_axis == AXIS_W ? AXIS_C : AXIS_W;
}

static int loads_in_unit(const struct box *box)
{
    return box->unit[across_vectors(box)];
}

/* Whether a vector of channels is dealt to planes. */
static bool scatters(const struct box *box)
{
    return box->unit[AXIS_C] > 1 && box->pitch[AXIS_C] > 1;
}

static ptx_type vector_type(const struct box *box)
{
    return ptx_vec(box->type, box->unit[box->vector_axis]);
}

int stream_held(const struct box *box)
{
    bool async = loads_in_unit(box) == 1 && !scatters(box) && ptx_type_size(vector_type(box)) >= 4;
    return async ? 0 : box_trips(box) * loads_in_unit(box);
}

/* ---- A thread's cells ---- */

struct cursor {
    ptx_builder *b;
    const struct box *box;
    const ptx_pad_mode *pad_modes;
    ptx_val first[AXES]; /* the thread's first cell */
    ptx_val is_active;
    int32_t ahead[AXES]; /* the current trip's, from there */
};

static struct cursor first_trip(ptx_builder *b, const struct box *box)
{
    struct cursor c = {b, box};
    ptx_val thread = ptx_thread_id(b, 0);
    for (int level = 0; level < AXES; level++) {
        int axis = box_copy_axis(box, level);
        ptx_val index = split_by(b, &thread, box->threads[axis]);
        c.first[axis] = ptx_mul(b, index, ptx_int(box->unit[axis]));
    }
    c.is_active = ptx_eq(b, thread, ptx_int(0));
    return c;
}

/* Opens a block for the threads that have a place in the grid. */
static void if_active(struct cursor *c)
{
    ptx_if(c->b, c->is_active);
    c->is_active = ptx_bool(true);
}

static int trip_length(const struct box *box, int axis)
{
    return box->threads[axis] * box->unit[axis];
}

/* False after the last trip. */
static bool next_trip(struct cursor *c)
{
    for (int level = 0; level < AXES; level++) {
        int axis = box_copy_axis(c->box, level), length = trip_length(c->box, axis);
        c->ahead[axis] = (c->ahead[axis] + length) % (c->box->trips[axis] * length);
        if (c->ahead[axis])
            return true;
    }
    return false;
}

static ptx_val is_in_box(const struct cursor *c)
{
    ptx_val inside = c->is_active;
    for (int axis = 0; axis < AXES; axis++) {
        int left = c->box->extent[axis] - c->ahead[axis];
        if (left < trip_length(c->box, axis))
            inside = ptx_and(c->b, inside, ptx_lt(c->b, c->first[axis], ptx_int(max64(left, 0))));
    }
    return inside;
}

static ptx_ptr shared_cell(const struct cursor *c, ptx_val buffer)
{
    int64_t offset = (int64_t)c->ahead[AXIS_C] / c->box->skew_every * c->box->skew;
    for (int axis = 0; axis < AXES; axis++)
        offset += (int64_t)c->ahead[axis] * c->box->pitch[axis];
    return ptx_at(c->b, ptx_at(c->b, box_at(c->b, c->box, c->first), buffer), ptx_int(offset));
}

struct global_cell {
    ptx_ptr place;
    ptx_val exists;
};

/* Single elements take so many trips that their checks would outnumber the predicates. Those of
 * the other axes then go into the bound of this one, which varies fastest. Else gives -1. */
static int bounding_axis(const struct box *box)
{
    for (int level = 0; level < AXES && stream_held(box) && box->unit[AXIS_C] == 1; level++)
        if (box->trips[box_copy_axis(box, level)] > 1)
            return box_copy_axis(box, level);
    return -1;
}

/* The cell of one of the loads of the trip's unit, and whether both box and tensor have it. The
 * axes that take one trip are checked first, so that every trip shares those checks. */
static struct global_cell global_cell(const struct cursor *c, const struct tensor *tensor,
                                      const ptx_val origin[AXES], int load)
{
    ptx_builder *b = c->b;
    ptx_val first[AXES], inside[2] = {is_in_box(c), ptx_bool(true)}, bounded = {0};
    int bounding = bounding_axis(c->box);
    int64_t channels = 1;
    ptx_is_const(tensor->extent[AXIS_C], &channels);
    for (int axis = 0; axis < AXES; axis++)
        first[axis] = ptx_add(b, origin[axis], c->first[axis]);
    ptx_ptr place = tensor_at(b, tensor, first);
    for (int level = AXES - 1; level >= 0; level--) {
        int axis = box_copy_axis(c->box, level);
        int ahead = c->ahead[axis] + (axis == across_vectors(c->box) ? load : 0);
        int checked = axis == AXIS_W || channels % c->box->unit[AXIS_C] ? ahead : c->ahead[axis];
        ptx_val at = ptx_add(b, first[axis], ptx_int(checked));
        ptx_val *checks = &inside[c->box->trips[axis] > 1 || checked];
        bool is_mapped = c->pad_modes && c->pad_modes[axis] != PTX_PAD_ZEROS;
        at = is_mapped ? pad_coordinate(b, c->pad_modes[axis], at, tensor->extent[axis]) : at;
        place = tensor_step(b, tensor, place, axis,
                            is_mapped ? ptx_sub(b, at, first[axis]) : ptx_int(ahead));
        if (axis == bounding)
            bounded = at;
        else
            *checks = ptx_and(b, *checks, tensor_holds(b, tensor, axis, at));
    }
    ptx_val exists = ptx_and(b, inside[0], inside[1]);
    if (bounding >= 0)
        exists = ptx_lt(b, bounded, ptx_select(b, exists, tensor->extent[bounding], ptx_u32(0)));
    return (struct global_cell){place, exists};
}

/* ---- Copies ---- */

void stream_open(struct stream *s, ptx_builder *b, const struct box *box, struct tensor tensor)
{
    *s = (struct stream){b, box, tensor};
    for (int i = 0; i < stream_held(box); i++)
        s->held[i] = ptx_var_new(b, ptx_zero(vector_type(box)));
}

static void fetch_async(const struct stream *s, const ptx_val origin[AXES], ptx_val buffer)
{
    struct cursor c = first_trip(s->b, s->box);
    c.pad_modes = s->pad_modes;
    if_active(&c);
    do {
        struct global_cell from = global_cell(&c, &s->tensor, origin, 0);
        ptx_ptr to = shared_cell(&c, buffer);
        ptx_if(s->b, is_in_box(&c));
        ptx_copy_async(s->b, to, from.place, ptx_type_size(vector_type(s->box)), from.exists);
        ptx_end_if(s->b);
    } while (next_trip(&c));
    ptx_end_if(s->b);
    ptx_copy_commit(s->b);
}

static void fetch_into_registers(const struct stream *s, const ptx_val origin[AXES])
{
    ptx_builder *b = s->b;
    struct cursor c = first_trip(b, s->box);
    const ptx_var *held = s->held;
    c.pad_modes = s->pad_modes;
    do {
        for (int load = 0; load < loads_in_unit(s->box); load++) {
            struct global_cell from = global_cell(&c, &s->tensor, origin, load);
            ptx_set(b, *held++,
                    ptx_load_or(b, from.exists, from.place, ptx_zero(vector_type(s->box))));
        }
    } while (next_trip(&c));
}

void stream_fetch(const struct stream *s, const ptx_val origin[AXES], ptx_val buffer)
{
    if (stream_held(s->box))
        fetch_into_registers(s, origin);
    else
        fetch_async(s, origin, buffer);
}

/* A unit of two 16-bit pixels. If all threads stored their first one together, they would share
 * half of the banks; so every other four start with the second. */
static void land_pixel_pair(const struct cursor *c, const ptx_var *held, ptx_ptr to)
{
    enum { LOW_HALVES = 0x5410, TO_HIGH_HALVES = 0x2222 };
    ptx_builder *b = c->b;
    ptx_val pixel = ptx_and(b, ptx_shr(b, ptx_thread_id(b, 0), ptx_int(2)), ptx_int(1));
    for (int turn = 0; turn < 2; turn++, pixel = ptx_xor(b, pixel, ptx_int(1))) {
        ptx_val selector = ptx_mad(b, pixel, ptx_int(TO_HIGH_HALVES), ptx_int(LOW_HALVES));
        ptx_val words[4];
        for (int i = 0; i < 8; i += 2)
            words[i / 2] = ptx_permute(b, ptx_bitcast(b, ptx_get(b, held[i]), PTX_U32),
                                       ptx_bitcast(b, ptx_get(b, held[i + 1]), PTX_U32), selector);
        ptx_ptr row = ptx_at(b, to, ptx_mul(b, pixel, ptx_int(c->box->pitch[AXIS_W])));
        ptx_store_if(b, is_in_box(c), ptx_as(row, PTX_U32), ptx_pack(b, words, 4));
    }
}

static void land_pixel(const struct cursor *c, const ptx_var *held, ptx_ptr to)
{
    ptx_val channels[8];
    for (int i = 0; i < loads_in_unit(c->box); i++)
        channels[i] = ptx_get(c->b, held[i]);
    ptx_store_if(c->b, is_in_box(c), to, ptx_pack(c->b, channels, loads_in_unit(c->box)));
}

static void land_in_planes(const struct cursor *c, const ptx_var *held, ptx_ptr to)
{
    ptx_builder *b = c->b;
    for (int channel = 0; channel < c->box->unit[AXIS_C]; channel++) {
        ptx_val pixels[2];
        for (int i = 0; i < loads_in_unit(c->box); i++)
            pixels[i] = ptx_lane(b, ptx_get(b, held[i]), channel);
        ptx_store_if(b, is_in_box(c),
                     ptx_at(b, to, ptx_int((int64_t)channel * c->box->pitch[AXIS_C])),
                     ptx_pack(b, pixels, loads_in_unit(c->box)));
    }
}

static void land_unit(const struct cursor *c, const ptx_var *held, ptx_ptr to)
{
    if (scatters(c->box))
        land_in_planes(c, held, to);
    else if (c->box->unit[AXIS_W] == 2)
        land_pixel_pair(c, held, to);
    else
        land_pixel(c, held, to);
}

void stream_land(const struct stream *s, ptx_val buffer)
{
    struct cursor c = first_trip(s->b, s->box);
    bool many_trips = bounding_axis(s->box) >= 0;
    if (many_trips)
        if_active(&c);
    for (int i = 0; i < stream_held(s->box); i += loads_in_unit(s->box), next_trip(&c))
        land_unit(&c, &s->held[i], shared_cell(&c, buffer));
    if (many_trips)
        ptx_end_if(s->b);
    if (!stream_held(s->box))
        ptx_copy_wait(s->b, 0);
}

static void store_trips(struct cursor c, const struct tensor *to, const ptx_val origin[AXES])
{
    ptx_builder *b = c.b;
    do {
        struct global_cell cell = global_cell(&c, to, origin, 0);
        ptx_val value = ptx_load_or(b, is_in_box(&c), shared_cell(&c, ptx_int(0)),
                                    ptx_zero(vector_type(c.box)));
        ptx_store_if(b, cell.exists, cell.place, value);
    } while (next_trip(&c));
}

/* Many trips become a loop over shorter boxes, cut along the axis that has the most. */
void stream_store(ptx_builder *b, const struct box *box, const struct tensor *to,
                  const ptx_val origin[AXES])
{
    int axis = 0;
    for (int other = 1; other < AXES; other++)
        axis = box->trips[other] > box->trips[axis] ? other : axis;
    struct box part = *box;
    int length = trip_length(box, axis), end = box->trips[axis] * length;
    while (end <= box->extent[axis] && part.trips[axis] > 1 &&
           (box_trips(&part) > UNROLLED_STORES || box->trips[axis] % part.trips[axis]))
        part.trips[axis]--;
    struct cursor c = first_trip(b, &part);
    bool loops = part.trips[axis] < box->trips[axis];
    ptx_val start = ptx_int(0);
    if_active(&c);
    if (loops)
        ptx_for(b, &start, ptx_int(0), ptx_int(end), ptx_int((int64_t)part.trips[axis] * length));
    c.first[axis] = ptx_add(b, c.first[axis], start);
    store_trips(c, to, origin);
    if (loops)
        ptx_end_for(b);
    ptx_end_if(b);
}
