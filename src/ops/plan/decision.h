/* Which candidate a plan takes. Finding it is most of the time that drafting takes, and runs none
 * of the caller's code, so any thread may do it. */
#ifndef PTXGEN_OPS_PLAN_DECISION_H
#define PTXGEN_OPS_PLAN_DECISION_H

#include "ops/plan/saved.h"

/* It points into itself, and so cannot be copied. */
struct decision {
    enum { UNDECIDED, BY_ESTIMATE, BY_TUNING } how;
    struct ranking ranking;     /* of one candidate, that in `choice` */
    struct saved_choice choice; /* its request counts only after tuning */
};

/* With no handle, no tuning result applies. A failure leaves it undecided. */
ptx_status decide(const struct operator_def *op, const void *request, ptx_handle *handle,
                  struct decision *decision);

/* The plan, not yet loaded. */
ptx_status decision_draft(const struct operator_def *op, const void *request,
                          const struct decision *decision, ptx_plan **plan);

#endif
