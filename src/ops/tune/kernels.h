/* The tuner's own two kernels, with which no tensor has to cross to the host. */
#ifndef PTXGEN_OPS_TUNE_KERNELS_H
#define PTXGEN_OPS_TUNE_KERNELS_H

#include <ptxgen/handle.h>

struct elements {
    void *data;
    ptx_type type;
    int64_t count;
};

/* Uniform between -1 and 1. */
ptx_status fill_randomly(ptx_handle *handle, struct elements elements, uint32_t seed, void *stream);

struct extremes {
    float error; /* beyond what rounding to the type explains; NaN if only one side has a NaN */
    float size;  /* of the expected elements */
};

/* Raises `extremes`, which is on the device, to those of the elements. */
ptx_status find_extremes(ptx_handle *handle, struct elements got, const void *expected,
                         void *extremes, void *stream);

#endif
