/* Choosing how to write a tile, and moving its sums into chunks. */
#include "ops/gemm/writer.h"

#include "base/util.h"
#include "ops/gemm/tma_operands.h"

static bool has_aligned_channels(const struct conv_problem *p)
{
    return tma_takes(&p->y) && conv_group_outputs(p) * ptx_type_size(p->y.type) % 16 == 0;
}

bool can_drain_planes(const struct conv_problem *p)
{
    struct view turned = p->y;
    turned.extent[AXIS_C] = p->y.extent[AXIS_W];
    turned.stride[AXIS_C] = p->y.stride[AXIS_W];
    turned.extent[AXIS_W] = p->y.extent[AXIS_C];
    turned.stride[AXIS_W] = p->y.stride[AXIS_C];
    return p->y.rank == 1 && p->y.stride[AXIS_W] == 1 && tma_takes(&turned);
}

static enum drain drain_for(const struct conv_problem *p, const struct wgmma_tile *tile,
                            const struct flat_pixels *flat)
{
    bool halves = ptx_type_size(p->y.type) == 2;
    if (has_aligned_channels(p) && view_flat_stride(&p->y, AXIS_N) > 0 &&
        flat_positions(flat, &p->y) == conv_pixels(p) && flat->strips == 1 &&
        (halves || !tile->channels_on_rows))
        return DRAIN_TMA;
    if (!tile->channels_on_rows)
        return DRAIN_NONE;
    if (can_drain_planes(p) && (flat->pitch | tile->columns) % PLANE_CHUNK == 0)
        return DRAIN_PLANES;
    return !halves ? DRAIN_SUMS : p->y.stride[AXIS_C] == 1 ? DRAIN_CHANNELS : DRAIN_PIXELS;
}

/* A chunk may hang over the tensor's edge, but never into another block's tile. */
static int32_t swizzled_row_bytes(const struct conv_problem *p, const struct wgmma_tile *tile)
{
    int size = ptx_type_size(p->y.type), bytes = tile->columns * size;
    if (tile->channels_on_rows)
        return 128;
    if (tile->columns >= conv_group_outputs(p))
        return bytes > 64 ? 128 : bytes > 32 ? 64 : 32;
    return bytes % 32 ? 0 : (int32_t)min64(lowest_bit(bytes), 128);
}

/* Whether the tile's columns become a chunk's rows. */
static bool is_transposed(const struct writer *writer, const struct wgmma_tile *tile)
{
    return tile->channels_on_rows && writer->drain != DRAIN_PLANES;
}

struct writer writer_of(const struct conv_problem *p, const struct wgmma_tile *tile,
                        const struct flat_pixels *flat, bool whole_rows)
{
    int64_t balanced = round_up(ceil_div(tile->columns, ceil_div(tile->columns, BLOCK_ROWS)), 8);
    bool pairs = view_vector(&p->y, AXIS_W) > 1 && (flat->pitch | flat->strip_width) % 2 == 0;
    struct writer writer = {
        .epilogue = p->epilogue,
        .drain = drain_for(p, tile, flat),
        .chunk_rows = BLOCK_ROWS,
        .swizzle = whole_rows ? 0 : swizzled_row_bytes(p, tile),
        .pixel_vector = pairs && tile->channels_on_rows ? 2 : 1,
        .channel_vector =
            (int32_t)min64(view_vector(&p->y, AXIS_C), lowest_bit(conv_group_outputs(p))),
        .group_outputs = (int32_t)conv_group_outputs(p),
        .ragged = conv_group_outputs(p) % tile_channels(tile) != 0,
    };
    if (is_transposed(&writer, tile))
        writer.chunk_rows = (int32_t)balanced;
    writer.chunk_row_bytes = whole_rows ? tile->columns * ptx_type_size(p->y.type) : writer.swizzle;
    /* Storing many sums one by one keeps too many addresses in registers. */
    bool spills = writer.drain == DRAIN_SUMS && tile_sums(tile) > 64 * writer.pixel_vector;
    if (spills || !writer.chunk_row_bytes || (whole_rows && tile->channels_on_rows))
        writer.drain = DRAIN_NONE;
    return writer;
}

static int chunk_bytes(const struct writer *writer)
{
    return writer->drain == DRAIN_SUMS ? 0 : writer->chunk_rows * writer->chunk_row_bytes;
}

static int chunk_width(const struct writer *writer)
{
    return writer->chunk_row_bytes / ptx_type_size(writer->epilogue.type);
}

int chunk_buffer_bytes(const struct writer *writer, const struct wgmma_tile *tile)
{
    return tile->consumers * WRITER_BUFFERS * chunk_bytes(writer);
}

