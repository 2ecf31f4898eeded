/* What a handle holds. Only its reference count and its cache change after it is made. */
#ifndef PTXGEN_DRIVER_HANDLE_H
#define PTXGEN_DRIVER_HANDLE_H

#include "driver/cache.h"
#include "driver/context.h"

#include <stdatomic.h>

struct ptx_handle {
    atomic_long references; /* the creator's, and one for each plan and unreleased kernel */
    struct context context;
    ptx_target target;
    struct cache cache;
    bool log, use_linker;
    char dump_dir[]; /* "": no dumps */
};

#endif
