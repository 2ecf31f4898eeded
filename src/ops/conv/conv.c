/* The convolution API: from a descriptor to the best engine's steps. */
#include "base/error.h"
#include "base/sized.h"
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/plan/plan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *ptx_conv_algorithm_name(int algorithm)
{
    static const char *const names[] = {"auto",        "direct",   "implicit_gemm",
                                        "im2col_gemm", "winograd", "fft"};
    return algorithm >= 0 && algorithm < COUNT_OF(names) ? names[algorithm] : NULL;
}

void ptx_conv_desc_init(ptx_conv_desc *desc, size_t size)
{
    ptx_conv_desc defaults = {
        .batch = 1,
        .groups = 1,
        .stride = ptx_dims_all(1),
        .dilation = ptx_dims_all(1),
        .dtype = PTX_F32,
        .alignment = 16,
        .workspace_limit = UINT64_MAX,
        .config = -1,
    };
    sized_write(desc, size, &defaults, sizeof defaults);
}

/* A problem, and what limits the choice of an engine for it. */
struct request {
    const struct conv_engine *const *engines;
    ptx_target target;
    ptx_conv_desc desc;
    struct conv_problem problem;
};

struct candidate {
    const struct conv_engine *engine;
    int config;
    struct choice choice;
};

static ptx_status check_forcing(const struct request *request)
{
    const ptx_conv_desc *desc = &request->desc;
    if (!ptx_conv_algorithm_name((int)desc->algorithm))
        return FAIL(PTX_ERROR_INVALID, "algorithm is %u, which is not a ptx_conv_algorithm",
                    desc->algorithm);
    if (desc->config < -1 || (desc->config >= 0 && !desc->engine))
        return FAIL(PTX_ERROR_INVALID, "config is %d; it must be -1, or from 0 with an engine",
                    desc->config);
    char known[512] = "";
    for (const struct conv_engine *const *e = request->engines; desc->engine && *e; e++) {
        if (!strcmp((*e)->name, desc->engine))
            return PTX_OK;
        snprintf(known + strlen(known), sizeof known - strlen(known), " %s", (*e)->name);
    }
    if (desc->engine)
        return FAIL(PTX_ERROR_INVALID, "engine is \"%.64s\"; the engines are:%s", desc->engine,
                    known);
    return PTX_OK;
}

static ptx_status read_request(const struct conv_engine *const *engines, const ptx_target *target,
                               const ptx_conv_desc *desc, struct request *request)
{
    request->engines = engines;
    TRY(target_read(&request->target, target));
    TRY(sized_read(&request->desc, sizeof request->desc, desc, "ptx_conv_desc"));
    TRY(conv_lower(&request->desc, &request->problem));
    return check_forcing(request);
}

/* The best `capacity` candidates so far, and why the others were turned away. */
struct ranking {
    struct candidate *best;
    int capacity, count;
    char refusals[1024];
};

static void rank(struct ranking *ranking, const struct candidate *candidate)
{
    int at = (int)min64(ranking->count++, ranking->capacity);
    for (; at > 0 && ranking->best[at - 1].choice.microseconds > candidate->choice.microseconds;
         at--)
        if (at < ranking->capacity)
            ranking->best[at] = ranking->best[at - 1];
    if (at < ranking->capacity)
        ranking->best[at] = *candidate;
}

