/* Validating what a descriptor says of its epilogue. */
#include "base/error.h"
#include "ops/conv/problem.h"
#include "ops/plan/fields.h"

#include <math.h>

static ptx_status check_activation(const ptx_conv_desc *desc)
{
    if (!ptx_activation_name((int)desc->activation))
        return FAIL(PTX_ERROR_INVALID, "activation is %u, which is not a ptx_activation",
                    desc->activation);
    if (desc->activation == PTX_ACT_LEAKY_RELU && !isfinite(desc->negative_slope))
        return FAIL(PTX_ERROR_INVALID, "negative_slope is %g; it must be finite",
                    desc->negative_slope);
    return PTX_OK;
}

static ptx_status check_terms_type(const ptx_conv_desc *desc, ptx_type result)
{
    if (desc->bias_dtype && desc->bias_dtype != result && desc->bias_dtype != PTX_F32)
        return FAIL(PTX_ERROR_INVALID, "bias_dtype is %s; it must be y's type, %s, or f32",
                    name_or_unknown(desc->bias_dtype), ptx_type_name(result));
    return PTX_OK;
}

static ptx_status read_residual(const ptx_conv_desc *desc, struct conv_problem *p)
{
    struct view *residual = &p->fusion.residual;
    if (!(desc->flags & PTX_CONV_RESIDUAL)) {
        if (desc->flags & PTX_CONV_RESIDUAL_LAST || desc->residual_strides.count)
            return FAIL(PTX_ERROR_INVALID, "%s is given, but not PTX_CONV_RESIDUAL",
                        desc->residual_strides.count ? "residual_strides"
                                                     : "PTX_CONV_RESIDUAL_LAST");
        return PTX_OK;
    }
    const ptx_strides *strides =
        desc->residual_strides.count ? &desc->residual_strides : &desc->y_strides;
    TRY(read_view((struct storage){desc->layout, desc->alignment}, strides, ROLE_RESIDUAL,
                  residual));
    p->epilogue.residual =
        view_has_strides_of(residual, conv_result(p)) ? RESIDUAL_TWIN : RESIDUAL_STRIDED;
    p->epilogue.residual_last = desc->flags & PTX_CONV_RESIDUAL_LAST && desc->activation;
    return PTX_OK;
}

static ptx_status check_only_accumulates(const struct conv_problem *p)
{
    const struct epilogue *e = &p->epilogue;
    const char *refused = e->has_scale                      ? "PTX_CONV_SCALE"
                          : e->has_bias                     ? "PTX_CONV_BIAS"
                          : e->activation.kind              ? "an activation"
                          : e->is_custom                    ? "an epilogue"
                          : e->residual == RESIDUAL_STRIDED ? "residual_strides that are not y's"
                                                            : NULL;
    if (refused)
        return FAIL(PTX_ERROR_INVALID, "pass is %s, which cannot have %s",
                    ptx_conv_pass_name((int)p->pass), refused);
    return PTX_OK;
}

ptx_status conv_read_epilogue(const ptx_conv_desc *desc, struct conv_problem *p)
{
    const struct view *result = conv_result(p);
    TRY(check_activation(desc));
    TRY(check_terms_type(desc, result->type));
    p->epilogue = (struct epilogue){
        .type = result->type,
        .has_scale = !!(desc->flags & PTX_CONV_SCALE),
        .has_bias = !!(desc->flags & PTX_CONV_BIAS),
        .is_custom = desc->epilogue != NULL,
        .activation = activation_of((ptx_activation)desc->activation, desc->negative_slope),
    };
    if (channel_term_count(&p->epilogue))
        p->epilogue.terms_type = desc->bias_dtype ? desc->bias_dtype : result->type;
    p->fusion = (struct fusion){*result, desc->epilogue, desc->epilogue_user};
    for (int axis = 0; axis < AXES; axis++)
        p->fusion.taken[axis] = (struct progression){0, 1, result->extent[axis]};
    TRY(read_residual(desc, p));
    bool sums_batch = p->pass == PTX_CONV_WEIGHT_GRADIENT || p->pass == PTX_CONV_BIAS_GRADIENT;
    return sums_batch ? check_only_accumulates(p) : PTX_OK;
}

double epilogue_bytes(const struct conv_problem *p)
{
    const struct epilogue *e = &p->epilogue;
    if (!e->residual && !channel_term_count(e))
        return 0;
    struct view read = *conv_result(p);
    int64_t terms = channel_term_count(e) * read.extent[AXIS_C] * ptx_type_size(e->terms_type);
    for (int axis = 0; e->residual == RESIDUAL_STRIDED && axis < AXES; axis++)
        if (!p->fusion.residual.stride[axis] && read.extent[axis])
            read.extent[axis] = 1;
    return (double)(terms + (e->residual ? view_bytes(&read) : 0));
}
