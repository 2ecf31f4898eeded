/* What the library's operators need from the driver layer beyond the public API. */
#ifndef PTXGEN_DRIVER_BUILTIN_H
#define PTXGEN_DRIVER_BUILTIN_H

#include <ptxgen/device.h>
#include <ptxgen/kernel.h>

/* While the driver compiles PTX that it was given directly, no thread can launch or compile. Its
 * linker holds no such lock. */
enum route { ROUTE_DIRECT, ROUTE_LINKER };

/* Where a kernel's PTX comes from, finished text or else a build function, and its way onward. */
struct source {
    const char *name;
    const char *text;
    ptx_build_fn build;
    const void *user;
    enum route route; /* a handle that uses the linker overrides it */
};

/* ptx_kernel_get, in a name space that callers cannot reach. */
ptx_status builtin_kernel_get(ptx_handle *handle, const struct source *source, ptx_kernel **kernel);

/* Calls that ptx_device_time captures, and how often their graph is replayed: at most 9 times. */
struct workload {
    ptx_timed_fn call;
    void *user;
    int calls, replays;
};

ptx_status time_workload(ptx_handle *handle, const struct workload *work, double *microseconds);

/* Where planning may keep what it has worked out for the handle's target. NULL for no handle. */
struct memo *handle_memo(const ptx_handle *handle);

/* Takes a reference, which ptx_handle_destroy gives up. */
void handle_retain(ptx_handle *handle);

/* Prints one line to stderr, if the handle logs. */
void handle_log(const ptx_handle *handle, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
