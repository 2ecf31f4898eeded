/* A block's copies between a tensor and a box.
 *
 * The threads form a grid over the part of the box that is inside the tensor, and step through it
 * on unrolled trips. A trip's addresses are the first ones plus constants or uniform strides, and
 * its bounds checks are shared with every trip in the same row or column.
 */
#include "base/util.h"
#include "ops/stage/box.h"

#include <ptxgen/tensor_core.h>

enum { STAGED_WORDS = 96 }; /* registers that hold loads in flight */

/* One thread's view of a copy. */
struct walk {
    ptx_builder *b;
    const struct box *box;
    const struct tensor *tensor;
    ptx_ptr global, shared;
    ptx_val room[AXES]; /* cells from the thread's first one to the end of the tensor or box */
    ptx_val channel, is_active;
};

struct trip {
    ptx_ptr global[2], shared; /* a unit of a channels-last tensor may hold two pixels */
    ptx_val inside[2];
};

ptx_ptr box_at(ptx_builder *b, const struct box *box, const ptx_val cell[AXES])
{
    ptx_val vectors = ptx_div31(b, cell[AXIS_C], ptx_int(box->skew_every));
    ptx_val offset = ptx_mul(b, vectors, ptx_int(box->skew));
    for (int axis = 0; axis < AXES; axis++)
        offset = ptx_mad(b, cell[axis], ptx_int(box->pitch[axis]), offset);
    return ptx_at(b, ptx_as(shared_bytes(b, box->offset), box->type), offset);
}

static struct walk start_walk(ptx_builder *b, const struct box *box, const struct tensor *tensor,
                              const ptx_val origin[AXES])
{
    struct walk walk = {b, box, tensor};
    ptx_val thread = ptx_thread_id(b, 0), at[AXES], cell[AXES];
    for (int level = 0; level < AXES; level++) {
        int axis = box_copy_axis(box, level);
        ptx_val own =
            ptx_mul(b, split_by(b, &thread, box->threads[axis]), ptx_int(box->unit[axis]));
        ptx_val corner = ptx_convert(b, origin[axis], PTX_S32);
        ptx_val first = axis > AXIS_C ? ptx_max(b, corner, ptx_int(0)) : corner;
        ptx_val end = ptx_min(b, ptx_add(b, corner, ptx_int(box->extent[axis])),
                              ptx_convert(b, tensor->extent[axis], PTX_S32));
        at[axis] = ptx_add(b, ptx_convert(b, first, PTX_U32), own);
        cell[axis] = ptx_add(b, ptx_convert(b, ptx_sub(b, first, corner), PTX_U32), own);
        walk.room[axis] = ptx_sub(b, end, ptx_convert(b, at[axis], PTX_S32));
    }
    walk.is_active = ptx_eq(b, thread, ptx_int(0));
    walk.global = ptx_ordered(b, tensor_at(b, tensor, at));
    walk.channel = cell[AXIS_C];
    walk.shared = box_at(b, box, cell);
    return walk;
}

/* The further skew of a cell so many channels past the thread's first. */
static ptx_val skew_gained(const struct walk *walk, int channels)
{
    ptx_builder *b = walk->b;
    int every = walk->box->skew_every, skew = walk->box->skew;
    if (channels % every == 0)
        return ptx_int((int64_t)channels / every * skew);
    ptx_val within = ptx_add(b, ptx_rem(b, walk->channel, ptx_int(every)), ptx_int(channels));
    return ptx_mul(b, ptx_div31(b, within, ptx_int(every)), ptx_int(skew));
}

static struct trip trip_at(const struct walk *walk, int index)
{
    ptx_builder *b = walk->b;
    const struct box *box = walk->box;
    int cells[AXES];
    for (int level = 0; level < AXES; level++) {
        int axis = box_copy_axis(box, level);
        cells[axis] = index % box->trips[axis] * box->threads[axis] * box->unit[axis];
        index /= box->trips[axis];
    }
    ptx_ptr row = walk->global;
    ptx_val inside = walk->is_active;
    int offset = cells[AXIS_W];
    for (int axis = 0; axis < AXIS_W; axis++) {
        row = tensor_step(b, walk->tensor, row, axis, ptx_int(cells[axis]));
        inside = ptx_and(b, inside, ptx_gt(b, walk->room[axis], ptx_int(cells[axis])));
        offset += cells[axis] * box->pitch[axis];
    }
    struct trip trip = {
        .shared =
            ptx_at(b, ptx_at(b, walk->shared, skew_gained(walk, cells[AXIS_C])), ptx_int(offset))};
    for (int i = 0; i < 2; i++) {
        ptx_val column = ptx_int(cells[AXIS_W] + i);
        trip.global[i] = tensor_step(b, walk->tensor, row, AXIS_W, column);
        trip.inside[i] = ptx_and(b, inside, ptx_gt(b, walk->room[AXIS_W], column));
    }
    return trip;
}