double writer_clocks(const struct writer *writer, const struct wgmma_tile *tile)
{
    double bytes = tile->blocks * BLOCK_ROWS * tile->columns * ptx_type_size(writer->epilogue.type);
    double rate = drains_by_tma(writer)             ? 48.0
                  : writer->drain == DRAIN_CHANNELS ? 2.7 * writer->channel_vector
                  : writer->pixel_vector > 1        ? 18.0
                                                    : 13.0;
    return 180.0 + bytes * tile->consumers / rate +
           bytes / (double)max64(chunk_bytes(writer), 1024) * 95.0;
}

static ptx_tensor_map_desc pixel_map(const struct conv_problem *p, const struct writer *writer)
{
    ptx_tensor_map_desc map = map_over(p->y.type, 3, writer->swizzle);
    map_axis(&map, 0, writer->group_outputs, 1, chunk_width(writer));
    map_axis(&map, 1, p->groups, writer->group_outputs, 1);
    map_axis(&map, 2, conv_pixels(p), view_flat_stride(&p->y, AXIS_N), writer->chunk_rows);
    return map;
}

static ptx_tensor_map_desc plane_map(const struct conv_problem *p, const struct writer *writer)
{
    const struct view *y = &p->y;
    ptx_tensor_map_desc map = map_over(y->type, 4, writer->swizzle);
    map_axis(&map, 0, y->extent[AXIS_W], 1, chunk_width(writer));
    map_axis(&map, 1, writer->group_outputs, y->stride[AXIS_C], writer->chunk_rows);
    map_axis(&map, 2, p->groups, writer->group_outputs * y->stride[AXIS_C], 1);
    map_axis(&map, 3, y->extent[AXIS_N], y->stride[AXIS_N], 1);
    return map;
}

void step_writer(struct step *step, const struct conv_problem *p, const struct writer *writer)
{
    step_epilogue(step, p);
    if (!drains_by_tma(writer)) {
        step_tensor(step, "y", &p->y, true, (int64_t[AXES]){[AXIS_C] = 256});
        return;
    }
    ptx_tensor_map_desc map = (writer->drain == DRAIN_TMA ? pixel_map : plane_map)(p, writer);
    step_tensor_map(step, "y", &map, p->y.place);
}

/* The swizzle flips the 16-byte unit by the number of the 128-byte line. */
ptx_ptr chunk_at(const struct writer_state *w, const struct chunk *chunk, ptx_val row, ptx_val byte)
{
    ptx_builder *b = w->b;
    ptx_val start = ptx_mul(b, row, ptx_int(w->writer->chunk_row_bytes));
    if (!w->writer->swizzle)
        return ptx_at(b, ptx_at(b, chunk->buffer, start), byte);
    ptx_val flip = ptx_and(b, ptx_shr(b, start, ptx_int(3)), ptx_int(w->writer->swizzle - 16));
    return ptx_at(b, chunk->buffer, ptx_add(b, start, ptx_xor(b, byte, flip)));
}

ptx_val has_channel(const struct writer_state *w, ptx_val channel)
{
    return w->writer->ragged ? ptx_lt(w->b, channel, ptx_int(w->writer->group_outputs))
                             : ptx_bool(true);
}

ptx_val finish_sum(const struct writer_state *w, const struct tile_origin *origin, ptx_val channel,
                   ptx_val sum)
{
    const struct epilogue *epilogue = &w->writer->epilogue;
    ptx_val overall = ptx_mad(w->b, origin->group, ptx_int(w->writer->group_outputs), channel);
    struct channel_terms terms =
        epilogue_channel(w->b, w->args, epilogue, overall, has_channel(w, channel));
    return epilogue_value(w->b, epilogue, &terms, sum);
}

/* Sums 2i and 2i+1 are neighbouring columns of one row, which become one vector of outputs. */
static ptx_val finish_pair(const struct writer_state *w, const struct chunk *chunk, int i)
{
    ptx_builder *b = w->b;
    bool on_rows = w->tile->channels_on_rows;
    ptx_val first = ptx_add(b, chunk->channel, on_rows ? w->me->row : w->me->column), values[2];
    for (int e = 0; e < 2; e++)
        values[e] = finish_sum(w, chunk->origin,
                               ptx_add(b, first, ptx_int(on_rows ? i % 2 * 8 : i / 2 * 8 + e)),
                               ptx_get(b, chunk->sums[2 * i + e]));
    return epilogue_round(b, &w->writer->epilogue, values, 2);
}