static void rank_engine(const struct request *request, const struct conv_engine *engine,
                        struct ranking *ranking)
{
    const ptx_conv_desc *desc = &request->desc;
    struct choices choices = {.target = &request->target,
                              .specialize = desc->flags & PTX_CONV_SPECIALIZE,
                              .workspace_limit = desc->workspace_limit,
                              .wanted =
                                  ranking->capacity > 1 || desc->config > 0 ? MAX_CHOICES : 1};
    /* An empty batch runs nothing, and is planned as one image would be. */
    struct conv_problem problem = request->problem;
    problem.x.extent[AXIS_N] = problem.y.extent[AXIS_N] = max64(problem.x.extent[AXIS_N], 1);
    const char *needs = engine->list(&problem, &choices);
    for (int i = 0; i < choices.count; i++)
        if (desc->config < 0 || desc->config == i)
            rank(ranking, &(struct candidate){engine, i, choices.best[i]});
    if (ranking->count || !(desc->algorithm || desc->engine))
        return;
    size_t length = strlen(ranking->refusals);
    char *end = ranking->refusals + length;
    if (choices.count)
        snprintf(end, sizeof ranking->refusals - length, "; %s has only %d configs", engine->name,
                 choices.count);
    else
        snprintf(end, sizeof ranking->refusals - length, "; %s needs %s", engine->name,
                 needs ? needs : "a tile that fits the GPU and the workspace limit");
}

static ptx_status rank_candidates(const struct request *request, struct ranking *ranking)
{
    const ptx_conv_desc *desc = &request->desc;
    for (const struct conv_engine *const *e = request->engines; *e; e++)
        if ((!desc->algorithm || desc->algorithm == (*e)->algorithm) &&
            (!desc->engine || !strcmp(desc->engine, (*e)->name)))
            rank_engine(request, *e, ranking);
    if (ranking->count)
        return PTX_OK;
    return FAIL(PTX_ERROR_UNSUPPORTED, "the forced %s %s does not fit this problem on sm_%d%s",
                desc->engine ? "engine" : "algorithm",
                desc->engine ? desc->engine : ptx_conv_algorithm_name((int)desc->algorithm),
                request->target.sm,
                *ranking->refusals ? ranking->refusals : "; no engine has that algorithm");
}

/* With nothing forced, the general engine always applies. */
static struct candidate best_for(const struct conv_problem *p, const ptx_target *target,
                                 bool specialize, uint64_t workspace_limit)
{
    struct request request = {conv_engines, *target, ptx_conv_defaults(), *p};
    request.desc.flags = specialize ? PTX_CONV_SPECIALIZE : 0;
    request.desc.workspace_limit = workspace_limit;
    struct candidate best = {0};
    rank_candidates(&request, &(struct ranking){.best = &best, .capacity = 1});
    return best;
}

void conv_append_best(const struct conv_problem *p, uint64_t workspace_limit, struct recipe *recipe)
{
    struct candidate best = best_for(p, &recipe->target, recipe->specialize, workspace_limit);
    if (best.engine)
        best.engine->append(p, best.choice.config, recipe);
}

double conv_best_us(const struct conv_problem *p, uint64_t workspace_limit,
                    const struct choices *choices)
{
    return best_for(p, choices->target, choices->specialize, workspace_limit).choice.microseconds;
}

static void state_facts(const struct request *request, const struct candidate *chosen,
                        int candidates, struct plan_facts *facts)
{
    const struct conv_problem *p = &request->problem;
    int bias_size = p->epilogue.has_bias ? ptx_type_size(p->y.type) : 0;
    *facts = (struct plan_facts){
        .info = {.algorithm = ptx_conv_algorithm_name((int)chosen->engine->algorithm),
                 .engine = chosen->engine->name,
                 .flops = conv_flops(p),
                 .least_bytes = conv_bytes(p) + (double)(bias_size * p->y.extent[AXIS_C]),
                 .gemm_m = conv_pixels(p),
                 .gemm_n = conv_group_outputs(p),
                 .gemm_k = conv_terms(p)},
        .alignment = {[ROLE_X] = p->x.alignment,
                      [ROLE_W] = p->w.alignment,
                      [ROLE_BIAS] = bias_size,
                      [ROLE_Y] = p->y.alignment},
    };
    chosen->engine->describe(chosen->choice.config, facts->config, sizeof facts->config);
    bool forced = request->desc.algorithm || request->desc.engine;
    snprintf(facts->reason, sizeof facts->reason, "the lowest estimate of %d engine%s%s",
             candidates, candidates == 1 ? "" : "s", forced ? " left by the forced choice" : "");
}

