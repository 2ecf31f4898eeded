/* Where the parts of a wgmma kernel meet: the shape of a block's tile, the layout of its operands
 * in shared memory, and which thread holds which sum. */
#ifndef PTXGEN_OPS_GEMM_WGMMA_TILE_H
#define PTXGEN_OPS_GEMM_WGMMA_TILE_H

#include "ops/plan/machine.h"

#include <ptxgen/tensor_core.h>

enum {
    WARPGROUP = 4 * WARP,
    BLOCK_ROWS = 64,  /* of one wgmma */
    SLICE_BYTES = 32, /* of the reduction, in one wgmma */
    SWIZZLE_PERIOD = 1024,
    PLANAR_BOX = 64, /* pixels, and channels */
    PLANAR_LINE_BYTES = 128,
    MAX_SUMS = 144, /* in one thread */
};

/* Part of a spec. The consumer warpgroups split the rows and share the columns, or, `abreast`,
 * share the rows and have `columns` each. Rows come in multiples of 64 and columns of 8, so
 * whichever of pixels and channels is put on the columns can be fitted closely to the problem.
 *
 * Both operands are K-major: a pixel or an output channel is a row of `row_bytes`, swizzled at
 * that width. Or, with `planar_columns`, the column operand is MN-major: boxes of 64 pixels, in
 * which each input channel is such a row. A `turned_filter` has such boxes of 64 outputs. */
struct wgmma_tile {
    int32_t consumers, blocks, columns;
    int32_t channels_on_rows, abreast;
    int32_t row_bytes, planar_columns, turned_filter;
};

static inline int tile_rows(const struct wgmma_tile *tile)
{
    return (tile->abreast ? 1 : tile->consumers) * tile->blocks * BLOCK_ROWS;
}

static inline int tile_columns(const struct wgmma_tile *tile)
{
    return (tile->abreast ? tile->consumers : 1) * tile->columns;
}

static inline int tile_pixels(const struct wgmma_tile *tile)
{
    return tile->channels_on_rows ? tile_columns(tile) : tile_rows(tile);
}

static inline int tile_channels(const struct wgmma_tile *tile)
{
    return tile->channels_on_rows ? tile_rows(tile) : tile_columns(tile);
}

static inline int tile_sums(const struct wgmma_tile *tile)
{
    return tile->blocks * tile->columns / 2;
}

/* The consumers, and one warp that loads. */
static inline int wgmma_threads(const struct wgmma_tile *tile)
{
    return tile->consumers * WARPGROUP + WARP;
}

/* Which tile of the output a block is working on. */
struct tile_origin {
    ptx_val pixel, group, channel; /* the channel counts within its group */
};

/* A thread of a consumer warpgroup. Its sums for row block i start at i * columns / 2, in the order
 * of ptx_wgmma. */
struct consumer {
    ptx_val index, warp, lane, is_leader;
    ptx_val first_row, first_column; /* of its warpgroup, in the tile */
    ptx_val row, column;             /* of its first sum, in a block */
};

#endif
