/* Validating a descriptor and lowering it to a problem. */
#include "ops/conv/problem.h"

#include "base/error.h"
#include "base/util.h"
#include "ops/plan/fields.h"

#include <inttypes.h>

#define MAX_TAPS (INT64_C(1) << 23)

/* What a descriptor says of each axis, beside the window. */
struct sizes {
    int32_t in[AXES], pad_hi[AXES], extra[AXES];
};

static bool is_transposed(const ptx_conv_desc *desc)
{
    return desc->flags & PTX_CONV_TRANSPOSED;
}

static ptx_status check_choices(const ptx_conv_desc *desc)
{
    TRY(check_flags(desc->flags, FUSION_FLAGS | PTX_CONV_STRICT | PTX_CONV_SPECIALIZE |
                                     PTX_CONV_TRANSPOSED | PTX_CONV_BATCH_INVARIANT));
    if (!ptx_conv_pass_name((int)desc->pass))
        return FAIL(PTX_ERROR_INVALID, "pass is %u, which is not a ptx_conv_pass", desc->pass);
    if (desc->flags & PTX_CONV_BATCH_INVARIANT && desc->pass > PTX_CONV_DATA_GRADIENT)
        return FAIL(
            PTX_ERROR_INVALID,
            "pass is %s, which sums over the batch, so PTX_CONV_BATCH_INVARIANT cannot hold",
            ptx_conv_pass_name((int)desc->pass));
    if (!ptx_pad_mode_name((int)desc->pad_mode))
        return FAIL(PTX_ERROR_INVALID, "pad_mode is %u, which is not a ptx_pad_mode",
                    desc->pad_mode);
    if (desc->pad_mode != PTX_PAD_ZEROS && is_transposed(desc))
        return FAIL(PTX_ERROR_INVALID, "pad_mode is %s; a transposed convolution takes only zeros",
                    ptx_pad_mode_name((int)desc->pad_mode));
    return check_layout(desc->layout);
}

static ptx_status check_channels(const ptx_conv_desc *desc)
{
    TRY(check_range("batch", desc->batch, 0));
    TRY(check_range("in_channels", desc->in_channels, 1));
    TRY(check_range("out_channels", desc->out_channels, 1));
    TRY(check_range("groups", desc->groups, 1));
    bool in_ok = desc->in_channels % desc->groups == 0;
    if (!in_ok || desc->out_channels % desc->groups)
        return FAIL(PTX_ERROR_INVALID, "%s is %" PRId64 ", which groups (%" PRId64 ") must divide",
                    in_ok ? "out_channels" : "in_channels",
                    in_ok ? desc->out_channels : desc->in_channels, desc->groups);
    return PTX_OK;
}

static ptx_status output_extent(const struct window *window, int axis, int64_t in, int64_t pad_hi,
                                int64_t *out)
{
    int64_t padded = in + window->pad[axis] + pad_hi, span = window_span(window, axis, 1);
    if (span > padded)
        return FAIL(PTX_ERROR_INVALID,
                    "the filter spans %" PRId64 " along %c, which is larger than the padded "
                    "input's %" PRId64,
                    span, "ncdhw"[axis], padded);
    *out = (padded - span) / window->stride[axis] + 1;
    return check_range("the output's size", *out, 1);
}

/* The input of the plain convolution whose data gradient a transposed one is. */
static ptx_status transposed_extent(const struct window *window, int axis, int64_t in,
                                    int64_t pad_hi, int64_t extra, int64_t *out)
{
    if (extra >= max64(window->stride[axis], window->dilation[axis]))
        return FAIL(PTX_ERROR_INVALID,
                    "output_padding is %" PRId64 " along %c; it must be less than the stride or "
                    "the dilation",
                    extra, "ncdhw"[axis]);
    *out = window_span(window, axis, in) - window->pad[axis] - pad_hi + extra;
    return check_range("the output's size", *out, 1);
}

