/* A family sets the channels and the filter. Sizes, types and strides are then drawn alike for all.
 * A statement rolls at most once, or in a defined order, so every compiler draws the same. */
#include "conv/draw.h"

#include "check/pattern.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_AXES = 5 };

int64_t setting(const char *name, int64_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoll(text, NULL, 10) : otherwise;
}

struct dice dice_for(uint64_t seed, const char *engine, int64_t number)
{
    uint64_t name = hash_bytes(HASH_START, engine, strlen(engine));
    return (struct dice){.seed = check_random(check_random(seed, name), (uint64_t)number)};
}

int64_t roll(struct dice *dice, int64_t least, int64_t most)
{
    return least +
           (int64_t)(check_random(dice->seed, dice->rolls++) % (uint64_t)(most - least + 1));
}

static bool one_in(struct dice *dice, int n)
{
    return roll(dice, 1, n) == 1;
}

/* Mostly what networks have, and the edges of tiles. */
static int64_t draw_channels(struct dice *dice)
{
    if (one_in(dice, 5))
        return roll(dice, 1, 70);
    return PICK(dice, 8, 16, 16, 24, 32, 32, 40, 48, 64, 64, 72, 96, 104, 128, 136, 200, 264);
}

static void set_all(ptx_dims *dims, int64_t value)
{
    for (int axis = 0; axis < dims->rank; axis++)
        dims->at[axis] = value;
}

static void draw_each(struct dice *dice, ptx_dims *dims, int64_t least, int64_t most)
{
    for (int axis = 0; axis < dims->rank; axis++)
        dims->at[axis] = roll(dice, least, most);
}

static void set_groups(ptx_conv_desc *d, int64_t groups, int64_t inputs, int64_t outputs)
{
    d->groups = groups;
    d->in_channels = groups * inputs;
    d->out_channels = groups * outputs;
}

static void small_filter(struct dice *dice, ptx_conv_desc *d)
{
    if (one_in(dice, 4))
        draw_each(dice, &d->filter, 1, 5);
    else
        set_all(&d->filter, PICK(dice, 2, 3, 3, 3, 3, 3, 4, 5, 5, 7));
}

static void depthwise(struct dice *dice, ptx_conv_desc *d)
{
    int64_t channels = one_in(dice, 4) ? PICK(dice, 1, 3, 22) : draw_channels(dice);
    set_groups(d, channels, 1, one_in(dice, 4) ? PICK(dice, 2, 2, 3, 4, 8, 16) : 1);
    small_filter(dice, d);
}

static void large_depthwise(struct dice *dice, ptx_conv_desc *d)
{
    int64_t channels = PICK(dice, 1, 2, 3, 4, 8, 8, 16, 22, 32, 64);
    set_groups(d, channels, 1, one_in(dice, 6) ? 2 : 1);
    set_all(&d->filter, PICK(dice, 5, 7, 7, 9, 11, 13, 17, 21, 31, 51));
    for (int axis = 0; axis < d->in.rank; axis++)
        if (one_in(dice, 3))
            d->filter.at[axis] = one_in(dice, 2) ? PICK(dice, 1, 3, 5) : roll(dice, 1, 51);
}

static void dense(struct dice *dice, ptx_conv_desc *d)
{
    d->in_channels = draw_channels(dice);
    d->out_channels = draw_channels(dice);
    small_filter(dice, d);
}

static void pointwise(struct dice *dice, ptx_conv_desc *d)
{
    int64_t groups = PICK(dice, 1, 1, 1, 1, 2, 3), inputs = draw_channels(dice);
    inputs *= PICK(dice, 1, 1, 1, 5);
    set_groups(d, groups, inputs, draw_channels(dice));
}

static void grouped(struct dice *dice, ptx_conv_desc *d)
{
    int64_t groups = roll(dice, 2, 4), inputs = PICK(dice, 8, 12, 16, 24, 32, 48, 64);
    set_groups(d, groups, inputs, one_in(dice, 2) ? inputs : draw_channels(dice));
    small_filter(dice, d);
}

static void narrow_groups(struct dice *dice, ptx_conv_desc *d)
{
    int64_t groups = PICK(dice, 2, 3, 4, 8, 8, 12, 16, 32), inputs = PICK(dice, 2, 3, 4, 4, 8, 16);
    set_groups(d, groups, inputs, one_in(dice, 3) ? roll(dice, 1, 8) : inputs);
    small_filter(dice, d);
}

