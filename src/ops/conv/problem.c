/* Validating a descriptor and lowering it to a problem. */
#include "ops/conv/problem.h"

#include "base/error.h"
#include "ops/plan/fields.h"

#include <inttypes.h>

#define MAX_TAPS (INT64_C(1) << 23)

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

static ptx_status read_geometry(const ptx_conv_desc *desc, struct conv_problem *p)
{
    TRY(check_rank(desc->in));
    int rank = p->x.rank = p->w.rank = p->y.rank = (int)desc->in.rank;
    int32_t in[AXES] = {1, 1, 1, 1, 1}, pad_hi[AXES] = {0};
    struct window *window = &p->window;
    *window = one_tap_window;
    TRY(read_dims("in", desc->in, rank, 1, in));
    TRY(read_dims("filter", desc->filter, rank, 1, window->taps));
    TRY(read_dims("stride", desc->stride, rank, 1, window->stride));
    TRY(read_dims("dilation", desc->dilation, rank, 1, window->dilation));
    TRY(read_dims("pad_lo", desc->pad_lo, rank, -MAX_AXIS, window->pad));
    TRY(read_dims("pad_hi", desc->pad_hi, rank, -MAX_AXIS, pad_hi));
    double taps = 1;
    for (int axis = AXIS_D; axis < AXES; axis++) {
        p->x.extent[axis] = in[axis];
        p->w.extent[axis] = window->taps[axis];
        taps *= window->taps[axis];
        TRY(output_extent(window, axis, in[axis], pad_hi[axis], &p->y.extent[axis]));
    }
    if (taps > MAX_TAPS)
        return FAIL(PTX_ERROR_INVALID, "filter has %.0f taps; the limit is 2^23", taps);
    p->x.extent[AXIS_N] = p->y.extent[AXIS_N] = desc->batch;
    p->x.extent[AXIS_C] = desc->in_channels;
    p->y.extent[AXIS_C] = p->w.extent[AXIS_N] = desc->out_channels;
    p->w.extent[AXIS_C] = desc->in_channels / desc->groups;
    return PTX_OK;
}

static ptx_status read_types(const ptx_conv_desc *desc, struct conv_problem *p)
{
    bool half = desc->dtype == PTX_F16 || desc->dtype == PTX_BF16;
    if (!half && desc->dtype != PTX_F32 && desc->dtype != PTX_TF32 && desc->dtype != PTX_F64)
        return FAIL(PTX_ERROR_INVALID, "dtype is %s; it must be f16, bf16, f32, tf32 or f64",
                    name_or_unknown(desc->dtype));
    p->math = desc->dtype;
    p->x.type = p->w.type = p->y.type = desc->dtype == PTX_TF32 ? PTX_F32 : desc->dtype;
    if (half && desc->out_dtype == PTX_F32)
        p->y.type = PTX_F32;
    if (desc->out_dtype && desc->out_dtype != p->y.type && desc->out_dtype != desc->dtype)
        return FAIL(PTX_ERROR_INVALID, "out_dtype is %s, which dtype %s cannot write",
                    name_or_unknown(desc->out_dtype), ptx_type_name(desc->dtype));
    return check_alignment(desc->alignment, p->x.type);
}

ptx_status conv_lower(const ptx_conv_desc *desc, struct conv_problem *p)
{
    *p = (struct conv_problem){.groups = desc->groups, .strict = desc->flags & PTX_CONV_STRICT};
    TRY(check_flags(desc->flags, PTX_CONV_BIAS | PTX_CONV_STRICT | PTX_CONV_SPECIALIZE));
    TRY(check_layout(desc->layout));
    TRY(check_channels(desc));
    TRY(read_geometry(desc, p));
    TRY(read_types(desc, p));
    struct storage storage = {desc->layout, desc->alignment};
    TRY(read_view(storage, &desc->x_strides, ROLE_X, &p->x));
    TRY(read_view(storage, &desc->w_strides, ROLE_W, &p->w));
    TRY(read_view(storage, &desc->y_strides, ROLE_Y, &p->y));
    p->epilogue = (struct epilogue){.type = p->y.type, .has_bias = !!(desc->flags & PTX_CONV_BIAS)};
    return desc->batch ? check_outputs_are_apart(&p->y) : PTX_OK;
}
