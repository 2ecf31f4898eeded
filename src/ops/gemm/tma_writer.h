/* Writes a warpgroup's sums to a channels-last tensor.
 *
 * They go through shared memory in chunks, each a swizzled box of pixels by channels that one TMA
 * store then writes, clipped at the tensor's edges. The chunks take turns in a few buffers, so the
 * warpgroup fills one while the others drain, and moves on to its next tile without waiting.
 */
#ifndef PTXGEN_OPS_GEMM_TMA_WRITER_H
#define PTXGEN_OPS_GEMM_TMA_WRITER_H

#include "ops/conv/problem.h"
#include "ops/gemm/wgmma_tile.h"

/* Part of a spec. */
struct tma_writer {
    struct epilogue epilogue;
    int32_t chunk_pixels, chunk_row_bytes;
    int32_t buffers; /* for each consumer */
    int32_t offset;  /* in dynamic shared memory */
    int32_t group_outputs;
};

/* NULL if TMA can write the problem's output, else what it needs. */
const char *tma_writer_needs(const struct conv_problem *p);

/* Its chunk_row_bytes is 0 if this tile cannot be written. */
struct tma_writer tma_writer_of(const struct conv_problem *p, const struct wgmma_tile *tile,
                                int buffers);
int tma_writer_bytes(const struct tma_writer *writer, const struct wgmma_tile *tile);
void step_tma_writer(struct step *step, const struct conv_problem *p,
                     const struct tma_writer *writer);

/* A consumer's state while it generates. */
struct writer_state {
    ptx_builder *b;
    const struct signature *args;
    const struct tma_writer *writer;
    const struct wgmma_tile *tile;
    const struct consumer *me;
    ptx_var buffer; /* starts at 0 */
};

void write_tile(const struct writer_state *w, const struct tile_origin *origin,
                const ptx_var *sums);

/* Shared memory must outlive the stores that read it. */
void finish_writing(const struct writer_state *w);

#endif
