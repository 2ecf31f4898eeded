/* What the library's operators need from the driver layer beyond the public API. */
#ifndef PTXGEN_DRIVER_BUILTIN_H
#define PTXGEN_DRIVER_BUILTIN_H

#include <ptxgen/kernel.h>

/* ptx_kernel_get, in a name space that callers cannot reach. */
ptx_status builtin_kernel_get(ptx_handle *handle, const char *name, ptx_build_fn build,
                              const void *user, ptx_kernel **kernel);

/* Takes a reference, which ptx_handle_destroy gives up. */
void handle_retain(ptx_handle *handle);

/* Prints one line to stderr, if the handle logs. */
void handle_log(const ptx_handle *handle, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