ptx_status conv_plan_among(const struct conv_engine *const *engines, ptx_handle *handle,
                           const ptx_target *target, const ptx_conv_desc *desc, ptx_plan **plan)
{
    struct request request;
    struct candidate best;
    struct ranking ranking = {.best = &best, .capacity = 1};
    *plan = NULL;
    TRY(read_request(engines, target, desc, &request));
    TRY(rank_candidates(&request, &ranking));
    struct recipe recipe = {.target = request.target,
                            .specialize = request.desc.flags & PTX_CONV_SPECIALIZE};
    if (request.desc.batch)
        best.engine->append(&request.problem, best.choice.config, &recipe);
    struct plan_facts facts;
    state_facts(&request, &best, ranking.count, &facts);
    return plan_create(handle, &recipe, &facts, plan);
}

ptx_status ptx_conv_plan(ptx_handle *handle, const ptx_conv_desc *desc, ptx_plan **plan)
{
    REQUIRE_POINTER(plan);
    *plan = NULL;
    REQUIRE_POINTER(handle);
    return conv_plan_among(conv_engines, handle, ptx_handle_target(handle), desc, plan);
}

ptx_status ptx_conv_plan_for(const ptx_target *target, const ptx_conv_desc *desc, ptx_plan **plan)
{
    REQUIRE_POINTER(plan);
    return conv_plan_among(conv_engines, NULL, target, desc, plan);
}

ptx_status ptx_conv_run(ptx_handle *handle, const ptx_conv_desc *desc, const ptx_buffers *buffers,
                        void *stream)
{
    ptx_conv_desc limited;
    ptx_buffers own;
    TRY(sized_read(&limited, sizeof limited, desc, "ptx_conv_desc"));
    TRY(sized_read(&own, sizeof own, buffers, "ptx_buffers"));
    limited.struct_size = sizeof limited;
    if (own.workspace_bytes < limited.workspace_limit)
        limited.workspace_limit = own.workspace_bytes;
    ptx_plan *plan;
    TRY(ptx_conv_plan(handle, &limited, &plan));
    ptx_status status = ptx_plan_run(plan, buffers, stream);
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
    *out = (ptx_dims){.rank = problem.y.rank};
    for (int i = 0; i < problem.y.rank; i++)
        out->at[i] = problem.y.extent[AXES - problem.y.rank + i];
    return PTX_OK;
}

static void write_candidate(const struct candidate *candidate, void *out, size_t size)
{
    ptx_candidate own = {
        .config = candidate->config,
        .algorithm = ptx_conv_algorithm_name((int)candidate->engine->algorithm),
        .engine = candidate->engine->name,
        .estimate_us = candidate->choice.microseconds,
    };
    candidate->engine->describe(candidate->choice.config, own.description, sizeof own.description);
    sized_write(out, size, &own, sizeof own);
}

ptx_status ptx_conv_candidates(const ptx_target *target, const ptx_conv_desc *desc,
                               ptx_candidate *candidates, size_t size, int capacity, int *count)
{
    REQUIRE_POINTER(count);
    *count = 0;
    if (capacity > 0)
        REQUIRE_POINTER(candidates);
    struct request request;
    TRY(read_request(conv_engines, target, desc, &request));
    struct ranking ranking = {0};
    for (int e = 0; conv_engines[e]; e++)
        ranking.capacity += MAX_CHOICES;
    ranking.best = calloc((size_t)ranking.capacity + 1, sizeof *ranking.best);
    if (!ranking.best)
        return FAIL(PTX_ERROR_NO_MEMORY, "out of memory for a list of candidates");
    ptx_status status = rank_candidates(&request, &ranking);
    for (int i = 0; i < min64(ranking.count, capacity); i++)
        write_candidate(&ranking.best[i], (char *)candidates + (size_t)i * size, size);
    *count = ranking.count;
    free(ranking.best);
    return status;
}
