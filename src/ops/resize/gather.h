/* What the gather kernel and its engine agree on. */
#ifndef PTXGEN_OPS_RESIZE_GATHER_H
#define PTXGEN_OPS_RESIZE_GATHER_H

#include "ops/resize/problem.h"

enum { GATHER_THREADS = 128, GATHER_MAX_CHANNELS = 8, GATHER_MAX_CHUNK = 8 };

struct gather_spec {
    struct filter filter;
    int32_t gradient;
    int32_t channels, bundles; /* of one thread, and how many such there are */
    int32_t ragged;            /* the last bundle has fewer channels */
    int32_t load_lanes, store_lanes;
    int32_t channels_last;
    int32_t chunk; /* columns of the box taken at a time; 0 if the box is a plain footprint */
};

/* Besides x, y and the samplers, it takes "items", the threads' work in all, and y's spatial sizes
 * as divisors under these names. */
extern const char *const gather_divisors[AXES];

generator_fn generate_gather;

#endif
