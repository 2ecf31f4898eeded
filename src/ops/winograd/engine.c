/* Winograd: transform the filter, then for each chunk of tiles transform the input, give the
 * products to the best engine for a grouped 1x1 problem, and transform the sums back. Tiles count
 * through all images, so a chunk may have any length. */
#include "ops/conv/engine.h"

#include "ops/winograd/kernels.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TAPS = 5, MOST_TILES = 1 << 30 };

/* The smaller sizes mostly stay in L2 from one step to the next. */
enum { CACHED_BYTES = 40 << 20 };
static const int64_t chunk_budgets[] = {INT64_C(1) << 30, CACHED_BYTES, 28 << 20};

struct winograd_config {
    struct winograd_form form;
    int32_t chunk; /* tiles */
};

static int64_t count_tiles(const struct conv_problem *p, const struct winograd_form *form)
{
    int64_t tiles = 1;
    for (int axis = 0; axis < AXES; axis++)
        tiles *= tiles_along(p, form, axis);
    return tiles;
}

static bool has_channels_inner(const struct view *image)
{
    return llabs(image->stride[AXIS_C]) <= llabs(image->stride[AXIS_W]);
}

static struct view transformed_image(const struct view *image, const struct winograd_config *c)
{
    return view_in_workspace(image->type, 1, form_points(&c->form) * image->extent[AXIS_C],
                             c->chunk, has_channels_inner(image) ? PTX_NHWC : PTX_NCHW);
}

/* Its tensors have no places yet. */
static struct conv_problem products_of(const struct conv_problem *p,
                                       const struct winograd_config *c)
{
    int points = form_points(&c->form);
    return (struct conv_problem){
        .x = transformed_image(&p->x, c),
        .w = view_in_workspace(p->w.type, points * p->w.extent[AXIS_N], p->w.extent[AXIS_C], 1,
                               PTX_NHWC),
        .y = transformed_image(&p->y, c),
        .window = one_tap_window,
        .groups = points * p->groups,
        .math = p->math,
        .epilogue = {p->y.type},
    };
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    const struct winograd_config *c = config;
    struct conv_problem products = products_of(p, c);
    products.w.place = recipe_reserve(recipe, view_bytes(&products.w));
    products.x.place = recipe_reserve(recipe, view_bytes(&products.x));
    products.y.place = recipe_reserve(recipe, view_bytes(&products.y));
    append_filter_transform(recipe, p, &c->form, &products.w);
    struct step *first = append_input_transform(recipe, p, &c->form, &products.x);
    conv_append_best(&products, 0, recipe);
    append_output_transform(recipe, p, &c->form, &products.y);
    steps_repeat(first, ceil_div(count_tiles(p, &c->form), c->chunk));
}

/* Along tiles, a store of under 16 bytes leaves gaps that other stores must fill. */
static double narrow_stores_us(const struct conv_problem *p, const struct winograd_form *form,
                               const ptx_target *target)
{
    const double store_clocks = 0.75;
    int vector = row_vector(form, &p->y);
    if (has_channels_inner(&p->y) || vector * ptx_type_size(p->y.type) == 16)
        return 0;
    return (double)view_elements(&p->y) / vector * store_clocks / target->sm_count / CLOCKS_PER_US;
}

/* The transforms are bound by memory, and L2 is about twice as fast. */
static double transforms_us(const struct conv_problem *p, const struct conv_problem *products,
                            double chunks, const ptx_target *target)
{
    const double step_us = 1.1;
    double chunk_bytes = (double)(view_bytes(&products->x) + view_bytes(&products->y));
    double bytes = conv_bytes(p) + (double)view_bytes(&products->w) +
                   chunks * chunk_bytes / (chunk_bytes <= CACHED_BYTES ? 2 : 1);
    return (1 + 2 * chunks) * step_us + memory_us(target, bytes);
}

/* Chunks are equal, and as far as the room allows they fill the tiles of the products. */
static int32_t chunk_within(int64_t tiles, int64_t fitting)
{
    enum { WIDEST_UNIT = 128, WORTH_A_UNIT = 2 };
    int64_t unit = WIDEST_UNIT;
    while (unit > 1 && unit * WORTH_A_UNIT > min64(fitting, max64(tiles / 4, 8)))
        unit /= 2;
    return (int32_t)round_up(even_part(tiles, round_down(fitting, unit)), unit);
}

static void consider(const struct conv_problem *p, const struct winograd_config *c,
                     struct choices *choices)
{
    struct conv_problem products = products_of(p, c);
    double chunks = (double)ceil_div(count_tiles(p, &c->form), c->chunk);
    double us = transforms_us(p, &products, chunks, choices->target) +
                narrow_stores_us(p, &c->form, choices->target);
    if (is_wanted(choices, us + chunks * memory_us(choices->target, conv_bytes(&products))))
        offer(choices, c, sizeof *c, us + chunks * conv_best_us(&products, 0, choices));
}

