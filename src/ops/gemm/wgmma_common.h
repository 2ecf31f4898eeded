/* What the engines on wgmma kernels share: their operands' way into TMA's reach, and their cost. */
#ifndef PTXGEN_OPS_GEMM_WGMMA_COMMON_H
#define PTXGEN_OPS_GEMM_WGMMA_COMMON_H

#include "ops/conv/problem.h"
#include "ops/gemm/products.h"
#include "ops/plan/choice.h"

/* NULL if wgmma can do this problem's arithmetic, else what it needs. */
const char *wgmma_needs(const struct conv_problem *p, const ptx_target *target);

/* A problem whose filter, and perhaps input, is first repacked where TMA cannot take it. */
struct packed_problem {
    struct conv_problem p;
    double microseconds; /* of the repacking */
};

/* False if the copies need more workspace than is allowed, or than the tensors themselves. */
bool pack_operands(const struct conv_problem *p, bool input_too, const struct choices *choices,
                   struct packed_problem *packed);
struct conv_problem append_packing(const struct conv_problem *p, bool input_too,
                                   struct recipe *recipe);

struct tiling tiling_of(const struct conv_problem *p, const struct wgmma_tile *tile);
int64_t count_tiles(const struct tiling *tiling, int64_t positions);

/* The fewest columns, up to the tile's own, with which tiles of pixels fill whole waves. */
int32_t columns_for_waves(const struct conv_problem *p, struct wgmma_tile tile, int64_t positions,
                          int64_t blocks_at_once);

/* Clocks that the tensor cores spend on one tile. */
double multiply_clocks(const struct conv_problem *p, const struct wgmma_tile *tile);

#endif
