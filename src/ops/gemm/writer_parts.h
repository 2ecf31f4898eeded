/* What the writer's files share. */
#ifndef PTXGEN_OPS_GEMM_WRITER_PARTS_H
#define PTXGEN_OPS_GEMM_WRITER_PARTS_H

#include "ops/gemm/writer.h"

/* Whether the tile's columns become a chunk's rows. */
static inline bool is_transposed(const struct writer *writer, const struct wgmma_tile *tile)
{
    return tile->channels_on_rows && writer->drain != DRAIN_PLANES;
}

static inline int chunk_bytes(const struct writer *writer)
{
    return writer->drain == DRAIN_SUMS ? 0 : writer->chunk_rows * writer->chunk_row_bytes;
}

static inline int chunk_width(const struct writer *writer)
{
    return writer->chunk_row_bytes / ptx_type_size(writer->epilogue.type);
}

static inline int chunk_columns(const struct writer *writer, const struct wgmma_tile *tile)
{
    return is_transposed(writer, tile) ? writer->chunk_rows : chunk_width(writer);
}

static inline bool loads_twin_by_tma(const struct writer *writer)
{
    return drains_by_tma(writer) && has_twin(&writer->epilogue);
}

struct chunk {
    const struct tile_origin *origin;
    int first_sum, columns;
    struct corner corner;
    ptx_val pixel, channel; /* of its corner, in the output's group */
    ptx_val turn;
    ptx_ptr buffer;
};

/* Among the buffers of all consumers. */
static inline ptx_val buffer_index(const struct writer_state *w, ptx_val turn)
{
    return ptx_mad(w->b, w->me->index, ptx_int(WRITER_BUFFERS),
                   ptx_and(w->b, turn, ptx_int(WRITER_BUFFERS - 1)));
}

ptx_val overall_channel(const struct writer_state *w, const struct tile_origin *origin,
                        ptx_val channel);
ptx_ptr chunk_at(const struct writer_state *w, const struct chunk *chunk, ptx_val row,
                 ptx_val byte);
ptx_tma_box box_of_chunk(const struct writer_state *w, const struct chunk *chunk, const char *name);
void wait_for_warpgroup(const struct writer_state *w);
void drain_chunk(const struct writer_state *w, const struct chunk *chunk);

void prefetch_twin(const struct writer_state *w, const struct tile_origin *origin);

/* A chunk's twin comes into its buffer either by TMA, once the last store has left, */
void request_twin(const struct writer_state *w, struct chunk chunk);
void await_twin(const struct writer_state *w, const struct chunk *chunk);

/* or through the registers of the threads that will drain it. */
struct held_twin {
    ptx_val vectors[MAX_PASSES][16]; /* by their first channel */
};
void fetch_twin(const struct writer_state *w, struct chunk chunk, struct held_twin *held);
void land_twin(const struct writer_state *w, const struct chunk *chunk,
               const struct held_twin *held);

#endif