/* A unit is this many vectors in global memory, and this many in the box. */
static int global_parts(const struct box *box)
{
    return box->vector_axis == AXIS_C ? box->unit[AXIS_W] : 1;
}

static int shared_parts(const struct box *box)
{
    return box->unit[AXIS_C];
}

/* Part `index` of a unit on the other side, from all its parts on this one. */
static ptx_val transpose(const struct walk *walk, const ptx_val *parts, int count, int index)
{
    if (walk->box->vector_axis == AXIS_W)
        return parts[0];
    ptx_val lanes[8];
    for (int i = 0; i < count; i++)
        lanes[i] = ptx_lane(walk->b, parts[i], index);
    return ptx_pack(walk->b, lanes, count);
}

static ptx_ptr channel_of(const struct walk *walk, const struct trip *trip, int channel)
{
    return ptx_at(walk->b, trip->shared, ptx_int((int64_t)channel * walk->box->pitch[AXIS_C]));
}

/* All the loads come before the first store, so that they are in flight together. Without the
 * barrier the assembler interleaves them, to shorten the lives of their predicates. */
static void load_through_registers(const struct walk *walk, int first, int count)
{
    ptx_builder *b = walk->b;
    const struct box *box = walk->box;
    ptx_val parts[STAGED_WORDS][2],
        zero = ptx_zero(ptx_vec(box->type, box->unit[box->vector_axis]));
    for (int i = 0; i < count; i++) {
        struct trip trip = trip_at(walk, first + i);
        for (int part = 0; part < global_parts(box); part++)
            parts[i][part] = ptx_load_or(b, trip.inside[part], trip.global[part], zero);
    }
    ptx_warp_barrier(b);
    for (int i = 0; i < count; i++) {
        struct trip trip = trip_at(walk, first + i);
        for (int part = 0; part < shared_parts(box); part++)
            ptx_store_if(b, trip.inside[0], channel_of(walk, &trip, part),
                         transpose(walk, parts[i], global_parts(box), part));
    }
}

void box_load(ptx_builder *b, const struct box *box, const struct tensor *from,
              const ptx_val origin[AXES])
{
    struct walk walk = start_walk(b, box, from, origin);
    int bytes = box->unit[AXIS_C] * box->unit[AXIS_W] * ptx_type_size(box->type);
    int trips = box_trips(box);
    if (!box_loads_async(box, ptx_builder_sm(b))) {
        int batch = (int)ceil_div(trips, ceil_div(trips * ceil_div(bytes, 4), STAGED_WORDS));
        batch = (int)min64(batch, STAGED_WORDS);
        for (int first = 0; first < trips; first += batch)
            load_through_registers(&walk, first, (int)min64(batch, trips - first));
        return;
    }
    for (int i = 0; i < trips; i++) {
        struct trip trip = trip_at(&walk, i);
        ptx_if(b, trip.inside[0]);
        ptx_copy_async(b, trip.shared, trip.global[0], bytes, ptx_bool(true));
        ptx_end_if(b);
    }
    ptx_copy_commit(b);
}

void box_await(ptx_builder *b, const struct box *box)
{
    if (box_loads_async(box, ptx_builder_sm(b)))
        ptx_copy_wait(b, 0);
}

void box_store(ptx_builder *b, const struct box *box, const struct tensor *to,
               const ptx_val origin[AXES])
{
    struct walk walk = start_walk(b, box, to, origin);
    ptx_val parts[8], zero = ptx_zero(ptx_vec(box->type, box->unit[AXIS_W]));
    for (int i = 0; i < box_trips(box); i++) {
        struct trip trip = trip_at(&walk, i);
        for (int part = 0; part < shared_parts(box); part++)
            parts[part] = ptx_load_or(b, trip.inside[0], channel_of(&walk, &trip, part), zero);
        for (int part = 0; part < global_parts(box); part++)
            ptx_store_if(b, trip.inside[part], trip.global[part],
                         transpose(&walk, parts, shared_parts(box), part));
    }
}

void clear_shared(ptx_builder *b, int bytes, int threads)
{
    ptx_val own = ptx_mul(b, ptx_thread_id(b, 0), ptx_int(VECTOR_BYTES));
    for (int done = 0; done < bytes; done += VECTOR_BYTES * threads) {
        ptx_val inside = done + VECTOR_BYTES * threads <= bytes
                             ? ptx_bool(true)
                             : ptx_lt(b, own, ptx_int(bytes - done));
        ptx_store_if(b, inside, ptx_as(ptx_at(b, shared_bytes(b, done), own), PTX_U32),
                     ptx_zero(ptx_vec(PTX_U32, 4)));
    }
}
