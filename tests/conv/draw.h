/* Seeded random convolutions, from families that between them suit every kind of engine. */
#ifndef PTXGEN_TESTS_CONV_DRAW_H
#define PTXGEN_TESTS_CONV_DRAW_H

#include "conv/problems.h"

/* The integer in an environment variable, if it is set. */
int64_t setting(const char *name, int64_t otherwise);

struct dice {
    uint64_t seed, rolls;
};

/* A sequence of its own for each engine and case, so that a new engine disturbs no other. */
struct dice dice_for(uint64_t seed, const char *engine, int64_t number);

/* From `least` to `most`, both included. */
int64_t roll(struct dice *dice, int64_t least, int64_t most);

/* One of the arguments, none of which may roll: compilers evaluate them in any order. */
#define PICK(dice, ...)                                                                            \
    ((const int64_t[]){__VA_ARGS__})[roll(dice, 0, COUNT_OF(((const int64_t[]){__VA_ARGS__})) - 1)]

/* A valid problem with run-time sizes and nothing forced. Its batch is a multiple of `images`. */
ptx_conv_desc draw_problem(struct dice *dice, int64_t images);

/* The same for any pass. A gradient may also be of a transposed convolution, have a padding mode,
 * or be short of workspace. */
ptx_conv_desc draw_for_pass(struct dice *dice, int64_t images, ptx_conv_pass pass);

/* Adds what the problem's pass allows of a scale, a residual, an activation and a custom epilogue.
 */
void draw_epilogue(struct dice *dice, ptx_conv_desc *d);

#endif
