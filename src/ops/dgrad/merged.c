/* A data gradient as one forward convolution that has every phase among its output channels, and
 * then an interleaving. That costs a trip through the workspace, but the phases share their loads
 * and fill the tiles, and they may be many, empty, or folded by a padding mode. */
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/dgrad/interleave.h"
#include "ops/dgrad/phase.h"
#include "ops/dgrad/turn.h"
#include "ops/stage/box.h"

#include <stdio.h>

enum { LONG_ROW = 48, ROW_UNIT = 8 };

/* The elements of the phases that the input has a copy in. Channels first, rows are rounded up to
 * what suits vectors. */
static void lay_out_axis(const struct conv_problem *p, int axis, struct merged_phases *merged)
{
    const struct window *window = &p->window;
    struct phasing phasing = phasing_of(window, axis);
    int64_t first = 0, end = p->y.extent[axis] + (int64_t)(phasing.taps - 1) * phasing.dilation;
    if (p->pad_mode == PTX_PAD_ZEROS) {
        int64_t last_start = (int64_t)(phasing.count - 1) * window->dilation[axis];
        first = max64(-floor_div(last_start - window->pad[axis], window->stride[axis]), 0);
        end = min64(end,
                    floor_div(window->pad[axis] + p->x.extent[axis] - 1, window->stride[axis]) + 1);
    }
    int64_t count = max64(end - first, 1);
    if (axis == AXIS_W && phasing.taps > 1 && box_vector_axis(&p->x) == AXIS_W)
        count = round_up(count, count >= LONG_ROW ? ROW_UNIT : 2);
    merged->first[axis] = (int32_t)first;
    merged->view.extent[axis] = count;
}

/* Sums that are not yet the result keep their precision. */
static struct merged_phases lay_out(const struct conv_problem *p)
{
    const struct epilogue *e = &p->epilogue;
    bool is_final = p->pad_mode == PTX_PAD_ZEROS && !channel_term_count(e) && !e->residual &&
                    !e->is_custom && !e->activation.kind;
    struct merged_phases merged = {
        {{ROLE_WORKSPACE},
         is_final ? p->x.type : sum_type(p->math),
         p->x.rank,
         WORKSPACE_ALIGNMENT,
         {p->x.extent[AXIS_N], p->x.extent[AXIS_C] * count_phases(&p->window)}}};
    for (int axis = AXIS_D; axis < AXES; axis++)
        lay_out_axis(p, axis, &merged);
    return merged;
}

static struct conv_problem forward_problem(const struct conv_problem *p,
                                           struct merged_phases *merged, struct place filter)
{
    struct conv_problem forward = reversed_problem(p);
    forward.is_untransformed = true;
    view_make_dense(&merged->view, view_has_channels_last(&p->x) ? PTX_NHWC : PTX_NCHW);
    forward.y = merged->view;
    forward.w = turned_merged(p, filter);
    forward.epilogue = (struct epilogue){.type = forward.y.type};
    forward.fusion = (struct fusion){0};
    for (int axis = AXIS_D; axis < AXES; axis++) {
        struct phasing phasing = phasing_of(&p->window, axis);
        forward.window.taps[axis] = phasing.taps;
        forward.window.dilation[axis] = phasing.taps > 1 ? phasing.dilation : 1;
        forward.window.pad[axis] = (phasing.taps - 1) * phasing.dilation - merged->first[axis];
    }
    return forward;
}

static double bytes_of(const struct conv_problem *p, const struct merged_phases *merged)
{
    double bytes = ptx_type_size(merged->view.type);
    for (int axis = 0; axis < AXES; axis++)
        bytes *= (double)merged->view.extent[axis];
    return bytes + (double)turned_bytes(p);
}

/* Of the workspace, for the forward convolution. */
static uint64_t left_over(uint64_t limit, double bytes)
{
    uint64_t taken = (uint64_t)round_up((int64_t)bytes, WORKSPACE_ALIGNMENT);
    return limit > taken ? limit - taken : 0;
}

/* The zero taps of the shorter phases would spread a NaN. */
static const char *needs(const struct conv_problem *p)
{
    if (!conv_has_modest_axes(p) || view_elements(&p->x) > MAX_INTERLEAVED ||
        turned_bytes(p) > MAX_TURNED_BYTES)
        return "axes below 2^30, fewer than 2^31 results, and a filter of at most 1 GiB";
    for (int axis = AXIS_D; axis < AXES; axis++) {
        struct phasing phasing = phasing_of(&p->window, axis);
        if (p->strict && phasing.count * phasing.taps != p->window.taps[axis])
            return "phases with equally many taps, or no strict";
    }
    return NULL;
}

static const char *list(const struct conv_problem *p, struct choices *choices)
{
    enum { MOST_TIMES_FAIR = 4 };
    if (needs(p))
        return needs(p);
    struct merged_phases merged = lay_out(p);
    double bytes = bytes_of(p, &merged);
    bool fits = p->batch_invariant
                    ? choices->workspace_limit == UINT64_MAX
                    : bytes <= (double)choices->workspace_limit &&
                          bytes <= MOST_TIMES_FAIR * (double)conv_fair_workspace(p, UINT64_MAX);
    if (!fits)
        return "workspace for the phases, and for batch invariance no limit to it";
    struct conv_problem forward = forward_problem(p, &merged, (struct place){ROLE_WORKSPACE});
    double us = turn_us(p, choices->target) + interleave_us(p, &merged, choices->target);
    int32_t phases = (int32_t)count_phases(&p->window);
    if (is_wanted(choices, us + memory_us(choices->target, conv_bytes(&forward))))
        offer(choices, &phases, sizeof phases,
              us + conv_best_us(&forward, left_over(choices->workspace_limit, bytes), choices));
    return NULL;
}

static void describe(const void *config, char *text, size_t size)
{
    snprintf(text, size, "phases %d", *(const int32_t *)config);
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    (void)config;
    struct merged_phases merged = lay_out(p);
    struct place filter = append_turn(p, TURNED_MERGED, recipe);
    merged.view.place = recipe_reserve(recipe, view_bytes(&merged.view));
    struct conv_problem forward = forward_problem(p, &merged, filter);
    conv_append_best(&forward, left_over(recipe->workspace_limit, bytes_of(p, &merged)), recipe);
    append_interleave(p, &merged, recipe);
}

const struct conv_engine dgrad_merged_engine = {
    .name = "dgrad_merged",
    .algorithm = PTX_CONV_IM2COL_GEMM,
    .list = list,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
    .invariance = INVARIANT_CONFIG,
};
