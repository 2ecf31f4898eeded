/* Convolution of rank 1 to 3, and its gradients: cross-correlation, as in PyTorch and ONNX.
 *
 *     out = (in + pad_lo + pad_hi - dilation * (filter - 1) - 1) / stride + 1, floored
 *     y = activation(scale * convolution + bias + residual)
 *
 * Sums are kept in f32 (f64 for f64) and rounded once. Zero padding behaves as real zeros.
 * Limits: 2^40 elements in a tensor, any one axis below 2^31, 2^23 taps in a filter channel.
 * An empty batch succeeds. All calls are thread-safe.
 */
#ifndef PTXGEN_CONV_H
#define PTXGEN_CONV_H

#include <ptxgen/builder.h>
#include <ptxgen/plan.h>

typedef enum ptx_conv_algorithm {
    PTX_CONV_AUTO = 0,
    PTX_CONV_DIRECT = 1, /* the general, depthwise and 1x1 engines */
    PTX_CONV_IMPLICIT_GEMM = 2,
    PTX_CONV_IM2COL_GEMM = 3,
    PTX_CONV_WINOGRAD = 4,
    PTX_CONV_FFT = 5,
} ptx_conv_algorithm;

/* A descriptor always states the forward convolution, and a plan always reads the buffers x and w
 * and writes y. The pass says what they hold ("d" marks a gradient):
 *                                   x           w           y */
typedef enum ptx_conv_pass {
    PTX_CONV_FORWARD = 0,         /* input       filter      output      */
    PTX_CONV_DATA_GRADIENT = 1,   /* d output    filter      d input     */
    PTX_CONV_WEIGHT_GRADIENT = 2, /* input       d output    d filter    */
    PTX_CONV_BIAS_GRADIENT = 3,   /* d output    not used    d bias      */
} ptx_conv_pass;

/* What lies beyond the ends of the input a b c. */
typedef enum ptx_pad_mode {
    PTX_PAD_ZEROS = 0,
    PTX_PAD_REFLECT = 1,   /* c b | a b c | b a; the padding is less than the input's size */
    PTX_PAD_REPLICATE = 2, /* a a | a b c | c c */
    PTX_PAD_CIRCULAR = 3,  /* b c | a b c | a b; the padding is at most the input's size */
} ptx_pad_mode;

typedef enum ptx_activation {
    PTX_ACT_NONE = 0,
    PTX_ACT_RELU = 1,
    PTX_ACT_RELU6 = 2,
    PTX_ACT_LEAKY_RELU = 3,
    PTX_ACT_HARDSWISH = 4,
    PTX_ACT_SILU = 5,
    PTX_ACT_GELU = 6,
    PTX_ACT_GELU_TANH = 7,
} ptx_activation;

/* "implicit_gemm", "dgrad", "reflect", "leaky_relu" and so on; NULL past the last. */
PTX_API const char *ptx_conv_algorithm_name(int algorithm);
PTX_API const char *ptx_conv_pass_name(int pass);
PTX_API const char *ptx_pad_mode_name(int mode);
PTX_API const char *ptx_activation_name(int activation);

enum {
    /* Add a bias to each channel of y. */
    PTX_CONV_BIAS = 1,
    /* Rule out engines that can carry a NaN or infinity beyond its window, or round differently. */
    PTX_CONV_STRICT = 2,
    /* Compile the batch and spatial sizes in: a little faster, but a compile for each size. */
    PTX_CONV_SPECIALIZE = 4,
    /* The transposed convolution, with zero padding. Its filter's axes are in_channels,
     * out_channels / groups and the spatial ones, and
     *     out = (in - 1) * stride + dilation * (filter - 1) + 1 - pad_lo - pad_hi + output_padding
     */
    PTX_CONV_TRANSPOSED = 8,
    /* Multiply each channel of y by a scale, before the bias is added. */
    PTX_CONV_SCALE = 16,
    /* Add a tensor of y's type, before the activation. It may be y itself, in every pass. */
    PTX_CONV_RESIDUAL = 32,
    /* With PTX_CONV_RESIDUAL: add it after the activation. */
    PTX_CONV_RESIDUAL_LAST = 64,
    /* An image's result has the same bits whatever batch it is in, and wherever in it, on one kind
     * of GPU and with the rest of the descriptor unchanged. Not for the gradients of the filter and
     * the bias. */
    PTX_CONV_BATCH_INVARIANT = 128,
};

/* What a custom epilogue is given for one element of y. Fields may be added at the end. */
typedef struct ptx_epilogue_args {
    /* f32, or f64 for f64: the sum, after any scale, bias, residual and activation. */
    ptx_val value;

    /* The element's coordinates and y's extents, as u32: image, channel, then the spatial axes.
     * Past the rank they are 0 and 1. The coordinates are always inside y. */
    ptx_val at[5], size[5];

    ptx_ptr extra[PTX_MAX_EXTRAS]; /* the buffers' own, as bytes: give them a type with ptx_as */
} ptx_epilogue_args;

/* Returns the value to store, in the type of `args->value`. It may compute and load, but have no
 * effects: no stores, variables or control flow. It is called only while a plan is made, on the
 * caller's thread, perhaps several times. Kernels are cached by the code that it emits, so whatever
 * it takes from `user` is compiled in, and what changes from run to run belongs in an extra buffer.
 */
