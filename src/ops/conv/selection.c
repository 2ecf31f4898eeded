#include "ops/conv/selection.h"

#include "base/error.h"
#include "base/memo.h"
#include "base/sized.h"
#include "base/util.h"
#include "ops/conv/invariance.h"
#include "ops/conv/ladder.h"
#include "ops/conv/rules.h"
#include "ops/conv/rungs.h"
#include "ops/plan/export.h"

#include <string.h>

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

static bool shares_kernels(const ptx_target *target, const struct conv_problem *p, bool specialize)
{
    return !specialize && !p->batch_invariant && !target->language;
}

ptx_status conv_lower_request(struct conv_request *request)
{
    const ptx_conv_desc *desc = &request->desc;
    TRY(conv_lower(desc, &request->problem));
    if (!ptx_conv_algorithm_name((int)desc->algorithm))
        return FAIL(PTX_ERROR_INVALID, "algorithm is %u, which is not a ptx_conv_algorithm",
                    desc->algorithm);
    if (shares_kernels(&request->target, &request->problem, desc->flags & PTX_CONV_SPECIALIZE))
        coarsen_rows(&request->problem);
    return request->target.language ? prepare_export(&request->target, &request->problem) : PTX_OK;
}

ptx_status conv_read_request(const struct conv_engine *const *engines, const ptx_target *target,
                             const ptx_conv_desc *desc, struct conv_request *request)
{
    request->engines = engines;
    TRY(target_read(&request->target, target));
    TRY(sized_read(&request->desc, sizeof request->desc, desc, "ptx_conv_desc"));
    return conv_lower_request(request);
}

/* ---- The one that a plan takes ---- */

static bool climbs(const struct search *s)
{
    return shares_kernels(s->target, s->p, s->specialize);
}

static struct pick pick_in(const struct search *s, struct field field)
{
    return climbs(s) ? pick_on_ladder(s, field) : lowest_estimate(s, field, 0);
}

/* With `reason`, the rules come before the estimates, and it tells which one decided. */
static struct pick pick_by_rules(const struct search *s, struct field field, const char **reason)
{
    for (const struct rule *rule = rules_for(s->p, s->target->sm); reason && rule->algorithm;
         rule++) {
        struct field ruled = {.algorithm = rule->algorithm, .is_tuned = true};
        struct pick pick = rule->holds(s->p, s->target->sm) ? pick_in(s, ruled) : (struct pick){0};
        *reason = pick.engine ? rule->reason : NULL;
        if (pick.engine)
            return pick;
    }
    return pick_in(s, field);
}

/* Under batch invariance, it is for the typical batch. */
static struct pick settle(const struct search *s, struct field field, const char **reason)
{
    if (!s->p->batch_invariant)
        return pick_by_rules(s, field, reason);
    struct conv_problem typical = with_typical_batch(s->p);
    struct search typically = search_for(*s, &typical);
    return pick_by_rules(&typically, field, reason);
}

static struct pick for_own_batch(const struct search *s, struct pick settled)
{
    if (!s->p->batch_invariant || !settled.engine)
        return settled;
    struct choices choices;
    open_choices(s, 1, &choices);
    list_settled(s, &settled, &choices);
    return choices.count ? (struct pick){settled.engine, *choices.best} : (struct pick){0};
}

/* ---- All of them ---- */

static struct contender contender_of(const struct conv_engine *engine)
{
    return (struct contender){engine, engine->name, ptx_conv_algorithm_name((int)engine->algorithm),
                              engine->describe};
}

/* Under batch invariance only the settled engine has configs. If none is, all say why. */
static void rank_engine(const struct search *s, const struct conv_engine *engine,
                        const struct pick *settled, struct ranking *ranking)
{
    struct contender contender = contender_of(engine);
    bool is_settled = s->p->batch_invariant && settled->engine;
    if (!ranking_admits(ranking, &contender) || (is_settled && engine != settled->engine))
        return;
    struct choices choices;
    open_choices(s, climbs(s) ? MAX_CHOICES - MAX_RUNG_PICKS : ranking_wants(ranking), &choices);
    const char *needs =
        is_settled ? list_settled(s, settled, &choices) : list_engine(s, engine, &choices);
    if (climbs(s) && choices.count)
        offer_rung_picks(s, engine, &choices);
    choices.count = s->p->batch_invariant && !is_settled ? 0 : choices.count;
    ranking_add(ranking, &contender, &choices, needs);
}

