/* The phases of a data gradient along one axis.
 *
 * Tap t of output q meets position q * stride + t * dilation of the padded input. So the positions
 * with one remainder modulo the stride are met by taps that lie a fixed step apart, and by no
 * others: they form a phase, whose gradient is a forward convolution of unit stride. Phase t is
 * that of tap t, and its element q is the position q * stride + t * dilation. */
#ifndef PTXGEN_OPS_DGRAD_PHASE_H
#define PTXGEN_OPS_DGRAD_PHASE_H

#include "ops/conv/problem.h"

struct phasing {
    int32_t count;    /* phases that have a tap */
    int32_t step;     /* between the taps of a phase */
    int32_t taps;     /* of phase 0, which has the most */
    int32_t dilation; /* between the outputs that they meet */
};

struct phasing phasing_of(const struct window *window, int axis);
int32_t phase_taps(const struct window *window, int axis, int phase);

/* The products of `count` and of `taps` over the spatial axes. */
int64_t count_phases(const struct window *window);
int64_t most_taps(const struct window *window);

/* The forward problem from d output to d input, with a window of one tap. Its window and filter are
 * the caller's to set. */
struct conv_problem reversed_problem(const struct conv_problem *p);

/* Hands a step what begin_copies reads. */
void step_copies(struct step *step, const struct conv_problem *p);

/* ---- For generators. Positions are s32 if conv_has_modest_axes, and else s64. ---- */

struct phase_place {
    ptx_val phase, element; /* unsigned, and as wide as the position */
    ptx_val is_met;         /* by any tap */
};

struct phase_place locate_in_phase(ptx_builder *b, const struct window *window, int axis,
                                   ptx_val position);

/* An element of the input, and how the input is padded. */
struct padded_element {
    ptx_pad_mode mode;
    const struct window *window;
    const struct tensor *input;
    ptx_val at[AXES];
};

/* A loop over the positions of the padded input that hold a copy of the element. With zeros there
 * is just one, and no loop. */
void begin_copies(ptx_builder *b, const struct signature *args,
                  const struct padded_element *element, ptx_val position[AXES]);
void end_copies(ptx_builder *b, ptx_pad_mode mode);

#endif
