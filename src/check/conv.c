/* A convolution's descriptor as a problem to check. It shares no code with the library, which is
 * asked only to validate the descriptor. */
#include "check/conv_sums.h"
#include "check/epilogue.h"

struct conv_case {
    struct convolution conv;
    enum party holds[CHECK_ROLES]; /* for x, w and y */
    uint32_t pass;
    const ptx_conv_desc *desc;
};

static int64_t along(const ptx_dims *dims, int64_t axis)
{
    return dims->at[dims->rank ? axis : 0];
}

static struct conv_axis axis_of(const ptx_conv_desc *desc, int64_t i)
{
    if (i < 0)
        return (struct conv_axis){.extent = {1, 1, 1}, .stride = 1, .dilation = 1};
    int64_t in = along(&desc->in, i);
    struct conv_axis axis = {{in, in, along(&desc->filter, i)},
                             along(&desc->stride, i),
                             along(&desc->dilation, i),
                             along(&desc->pad_lo, i),
                             along(&desc->pad_hi, i)};
    int64_t lost = axis.dilation * (axis.extent[FILTER] - 1) + 1 - axis.pad_lo - axis.pad_hi;
    if (desc->flags & PTX_CONV_TRANSPOSED)
        axis.extent[FINE] = (in - 1) * axis.stride + lost + along(&desc->output_padding, i);
    else
        axis.extent[COARSE] = (in - lost) / axis.stride + 1;
    return axis;
}

static struct conv_case case_of(const ptx_conv_desc *desc)
{
    enum party in = desc->flags & PTX_CONV_TRANSPOSED ? COARSE : FINE;
    enum party out = in == FINE ? COARSE : FINE;
    const enum party held[][3] = {
        [PTX_CONV_FORWARD] = {in, FILTER, out},
        [PTX_CONV_DATA_GRADIENT] = {out, FILTER, in},
        [PTX_CONV_WEIGHT_GRADIENT] = {in, out, FILTER},
        [PTX_CONV_BIAS_GRADIENT] = {out, in, FILTER},
    };
    const enum party *row = held[desc->pass];
    struct conv_case c = {
        .conv = {.batch = desc->batch, .groups = desc->groups, .pad_mode = desc->pad_mode},
        .holds = {[CHECK_X] = row[0], [CHECK_W] = row[1], [CHECK_Y] = row[2]},
        .pass = desc->pass,
        .desc = desc,
    };
    c.conv.group_channels[in] = desc->in_channels / desc->groups;
    c.conv.group_channels[out] = desc->out_channels / desc->groups;
    for (int i = 0; i < SPATIAL_AXES; i++)
        c.conv.axes[i] = axis_of(desc, i - (SPATIAL_AXES - desc->in.rank));
    return c;
}

static struct check_sum sum_at(const struct conv_case *c, const struct check_tensor tensors[],
                               const int64_t at[])
{
    if (c->pass == PTX_CONV_BIAS_GRADIENT)
        return channel_sum(&tensors[CHECK_X], at[0]);
    const struct check_tensor *factors[PARTIES] = {0};
    factors[c->holds[CHECK_X]] = &tensors[CHECK_X];
    factors[c->holds[CHECK_W]] = &tensors[CHECK_W];
    return conv_sum(&c->conv, factors, at);
}

static struct check_sum compute_output(const void *user, const struct check_tensor tensors[],
                                       const int64_t at[])
{
    const struct conv_case *c = user;
    return check_epilogue_apply(c->desc, tensors, at, sum_at(c, tensors, at));
}

static struct check_shape shape_of(const ptx_conv_desc *desc, const struct convolution *conv,
                                   enum party party)
{
    struct check_shape shape = {desc->dtype, (int)desc->in.rank, (int)desc->alignment};
    const int64_t *channels = conv->group_channels;
    shape.extent[0] = party == FILTER ? conv->groups * channels[COARSE] : conv->batch;
    shape.extent[1] = party == FILTER ? channels[FINE] : conv->groups * channels[party];
    for (int i = 0; i < SPATIAL_AXES; i++)
        shape.extent[DEPTH + i] = conv->axes[i].extent[party];
    return shape;
}

static void describe_tensors(const ptx_conv_desc *desc, const struct conv_case *c,
                             struct check_shape shapes[])
{
    struct check_shape x = shape_of(desc, &c->conv, c->holds[CHECK_X]);
    struct check_shape w = shape_of(desc, &c->conv, c->holds[CHECK_W]);
    struct check_shape y = shape_of(desc, &c->conv, c->holds[CHECK_Y]);
    if (c->pass == PTX_CONV_BIAS_GRADIENT) {
        y = (struct check_shape){y.type, y.rank, y.alignment, {desc->out_channels, 1, 1, 1, 1}};
        w.type = PTX_NO_TYPE;
    }
    if (desc->out_dtype != PTX_NO_TYPE)
        y.type = desc->out_dtype;
    check_shape_set_strides(&x, &desc->x_strides, desc->layout);
    check_shape_set_strides(&w, &desc->w_strides, desc->layout);
    check_shape_set_strides(&y, &desc->y_strides, desc->layout);
    shapes[CHECK_X] = x;
    shapes[CHECK_W] = w;
    shapes[CHECK_Y] = y;
}

static int64_t count_terms(const struct conv_case *c, const struct check_shape shapes[])
{
    if (c->pass == PTX_CONV_FORWARD || c->pass == PTX_CONV_DATA_GRADIENT)
        return check_shape_count(&shapes[CHECK_W]) / shapes[CHECK_Y].extent[CHANNEL];
    bool in_w = c->pass == PTX_CONV_WEIGHT_GRADIENT && c->holds[CHECK_W] == COARSE;
    const struct check_shape *summed = &shapes[in_w ? CHECK_W : CHECK_X];
    return check_shape_count(summed) / summed->extent[CHANNEL];
}

ptx_status conv_fixture_create(ptx_handle *handle, const ptx_conv_desc *desc,
                               const struct check_options *options, struct check_fixture **fixture)
{
    *fixture = NULL;
    ptx_dims out;
    CHECK_TRY(ptx_conv_output_size(desc, &out));
    struct conv_case c = case_of(desc);
    struct check_problem problem = {.compute = compute_output, .user = &c};
    describe_tensors(desc, &c, problem.shapes);
    check_epilogue_describe(desc, &problem);
    problem.terms = count_terms(&c, problem.shapes);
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
