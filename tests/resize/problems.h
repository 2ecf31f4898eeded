/* Stating, drawing and checking resizes. */
#ifndef PTXGEN_TESTS_RESIZE_PROBLEMS_H
#define PTXGEN_TESTS_RESIZE_PROBLEMS_H

#include "conv/draw.h"

enum { MAX_RESIZE_CANDIDATES = 64 };

/* The defaults with this mode and these sizes: f32, NCHW, one image of one channel. */
ptx_resize_desc resize_problem(ptx_resize_mode mode, ptx_dims in, ptx_dims out);

/* A small valid problem of any kind, with nothing forced. */
ptx_resize_desc draw_resize(struct dice *dice);

/* The descriptor forced on each of its candidates, the best first. */
struct resize_ways {
    int count;
    ptx_resize_desc at[MAX_RESIZE_CANDIDATES];
};
struct resize_ways resize_ways_of(const ptx_target *target, const ptx_resize_desc *desc);

/* Holds a problem to the float64 reference. */
void assert_resize_is_right(ptx_handle *handle, const ptx_resize_desc *desc);

/* Runs a dense problem on `x`, rounded to its type, and gives y. Both are in the order of memory.
 * The caller frees the result. */
double *resize_values(ptx_handle *handle, const ptx_resize_desc *desc, const double *x);

/* The elements of the forward pass's input and output. */
int64_t count_inputs(const ptx_resize_desc *desc);
int64_t count_outputs(const ptx_resize_desc *desc);

#endif
