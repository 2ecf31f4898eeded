/* Matrices are numbered as they lie in the buffer, and each warp takes the next few on each trip.
 * The buffer is swizzled, so that the eight pixels of a matrix lie in different banks. */
#include "ops/stage/transit.h"

#include "base/util.h"
#include "ops/stage/tensor_map.h"

#include <ptxgen/tensor_core.h>

enum {
    ROW_BYTES = 16,       /* of a matrix */
    MAX_PIXEL_BYTES = 64, /* so that one instruction takes whole swizzle patterns */
    MAX_MAP_BOX = 256,
    BATCH = 4, /* trips whose loads are in flight together */
};

static const int inner_first[AXES] = {AXIS_C, AXIS_W, AXIS_H, AXIS_D, AXIS_N};

bool transit_takes(const struct view *view, const int32_t extent[AXES])
{
    for (int axis = 0; axis < AXES; axis++)
        if (extent[axis] > MAX_MAP_BOX)
            return false;
    int bytes = extent[AXIS_C] * ptx_type_size(view->type);
    return ptx_type_size(view->type) == 2 && view_has_channels_last(view) && tma_takes(view) &&
           is_power_of_two((uint64_t)bytes) && bytes >= ROW_BYTES && bytes <= MAX_PIXEL_BYTES;
}

void transit_spread_channels(struct box *box)
{
    box->pitch[AXIS_C] |= TRANSIT_MATRIX;
    box->skew = 0;
}

int transit_bytes(const struct box *box)
{
    int64_t bytes = ptx_type_size(box->type);
    for (int axis = 0; axis < AXES; axis++)
        bytes = min64(bytes * box->extent[axis], 1 << 26);
    return (int)bytes;
}

static int rows_in_pixel(const struct box *box)
{
    return box->extent[AXIS_C] / TRANSIT_MATRIX;
}

void step_transit(struct step *step, const char *name, const struct view *view,
                  const struct box *box)
{
    int rows = rows_in_pixel(box);
    ptx_tensor_map_desc map = map_over(view->type, AXES, rows > 1 ? rows * ROW_BYTES : 0);
    for (int level = 0; level < AXES; level++) {
        int axis = inner_first[level];
        map_axis(&map, level, view->extent[axis], view->stride[axis], box->extent[axis]);
    }
    step_tensor_map(step, name, &map, view->place);
}

void transit_fetch(ptx_builder *b, ptx_val map, const ptx_val origin[AXES], ptx_ptr buffer,
                   ptx_ptr barrier)
{
    ptx_tma_box box = {.map = map, .rank = AXES};
    for (int level = 0; level < AXES; level++)
        box.at[level] = origin[inner_first[level]];
    ptx_tma_load(b, buffer, &box, barrier);
}

/* A lane's share of the transposition: one row of one matrix on each trip. */
struct transposer {
    ptx_builder *b;
    const struct box *box;
    ptx_ptr from;
    ptx_val matrix, row;
    int count, in_trip; /* matrices of one instruction, and of the whole block */
};

static ptx_ptr pixel_in_buffer(const struct transposer *t, ptx_ptr buffer)
{
    ptx_builder *b = t->b;
    int rows = rows_in_pixel(t->box);
    ptx_val group = t->matrix, part = split_by(b, &group, rows);
    ptx_val first = ptx_mul(b, ptx_mad(b, group, ptx_int(TRANSIT_MATRIX), t->row), ptx_int(rows));
    ptx_val line = ptx_div31(b, first, ptx_int(LINE_BYTES / ROW_BYTES));
    part = ptx_xor(b, part, ptx_and(b, line, ptx_int(rows - 1)));
    return ptx_at(b, ptx_as(buffer, t->box->type),
                  ptx_mul(b, ptx_add(b, first, part), ptx_int(TRANSIT_MATRIX)));
}

static ptx_ptr channel_in_planes(const struct transposer *t, int trip)
{
    ptx_builder *b = t->b;
    ptx_val matrix = ptx_add(b, t->matrix, ptx_int((int64_t)trip * t->in_trip)), cell[AXES];
    for (int level = 0; level < AXES; level++) {
        int axis = inner_first[level], unit = level < 2 ? TRANSIT_MATRIX : 1;
        cell[axis] = ptx_mul(b, split_by(b, &matrix, t->box->extent[axis] / unit), ptx_int(unit));
    }
    cell[AXIS_C] = ptx_add(b, cell[AXIS_C], t->row);
    return box_at(b, t->box, cell);
}

static void transpose_trips(const struct transposer *t, int first, int count)
{
    ptx_builder *b = t->b;
    ptx_val matrices[BATCH];
    for (int i = 0; i < count; i++) {
        int64_t ahead = (int64_t)(first + i) * t->in_trip * TRANSIT_MATRIX * TRANSIT_MATRIX;
        matrices[i] = ptx_ldmatrix(b, ptx_at(b, t->from, ptx_int(ahead)), t->count, true);
    }
    for (int i = 0; i < count; i++)
        ptx_stmatrix(b, channel_in_planes(t, first + i), matrices[i], false);
}

void transit_transpose(ptx_builder *b, const struct box *box, ptx_ptr buffer, ptx_val warp,
                       int warps)
{
    int matrices = transit_bytes(box) / (TRANSIT_MATRIX * ROW_BYTES);
    struct transposer t = {b, box, .count = (int)lowest_bit(matrices | 4)};
    t.in_trip = t.count * warps;
    ptx_val first = ptx_mul(b, warp, ptx_int(t.count)), lane = ptx_lane_id(b);
    t.row = split_by(b, &lane, TRANSIT_MATRIX);
    t.matrix = ptx_add(b, first, split_by(b, &lane, t.count));
    t.from = pixel_in_buffer(&t, buffer);
    int trips = matrices / t.in_trip;
    for (int trip = 0; trip < trips; trip += BATCH)
        transpose_trips(&t, trip, (int)min64(BATCH, trips - trip));
    if (matrices % t.in_trip) {
        ptx_if(b, ptx_lt(b, first, ptx_int(matrices % t.in_trip)));
        transpose_trips(&t, trips, 1);
        ptx_end_if(b);
    }
}
