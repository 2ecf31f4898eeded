/* The general resize kernel: any strides and size, antialiasing, and every gradient.
 *
 * A thread owns one pixel of y in a few channels, and sums the box of x that bears on it: the
 * pixel's footprint, or for the gradient the outputs whose footprints hold it. The channels share
 * all the arithmetic of indices and weights. Neighbouring threads own neighbours in y.
 *
 * A plain footprint is a few taps, which are unrolled. Any other box has a run-time size. It is
 * taken a few columns at a time, whose weights are worked out once for all its rows. There is a sum
 * for each axis, so the order is fixed and no sum is longer than the box is wide.
 */
#include "ops/resize/gather.h"

#include "ops/resize/sampler.h"

const char *const gather_divisors[AXES] = {[AXIS_D] = "size_d", "size_h", "size_w"};

struct gather_kernel {
    ptx_builder *b;
    const struct gather_spec *s;
    const struct signature *args;
    struct tensor x, y;
    ptx_val at[AXES]; /* in y, with the first of the thread's channels */
    struct sampler sampler[AXES];
    struct footprint footprint[AXES]; /* forward */
    ptx_val gain[AXES];               /* forward, with antialiasing */
    struct range box[AXES];
    ptx_val in_chunk[GATHER_MAX_CHUNK], chunk_weights[GATHER_MAX_CHUNK];
};

/* One number for each of the thread's channels. */
struct bundle {
    ptx_val of[GATHER_MAX_CHANNELS];
};

/* Whether each element of y is one of x. */
static bool copies(const struct gather_spec *s)
{
    return !s->chunk && s->filter.taps[AXIS_W] == 1;
}

static void locate_pixel(struct gather_kernel *k, ptx_val index)
{
    ptx_builder *b = k->b;
    ptx_val bundle = split_by(b, &index, k->s->channels_last ? k->s->bundles : 1);
    for (int axis = AXIS_W; axis >= AXIS_D; axis--)
        k->at[axis] = split_by_arg(b, &index, k->args, gather_divisors[axis]);
    if (!k->s->channels_last)
        bundle = split_by(b, &index, k->s->bundles);
    k->at[AXIS_C] = ptx_mul(b, bundle, ptx_int(k->s->channels));
    k->at[AXIS_N] = ptx_convert(b, index, PTX_U32);
}

static void find_box(struct gather_kernel *k)
{
    const struct gather_spec *s = k->s;
    for (int axis = AXIS_D; axis < AXES; axis++) {
        struct sampler *sampler = &k->sampler[axis];
        *sampler =
            arg_sampler(k->b, k->args, &s->filter, axis, (s->gradient ? k->y : k->x).extent[axis]);
        if (s->gradient && s->filter.taps[axis]) {
            find_readers(sampler, k->at[axis], k->x.extent[axis], &k->box[axis]);
            continue;
        }
        k->footprint[axis] = footprint_of(sampler, k->at[axis]);
        k->box[axis] = (struct range){ptx_convert(k->b, k->footprint[axis].first, PTX_U32),
                                      ptx_convert(k->b, k->footprint[axis].end, PTX_U32)};
        if (s->filter.antialias && s->filter.taps[axis])
            find_gain(sampler, &k->footprint[axis], &k->gain[axis]);
    }
}

static ptx_val has_channel(struct gather_kernel *k, int c)
{
    if (!k->s->ragged || !c)
        return ptx_bool(true);
    return tensor_holds(k->b, &k->y, AXIS_C, ptx_add(k->b, k->at[AXIS_C], ptx_int(c)));
}

static struct bundle load_bundle(struct gather_kernel *k, ptx_ptr pixel, ptx_val wanted)
{
    ptx_builder *b = k->b;
    int lanes = k->s->load_lanes;
    struct bundle values;
    for (int c = 0; c < k->s->channels; c++) {
        int first = c - c % lanes;
        ptx_val vector = ptx_load_or(b, ptx_and(b, wanted, has_channel(k, first)),
                                     tensor_step(b, &k->x, pixel, AXIS_C, ptx_int(first)),
                                     ptx_zero(ptx_vec(pixel.element, lanes)));
        values.of[c] = ptx_lane(b, vector, c % lanes);
        if (!copies(k->s))
            values.of[c] = ptx_convert(b, values.of[c], k->s->filter.sum);
    }
    return values;
}

/* `sums` plus `values` times a weight. The first term has no sums before it. */
static struct bundle add_term(struct gather_kernel *k, const struct bundle *sums,
                              struct bundle values, ptx_val weight)
{
    for (int c = 0; c < k->s->channels; c++)
        values.of[c] = sums ? ptx_fma(k->b, values.of[c], weight, sums->of[c])
                            : ptx_mul(k->b, values.of[c], weight);
    return values;
}

