#include "ops/conv/rules.h"

#include "base/util.h"

static bool has_unit_stride(const struct conv_problem *p)
{
    const int32_t *stride = p->window.stride;
    return stride[AXIS_D] == 1 && stride[AXIS_H] == 1 && stride[AXIS_W] == 1;
}

static bool is_pointwise_or_depthwise(const struct conv_problem *p, int sm)
{
    (void)sm;
    return (window_taps(&p->window) == 1 && has_unit_stride(p)) ||
           (p->groups > 1 && p->w.extent[AXIS_C] == 1);
}

static bool is_large_3x3(const struct conv_problem *p, int sm)
{
    (void)sm;
    const struct window *window = &p->window;
    return p->math == PTX_F32 && window->taps[AXIS_D] == 1 && window->taps[AXIS_H] == 3 &&
           window->taps[AXIS_W] == 3 && has_unit_stride(p) && window->dilation[AXIS_H] == 1 &&
           window->dilation[AXIS_W] == 1 && p->groups == 1 && conv_flops(p) > 1e9;
}

static bool has_wide_filter(const struct conv_problem *p, int sm)
{
    (void)sm;
    return (p->math == PTX_F32 || p->math == PTX_F64) && p->x.rank == 2 && has_unit_stride(p) &&
           p->window.taps[AXIS_H] >= 7 && p->window.taps[AXIS_W] >= 7;
}

static bool suits_implicit_gemm(const struct conv_problem *p, int sm)
{
    bool channels_last = p->x.stride[AXIS_C] == 1 && p->y.stride[AXIS_C] == 1;
    return p->math == PTX_F16 || (sm >= 80 && (channels_last || p->math != PTX_F32));
}

static bool always(const struct conv_problem *p, int sm)
{
    (void)p, (void)sm;
    return true;
}

static const struct rule rules[] = {
    {PTX_CONV_DIRECT, "1x1 at unit stride, or depthwise", is_pointwise_or_depthwise},
    {PTX_CONV_WINOGRAD, "f32 3x3 above 1e9 FLOPs", is_large_3x3},
    {PTX_CONV_FFT, "f32 or f64 from 7x7", has_wide_filter},
    {PTX_CONV_IMPLICIT_GEMM, "channels last from sm_80, or a type for the tensor cores",
     suits_implicit_gemm},
    {PTX_CONV_IM2COL_GEMM, "the other layers", always},
    {PTX_CONV_AUTO},
};

const struct rule *rules_for(const struct conv_problem *p, int sm)
{
    return sm == 90 || p->pass != PTX_CONV_FORWARD ? &rules[COUNT_OF(rules) - 1] : rules;
}