/* Pairs 2j and 2j+1 are the upper and lower 8x8 matrix of column group j. */
static void store_matrices(const struct writer_state *w, const struct chunk *chunk,
                           const ptx_val *pairs, int group, int count)
{
    ptx_builder *b = w->b;
    ptx_val lane = w->me->lane, second = count == 4 ? ptx_shr(b, lane, ptx_int(4)) : ptx_u32(0);
    ptx_ptr to;
    if (is_transposed(w->writer, w->tile)) {
        ptx_val pixel = ptx_mad(b, second, ptx_int(8), ptx_and(b, lane, ptx_int(7)));
        ptx_val lower = ptx_and(b, ptx_shl(b, lane, ptx_int(1)), ptx_int(16));
        to = chunk_at(w, chunk, pixel, ptx_mad(b, w->me->warp, ptx_int(32), lower));
        to = ptx_at(b, to, ptx_int((int64_t)group * 8 * w->writer->chunk_row_bytes));
    } else {
        ptx_val pixel = ptx_mad(b, w->me->warp, ptx_int(16), ptx_and(b, lane, ptx_int(15)));
        to = chunk_at(w, chunk, pixel,
                      ptx_mad(b, second, ptx_int(16), ptx_int((int64_t)16 * group)));
    }
    ptx_stmatrix(b, to, ptx_pack(b, pairs, count), is_transposed(w->writer, w->tile));
}

static void store_floats(const struct writer_state *w, const struct chunk *chunk, ptx_val pair,
                         int i)
{
    ptx_builder *b = w->b;
    ptx_val byte = ptx_mad(b, w->me->column, ptx_int(4), ptx_int((int64_t)i / 2 * 32));
    ptx_ptr to = ptx_at(b, chunk_at(w, chunk, w->me->row, byte),
                        ptx_int((int64_t)i % 2 * 8 * w->writer->chunk_row_bytes));
    ptx_store(b, ptx_as(to, PTX_F32), pair);
}

static void fill_chunk(const struct writer_state *w, const struct chunk *chunk, int columns)
{
    ptx_val pairs[MAX_SUMS / 2];
    int count = columns / 4;
    for (int i = 0; i < count; i++)
        pairs[i] = finish_pair(w, chunk, i);
    if (w->writer->epilogue.type == PTX_F32)
        for (int i = 0; i < count; i++)
            store_floats(w, chunk, pairs[i], i);
    else
        for (int i = 0; i < count; i += 4)
            store_matrices(w, chunk, pairs + i, i / 2, (int)min64(count - i, 4));
}

static void take_buffer(const struct writer_state *w, ptx_ptr *buffer)
{
    ptx_builder *b = w->b;
    ptx_val turn = ptx_get(b, w->buffer);
    ptx_val index = ptx_mad(b, w->me->index, ptx_int(WRITER_BUFFERS), turn);
    *buffer = ptx_at(b, shared_bytes(b, w->writer->offset),
                     ptx_mul(b, index, ptx_int(chunk_bytes(w->writer))));
    ptx_set(b, w->buffer, ptx_xor(b, turn, ptx_int(1)));
}

/* Transposed, a last short chunk moves back and writes some outputs twice. */
static void write_block_in_chunks(const struct writer_state *w, const struct tile_origin *origin,
                                  ptx_val row, const ptx_var *sums)
{
    ptx_builder *b = w->b;
    int columns = w->tile->columns;
    bool on_rows = w->tile->channels_on_rows, transposed = is_transposed(w->writer, w->tile);
    int width = transposed ? w->writer->chunk_rows : chunk_width(w->writer);
    for (int done = 0; done < columns; done += width) {
        int first = transposed ? (int)min64(done, columns - width) : done;
        ptx_val column = ptx_add(b, w->me->first_column, ptx_int(first));
        struct chunk chunk = {origin, sums + first / 2};
        chunk.pixel = ptx_add(b, origin->pixel, on_rows ? column : row);
        chunk.channel = ptx_add(b, origin->channel, on_rows ? row : column);
        take_buffer(w, &chunk.buffer);
        fill_chunk(w, &chunk, (int)min64(width, columns - first));
        drain_chunk(w, &chunk);
    }
}

static void write_block_directly(const struct writer_state *w, const struct tile_origin *origin,
                                 ptx_val row, const ptx_var *sums)
{
    for (int column = 0; column < w->tile->columns; column += 8) {
        ptx_val four[4];
        for (int i = 0; i < 4; i++)
            four[i] = ptx_get(w->b, sums[column / 2 + i]);
        write_quad(w, origin, row, ptx_add(w->b, w->me->first_column, ptx_int(column)), four);
    }
}

void write_tile(const struct writer_state *w, const struct tile_origin *origin, const ptx_var *sums)
{
    for (int block = 0; block < w->tile->blocks; block++, sums += w->tile->columns / 2) {
        ptx_val row = ptx_add(w->b, w->me->first_row, ptx_int((int64_t)block * BLOCK_ROWS));
        (w->writer->drain == DRAIN_SUMS ? write_block_directly : write_block_in_chunks)(w, origin,
                                                                                        row, sums);
    }
}