/* Sums a plain footprint along `axis` and all axes inside it. */
static struct bundle sum_taps(struct gather_kernel *k, int axis, ptx_ptr from)
{
    ptx_builder *b = k->b;
    if (axis == AXES)
        return load_bundle(k, from, ptx_bool(true));
    const struct sampler *sampler = &k->sampler[axis];
    const struct footprint *footprint = &k->footprint[axis];
    struct bundle sums = {0};
    for (int tap = 0; tap < sampler->taps; tap++) {
        ptx_val input = clamp_to_input(sampler, ptx_add(b, footprint->first, ptx_int(tap)));
        struct bundle slice = sum_taps(k, axis + 1, tensor_step(b, &k->x, from, axis, input));
        if (sampler->taps == 1)
            return slice;
        sums = add_term(k, tap ? &sums : NULL, slice, tap_weight(sampler, footprint, tap));
    }
    return sums;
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

/* Columns past the end of the box act as its last, and are not loaded. */
static void weigh_chunk(struct gather_kernel *k, ptx_val first)
{
    ptx_builder *b = k->b;
    ptx_val last = ptx_sub(b, k->box[AXIS_W].end, ptx_int(1));
    for (int i = 0; i < k->s->chunk; i++) {
        ptx_val column = ptx_add(b, first, ptx_int(i));
        k->in_chunk[i] = i ? ptx_le(b, column, last) : ptx_bool(true);
        find_weight(k, AXIS_W, i ? ptx_min(b, column, last) : column, &k->chunk_weights[i]);
    }
}

static struct bundle sum_chunk(struct gather_kernel *k, ptx_ptr first)
{
    struct bundle sums = {0};
    for (int i = 0; i < k->s->chunk; i++) {
        ptx_ptr pixel = tensor_step(k->b, &k->x, first, AXIS_W, ptx_int(i));
        sums = add_term(k, i ? &sums : NULL, load_bundle(k, pixel, k->in_chunk[i]),
                        k->chunk_weights[i]);
    }
    return sums;
}

static struct bundle get_bundle(struct gather_kernel *k, const ptx_var *variables)
{
    struct bundle values = {0};
    for (int c = 0; c < k->s->channels; c++)
        values.of[c] = ptx_get(k->b, variables[c]);
    return values;
}

/* A loop along one axis, around those after it: chunks of W, then D and H, as the rank has them. */
static void sum_range(struct gather_kernel *k, int axis, ptx_ptr from, struct bundle *sums)
{
    ptx_builder *b = k->b;
    int inner = axis != AXIS_W ? axis + 1 : k->s->filter.taps[AXIS_D] ? AXIS_D : AXIS_H;
    ptx_var totals[GATHER_MAX_CHANNELS] = {0};
    for (int c = 0; c < k->s->channels; c++)
        totals[c] = ptx_var_new(b, ptx_zero(k->s->filter.sum));
    ptx_val index, weight = real_constant(k->s->filter.sum, 1);
    ptx_for(b, &index, k->box[axis].first, k->box[axis].end,
            ptx_int(axis == AXIS_W ? k->s->chunk : 1));
    if (axis == AXIS_W)
        weigh_chunk(k, index);
    else
        find_weight(k, axis, index, &weight);
    from = tensor_step(b, &k->x, from, axis, index);
    struct bundle slice;
    if (inner == AXIS_W || !k->s->filter.taps[inner])
        slice = sum_chunk(k, from);
    else
        sum_range(k, inner, from, &slice);
    *sums = get_bundle(k, totals);
    *sums = add_term(k, sums, slice, weight);
    for (int c = 0; c < k->s->channels; c++)
        ptx_set(b, totals[c], sums->of[c]);
    ptx_end_for(b);
    *sums = get_bundle(k, totals);
}

static void store_bundle(struct gather_kernel *k, const struct bundle *sums)
{
    ptx_builder *b = k->b;
    ptx_ptr pixel = tensor_at(b, &k->y, k->at);
    for (int c = 0; c < k->s->channels; c += k->s->store_lanes) {
        ptx_val rounded[GATHER_MAX_CHANNELS];
        for (int lane = 0; lane < k->s->store_lanes; lane++)
            rounded[lane] = ptx_convert(b, sums->of[c + lane], pixel.element);
        ptx_store_if(b, has_channel(k, c), tensor_step(b, &k->y, pixel, AXIS_C, ptx_int(c)),
                     ptx_pack(b, rounded, k->s->store_lanes));
    }
}

void generate_gather(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct gather_kernel k = {b, spec, args, arg_tensor(b, args, "x"), arg_tensor(b, args, "y")};
    /* With registers to spare, the assembler issues all of a chunk's loads together. */
    ptx_launch_bounds(b, GATHER_THREADS, 1);
    ptx_val items = arg_value(b, args, "items"), index;
    ptx_type wide = ptx_type_of(items);
    ptx_for(b, &index, ptx_convert(b, ptx_global_id(b, 0), wide), items,
            ptx_convert(b, ptx_grid_threads(b, 0), wide));
    ptx_section(b, "find the box");
    locate_pixel(&k, index);
    find_box(&k);
    ptx_section(b, "sum it");
    ptx_ptr image = tensor_step(b, &k.x, k.x.base, AXIS_N, k.at[AXIS_N]);
    ptx_ptr plane = tensor_step(b, &k.x, image, AXIS_C, k.at[AXIS_C]);
    struct bundle sums;
    if (k.s->chunk)
        sum_range(&k, AXIS_W, plane, &sums);
    else
        sums = sum_taps(&k, AXIS_D, plane);
    store_bundle(&k, &sums);
    ptx_end_for(b);
}
