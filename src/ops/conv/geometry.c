/* Facts that follow from a problem, for every engine to share. */
#include "base/util.h"
#include "ops/conv/problem.h"

#include <stdio.h>
#include <stdlib.h>

const struct window one_tap_window = {{1, 1, 1, 1, 1}, {1, 1, 1, 1, 1}, {1, 1, 1, 1, 1}};

void conv_take_outputs(struct conv_problem *p, int axis, struct progression outputs)
{
    struct progression *taken = &p->fusion.taken[axis];
    *taken = (struct progression){taken->first + outputs.first * taken->step,
                                  taken->step * outputs.step, outputs.count};
    view_select(&p->y, axis, outputs);
}

struct conv_problem conv_simplified(const struct conv_problem *original)
{
    struct conv_problem p = *original;
    for (int axis = AXIS_D; axis < AXES; axis++) {
        if (window_taps(&p.window) > 1 || p.window.pad[axis] ||
            window_span(&p.window, axis, p.y.extent[axis]) > p.x.extent[axis])
            return *original;
        p.x.extent[axis] = p.y.extent[axis];
        p.x.stride[axis] *= p.y.extent[axis] > 1 ? p.window.stride[axis] : 1;
        p.window.stride[axis] = 1;
    }
    if (view_flat_stride(&p.x, AXIS_D) && view_flat_stride(&p.y, AXIS_D)) {
        p.x = view_as_one_row(p.x);
        p.y = view_as_one_row(p.y);
        fusion_merge(&p.fusion, MERGES_IMAGE);
    }
    return p;
}

int64_t conv_pixels(const struct conv_problem *p)
{
    return view_elements(&p->y) / p->y.extent[AXIS_C];
}

int64_t conv_group_outputs(const struct conv_problem *p)
{
    return p->y.extent[AXIS_C] / p->groups;
}

int64_t conv_terms(const struct conv_problem *p)
{
    return p->w.extent[AXIS_C] * window_taps(&p->window);
}

double conv_flops(const struct conv_problem *p)
{
    return 2.0 * (double)view_elements(&p->y) * (double)conv_terms(p);
}

double conv_bytes(const struct conv_problem *p)
{
    return (double)(view_bytes(&p->x) + view_bytes(&p->w) + view_bytes(&p->y)) + epilogue_bytes(p);
}

int64_t conv_fair_workspace(const struct conv_problem *p, uint64_t limit)
{
    enum { ALWAYS_FAIR = 64 << 20 };
    int64_t fair = max64((int64_t)conv_bytes(p), ALWAYS_FAIR);
    return limit < (uint64_t)fair ? (int64_t)limit : fair;
}

double conv_bytes_touched(const struct conv_problem *p)
{
    double input = (double)view_bytes(&p->x);
    for (int axis = AXIS_D; axis < AXES; axis++)
        if (p->window.stride[axis] > p->window.taps[axis] && p->x.stride[axis] != 1)
            input *= (double)p->window.taps[axis] / p->window.stride[axis];
    return input + (double)(view_bytes(&p->w) + view_bytes(&p->y)) + epilogue_bytes(p);
}

bool conv_reaches_padding(const struct conv_problem *p, int axis)
{
    int64_t pad = p->window.pad[axis];
    return pad > 0 || window_span(&p->window, axis, p->y.extent[axis]) - pad > p->x.extent[axis];
}

bool conv_is_one_to_one(const struct conv_problem *p, int axis)
{
    return p->window.taps[axis] == 1 && p->window.stride[axis] == 1 && !p->window.pad[axis] &&
           p->x.extent[axis] == p->y.extent[axis];
}

bool conv_maps_pixel_to_pixel(const struct conv_problem *p)
{
    return conv_is_one_to_one(p, AXIS_D) && conv_is_one_to_one(p, AXIS_H) &&
           conv_is_one_to_one(p, AXIS_W);
}

bool conv_has_modest_axes(const struct conv_problem *p)
{
    enum { LONGEST = 1 << 30, WIDEST_STEP = 1 << 16 };
    const struct window *window = &p->window;
    for (int axis = 0; axis < AXES; axis++)
        if (p->x.extent[axis] > LONGEST || window->stride[axis] > WIDEST_STEP ||
            window->dilation[axis] > WIDEST_STEP ||
            window_span(window, axis, p->y.extent[axis]) + llabs(window->pad[axis]) > LONGEST)
            return false;
    return true;
}

static void find_overhangs(const struct conv_problem *p, const int32_t tile[AXES],
                           int64_t past_x[AXES], int64_t past_y[AXES])
{
    for (int axis = 0; axis < AXES; axis++) {
        past_y[axis] = tile ? tile[axis] : 0;
        int64_t reach = window_span(&p->window, axis, p->y.extent[axis] + past_y[axis]);
        past_x[axis] = llabs(p->window.pad[axis]) + max64(reach - p->x.extent[axis], 0);
    }
}

void step_gradient_inputs(struct step *step, const struct conv_problem *p, const int32_t tile[AXES])
{
    int64_t past_x[AXES], past_y[AXES];
    find_overhangs(p, tile, past_x, past_y);
    step_tensor(step, "x", &p->x, false, past_x);
    step_tensor(step, "y", &p->y, false, past_y);
}

void step_conv_tensors(struct step *step, const struct conv_problem *p, const int32_t tile[AXES])
{
    int64_t past_x[AXES], past_y[AXES];
    find_overhangs(p, tile, past_x, past_y);
    step_tensor(step, "x", &p->x, false, past_x);
    step_fixed_tensor(step, "w", &p->w, false);
    step_tensor(step, "y", &p->y, true, past_y);
    step_epilogue(step, p);
}

struct conv_name conv_name(const struct conv_problem *p, const char *family)
{
    char filter[32];
    int length = 0;
    for (int axis = AXES - p->x.rank; axis < AXES; axis++)
        length += snprintf(filter + length, sizeof filter - (size_t)length, "%s%d",
                           length ? "x" : "", p->window.taps[axis]);
    struct conv_name name;
    snprintf(name.text, sizeof name.text, "%s_%s_%s_%s", family, filter, ptx_type_name(p->math),
             view_has_channels_last(&p->y) ? "nhwc" : "nchw");
    return name;
}
