/* The wgmma kernel for f32 in split precision, between its generator and its engines. */
#ifndef PTXGEN_OPS_GEMM_SPLIT_KERNEL_H
#define PTXGEN_OPS_GEMM_SPLIT_KERNEL_H

#include "ops/cooperative/split.h"
#include "ops/gemm/products.h"
#include "ops/gemm/tma_operands.h"
#include "ops/gemm/writer.h"

enum {
    SPLIT_ROW_BYTES = SPLIT_FOLD_TERMS * 4,
    PLANE_SKEW = 8, /* more pixels in a planar box, which put its channels in different banks */
};

/* Pixels are on the rows. */
struct split_spec {
    struct tiling tiling;
    struct ring operand_ring; /* a slot holds the filter, then the pixels */
    struct ring low_ring;     /* the filter's low parts */
    struct tma_operands operands;
    struct writer writer;
    int32_t planar; /* x and y have one row of pixels for each channel and image */
    int32_t steps;
    int32_t burst; /* slices that a consumer holds in registers at once */
};

static inline int split_filter_bytes(const struct split_spec *s)
{
    return s->tiling.tile.columns * SPLIT_ROW_BYTES;
}

static inline int split_box_pixels(const struct split_spec *s)
{
    return tile_rows(&s->tiling.tile) + (s->planar ? PLANE_SKEW : 0);
}

static inline int split_operand_bytes(const struct split_spec *s)
{
    return split_filter_bytes(s) + split_box_pixels(s) * SPLIT_ROW_BYTES;
}

static inline int split_threads(const struct wgmma_tile *tile)
{
    return (tile->consumers + 1) * WARPGROUP;
}

generator_fn generate_split;

#endif
