/* The kernel that makes a data gradient of its phases, which are channels of one tensor. */
#ifndef PTXGEN_OPS_DGRAD_INTERLEAVE_H
#define PTXGEN_OPS_DGRAD_INTERLEAVE_H

#include "ops/conv/problem.h"

enum { MAX_INTERLEAVED = INT32_MAX - 1024 }; /* elements of the result */

/* Within a group, the phases are the outer digit of the channel. Along each axis, the view starts
 * at element `first` of every phase. */
struct merged_phases {
    struct view view;
    int32_t first[AXES];
};

double interleave_us(const struct conv_problem *p, const struct merged_phases *merged,
                     const ptx_target *target);

void append_interleave(const struct conv_problem *p, const struct merged_phases *merged,
                       struct recipe *recipe);

/* The same kernel for only those pixels that lie in no phase, with channels last. */
double gaps_us(const struct conv_problem *p, const ptx_target *target);
void append_gaps(const struct conv_problem *p, struct recipe *recipe);

#endif
