/* Winograd's minimal filtering. Along one axis, a tile of outputs is
 *
 *     OUTPUT * ((FILTER * taps) . (INPUT * inputs)),
 *
 * with one product for each interpolation point. Over two axes, each matrix goes on both sides. */
#ifndef PTXGEN_OPS_WINOGRAD_TRANSFORM_H
#define PTXGEN_OPS_WINOGRAD_TRANSFORM_H

#include "ops/conv/problem.h"

enum { FEWEST_POINTS = 4, MOST_POINTS = 8 };

/* Part of a spec. Points are even in number, or 1 along an axis of one tap, as all but H and W are.
 * A tile has as many inputs as points. */
struct winograd_form {
    int32_t taps[AXES], points[AXES];
};

static inline int form_outputs(const struct winograd_form *form, int axis)
{
    return form->points[axis] - form->taps[axis] + 1;
}

static inline int form_points(const struct winograd_form *form)
{
    return form->points[AXIS_H] * form->points[AXIS_W];
}

/* How many times the relative variance of the products' errors shows in a tile's worst output. */
double form_variance_gain(const struct winograd_form *form);

enum transform { FILTER_TRANSFORM, INPUT_TRANSFORM, OUTPUT_TRANSFORM };

/* What a thread holds of one channel, by row and column. */
struct patch {
    ptx_val at[MOST_POINTS][MOST_POINTS];
};

/* In place, in the type of the values. */
void transform_patch(ptx_builder *b, const struct winograd_form *form, enum transform transform,
                     struct patch *patch);

#endif
