#include "ops/plan/planner.h"

#include "base/error.h"
#include "base/sized.h"
#include "driver/prefetch.h"
#include "driver/workers.h"
#include "ops/plan/decision.h"
#include "ops/tune/tuner.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static ptx_status finish_draft(const struct operator_def *op, const void *request,
                               ptx_handle *handle, struct decision *decision, ptx_plan **plan)
{
    if (decision->how == UNDECIDED)
        TRY(decide(op, request, handle, decision));
    TRY(decision_draft(op, request, decision, plan));
    const ptx_plan_info *info = &(*plan)->facts.info;
    handle_log(handle, "plan: %s by %s (%s): %s", info->algorithm, info->engine, info->config,
               info->reason);
    return PTX_OK;
}

ptx_status plan_draft(const struct operator_def *op, const void *request, ptx_handle *handle,
                      ptx_plan **plan)
{
    struct decision decision = {UNDECIDED};
    return finish_draft(op, request, handle, &decision, plan);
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

struct agenda {
    const struct operator_def *op;
    const struct plan_order *order;
    struct decision *decisions;
    atomic_llong next;
};

/* A failure closes the agenda, and comes again in draft_each, which can report it. */
static void decide_some(void *user)
{
    struct agenda *agenda = user;
    const struct plan_order *order = agenda->order;
    for (long long i; (i = agenda->next++) < order->count;) {
        struct any_request request;
        if (order_read(agenda->op, order, (int)i, &request) != PTX_OK ||
            decide(agenda->op, &request, order->handle, &agenda->decisions[i]) != PTX_OK)
            agenda->next = order->count;
    }
}

static ptx_status draft_each(const struct agenda *agenda)
{
    const struct plan_order *order = agenda->order;
    for (int i = 0; i < order->count; i++) {
        struct any_request request;
        TRY(blame(i, order_read(agenda->op, order, i, &request)));
        TRY(blame(i, finish_draft(agenda->op, &request, order->handle, &agenda->decisions[i],
                                  &order->plans[i])));
    }
    return PTX_OK;
}

/* All cores decide. The caller's thread alone drafts, as that calls a custom epilogue. */
static ptx_status draft_all(const struct operator_def *op, const struct plan_order *order)
{
    struct agenda agenda = {op, order, calloc((size_t)order->count + 1, sizeof(struct decision))};
    if (!agenda.decisions)
        return FAIL(PTX_ERROR_NO_MEMORY, "out of memory for %d plans", order->count);
    struct workers workers = {decide_some, &agenda};
    workers_start(&workers, order->count - 1);
    decide_some(&agenda);
    workers_join(&workers);
    ptx_status status = draft_each(&agenda);
    free(agenda.decisions);
    return status;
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
    TRY(draft_all(op, order));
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
