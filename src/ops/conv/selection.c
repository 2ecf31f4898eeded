#include "ops/conv/selection.h"

#include "base/error.h"
#include "base/sized.h"
#include "base/util.h"
#include "ops/dgrad/phases.h"
#include "ops/plan/export.h"

/* A residual is then a tensor like any other: only PTX can find one by its distance from y. */
static ptx_status prepare_export(const ptx_target *target, struct conv_problem *p)
{
    if (p->pass != PTX_CONV_FORWARD)
        return FAIL(PTX_ERROR_UNSUPPORTED,
                    "gradients and transposed convolutions are not exported as %s",
                    ptx_language_name((int)target->language));
    TRY(check_exportable(target, &p->x));
    TRY(check_exportable(target, &p->w));
    TRY(check_exportable(target, &p->y));
    if (!p->epilogue.residual)
        return PTX_OK;
    p->epilogue.residual = RESIDUAL_STRIDED;
    return check_exportable(target, &p->fusion.residual);
}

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
    return request->target.language ? prepare_export(&request->target, &request->problem) : PTX_OK;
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

/* A ranking in progress. If `settled`, it is of what gives the same bits as that candidate. */
struct contest {
    const struct conv_request *request;
    struct ranking *ranking;
    const struct candidate *settled;
};

/* The batch for which the engine of a batch-invariant problem is chosen, whatever its own batch:
 * one that takes some tens of microseconds. Larger ones then lose little, and smaller ones no more.
 */
static int64_t typical_batch(const struct conv_problem *p)
{
    enum { BYTES = 120 << 20, FLOPS_IN_BYTE = 1024, FEWEST = 2, MOST = 256 };
    struct conv_problem image = *p;
    image.x.extent[AXIS_N] = image.y.extent[AXIS_N] = 1;
    int size = ptx_type_size(p->math);
    double bytes = (double)(view_bytes(&image.x) + view_bytes(&image.y)) +
                   conv_flops(&image) * size * size / FLOPS_IN_BYTE;
    return min64(max64((int64_t)(BYTES / bytes), FEWEST), MOST);
}

/* A config that suits the typical batch serves every smaller one, and the larger ones that its
 * engine takes. */
static void keep_config(const struct conv_problem *p, const struct choice *kept,
                        struct choices *choices)
{
    double microseconds = choices->count ? choices->best->microseconds : kept->microseconds;
    choices->count = choices->count || p->y.extent[AXIS_N] <= typical_batch(p);
    choices->best[0] = *kept;
    choices->best[0].microseconds = microseconds;
}

/* With `phases`, the engine is a forward one that serves a data gradient. */
static void rank_engine(const struct contest *contest, const struct conv_engine *engine,
                        const struct phases *phases)
{
    const struct conv_request *request = contest->request;
    const struct candidate *settled = contest->settled;
    struct ranking *ranking = contest->ranking;
    struct contender contender = {
        engine, engine->name, ptx_conv_algorithm_name((int)engine->algorithm), engine->describe};
    if (!ranking_admits(ranking, &contender) || (settled && settled->by.engine != engine))
        return;
    struct choices choices = no_choices(request, ranking);
    if (request->target.language && !engine->is_portable) {
        ranking_add(ranking, &contender, &choices, "PTX as the language");
        return;
    }
    struct conv_problem p = planned_problem(request);
    bool can_pad = engine->takes_pad_modes || p.pad_mode == PTX_PAD_ZEROS;
    bool varies = p.batch_invariant && engine->invariance == NOT_INVARIANT;
    const char *needs = varies ? "leave to let an image's bits depend on its batch"

                        : phases  ? list_by_phases(phases, engine, &choices)
                        : can_pad ? engine->list(&p, &choices)
                                  : "padding with zeros";
    if (settled && engine->invariance == INVARIANT_CONFIG)
        keep_config(&p, &settled->choice, &choices);
    ranking_add(ranking, &contender, &choices, needs);
}

static void rank_by_phases(const struct contest *contest)
{
    const struct conv_request *request = contest->request;
    struct conv_problem p = planned_problem(request);
    struct choices choices = no_choices(request, contest->ranking);
    struct phases phases = phases_of(&p, &choices);
    for (const struct conv_engine *const *e = request->engines; *e; e++)
        rank_engine(contest, *e, &phases);
}

static const struct conv_engine *const *engines_for(const struct conv_request *request)
{
    const struct conv_engine *const *tables[] = {request->engines, dgrad_engines, wgrad_engines,
                                                 bgrad_engines};
    return tables[request->problem.pass];
}

static void rank_engines(const struct contest *contest)
{
    if (contest->request->problem.pass == PTX_CONV_DATA_GRADIENT)
        rank_by_phases(contest);
    for (const struct conv_engine *const *e = engines_for(contest->request); *e; e++)
        rank_engine(contest, *e, NULL);
}

static ptx_status rank_invariantly(const struct conv_request *request, struct ranking *ranking)
{
    struct conv_request typical = *request;
    struct conv_problem *p = &typical.problem;
    p->x.extent[AXIS_N] = p->y.extent[AXIS_N] = typical_batch(p);
    struct candidate settled;
    struct ranking first = {{ranking->forced.algorithm, ranking->forced.engine, -1}, &settled, 1};
    rank_engines(&(struct contest){&typical, &first});
    TRY(ranking_finish(&first, request->target.sm));
    rank_engines(&(struct contest){request, ranking, &settled});
    if (!ranking->count && ranking->forced.config == -1)
        return FAIL(PTX_ERROR_UNSUPPORTED,
                    "batch is too large for %s, which gives this layer's bits in every batch; "
                    "run it in parts",
                    settled.by.name);
    return ranking_finish(ranking, request->target.sm);
}

ptx_status conv_rank(const void *any_request, struct ranking *ranking)
{
    const struct conv_request *request = any_request;
    const ptx_conv_desc *desc = &request->desc;
    const char *algorithm = desc->algorithm ? ptx_conv_algorithm_name((int)desc->algorithm) : NULL;
    ranking->forced = (struct forcing){algorithm, desc->engine, desc->config};
    if (request->problem.batch_invariant)
        return rank_invariantly(request, ranking);
    rank_engines(&(struct contest){request, ranking});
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

/* With nothing forced, the general engine always applies, unless batch invariance rules it out. */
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
    else
        recipe_add(recipe, NULL, "", 0, "for so large a batch")->overflowed = true;
}

double conv_best_us(const struct conv_problem *p, uint64_t workspace_limit,
                    const struct choices *choices)
{
    return best_for(p, choices->target, choices->specialize, workspace_limit).choice.microseconds;
}
