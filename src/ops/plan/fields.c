#include "ops/plan/fields.h"

#include "base/error.h"
#include "base/util.h"
#include "ops/plan/plan.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_ELEMENTS (INT64_C(1) << 40)

ptx_status check_range(const char *field, int64_t value, int64_t least)
{
    if (value < least || value > MAX_AXIS)
        return FAIL(PTX_ERROR_INVALID, "%s is %" PRId64 "; it must be from %" PRId64 " to 2^31 - 1",
                    field, value, least);
    return PTX_OK;
}

ptx_status check_rank(ptx_dims in)
{
    if (in.rank < 1 || in.rank > 3)
        return FAIL(PTX_ERROR_INVALID, "in has rank %" PRId64 "; it must be 1, 2 or 3", in.rank);
    return PTX_OK;
}

ptx_status check_flags(uint32_t flags, uint32_t known)
{
    if (flags & ~known)
        return FAIL(PTX_ERROR_INVALID, "flags is %#x, which has unknown bits", flags);
    return PTX_OK;
}

ptx_status check_layout(uint32_t layout)
{
    if (layout != PTX_NCHW && layout != PTX_NHWC)
        return FAIL(PTX_ERROR_INVALID, "layout is %u; it must be PTX_NCHW or PTX_NHWC", layout);
    return PTX_OK;
}

ptx_status check_alignment(uint32_t alignment, ptx_type element)
{
    if (!is_power_of_two(alignment) || alignment < (uint32_t)ptx_type_size(element))
        return FAIL(
            PTX_ERROR_INVALID,
            "alignment is %u; it must be a power of two, and at least an element's %d bytes",
            alignment, ptx_type_size(element));
    return PTX_OK;
}

const char *name_or_unknown(ptx_type type)
{
    return ptx_lanes(type) == 1 && ptx_type_name(type) ? ptx_type_name(type) : "not a type";
}

ptx_status read_dims(const char *field, ptx_dims dims, int rank, int64_t least, int32_t out[AXES])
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

ptx_status read_view(struct storage storage, const ptx_strides *strides, enum role role,
                     struct view *view)
{
    const char *name = role_names[role];
    view->place.role = role;
    view->alignment = (int)max64(min64(storage.alignment, 256), ptx_type_size(view->type));
    TRY(check_size(name, view, false));
    view_make_dense(view, (ptx_layout)storage.layout);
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
ptx_status check_outputs_are_apart(const struct view *output)
{
    for (int axis = 0; axis < AXES; axis++) {
        int64_t stride = llabs(output->stride[axis]), reach = 0;
        for (int inner = 0; inner < AXES; inner++)
            if (inner != axis && output->extent[inner] > 1 &&
                llabs(output->stride[inner]) <= stride)
                reach += (output->extent[inner] - 1) * llabs(output->stride[inner]);
        if (output->extent[axis] > 1 && stride <= reach)
            return FAIL(PTX_ERROR_INVALID,
                        "%s_strides has %" PRId64 " along %c, which makes outputs overlap",
                        role_names[output->place.role], output->stride[axis], "ncdhw"[axis]);
    }
    return PTX_OK;
}
