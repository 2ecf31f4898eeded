/* From an operator's requests to loaded plans, one at a time or many together. */
#ifndef PTXGEN_OPS_PLAN_PLANNER_H
#define PTXGEN_OPS_PLAN_PLANNER_H

#include "ops/plan/ranking.h"

/* An operator, as far as planning must know it. A request is its own struct: a validated
 * descriptor, its problem and the target. */
struct operator_def {
    size_t request_size;
    ptx_status (*read)(const ptx_target *target, const void *desc, void *request);
    rank_fn *rank;

    /* The plan of the ranking's best candidate, not yet loaded. */
    ptx_status (*draft)(const void *request, const struct ranking *ranking, ptx_plan **plan);
};

/* With no handle, the plan is only drafted. */
ptx_status plan_one(const struct operator_def *op, void *request, ptx_handle *handle,
                    ptx_plan **plan);

/* The arguments of ptx_conv_plan_many or its namesake, as the caller gave them. */
struct plan_order {
    ptx_handle *handle;
    const void *descs; /* an array of pointers */
    int count;
    const ptx_plan_options *options;
    ptx_plan **plans;
};

ptx_status plan_many(const struct operator_def *op, struct plan_order order);

#endif
