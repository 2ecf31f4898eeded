/* The resize API: from a descriptor to the best engine's step. */
#include "base/error.h"
#include "base/sized.h"
#include "base/types.h"
#include "base/util.h"
#include "ops/plan/export.h"
#include "ops/plan/planner.h"
#include "ops/resize/engine.h"

#include <inttypes.h>

static const struct resize_engine *const engines[] = {&resize_strip_engine, &resize_gather_engine};

struct request {
    ptx_target target;
    ptx_resize_desc desc;
    struct resize_problem problem;
};

_Static_assert(sizeof(struct request) <= sizeof(struct any_request), "a request must fit");

static ptx_status read_problem(const ptx_resize_desc *desc, struct request *request)
{
    TRY(sized_read(&request->desc, sizeof request->desc, desc, "ptx_resize_desc"));
    return resize_lower(&request->desc, &request->problem);
}

/* Exported source has no conversion between f64 and the 16-bit types. */
static ptx_status check_sums_exportable(const ptx_target *target, const struct resize_problem *p)
{
    const struct language_facts *facts = language_facts(target->language);
    if (target->language && view_elements(&p->y) && resize_has_long_sums(p) &&
        (!facts->has_f64 || ptx_type_size(p->x.type) < 4))
        return FAIL(PTX_ERROR_UNSUPPORTED,
                    "this ratio of sizes needs sums in f64, which %s cannot keep for dtype %s",
                    facts->name, ptx_type_name(p->x.type));
    return PTX_OK;
}

static ptx_status read_request(const ptx_target *target, const void *desc, void *any_request)
{
    struct request *request = any_request;
    TRY(target_read(&request->target, target));
    TRY(read_problem(desc, request));
    TRY(check_sums_exportable(&request->target, &request->problem));
    TRY(check_exportable(&request->target, &request->problem.x));
    return check_exportable(&request->target, &request->problem.y);
}

static void rank_engine(const struct request *request, const struct resize_engine *engine,
                        struct ranking *ranking)
{
    struct contender contender = {engine, engine->name, ptx_resize_mode_name(request->problem.mode),
                                  engine->describe};
    if (!ranking_admits(ranking, &contender))
        return;
    struct choices choices = {.target = &request->target,
                              .specialize = request->desc.flags & PTX_RESIZE_SPECIALIZE,
                              .wanted = ranking_wants(ranking)};
    const char *needs = engine->list(&request->problem, &choices);
    ranking_add(ranking, &contender, &choices, needs);
}

static ptx_status rank_candidates(const void *any_request, struct ranking *ranking)
{
    const struct request *request = any_request;
    ranking->forced = (struct forcing){NULL, request->desc.engine, request->desc.config};
    for (int i = 0; i < COUNT_OF(engines); i++)
        rank_engine(request, engines[i], ranking);
    return ranking_finish(ranking, request->target.sm);
}

static void state_facts(const struct resize_problem *p, const struct ranking *ranking,
                        struct plan_facts *facts)
{
    bool multiplies = p->mode != PTX_RESIZE_NEAREST;
    *facts = (struct plan_facts){
        .info = {.flops = multiplies ? 2 * resize_terms(p) * (double)view_elements(&p->y) : 0,
                 .least_bytes = resize_bytes(p)},
        .alignment =
            {[ROLE_X] = view_elements(&p->x) ? p->x.alignment : 0, [ROLE_Y] = p->y.alignment},
    };
    ranking_state_facts(ranking, facts);
}

static ptx_status draft(const void *any_request, const struct ranking *ranking, ptx_plan **plan)
{
    const struct request *request = any_request;
    struct recipe recipe = {.target = request->target,
                            .specialize = request->desc.flags & PTX_RESIZE_SPECIALIZE};
    const struct resize_engine *engine = ranking->best->by.engine;
    if (view_elements(&request->problem.y))
        engine->append(&request->problem, ranking->best->choice.config, &recipe);
    struct plan_facts facts;
    state_facts(&request->problem, ranking, &facts);
    facts.is_compute_bound = is_compute_bound(&request->target, request->problem.filter.sum,
                                              facts.info.flops, facts.info.least_bytes);
    return plan_create(&recipe, &facts, plan);
}

