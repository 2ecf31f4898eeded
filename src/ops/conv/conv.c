/* The convolution API: from a descriptor to the best engine's steps. */
#include "base/error.h"
#include "base/sized.h"
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/plan/ranking.h"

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

static ptx_status read_request(const struct conv_engine *const *engines, const ptx_target *target,
                               const ptx_conv_desc *desc, struct request *request)
{
    request->engines = engines;
    TRY(target_read(&request->target, target));
    TRY(sized_read(&request->desc, sizeof request->desc, desc, "ptx_conv_desc"));
    TRY(conv_lower(&request->desc, &request->problem));
    if (!ptx_conv_algorithm_name((int)request->desc.algorithm))
        return FAIL(PTX_ERROR_INVALID, "algorithm is %u, which is not a ptx_conv_algorithm",
                    request->desc.algorithm);
    return PTX_OK;
}

static void rank_engine(const struct request *request, const struct conv_engine *engine,
                        struct ranking *ranking)
{
    struct contender contender = {
        engine, engine->name, ptx_conv_algorithm_name((int)engine->algorithm), engine->describe};
    if (!ranking_admits(ranking, &contender))
        return;
    struct choices choices = {.target = &request->target,
                              .specialize = request->desc.flags & PTX_CONV_SPECIALIZE,
                              .workspace_limit = request->desc.workspace_limit,
                              .to_beat = ranking_to_beat(ranking),
                              .wanted = ranking_wants(ranking)};
    /* An empty batch runs nothing, and is planned as one image would be. */
    struct conv_problem problem = request->problem;
    problem.x.extent[AXIS_N] = problem.y.extent[AXIS_N] = max64(problem.x.extent[AXIS_N], 1);
    const char *needs = engine->list(&problem, &choices);
    ranking_add(ranking, &contender, &choices, needs);
}

static ptx_status rank_candidates(const void *any_request, struct ranking *ranking)
{
    const struct request *request = any_request;
    const ptx_conv_desc *desc = &request->desc;
    const char *algorithm = desc->algorithm ? ptx_conv_algorithm_name((int)desc->algorithm) : NULL;
    ranking->forced = (struct forcing){algorithm, desc->engine, desc->config};
    for (const struct conv_engine *const *e = request->engines; *e; e++)
        rank_engine(request, *e, ranking);
    return ranking_finish(ranking, request->target.sm);
}

static void append_steps(const struct candidate *chosen, const struct conv_problem *p,
                         struct recipe *recipe)
{
    const struct conv_engine *engine = chosen->by.engine;
    engine->append(p, chosen->choice.config, recipe);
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
    if (best.by.engine)
        append_steps(&best, p, recipe);
}

double conv_best_us(const struct conv_problem *p, uint64_t workspace_limit,
                    const struct choices *choices)
{
    return best_for(p, choices->target, choices->specialize, workspace_limit).choice.microseconds;
}

static void state_facts(const struct request *request, const struct ranking *ranking,
                        struct plan_facts *facts)
{
    const struct conv_problem *p = &request->problem;
    int bias_size = p->epilogue.has_bias ? ptx_type_size(p->y.type) : 0;
    *facts = (struct plan_facts){
        .info = {.flops = conv_flops(p),
                 .least_bytes = conv_bytes(p) + (double)(bias_size * p->y.extent[AXIS_C]),
                 .gemm_m = conv_pixels(p),
                 .gemm_n = conv_group_outputs(p),
                 .gemm_k = conv_terms(p)},
        .alignment = {[ROLE_X] = p->x.alignment,
                      [ROLE_W] = p->w.alignment,
                      [ROLE_BIAS] = bias_size,
                      [ROLE_Y] = p->y.alignment},
    };
    ranking_state_facts(ranking, facts);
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
        append_steps(&best, &request.problem, &recipe);
    struct plan_facts facts;
    state_facts(&request, &ranking, &facts);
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
    *out = view_spatial_size(&problem.y);
    return PTX_OK;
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
    return list_candidates(rank_candidates, &request,
                           (struct candidate_list){candidates, size, capacity, count});
}
