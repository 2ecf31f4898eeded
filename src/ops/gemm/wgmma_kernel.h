/* The warp-specialised matrix kernel, between its generator and its engines. */
#ifndef PTXGEN_OPS_GEMM_WGMMA_KERNEL_H
#define PTXGEN_OPS_GEMM_WGMMA_KERNEL_H

#include "ops/gemm/filter_ring.h"
#include "ops/gemm/tma_operands.h"
#include "ops/gemm/writer.h"

struct wgmma_spec {
    struct tiling tiling;
    struct ring ring;          /* a slot holds pixels, then the filter unless that is kept */
    struct filter_ring filter; /* it has slots only if it is */
    struct tma_operands operands;
    struct writer writer;
    ptx_type math;
    int32_t resident; /* blocks on one SM */
    int32_t splits;   /* blocks, in one cluster, that share a tile's steps */
    int32_t folds;    /* the sums are long, and need a second accumulator */
};

generator_fn generate_wgmma;

#endif
