#include "ops/conv/selection.h"

#include "base/error.h"
#include "base/sized.h"
#include "base/util.h"
#include "ops/dgrad/phases.h"

ptx_status conv_read_request(const struct conv_engine *const *engines, const ptx_target *target,
                             const ptx_conv_desc *desc, struct conv_request *request)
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

/* An empty batch runs nothing, and is planned as one image would be. */
static struct conv_problem planned_problem(const struct conv_request *request)
{
    struct conv_problem p = request->problem;
    p.x.extent[AXIS_N] = p.y.extent[AXIS_N] = max64(p.x.extent[AXIS_N], 1);
    return p;
}

static struct choices no_choices(const struct conv_request *request, const struct ranking *ranking)
{
    return (struct choices){.target = &request->target,
                            .specialize = request->desc.flags & PTX_CONV_SPECIALIZE,
                            .workspace_limit = request->desc.workspace_limit,
                            .to_beat = ranking_to_beat(ranking),
                            .wanted = ranking_wants(ranking)};
}

/* With `phases`, the engine is a forward one that serves a data gradient. */
static void rank_engine(const struct conv_request *request, const struct conv_engine *engine,
                        const struct phases *phases, struct ranking *ranking)
{
    struct contender contender = {
        engine, engine->name, ptx_conv_algorithm_name((int)engine->algorithm), engine->describe};
    if (!ranking_admits(ranking, &contender))
        return;
    struct choices choices = no_choices(request, ranking);
    struct conv_problem p = planned_problem(request);
    bool can_pad = engine->takes_pad_modes || p.pad_mode == PTX_PAD_ZEROS;
    const struct epilogue *e = &p.epilogue;
    bool can_fuse = (p.pass != PTX_CONV_FORWARD && !phases) || engine->name[0] == 'g' ||
                    !(e->has_scale || e->residual || e->is_custom || e->activation.kind);
    const char *needs = !can_fuse ? "an epilogue that is only a bias"
                        : phases  ? list_by_phases(phases, engine, &choices)
                        : can_pad ? engine->list(&p, &choices)
                                  : "padding with zeros";
    ranking_add(ranking, &contender, &choices, needs);
}

static void rank_by_phases(const struct conv_request *request, struct ranking *ranking)
{
    struct conv_problem p = planned_problem(request);
    struct choices choices = no_choices(request, ranking);
    struct phases phases = phases_of(&p, &choices);
    for (const struct conv_engine *const *e = request->engines; *e; e++)
        rank_engine(request, *e, &phases, ranking);
}

static const struct conv_engine *const *engines_for(const struct conv_request *request)
{
    const struct conv_engine *const *tables[] = {request->engines, dgrad_engines, wgrad_engines,
                                                 bgrad_engines};
    return tables[request->problem.pass];
}

ptx_status conv_rank(const void *any_request, struct ranking *ranking)
{
    const struct conv_request *request = any_request;
    const ptx_conv_desc *desc = &request->desc;
    const char *algorithm = desc->algorithm ? ptx_conv_algorithm_name((int)desc->algorithm) : NULL;
    ranking->forced = (struct forcing){algorithm, desc->engine, desc->config};
    if (request->problem.pass == PTX_CONV_DATA_GRADIENT)
        rank_by_phases(request, ranking);
    for (const struct conv_engine *const *e = engines_for(request); *e; e++)
        rank_engine(request, *e, NULL, ranking);
    return ranking_finish(ranking, request->target.sm);
}

static bool is_in(const struct conv_engine *const *table, const struct conv_engine *engine)
{
    while (*table && *table != engine)
        table++;
    return *table;
}

void conv_append_candidate(const struct candidate *chosen, const struct conv_problem *p,
                           struct recipe *recipe)
{
    const struct conv_engine *engine = chosen->by.engine;
    if (p->pass == PTX_CONV_DATA_GRADIENT && !is_in(dgrad_engines, engine))
        append_phases(p, chosen, recipe);
    else
        engine->append(p, chosen->choice.config, recipe);
    /* In the weight gradient, the buffer w holds no filter. */
    for (struct step *step = recipe->first; step; step = step->next)
        step->prepares_filter &= p->pass != PTX_CONV_WEIGHT_GRADIENT;
}

/* With nothing forced, the general engine always applies. */
static struct candidate best_for(const struct conv_problem *p, const ptx_target *target,
                                 bool specialize, uint64_t workspace_limit)
{
    struct conv_request request = {conv_engines, *target, ptx_conv_defaults(), *p};
    request.desc.flags = specialize ? PTX_CONV_SPECIALIZE : 0;
    request.desc.workspace_limit = workspace_limit;
    struct candidate best = {0};
    conv_rank(&request, &(struct ranking){.best = &best, .capacity = 1});
    return best;
}

void conv_append_best(const struct conv_problem *p, uint64_t workspace_limit, struct recipe *recipe)
{
    struct candidate best = best_for(p, &recipe->target, recipe->specialize, workspace_limit);
    if (best.by.engine)
        conv_append_candidate(&best, p, recipe);
}

double conv_best_us(const struct conv_problem *p, uint64_t workspace_limit,
                    const struct choices *choices)
{
    return best_for(p, choices->target, choices->specialize, workspace_limit).choice.microseconds;
}
