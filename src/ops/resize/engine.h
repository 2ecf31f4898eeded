/* An engine is one way to compute a resize. Its parts are those of a conv_engine. */
#ifndef PTXGEN_OPS_RESIZE_ENGINE_H
#define PTXGEN_OPS_RESIZE_ENGINE_H

#include "ops/plan/choice.h"
#include "ops/resize/problem.h"

struct resize_engine {
    const char *name;
    const char *(*list)(const struct resize_problem *p, struct choices *choices);
    void (*describe)(const void *config, char *text, size_t size);
    void (*append)(const struct resize_problem *p, const void *config, struct recipe *recipe);
};

extern const struct resize_engine resize_strip_engine, resize_gather_engine;

/* What an estimate goes by. All but the first and the last are for one thread. */
struct resize_work {
    double threads;
    double instructions, loads;
    double load_spacing; /* bytes between the addresses of neighbouring threads */
    double waits;        /* for memory, one after the other */
    double bytes;
};

double resize_estimate_us(const struct resize_work *work, const ptx_target *target);

#endif