static void few_inputs(struct dice *dice, ptx_conv_desc *d)
{
    d->in_channels = roll(dice, 1, 4);
    d->out_channels = draw_channels(dice);
    small_filter(dice, d);
    if (one_in(dice, 4)) {
        set_all(&d->filter, PICK(dice, 2, 4, 8, 14, 16));
        d->stride = d->filter;
    }
}

static void few_outputs(struct dice *dice, ptx_conv_desc *d)
{
    d->in_channels = draw_channels(dice);
    d->out_channels = roll(dice, 1, 7);
    if (!one_in(dice, 4))
        small_filter(dice, d);
}

static void draw_steps(struct dice *dice, ptx_conv_desc *d, bool wild)
{
    if (wild) {
        draw_each(dice, &d->stride, 1, PICK(dice, 1, 2, 4, 9));
        draw_each(dice, &d->dilation, 1, PICK(dice, 1, 2, 5));
    } else if (d->stride.at[0] == 1) {
        set_all(&d->stride, PICK(dice, 1, 1, 1, 2));
        set_all(&d->dilation, PICK(dice, 1, 1, 1, 1, 1, 1, 1, 2, 3));
    }
}

static void draw_input(struct dice *dice, ptx_conv_desc *d)
{
    if (d->in.rank == 1)
        set_all(&d->in, one_in(dice, 2) ? roll(dice, 1, 700) : PICK(dice, 64, 128, 500, 2048));
    else if (d->in.rank == 3)
        draw_each(dice, &d->in, 1, PICK(dice, 6, 10, 16));
    else if (one_in(dice, 2))
        set_all(&d->in, PICK(dice, 7, 7, 8, 14, 14, 16, 28, 32, 33, 56, 112));
    else
        draw_each(dice, &d->in, 1, PICK(dice, 12, 40, 150));
}

/* The input grows where the filter would not fit. */
static void draw_padding(struct dice *dice, ptx_conv_desc *d, bool wild)
{
    bool none = one_in(dice, 5), causal = d->in.rank == 1 && one_in(dice, 2);
    for (int axis = 0; axis < d->in.rank; axis++) {
        int64_t reach = (d->filter.at[axis] - 1) * d->dilation.at[axis];
        int64_t *low = &d->pad_lo.at[axis], *high = &d->pad_hi.at[axis];
        if (wild) {
            *low = roll(dice, -3, reach + 3);
            *high = roll(dice, -3, reach + 3);
        } else if (!none) {
            *low = causal ? reach : reach / 2;
            *high = reach - *low;
        }
        d->in.at[axis] = max64(d->in.at[axis], reach + 1 - *low - *high);
    }
}

static void draw_types(struct dice *dice, ptx_conv_desc *d, bool wild)
{
    d->dtype = PICK(dice, PTX_F16, PTX_F16, PTX_BF16, PTX_BF16, PTX_F32, PTX_TF32, PTX_F64);
    int size = ptx_type_size(d->dtype);
    if (size == 2 && one_in(dice, 5))
        d->out_dtype = PTX_F32;
    if (wild && one_in(dice, 2))
        d->alignment = (uint32_t)max64(size, PICK(dice, 2, 4, 8));
    d->layout = one_in(dice, 2) ? PTX_NHWC : PTX_NCHW;
    d->flags |= one_in(dice, 2) ? PTX_CONV_BIAS : 0;
    d->flags |= one_in(dice, 5) ? PTX_CONV_STRICT : 0;
}

/* A tensor's axes in the order of ptx_strides, and which of them lie innermost in memory. */
struct axes {
    int count;
    int64_t extent[MAX_AXES];
    int inner_first[MAX_AXES];
};

static struct axes axes_of(int64_t outer, int64_t channels, ptx_dims spatial, uint32_t layout)
{
    struct axes axes = {(int)spatial.rank + 2, {outer, channels}};
    int placed = 0;
    if (layout == PTX_NHWC)
        axes.inner_first[placed++] = 1;
    for (int axis = axes.count - 1; axis >= 2; axis--) {
        axes.extent[axis] = spatial.at[axis - 2];
        axes.inner_first[placed++] = axis;
    }
    if (layout == PTX_NCHW)
        axes.inner_first[placed] = 1;
    return axes;
}

