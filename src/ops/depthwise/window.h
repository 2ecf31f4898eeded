/* The register-window depthwise kernel, between its generator and its engine. */
#ifndef PTXGEN_OPS_DEPTHWISE_WINDOW_H
#define PTXGEN_OPS_DEPTHWISE_WINDOW_H

#include "ops/conv/problem.h"

enum {
    WINDOW_THREADS = 128,
    WINDOW_MAX_WEIGHTS = 128, /* in one thread */
    WINDOW_MAX_SUMS = 256,
    WINDOW_MAX_ROW = 40, /* pixels in one row of a patch's input */
};

/* Along one axis, a patch's outputs lie `gap` apart, so that all of them read one lattice of
 * inputs, `dilation` apart. Output o and tap t then meet lattice point o * step + t. */
struct lattice {
    int32_t outputs, gap, step, points;
    int32_t ragged;             /* some patches reach past the output */
    int32_t safe_from, safe_to; /* these points are inside the input for every patch */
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

extern const char *const window_divisors[AXES];

generator_fn generate_window;

#endif
