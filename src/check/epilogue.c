#include "check/epilogue.h"

#include <math.h>

ptx_val check_custom_epilogue(ptx_builder *b, const ptx_epilogue_args *args, void *user)
{
    (void)user;
    ptx_val index = ptx_zero(PTX_U64);
    for (int axis = 0; axis < CHECK_AXES; axis++)
        index = ptx_mad(b, index, ptx_convert(b, args->size[axis], PTX_U64),
                        ptx_convert(b, args->at[axis], PTX_U64));
    ptx_val own = ptx_load(b, ptx_at(b, ptx_as(args->extra[0], PTX_F32), index));
    return ptx_sub(b, ptx_convert(b, own, ptx_type_of(args->value)), args->value);
}

double check_activation(const ptx_conv_desc *desc, double x)
{
    double ramp = x < 0 ? 0 : x;
    switch (desc->activation) {
    case PTX_ACT_RELU:
        return ramp;
    case PTX_ACT_RELU6:
        return ramp > 6 ? 6 : ramp;
    case PTX_ACT_LEAKY_RELU:
        return x > 0 ? x : x * desc->negative_slope;
    case PTX_ACT_HARDSWISH:
        return x * (fmin(fmax(x + 3, 0), 6) / 6);
    case PTX_ACT_SILU:
        return x / (1 + exp(-x));
    case PTX_ACT_GELU:
        return x / 2 * erfc(-x * M_SQRT1_2);
    case PTX_ACT_GELU_TANH:
        return x / 2 * (1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x)));
    default:
        return x;
    }
}

void check_epilogue_describe(const ptx_conv_desc *desc, struct check_problem *problem)
{
    struct check_shape *shapes = problem->shapes, y = shapes[CHECK_Y];
    ptx_type type = desc->bias_dtype ? desc->bias_dtype : y.type;
    struct check_shape terms = {type, .alignment = ptx_type_size(type),
                                .extent = {y.extent[1], 1, 1, 1, 1}, .stride = {1}};
    if (desc->flags & PTX_CONV_SCALE)
        shapes[CHECK_SCALE] = terms;
    if (desc->flags & PTX_CONV_BIAS)
        shapes[CHECK_BIAS] = terms;
    if (desc->flags & PTX_CONV_RESIDUAL)
        shapes[CHECK_RESIDUAL] = y;
    if (desc->residual_strides.count)
        check_shape_set_strides(&shapes[CHECK_RESIDUAL], &desc->residual_strides, desc->layout);
    if (desc->epilogue) {
        shapes[CHECK_EXTRA] = y;
        shapes[CHECK_EXTRA].type = PTX_F32;
        check_shape_set_strides(&shapes[CHECK_EXTRA], &(ptx_strides){0}, PTX_NCHW);
    }
    problem->can_run_in_place = desc->flags & PTX_CONV_RESIDUAL && !desc->residual_strides.count;
    problem->bends = desc->activation != PTX_ACT_NONE;
    problem->rounds_integers = desc->activation > PTX_ACT_RELU6;
}

static void add_term(struct check_sum *sum, double term)
{
    sum->value += term;
    sum->squares += term * term;
}

static double element_at(const struct check_tensor *tensor, const int64_t at[CHECK_AXES])
{
    return check_tensor_value(tensor, check_tensor_place(tensor, at));
}

struct check_sum check_epilogue_apply(const ptx_conv_desc *desc,
                                      const struct check_tensor tensors[CHECK_ROLES],
                                      const int64_t at[CHECK_AXES], struct check_sum sum)
{
    double residual =
        desc->flags & PTX_CONV_RESIDUAL ? element_at(&tensors[CHECK_RESIDUAL], at) : 0;
    bool residual_last = desc->flags & PTX_CONV_RESIDUAL_LAST;
    if (desc->flags & PTX_CONV_SCALE) {
        double scale = check_tensor_value(&tensors[CHECK_SCALE], at[1]);
        sum = (struct check_sum){sum.value * scale, sum.squares * scale * scale};
    }
    if (desc->flags & PTX_CONV_BIAS)
        add_term(&sum, check_tensor_value(&tensors[CHECK_BIAS], at[1]));
    add_term(&sum, residual_last ? 0 : residual);
    double activated = check_activation(desc, sum.value);
    sum.cut = fmax(sum.value * sum.value - activated * activated, 0);
    sum.value = activated;
    add_term(&sum, residual_last ? residual : 0);
    if (desc->epilogue) {
        sum.value = -sum.value;
        add_term(&sum, element_at(&tensors[CHECK_EXTRA], at));
    }
    return sum;
}
