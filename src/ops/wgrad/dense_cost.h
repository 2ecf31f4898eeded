/* The time of the weight gradient on wgmma, in two stages: what follows from the tile, and what
 * follows from the split of the pixels. */
#ifndef PTXGEN_OPS_WGRAD_DENSE_COST_H
#define PTXGEN_OPS_WGRAD_DENSE_COST_H

#include "ops/wgrad/dense.h"

/* What all the configs of a feed have in common. */
struct dense_work {
    const struct conv_problem *p;
    const ptx_target *target;
    double memory_us, packing_us;
    double reduction_us, us_per_part; /* the reduction's fixed part, and the rest */
    double filter_elements;
    bool scatters; /* the result cannot be written in vectors */
};

struct dense_work dense_work_of(const struct conv_problem *p, const ptx_target *target,
                                double packing_us);

struct tile_cost {
    int64_t tiles, steps;
    double alone, clustered; /* clocks for a step */
    double least_us;         /* however the pixels are split */
};

struct tile_cost tile_cost_of(const struct dense_work *work, const struct dense_spec *s);

/* The blocks that the GPU runs at once. */
int64_t blocks_at_once(const ptx_target *target, const struct dense_spec *s);

/* With `copies` clusters for each tile, each of which writes a partial filter. */
double dense_us(const struct dense_work *work, const struct dense_spec *s,
                const struct tile_cost *cost, int64_t copies);

#endif
