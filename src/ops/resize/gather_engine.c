/* Choosing a thread's share of a gather. */
#include "base/util.h"
#include "ops/resize/engine.h"
#include "ops/resize/gather.h"
#include "ops/resize/sampler.h"

#include <stdio.h>

enum { MOST_LOADED_BYTES = 128, MOST_UNROLLED_TERMS = 128 };

/* With this much of a row to each thread, the warps push each other's lines out of L1. */
enum { CROWDED_BYTES = 400 };

/* Instructions of a thread: to set up an axis with and without a loop, and to weigh a tap. */
enum { LOOPED_AXIS = 80, UNROLLED_AXIS = 50 };
#define TAP_INSTRUCTIONS 10.0

#define TRAFFIC 1.1 /* times the tensors' bytes */

struct gather_config {
    int32_t channels, chunk; /* as in the spec */
};

static int64_t count_items(const struct resize_problem *p, int channels)
{
    int64_t all = p->y.extent[AXIS_C];
    return all ? view_elements(&p->y) / all * ceil_div(all, channels) : 0;
}

static int32_t lanes_of(const struct view *view, int channels)
{
    return (int32_t)min64(view_vector(view, AXIS_C), channels);
}

/* A mean that is under a tenth past a whole number counts as that. */
static double rounded_up(double count, int multiple)
{
    return (double)round_up((int64_t)(count + 0.9), multiple);
}

static double estimate_us(const struct resize_problem *p, const struct gather_config *c,
                          const ptx_target *target)
{
    double loads = (double)c->channels / lanes_of(&p->x, c->channels), terms = resize_terms(p);
    double rows = resize_axis_terms(p, AXIS_D) * resize_axis_terms(p, AXIS_H);
    double columns = rounded_up(resize_axis_terms(p, AXIS_W), (int)max64(c->chunk, 1));
    double turns = c->chunk ? rows * columns / c->chunk : 0,
           weight = TAP_INSTRUCTIONS * p->filter.taps[AXIS_W];
    double step = (double)p->x.extent[AXIS_W] / (double)max64(p->y.extent[AXIS_W], 1);
    double spacing =
        (view_has_channels_last(&p->y) ? c->channels : step) * ptx_type_size(p->x.type);
    double crowding = 1 + (c->chunk ? spacing * loads / CROWDED_BYTES : 0);
    struct resize_work work = {
        .threads = (double)count_items(p, c->channels),
        .instructions = (c->chunk ? LOOPED_AXIS : UNROLLED_AXIS) * p->y.rank + 4 * c->channels +
                        columns * weight + turns * (weight + 3 * c->channels) +
                        rows * columns * ((c->chunk ? 2 : 3) * loads + 2 * c->channels),
        .loads = terms * loads * crowding,
        .load_spacing = spacing,
        .waits = 1 + turns,
        .bytes = TRAFFIC * resize_bytes(p) * crowding,
    };
    return resize_estimate_us(&work, target);
}

static void consider(const struct resize_problem *p, struct gather_config config,
                     struct choices *choices)
{
    offer(choices, &config, sizeof config, estimate_us(p, &config, choices->target));
}

/* What is unrolled must fit the registers. */
static void list_chunks(const struct resize_problem *p, int channels, int shortest,
                        struct choices *choices)
{
    if (!p->gradient && !p->filter.antialias) {
        if (channels * resize_terms(p) <= MOST_UNROLLED_TERMS)
            consider(p, (struct gather_config){channels}, choices);
        return;
    }
    for (int chunk = shortest; chunk <= GATHER_MAX_CHUNK; chunk *= 2)
        if (chunk * channels * ptx_type_size(p->filter.sum) <= MOST_LOADED_BYTES)
            consider(p, (struct gather_config){channels, chunk}, choices);
}

/* Few channels go to one thread. Of many that are innermost, it takes as many as one access holds,
 * so that a warp's accesses have no gaps. Far fewer pay only for wide boxes, and so in long chunks.
 */
static const char *list(const struct resize_problem *p, struct choices *choices)
{
    int64_t all = max64(p->y.extent[AXIS_C], 1);
    int64_t most = min64(all, GATHER_MAX_CHANNELS);
    if (view_has_channels_last(&p->y) && all > GATHER_MAX_CHANNELS)
        most = view_vector(&p->y, AXIS_C);
    for (int channels = 1; channels <= most; channels++)
        if (channels == most ||
            (is_power_of_two(channels) && (all > GATHER_MAX_CHANNELS || all % channels == 0)))
            list_chunks(p, channels, 2 * channels < most ? GATHER_MAX_CHUNK : 2, choices);
    return NULL;
}

static void describe(const void *config, char *text, size_t size)
{
    const struct gather_config *c = config;
    int length =
        snprintf(text, size, "a pixel of %d channel%s", c->channels, c->channels == 1 ? "" : "s");
    if (c->chunk)
        snprintf(text + length, size - (size_t)length, ", %d columns at a time", c->chunk);
}

static void append(const struct resize_problem *problem, const void *config, struct recipe *recipe)
{
    struct resize_problem p = *problem;
    if (resize_has_long_sums(&p))
        p.filter.sum = PTX_F64;
    const struct gather_config *c = config;
    int32_t channels = c->channels;
    struct gather_spec spec = {
        .filter = p.filter,
        .gradient = p.gradient,
        .channels = channels,
        .bundles = (int32_t)ceil_div(p.y.extent[AXIS_C], channels),
        .ragged = p.y.extent[AXIS_C] % channels != 0,
        .load_lanes = lanes_of(&p.x, channels),
        .store_lanes = lanes_of(&p.y, channels),
        .channels_last = view_has_channels_last(&p.y),
        .chunk = c->chunk,
    };
    struct step *step =
        recipe_add(recipe, generate_gather, &spec, sizeof spec, resize_name(&p, "gather").text);
    step_tensor(step, "x", &p.x, false,
                (int64_t[AXES]){[AXIS_C] = channels - 1, [AXIS_W] = c->chunk});
    step_tensor(step, "y", &p.y, true, (int64_t[AXES]){[AXIS_C] = channels - 1});
    step_samplers(step, &p);
    int64_t items = count_items(&p, channels);
    step_size(step, "items", items > INT32_MAX ? PTX_U64 : PTX_U32, items);
    for (int axis = AXIS_D; axis < AXES; axis++)
        step_axis_divisor(step, gather_divisors[axis], p.y.rank, axis, p.y.extent[axis]);
    step_launch(step, ceil_div(min64(items, INT32_MAX), GATHER_THREADS), GATHER_THREADS, 0);
}

const struct resize_engine resize_gather_engine = {
    .name = "gather",
    .list = list,
    .describe = describe,
    .append = append,
};
