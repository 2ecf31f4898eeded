/* Choosing a tile, its passes and the blocks that transform it. */
#ifndef PTXGEN_OPS_FFT_SEARCH_H
#define PTXGEN_OPS_FFT_SEARCH_H

#include "ops/fft/tiles.h"
#include "ops/plan/choice.h"

/* What every FFT engine needs of a problem, or NULL if it has that. */
const char *fft_needs(const struct conv_problem *p);

/* The workspace that an FFT engine allows itself. It keeps indices into it within 32 bits. */
int64_t fft_workspace(const struct conv_problem *p, const struct choices *choices);

/* A shape is a transform with only its passes set; fit_blocks adds the rest for each kernel.
 * This visits every shape worth a look that holds the filter and fits shared memory. If there is
 * none, it says what is needed. A config starts with its shape. */
typedef void shape_fn(void *user, const struct transform *shape);
const char *for_each_shape(const struct conv_problem *p, const struct choices *choices,
                           shape_fn *visit, void *user);

/* As even chunks as can be, of at most `most`; 0 if `most` is not positive. */
int32_t even_chunk(int64_t whole, int64_t most);

/* Writes "<height>x<width> tiles, radices <list>", and gives its length. */
int describe_shape(const struct transform *shape, char *text, size_t size);

#endif
