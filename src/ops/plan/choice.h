/* The configs that an engine offers for a problem, kept in order of estimated time. */
#ifndef PTXGEN_OPS_PLAN_CHOICE_H
#define PTXGEN_OPS_PLAN_CHOICE_H

#include "ops/plan/machine.h"

enum { MAX_CHOICES = 24, MAX_CONFIG_BYTES = 96 };

struct choice {
    double microseconds;
    _Alignas(8) char config[MAX_CONFIG_BYTES]; /* the engine's struct, unpadded; then zeros */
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

#endif
