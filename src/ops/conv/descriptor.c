/* A descriptor's defaults, and the names of its choices. */
#include "base/sized.h"
#include "base/util.h"

#include <ptxgen/conv.h>

const char *ptx_conv_algorithm_name(int algorithm)
{
    static const char *const names[] = {"auto",        "direct",   "implicit_gemm",
                                        "im2col_gemm", "winograd", "fft"};
    return NAME_AT(names, algorithm);
}

const char *ptx_conv_pass_name(int pass)
{
    static const char *const names[] = {"fwd", "dgrad", "wgrad", "bgrad"};
    return NAME_AT(names, pass);
}

const char *ptx_pad_mode_name(int mode)
{
    static const char *const names[] = {"zeros", "reflect", "replicate", "circular"};
    return NAME_AT(names, mode);
}

const char *ptx_activation_name(int activation)
{
    static const char *const names[] = {"none",      "relu", "relu6", "leaky_relu",
                                        "hardswish", "silu", "gelu",  "gelu_tanh"};
    return NAME_AT(names, activation);
}

void ptx_conv_desc_init(ptx_conv_desc *desc, size_t size)
{
    ptx_conv_desc defaults = {
        .batch = 1,
        .groups = 1,
        .stride = ptx_dims_all(1),
        .dilation = ptx_dims_all(1),
        .dtype = PTX_F32,
        .alignment = 16,
        .workspace_limit = UINT64_MAX,
        .config = -1,
        .negative_slope = 0.01,
    };
    sized_write(desc, size, &defaults, sizeof defaults);
}
