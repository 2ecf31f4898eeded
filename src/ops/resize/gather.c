/* The general resize kernel: any strides and size, antialiasing, and every gradient.
 *
 * A thread owns one pixel of y in a few channels, and sums the box of x that bears on it: the
 * pixel's footprint, or for the gradient the outputs whose footprints hold it. The channels share
 * all the arithmetic of indices and weights. There is a loop and a sum for each axis, so the order
 * is fixed and no sum is longer than the box is wide. Neighbouring threads own neighbours in y.
 */
#include "base/util.h"
#include "ops/resize/engine.h"
#include "ops/resize/sampler.h"

#include <stdio.h>

enum { THREADS = 128, MAX_CHANNELS = 8, LONGEST_F32_SUM = 4096, WARP_L1_BYTES = 4096 };

struct gather_config {
    int32_t channels; /* of one thread */
};

struct gather_spec {
    struct filter filter;
    int32_t gradient;
    int32_t channels, bundles; /* of one thread, and how many such there are */
    int32_t ragged;            /* the last bundle has fewer channels */
    int32_t load_lanes, store_lanes;
    int32_t channels_last;
    int32_t copies; /* each element of y is one of x */
};

static const char *const divisors[AXES] = {[AXIS_D] = "size_d", "size_h", "size_w"};

struct gather_kernel {
    ptx_builder *b;
    const struct gather_spec *s;
    const struct signature *args;
    struct tensor x, y;
    ptx_val at[AXES]; /* in y, with the first of the thread's channels */
    struct sampler sampler[AXES];
    struct footprint footprint[AXES]; /* forward */
    ptx_val gain[AXES];               /* forward, with antialiasing */
    struct readers readers[AXES];     /* gradient */
};

/* One number for each of the thread's channels. */
struct bundle {
    ptx_val of[MAX_CHANNELS];
};

static void locate_pixel(struct gather_kernel *k, ptx_val index)
{
    ptx_builder *b = k->b;
    ptx_val bundle = split_by(b, &index, k->s->channels_last ? k->s->bundles : 1);
    for (int axis = AXIS_W; axis >= AXIS_D; axis--)
        k->at[axis] = split_by_arg(b, &index, k->args, divisors[axis]);
    if (!k->s->channels_last)
        bundle = split_by(b, &index, k->s->bundles);
    k->at[AXIS_C] = ptx_mul(b, bundle, ptx_int(k->s->channels));
    k->at[AXIS_N] = ptx_convert(b, index, PTX_U32);
}

static void find_box(struct gather_kernel *k)
{
    const struct gather_spec *s = k->s;
    for (int axis = AXIS_D; axis < AXES; axis++) {
        if (!s->filter.taps[axis])
            continue;
        struct sampler *sampler = &k->sampler[axis];
        *sampler =
            arg_sampler(k->b, k->args, &s->filter, axis, (s->gradient ? k->y : k->x).extent[axis]);
        if (s->gradient) {
            find_readers(sampler, k->at[axis], k->x.extent[axis], &k->readers[axis]);
            continue;
        }
        k->footprint[axis] = footprint_of(sampler, k->at[axis]);
        if (s->filter.antialias)
            find_gain(sampler, &k->footprint[axis], &k->gain[axis]);
    }
}

static ptx_val has_channel(struct gather_kernel *k, int c)
{
    if (!k->s->ragged || !c)
        return ptx_bool(true);
    return tensor_holds(k->b, &k->y, AXIS_C, ptx_add(k->b, k->at[AXIS_C], ptx_int(c)));
}

static struct bundle load_bundle(struct gather_kernel *k, ptx_ptr pixel)
{
    ptx_builder *b = k->b;
    int lanes = k->s->load_lanes;
    struct bundle values;
    for (int c = 0; c < k->s->channels; c++) {
        int first = c - c % lanes;
        ptx_val vector = ptx_load_or(b, has_channel(k, first),
                                     tensor_step(b, &k->x, pixel, AXIS_C, ptx_int(first)),
                                     ptx_zero(ptx_vec(pixel.element, lanes)));
        values.of[c] = ptx_lane(b, vector, c % lanes);
        if (!k->s->copies)
            values.of[c] = ptx_convert(b, values.of[c], k->s->filter.sum);
    }
    return values;
}

static void sum_box(struct gather_kernel *k, int axis, ptx_ptr from, struct bundle *sums);

static void sum_slice(struct gather_kernel *k, int axis, ptx_ptr from, ptx_val index,
                      struct bundle *sums)
{
    sum_box(k, axis + 1, tensor_step(k->b, &k->x, from, axis, index), sums);
}

