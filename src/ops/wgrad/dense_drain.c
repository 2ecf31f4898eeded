/* Writing a tile of sums to the filter, or to one of its parts.
 *
 * The sums go through shared memory, where the rest of the cluster can read them and where they
 * can be read in the order of the result. A warpgroup then takes a panel at a time: 64 rows by 16
 * vectors, a vector for each of 16 threads. The blocks of a cluster split the rows, and add their
 * sums in the order of their ranks. */
#include "base/util.h"
#include "ops/wgrad/dense.h"
#include "ops/wgrad/reduce.h"

enum { PANEL_VECTORS = 16, PASS_ROWS = WARPGROUP / PANEL_VECTORS, PASSES = BLOCK_ROWS / PASS_ROWS };

/* Four rows of eight sums fall into different banks. */
static int staged_pitch(const struct wgmma_tile *tile)
{
    return (int)round_up(tile_columns(tile), 16) + 8;
}

int staged_bytes(const struct wgmma_tile *tile)
{
    return tile_rows(tile) * staged_pitch(tile) * ptx_type_size(PTX_F32);
}

static ptx_ptr staged(const struct dense_kernel *k, ptx_val row, ptx_val column)
{
    ptx_val index = ptx_mad(k->b, row, ptx_int(staged_pitch(&k->s->tile)), column);
    return ptx_at(k->b, ptx_as(shared_bytes(k->b, 0), PTX_F32), index);
}

static void meet_consumers(const struct dense_kernel *k)
{
    ptx_named_barrier(k->b, ptx_int(1), k->s->tile.consumers * WARPGROUP);
}

static void stage_sums(const struct dense_kernel *k, const ptx_var *sums)
{
    ptx_builder *b = k->b;
    const struct consumer *me = &k->me;
    ptx_ptr first =
        staged(k, ptx_add(b, me->first_row, me->row), ptx_add(b, me->first_column, me->column));
    for (int i = 0; i < tile_sums(&k->s->tile); i += 2) {
        ptx_val pair[] = {ptx_get(b, sums[i]), ptx_get(b, sums[i + 1])};
        int offset = 8 * (i / 2 % 2) * staged_pitch(&k->s->tile) + 8 * (i / 4);
        ptx_store(b, ptx_at(b, first, ptx_int(offset)), ptx_pack(b, pair, 2));
    }
}

/* A thread's vector of columns, and the rows of the tile that are in the same group. */
struct column {
    ptx_val in_tile, valid;
    ptx_val first_row; /* may lie before the tile */
    ptx_val at[AXES];  /* in the filter, for the tile's first row */
};

/* Vectors are numbered in the order of the result. */
static struct column locate_column(const struct dense_kernel *k, ptx_val vector)
{
    ptx_builder *b = k->b;
    const struct dense_spec *s = k->s;
    const struct window *window = &s->operands.window;
    ptx_val position = ptx_mul(b, vector, ptx_int(s->vector));
    ptx_val inside = ptx_lt(b, position, ptx_int(tile_columns(&s->tile)));
    ptx_val outer = ptx_select(b, inside, position, ptx_int(0));
    ptx_val inner = split_by(b, &outer, s->taps_first ? tile_boxes(s) : s->feed.chunk);
    ptx_val box = s->taps_first ? inner : outer, in_box = s->taps_first ? outer : inner;
    struct reduction_step step =
        locate_step(b, window, s->feed.chunk, ptx_add(b, k->origin.box, box));

    struct column c = {.in_tile = ptx_mad(b, box, ptx_int(s->feed.chunk), in_box)};
    for (int axis = AXIS_W; axis >= AXIS_D; axis--)
        c.at[axis] = split_by(b, &step.tap, window->taps[axis]);
    ptx_val in_bundle = ptx_add(b, step.channel, in_box);
    c.at[AXIS_C] = split_by(b, &in_bundle, s->group_inputs);
    c.at[AXIS_N] = ptx_mad(b, k->origin.bundle, ptx_int((int64_t)s->bundled * s->group_outputs),
                           k->origin.row);
    c.first_row = ptx_sub(b, ptx_mul(b, in_bundle, ptx_int(s->group_outputs)), k->origin.row);
    ptx_val output = ptx_add(b, c.at[AXIS_N], c.first_row);
    c.valid = ptx_and(b, ptx_and(b, inside, ptx_lt(b, in_bundle, ptx_int(s->bundled))),
                      ptx_lt(b, output, arg_value(b, k->args, "w_n")));
    return c;
}

