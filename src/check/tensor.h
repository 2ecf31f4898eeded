/* A tensor with any strides, in a guarded buffer on the device.
 *
 * A place is an element's distance, in elements, from the tensor's lowest address. The places that
 * belong to no element are gaps.
 */
#ifndef CHECK_TENSOR_H
#define CHECK_TENSOR_H

#include "check/memory.h"
#include "check/pattern.h"

/* Batch, channel, depth, height and width. A lower rank leaves the outer spatial axes at 1. */
enum { CHECK_AXES = 5, CHECK_WINDOW_BYTES = 8 << 20 };

struct check_shape {
    ptx_type type; /* PTX_NO_TYPE: the operator has no such tensor */
    int rank;      /* spatial axes */
    int alignment; /* of the element at index zero; below 16, it gets no more than this */
    int64_t extent[CHECK_AXES];
    int64_t stride[CHECK_AXES];
};

struct check_tensor {
    struct check_shape shape;
    int64_t origin; /* the place of the element at index zero */
    int64_t span;   /* places, gaps included */
    struct check_buffer buffer;
    const double *values; /* an input's pattern, while its reference is being computed */
};

/* Takes the strides given, in the library's order, or else those of the dense layout. */
void check_shape_set_strides(struct check_shape *shape, const ptx_strides *given, uint32_t layout);

int64_t check_shape_count(const struct check_shape *shape);

/* Allocates the tensor, full of poison. */
ptx_status check_tensor_create(struct check_tensor *tensor, ptx_handle *handle,
                               const struct check_shape *shape, bool guarded);

/* Gives each element the pattern's value at its place. Gaps keep their poison. */
ptx_status check_tensor_fill(struct check_tensor *tensor, const struct check_pattern *pattern);

/* Of every place, gaps included, as the device holds it now. */
ptx_status check_tensor_hash(const struct check_tensor *tensor, uint64_t *hash);

/* The device address of the element at index zero; NULL if there is no tensor. */
char *check_tensor_pointer(const struct check_tensor *tensor);

bool check_tensor_has_gaps(const struct check_tensor *tensor);

/* The length of the window that starts at `first`: as much as the host holds at a time. */
int64_t check_tensor_window(const struct check_tensor *tensor, int64_t first);

/* Visits the runs of adjacent elements within the places from `first` to just before `end`. */
typedef void (*check_run_fn)(void *user, int64_t place, int64_t count);
void check_tensor_visit(const struct check_tensor *tensor, int64_t first, int64_t end,
                        check_run_fn visit, void *user);

/* Writes the coordinates of an output's element, such as "[1, 7, 0, 12]". */
void check_tensor_name_place(const struct check_tensor *tensor, int64_t place, char *text,
                             size_t size);

static inline int64_t check_tensor_place(const struct check_tensor *tensor,
                                         const int64_t at[CHECK_AXES])
{
    int64_t place = tensor->origin;
    for (int axis = 0; axis < CHECK_AXES; axis++)
        place += at[axis] * tensor->shape.stride[axis];
    return place;
}

static inline double check_tensor_value(const struct check_tensor *tensor, int64_t place)
{
    return tensor->values[(uint64_t)place % CHECK_PERIOD];
}

#endif
