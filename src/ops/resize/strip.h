/* What the strip kernel and its engine agree on. */
#ifndef PTXGEN_OPS_RESIZE_STRIP_H
#define PTXGEN_OPS_RESIZE_STRIP_H

#include "ops/resize/problem.h"

enum { STRIP_MAX_LANES = 8, STRIP_MAX_THREADS = 512, STRIP_LINE_BYTES = 128 };

/* A row is the contiguous run of y along W, with the channels if those are innermost. */
struct strip_spec {
    struct filter filter;
    int32_t pixel;        /* elements of a row that share a column: 1, or all the channels */
    int32_t planes;       /* channels that are not part of a row */
    int32_t lanes;        /* elements of a row that one thread owns */
    int32_t load_lanes;   /* of them, how many are neighbours in x */
    int32_t store_lanes;  /* and how many in y: all, or 1 */
    int32_t staged;       /* the block writes y through shared memory */
    int32_t planes_first; /* neighbouring strips are of neighbouring planes, not bands */
};

/* Besides x, y and the samplers, it takes these sizes:
 *   row         the elements in a row
 *   height      the rows in a band
 *   width       the threads that share a row (a divisor)
 *   bands       the bands in a plane (a divisor)
 *   depth       y's size along D (a divisor)
 *   strips      the bands in all of y
 *   prefetches  1 or 0
 *   batch       if staged, the strips of one block */
generator_fn generate_strip;

#endif
