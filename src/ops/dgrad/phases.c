#include "ops/dgrad/phases.h"

#include "base/util.h"
#include "ops/conv/selection.h"
#include "ops/dgrad/phase.h"
#include "ops/dgrad/turn.h"

enum { MAX_PHASES = 16 };

struct split {
    const struct conv_problem *p;
    int count;
    bool copies_filter;
    struct place copy;
    uint64_t workspace_limit; /* of one phase */
};

/* A depthwise filter of one phase is only read backwards, which costs nothing. */
static struct split split_of(const struct conv_problem *p, uint64_t workspace_limit)
{
    struct split s = {p, (int)count_phases(&p->window), .copy.role = ROLE_WORKSPACE};
    uint64_t bytes = (uint64_t)turned_bytes(p);
    bool only_reversed =
        s.count == 1 && p->groups == p->x.extent[AXIS_C] && conv_group_outputs(p) == 1;
    s.copies_filter = !only_reversed && bytes <= workspace_limit && bytes <= MAX_TURNED_BYTES;
    uint64_t left = workspace_limit - (s.copies_filter ? bytes : 0);
    s.workspace_limit = left / (uint64_t)s.count / WORKSPACE_ALIGNMENT * WORKSPACE_ALIGNMENT;
    return s;
}

static const char *split_needs(const struct conv_problem *p)
{
    if (p->pad_mode != PTX_PAD_ZEROS || !conv_has_modest_axes(p))
        return "padding with zeros, and axes below 2^30";
    for (int axis = AXIS_D; axis < AXES; axis++) {
        int32_t stride = p->window.stride[axis];
        if (phasing_of(&p->window, axis).count != stride || p->x.extent[axis] < stride)
            return "taps and inputs at every remainder of the stride";
    }
    return count_phases(&p->window) > MAX_PHASES ? "strides whose product is at most 16" : NULL;
}

static void take_phase(const struct conv_problem *p, int axis, int phase, struct conv_problem *sub)
{
    const struct window *window = &p->window;
    int64_t stride = window->stride[axis];
    int64_t start = (int64_t)phase * window->dilation[axis] - window->pad[axis];
    int64_t skipped = -floor_div(start, stride), first = start + skipped * stride;
    int32_t taps = sub->window.taps[axis] = phase_taps(window, axis, phase);
    sub->window.dilation[axis] = taps > 1 ? window->dilation[axis] : 1;
    sub->window.pad[axis] = (int32_t)((int64_t)(taps - 1) * window->dilation[axis] - skipped);
    conv_take_outputs(
        sub, axis,
        (struct progression){first, stride, ceil_div(p->x.extent[axis] - first, stride)});
}

/* False if the filter has no view. */
static bool phase_problem(const struct split *s, int index, struct conv_problem *sub)
{
    const struct conv_problem *p = s->p;
    int phase[AXES] = {0};
    *sub = reversed_problem(p);
    for (int axis = AXIS_W; axis >= AXIS_D; index /= p->window.stride[axis--]) {
        phase[axis] = index % p->window.stride[axis];
        take_phase(p, axis, phase[axis], sub);
    }
    if (!s->copies_filter)
        return turn_in_place(p, phase, &sub->w);
    sub->w = turned_phase(p, phase, s->copy);
    return true;
}

struct phases phases_of(const struct conv_problem *p, const struct choices *choices)
{
    struct phases phases = {split_needs(p)};
    if (phases.needs)
        return phases;
    struct split s = split_of(p, choices->workspace_limit);
    if (!phase_problem(&s, 0, &phases.first))
        return (struct phases){"workspace for a copy of a grouped filter"};
    phases.workspace_limit = s.workspace_limit;
    phases.others_us = s.copies_filter ? turn_us(p, choices->target) : 0;
    for (int i = 1; i < s.count; i++) {
        struct conv_problem sub;
        phase_problem(&s, i, &sub);
        phases.others_us += conv_best_us(&sub, s.workspace_limit, choices);
    }
    return phases;
}

const char *list_by_phases(const struct phases *phases, const struct conv_engine *engine,
                           struct choices *choices)
{
    if (phases->needs || !is_wanted(choices, phases->others_us))
        return phases->needs;
    uint64_t limit = choices->workspace_limit;
    choices->workspace_limit = phases->workspace_limit;
    choices->to_beat -= choices->to_beat ? phases->others_us : 0;
    const char *needs = engine->list(&phases->first, choices);
    choices->workspace_limit = limit;
    for (int i = 0; i < choices->count; i++)
        choices->best[i].microseconds += phases->others_us;
    return needs;
}

void append_phases(const struct conv_problem *p, const struct candidate *first,
                   struct recipe *recipe)
{
    struct split s = split_of(p, recipe->workspace_limit);
    if (s.copies_filter)
        s.copy = append_turn(p, TURNED_APART, recipe);
    for (int i = 0; i < s.count; i++) {
        struct conv_problem sub;
        phase_problem(&s, i, &sub);
        if (i == 0)
            conv_append_candidate(first, &sub, recipe);
        else
            conv_append_best(&sub, s.workspace_limit, recipe);
    }
}
