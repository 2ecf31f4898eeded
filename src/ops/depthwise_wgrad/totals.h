/* How every depthwise weight gradient ends. The blocks that have the same channels deal the pixels
 * among them, each summing one part. A block's threads meet in shared memory, once, to add their
 * sums; the parts are added by a further step, unless there is just one. */
#ifndef PTXGEN_OPS_DEPTHWISE_WGRAD_TOTALS_H
#define PTXGEN_OPS_DEPTHWISE_WGRAD_TOTALS_H

#include "ops/plan/choice.h"
#include "ops/wgrad/reduce.h"

/* ---- For engines ---- */

/* A patch of 8 or 16, or one of 7 or 14 if that wastes no more of the size. */
int32_t fitted_length(int64_t size, int32_t length);

/* What there is to deal. */
struct deal {
    int64_t turns; /* of a block that has the only part */
    int64_t terms; /* that one sum gains in a turn */
    int64_t blocks_in_part;
};

/* The parts that put up to `blocks` on each SM, or as few more as keep the sums short. Gives 0 if
 * the workspace or the grid has no room for those. */
int64_t count_parts(const struct conv_problem *p, const struct choices *choices, struct deal deal,
                    int blocks);

/* What writing and adding the parts costs. */
double parts_us(const struct conv_problem *p, const ptx_target *target, int64_t parts);

/* An overlapped launch puts blocks wherever there is room first, and so can crowd some SMs while
 * others idle. This raises a block's shared memory until no SM can take more than its due. */
int evenly_spread(const ptx_target *target, int64_t blocks, int shared_bytes);

/* ---- For generators ---- */

/* sum + x * dy, or just the sum unless the product `counts`. */
ptx_val add_product(ptx_builder *b, ptx_val sum, ptx_val x, ptx_val dy, ptx_val counts);

/* The sum of `count` cells that lie `apart`, as a balanced tree. */
ptx_val add_cells(ptx_builder *b, ptx_ptr first, int count, int apart);

/* Stores a weight's total for a part, if the filter has that weight. */
void store_total(ptx_builder *b, const struct signature *args, const struct epilogue *epilogue,
                 ptx_val part, const ptx_val at[AXES], ptx_val total);

#endif
