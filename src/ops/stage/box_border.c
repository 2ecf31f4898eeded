/* The cells of a box that lie in reflected, replicated or circular padding.
 *
 * Each padded axis has a turn, in which the threads share the slabs beyond its two ends. A cell in
 * a corner belongs to the innermost axis along which it is outside.
 */
#include "base/util.h"
#include "ops/conv/padding.h"
#include "ops/stage/box.h"

enum { BATCH = 4 }; /* loads that a thread has in flight */

struct slabs {
    ptx_builder *b;
    const struct box *box;
    const struct box_border *border;
    int axis;
    ptx_val low, high;          /* how thick each is */
    ptx_val low_end, high_from; /* the cells where the first ends and the second starts */
};

static ptx_val cells_before(const struct slabs *s, ptx_val coordinate)
{
    ptx_builder *b = s->b;
    ptx_val cells = ptx_convert(b, ptx_sub(b, coordinate, s->border->origin[s->axis]), PTX_S32);
    cells = ptx_min(b, ptx_max(b, cells, ptx_int(0)), ptx_int(s->box->extent[s->axis]));
    return ptx_convert(b, cells, PTX_U32);
}

/* A unit is one pixel, and as many channels as the tensor has in a vector. */
static int units_along(const struct box *box, int axis)
{
    return box->extent[axis] / (axis == AXIS_C ? box->unit[AXIS_C] : 1);
}

struct unit {
    ptx_ptr cell;
    ptx_val value, exists;
};

static struct unit fetch_unit(const struct slabs *s, ptx_val index)
{
    ptx_builder *b = s->b;
    const struct box *box = s->box;
    const struct tensor *from = s->border->from;
    ptx_val cell[AXES], at[AXES];
    for (int level = 0; level < AXES; level++) {
        int axis = box_copy_axis(box, level);
        if (axis != s->axis)
            cell[axis] = split_by(b, &index, units_along(box, axis));
    }
    cell[AXIS_C] = ptx_mul(b, cell[AXIS_C], ptx_int(box->unit[AXIS_C]));
    cell[s->axis] = ptx_select(b, ptx_lt(b, index, s->low),
                               ptx_sub(b, s->low_end, ptx_add(b, index, ptx_int(1))),
                               ptx_add(b, ptx_sub(b, index, s->low), s->high_from));
    ptx_val exists = ptx_lt(b, index, ptx_add(b, s->low, s->high));
    for (int axis = 0; axis < AXES; axis++) {
        ptx_pad_mode mode = axis <= s->axis ? s->border->modes[axis] : PTX_PAD_ZEROS;
        at[axis] = pad_coordinate(b, mode, ptx_add(b, s->border->origin[axis], cell[axis]),
                                  from->extent[axis]);
        exists = ptx_and(b, exists, tensor_holds(b, from, axis, at[axis]));
    }
    ptx_val zero = ptx_zero(ptx_vec(box->type, box->unit[AXIS_C]));
    return (struct unit){box_at(b, box, cell),
                         ptx_load_or(b, exists, ptx_ordered(b, tensor_at(b, from, at)), zero),
                         exists};
}

static void fill_slabs(const struct slabs *s, int threads)
{
    ptx_builder *b = s->b;
    const struct box *box = s->box;
    int64_t in_layer = 1;
    for (int axis = 0; axis < AXES; axis++)
        in_layer *= axis == s->axis ? 1 : units_along(box, axis);
    struct unit units[BATCH];
    int batch = (int)min64(ceil_div(2 * in_layer, threads), BATCH);
    ptx_val first, count = ptx_mul(b, ptx_add(b, s->low, s->high), ptx_int(in_layer));
    ptx_for(b, &first, ptx_thread_id(b, 0), count, ptx_int((int64_t)batch * threads));
    for (int i = 0; i < batch; i++)
        units[i] = fetch_unit(s, ptx_add(b, first, ptx_int((int64_t)i * threads)));
    for (int i = 0; i < batch; i++)
        for (int c = 0; c < box->unit[AXIS_C]; c++)
            ptx_store_if(b, units[i].exists,
                         ptx_at(b, units[i].cell, ptx_int((int64_t)c * box->pitch[AXIS_C])),
                         ptx_lane(b, units[i].value, c));
    ptx_end_for(b);
}

void box_load_border(ptx_builder *b, const struct box *box, const struct box_border *border,
                     int threads)
{
    /* A load that moves pairs of pixels writes a zero past the end of an odd row. */
    if (border->modes[AXIS_W] != PTX_PAD_ZEROS && box->vector_axis == AXIS_C &&
        box->unit[AXIS_W] > 1)
        ptx_barrier(b);
    for (int axis = AXIS_D; axis < AXES; axis++) {
        if (border->modes[axis] == PTX_PAD_ZEROS)
            continue;
        struct slabs s = {b, box, border, axis};
        s.low_end = cells_before(&s, ptx_u32(0));
        s.low = ptx_sub(b, s.low_end, cells_before(&s, ptx_int(-max64(border->low[axis], 0))));
        s.high_from = cells_before(&s, border->from->extent[axis]);
        s.high =
            ptx_sub(b, ptx_max(b, cells_before(&s, border->end[axis]), s.high_from), s.high_from);
        fill_slabs(&s, threads);
    }
}
