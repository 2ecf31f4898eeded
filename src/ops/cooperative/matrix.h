/* A tensor in global memory, seen as one matrix for each group.
 *
 * The input's lines are output pixels, and its terms are the (channel, tap) pairs under each. The
 * filter's lines are output channels, with the same terms. The output's lines are pixels, and its
 * terms are channels. An element's address is a part for its line plus a part for its term, and so
 * is the test for padding. A thread works each part out once, and pays two additions an element.
 *
 * The weight gradient sums over pixels, so it takes the input's and the output's matrix transposed.
 */
#ifndef PTXGEN_OPS_COOPERATIVE_MATRIX_H
#define PTXGEN_OPS_COOPERATIVE_MATRIX_H

#include "ops/conv/problem.h"

/* Part of a spec. */
struct matrix_form {
    struct window window;
    int32_t padded[AXES]; /* whether a window can leave the tensor along each axis */
    ptx_pad_mode pad_mode;
    int32_t channels;       /* among the terms */
    int32_t channels_inner; /* terms count channels faster than taps */
    int32_t flat;           /* lines are evenly spaced, along `line_axis` */
    int32_t line_axis;
    int32_t group_axis, group_extent;
    int32_t transposed; /* to a kernel, the lines described here are terms, and the terms lines */
};

struct matrix_view {
    struct matrix_form form;
    struct view view;
    int64_t windows[AXES]; /* along each axis; their product is the number of lines */

    /* How many neighbouring terms, or lines, make an aligned vector that is all padding or none. */
    int term_vector, line_vector;
};

struct matrix_view input_matrix(const struct conv_problem *p);
struct matrix_view filter_matrix(const struct conv_problem *p);
struct matrix_view output_matrix(const struct conv_problem *p);
struct matrix_view transposed_matrix(struct matrix_view m);

static inline int32_t matrix_terms(const struct matrix_form *form)
{
    return (int32_t)(form->channels * window_taps(&form->window));
}

/* The distance, in elements, from most lines to the next. */
static inline int64_t matrix_line_stride(const struct matrix_view *m)
{
    return m->view.stride[m->form.line_axis] * m->form.window.stride[m->form.line_axis];
}

/* NULL if the problem's lines and terms can be counted in 32 bits; else what it would need. */
const char *matrices_need(const struct conv_problem *p);

enum matrix_use { MATRIX_INPUT, MATRIX_FILTER, MATRIX_OUTPUT };

void step_matrix(struct step *step, const char *name, const struct matrix_view *m,
                 enum matrix_use use);

/* ---- For generators ---- */

struct matrix {
    const struct matrix_form *form;
    const struct signature *args;
    const char *name;
    struct tensor tensor; /* from the group's first element */
    ptx_val lines;
    ptx_val first_pixel; /* if transposed, the terms are the pixels from here up to `lines` */
};

/* Of a pixel's window, under a padding mode. */
struct corner {
    ptx_val at[AXES];
};

struct line {
    ptx_ptr start;
    ptx_val bounds;
    ptx_val exists;
    struct corner corner;
};

struct term {
    ptx_val offset;
    ptx_val bounds;
    struct corner corner;
};

struct matrix arg_matrix(ptx_builder *b, const struct signature *args, const char *name,
                         const struct matrix_form *form, ptx_val group);

/* Line `first + more`. One past the last is safe to read where matrix_holds allows. */
struct line matrix_line(ptx_builder *b, const struct matrix *m, ptx_val first, int more);
struct term matrix_term(ptx_builder *b, const struct matrix *m, ptx_val index);

ptx_ptr matrix_at(ptx_builder *b, const struct matrix *m, struct line line, struct term term);

/* False for padding with zeros, and for terms past the last. */
ptx_val matrix_holds(ptx_builder *b, const struct matrix *m, struct line line, struct term term);

/* `count` elements along the vector axis, or zeros. */
ptx_val matrix_load(ptx_builder *b, const struct matrix *m, struct line line, struct term term,
                    int count);

#endif
