/* Threads take the vectors of all rows in turn, and then the elements at their ends. */
#include "ops/stage/ragged.h"

#include "base/util.h"

enum {
    VECTOR = 8, /* elements */
    SHORTEST_ROW = 4 * VECTOR,
};

static const int inner_first[AXES] = {AXIS_W, AXIS_H, AXIS_D, AXIS_N, AXIS_C};

bool ragged_suits(const struct view *view, int width)
{
    return (!view->widest_row_access || view->rank == 1) && ptx_type_size(view->type) == 2 &&
           view->alignment >= 2 * VECTOR && view->stride[AXIS_W] == 1 &&
           view_vector(view, AXIS_W) == 1 && width >= SHORTEST_ROW;
}

static int64_t congruent_from(int64_t least, int64_t residue, int64_t modulus)
{
    return least + ((residue - least) & (modulus - 1));
}

/* Pairs of channels start 4 to 8 banks apart, one way or the other, so that four of them can each
 * be written in 16 bytes at once. */
struct box ragged_box(const struct view *view, const int32_t extent[AXES])
{
    struct box box = {.type = view->type, .skew_every = 1, .vector_axis = AXIS_W};
    int64_t pitch = 1;
    for (int level = 0; level < AXES; level++) {
        int axis = inner_first[level];
        int64_t residue = view->stride[axis] & (VECTOR - 1);
        if (axis == AXIS_C)
            pitch = congruent_from(pitch + VECTOR, residue - (residue > 4 ? 0 : VECTOR), BANKS);
        else if (extent[axis] > 1)
            pitch = congruent_from(pitch, residue, VECTOR);
        box.extent[axis] = extent[axis];
        box.unit[axis] = axis == AXIS_W ? VECTOR : 1;
        box.pitch[axis] = (int32_t)pitch;
        pitch *= extent[axis];
    }
    return box;
}

/* Elements since the last aligned vector. */
static ptx_val phase_of(ptx_builder *b, ptx_ptr place)
{
    ptx_val address = ptx_convert(b, ptx_address(b, place), PTX_U32);
    return ptx_and(b, ptx_shr(b, address, ptx_int(1)), ptx_int(VECTOR - 1));
}

ptx_val ragged_shift(ptx_builder *b, const struct tensor *to, const ptx_val origin[AXES])
{
    return phase_of(b, tensor_at(b, to, origin));
}

struct copy {
    ptx_builder *b;
    const struct box *box;
    const struct tensor *to;
    const ptx_val *origin;
    ptx_val shift;
    ptx_val length; /* of each row's part inside the tensor */
    int threads;
};

struct row {
    ptx_ptr global, shared;
    ptx_val exists;
    ptx_val head; /* elements before the first whole vector */
};

static struct row row_at(const struct copy *c, ptx_val index)
{
    ptx_builder *b = c->b;
    ptx_val cell[AXES] = {[AXIS_W] = ptx_u32(0)}, at[AXES] = {[AXIS_W] = c->origin[AXIS_W]};
    struct row row = {.exists = ptx_bool(true)};
    for (int level = 1; level < AXES; level++) {
        int axis = inner_first[level];
        cell[axis] = axis == AXIS_C ? index : split_by(b, &index, c->box->extent[axis]);
        at[axis] = ptx_add(b, c->origin[axis], cell[axis]);
        if (c->box->extent[axis] > 1)
            row.exists = ptx_and(b, row.exists, tensor_holds(b, c->to, axis, at[axis]));
    }
    row.global = tensor_at(b, c->to, at);
    row.shared = ptx_at(b, box_at(b, c->box, cell), c->shift);
    row.head = ptx_and(b, ptx_sub(b, ptx_u32(0), phase_of(b, row.shared)), ptx_int(VECTOR - 1));
    return row;
}

static ptx_val vector_column(const struct copy *c, const struct row *row, ptx_val slot)
{
    return ptx_mad(c->b, slot, ptx_int(VECTOR), row->head);
}

/* The elements of the head come first, and then those past the last whole vector. */
static ptx_val end_column(const struct copy *c, const struct row *row, ptx_val slot)
{
    ptx_builder *b = c->b;
    ptx_val rest = ptx_sub(b, ptx_max(b, c->length, row->head), row->head);
    ptx_val body = ptx_and(b, rest, ptx_u32(-VECTOR));
    return ptx_select(b, ptx_lt(b, slot, row->head), slot, ptx_add(b, slot, body));
}

/* Copies up to `slots` pieces of `lanes` elements from each row. */
static void copy_pieces(const struct copy *c, int slots, int lanes)
{
    ptx_builder *b = c->b;
    int64_t pieces = slots;
    for (int axis = 0; axis < AXIS_W; axis++)
        pieces *= c->box->extent[axis];
    ptx_val index;
    ptx_for(b, &index, ptx_thread_id(b, 0), ptx_int(pieces), ptx_int(c->threads));
    ptx_val slot = split_by(b, &index, slots);
    struct row row = row_at(c, index);
    ptx_val column = (lanes > 1 ? vector_column : end_column)(c, &row, slot);
    ptx_val wanted =
        ptx_and(b, row.exists, ptx_le(b, ptx_add(b, column, ptx_int(lanes)), c->length));
    ptx_val value = ptx_load_or(b, wanted, ptx_at(b, row.shared, column),
                                ptx_zero(ptx_vec(c->box->type, lanes)));
    ptx_store_if(b, wanted, ptx_at(b, row.global, column), value);
    ptx_end_for(b);
}

void ragged_store(ptx_builder *b, const struct box *box, const struct tensor *to,
                  const ptx_val origin[AXES], int threads)
{
    ptx_val left = ptx_sub(b, to->extent[AXIS_W], origin[AXIS_W]);
    struct copy c = {b,
                     box,
                     to,
                     origin,
                     ragged_shift(b, to, origin),
                     ptx_min(b, left, ptx_int(box->extent[AXIS_W])),
                     threads};
    copy_pieces(&c, box->extent[AXIS_W] / VECTOR, VECTOR);
    copy_pieces(&c, 2 * VECTOR, 1);
}
