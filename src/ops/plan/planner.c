#include "ops/plan/planner.h"

#include "base/error.h"
#include "base/sized.h"
#include "driver/prefetch.h"
#include "ops/plan/saved.h"
#include "ops/tune/tuner.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ptx_status draft_estimated(const struct operator_def *op, const void *request,
                                  struct memo *memo, ptx_plan **plan)
{
    struct candidate best;
    struct ranking ranking = {.best = &best, .capacity = 1, .memo = memo};
    TRY(op->rank(request, &ranking));
    return op->draft(request, &ranking, plan);
}

static ptx_status draft_saved(const struct operator_def *op, struct saved_choice *saved,
                              ptx_plan **plan)
{
    struct ranking alone = {.best = &saved->candidate, .capacity = 1, .count = 1};
    TRY(op->draft(&saved->request, &alone, plan));
    snprintf((*plan)->facts.reason, sizeof(*plan)->facts.reason, "the fastest when it was tuned");
    return PTX_OK;
}

ptx_status plan_draft(const struct operator_def *op, const void *request, ptx_handle *handle,
                      ptx_plan **plan)
{
    struct saved_choice saved;
    TRY(saved_find(op, request, handle, &saved)
            ? draft_saved(op, &saved, plan)
            : draft_estimated(op, request, handle_memo(handle), plan));
    const ptx_plan_info *info = &(*plan)->facts.info;
    handle_log(handle, "plan: %s by %s (%s): %s", info->algorithm, info->engine, info->config,
               info->reason);
    return PTX_OK;
}

ptx_status plan_one(const struct operator_def *op, const void *request, ptx_handle *handle,
                    ptx_plan **plan)
{
    TRY(plan_draft(op, request, handle, plan));
    ptx_status status = handle ? plan_load(*plan, handle, ROUTE_DIRECT) : PTX_OK;
    if (status != PTX_OK)
        plans_destroy(plan, 1);
    return status;
}

/* ---- Many problems ---- */

void ptx_plan_options_init(ptx_plan_options *options, size_t size)
{
    sized_write(options, size, &(ptx_plan_options){0}, sizeof(ptx_plan_options));
}

ptx_status blame(int problem, ptx_status status)
{
    return status == PTX_OK ? PTX_OK : FAIL(status, "problem %d: %s", problem, ptx_last_error());
}

ptx_status order_read(const struct operator_def *op, const struct plan_order *order, int problem,
                      struct any_request *request)
{
    const void *desc;
    memcpy(&desc, (const char *)order->descs + (size_t)problem * sizeof desc, sizeof desc);
    return op->read(ptx_handle_target(order->handle), desc, request);
}

ptx_status order_advance(const struct plan_order *order, int problem)
{
    const ptx_plan_options *options = order->options;
    ptx_status status =
        options->progress ? options->progress(options->user, problem + 1, order->count) : PTX_OK;
    return status == PTX_OK
               ? PTX_OK
               : FAIL(status, "problem %d: the progress callback ended the call", problem);
}

static ptx_status load_each(const struct plan_order *order)
{
    for (int i = 0; i < order->count; i++) {
        TRY(blame(i, plan_load(order->plans[i], order->handle, ROUTE_LINKER)));
        if (!order->options->tune)
            TRY(order_advance(order, i));
    }
    return PTX_OK;
}

static ptx_status plan_all(const struct operator_def *op, const struct plan_order *order)
{
    if (order->options->tune)
        TRY(tune_all(op, order));
    for (int i = 0; i < order->count; i++) {
        struct any_request request;
        TRY(blame(i, order_read(op, order, i, &request)));
        TRY(blame(i, plan_draft(op, &request, order->handle, &order->plans[i])));
    }
    struct prefetch *prefetch = plans_prefetch(order->plans, order->count, order->handle);
    ptx_status status = load_each(order);
    prefetch_end(prefetch);
    return status;
}

static ptx_status check_order(const struct plan_order *order, ptx_plan_options *options)
{
    if (!order->handle || (order->count > 0 && !order->descs))
        return FAIL(PTX_ERROR_INVALID, "%s is a null pointer", order->handle ? "descs" : "handle");
    if (order->count < 0)
        return FAIL(PTX_ERROR_INVALID, "count is %d; it must be 0 or more", order->count);
    if (order->options)
        TRY(sized_read(options, sizeof *options, order->options, "ptx_plan_options"));
    if (options->tune > PTX_TUNE_ALL)
        return FAIL(PTX_ERROR_INVALID, "tune is %u, which is not a ptx_tune", options->tune);
    return PTX_OK;
}

ptx_status plan_many(const struct operator_def *op, struct plan_order order)
{
    for (int i = 0; order.plans && i < order.count; i++)
        order.plans[i] = NULL;
    ptx_plan_options options = ptx_plan_defaults();
    TRY(check_order(&order, &options));
    order.options = &options;
    ptx_plan **unwanted = NULL;
    if (!order.plans &&
        !(order.plans = unwanted = calloc((size_t)order.count + 1, sizeof(ptx_plan *))))
        return FAIL(PTX_ERROR_NO_MEMORY, "out of memory for %d plans", order.count);
    ptx_status status = plan_all(op, &order);
    if (unwanted || status != PTX_OK)
        plans_destroy(order.plans, order.count);
    free(unwanted);
    return status;
}