/* An engine of no known name leaves no field. */
static struct field forced_field(const struct search *s, const ptx_conv_desc *desc)
{
    static const struct conv_engine unknown;
    struct field field = {desc->engine ? &unknown : NULL, (ptx_conv_algorithm)desc->algorithm};
    for (int i = 0; desc->engine && engine_at(s, i); i++)
        if (!strcmp(desc->engine, engine_at(s, i)->name))
            field.engine = engine_at(s, i);
    return field;
}

static ptx_status rank_search(const struct search *s, const ptx_conv_desc *desc,
                              struct ranking *ranking)
{
    bool is_open = !desc->engine && desc->config == -1;
    const char **reason = is_open && !desc->algorithm ? &ranking->reason : NULL;
    struct pick settled = is_open || s->p->batch_invariant
                              ? settle(s, forced_field(s, desc), reason)
                              : (struct pick){0};
    struct pick pick = for_own_batch(s, settled);
    if (settled.engine && !pick.engine)
        return FAIL(PTX_ERROR_UNSUPPORTED,
                    "batch is too large for %s, which gives this layer's bits in every batch; "
                    "run it in parts",
                    settled.engine->name);
    if (is_open && pick.engine) {
        ranking->favourite = (struct candidate){contender_of(pick.engine), 0, pick.choice};
        if (ranking_takes_favourite(ranking))
            return PTX_OK;
    }
    for (int i = 0; engine_at(s, i); i++)
        rank_engine(s, engine_at(s, i), &settled, ranking);
    return ranking_finish(ranking, s->target->sm);
}

/* An empty batch runs nothing, and is planned as one image would be. */
ptx_status conv_rank(const void *any_request, struct ranking *ranking)
{
    const struct conv_request *request = any_request;
    const ptx_conv_desc *desc = &request->desc;
    const char *algorithm = desc->algorithm ? ptx_conv_algorithm_name((int)desc->algorithm) : NULL;
    ranking->forced = (struct forcing){algorithm, desc->engine, desc->config};
    struct conv_problem p = request->problem;
    p.x.extent[AXIS_N] = p.y.extent[AXIS_N] = max64(p.x.extent[AXIS_N], 1);
    struct search s = {request->engines, &request->target, ranking->memo,
                       desc->flags & PTX_CONV_SPECIALIZE, desc->workspace_limit};
    struct memo *own = s.memo || s.specialize ? NULL : (s.memo = memo_create());
    s = search_for(s, &p);
    ptx_status status = rank_search(&s, desc, ranking);
    memo_destroy(own);
    return status;
}

/* ---- Steps, and subproblems ---- */

void conv_append_candidate(const struct candidate *chosen, const struct conv_problem *p,
                           struct recipe *recipe)
{
    const struct conv_engine *engine = chosen->by.engine;
    if (serves_by_phases(engine, p))
        append_phases(p, chosen, recipe);
    else
        engine->append(p, chosen->choice.config, recipe);
    /* In the weight gradient, the buffer w holds no filter. */
    for (struct step *step = recipe->first; step; step = step->next)
        step->prepares_filter &= p->pass != PTX_CONV_WEIGHT_GRADIENT;
}

/* The general engine always applies, unless batch invariance rules it out. */
static struct pick best_for(const struct conv_problem *p, struct search s)
{
    s = search_for(s, p);
    return for_own_batch(&s, settle(&s, (struct field){0}, NULL));
}

void conv_append_best(const struct conv_problem *p, uint64_t workspace_limit, struct recipe *recipe)
{
    struct pick best = best_for(p, (struct search){conv_engines, &recipe->target, recipe->memo,
                                                   recipe->specialize, workspace_limit});
    if (best.engine)
        conv_append_candidate(&(struct candidate){contender_of(best.engine), 0, best.choice}, p,
                              recipe);
    else
        recipe_add(recipe, NULL, "", 0, "for so large a batch")->overflowed = true;
}

double conv_best_us(const struct conv_problem *p, uint64_t workspace_limit,
                    const struct choices *choices)
{
    struct search s = {conv_engines, choices->target, choices->memo, choices->specialize,
                       workspace_limit};
    return best_for(p, s).choice.microseconds;
}
