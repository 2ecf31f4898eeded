/* The configs that an engine offers for a problem, kept in order of estimated time. */
#ifndef PTXGEN_OPS_PLAN_CHOICE_H
#define PTXGEN_OPS_PLAN_CHOICE_H

#include <ptxgen/types.h>

#include <stdbool.h>

enum { MAX_CHOICES = 24, MAX_CONFIG_BYTES = 96 };

struct choice {
    double microseconds;
    _Alignas(
        8) char config[MAX_CONFIG_BYTES]; /* the engine's own struct, without padding; then zeros */
};

struct choices {
    const ptx_target *target;
    bool specialize; /* if not, tiles come from a short ladder, so that many sizes share a kernel */
    uint64_t workspace_limit;
    double to_beat;   /* another engine's estimate, if only a lower one matters; else 0 */
    const void *only; /* if not NULL, a config: only those that share its kernel are wanted */
    struct memo *memo;
    int wanted, count; /* a plan wants only the best */
    struct choice best[MAX_CHOICES];
};

/* Keeps a config if it is new and among the best. Of equal estimates, the earlier stays ahead. */
void offer(struct choices *choices, const void *config, size_t size, double microseconds);

/* Whether a config this fast could be chosen, which can save finishing an estimate. */
bool is_wanted(const struct choices *choices, double microseconds);

/* ---- The machine model behind every estimate ---- */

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