static ptx_status check_reach(const struct conv_problem *p, int axis, int64_t pad_hi)
{
    int64_t pad = max64(p->window.pad[axis], pad_hi), in = p->x.extent[axis];
    int64_t most = p->pad_mode == PTX_PAD_REFLECT    ? in - 1
                   : p->pad_mode == PTX_PAD_CIRCULAR ? in
                                                     : MAX_AXIS;
    if (pad > most)
        return FAIL(PTX_ERROR_INVALID,
                    "the padding is %" PRId64 " along %c; %s padding of an input of %" PRId64
                    " is at most %" PRId64,
                    pad, "ncdhw"[axis], ptx_pad_mode_name((int)p->pad_mode), in, most);
    return PTX_OK;
}

static ptx_status read_axis(const ptx_conv_desc *desc, int axis, const struct sizes *sizes,
                            struct conv_problem *p)
{
    int64_t in = sizes->in[axis], pad_hi = sizes->pad_hi[axis], extra = sizes->extra[axis];
    p->w.extent[axis] = p->window.taps[axis];
    if (is_transposed(desc)) {
        p->y.extent[axis] = in;
        return transposed_extent(&p->window, axis, in, pad_hi, extra, &p->x.extent[axis]);
    }
    if (extra)
        return FAIL(PTX_ERROR_INVALID, "output_padding is given, but not PTX_CONV_TRANSPOSED");
    p->x.extent[axis] = in;
    TRY(check_reach(p, axis, pad_hi));
    return output_extent(&p->window, axis, in, pad_hi, &p->y.extent[axis]);
}

static ptx_status read_geometry(const ptx_conv_desc *desc, struct conv_problem *p)
{
    TRY(check_rank(desc->in));
    int rank = p->x.rank = p->w.rank = p->y.rank = (int)desc->in.rank;
    struct sizes sizes = {{1, 1, 1, 1, 1}};
    struct window *window = &p->window;
    *window = one_tap_window;
    TRY(read_dims("in", desc->in, rank, 1, sizes.in));
    TRY(read_dims("filter", desc->filter, rank, 1, window->taps));
    TRY(read_dims("stride", desc->stride, rank, 1, window->stride));
    TRY(read_dims("dilation", desc->dilation, rank, 1, window->dilation));
    TRY(read_dims("pad_lo", desc->pad_lo, rank, -MAX_AXIS, window->pad));
    TRY(read_dims("pad_hi", desc->pad_hi, rank, -MAX_AXIS, sizes.pad_hi));
    TRY(read_dims("output_padding", desc->output_padding, rank, 0, sizes.extra));

    double taps = 1;
    bool is_padded = false;
    for (int axis = AXIS_D; axis < AXES; axis++) {
        taps *= window->taps[axis];
        TRY(read_axis(desc, axis, &sizes, p));
        is_padded |= conv_reaches_padding(p, axis);
    }
    p->pad_mode = is_padded ? p->pad_mode : PTX_PAD_ZEROS;
    if (taps > MAX_TAPS)
        return FAIL(PTX_ERROR_INVALID, "filter has %.0f taps; the limit is 2^23", taps);
    p->x.extent[AXIS_N] = p->y.extent[AXIS_N] = desc->batch;
    p->x.extent[AXIS_C] = is_transposed(desc) ? desc->out_channels : desc->in_channels;
    p->y.extent[AXIS_C] = is_transposed(desc) ? desc->in_channels : desc->out_channels;
    p->w.extent[AXIS_N] = p->y.extent[AXIS_C];
    p->w.extent[AXIS_C] = p->x.extent[AXIS_C] / desc->groups;
    return PTX_OK;
}

/* The views that the buffers x, w and y hold. The bias gradient has no w. */
struct held {
    struct view *x, *w, *y;
};