typedef ptx_val (*ptx_epilogue_fn)(ptx_builder *b, const ptx_epilogue_args *args, void *user);

typedef struct ptx_conv_desc {
    uint32_t struct_size;
    uint32_t flags; /* PTX_CONV_BIAS and its like */
    int64_t batch;  /* default 1 */
    int64_t in_channels;
    int64_t out_channels;
    int64_t groups; /* default 1 */
    ptx_dims in;    /* its rank is the problem's; the rest have that rank, or rank 0 */
    ptx_dims filter;
    ptx_dims stride;   /* default 1 */
    ptx_dims dilation; /* default 1 */
    ptx_dims pad_lo;   /* negative padding crops */
    ptx_dims pad_hi;
    ptx_type dtype;     /* of x and w: PTX_F16, PTX_BF16, PTX_F32 (default), PTX_TF32 or PTX_F64 */
    ptx_type out_dtype; /* PTX_NO_TYPE (default): as dtype; the 16-bit types can write PTX_F32 */
    uint32_t layout;    /* a ptx_layout, for tensors without strides of their own */
    uint32_t alignment; /* of x, w and y in bytes: 16 (default), or any power of two down to the
                           size of x's elements. Every pointer is aligned to its own element. */
    ptx_strides x_strides; /* each of the tensor that the buffer holds in this pass */
    ptx_strides w_strides;
    ptx_strides y_strides;    /* no two outputs may share an address */
    uint64_t workspace_limit; /* in bytes; default UINT64_MAX. Every problem runs with 0. */
    uint32_t algorithm;       /* a ptx_conv_algorithm to force */
    int32_t config;           /* with `engine`, one of its configs to force; default -1 */
    const char *engine;       /* an engine to force, for tests and tuning: names may change */

    uint32_t pass;           /* a ptx_conv_pass */
    uint32_t pad_mode;       /* a ptx_pad_mode */
    ptx_dims output_padding; /* of a transposed convolution; less than the stride or the dilation */

    /* These, scale and bias are for the forward pass and the data gradient. */
    uint32_t activation;          /* a ptx_activation */
    ptx_type bias_dtype;          /* of scale and bias: PTX_NO_TYPE (default) as y, or PTX_F32 */
    double negative_slope;        /* of PTX_ACT_LEAKY_RELU; default 0.01 */
    ptx_strides residual_strides; /* default: as y. A stride of 0 broadcasts. */
    ptx_epilogue_fn epilogue;     /* the caller's own last step, or NULL */
    void *epilogue_user;
} ptx_conv_desc;

/* Writes the defaults to the first `size` bytes. */
PTX_API void ptx_conv_desc_init(ptx_conv_desc *desc, size_t size);

static inline ptx_conv_desc ptx_conv_defaults(void)
{
    ptx_conv_desc desc;
    ptx_conv_desc_init(&desc, sizeof desc);
    return desc;
}

/* Validates the descriptor and gives the forward output's spatial size. */
PTX_API ptx_status ptx_conv_output_size(const ptx_conv_desc *desc, ptx_dims *out);

/* Validates, chooses an engine, and generates and loads what the handle's cache lacks. The
 * caller destroys the plan. */
PTX_API ptx_status ptx_conv_plan(ptx_handle *handle, const ptx_conv_desc *desc, ptx_plan **plan);

/* Plans `count` problems, compiling on all cores while other threads can still launch. `options`
 * may be NULL, and so may `plans`, to fill only the cache and the tuning results. After a failure
 * every plan is NULL, and the message starts with the place of its cause, as in "problem 3: ". */
PTX_API ptx_status ptx_conv_plan_many(ptx_handle *handle, const ptx_conv_desc *const *descs,
                                      int count, const ptx_plan_options *options, ptx_plan **plans);

/* The plan that a handle with this target would make. It needs no driver and compiles nothing,
 * and can be inspected but not run. */
PTX_API ptx_status ptx_conv_plan_for(const ptx_target *target, const ptx_conv_desc *desc,
                                     ptx_plan **plan);

/* Plans through the cache, which may compile, then runs. If the plan needs more workspace than is
 * given, it takes one that fits, or fails if the problem is batch invariant. */
PTX_API ptx_status ptx_conv_run(ptx_handle *handle, const ptx_conv_desc *desc,
                                const ptx_buffers *buffers, void *stream);

/* Lists the algorithms that the descriptor allows, each once and the best first, starting with the
 * one that a plan takes. Writes up to `capacity` of them, and how many exist to `*count`. */
PTX_API ptx_status ptx_conv_algorithms(const ptx_target *target, const ptx_conv_desc *desc,
                                       uint32_t *algorithms, int capacity, int *count);

/* Lists every engine and config that the descriptor allows, starting with the one that a plan
 * takes. Writes up to `capacity` entries of `size` bytes each, and how many exist to `*count`. */
PTX_API ptx_status ptx_conv_candidates(const ptx_target *target, const ptx_conv_desc *desc,
                                       ptx_candidate *candidates, size_t size, int capacity,
                                       int *count);

#endif
