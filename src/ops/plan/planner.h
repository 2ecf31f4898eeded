/* From an operator's requests to loaded plans, one at a time or many together. */
#ifndef PTXGEN_OPS_PLAN_PLANNER_H
#define PTXGEN_OPS_PLAN_PLANNER_H

#include "ops/plan/operator.h"

/* The tuned or estimated choice, not yet loaded. */
ptx_status plan_draft(const struct operator_def *op, const void *request, ptx_handle *handle,
                      ptx_plan **plan);

/* With no handle, the plan is only drafted, and no tuning result applies. */
ptx_status plan_one(const struct operator_def *op, const void *request, ptx_handle *handle,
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

/* ---- For the tuner ---- */

ptx_status order_read(const struct operator_def *op, const struct plan_order *order, int problem,
                      struct any_request *request);

/* Tells the caller that this problem is done. */
ptx_status order_advance(const struct plan_order *order, int problem);

/* Puts the problem's place before the message of a failure. */
ptx_status blame(int problem, ptx_status status);

#endif
