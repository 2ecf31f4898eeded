/* The convolution API: from a descriptor to the best engine's steps. */
#include "base/error.h"
#include "base/sized.h"
#include "base/util.h"
#include "ops/conv/profile.h"
#include "ops/conv/selection.h"
#include "ops/plan/planner.h"
#include "ops/wgrad/reduce.h"

#include <stdlib.h>

static void state_facts(const struct conv_request *request, const struct ranking *ranking,
                        struct plan_facts *facts)
{
    const struct conv_problem *p = &request->problem;
    const struct epilogue *e = &p->epilogue;
    int term_size = ptx_type_size(e->terms_type);
    *facts = (struct plan_facts){
        .info = {.flops = conv_flops(p),
                 .least_bytes = conv_bytes(p),
                 .gemm_m = conv_pixels(p),
                 .gemm_n = conv_group_outputs(p),
                 .gemm_k = conv_terms(p)},
        .alignment = {[ROLE_BIAS] = e->has_bias ? term_size : 0,
                      [ROLE_SCALE] = e->has_scale ? term_size : 0,
                      [ROLE_RESIDUAL] = e->residual ? p->fusion.residual.alignment : 0},
        .residual_differs = e->residual == RESIDUAL_STRIDED,
    };
    const struct view *views[] = {&p->x, &p->w, &p->y};
    for (int i = 0; i < 3; i++)
        if (view_elements(views[i]) && views[i]->alignment)
            facts->alignment[views[i]->place.role] = views[i]->alignment;
    facts->is_compute_bound = is_compute_bound(&request->target, sum_type(p->math),
                                               facts->info.flops, facts->info.least_bytes);
    ranking_state_facts(ranking, facts);
}

static ptx_status read_request(const ptx_target *target, const void *desc, void *request)
{
    return conv_read_request(conv_engines, target, desc, request);
}

static ptx_status draft(const void *any_request, const struct ranking *ranking, ptx_plan **plan)
{
    const struct conv_request *request = any_request;
    struct recipe recipe = {.target = request->target,
                            .memo = ranking->memo,
                            .workspace_limit = request->desc.workspace_limit,
                            .specialize = request->desc.flags & PTX_CONV_SPECIALIZE};
    const struct conv_problem *p = &request->problem;
    if (view_elements(&p->y))
        conv_append_candidate(ranking->best, p, &recipe);
    else if (conv_result(p) == &p->w)
        append_zero_gradient(p, &recipe);
    struct plan_facts facts;
    state_facts(request, ranking, &facts);
    return plan_create(&recipe, &facts, plan);
}

const struct operator_def conv_operator = {read_request, conv_rank, draft, conv_profile, conv_vary};

ptx_status conv_plan_among(const struct conv_engine *const *engines, ptx_handle *handle,
                           const ptx_target *target, const ptx_conv_desc *desc, ptx_plan **plan)
{
    struct conv_request request;
    *plan = NULL;
    TRY(conv_read_request(engines, target, desc, &request));
    return plan_one(&conv_operator, &request, handle, plan);
}

ptx_status ptx_conv_plan(ptx_handle *handle, const ptx_conv_desc *desc, ptx_plan **plan)
{
    REQUIRE_POINTER(plan);
    *plan = NULL;
    REQUIRE_POINTER(handle);
    return conv_plan_among(conv_engines, handle, ptx_handle_target(handle), desc, plan);
}

ptx_status ptx_conv_plan_many(ptx_handle *handle, const ptx_conv_desc *const *descs, int count,
                              const ptx_plan_options *options, ptx_plan **plans)
{
    return plan_many(&conv_operator, (struct plan_order){handle, descs, count, options, plans});
}

ptx_status ptx_conv_plan_for(const ptx_target *target, const ptx_conv_desc *desc, ptx_plan **plan)
{
    REQUIRE_POINTER(plan);
    return conv_plan_among(conv_engines, NULL, target, desc, plan);
}

