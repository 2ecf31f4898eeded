/* The warp-specialised matrix kernel, between its generator and its engines. */
#ifndef PTXGEN_OPS_GEMM_WGMMA_KERNEL_H
#define PTXGEN_OPS_GEMM_WGMMA_KERNEL_H

#include "ops/gemm/ring.h"
#include "ops/gemm/tma_operands.h"
#include "ops/gemm/tma_writer.h"

struct wgmma_spec {
    struct wgmma_tile tile;
    struct ring ring; /* a slot holds the row operand, then the column operand */
    struct tma_operands operands;
    struct tma_writer writer;
    ptx_type math;
    int32_t groups, channel_tiles; /* in one group */
    int32_t resident;              /* blocks on one SM */
    int32_t folds;                 /* the sums are long, and need a second accumulator */
};

static inline int wgmma_threads(const struct wgmma_tile *tile)
{
    return tile->consumers * WARPGROUP + 32;
}

generator_fn generate_wgmma;

#endif
