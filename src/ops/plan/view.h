/* A tensor as planning sees it, and as a kernel does. Every tensor has five axes. */
#ifndef PTXGEN_OPS_PLAN_VIEW_H
#define PTXGEN_OPS_PLAN_VIEW_H

#include "ops/plan/step.h"

/* For a filter, N counts output channels and C the input channels of a group. */
enum axis { AXIS_N, AXIS_C, AXIS_D, AXIS_H, AXIS_W, AXES };

struct view {
    struct place place;
    ptx_type type;
    int rank;      /* spatial axes in use: the last ones. The others have extent 1 and stride 0. */
    int alignment; /* of element zero, in bytes */
    int64_t extent[AXES];
    int64_t stride[AXES];  /* in elements, of either sign */
    int widest_row_access; /* in bytes, if it is held below what the strides allow; else 0 */
};

static inline bool has_axis(int rank, int axis)
{
    return axis <= AXIS_C || axis >= AXES - rank;
}

/* The axes of a dense tensor, from the innermost at level 0 to N. */
static inline int axis_at_level(bool channels_last, int level)
{
    static const int orders[2][AXES] = {{AXIS_W, AXIS_H, AXIS_D, AXIS_C, AXIS_N},
                                        {AXIS_C, AXIS_W, AXIS_H, AXIS_D, AXIS_N}};
    return orders[channels_last][level];
}

/* The same without C. */
static const int pixel_axes[] = {AXIS_W, AXIS_H, AXIS_D, AXIS_N};

/* Sets the strides of a dense tensor. */
void view_make_dense(struct view *view, ptx_layout layout);

/* A dense tensor of rank 1 in the workspace. It has no place yet. */
struct view view_in_workspace(ptx_type type, int64_t images, int64_t channels, int64_t pixels,
                              ptx_layout layout);

int64_t view_elements(const struct view *view);
int64_t view_bytes(const struct view *view);
int64_t view_image_pixels(const struct view *view);
ptx_dims view_spatial_size(const struct view *view);

/* Whether neighbours along an axis are adjacent in memory. */
bool view_is_contiguous(const struct view *view, int axis);

static inline bool view_has_channels_last(const struct view *view)
{
    return view->stride[AXIS_C] == 1 && view->extent[AXIS_C] > 1;
}

/* Leaves out the view's axes of one element, whose strides mean nothing. */
bool view_has_strides_of(const struct view *view, const struct view *other);

/* The most elements, a power of two of at most 16 bytes, that every run along this axis can be
 * cut into as aligned vectors. */
int view_vector(const struct view *view, int axis);

/* If the pixels of axes `first` to W, without C, are evenly spaced, their stride; else 0. */
int64_t view_flat_stride(const struct view *view, int first);

struct progression {
    int64_t first, step, count; /* the step may be negative */
};

static inline struct progression backwards(int64_t extent)
{
    return (struct progression){extent - 1, -1, extent};
}

void view_select(struct view *view, int axis, struct progression taken);

struct view view_swapped(struct view view, int axis, int other);

/* Evenly spaced pixels as one long row, which is better aligned than short ones. */
struct view view_as_one_row(struct view view);

/* Hands a tensor to a step. Its channels, and strides that follow from them, are compiled in;
 * the rest are sizes. Offsets are 32-bit if they fit, for coordinates that stray from the tensor
 * by up to `overhang` along each axis (NULL: not at all). */
void step_tensor(struct step *step, const char *name, const struct view *view, bool is_output,
                 const int64_t overhang[AXES]);

/* The same with nothing left to run time, as suits a filter. */
void step_fixed_tensor(struct step *step, const char *name, const struct view *view,
                       bool is_output);

/* A step_divisor that counts along an axis; a constant for C, and for an axis the rank lacks. */
void step_axis_divisor(struct step *step, const char *name, int rank, int axis, int64_t value);

/* The usual names of the divisors that count tiles. */
extern const char *const tile_counts[AXES];

/* The name of an argument that there is one of for each axis: "<owner>_<what>h", say. */
struct argument_name {
    char text[24];
};
struct argument_name axis_argument(const char *owner, const char *what, int axis);

struct tensor {
    ptx_ptr base;
    ptx_val extent[AXES]; /* u32 */
    ptx_val stride[AXES]; /* s32 or s64 */
};

struct tensor arg_tensor(ptx_builder *b, const struct signature *args, const char *name);

/* `count` elements further along an axis. Counts and coordinates are u32, read as signed. */
ptx_ptr tensor_step(ptx_builder *b, const struct tensor *t, ptx_ptr from, int axis, ptx_val count);
ptx_ptr tensor_at(ptx_builder *b, const struct tensor *t, const ptx_val at[AXES]);

/* The same place, as a count of elements from element zero, in the type of the strides. */
ptx_val tensor_offset(ptx_builder *b, const struct tensor *t, const ptx_val at[AXES]);

/* Whether a coordinate is inside the tensor. */
ptx_val tensor_holds(ptx_builder *b, const struct tensor *t, int axis, ptx_val at);

#endif