static ptx_strides dense_strides(const struct axes *axes)
{
    ptx_strides strides = {axes->count};
    int64_t stride = 1;
    for (int i = 0; i < axes->count; i++) {
        strides.at[axes->inner_first[i]] = stride;
        stride *= axes->extent[axes->inner_first[i]];
    }
    return strides;
}

/* Any order of axes, with gaps, in either direction. */
static ptx_strides scrambled_strides(struct dice *dice, struct axes axes)
{
    for (int i = axes.count - 1; i > 0 && one_in(dice, 2); i--) {
        int other = (int)roll(dice, 0, i), axis = axes.inner_first[other];
        axes.inner_first[other] = axes.inner_first[i];
        axes.inner_first[i] = axis;
    }
    for (int axis = 0; axis < axes.count; axis++)
        axes.extent[axis] += PICK(dice, 0, 0, 0, 1, 8);
    ptx_strides strides = dense_strides(&axes);
    int64_t spread = PICK(dice, 1, 1, 1, 2);
    for (int axis = 0; axis < axes.count; axis++)
        strides.at[axis] *= one_in(dice, 4) ? -spread : spread;
    return strides;
}

static ptx_strides draw_strides(struct dice *dice, struct axes axes, bool wild)
{
    if (wild && one_in(dice, 3))
        return scrambled_strides(dice, axes);
    if (!one_in(dice, 6))
        return (ptx_strides){0};
    axes.extent[1] += PICK(dice, 1, 2, 8, 8, 16, 64); /* a slice of more channels */
    return dense_strides(&axes);
}

/* Puts the strides of the forward convolution's tensors with the buffers that hold them. */
static void assign_strides(ptx_conv_desc *d, ptx_strides in, ptx_strides filter, ptx_strides out)
{
    const ptx_strides held[][3] = {
        [PTX_CONV_FORWARD] = {in, filter, out},
        [PTX_CONV_DATA_GRADIENT] = {out, filter, in},
        [PTX_CONV_WEIGHT_GRADIENT] = {in, out, filter},
        [PTX_CONV_BIAS_GRADIENT] = {out},
    };
    d->x_strides = held[d->pass][0];
    d->w_strides = held[d->pass][1];
    d->y_strides = held[d->pass][2];
}

static struct axes filter_axes(const ptx_conv_desc *d, uint32_t layout)
{
    if (d->flags & PTX_CONV_TRANSPOSED)
        return axes_of(d->in_channels, d->out_channels / d->groups, d->filter, layout);
    return axes_of(d->out_channels, d->in_channels / d->groups, d->filter, layout);
}

static void draw_tensors(struct dice *dice, ptx_conv_desc *d, bool wild)
{
    ptx_dims out;
    assert_ok(ptx_conv_output_size(d, &out));
    ptx_strides x = draw_strides(dice, axes_of(d->batch, d->in_channels, d->in, d->layout), wild);
    ptx_strides y = draw_strides(dice, axes_of(d->batch, d->out_channels, out, d->layout), wild);
    uint32_t order = one_in(dice, 6) ? PTX_NCHW + PTX_NHWC - d->layout : d->layout;
    struct axes filter = filter_axes(d, order);
    ptx_strides w = {0};
    if (order != d->layout)
        w = dense_strides(&filter);
    else if (wild)
        w = draw_strides(dice, filter, wild);
    assign_strides(d, x, w, y);
}

/* Turns the problem round, so that its engines meet the same sizes as before. */
static void transpose(ptx_conv_desc *d)
{
    ptx_dims out;
    assert_ok(ptx_conv_output_size(d, &out));
    d->output_padding.rank = d->in.rank;
    for (int axis = 0; axis < d->in.rank; axis++) {
        int64_t padded = d->in.at[axis] + d->pad_lo.at[axis] + d->pad_hi.at[axis];
        int64_t span = (d->filter.at[axis] - 1) * d->dilation.at[axis] + 1;
        d->output_padding.at[axis] = (padded - span) % d->stride.at[axis];
    }
    d->in = out;
    d->flags |= PTX_CONV_TRANSPOSED;
    set_groups(d, d->groups, d->out_channels / d->groups, d->in_channels / d->groups);
}

