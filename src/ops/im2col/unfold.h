/* A step that writes lines of a matrix out densely, as [line][group][term], with each group's terms
 * padded with zeros to whole 16-byte vectors. */
#ifndef PTXGEN_OPS_IM2COL_UNFOLD_H
#define PTXGEN_OPS_IM2COL_UNFOLD_H

#include "ops/cooperative/matrix.h"

/* `runs` runs of `length` lines, which start `apart` lines apart. */
struct line_range {
    int64_t first, runs, length, apart;
    int64_t advance; /* of `first`, for each repeat of the step */
};

int64_t unfolded_terms(const struct conv_problem *p);

struct step *append_unfold(struct recipe *recipe, const struct conv_problem *p,
                           enum matrix_use source, const struct line_range *range, struct place to);

#endif
