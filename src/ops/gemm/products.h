/* A consumer warpgroup's side of a wgmma kernel: its tiles, and its chain of products. */
#ifndef PTXGEN_OPS_GEMM_PRODUCTS_H
#define PTXGEN_OPS_GEMM_PRODUCTS_H

#include "ops/gemm/ring.h"
#include "ops/gemm/wgmma_tile.h"
#include "ops/plan/step.h"

/* Part of a spec. Tiles that share pixels are neighbours, so that they meet in L2. */
struct tiling {
    struct wgmma_tile tile;
    int32_t groups, channel_tiles; /* in one group */
};

struct tile_origin locate_tile(ptx_builder *b, const struct tiling *tiling, ptx_val index);

/* Opens a ptx_for in which a persistent block takes every gridDim-th of the argument "tiles". */
void for_each_tile(ptx_builder *b, const struct signature *args, const struct tiling *tiling,
                   struct tile_origin *origin);

static inline int64_t tiles_across(const struct tiling *tiling)
{
    return (int64_t)tiling->groups * tiling->channel_tiles;
}

/* Consumers are the block's first warpgroups. The whole warp must get here. */
struct consumer find_consumer(ptx_builder *b, const struct wgmma_tile *tile);

/* With one warp that loads, after the consumers: true in its first thread. */
ptx_val is_producer_thread(ptx_builder *b, const struct wgmma_tile *tile);

/* The two arms of a ptx_if: one thread of that warp, then the consumers. */
void if_producer(ptx_builder *b, const struct wgmma_tile *tile, const struct consumer *me);
void else_consumers(ptx_builder *b);

struct products {
    ptx_builder *b;
    const struct wgmma_tile *tile;
    const struct consumer *me;
    ptx_type math;
    struct ring_cursor cursor;
    ptx_var sums[MAX_SUMS];
    ptx_var held;     /* the slot that the products in flight still read */
    ptx_var has_sums; /* false until the first products of a tile */
};

/* The caller has set the first four fields. */
void products_start(struct products *p, const struct ring *ring);

/* Ends the products that read `slot`. It waits for the products before, and frees their slot. */
void products_commit(struct products *p, const struct ring_slot *slot);

/* Starts the products of two operands, one of them in `slot`, and commits them. */
void products_issue(struct products *p, const struct ring_slot *slot, ptx_ptr rows, ptx_ptr columns,
                    int slices);

/* Waits for the rest. The next products start a new sum. */
void products_drain(struct products *p);

/* A reduction over `inputs` channels runs through its full chunks, then through one that skips the
 * slices that it lacks. Either part may have no chunks. */
struct chunk_run {
    int chunks, slices;
};
struct chunk_run chunk_run_of(const struct wgmma_tile *tile, ptx_type math, int inputs, bool last);

#endif
