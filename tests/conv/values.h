/* Convolutions of chosen values, NaN and infinity included, whose right outputs a test states. */
#ifndef PTXGEN_TESTS_CONV_VALUES_H
#define PTXGEN_TESTS_CONV_VALUES_H

#include "check/tensor.h"
#include "conv/problems.h"

/* An element's coordinates. In a filter, n is the output channel. */
struct at {
    int64_t n, c, d, h, w;
};

typedef double element_fn(struct at at);

struct values {
    element_fn *x, *w, *y;
};

/* A problem's tensors on the device, between guards of NaN. */
struct operands {
    struct check_tensor x, w, y;
    ptx_buffers buffers;
    struct check_buffer workspace;
};

struct operands operands_create(ptx_handle *handle, const ptx_conv_desc *desc,
                                uint64_t workspace_bytes);
void operands_destroy(struct operands *operands);

void tensor_write(const struct check_tensor *tensor, element_fn *value);

/* Whether each element is the value rounded to its type, or both are NaN. Prints the first that is
 * not. */
bool tensor_equals(const struct check_tensor *tensor, element_fn *value);

/* Engines that transform their operands round even small integers, and are left out. */
void assert_values_every_way(ptx_handle *handle, const ptx_conv_desc *desc, struct values values);

double one(struct at at);

#endif