static void draw_pad_mode(struct dice *dice, ptx_conv_desc *d)
{
    ptx_dims out;
    d->pad_mode = (uint32_t)roll(dice, PTX_PAD_REFLECT, PTX_PAD_CIRCULAR);
    if (ptx_conv_output_size(d, &out) != PTX_OK)
        d->pad_mode = PTX_PAD_REPLICATE;
}

static void draw_gradient(struct dice *dice, ptx_conv_desc *d, ptx_conv_pass pass)
{
    d->pass = pass;
    if (pass != PTX_CONV_DATA_GRADIENT)
        d->flags &= ~(uint32_t)PTX_CONV_BIAS;
    if (one_in(dice, 6))
        d->workspace_limit = (uint64_t)PICK(dice, 0, 0, 50000);
    if (one_in(dice, 5)) {
        transpose(d);
        d->pass = pass == PTX_CONV_DATA_GRADIENT ? PTX_CONV_FORWARD : pass;
    } else if (one_in(dice, 5)) {
        draw_pad_mode(dice, d);
    }
}

ptx_conv_desc draw_for_pass(struct dice *dice, int64_t images, ptx_conv_pass pass)
{
    static void (*const families[])(struct dice *, ptx_conv_desc *) = {
        depthwise, large_depthwise, dense,      dense,       pointwise,
        grouped,   narrow_groups,   few_inputs, few_outputs,
    };
    ptx_conv_desc d = ptx_conv_defaults();
    int64_t rank = PICK(dice, 1, 2, 2, 2, 3);
    d.in = d.filter = d.stride = d.dilation = (ptx_dims){rank, {1, 1, 1}};
    d.pad_lo = d.pad_hi = (ptx_dims){rank};
    d.batch = images * PICK(dice, 1, 1, 2, 2, 3, 5, 9);
    families[roll(dice, 0, COUNT_OF(families) - 1)](dice, &d);
    draw_steps(dice, &d, one_in(dice, 5));
    draw_input(dice, &d);
    draw_padding(dice, &d, one_in(dice, 4));
    bool odd_memory = one_in(dice, 4);
    draw_types(dice, &d, odd_memory);
    if (pass != PTX_CONV_FORWARD)
        draw_gradient(dice, &d, pass);
    else if (one_in(dice, 3))
        draw_pad_mode(dice, &d);
    draw_tensors(dice, &d, odd_memory);
    return d;
}

ptx_conv_desc draw_problem(struct dice *dice, int64_t images)
{
    return draw_for_pass(dice, images, PTX_CONV_FORWARD);
}

/* Channels first or last, with some axes broadcast. */
static void draw_residual_strides(struct dice *dice, ptx_conv_desc *d)
{
    bool is_forward = d->pass == PTX_CONV_FORWARD;
    ptx_dims size = d->in;
    if (is_forward)
        assert_ok(ptx_conv_output_size(d, &size));
    struct axes axes = axes_of(d->batch, is_forward ? d->out_channels : d->in_channels, size,
                               one_in(dice, 2) ? PTX_NHWC : PTX_NCHW);
    for (int axis = 0; axis < axes.count; axis++)
        axes.extent[axis] = one_in(dice, 3) ? 1 : axes.extent[axis];
    d->residual_strides = dense_strides(&axes);
    for (int axis = 0; axis < axes.count; axis++)
        d->residual_strides.at[axis] *= axes.extent[axis] > 1;
}

void draw_epilogue(struct dice *dice, ptx_conv_desc *d)
{
    bool has_residual = !one_in(dice, 3);
    d->flags |= has_residual ? PTX_CONV_RESIDUAL : 0;
    if (d->pass == PTX_CONV_WEIGHT_GRADIENT || d->pass == PTX_CONV_BIAS_GRADIENT)
        return;
    d->flags |= one_in(dice, 2) ? PTX_CONV_SCALE : 0;
    d->flags |= has_residual && one_in(dice, 3) ? PTX_CONV_RESIDUAL_LAST : 0;
    d->bias_dtype = one_in(dice, 2) ? PTX_F32 : PTX_NO_TYPE;
    d->activation = (uint32_t)roll(dice, 0, one_in(dice, 2) ? PTX_ACT_RELU : PTX_ACT_GELU_TANH);
    d->negative_slope = (double)PICK(dice, 1, 1, 0, -5, 20) / 10;
    d->epilogue = one_in(dice, 3) ? check_custom_epilogue : NULL;
    if (has_residual && one_in(dice, 4))
        draw_residual_strides(dice, d);
}
