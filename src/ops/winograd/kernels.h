/* The three transforms as steps. Between them lies a grouped 1x1 convolution, with the groups
 * repeated for each point, and one pixel for each tile. */
#ifndef PTXGEN_OPS_WINOGRAD_KERNELS_H
#define PTXGEN_OPS_WINOGRAD_KERNELS_H

#include "base/util.h"
#include "ops/winograd/transform.h"

static inline int64_t tiles_along(const struct conv_problem *p, const struct winograd_form *form,
                                  int axis)
{
    return axis == AXIS_C ? 1 : ceil_div(p->y.extent[axis], form_outputs(form, axis));
}

/* How many neighbours in an image's row a thread moves at once. */
static inline int row_vector(const struct winograd_form *form, const struct view *image)
{
    return (int)lowest_bit(view_vector(image, AXIS_W) | form_outputs(form, AXIS_W));
}

/* Each takes its tensor of the 1x1 problem. That has room for a chunk of the tiles, and each repeat
 * of a step moves on to the next chunk. */
void append_filter_transform(struct recipe *recipe, const struct conv_problem *p,
                             const struct winograd_form *form, const struct view *transformed);
struct step *append_input_transform(struct recipe *recipe, const struct conv_problem *p,
                                    const struct winograd_form *form,
                                    const struct view *transformed);
void append_output_transform(struct recipe *recipe, const struct conv_problem *p,
                             const struct winograd_form *form, const struct view *transformed);

#endif
