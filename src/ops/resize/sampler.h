/* The arithmetic of one axis inside a kernel: where an output lies, which inputs it reads, and
 * with what weights. Both passes and every engine get their weights here, which is what makes the
 * gradient the transpose of the forward pass.
 *
 * Positions are fixed-point numbers with 64 fraction bits, rounded up. After 2^31 steps they are
 * still off by less than one part of the line's denominator, so the floor is exact at any size,
 * and nothing is divided.
 */
#ifndef PTXGEN_OPS_RESIZE_SAMPLER_H
#define PTXGEN_OPS_RESIZE_SAMPLER_H

#include "ops/resize/problem.h"

enum { MAX_FILTER_TAPS = 4 };

/* Hands a step the lines of the axes that the filter resamples. */
void step_samplers(struct step *step, const struct resize_problem *p);

struct sampler {
    ptx_builder *b;
    const struct signature *args;
    const struct filter *filter;
    int axis;
    int taps;       /* at least 1 */
    ptx_val inputs; /* u32: the length of the input */
};

struct sampler arg_sampler(ptx_builder *b, const struct signature *args,
                           const struct filter *filter, int axis, ptx_val inputs);

/* The inputs that one output reads: `first` and those after it, which may be beyond either edge.
 * Antialiasing cuts the footprint to the input instead. */
struct footprint {
    ptx_val first, end; /* s32 */
    ptx_val floor;      /* s32: the output's position, */
    ptx_val fraction;   /* and its rest, in the filter's sum type */
};

struct footprint footprint_of(const struct sampler *s, ptx_val output);

/* The input, a u32, that a point of a footprint stands for. */
ptx_val clamp_to_input(const struct sampler *s, ptx_val point);

/* Without antialiasing: the weight of the point `first + tap`, and the sum of the weights of all
 * the points that stand for an input. */
ptx_val tap_weight(const struct sampler *s, const struct footprint *f, int tap);
ptx_val input_weight(const struct sampler *s, const struct footprint *f, ptx_val input);

/* With antialiasing: a point's weight is its widened weight times the footprint's gain. */
ptx_val widened_weight(const struct sampler *s, const struct footprint *f, ptx_val point);
void find_gain(const struct sampler *s, const struct footprint *f, ptx_val *gain);

struct range {
    ptx_val first, end; /* u32 */
};

/* For the gradient: the outputs, of `outputs` in all, whose footprints hold an input. */
void find_readers(const struct sampler *s, ptx_val input, ptx_val outputs, struct range *readers);

#endif
