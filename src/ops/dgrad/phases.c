#include "ops/dgrad/phases.h"

#include "base/util.h"
#include "ops/conv/selection.h"
#include "ops/dgrad/interleave.h"
#include "ops/dgrad/phase.h"
#include "ops/dgrad/turn.h"
#include "ops/gemm/tma_operands.h"

enum { MAX_PHASES = 16 };

struct split {
    const struct conv_problem *p;
    int count;
    int joined; /* phases along W that one convolution writes */
    bool copies_filter;
    struct place copy;
    uint64_t workspace_limit; /* of one phase */
};

/* Where windows lie side by side along W and channels come last, the inputs under one window are
 * like the channels of one pixel. */
static bool can_join_columns(const struct conv_problem *p)
{
    const struct window *window = &p->window;
    const struct view *x = &p->x;
    return window->taps[AXIS_W] == window->stride[AXIS_W] && window->dilation[AXIS_W] == 1 &&
           !window->pad[AXIS_W] &&
           x->extent[AXIS_W] == p->y.extent[AXIS_W] * window->stride[AXIS_W] && p->groups == 1 &&
           x->stride[AXIS_C] == 1 && x->stride[AXIS_W] == x->extent[AXIS_C] &&
           x->extent[AXIS_C] % TURNED_PHASE_UNIT == 0 && !needs_coordinates(&p->epilogue);
}

static bool has_gaps(const struct conv_problem *p)
{
    const int32_t *stride = p->window.stride;
    return count_phases(&p->window) < (int64_t)stride[AXIS_D] * stride[AXIS_H] * stride[AXIS_W];
}

/* The wgmma kernels turn a filter as they read it. Joining columns saves more, and needs a copy. */
static bool wgmma_reads_in_place(const struct conv_problem *p, const ptx_target *target)
{
    struct conv_problem sub = reversed_problem(p);
    if (target->sm != 90 || target->language ||
        (p->window.stride[AXIS_W] > 1 && can_join_columns(p)))
        return false;
    return turn_in_place(p, (int[AXES]){0}, &sub.w) && filter_is_turned(&sub);
}

/* A depthwise filter of one phase is only read backwards, which costs nothing. */
static struct split split_of(const struct conv_problem *p, const ptx_target *target,
                             uint64_t workspace_limit)
{
    struct split s = {p, (int)count_phases(&p->window), 1, .copy.role = ROLE_WORKSPACE};
    uint64_t bytes = (uint64_t)turned_bytes(p);
    bool only_reversed =
        s.count == 1 && p->groups == p->x.extent[AXIS_C] && conv_group_outputs(p) == 1;
    s.copies_filter = !only_reversed && !wgmma_reads_in_place(p, target) &&
                      bytes <= workspace_limit && bytes <= MAX_TURNED_BYTES;
    if (s.copies_filter && can_join_columns(p)) {
        s.joined = p->window.stride[AXIS_W];
        s.count /= s.joined;
    }
    uint64_t left = workspace_limit - (s.copies_filter ? bytes : 0);
    s.workspace_limit = left / (uint64_t)s.count / WORKSPACE_ALIGNMENT * WORKSPACE_ALIGNMENT;
    return s;
}

static const char *split_needs(const struct conv_problem *p)
{
    if (p->pad_mode != PTX_PAD_ZEROS || !conv_has_modest_axes(p))
        return "padding with zeros, and axes below 2^30";
    for (int axis = AXIS_D; axis < AXES; axis++)
        if (p->x.extent[axis] < p->window.stride[axis])
            return "an input that is no shorter than the stride";
    if (has_gaps(p) && (p->x.stride[AXIS_C] != 1 || view_elements(&p->x) > MAX_INTERLEAVED))
        return "taps at every remainder of the stride, or channels last and under 2^31 results";
    return count_phases(&p->window) > MAX_PHASES ? "at most 16 phases" : NULL;
}

static void take_phase(const struct conv_problem *p, int axis, int phase, struct conv_problem *sub)
{
    const struct window *window = &p->window;
    int64_t stride = window->stride[axis];
    int64_t start = (int64_t)phase * window->dilation[axis] - window->pad[axis];
    int64_t skipped = -floor_div(start, stride), first = start + skipped * stride;
    int32_t taps = sub->window.taps[axis] = phase_taps(window, axis, phase);
    sub->window.dilation[axis] = taps > 1 ? phasing_of(window, axis).dilation : 1;
    sub->window.pad[axis] = (int32_t)((int64_t)(taps - 1) * sub->window.dilation[axis] - skipped);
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
    sub->is_untransformed = index > 0;
    index *= s->joined;
    for (int axis = AXIS_W; axis >= AXIS_D; index /= phasing_of(&p->window, axis--).count) {
        phase[axis] = index % phasing_of(&p->window, axis).count;
        take_phase(p, axis, phase[axis], sub);
    }
    if (!s->copies_filter)
        return turn_in_place(p, phase, &sub->w);
    sub->w = turned_phase(p, phase, s->copy);
    if (s->joined > 1) {
        sub->epilogue.term_period =
            channel_term_count(&p->epilogue) ? (uint32_t)p->x.extent[AXIS_C] : 0;
        sub->w.extent[AXIS_N] = sub->y.extent[AXIS_C] *= s->joined;
    }
    return true;
}

/* With channels first, phases along W share their sectors, which each reads and writes again. No
 * engine's estimate counts that. */
static double shared_sectors_us(const struct conv_problem *p, const ptx_target *target)
{
    int stride = p->window.stride[AXIS_W];
    return stride > 1 && p->x.stride[AXIS_W] == 1
               ? memory_us(target, 3.0 * stride * (double)view_bytes(&p->x))
               : 0;
}

struct phases phases_of(const struct conv_problem *p, const struct choices *choices)
{
    struct phases phases = {split_needs(p)};
    if (phases.needs)
        return phases;
    struct split s = split_of(p, choices->target, choices->workspace_limit);
    if (!phase_problem(&s, 0, &phases.first))
        return (struct phases){"workspace for a copy of a grouped filter"};
    phases.workspace_limit = s.workspace_limit;
    phases.others_us = (s.copies_filter ? turn_us(p, choices->target) : 0) +
                       (has_gaps(p) ? gaps_us(p, choices->target) : 0) +
                       shared_sectors_us(p, choices->target);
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
    struct split s = split_of(p, &recipe->target, recipe->workspace_limit);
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
    if (has_gaps(p))
        append_gaps(p, recipe);
}
