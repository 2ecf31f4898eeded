/* Controls of libptxgen_sim, a CPU stand-in for the CUDA driver that executes PTX text.
 *
 * The library also exports the driver entry points that ptxgen uses; PTXGEN_DRIVER=sim selects it.
 * Every function may be called from any thread. The environment is read once, on first use. */
#ifndef PTXGEN_SIM_H
#define PTXGEN_SIM_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PTX_SIM_API __attribute__((visibility("default")))

/* Explains the calling thread's last failed driver call; for a kernel's fault, with its name, line,
 * block and thread. Empty if none has failed. Valid until the thread's next driver call. */
PTX_SIM_API const char *ptx_sim_report(void);

/* Makes the n-th driver call from now, on any thread, do nothing and return the CUresult `error`.
 * n = 1 is the next call and n = 0 cancels. cuGetErrorName is never counted.
 * PTXGEN_SIM_FAIL=n does the same from the start, with CUDA_ERROR_UNKNOWN. */
PTX_SIM_API void ptx_sim_fail_call(uint64_t n, int error);

/* Sets the SM version that the device reports and that contexts made from now on play. The default
 * is PTXGEN_SIM_SM, else 90. While it names no known GPU, calls that need the device fail. */
PTX_SIM_API void ptx_sim_play(int sm);

/* Sets the seed of the order in which warps run. The default is PTXGEN_SIM_SEED, else 0. */
PTX_SIM_API void ptx_sim_seed(uint64_t seed);

typedef enum ptx_sim_counter {
    PTX_SIM_CALLS = 0,       /* driver calls made so far */
    PTX_SIM_ALLOCATIONS = 1, /* live allocations and registered host ranges */
    PTX_SIM_MODULES = 2,     /* loaded modules */
    PTX_SIM_OBJECTS = 3,     /* live contexts, links, streams, events and graphs */
} ptx_sim_counter;

/* Reads a counter. Destroying a context frees nothing made in it, so leaks stay visible. */
PTX_SIM_API uint64_t ptx_sim_count(ptx_sim_counter counter);

#ifdef __cplusplus
}
#endif

#endif
