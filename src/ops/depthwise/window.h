/* The register-window depthwise kernel, between its generator and its engine. */
#ifndef PTXGEN_OPS_DEPTHWISE_WINDOW_H
#define PTXGEN_OPS_DEPTHWISE_WINDOW_H

#include "ops/depthwise/lattice.h"

enum {
    WINDOW_THREADS = 128,
    WINDOW_MAX_WEIGHTS = 128, /* in one thread */
    WINDOW_MAX_SUMS = 256,
};

struct window_spec {
    struct window window;
    struct epilogue epilogue;
    struct lattice lattice[AXES];
    ptx_type sum;
    int32_t channels, multiplier, channel_tiles;
    int32_t weight_vector; /* elements in a load of a dense filter; 0 for any other */
    int32_t looped;        /* a thread takes several patches */
};

generator_fn generate_window;

#endif
