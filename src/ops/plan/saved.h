/* Saving a tuned choice, and finding its candidate again. */
#ifndef PTXGEN_OPS_PLAN_SAVED_H
#define PTXGEN_OPS_PLAN_SAVED_H

#include "ops/plan/operator.h"

/* A candidate, and the request that it was ranked for. */
struct saved_choice {
    struct any_request request;
    struct candidate candidate;
};

/* Whether the handle has a result for the problem that the request allows. */
bool saved_find(const struct operator_def *op, const void *request, ptx_handle *handle,
                struct saved_choice *found);

ptx_status saved_record(ptx_handle *handle, const struct profile *profile,
                        const struct candidate *winner, bool is_specialized, double microseconds);

#endif