static struct held assign_buffers(const ptx_conv_desc *desc, struct conv_problem *p)
{
    bool swapped = is_transposed(desc);
    struct view *input = swapped ? &p->y : &p->x, *output = swapped ? &p->x : &p->y;
    switch (desc->pass) {
    case PTX_CONV_FORWARD:
        p->pass = swapped ? PTX_CONV_DATA_GRADIENT : PTX_CONV_FORWARD;
        return (struct held){input, &p->w, output};
    case PTX_CONV_DATA_GRADIENT:
        p->pass = swapped ? PTX_CONV_FORWARD : PTX_CONV_DATA_GRADIENT;
        return (struct held){output, &p->w, input};
    case PTX_CONV_WEIGHT_GRADIENT:
        p->pass = PTX_CONV_WEIGHT_GRADIENT;
        return (struct held){input, output, &p->w};
    default:
        p->pass = PTX_CONV_BIAS_GRADIENT;
        p->x = p->y = *output;
        p->w = (struct view){.rank = p->y.rank, .extent = {desc->out_channels, 1, 1, 1, 1}};
        p->window = one_tap_window;
        p->groups = desc->out_channels;
        p->pad_mode = PTX_PAD_ZEROS;
        return (struct held){&p->y, NULL, &p->w};
    }
}

static ptx_status read_types(const ptx_conv_desc *desc, struct conv_problem *p, struct view *result)
{
    bool half = desc->dtype == PTX_F16 || desc->dtype == PTX_BF16;
    if (!half && desc->dtype != PTX_F32 && desc->dtype != PTX_TF32 && desc->dtype != PTX_F64)
        return FAIL(PTX_ERROR_INVALID, "dtype is %s; it must be f16, bf16, f32, tf32 or f64",
                    name_or_unknown(desc->dtype));
    p->math = desc->dtype;
    p->x.type = p->w.type = p->y.type = desc->dtype == PTX_TF32 ? PTX_F32 : desc->dtype;
    TRY(check_alignment(desc->alignment, p->x.type));
    if (half && desc->out_dtype == PTX_F32)
        result->type = PTX_F32;
    if (desc->out_dtype && desc->out_dtype != result->type && desc->out_dtype != desc->dtype)
        return FAIL(PTX_ERROR_INVALID, "out_dtype is %s, which dtype %s cannot write",
                    name_or_unknown(desc->out_dtype), ptx_type_name(desc->dtype));
    return PTX_OK;
}

static ptx_status read_views(const ptx_conv_desc *desc, struct held held)
{
    struct storage storage = {desc->layout, desc->alignment};
    TRY(read_view(storage, &desc->x_strides, ROLE_X, held.x));
    if (held.w)
        TRY(read_view(storage, &desc->w_strides, ROLE_W, held.w));
    TRY(read_view(storage, &desc->y_strides, ROLE_Y, held.y));
    return view_elements(held.y) ? check_outputs_are_apart(held.y) : PTX_OK;
}

static ptx_status lower(const ptx_conv_desc *desc, struct conv_problem *p)
{
    *p = (struct conv_problem){.groups = desc->groups,
                               .strict = desc->flags & PTX_CONV_STRICT,
                               .batch_invariant = desc->flags & PTX_CONV_BATCH_INVARIANT,
                               .pad_mode = (ptx_pad_mode)desc->pad_mode};
    TRY(check_choices(desc));
    TRY(check_channels(desc));
    TRY(read_geometry(desc, p));
    struct held held = assign_buffers(desc, p);
    TRY(read_types(desc, p, held.y));
    TRY(read_views(desc, held));
    /* A lone image could otherwise be loaded in wider vectors, which may group its terms anew. */
    if (p->batch_invariant)
        held.x->alignment = (int)lowest_bit(held.x->alignment |
                                            held.x->stride[AXIS_N] * ptx_type_size(held.x->type));
    return conv_read_epilogue(desc, p);
}

/* Lowering drops the strides between images if there is just one. But they bear on the choice of an
 * engine, so batch invariance keeps them wherever they would do for two. */
ptx_status conv_lower(const ptx_conv_desc *desc, struct conv_problem *p)
{
    ptx_conv_desc pair = *desc;
    pair.batch = 2;
    if (desc->batch != 1 || !(desc->flags & PTX_CONV_BATCH_INVARIANT) || lower(&pair, p) != PTX_OK)
        return lower(desc, p);
    p->x.extent[AXIS_N] = p->y.extent[AXIS_N] = 1;
    p->fusion.residual.extent[AXIS_N] = p->fusion.taken[AXIS_N].count = 1;
    return PTX_OK;
}
