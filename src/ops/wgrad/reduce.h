/* The last step of a gradient whose sum over pixels was split: it adds the partial filters in a
 * fixed order, and writes the totals through the epilogue into w. */
#ifndef PTXGEN_OPS_WGRAD_REDUCE_H
#define PTXGEN_OPS_WGRAD_REDUCE_H

#include "ops/conv/problem.h"

/* The producer writes every element of every part. Any strides will do; it is quickest if the
 * parts are contiguous along the same axis as w, in runs that are multiples of 16 bytes. */
struct partial_filters {
    struct view first; /* w's extents, in the type of the sums */
    int64_t count;
    int64_t stride; /* from one part to the next, in elements */
};

/* Dense parts with their axes in the order of w's, or of a layout. They have no place yet. */
struct partial_filters parts_like_result(const struct conv_problem *p, int64_t count);
struct partial_filters parts_in_layout(const struct conv_problem *p, ptx_layout layout,
                                       int64_t count);

/* How many dense parts the workspace has room for. */
int64_t most_parts(const struct conv_problem *p, uint64_t workspace_limit);

/* What the step adds to a plan's time. The producer's stores are not included. */
double reduction_us(const struct conv_problem *p, const struct partial_filters *parts,
                    const ptx_target *target);

/* That time as a straight line, through two parts and `many`. */
struct reduction_line {
    double fixed_us, part_us;
};

struct reduction_line reduction_line(const struct conv_problem *p, struct partial_filters parts,
                                     int many, const ptx_target *target);

/* The gradient of an empty batch. */
void append_zero_gradient(const struct conv_problem *p, struct recipe *recipe);

/* ---- For a kernel that writes one of several parts, or w itself if there is just one ---- */

/* For its spec: parts get no more than their type. */
struct epilogue parts_epilogue(const struct conv_problem *p, const struct partial_filters *parts);

/* Hands the step its output and that epilogue's arguments. Several parts are also reserved, and
 * their reduction is appended. */
void finish_gradient(struct step *step, const struct conv_problem *p, struct partial_filters parts,
                     struct recipe *recipe);

/* The generator's side of that output. `part` is a u32. */
struct tensor arg_gradient(ptx_builder *b, const struct signature *args, ptx_val part);

#endif