/* A plain footprint is a few taps, and is unrolled. */
static void sum_taps(struct gather_kernel *k, int axis, ptx_ptr from, struct bundle *sums)
{
    ptx_builder *b = k->b;
    const struct sampler *sampler = &k->sampler[axis];
    const struct footprint *footprint = &k->footprint[axis];
    for (int tap = 0; tap < sampler->taps; tap++) {
        ptx_val input = clamp_to_input(sampler, ptx_add(b, footprint->first, ptx_int(tap)));
        ptx_val weight = tap_weight(sampler, footprint, tap);
        struct bundle slice;
        sum_slice(k, axis, from, input, k->s->copies ? sums : &slice);
        for (int c = 0; c < k->s->channels && !k->s->copies; c++)
            sums->of[c] = tap ? ptx_fma(b, slice.of[c], weight, sums->of[c])
                              : ptx_mul(b, slice.of[c], weight);
    }
}

/* The weight that joins the thread's pixel to the slice of x at `index`. */
static void find_weight(struct gather_kernel *k, int axis, ptx_val index, ptx_val *weight)
{
    const struct sampler *sampler = &k->sampler[axis];
    bool gradient = k->s->gradient;
    ptx_val input = gradient ? k->at[axis] : index, gain = k->gain[axis];
    struct footprint footprint = gradient ? footprint_of(sampler, index) : k->footprint[axis];
    if (!k->s->filter.antialias) {
        *weight = sampler->taps == 1 ? tap_weight(sampler, &footprint, 0)
                                     : input_weight(sampler, &footprint, input);
        return;
    }
    if (gradient)
        find_gain(sampler, &footprint, &gain);
    ptx_val point = ptx_convert(k->b, input, PTX_S32);
    *weight = ptx_mul(k->b, widened_weight(sampler, &footprint, point), gain);
}

static void sum_range(struct gather_kernel *k, int axis, ptx_ptr from, struct bundle *sums)
{
    ptx_builder *b = k->b;
    ptx_var totals[MAX_CHANNELS];
    for (int c = 0; c < k->s->channels; c++)
        totals[c] = ptx_var_new(b, ptx_zero(k->s->filter.sum));
    ptx_val index, weight;
    if (k->s->gradient)
        ptx_for(b, &index, k->readers[axis].first, k->readers[axis].end, ptx_int(1));
    else
        ptx_for(b, &index, k->footprint[axis].first, k->footprint[axis].end, ptx_int(1));
    struct bundle slice, grown;
    sum_slice(k, axis, from, index, &slice);
    find_weight(k, axis, index, &weight);
    for (int c = 0; c < k->s->channels; c++)
        grown.of[c] = ptx_fma(b, slice.of[c], weight, ptx_get(b, totals[c]));
    for (int c = 0; c < k->s->channels; c++)
        ptx_set(b, totals[c], grown.of[c]);
    ptx_end_for(b);
    for (int c = 0; c < k->s->channels; c++)
        sums->of[c] = ptx_get(b, totals[c]);
}

/* Sums along `axis` and all axes inside it. */
static void sum_box(struct gather_kernel *k, int axis, ptx_ptr from, struct bundle *sums)
{
    if (axis == AXES)
        *sums = load_bundle(k, from);
    else if (!k->s->filter.taps[axis])
        sum_box(k, axis + 1, from, sums);
    else if (k->s->gradient || k->s->filter.antialias)
        sum_range(k, axis, from, sums);
    else
        sum_taps(k, axis, from, sums);
}

static void store_bundle(struct gather_kernel *k, const struct bundle *sums)
{
    ptx_builder *b = k->b;
    ptx_ptr pixel = tensor_at(b, &k->y, k->at);
    for (int c = 0; c < k->s->channels; c += k->s->store_lanes) {
        ptx_val rounded[MAX_CHANNELS];
        for (int lane = 0; lane < k->s->store_lanes; lane++)
            rounded[lane] = ptx_convert(b, sums->of[c + lane], pixel.element);
        ptx_store_if(b, has_channel(k, c), tensor_step(b, &k->y, pixel, AXIS_C, ptx_int(c)),
                     ptx_pack(b, rounded, k->s->store_lanes));
    }
}

static void generate(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct gather_kernel k = {b, spec, args, arg_tensor(b, args, "x"), arg_tensor(b, args, "y")};
    ptx_val items = arg_value(b, args, "items"), index;
    ptx_type wide = ptx_type_of(items);
    ptx_for(b, &index, ptx_convert(b, ptx_global_id(b, 0), wide), items,
            ptx_convert(b, ptx_grid_threads(b, 0), wide));
    ptx_section(b, "find the box");
    locate_pixel(&k, index);
    find_box(&k);
    ptx_section(b, "sum it");
    ptx_ptr image = tensor_step(b, &k.x, k.x.base, AXIS_N, k.at[AXIS_N]);
    struct bundle sums;
    sum_box(&k, AXIS_D, tensor_step(b, &k.x, image, AXIS_C, k.at[AXIS_C]), &sums);
    store_bundle(&k, &sums);
    ptx_end_for(b);
}

