/* A data gradient as one forward convolution for each phase, each writing its own positions of the
 * result. No product is spent on zeros, and every forward engine serves. */
#ifndef PTXGEN_OPS_DGRAD_PHASES_H
#define PTXGEN_OPS_DGRAD_PHASES_H

#include "ops/conv/engine.h"
#include "ops/plan/ranking.h"

/* A candidate is a forward engine's config for the first phase. The others take their best
 * that does not transform, so that the plan is as exact as its algorithm says. */
struct phases {
    const char *needs; /* NULL if the problem can be split so */
    struct conv_problem first;
    uint64_t workspace_limit; /* of one phase */
    double others_us;
};

/* Of `choices`, it reads only what holds for the whole plan. */
struct phases phases_of(const struct conv_problem *p, const struct choices *choices);

/* As an engine's `list`. The estimates are of the whole gradient. */
const char *list_by_phases(const struct phases *phases, const struct conv_engine *engine,
                           struct choices *choices);

void append_phases(const struct conv_problem *p, const struct candidate *first,
                   struct recipe *recipe);

#endif
