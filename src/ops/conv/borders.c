#include "ops/conv/borders.h"

#include "base/util.h"

enum { BORDERS = 2 * (AXES - AXIS_D), LEAST_TIMES_BORDER = 4 };

/* Seen from its far end, an axis has its high padding as the low one. That keeps the input's size
 * out of the window, which is compiled in. */
static void mirror(struct conv_problem *p, int axis)
{
    int64_t reach = window_span(&p->window, axis, p->y.extent[axis]) - p->window.pad[axis];
    p->window.pad[axis] = (int32_t)(reach - p->x.extent[axis]);
    view_select(&p->x, axis, backwards(p->x.extent[axis]));
    view_select(&p->w, axis, backwards(p->w.extent[axis]));
    conv_take_outputs(p, axis, backwards(p->y.extent[axis]));
}

/* The outputs that see the padding at one end of one axis. False if there are none. */
static bool find_border(const struct conv_problem *p, int index, struct conv_problem *border)
{
    int axis = AXIS_D + index / 2;
    if (p->pad_mode == PTX_PAD_ZEROS)
        return false;
    *border = *p;
    border->is_border = true;
    if (index % 2)
        mirror(border, axis);
    int64_t count = ceil_div(max64(border->window.pad[axis], 0), p->window.stride[axis]);
    conv_take_outputs(border, axis, (struct progression){0, 1, min64(count, p->y.extent[axis])});
    return count > 0;
}

/* A border has none of its own, even where the ladder tries it at a larger size. */
const char *borders_need(const struct conv_problem *p)
{
    struct conv_problem border;
    if (p->pad_mode != PTX_PAD_ZEROS && p->epilogue.residual)
        return "padding with zeros, or no residual";
    for (int i = 0; i < BORDERS; i++)
        if (find_border(p, i, &border) &&
            (p->is_border || LEAST_TIMES_BORDER * conv_pixels(&border) > conv_pixels(p)))
            return "padding with zeros, or padding that few outputs see";
    return NULL;
}

/* A border's few blocks wait for memory at each step, and longest where every element is a load of
 * its own. They take this many times what engines estimate for them. */
double borders_us(const struct conv_problem *p, const struct choices *choices)
{
    struct conv_problem border;
    double microseconds = 0;
    for (int i = 0; i < BORDERS; i++)
        microseconds += find_border(p, i, &border) ? conv_best_us(&border, 0, choices) : 0;
    return microseconds * (p->x.stride[AXIS_C] == 1 ? 1.3 : 2.5);
}

void append_borders(const struct conv_problem *p, struct recipe *recipe)
{
    struct conv_problem border;
    for (int i = 0; i < BORDERS; i++)
        if (find_border(p, i, &border))
            conv_append_best(&border, 0, recipe);
}
