/* The time that a kernel of transforms takes, and the blocks that make it least. */
#ifndef PTXGEN_OPS_FFT_COST_H
#define PTXGEN_OPS_FFT_COST_H

#include "ops/fft/tiles.h"

/* Cheap, and below the estimate for any blocks. */
double job_floor_us(const struct conv_problem *p, const struct transform *shape,
                    const struct tile_job *job, const ptx_target *target);

struct fitted {
    struct transform transform;
    double microseconds;
};

/* Gives a shape its channels and threads. */
struct fitted fit_blocks(const struct conv_problem *p, const struct transform *shape,
                         const struct tile_job *job, const ptx_target *target);

#endif
