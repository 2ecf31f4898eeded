/* A convolution in the one form that engines see. They test strides, never a layout's name. */
#ifndef PTXGEN_OPS_CONV_PROBLEM_H
#define PTXGEN_OPS_CONV_PROBLEM_H

#include "ops/conv/fusion.h"
#include "ops/plan/view.h"

#include <ptxgen/conv.h>

/* Output o and tap t meet input o * stride + t * dilation - pad. Arrays go by axis, and N and C
 * have a window of one tap. High padding is implied by the output's extent. Fit for a spec. */
struct window {
    int32_t taps[AXES], stride[AXES], dilation[AXES], pad[AXES];
};

extern const struct window one_tap_window;

/* x, w and y are the forward convolution's input, filter and output, or their gradients, whichever
 * buffers hold them. A transposed convolution is lowered to the data gradient of a plain one. */
struct conv_problem {
    struct view x, w, y;
    struct window window;
    int64_t groups;
    ptx_type math; /* the type of the factors: x's own, or PTX_TF32 */
    bool strict, batch_invariant;
    struct epilogue epilogue;
    ptx_conv_pass pass; /* for the bias gradient, w is the bias: a filter of one tap and channel */
    ptx_pad_mode pad_mode; /* PTX_PAD_ZEROS if no window reaches the padding */
    bool is_border;        /* of another problem: see borders.h */
    bool is_untransformed; /* a part of a plan that names neither Winograd nor FFT */
    struct fusion fusion;
};

/* The tensor that the pass writes. */
static inline const struct view *conv_result(const struct conv_problem *p)
{
    return p->pass == PTX_CONV_FORWARD ? &p->y : p->pass == PTX_CONV_DATA_GRADIENT ? &p->x : &p->w;
}

/* Narrows a forward problem to some outputs along a spatial axis. The window is the caller's
 * to adjust. */
void conv_take_outputs(struct conv_problem *p, int axis, struct progression outputs);

/* Validates a descriptor that sized_read has copied. */
ptx_status conv_lower(const ptx_conv_desc *desc, struct conv_problem *problem);

/* An unpadded 1x1 layer is one of unit stride on a thinned input, and its planes are long rows. */
struct conv_problem conv_simplified(const struct conv_problem *original);

/* Past this many terms, a sum must be folded into a second accumulator. */
enum { LONGEST_SUM = 16384 };

static inline int64_t window_taps(const struct window *window)
{
    return (int64_t)window->taps[AXIS_D] * window->taps[AXIS_H] * window->taps[AXIS_W];
}

/* The inputs that `outputs` neighbouring outputs reach over. */
static inline int64_t window_span(const struct window *window, int axis, int64_t outputs)
{
    return (outputs - 1) * window->stride[axis] +
           (int64_t)(window->taps[axis] - 1) * window->dilation[axis] + 1;
}

/* Which of `taps`, `dilation` apart, lies `distance` past the first; -1 if none does. */
static inline int tap_lying_at(int distance, int dilation, int taps)
{
    bool is_met = distance >= 0 && distance % dilation == 0 && distance / dilation < taps;
    return is_met ? distance / dilation : -1;
}

static inline ptx_type sum_type(ptx_type math)
{
    return math == PTX_F64 ? PTX_F64 : PTX_F32;
}

/* The problem as one matrix product for each group. */
int64_t conv_pixels(const struct conv_problem *p);
int64_t conv_group_outputs(const struct conv_problem *p);
int64_t conv_terms(const struct conv_problem *p);

double conv_flops(const struct conv_problem *p);
double conv_bytes(const struct conv_problem *p);

/* The same without the input rows that strides skip. */
double conv_bytes_touched(const struct conv_problem *p);

/* The workspace that an engine may take: no more than the tensors themselves, or 64 MiB if that is
 * more, and within the caller's limit. */
int64_t conv_fair_workspace(const struct conv_problem *p, uint64_t limit);

/* Whether any window reaches past either end of the input along an axis. */
bool conv_reaches_padding(const struct conv_problem *p, int axis);

/* Whether each output depends on the input in the same place and on no other, along one axis or
 * along all. */
bool conv_is_one_to_one(const struct conv_problem *p, int axis);
bool conv_maps_pixel_to_pixel(const struct conv_problem *p);

/* Whether every coordinate, padding included, stays far enough below 2^31 for tiles to overhang. */
bool conv_has_modest_axes(const struct conv_problem *p);

/* Hands x, w and y to a step, with the epilogue's arguments. The kernel may address outputs up to
 * `tile` past the end of each axis (NULL: none), and the inputs under them. */
void step_conv_tensors(struct step *step, const struct conv_problem *p, const int32_t tile[AXES]);

/* The same for a weight gradient's inputs, x and y. */
void step_gradient_inputs(struct step *step, const struct conv_problem *p,
                          const int32_t tile[AXES]);

/* The readable part of a kernel's name: "<family>_3x3_f16_nhwc". */
struct conv_name {
    char text[96];
};
struct conv_name conv_name(const struct conv_problem *p, const char *family);

#endif
