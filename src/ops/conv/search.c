#include "ops/conv/search.h"

extern const struct conv_engine general_engine;

struct search search_for(struct search s, const struct conv_problem *p)
{
    s.p = p;
    if (p->pass == PTX_CONV_DATA_GRADIENT) {
        struct choices choices;
        open_choices(&s, 1, &choices);
        s.phases = phases_of(p, &choices);
    }
    return s;
}

const struct conv_engine *engine_at(const struct search *s, int index)
{
    if (s->p->pass >= PTX_CONV_WEIGHT_GRADIENT)
        return (s->p->pass == PTX_CONV_WEIGHT_GRADIENT ? wgrad_engines : bgrad_engines)[index];
    int forward = 0;
    while (forward <= index && s->engines[forward])
        forward++;
    if (index < forward)
        return s->engines[index];
    return s->p->pass == PTX_CONV_DATA_GRADIENT ? dgrad_engines[index - forward] : NULL;
}

bool serves_by_phases(const struct conv_engine *engine, const struct conv_problem *p)
{
    const struct conv_engine *const *own = dgrad_engines;
    while (*own && *own != engine)
        own++;
    return p->pass == PTX_CONV_DATA_GRADIENT && !*own;
}

/* The room for configs is large, and is left as it is. */
void open_choices(const struct search *s, int wanted, struct choices *choices)
{
    choices->target = s->target;
    choices->memo = s->memo;
    choices->specialize = s->specialize;
    choices->workspace_limit = s->workspace_limit;
    choices->wanted = wanted;
    choices->count = 0;
    choices->to_beat = 0;
    choices->only = NULL;
}

const char *list_engine(const struct search *s, const struct conv_engine *engine,
                        struct choices *choices)
{
    if (s->target->language && !engine->is_portable)
        return "PTX as the language";
    if (s->p->batch_invariant && engine->invariance == NOT_INVARIANT)
        return "leave to let an image's bits depend on its batch";
    if (s->p->is_untransformed &&
        (engine->algorithm == PTX_CONV_WINOGRAD || engine->algorithm == PTX_CONV_FFT))
        return "leave to transform";
    if (serves_by_phases(engine, s->p))
        return list_by_phases(&s->phases, engine, choices);
    if (s->p->pad_mode != PTX_PAD_ZEROS && !engine->takes_pad_modes)
        return "padding with zeros";
    return engine->list(s->p, choices);
}

bool is_in_field(struct field field, const struct conv_engine *engine)
{
    return (!field.engine || engine == field.engine) && engine != field.except &&
           !(field.is_tuned && engine == &general_engine) &&
           (!field.algorithm || engine->algorithm == field.algorithm);
}

struct pick best_of(const struct search *s, const struct conv_engine *engine, const void *only,
                    double to_beat)
{
    struct choices choices;
    open_choices(s, 1, &choices);
    choices.only = only;
    choices.to_beat = to_beat;
    list_engine(s, engine, &choices);
    bool found = choices.count && (!to_beat || choices.best->microseconds < to_beat);
    return found ? (struct pick){engine, *choices.best} : (struct pick){0};
}

struct pick lowest_estimate(const struct search *s, struct field field, double to_beat)
{
    struct pick best = {0};
    for (int i = 0; engine_at(s, i); i++) {
        if (!is_in_field(field, engine_at(s, i)))
            continue;
        struct pick pick =
            best_of(s, engine_at(s, i), NULL, best.engine ? best.choice.microseconds : to_beat);
        best = pick.engine ? pick : best;
    }
    return best;
}