/* A limit can change the choice even where the usual one keeps to it, so that is tried first. Under
 * batch invariance no other will do: the workspace that a caller brings varies with the batch. */
static ptx_status draft_to_fit(ptx_handle *handle, struct conv_request *request,
                               const ptx_buffers *buffers, ptx_plan **plan)
{
    TRY(plan_draft(&conv_operator, request, handle, plan));
    const ptx_plan_info *info = &(*plan)->facts.info;
    int64_t spared = buffers->prepared ? (int64_t)info->prepared_bytes : 0;
    uint64_t needed = (uint64_t)max64((int64_t)info->workspace_bytes - spared, 0);
    if (needed <= buffers->workspace_bytes || request->problem.batch_invariant)
        return PTX_OK;
    plans_destroy(plan, 1);
    request->desc.workspace_limit = buffers->workspace_bytes;
    return plan_draft(&conv_operator, request, handle, plan);
}

ptx_status ptx_conv_run(ptx_handle *handle, const ptx_conv_desc *desc, const ptx_buffers *buffers,
                        void *stream)
{
    REQUIRE_POINTER(handle);
    struct conv_request request;
    ptx_buffers own;
    TRY(read_request(ptx_handle_target(handle), desc, &request));
    TRY(sized_read(&own, sizeof own, buffers, "ptx_buffers"));
    ptx_plan *plan = NULL;
    TRY(draft_to_fit(handle, &request, &own, &plan));
    ptx_status status = plan_load(plan, handle, ROUTE_DIRECT);
    if (status == PTX_OK)
        status = ptx_plan_run(plan, buffers, stream);
    ptx_plan_destroy(plan);
    return status;
}

ptx_status ptx_conv_output_size(const ptx_conv_desc *desc, ptx_dims *out)
{
    REQUIRE_POINTER(out);
    ptx_conv_desc own;
    struct conv_problem problem;
    TRY(sized_read(&own, sizeof own, desc, "ptx_conv_desc"));
    TRY(conv_lower(&own, &problem));
    *out = view_spatial_size(own.flags & PTX_CONV_TRANSPOSED ? &problem.x : &problem.y);
    return PTX_OK;
}

ptx_status ptx_conv_candidates(const ptx_target *target, const ptx_conv_desc *desc,
                               ptx_candidate *candidates, size_t size, int capacity, int *count)
{
    REQUIRE_POINTER(count);
    *count = 0;
    if (capacity > 0)
        REQUIRE_POINTER(candidates);
    struct conv_request request;
    TRY(conv_read_request(conv_engines, target, desc, &request));
    return list_candidates(conv_rank, &request,
                           (struct candidate_list){candidates, size, capacity, count});
}

/* With room for every candidate, each algorithm's best is among them. */
ptx_status ptx_conv_algorithms(const ptx_target *target, const ptx_conv_desc *desc,
                               uint32_t *algorithms, int capacity, int *count)
{
    enum { ROOM = 32 * MAX_CHOICES };
    REQUIRE_POINTER(count);
    *count = 0;
    if (capacity > 0)
        REQUIRE_POINTER(algorithms);
    struct conv_request request;
    TRY(conv_read_request(conv_engines, target, desc, &request));
    struct ranking ranking = {.best = calloc(ROOM, sizeof *ranking.best), .capacity = ROOM};
    if (!ranking.best)
        return FAIL(PTX_ERROR_NO_MEMORY, "out of memory for a list of algorithms");
    ptx_status status = conv_rank(&request, &ranking);
    for (int i = 0, seen = 0; i < min64(ranking.count, ROOM); i++) {
        const struct conv_engine *engine = ranking.best[i].by.engine;
        if (!(seen & 1 << engine->algorithm) && (*count)++ < capacity)
            algorithms[*count - 1] = engine->algorithm;
        seen |= 1 << engine->algorithm;
    }
    free(ranking.best);
    return status;
}
