#include "ops/gemm/tma_writer.h"

#include "base/util.h"
#include "ops/gemm/ring.h"
#include "ops/gemm/tma_operands.h"

const char *tma_writer_needs(const struct conv_problem *p)
{
    if (!tma_takes(&p->y) || view_flat_stride(&p->y, AXIS_N) <= 0 ||
        conv_group_outputs(p) * ptx_type_size(p->y.type) % 16)
        return "channels last in y, with evenly spaced pixels, and groups of a multiple of 16 "
               "bytes";
    return NULL;
}

/* A chunk may hang over the tensor's edge, but never into another block's tile. */
static int32_t chunk_row_bytes(const struct conv_problem *p, const struct wgmma_tile *tile)
{
    int size = ptx_type_size(p->y.type), bytes = tile->columns * size;
    if (tile->channels_on_rows)
        return size == 2 ? BLOCK_ROWS * size : 0;
    if (tile->columns >= conv_group_outputs(p))
        return bytes > 64 ? 128 : bytes > 32 ? 64 : 32;
    return bytes % 32 ? 0 : (int32_t)min64(bytes & -bytes, 128);
}

struct tma_writer tma_writer_of(const struct conv_problem *p, const struct wgmma_tile *tile,
                                int buffers)
{
    int64_t balanced = round_up(ceil_div(tile->columns, ceil_div(tile->columns, BLOCK_ROWS)), 8);
    return (struct tma_writer){
        .epilogue = p->epilogue,
        .chunk_pixels = tile->channels_on_rows ? (int32_t)balanced : BLOCK_ROWS,
        .chunk_row_bytes = chunk_row_bytes(p, tile),
        .buffers = buffers,
        .group_outputs = (int32_t)conv_group_outputs(p),
    };
}

static int chunk_bytes(const struct tma_writer *writer)
{
    return writer->chunk_pixels * writer->chunk_row_bytes;
}

static int chunk_channels(const struct tma_writer *writer)
{
    return writer->chunk_row_bytes / ptx_type_size(writer->epilogue.type);
}

int tma_writer_bytes(const struct tma_writer *writer, const struct wgmma_tile *tile)
{
    return tile->consumers * writer->buffers * chunk_bytes(writer);
}

void step_tma_writer(struct step *step, const struct conv_problem *p,
                     const struct tma_writer *writer)
{
    ptx_tensor_map_desc map = map_over(p->y.type, 3, writer->chunk_row_bytes);
    map_axis(&map, 0, writer->group_outputs, 1, chunk_channels(writer));
    map_axis(&map, 1, p->groups, writer->group_outputs, 1);
    map_axis(&map, 2, conv_pixels(p), view_flat_stride(&p->y, AXIS_N), writer->chunk_pixels);
    step_tensor_map(step, "y", &map, p->y.place);
    step_epilogue(step, &p->epilogue);
}

/* A chunk being filled. */
struct chunk {
    const struct tile_origin *origin;
    const ptx_var *sums; /* of its row block */
    int first_column;
    ptx_val pixel, channel; /* of its corner */
    ptx_ptr buffer;
};

/* A byte of the chunk: the swizzle flips the 16-byte unit by the number of the 128-byte line. */
static ptx_ptr chunk_at(const struct writer_state *w, const struct chunk *chunk, ptx_val row,
                        ptx_val byte)
{
    ptx_builder *b = w->b;
    int width = w->writer->chunk_row_bytes;
    ptx_val start = ptx_mul(b, row, ptx_int(width));
    ptx_val flip = ptx_and(b, ptx_shr(b, start, ptx_int(3)), ptx_int(width - 16));
    return ptx_at(b, chunk->buffer, ptx_add(b, start, ptx_xor(b, byte, flip)));
}

/* Sums 2i and 2i+1 are neighbouring columns of one row, which become one vector of outputs. */
static ptx_val finish_pair(const struct writer_state *w, const struct chunk *chunk, int i)
{
    ptx_builder *b = w->b;
    const struct epilogue *epilogue = &w->writer->epilogue;
    ptx_val values[2], outputs = ptx_int(w->writer->group_outputs);
    for (int e = 0; e < 2; e++) {
        ptx_val lane = w->me->lane, channel;
        if (w->tile->channels_on_rows)
            channel = ptx_add(b, ptx_mad(b, w->me->warp, ptx_int(16), ptx_shr(b, lane, ptx_int(2))),
                              ptx_int(i % 2 * 8));
        else
            channel = ptx_add(b, ptx_mul(b, ptx_and(b, lane, ptx_int(3)), ptx_int(2)),
                              ptx_int(i / 2 * 8 + e));
        channel = ptx_add(b, chunk->channel, channel);
        struct channel_terms terms = epilogue_channel(
            b, w->args, epilogue, ptx_mad(b, chunk->origin->group, outputs, channel),
            ptx_lt(b, channel, outputs));
        ptx_val sum = ptx_get(b, chunk->sums[chunk->first_column / 2 + 2 * i + e]);
        values[e] = epilogue_value(b, epilogue, &terms, sum);
    }
    return epilogue_round(b, epilogue, values, 2);
}

