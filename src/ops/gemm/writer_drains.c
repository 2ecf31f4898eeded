/* The ways from a chunk, or from registers, to global memory. */
#include "base/util.h"
#include "ops/gemm/writer.h"

/* An output pixel's first channel in the tile's group, and whether the pixel exists. */
struct target {
    struct tensor y;
    ptx_ptr at;
    ptx_val exists;
};

static struct target find_target(const struct writer_state *w, const struct tile_origin *origin,
                                 ptx_val position, ptx_val channel)
{
    ptx_builder *b = w->b;
    struct flat_pixel pixel = locate_pixel(b, w->args, position);
    struct target target = {arg_tensor(b, w->args, "y"), .exists = pixel.in_strip};
    for (int axis = 0; axis < AXES; axis++)
        target.exists = ptx_and(b, target.exists, tensor_holds(b, &target.y, axis, pixel.at[axis]));
    pixel.at[AXIS_C] = ptx_mad(b, origin->group, ptx_int(w->writer->group_outputs), channel);
    target.at = tensor_at(b, &target.y, pixel.at);
    return target;
}

static void wait_for_warpgroup(const struct writer_state *w)
{
    ptx_named_barrier(w->b, ptx_add(w->b, w->me->index, ptx_int(1)), WARPGROUP);
}

static ptx_tma_box box_of_chunk(const struct writer_state *w, const struct chunk *chunk)
{
    ptx_val map = arg_value(w->b, w->args, "y"), group = chunk->origin->group;
    if (w->writer->drain == DRAIN_TMA)
        return (ptx_tma_box){map, 3, .at = {chunk->channel, group, chunk->pixel}};
    struct flat_pixel pixel = locate_pixel(w->b, w->args, chunk->pixel);
    return (ptx_tma_box){map, 4, .at = {pixel.at[AXIS_W], chunk->channel, group, pixel.at[AXIS_N]}};
}

/* The one barrier both publishes this chunk and tells that the other buffer has drained. */
static void drain_by_tma(const struct writer_state *w, const struct chunk *chunk)
{
    ptx_builder *b = w->b;
    ptx_tma_box box = box_of_chunk(w, chunk);
    ptx_async_fence(b);
    finish_writing(w);
    wait_for_warpgroup(w);
    ptx_if(b, w->me->is_leader);
    ptx_tma_store(b, &box, chunk->buffer);
    ptx_bulk_commit(b);
    ptx_end_if(b);
}

void finish_writing(const struct writer_state *w)
{
    if (!drains_by_tma(w->writer))
        return;
    ptx_if(w->b, w->me->is_leader);
    ptx_bulk_wait_read(w->b, 0);
    ptx_end_if(w->b);
}

static ptx_val in_chunk(const struct writer_state *w, ptx_val row, int last_row)
{
    int rows = w->writer->chunk_rows;
    return last_row < rows ? ptx_bool(true) : ptx_lt(w->b, row, ptx_int(rows));
}

static ptx_val load_unit(const struct writer_state *w, const struct chunk *chunk, ptx_val row,
                         ptx_val unit, ptx_val exists)
{
    ptx_type type = w->writer->epilogue.type;
    ptx_ptr from = chunk_at(w, chunk, row, ptx_mul(w->b, unit, ptx_int(16)));
    return ptx_load_or(w->b, exists, ptx_as(from, type), ptx_zero(ptx_vec(type, 8)));
}

static void store_channels(const struct writer_state *w, const struct target *target,
                           ptx_val channel, ptx_val eight)
{
    ptx_builder *b = w->b;
    int vector = w->writer->channel_vector;
    for (int first = 0; first < 8; first += vector) {
        ptx_val lanes[8], exists = has_channel(w, ptx_add(b, channel, ptx_int(first)));
        for (int i = 0; i < vector; i++)
            lanes[i] = ptx_lane(b, eight, first + i);
        ptx_store_if(b, ptx_and(b, target->exists, exists), ptx_at(b, target->at, ptx_int(first)),
                     ptx_pack(b, lanes, vector));
    }
}

