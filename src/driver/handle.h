/* What a handle holds. Only its atomics, its cache, its memo and its tuning results change. */
#ifndef PTXGEN_DRIVER_HANDLE_H
#define PTXGEN_DRIVER_HANDLE_H

#include "base/memo.h"
#include "driver/cache.h"
#include "driver/context.h"
#include "driver/tunings.h"

#include <stdatomic.h>

struct ptx_handle {
    atomic_long references;   /* the creator's, and one for each plan and unreleased kernel */
    atomic_bool is_capturing; /* as far as it knows: its latest launch was captured */
    struct context context;
    ptx_target target;
    struct cache cache;
    struct tunings *tunings;
    struct memo *memo;
    bool log, use_linker;
    char dump_dir[]; /* "": no dumps */
};

#endif
