/* The register-window weight gradient, between its generator and its engine. */
#ifndef PTXGEN_OPS_DEPTHWISE_WGRAD_WINDOW_H
#define PTXGEN_OPS_DEPTHWISE_WGRAD_WINDOW_H

#include "base/util.h"
#include "ops/depthwise/lattice.h"

enum {
    WINDOW_GRADIENT_MAX_SUMS = 128,   /* in one thread */
    WINDOW_GRADIENT_MAX_OUTPUTS = 64, /* pixels of a patch */
};

/* A block is `walkers` rows of `lanes` threads, each with `channels` neighbouring channels. */
struct window_block {
    int32_t channels, lanes, walkers;
    int32_t resident; /* blocks on one SM */
};

struct window_gradient {
    struct window window;
    struct epilogue epilogue;
    struct lattice lattice[AXES];
    struct window_block block;
    ptx_type sum;
    int32_t multiplier, channel_tiles, strict;
};

static inline int window_threads(const struct window_block *block)
{
    return (int)round_up((int64_t)block->lanes * block->walkers, WARP);
}

/* In shared memory, from a thread's sum to its next one. It is odd, to spread over the banks. */
static inline int window_sum_pitch(const struct window_block *block)
{
    return window_threads(block) + 1;
}

generator_fn generate_window_gradient;

#endif