/* Eight lanes write the 128 bytes of one pixel. */
static void drain_by_channels(const struct writer_state *w, const struct chunk *chunk)
{
    enum { ROWS_AT_ONCE = WARPGROUP / 8 };
    ptx_builder *b = w->b;
    ptx_val unit = ptx_and(b, w->me->lane, ptx_int(7));
    ptx_val channel = ptx_mad(b, unit, ptx_int(8), chunk->channel);
    ptx_val own = ptx_mad(b, w->me->warp, ptx_int(4), ptx_shr(b, w->me->lane, ptx_int(3)));
    struct target targets[BLOCK_ROWS / ROWS_AT_ONCE];
    ptx_val values[BLOCK_ROWS / ROWS_AT_ONCE];
    int count = 0;
    wait_for_warpgroup(w);
    for (int first = 0; first < w->writer->chunk_rows; first += ROWS_AT_ONCE, count++) {
        ptx_val row = ptx_add(b, own, ptx_int(first)),
                inside = in_chunk(w, row, first + ROWS_AT_ONCE - 1);
        values[count] = load_unit(w, chunk, row, unit, inside);
        targets[count] = find_target(w, chunk->origin, ptx_add(b, chunk->pixel, row), channel);
        targets[count].exists = ptx_and(b, targets[count].exists, inside);
    }
    for (int i = 0; i < count; i++)
        store_channels(w, &targets[i], channel, values[i]);
}

/* A warp reads back the 16 channels that it wrote, so it need not wait for the others. */
static void drain_by_pixels(const struct writer_state *w, const struct chunk *chunk)
{
    ptx_builder *b = w->b;
    int vector = w->writer->pixel_vector;
    ptx_val channel = ptx_mad(b, w->me->warp, ptx_int(16), chunk->channel);
    ptx_warp_barrier(b);
    for (int first = 0; first < w->writer->chunk_rows; first += 32 * vector) {
        ptx_val row = ptx_mad(b, w->me->lane, ptx_int(vector), ptx_int(first));
        ptx_val inside = in_chunk(w, row, first + 32 * vector - 1), units[2][2], pixels[2];
        struct target target =
            find_target(w, chunk->origin, ptx_add(b, chunk->pixel, row), channel);
        for (int i = 0; i < 2 * vector; i++)
            units[i / 2][i % 2] =
                load_unit(w, chunk, ptx_add(b, row, ptx_int(i / 2)),
                          ptx_mad(b, w->me->warp, ptx_int(2), ptx_int(i % 2)), inside);
        for (int c = 0; c < 16; c++) {
            for (int i = 0; i < vector; i++)
                pixels[i] = ptx_lane(b, units[i][c / 8], c % 8);
            ptx_val exists = ptx_and(b, ptx_and(b, target.exists, inside),
                                     has_channel(w, ptx_add(b, channel, ptx_int(c))));
            ptx_store_if(b, exists, tensor_step(b, &target.y, target.at, AXIS_C, ptx_int(c)),
                         ptx_pack(b, pixels, vector));
        }
    }
}

void drain_chunk(const struct writer_state *w, const struct chunk *chunk)
{
    if (drains_by_tma(w->writer))
        drain_by_tma(w, chunk);
    else if (w->writer->drain == DRAIN_CHANNELS)
        drain_by_channels(w, chunk);
    else
        drain_by_pixels(w, chunk);
}

void write_quad(const struct writer_state *w, const struct tile_origin *origin, ptx_val row,
                ptx_val column, const ptx_val sums[4])
{
    ptx_builder *b = w->b;
    bool on_rows = w->tile->channels_on_rows;
    int vector = w->writer->pixel_vector;
    for (int i = 0; i < 4; i += vector) {
        ptx_val down = ptx_add(b, ptx_add(b, row, w->me->row), ptx_int((int64_t)i / 2 * 8));
        ptx_val across = ptx_add(b, ptx_add(b, column, w->me->column), ptx_int(i % 2));
        ptx_val channel = ptx_add(b, origin->channel, on_rows ? down : across), values[2];
        struct target target =
            find_target(w, origin, ptx_add(b, origin->pixel, on_rows ? across : down), channel);
        for (int e = 0; e < vector; e++)
            values[e] = finish_sum(w, origin, channel, sums[i + e]);
        ptx_store_if(b, ptx_and(b, target.exists, has_channel(w, channel)), target.at,
                     epilogue_round(b, &w->writer->epilogue, values, vector));
    }
}
