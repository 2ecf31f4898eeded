/* Borrowing arrays through DLPack. */
#ifndef PTXGEN_ARRAY_H
#define PTXGEN_ARRAY_H

#include "extension.h"

#include <dlpack/dlpack.h>

struct span {
    char *start, *end;
};

/* Reads a DLPack capsule, which stays its owner's, or an object whose type has DLPack's C exchange
 * API. None gives a tensor of all zeros. The tensor is valid while the object is unchanged. */
bool array_read(PyObject *object, DLTensor *tensor);

/* The current stream of an object whose type has the C exchange API. */
bool array_current_stream(PyObject *object, DLDevice device, void **stream);

/* The address of the element at index zero. */
char *array_origin(const DLTensor *tensor);

/* From the lowest byte to past the highest; empty if there are no elements. */
struct span array_span(const DLTensor *tensor);

#endif
