/* Validating a descriptor and lowering it to a problem. */
#include "ops/conv/problem.h"

#include "base/error.h"
#include "base/util.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_AXIS     INT64_C(0x7fffffff)
#define MAX_ELEMENTS (INT64_C(1) << 40)
#define MAX_TAPS     (INT64_C(1) << 20)

static ptx_status check_range(const char *field, int64_t value, int64_t least)
{
    if (value < least || value > MAX_AXIS)
        return FAIL(PTX_ERROR_INVALID, "%s is %" PRId64 "; it must be from %" PRId64 " to 2^31 - 1",
                    field, value, least);
    return PTX_OK;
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

/* Spreads a field over the spatial axes that the problem has; the rest keep their value. */
static ptx_status read_dims(const char *field, ptx_dims dims, int rank, int64_t least,
                            int32_t out[AXES])
{
    if (dims.rank != 0 && dims.rank != rank)
        return FAIL(PTX_ERROR_INVALID, "%s has rank %" PRId64 ", and the input has rank %d", field,
                    dims.rank, rank);
    for (int i = 0; i < rank; i++) {
        int64_t value = dims.at[dims.rank ? i : 0];
        TRY(check_range(field, value, least));
        out[AXES - rank + i] = (int32_t)value;
    }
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
    if (desc->in.rank < 1 || desc->in.rank > 3)
        return FAIL(PTX_ERROR_INVALID, "in has rank %" PRId64 "; it must be 1, 2 or 3",
                    desc->in.rank);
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
        return FAIL(PTX_ERROR_INVALID, "filter has %.0f taps; the limit is 2^20", taps);
    p->x.extent[AXIS_N] = p->y.extent[AXIS_N] = desc->batch;
    p->x.extent[AXIS_C] = desc->in_channels;
    p->y.extent[AXIS_C] = p->w.extent[AXIS_N] = desc->out_channels;
    p->w.extent[AXIS_C] = desc->in_channels / desc->groups;
    return PTX_OK;
}

static const char *name_or_unknown(ptx_type type)
{
    return ptx_lanes(type) == 1 && ptx_type_name(type) ? ptx_type_name(type) : "not a type";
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
    if (!is_power_of_two(desc->alignment) || desc->alignment < (uint32_t)ptx_type_size(p->x.type))
        return FAIL(
            PTX_ERROR_INVALID,
            "alignment is %u; it must be a power of two, and at least an element's %d bytes",
            desc->alignment, ptx_type_size(p->x.type));
    return PTX_OK;
}

static ptx_status check_size(const char *name, const struct view *view, bool strided)
{
    double elements = 1, span = 1;
    for (int axis = 0; axis < AXES; axis++) {
        double extent = (double)max64(view->extent[axis], 1), stride = (double)view->stride[axis];
        elements *= extent;
        span += (extent - 1) * (stride < 0 ? -stride : stride);
    }
    if (elements > (double)MAX_ELEMENTS || (strided && span > (double)MAX_ELEMENTS))
        return FAIL(PTX_ERROR_INVALID, "%s %s %.4g elements; the limit is 2^40", name,
                    elements > (double)MAX_ELEMENTS ? "has" : "has strides that span",
                    elements > (double)MAX_ELEMENTS ? elements : span);
    return PTX_OK;
}

static ptx_status read_view(const ptx_conv_desc *desc, const ptx_strides *strides, enum role role,
                            const char *name, struct view *view)
{
    view->place.role = role;
    view->alignment = (int)max64(min64(desc->alignment, 256), ptx_type_size(view->type));
    TRY(check_size(name, view, false));
    view_make_dense(view, (ptx_layout)desc->layout);
    if (!strides->count)
        return PTX_OK;
    if (strides->count != view->rank + 2)
        return FAIL(PTX_ERROR_INVALID, "%s_strides has count %" PRId64 "; it must be 0 or %d", name,
                    strides->count, view->rank + 2);
    /* The stride of an axis of one element means nothing, so the dense one stays. */
    for (int axis = 0, i = 0; axis < AXES; i += has_axis(view->rank, axis++))
        if (view->extent[axis] > 1)
            view->stride[axis] = strides->at[i];
    return check_size(name, view, true);
}

/* Each axis must step over all that the axes with smaller strides reach. */
static ptx_status check_outputs_are_apart(const struct view *y)
{
    for (int axis = 0; axis < AXES; axis++) {
        int64_t stride = llabs(y->stride[axis]), reach = 0;
        for (int inner = 0; inner < AXES; inner++)
            if (inner != axis && y->extent[inner] > 1 && llabs(y->stride[inner]) <= stride)
                reach += (y->extent[inner] - 1) * llabs(y->stride[inner]);
        if (y->extent[axis] > 1 && stride <= reach)
            return FAIL(PTX_ERROR_INVALID,
                        "y_strides has %" PRId64 " along %c, which makes outputs overlap",
                        y->stride[axis], "ncdhw"[axis]);
    }
    return PTX_OK;
}

ptx_status conv_lower(const ptx_conv_desc *desc, struct conv_problem *p)
{
    *p = (struct conv_problem){.groups = desc->groups, .strict = desc->flags & PTX_CONV_STRICT};
    if (desc->flags & ~(uint32_t)(PTX_CONV_BIAS | PTX_CONV_STRICT | PTX_CONV_SPECIALIZE))
        return FAIL(PTX_ERROR_INVALID, "flags is %#x, which has unknown bits", desc->flags);
    if (desc->layout != PTX_NCHW && desc->layout != PTX_NHWC)
        return FAIL(PTX_ERROR_INVALID, "layout is %u; it must be PTX_NCHW or PTX_NHWC",
                    desc->layout);
    TRY(check_channels(desc));
    TRY(read_geometry(desc, p));
    TRY(read_types(desc, p));
    TRY(read_view(desc, &desc->x_strides, ROLE_X, "x", &p->x));
    TRY(read_view(desc, &desc->w_strides, ROLE_W, "w", &p->w));
    TRY(read_view(desc, &desc->y_strides, ROLE_Y, "y", &p->y));
    p->epilogue = (struct epilogue){.type = p->y.type, .has_bias = !!(desc->flags & PTX_CONV_BIAS)};
    return desc->batch ? check_outputs_are_apart(&p->y) : PTX_OK;
}
