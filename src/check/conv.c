/* Convolution from its definition. It shares no code with the library, which is asked only to
 * validate the descriptor. */
#include "check/fixture.h"

enum { SPATIAL_AXES = 3, BATCH = 0, CHANNEL = 1, DEPTH = 2 };

/* A descriptor's spatial axis. Those that a lower rank lacks have one input and one tap. */
struct axis {
    int64_t in, filter, stride, dilation, pad_lo, out;
};

struct convolution {
    struct axis axes[SPATIAL_AXES];
    int64_t group_inputs, group_outputs;
    bool has_bias;
};

static int64_t along(const ptx_dims *dims, int64_t axis)
{
    return dims->at[dims->rank ? axis : 0];
}

static struct axis axis_of(const ptx_conv_desc *desc, int64_t i)
{
    if (i < 0)
        return (struct axis){.in = 1, .filter = 1, .stride = 1, .dilation = 1, .out = 1};
    struct axis axis = {along(&desc->in, i), along(&desc->filter, i), along(&desc->stride, i),
                        along(&desc->dilation, i), along(&desc->pad_lo, i)};
    int64_t padded = axis.in + axis.pad_lo + along(&desc->pad_hi, i);
    axis.out = (padded - axis.dilation * (axis.filter - 1) - 1) / axis.stride + 1;
    return axis;
}

static struct convolution convolution_of(const ptx_conv_desc *desc)
{
    struct convolution conv = {
        .group_inputs = desc->in_channels / desc->groups,
        .group_outputs = desc->out_channels / desc->groups,
        .has_bias = desc->flags & PTX_CONV_BIAS,
    };
    for (int i = 0; i < SPATIAL_AXES; i++)
        conv.axes[i] = axis_of(desc, i - (SPATIAL_AXES - desc->in.rank));
    return conv;
}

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

/* One output's sum, under way. */
struct window {
    const struct convolution *conv;
    const struct check_tensor *x, *w;
    const int64_t *at;
    struct running_sum sum;
};

static void add_channels(struct window *window, int64_t x_place, int64_t w_place)
{
    const struct check_tensor *x = window->x, *w = window->w;
    struct running_sum sum = window->sum;
    for (int64_t c = 0; c < window->conv->group_inputs; c++)
        add_term(&sum, check_tensor_value(x, x_place + c * x->shape.stride[CHANNEL]) *
                           check_tensor_value(w, w_place + c * w->shape.stride[CHANNEL]));
    window->sum = sum;
}

/* Adds the taps that fall inside the input, along this tensor axis and those after it. */
static void add_taps(struct window *window, int along_axis, int64_t x_place, int64_t w_place)
{
    const struct axis *axis = &window->conv->axes[along_axis - DEPTH];
    for (int64_t tap = 0; tap < axis->filter; tap++) {
        int64_t in = window->at[along_axis] * axis->stride - axis->pad_lo + tap * axis->dilation;
        if (in < 0 || in >= axis->in)
            continue;
        int64_t x_next = x_place + in * window->x->shape.stride[along_axis];
        int64_t w_next = w_place + tap * window->w->shape.stride[along_axis];
        if (along_axis == CHECK_AXES - 1)
            add_channels(window, x_next, w_next);
        else
            add_taps(window, along_axis + 1, x_next, w_next);
    }
}

static struct check_sum compute_output(const void *user, const struct check_tensor tensors[],
                                       const int64_t at[])
{
    const struct convolution *conv = user;
    struct window window = {conv, &tensors[CHECK_X], &tensors[CHECK_W], at};
    int64_t group = at[CHANNEL] / conv->group_outputs;
    const int64_t x_at[CHECK_AXES] = {at[BATCH], group * conv->group_inputs};
    const int64_t w_at[CHECK_AXES] = {at[CHANNEL]};
    add_taps(&window, DEPTH, check_tensor_place(window.x, x_at),
             check_tensor_place(window.w, w_at));
    if (conv->has_bias)
        add_term(&window.sum, check_tensor_value(&tensors[CHECK_BIAS], at[CHANNEL]));
    return window.sum.sum;
}

static void describe_tensors(const ptx_conv_desc *desc, const struct convolution *conv,
                             struct check_shape shapes[])
{
    ptx_type out_type = desc->out_dtype != PTX_NO_TYPE ? desc->out_dtype : desc->dtype;
    int rank = (int)desc->in.rank, alignment = (int)desc->alignment;
    struct check_shape x = {desc->dtype, rank, alignment, {desc->batch, desc->in_channels}};
    struct check_shape w = {desc->dtype, rank, alignment, {desc->out_channels, conv->group_inputs}};
    struct check_shape y = {out_type, rank, alignment, {desc->batch, desc->out_channels}};
    for (int i = 0; i < SPATIAL_AXES; i++) {
        x.extent[DEPTH + i] = conv->axes[i].in;
        w.extent[DEPTH + i] = conv->axes[i].filter;
        y.extent[DEPTH + i] = conv->axes[i].out;
    }
    check_shape_set_strides(&x, &desc->x_strides, desc->layout);
    check_shape_set_strides(&w, &desc->w_strides, desc->layout);
    check_shape_set_strides(&y, &desc->y_strides, desc->layout);
    shapes[CHECK_X] = x;
    shapes[CHECK_W] = w;
    shapes[CHECK_Y] = y;
    if (conv->has_bias)
        shapes[CHECK_BIAS] =
            (struct check_shape){out_type, .alignment = ptx_type_size(out_type),
                                 .extent = {desc->out_channels, 1, 1, 1, 1}, .stride = {1}};
}

ptx_status conv_fixture_create(ptx_handle *handle, const ptx_conv_desc *desc,
                               const struct check_options *options, struct check_fixture **fixture)
{
    *fixture = NULL;
    ptx_dims out;
    CHECK_TRY(ptx_conv_output_size(desc, &out));
    struct convolution conv = convolution_of(desc);
    struct check_problem problem = {.compute = compute_output, .user = &conv};
    describe_tensors(desc, &conv, problem.shapes);
    problem.terms = check_shape_count(&problem.shapes[CHECK_W]) / desc->out_channels;
    return check_fixture_create(handle, &problem, options, fixture);
}

ptx_status conv_check(ptx_handle *handle, const ptx_conv_desc *desc,
                      const struct check_options *options, struct check_result *result)
{
    *result = (struct check_result){0};
    ptx_plan *plan = NULL;
    struct check_fixture *fixture = NULL;
    ptx_status status = ptx_conv_plan(handle, desc, &plan);
    if (status == PTX_OK)
        status = conv_fixture_create(handle, desc, options, &fixture);
    if (status == PTX_OK)
        status = check_plan(fixture, plan, result);
    if (status != PTX_OK)
        check_fail(result, "%s", ptx_last_error());
    check_fixture_destroy(fixture);
    ptx_plan_destroy(plan);
    return status;
}
