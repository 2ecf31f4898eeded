#include "ops/plan/decision.h"

#include "base/error.h"
#include "driver/builtin.h"

#include <stdio.h>

ptx_status decide(const struct operator_def *op, const void *request, ptx_handle *handle,
                  struct decision *decision)
{
    decision->how = UNDECIDED;
    decision->ranking = (struct ranking){.best = &decision->choice.candidate, .capacity = 1};
    if (saved_find(op, request, handle, &decision->choice)) {
        decision->ranking.count = 1;
        decision->how = BY_TUNING;
        return PTX_OK;
    }
    decision->ranking.memo = handle_memo(handle);
    TRY(op->rank(request, &decision->ranking));
    decision->how = BY_ESTIMATE;
    return PTX_OK;
}

ptx_status decision_draft(const struct operator_def *op, const void *request,
                          const struct decision *decision, ptx_plan **plan)
{
    if (decision->how == BY_ESTIMATE)
        return op->draft(request, &decision->ranking, plan);
    TRY(op->draft(&decision->choice.request, &decision->ranking, plan));
    snprintf((*plan)->facts.reason, sizeof(*plan)->facts.reason, "the fastest when it was tuned");
    return PTX_OK;
}