static void list_chunks(const struct conv_problem *p, const struct winograd_form *form,
                        struct choices *choices)
{
    struct winograd_config c = {*form, 1};
    struct conv_problem one = products_of(p, &c);
    int64_t tile_bytes = view_bytes(&one.x) + view_bytes(&one.y);
    int64_t room = conv_fair_workspace(p, choices->workspace_limit) - view_bytes(&one.w) -
                   2 * WORKSPACE_ALIGNMENT;
    int32_t last = 0;
    for (int i = 0; i < COUNT_OF(chunk_budgets); i++, last = c.chunk) {
        int64_t fitting = min64(chunk_budgets[i], room) / tile_bytes;
        if (fitting < 1)
            return;
        c.chunk = chunk_within(count_tiles(p, form), fitting);
        if (c.chunk != last)
            consider(p, &c, choices);
    }
}

/* The share of the taps that meet the input and not its padding. Errors come from a whole tile, so
 * they weigh more where that is small. */
static double live_share(const struct conv_problem *p, int axis)
{
    int64_t outputs = p->y.extent[axis], live = 0;
    for (int tap = 0; tap < p->window.taps[axis]; tap++) {
        int64_t first = (int64_t)p->window.pad[axis] - tap;
        live += max64(min64(first + p->x.extent[axis], outputs) - max64(first, 0), 0);
    }
    return (double)live / (double)(outputs * p->window.taps[axis]);
}

/* Whether a tile's worst output keeps the type's error bound, whichever engine multiplies. A sum
 * gains half a rounding's variance with each term. The transforms, and the truncation in split
 * precision, add a fixed amount. Errors are in units of one rounding's RMS, with a tenth to spare.
 */
static bool is_accurate(const struct conv_problem *p, const struct winograd_form *form)
{
    const double fixed_variance = 24, f32_bound = 0.9e-5 / 2.5e-8, f64_bound = 0.9e-13 / 4.7e-17;
    double bound = p->math == PTX_F32 ? f32_bound : f64_bound;
    double variance = fixed_variance + (double)p->w.extent[AXIS_C] / 2;
    double signal = live_share(p, AXIS_H) * live_share(p, AXIS_W);
    return form_variance_gain(form) * variance <= bound * bound * signal;
}

/* False if a tile would have a single output along an axis that is transformed. */
static bool make_form(const struct window *window, int points, struct winograd_form *form)
{
    for (int axis = 0; axis < AXES; axis++) {
        form->taps[axis] = window->taps[axis];
        form->points[axis] = window->taps[axis] > 1 ? points : 1;
    }
    return points > max64(window->taps[AXIS_H], window->taps[AXIS_W]);
}

static const char *needs(const struct conv_problem *p)
{
    const struct window *window = &p->window;
    if (p->math != PTX_F32 && p->math != PTX_F64)
        return "f32 or f64";
    if (p->strict)
        return "leave to mix the inputs of a tile, which strict denies";
    if (window_taps(window) == 1 || window->taps[AXIS_D] > 1 || window->taps[AXIS_H] > MOST_TAPS ||
        window->taps[AXIS_W] > MOST_TAPS)
        return "a filter of several taps, at most 5x5";
    for (int axis = AXIS_D; axis < AXES; axis++)
        if (window->stride[axis] > 1 || (window->dilation[axis] > 1 && window->taps[axis] > 1))
            return "stride 1 and dilation 1";
    if (!conv_has_modest_axes(p) || conv_pixels(p) > MOST_TILES ||
        p->w.extent[AXIS_N] * p->w.extent[AXIS_C] > INT32_MAX / (MOST_POINTS * MOST_POINTS))
        return "at most 2^30 pixels, and under 2^25 pairs of channels";
    return NULL;
}

static const char *list(const struct conv_problem *p, struct choices *choices)
{
    if (needs(p))
        return needs(p);
    const struct winograd_config *only = choices->only;
    const char *lack = "fewer input channels or less padding, to keep the error bound";
    for (int points = MOST_POINTS; points >= FEWEST_POINTS; points -= 2) {
        struct winograd_form form;
        if (!make_form(&p->window, points, &form) || !is_accurate(p, &form) ||
            (only && memcmp(&form, &only->form, sizeof form) != 0))
            continue;
        list_chunks(p, &form, choices);
        lack = "workspace for the transformed filter and one tile";
    }
    return lack;
}

static void describe(const void *config, char *text, size_t size)
{
    const struct winograd_config *c = config;
    snprintf(text, size, "F(%dx%d,%dx%d), chunks of %d tiles", form_outputs(&c->form, AXIS_H),
             form_outputs(&c->form, AXIS_W), c->form.taps[AXIS_H], c->form.taps[AXIS_W], c->chunk);
}

const struct conv_engine winograd_engine = {
    .name = "winograd",
    .algorithm = PTX_CONV_WINOGRAD,
    .list = list,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
    .invariance = INVARIANT_CONFIG,
};