/* Pairs 2j and 2j+1 are the upper and lower 8x8 matrix of column group j. */
static void store_matrices(const struct writer_state *w, const struct chunk *chunk,
                           const ptx_val *pairs, int group, int count)
{
    ptx_builder *b = w->b;
    ptx_val lane = w->me->lane, second = ptx_shr(b, lane, ptx_int(4));
    ptx_ptr to;
    if (w->tile->channels_on_rows) {
        ptx_val pixel =
            ptx_mad(b, count == 4 ? second : ptx_u32(0), ptx_int(8), ptx_and(b, lane, ptx_int(7)));
        ptx_val lower = ptx_and(b, ptx_shl(b, lane, ptx_int(1)), ptx_int(16));
        to = chunk_at(w, chunk, pixel, ptx_mad(b, w->me->warp, ptx_int(32), lower));
        to = ptx_at(b, to, ptx_int((int64_t)group * 8 * w->writer->chunk_row_bytes));
    } else {
        ptx_val pixel = ptx_mad(b, w->me->warp, ptx_int(16), ptx_and(b, lane, ptx_int(15)));
        to = chunk_at(w, chunk, pixel, ptx_mad(b, second, ptx_int(16), ptx_int(16 * group)));
    }
    ptx_stmatrix(b, to, ptx_pack(b, pairs, count), w->tile->channels_on_rows);
}

static void store_floats(const struct writer_state *w, const struct chunk *chunk, ptx_val pair,
                         int i)
{
    ptx_builder *b = w->b;
    ptx_val lane = w->me->lane;
    ptx_val pixel = ptx_mad(b, w->me->warp, ptx_int(16), ptx_shr(b, lane, ptx_int(2)));
    ptx_val byte = ptx_mad(b, ptx_and(b, lane, ptx_int(3)), ptx_int(8), ptx_int(i / 2 * 32));
    ptx_ptr to =
        ptx_at(b, chunk_at(w, chunk, pixel, byte), ptx_int(i % 2 * 8 * w->writer->chunk_row_bytes));
    ptx_store(b, ptx_as(to, PTX_F32), pair);
}

static void fill_chunk(const struct writer_state *w, const struct chunk *chunk, int columns)
{
    ptx_val pairs[BLOCK_ROWS / 4];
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

/* The one barrier both publishes this chunk and tells that the next buffer has drained. */
static void send_chunk(const struct writer_state *w, const struct chunk *chunk)
{
    ptx_builder *b = w->b;
    ptx_tma_box box = {arg_value(b, w->args, "y"), 3,
                       .at = {chunk->channel, chunk->origin->group, chunk->pixel}};
    ptx_async_fence(b);
    ptx_if(b, w->me->is_leader);
    ptx_bulk_wait_read(b, w->writer->buffers - 2);
    ptx_end_if(b);
    ptx_named_barrier(b, ptx_add(b, w->me->index, ptx_int(1)), WARPGROUP);
    ptx_if(b, w->me->is_leader);
    ptx_tma_store(b, &box, chunk->buffer);
    ptx_bulk_commit(b);
    ptx_end_if(b);
}

static void take_buffer(const struct writer_state *w, ptx_ptr *buffer)
{
    ptx_builder *b = w->b;
    const struct tma_writer *writer = w->writer;
    ptx_val turn = ptx_get(b, w->buffer), next = ptx_add(b, turn, ptx_int(1));
    ptx_val index = ptx_mad(b, w->me->index, ptx_int(writer->buffers), turn);
    *buffer =
        ptx_at(b, shared_bytes(b, writer->offset), ptx_mul(b, index, ptx_int(chunk_bytes(writer))));
    ptx_set(b, w->buffer,
            ptx_select(b, ptx_eq(b, next, ptx_int(writer->buffers)), ptx_int(0), next));
}

/* With pixels on the columns, a last short chunk moves back and writes some outputs twice. */
void write_tile(const struct writer_state *w, const struct tile_origin *origin, const ptx_var *sums)
{
    ptx_builder *b = w->b;
    const struct wgmma_tile *tile = w->tile;
    bool transposed = tile->channels_on_rows;
    int width = transposed ? w->writer->chunk_pixels : chunk_channels(w->writer);
    for (int block = 0; block < tile->blocks; block++, sums += tile->columns / 2) {
        ptx_val row = ptx_mul(b, ptx_mad(b, w->me->index, ptx_int(tile->blocks), ptx_int(block)),
                              ptx_int(BLOCK_ROWS));
        for (int column = 0; column < tile->columns; column += width) {
            int first = transposed ? (int)min64(column, tile->columns - width) : column;
            struct chunk chunk = {origin, sums, first};
            chunk.pixel = ptx_add(b, origin->pixel, transposed ? ptx_int(first) : row);
            chunk.channel = ptx_add(b, origin->channel, transposed ? row : ptx_int(first));
            take_buffer(w, &chunk.buffer);
            fill_chunk(w, &chunk, (int)min64(width, tile->columns - first));
            send_chunk(w, &chunk);
        }
    }
}

void finish_writing(const struct writer_state *w)
{
    ptx_if(w->b, w->me->is_leader);
    ptx_bulk_wait_read(w->b, 0);
    ptx_end_if(w->b);
}
