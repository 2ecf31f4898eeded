/* Choosing how many parts to cut the sum over pixels into. More of them fill the GPU, but each is
 * a whole filter to write and to read back. */
#ifndef PTXGEN_OPS_WGRAD_SHARING_H
#define PTXGEN_OPS_WGRAD_SHARING_H

#include "ops/plan/choice.h"
#include "ops/wgrad/reduce.h"

/* What holds for all of an engine's configs. */
struct sharing {
    const ptx_target *target;
    double memory_us;
    double reduction_us, part_us; /* for the step, and for each part that it adds */
    int64_t most_parts;
    bool scatters; /* a kernel that writes w itself does so across its rows */
};

struct sharing sharing_of(const struct conv_problem *p, struct partial_filters parts,
                          const struct choices *choices);

/* A block owns a slab of the filter, and takes its part's share of the turns. */
struct block_work {
    int64_t slabs, turns;
    int64_t most_turns; /* of one block */
    int resident;
    double busy, alone; /* clocks of a turn: of the SM's units, and of a block that has them all */
    double ends;        /* clocks of the SM to set a block up and to write its slab */
};

/* The best count of parts, and the whole plan's time. No parts if the workspace is too small. */
struct shares {
    int32_t parts;
    double microseconds;
};

struct shares share_out(const struct sharing *sharing, const struct block_work *work);

#endif
