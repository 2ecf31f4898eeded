/* An operator, as far as the planner and the tuner must know it. */
#ifndef PTXGEN_OPS_PLAN_OPERATOR_H
#define PTXGEN_OPS_PLAN_OPERATOR_H

#include "ops/plan/profile.h"
#include "ops/plan/ranking.h"

/* Room for an operator's own struct: a validated descriptor, its problem and the target. */
struct any_request {
    _Alignas(16) char bytes[4096];
};

/* The same problem, planned in another way. */
struct variation {
    enum purpose {
        FOR_CALLER,
        FOR_TRIAL,   /* without the caller's code, whose buffers the tuner cannot make up */
        FOR_REFEREE, /* likewise, on the plainest engine, whatever the caller has forced */
    } purpose;
    bool specialize;
    const char *engine; /* NULL: as the descriptor has it */
};

struct operator_def {
    ptx_status (*read)(const ptx_target *target, const void *desc, void *request);
    rank_fn *rank;

    /* The plan of the ranking's best candidate, not yet loaded. */
    ptx_status (*draft)(const void *request, const struct ranking *ranking, ptx_plan **plan);

    /* `profile` starts zeroed. */
    void (*profile)(const void *request, struct profile *profile);
    ptx_status (*vary)(const void *request, struct variation variation, void *varied);
};

#endif