/* ---- Planning ---- */

static int64_t count_items(const struct resize_problem *p, int channels)
{
    int64_t all = p->y.extent[AXIS_C];
    return all ? view_elements(&p->y) / all * ceil_div(all, channels) : 0;
}

static int32_t lanes_of(const struct view *view, int channels)
{
    return (int32_t)min64(view_vector(view, AXIS_C), channels);
}

static bool has_channels_last(const struct resize_problem *p)
{
    return p->y.extent[AXIS_C] > 1 && p->y.stride[AXIS_C] == 1;
}

static double estimate_us(const struct resize_problem *p, int channels, const ptx_target *target)
{
    bool unrolled = !p->gradient && !p->filter.antialias;
    double loads = (double)channels / lanes_of(&p->x, channels), terms = resize_terms(p);
    double weighing = unrolled ? 2 : 12.0 * p->filter.taps[AXIS_W];
    double step = (double)p->x.extent[AXIS_W] / (double)max64(p->y.extent[AXIS_W], 1);
    struct resize_work work = {
        .threads = (double)count_items(p, channels),
        .instructions =
            40 * p->y.rank + 4 * channels + terms * (weighing + 3 * loads + 2 * channels),
        .loads = terms * loads,
        .load_spacing = (has_channels_last(p) ? channels : step) * ptx_type_size(p->x.type),
        .waits = unrolled ? 1 : 1 + terms / 4,
        .bytes = 1.1 * resize_bytes(p),
    };
    /* The lines that a warp steps through must stay in its share of L1. */
    if (!unrolled && 32 * work.load_spacing * loads > WARP_L1_BYTES)
        work.bytes *= 3;
    return resize_estimate_us(&work, target);
}

/* With channels last, a thread takes no more than one access holds, or the warp's would have gaps.
 */
static const char *list(const struct resize_problem *p, struct choices *choices)
{
    int64_t most = min64(2 * p->y.extent[AXIS_C] - 1, MAX_CHANNELS);
    if (has_channels_last(p) && p->y.extent[AXIS_C] > MAX_CHANNELS)
        most = view_vector(&p->y, AXIS_C);
    if (!p->gradient && !p->filter.antialias && resize_terms(p) > 16)
        most = min64(most, 2); /* the taps are unrolled */
    for (int channels = 1; channels <= max64(most, 1); channels *= 2)
        offer(choices, &(struct gather_config){channels}, sizeof(struct gather_config),
              estimate_us(p, channels, choices->target));
    return NULL;
}

static void describe(const void *config, char *text, size_t size)
{
    int channels = ((const struct gather_config *)config)->channels;
    snprintf(text, size, "a pixel of %d channel%s", channels, channels == 1 ? "" : "s");
}

static bool has_long_sums(const struct resize_problem *p)
{
    for (int axis = AXIS_D; axis < AXES; axis++)
        if (resize_axis_terms(p, axis) > LONGEST_F32_SUM ||
            resize_widening(p, axis) > LONGEST_F32_SUM)
            return true;
    return false;
}

static void append(const struct resize_problem *problem, const void *config, struct recipe *recipe)
{
    struct resize_problem p = *problem;
    if (has_long_sums(&p))
        p.filter.sum = PTX_F64;
    int32_t channels = ((const struct gather_config *)config)->channels;
    struct gather_spec spec = {
        .filter = p.filter,
        .gradient = p.gradient,
        .channels = channels,
        .bundles = (int32_t)ceil_div(p.y.extent[AXIS_C], channels),
        .ragged = p.y.extent[AXIS_C] % channels != 0,
        .load_lanes = lanes_of(&p.x, channels),
        .store_lanes = lanes_of(&p.y, channels),
        .channels_last = has_channels_last(&p),
        .copies = !p.gradient && p.filter.taps[AXIS_W] == 1,
    };
    struct step *step =
        recipe_add(recipe, generate, &spec, sizeof spec, resize_name(&p, "gather").text);
    step_tensor(step, "x", &p.x, false, (int64_t[AXES]){[AXIS_C] = channels - 1});
    step_tensor(step, "y", &p.y, true, (int64_t[AXES]){[AXIS_C] = channels - 1});
    step_samplers(step, &p);
    int64_t items = count_items(&p, channels);
    step_size(step, "items", items > INT32_MAX ? PTX_U64 : PTX_U32, items);
    for (int axis = AXIS_D; axis < AXES; axis++)
        step_axis_divisor(step, divisors[axis], p.y.rank, axis, p.y.extent[axis]);
    step_launch(step, ceil_div(min64(items, INT32_MAX), THREADS), THREADS, 0);
}

const struct resize_engine resize_gather_engine = {"gather", list, describe, append};
