/* A ring that holds the filter alone, a step of the reduction in each slot.
 *
 * A small filter is kept there for good. That saves more than its bytes: when every SM asks for the
 * same few lines again and again, the slices of L2 that hold them become the bottleneck.
 */
#ifndef PTXGEN_OPS_GEMM_FILTER_RING_H
#define PTXGEN_OPS_GEMM_FILTER_RING_H

#include "ops/gemm/products.h"
#include "ops/gemm/tma_operands.h"

/* Part of a spec. */
struct filter_ring {
    struct ring ring;
    int32_t steps, chunk_inputs, group_outputs;
    int32_t turned_rank; /* 0 unless the filter is turned */
};

/* With no slots and no place yet. */
struct filter_ring filter_ring_of(const struct conv_problem *p, const struct wgmma_tile *tile);

/* A block can keep its filter if all its tiles have the same channels. This is the largest grid of
 * at most `blocks` for which that holds; 0 if that would leave many SMs idle. */
int64_t grid_for_kept_filter(const struct tiling *tiling, int64_t blocks);

/* A step of the filter, from an output on that counts through all groups. */
struct filter_piece {
    ptx_val output;
    struct reduction_step step;
};

/* One thread loads a piece to a slot, whose barrier already expects it. */
void load_filter_piece(ptx_builder *b, const struct signature *args,
                       const struct filter_ring *filter, const struct window *window,
                       struct filter_piece piece, const struct ring_slot *slot);

/* One thread loads the filter for one tile. */
void load_filter(ptx_builder *b, const struct signature *args, const struct filter_ring *filter,
                 const struct window *window, const struct ring_cursor *cursor,
                 const struct tile_origin *origin);

#endif