/* Where exactly the outputs lie hardly bears on the time, so the key leaves that out. */
static void write_profile(const void *any_request, struct profile *profile)
{
    const struct request *request = any_request;
    const struct resize_problem *p = &request->problem;
    const ptx_resize_desc *desc = &request->desc;
    profile->is_tunable = view_elements(&p->x) && view_elements(&p->y) && desc->config == -1;
    profile->math = p->y.type;
    profile->tensors[ROLE_X] = p->x;
    profile->tensors[ROLE_Y] = p->y;
    profile_add(profile, "resize pass=%s n=%" PRId64 " c=%" PRId64, p->gradient ? "dgrad" : "fwd",
                desc->batch, desc->channels);
    profile_add_dims(profile, "in", view_spatial_size(resize_input(p)), p->x.rank, 0);
    profile_add_dims(profile, "out", view_spatial_size(resize_output(p)), p->x.rank, 0);
    profile_add(profile, " mode=%s%s dtype=%s", ptx_resize_mode_name(p->mode),
                p->filter.antialias ? " antialias" : "", ptx_type_name(p->y.type));
    profile_add_storage(profile);
    if (desc->engine)
        profile_add(profile, " engine=%.64s", desc->engine);
}

static ptx_status vary(const void *any_request, struct variation variation, void *any_varied)
{
    struct request *varied = any_varied;
    *varied = *(const struct request *)any_request;
    ptx_resize_desc *desc = &varied->desc;
    desc->flags &= ~(uint32_t)PTX_RESIZE_SPECIALIZE;
    desc->flags |= variation.specialize ? PTX_RESIZE_SPECIALIZE : 0;
    desc->engine = desc->engine ? desc->engine : variation.engine;
    if (variation.purpose == FOR_REFEREE)
        desc->engine = resize_gather_engine.name;
    return PTX_OK;
}

static const struct operator_def resize_operator = {read_request, rank_candidates, draft,
                                                    write_profile, vary};

static ptx_status make_plan(ptx_handle *handle, const ptx_target *target,
                            const ptx_resize_desc *desc, ptx_plan **plan)
{
    struct request request;
    TRY(read_request(target, desc, &request));
    return plan_one(&resize_operator, &request, handle, plan);
}

ptx_status ptx_resize_plan(ptx_handle *handle, const ptx_resize_desc *desc, ptx_plan **plan)
{
    REQUIRE_POINTER(plan);
    *plan = NULL;
    REQUIRE_POINTER(handle);
    return make_plan(handle, ptx_handle_target(handle), desc, plan);
}

ptx_status ptx_resize_plan_many(ptx_handle *handle, const ptx_resize_desc *const *descs, int count,
                                const ptx_plan_options *options, ptx_plan **plans)
{
    return plan_many(&resize_operator, (struct plan_order){handle, descs, count, options, plans});
}

ptx_status ptx_resize_plan_for(const ptx_target *target, const ptx_resize_desc *desc,
                               ptx_plan **plan)
{
    REQUIRE_POINTER(plan);
    *plan = NULL;
    return make_plan(NULL, target, desc, plan);
}

ptx_status ptx_resize_run(ptx_handle *handle, const ptx_resize_desc *desc,
                          const ptx_buffers *buffers, void *stream)
{
    ptx_plan *plan;
    TRY(ptx_resize_plan(handle, desc, &plan));
    ptx_status status = ptx_plan_run(plan, buffers, stream);
    ptx_plan_destroy(plan);
    return status;
}

ptx_status ptx_resize_output_size(const ptx_resize_desc *desc, ptx_dims *out)
{
    REQUIRE_POINTER(out);
    struct request request;
    TRY(read_problem(desc, &request));
    *out = view_spatial_size(resize_output(&request.problem));
    return PTX_OK;
}

ptx_status ptx_resize_candidates(const ptx_target *target, const ptx_resize_desc *desc,
                                 ptx_candidate *candidates, size_t size, int capacity, int *count)
{
    REQUIRE_POINTER(count);
    *count = 0;
    if (capacity > 0)
        REQUIRE_POINTER(candidates);
    struct request request;
    TRY(read_request(target, desc, &request));
    return list_candidates(rank_candidates, &request,
                           (struct candidate_list){candidates, size, capacity, count});
}
