/* The GPU as engines see it: the sizes that all have in common, and the model behind estimates. */
#ifndef PTXGEN_OPS_PLAN_MACHINE_H
#define PTXGEN_OPS_PLAN_MACHINE_H

#include <ptxgen/types.h>

#include <stdbool.h>

enum {
    WARP = 32,
    SCHEDULERS = 4,    /* of an SM, each with a quarter of its warps and registers */
    VECTOR_BYTES = 16, /* the widest access of one thread */
    SECTOR_BYTES = 32, /* the least that moves between the caches and memory */
    LINE_BYTES = 128,  /* of a cache */
    BANKS = 32,        /* of shared memory, a word each */
    BANK_ROW_BYTES = 4 * BANKS,
};

#define CLOCKS_PER_US 1750.0
#define LAUNCH_US     1.5

/* The time to move this many bytes to or from device memory. */
double memory_us(const ptx_target *target, double bytes);

/* Whether the GPU is one of those with fast f64 and the larger tensor cores. */
static inline bool is_server_gpu(int sm)
{
    return sm == 70 || sm == 80 || sm == 90 || sm == 100;
}

/* Fused multiply-adds of one SM in a clock, for sums of this type. */
double fma_rate(int sm, ptx_type sum);

/* Whether those take longer over `flops` than memory does over `bytes`. */
bool is_compute_bound(const ptx_target *target, ptx_type sum, double flops, double bytes);

/* How many blocks one SM holds at once; 0 if none fits. */
int resident_blocks(const ptx_target *target, int threads, int registers, int shared_bytes);

/* Two activities that mostly overlap: a little more than the longer one. */
double overlapped(double a, double b);

#endif
