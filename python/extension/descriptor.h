/* Filling a descriptor from a dict whose keys are the names of its fields. */
#ifndef PTXGEN_DESCRIPTOR_H
#define PTXGEN_DESCRIPTOR_H

#include "extension.h"

struct descriptor {
    bool is_resize;
    union {
        ptx_conv_desc conv;
        ptx_resize_desc resize;
    };
};

/* The operator is "conv" or "resize". Enumerations are given by name, flags as a tuple. */
bool descriptor_read(const char *operator_name, PyObject *fields, struct descriptor *descriptor);

#endif
