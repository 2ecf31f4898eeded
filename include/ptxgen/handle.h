/* A handle ties the library to one CUDA context and owns the kernels compiled for it.
 *
 * A handle may be shared between threads, also threads with no current context or another one.
 * Every call leaves the calling thread's context as it found it.
 */
#ifndef PTXGEN_HANDLE_H
#define PTXGEN_HANDLE_H

#include <ptxgen/types.h>

typedef struct ptx_handle ptx_handle;

typedef struct ptx_handle_options {
    uint32_t struct_size;
    int32_t device;       /* use its primary context; -1: the current context, else device 0 */
    int32_t sm;           /* generate code for this SM version, up to the device's; 0: its own */
    int32_t log;          /* 1: log choices and compiles to stderr; 0: do not; -1: $PTXGEN_LOG */
    const char *dump_dir; /* write each kernel's PTX here; NULL: $PTXGEN_DUMP; "": nowhere */
    const char *driver;   /* "cuda" or "sim"; NULL: $PTXGEN_DRIVER, else "cuda" */
    int64_t sim_sm;       /* the GPU that the simulator plays; 0: $PTXGEN_SIM_SM, else 90 */

    /* Plans use the results saved here, and tuning adds to them. The file need not exist yet.
     * NULL: $PTXGEN_TUNING; "": results last only as long as the handle. */
    const char *tuning_file;

    /* How many kernels stay loaded while no plan or caller holds them; default 1024. Past that, the
     * least recently used is unloaded, which waits for the GPU. A kernel that was launched in a
     * graph capture stays for the handle's life. */
    int32_t cache_limit;

    /* 1: compile every kernel through the driver's linker, during which other threads can launch.
     * 0 (default): only those of a call that plans many problems. */
    int32_t use_linker;
} ptx_handle_options;

/* Writes the defaults to the first `size` bytes. */
PTX_API void ptx_handle_options_init(ptx_handle_options *options, size_t size);

static inline ptx_handle_options ptx_handle_defaults(void)
{
    ptx_handle_options options;
    ptx_handle_options_init(&options, sizeof options);
    return options;
}

/* Opens the driver on first use. `options` may be NULL; its strings are copied. A context of
 * the caller's must outlive the handle. */
PTX_API ptx_status ptx_handle_create(const ptx_handle_options *options, ptx_handle **handle);

/* Gives up the caller's reference; plans and kernels hold their own. NULL is ignored. */
PTX_API void ptx_handle_destroy(ptx_handle *handle);

/* The target that this handle plans for. It lives as long as the handle. */
PTX_API const ptx_target *ptx_handle_target(const ptx_handle *handle);

typedef struct ptx_handle_info {
    uint32_t struct_size;
    int32_t driver_version;  /* 1000 * major + 10 * minor of CUDA */
    int32_t device_sm;       /* the device's own SM version, whatever the target's */
    int32_t is_simulator;    /* if so, timings mean nothing */
    const char *device_name; /* lives as long as the handle */
    double memory_bandwidth; /* nominal bytes a second, from the memory clock and bus width */
    uint64_t cache_hits;     /* requests for a kernel that was there or under way */
    uint64_t cache_misses;   /* requests that generated and compiled one */
    uint64_t cache_size;     /* kernels loaded now */
} ptx_handle_info;

/* Fills in the first `size` bytes. */
PTX_API ptx_status ptx_handle_get_info(ptx_handle *handle, ptx_handle_info *info, size_t size);

#endif