static struct outputs read_totals(const struct dense_kernel *k, ptx_ptr from)
{
    ptx_builder *b = k->b;
    const struct dense_spec *s = k->s;
    ptx_val totals[MAX_OUTPUTS];
    for (int rank = 0; rank < s->cluster; rank++) {
        ptx_val part = s->cluster > 1 ? ptx_cluster_load(b, from, s->vector, ptx_int(rank))
                                      : ptx_load_vec(b, from, s->vector);
        for (int i = 0; i < s->vector; i++)
            totals[i] = rank ? ptx_add(b, totals[i], ptx_lane(b, part, i)) : ptx_lane(b, part, i);
    }
    return outputs_of(totals, s->vector);
}

/* All the loads come before the first store, so that they are in flight together. */
static void write_column(const struct dense_kernel *k, const struct column *c, ptx_val top)
{
    ptx_builder *b = k->b;
    const struct dense_spec *s = k->s;
    struct tensor w = arg_gradient(b, k->args, ptx_div31(b, k->origin.part, ptx_int(s->cluster)));
    ptx_ptr first = tensor_step(b, &w, tensor_at(b, &w, c->at), AXIS_N, top), places[PASSES];
    ptx_val in_group = ptx_sub(b, top, c->first_row), exists[PASSES];
    struct outputs outputs[PASSES];
    for (int i = 0; i < PASSES / s->cluster; i++) {
        ptx_val down = ptx_u32(i * PASS_ROWS);
        places[i] = tensor_step(b, &w, first, AXIS_N, down);
        exists[i] = ptx_and(b, c->valid,
                            ptx_below(b, ptx_add(b, in_group, down), ptx_int(s->group_outputs)));
        outputs[i] = read_totals(k, staged(k, ptx_add(b, top, down), c->in_tile));
        outputs[i].twin = epilogue_twin(b, k->args, &s->epilogue, places[i], exists[i], s->vector);
    }
    for (int i = 0; i < PASSES / s->cluster; i++)
        ptx_store_if(b, exists[i], places[i],
                     epilogue_finish(b, k->args, &s->epilogue, &outputs[i]));
}

static void write_panels(const struct dense_kernel *k)
{
    ptx_builder *b = k->b;
    const struct dense_spec *s = k->s;
    int64_t across = ceil_div(tile_columns(&s->tile) / s->vector, PANEL_VECTORS);
    ptx_val row = ptx_and(b, ptx_thread_id(b, 0), ptx_int(WARPGROUP - 1)), panel;
    ptx_val lane = split_by(b, &row, PANEL_VECTORS);
    ptx_val rank = ptx_rem(b, k->origin.part, ptx_int(s->cluster));
    row = ptx_mad(b, rank, ptx_int(BLOCK_ROWS / s->cluster), row);
    ptx_for(b, &panel, k->me.index, ptx_int(across * tile_rows(&s->tile) / BLOCK_ROWS),
            ptx_int(s->tile.consumers));
    ptx_val vector = ptx_mad(b, split_by(b, &panel, across), ptx_int(PANEL_VECTORS), lane);
    struct column column = locate_column(k, vector);
    write_column(k, &column, ptx_mad(b, panel, ptx_int(BLOCK_ROWS), row));
    ptx_end_for(b);
}

/* No block may leave while another still reads its sums. Unlike ptx_cluster_barrier, this does not
 * wait for the stores. */
static void leave_cluster(ptx_builder *b)
{
    ptx_require(b, 90, 80);
    ptx_raw(b, "barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;", NULL, 0, NULL, 0);
}

/* The first barrier frees the ring. */
void drain_sums(const struct dense_kernel *k, const ptx_var *sums)
{
    meet_consumers(k);
    stage_sums(k, sums);
    if (k->s->cluster > 1)
        ptx_cluster_barrier(k->b);
    else
        meet_consumers(k);
    write_panels(k);
    if (k->s->cluster > 1)
        leave_cluster(k->b);
}
