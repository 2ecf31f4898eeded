#include "check/conv_sums.h"

enum { OUTSIDE = -1 };

/* A sum that keeps what each addition rounds off (Kahan), so that its length does not matter. */
struct running_sum {
    struct check_sum sum;
    double excess;
};

static void add_term(struct running_sum *running, double term)
{
    double corrected = term - running->excess, next = running->sum.value + corrected;
    running->excess = (next - running->sum.value) - corrected;
    running->sum.value = next;
    running->sum.squares += term * term;
}

/* The fine element that a position, perhaps in the padding, stands for. */
static int64_t element_at(uint32_t pad_mode, int64_t position, int64_t extent)
{
    if (position >= 0 && position < extent)
        return position;
    switch (pad_mode) {
    case PTX_PAD_REFLECT:
        return position < 0 ? -position : 2 * (extent - 1) - position;
    case PTX_PAD_REPLICATE:
        return position < 0 ? 0 : extent - 1;
    case PTX_PAD_CIRCULAR:
        return position < 0 ? position + extent : position - extent;
    default:
        return OUTSIDE;
    }
}

/* One element's sum, under way. Its two factors each have a place, which moves axis by axis. */
struct walk {
    const struct convolution *conv;
    enum party wanted, factors[2];
    const struct check_tensor *tensors[2];
    const int64_t *at;
    int64_t inner_count, inner_steps[2]; /* the sum over channels, or over the batch */
    struct running_sum sum;
};

struct places {
    int64_t of[2];
};

static void add_axis(struct walk *walk, int axis, struct places places);

static void add_inner(struct walk *walk, struct places places)
{
    struct running_sum sum = walk->sum;
    for (int64_t i = 0; i < walk->inner_count; i++)
        add_term(&sum,
                 check_tensor_value(walk->tensors[0], places.of[0] + i * walk->inner_steps[0]) *
                     check_tensor_value(walk->tensors[1], places.of[1] + i * walk->inner_steps[1]));
    walk->sum = sum;
}

/* Goes on to the next axis, from one meeting of the three parties along this one. */
static void add_meeting(struct walk *walk, int axis, struct places places,
                        const int64_t index[PARTIES])
{
    for (int i = 0; i < 2; i++)
        places.of[i] += index[walk->factors[i]] * walk->tensors[i]->shape.stride[axis];
    if (axis == CHECK_AXES - 1)
        add_inner(walk, places);
    else
        add_axis(walk, axis + 1, places);
}

/* The meetings at one position of the padded fine tensor. */
static void add_position(struct walk *walk, int axis, struct places places, int64_t position)
{
    const struct conv_axis *a = &walk->conv->axes[axis - DEPTH];
    if (element_at(walk->conv->pad_mode, position, a->extent[FINE]) != walk->at[axis])
        return;
    for (int64_t tap = 0; tap < a->extent[FILTER]; tap++) {
        int64_t distance = position + a->pad_lo - tap * a->dilation, coarse = distance / a->stride;
        if (distance >= 0 && distance % a->stride == 0 && coarse < a->extent[COARSE])
            add_meeting(walk, axis, places, (int64_t[]){[COARSE] = coarse, [FILTER] = tap});
    }
}

static void add_for_fine(struct walk *walk, int axis, struct places places)
{
    const struct conv_axis *a = &walk->conv->axes[axis - DEPTH];
    add_position(walk, axis, places, walk->at[axis]);
    if (walk->conv->pad_mode == PTX_PAD_ZEROS)
        return;
    for (int64_t i = 0; i < a->pad_lo; i++)
        add_position(walk, axis, places, -1 - i);
    for (int64_t i = 0; i < a->pad_hi; i++)
        add_position(walk, axis, places, a->extent[FINE] + i);
}

static void add_axis(struct walk *walk, int axis, struct places places)
{
    if (walk->wanted == FINE) {
        add_for_fine(walk, axis, places);
        return;
    }
    const struct conv_axis *a = &walk->conv->axes[axis - DEPTH];
    enum party summed = walk->wanted == COARSE ? FILTER : COARSE;
    int64_t index[PARTIES] = {0};
    index[walk->wanted] = walk->at[axis];
    for (; index[summed] < a->extent[summed]; index[summed]++) {
        int64_t position = index[COARSE] * a->stride + index[FILTER] * a->dilation - a->pad_lo;
        index[FINE] = element_at(walk->conv->pad_mode, position, a->extent[FINE]);
        if (index[FINE] != OUTSIDE)
            add_meeting(walk, axis, places, index);
    }
}

/* Where each party's share of the sum starts, and the axis along which the inner sum runs. */
struct start {
    int64_t at[PARTIES][CHECK_AXES];
    int inner_axis[PARTIES];
    int64_t inner_count;
};

static struct start start_of(const struct convolution *conv, enum party wanted, const int64_t at[])
{
    int64_t coarse = conv->group_channels[COARSE], fine = conv->group_channels[FINE];
    if (wanted == COARSE)
        return (struct start){
            {[FINE] = {at[BATCH], at[CHANNEL] / coarse * fine}, [FILTER] = {at[CHANNEL]}},
            {[FINE] = CHANNEL, [FILTER] = 1},
            fine};
    if (wanted == FINE)
        return (struct start){{[COARSE] = {at[BATCH], at[CHANNEL] / fine * coarse},
                               [FILTER] = {at[CHANNEL] / fine * coarse, at[CHANNEL] % fine}},
                              {[COARSE] = CHANNEL, [FILTER] = 0},
                              coarse};
    return (struct start){{[COARSE] = {0, at[0]}, [FINE] = {0, at[0] / coarse * fine + at[1]}},
                          {[COARSE] = BATCH, [FINE] = BATCH},
                          conv->batch};
}

struct check_sum conv_sum(const struct convolution *conv,
                          const struct check_tensor *const tensors[PARTIES], const int64_t at[])
{
    enum party wanted = !tensors[COARSE] ? COARSE : !tensors[FINE] ? FINE : FILTER;
    struct start start = start_of(conv, wanted, at);
    struct walk walk = {conv, wanted, .at = at, .inner_count = start.inner_count};
    struct places places;
    for (int i = 0; i < 2; i++) {
        enum party party = walk.factors[i] = (wanted + 1 + i) % PARTIES;
        walk.tensors[i] = tensors[party];
        walk.inner_steps[i] = tensors[party]->shape.stride[start.inner_axis[party]];
        places.of[i] = check_tensor_place(tensors[party], start.at[party]);
    }
    add_axis(&walk, DEPTH, places);
    return walk.sum.sum;
}

struct check_sum channel_sum(const struct check_tensor *tensor, int64_t channel)
{
    const int64_t *extent = tensor->shape.extent;
    struct running_sum sum = {0};
    for (int64_t i = 0; i < check_shape_count(&tensor->shape) / extent[CHANNEL]; i++) {
        int64_t at[CHECK_AXES], rest = i;
        for (int axis = CHECK_AXES - 1; axis >= 0; axis--) {
            at[axis] = axis == CHANNEL ? channel : rest % extent[axis];
            rest /= axis == CHANNEL ? 1 : extent[axis];
        }
        add_term(&sum, check_tensor_value(tensor, check_tensor_place(tensor, at)));
    }
    return sum.sum;
}
