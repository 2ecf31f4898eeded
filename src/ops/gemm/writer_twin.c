/* A residual with the output's strides takes the output's way backwards: into the chunk's buffer,
 * where each thread finds it in the very places that its results will go to.
 *
 * TMA loads a chunk as soon as its buffer has drained, two chunks ahead. The other drains ask the
 * tile's share into L2 before the tile is multiplied, and hold the next chunk in registers. */
#include "base/util.h"
#include "ops/gemm/writer_parts.h"

enum { PREFETCH_BYTES = 64 };

static ptx_ptr barrier_of(const struct writer_state *w, ptx_val turn)
{
    ptx_ptr first = ptx_as(
        shared_bytes(w->b, w->writer->offset + w->writer->staged_bytes +
                               term_table_bytes(&w->writer->epilogue, tile_channels(w->tile))),
        PTX_U64);
    return ptx_at(w->b, first, buffer_index(w, turn));
}

void start_writing(const struct writer_state *w)
{
    if (!loads_twin_by_tma(w->writer))
        return;
    ptx_if(w->b, w->me->is_leader);
    ptx_tensor_map_prefetch(w->b, arg_value(w->b, w->args, "twin_map"));
    for (int turn = 0; turn < WRITER_BUFFERS; turn++)
        ptx_mbarrier_init(w->b, barrier_of(w, ptx_u32((uint32_t)turn)), 1);
    ptx_mbarrier_init_fence(w->b);
    ptx_end_if(w->b);
    wait_for_warpgroup(w);
}

void prefetch_twin(const struct writer_state *w, const struct tile_origin *origin)
{
    ptx_builder *b = w->b;
    bool along_channels = w->writer->channels_last;
    int run = along_channels ? tile_channels(w->tile) : tile_pixels(w->tile);
    int runs = along_channels ? tile_pixels(w->tile) : tile_channels(w->tile);
    int step = PREFETCH_BYTES / ptx_type_size(w->writer->epilogue.type);
    ptx_val across;
    ptx_for(b, &across, ptx_thread_id(b, 0), ptx_int(runs * ceil_div(run, step)),
            ptx_int((int64_t)w->tile->consumers * WARPGROUP));
    ptx_val along = ptx_mul(b, split_by(b, &across, ceil_div(run, step)), ptx_int(step));
    ptx_val channel = ptx_add(b, origin->channel, along_channels ? along : across);
    struct target target =
        find_target(w, origin, ptx_add(b, origin->pixel, along_channels ? across : along), channel);
    ptx_if(b, ptx_and(b, target.exists, has_channel(w, channel)));
    ptx_prefetch(b, twin_of(b, w->args, target.at));
    ptx_end_if(b);
    ptx_end_for(b);
}

void request_twin(const struct writer_state *w, struct chunk chunk)
{
    ptx_builder *b = w->b;
    ptx_tma_box box = box_of_chunk(w, &chunk, "twin_map");
    ptx_if(b, w->me->is_leader);
    ptx_bulk_wait_read(b, 0);
    ptx_mbarrier_expect(b, barrier_of(w, chunk.turn), ptx_int(chunk_bytes(w->writer)));
    ptx_tma_load(b, chunk.buffer, &box, barrier_of(w, chunk.turn));
    ptx_end_if(b);
}

void await_twin(const struct writer_state *w, const struct chunk *chunk)
{
    ptx_val round = ptx_div(w->b, chunk->turn, ptx_int(WRITER_BUFFERS));
    ptx_mbarrier_wait(w->b, barrier_of(w, chunk->turn), ptx_and(w->b, round, ptx_int(1)));
}
