/* A resize in the one form that engines see: two views, a filter, and a line for each axis. */
#ifndef PTXGEN_OPS_RESIZE_PROBLEM_H
#define PTXGEN_OPS_RESIZE_PROBLEM_H

#include "ops/plan/view.h"

#include <ptxgen/resize.h>

/* Output o lies at (slope * o + offset) / denominator in the input. For nearest, the rounding
 * rule is part of the offset, so that the input to take is always the floor. */
struct line {
    int64_t slope, offset, denominator;
    float torch_step; /* in / out as PyTorch rounds it */
};

enum index_rule { INDEX_EXACT, INDEX_TORCH, INDEX_TORCH_CENTRED };

/* All that a kernel knows of the filter, but for sizes. Fit for a spec. */
struct filter {
    double cubic_a;
    int32_t taps[AXES]; /* 1, 2 or 4, before antialiasing widens them; 0 for an axis left alone */
    int32_t antialias;
    int32_t index_rule;
    ptx_type sum;
};

struct resize_problem {
    struct view x, y; /* read and written: for the gradient, x has the size of the output */
    struct line line[AXES];
    struct filter filter;
    ptx_resize_mode mode;
    bool gradient;
};

/* Validates a descriptor that sized_read has copied. */
ptx_status resize_lower(const ptx_resize_desc *desc, struct resize_problem *problem);

/* The forward pass's two sides. */
static inline const struct view *resize_input(const struct resize_problem *p)
{
    return p->gradient ? &p->y : &p->x;
}

static inline const struct view *resize_output(const struct resize_problem *p)
{
    return p->gradient ? &p->x : &p->y;
}

/* Inputs from one output to the next. */
static inline double line_step(const struct line *line)
{
    return (double)line->slope / (double)line->denominator;
}

/* By how much antialiasing widens the filter along an axis. */
double resize_widening(const struct resize_problem *p, int axis);

/* Whether sums must be kept in f64, whatever the type. */
bool resize_has_long_sums(const struct resize_problem *p);

/* About how many terms one element of y sums along an axis, and along all. */
double resize_axis_terms(const struct resize_problem *p, int axis);
double resize_terms(const struct resize_problem *p);

double resize_bytes(const struct resize_problem *p);

/* The readable part of a kernel's name: "resize_linear_f16_nhwc_<family>". */
struct resize_name {
    char text[64];
};
struct resize_name resize_name(const struct resize_problem *p, const char *family);

#endif
