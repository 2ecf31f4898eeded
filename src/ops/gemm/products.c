#include "ops/gemm/products.h"

#include "base/util.h"

struct tile_origin locate_tile(ptx_builder *b, const struct tiling *tiling, ptx_val index)
{
    struct tile_origin origin;
    origin.channel = ptx_mul(b, split_by(b, &index, tiling->channel_tiles),
                             ptx_int(tile_channels(&tiling->tile)));
    origin.group = split_by(b, &index, tiling->groups);
    origin.pixel = ptx_mul(b, index, ptx_int(tile_pixels(&tiling->tile)));
    return origin;
}

void for_each_tile(ptx_builder *b, const struct signature *args, const struct tiling *tiling,
                   struct tile_origin *origin)
{
    ptx_val index;
    ptx_for(b, &index, ptx_block_id(b, 0), arg_value(b, args, "tiles"), ptx_grid_size(b, 0));
    *origin = locate_tile(b, tiling, index);
}

struct consumer find_consumer(ptx_builder *b, const struct wgmma_tile *tile)
{
    ptx_val thread = ptx_thread_id(b, 0), warp = ptx_warp_index(b);
    ptx_val index = ptx_shr(b, warp, ptx_int(2)), lane = ptx_and(b, thread, ptx_int(WARP - 1));
    return (struct consumer){
        .index = index,
        .warp = ptx_and(b, warp, ptx_int(3)),
        .lane = lane,
        .is_leader = ptx_eq(b, ptx_and(b, thread, ptx_int(WARPGROUP - 1)), ptx_int(0)),
        .row = ptx_mad(b, ptx_and(b, warp, ptx_int(3)), ptx_int(16), ptx_shr(b, lane, ptx_int(2))),
        .column = ptx_mul(b, ptx_and(b, lane, ptx_int(3)), ptx_int(2)),
        .first_row = ptx_mul(b, index, ptx_int(tile->abreast ? 0 : tile->blocks * BLOCK_ROWS)),
        .first_column = ptx_mul(b, index, ptx_int(tile->abreast ? tile->columns : 0)),
    };
}

ptx_val is_producer_thread(ptx_builder *b, const struct wgmma_tile *tile)
{
    return ptx_eq(b, ptx_thread_id(b, 0), ptx_int((int64_t)tile->consumers * WARPGROUP));
}

void if_producer(ptx_builder *b, const struct wgmma_tile *tile, const struct consumer *me)
{
    ptx_if(b, ptx_eq(b, me->index, ptx_int(tile->consumers)));
    ptx_section(b, "producer");
    ptx_if(b, ptx_elect(b));
}

void else_consumers(ptx_builder *b)
{
    ptx_end_if(b);
    ptx_else(b);
    ptx_section(b, "consumers");
}

void products_start(struct products *p, const struct ring *ring)
{
    p->cursor = ring_start(p->b, ring);
    p->held = ptx_var_new(p->b, ptx_u32(0));
    p->has_sums = ptx_var_new(p->b, ptx_bool(false));
    for (int i = 0; i < tile_sums(p->tile); i++)
        p->sums[i] = ptx_var_new(p->b, ptx_f32(0));
}

/* The leading offset counts only for an MN-major operand, where it leads to the next box. */
static ptx_val describe(const struct products *p, ptx_ptr operand, ptx_val first_row, bool mn_major)
{
    int row_bytes = p->tile->row_bytes, width = mn_major ? PLANAR_LINE_BYTES : row_bytes;
    ptx_ptr start = ptx_at(p->b, operand, ptx_mul(p->b, first_row, ptx_int(row_bytes)));
    return ptx_wgmma_descriptor(p->b, start, width, PLANAR_BOX * row_bytes, 8 * width);
}

/* A slice of an MN-major operand is 16 lines, and not 32 bytes of each line. */
static int slice_offset(int slice, bool mn_major)
{
    return slice * (mn_major ? 16 * PLANAR_LINE_BYTES : SLICE_BYTES);
}

void products_commit(struct products *p, const struct ring_slot *slot)
{
    ptx_builder *b = p->b;
    ptx_wgmma_commit(b);
    ptx_wgmma_wait(b, 1);
    ring_release(b, p->cursor.ring, ptx_get(b, p->held),
                 ptx_and(b, ptx_get(b, p->has_sums), p->me->is_leader));
    ptx_set(b, p->held, slot->index);
    ptx_set(b, p->has_sums, ptx_bool(true));
}

void products_issue(struct products *p, const struct ring_slot *slot, ptx_ptr rows, ptx_ptr columns,
                    int slices)
{
    ptx_builder *b = p->b;
    const struct wgmma_tile *tile = p->tile;
    bool on_rows = tile->channels_on_rows;
    ptx_wgmma_shape shape = {p->math, tile->columns, on_rows && tile->turned_filter,
                             on_rows ? tile->planar_columns : tile->turned_filter};
    ptx_val left = describe(p, rows, p->me->first_row, shape.transpose_a);
    ptx_val right = describe(p, columns, p->me->first_column, shape.transpose_b);
    ptx_val has_sums = ptx_get(b, p->has_sums);
    ptx_wgmma_fence(b);
    for (int slice = 0; slice < slices; slice++)
        for (int block = 0; block < tile->blocks; block++) {
            int down =
                block * BLOCK_ROWS * tile->row_bytes + slice_offset(slice, shape.transpose_a);
            ptx_wgmma(b, shape, &p->sums[block * tile->columns / 2],
                      ptx_add(b, left, ptx_int(down / 16)),
                      ptx_add(b, right, ptx_int(slice_offset(slice, shape.transpose_b) / 16)),
                      slice ? ptx_bool(true) : has_sums);
        }
    products_commit(p, slot);
}

void products_drain(struct products *p)
{
    ptx_wgmma_wait(p->b, 0);
    ring_release(p->b, p->cursor.ring, ptx_get(p->b, p->held), p->me->is_leader);
    ptx_set(p->b, p->has_sums, ptx_bool(false));
}

struct chunk_run chunk_run_of(const struct wgmma_tile *tile, ptx_type math, int inputs, bool last)
{
    int64_t bytes = (int64_t)inputs * ptx_type_size(math), rest = bytes % tile->row_bytes;
    if (last)
        return (struct chunk_run){rest > 0, (int)ceil_div(rest, SLICE_BYTES)};
    return (struct chunk_run){(int)(bytes / tile->row_bytes), tile->row_bytes / SLICE_BYTES};
}
