/* Nearest, linear and cubic resizing of rank 1 to 3, and its gradient.
 *
 * Along each axis, output o reads the input around a position that is worked out exactly. Taps
 * beyond the edge read the edge. Sums are kept in f32 (f64 for f64) and rounded once; nearest
 * copies bits. No plan needs a workspace.
 * Limits: 2^40 elements in a tensor, any one axis below 2^31. An empty output succeeds; an empty
 * input with an output that is not is an error. All calls are thread-safe.
 */
#ifndef PTXGEN_RESIZE_H
#define PTXGEN_RESIZE_H

#include <ptxgen/plan.h>

typedef enum ptx_resize_mode {
    PTX_RESIZE_NEAREST = 0,
    PTX_RESIZE_LINEAR = 1,
    PTX_RESIZE_CUBIC = 2,
} ptx_resize_mode;

/* The position of output o, as in ONNX. `scale` is out / in, unless the descriptor gives one. */
typedef enum ptx_resize_coordinates {
    PTX_RESIZE_USUAL = 0,              /* asymmetric for nearest, else half_pixel */
    PTX_RESIZE_ASYMMETRIC = 1,         /* o / scale */
    PTX_RESIZE_HALF_PIXEL = 2,         /* (o + 0.5) / scale - 0.5 */
    PTX_RESIZE_PYTORCH_HALF_PIXEL = 3, /* the same, but 0 if out is 1 */
    PTX_RESIZE_ALIGN_CORNERS = 4,      /* o * (in - 1) / (out - 1), or 0 if out is 1 */
} ptx_resize_coordinates;

/* Which input nearest takes. */
typedef enum ptx_resize_rounding {
    PTX_RESIZE_FLOOR = 0,
    PTX_RESIZE_CEIL = 1,
    PTX_RESIZE_ROUND_PREFER_FLOOR = 2,
    PTX_RESIZE_ROUND_PREFER_CEIL = 3,
} ptx_resize_rounding;

typedef enum ptx_resize_pass {
    PTX_RESIZE_FORWARD = 0,
    /* The transpose. The buffer x holds the gradient of the output, and y receives that of the
     * input: a plan always reads x and writes y. */
    PTX_RESIZE_GRADIENT = 1,
} ptx_resize_pass;

/* "linear", "half_pixel", "round_prefer_ceil", "gradient" and so on; NULL past the last. */
PTX_API const char *ptx_resize_mode_name(int mode);
PTX_API const char *ptx_resize_coordinates_name(int coordinates);
PTX_API const char *ptx_resize_rounding_name(int rounding);
PTX_API const char *ptx_resize_pass_name(int pass);

enum {
    /* Linear and cubic: widen the filter along axes that shrink, leave out taps beyond the edge,
     * and scale the rest to sum to 1. Pillow and PyTorch do so, with a cubic_a of -0.5. */
    PTX_RESIZE_ANTIALIAS = 1,
    /* Nearest: find the input in f32, as PyTorch does on a GPU. It has asymmetric with floor
     * ("nearest") and half_pixel with round_prefer_ceil ("nearest-exact"). */
    PTX_RESIZE_TORCH_INDICES = 2,
    /* Compile the batch and spatial sizes in: a little faster, but a compile for each size. */
    PTX_RESIZE_SPECIALIZE = 4,
};

/* "In" and "out" are those of the forward pass, also in a descriptor for the gradient. */
typedef struct ptx_resize_desc {
    uint32_t struct_size;
    uint32_t flags;       /* PTX_RESIZE_ANTIALIAS and its like */
    int64_t batch;        /* default 1 */
    int64_t channels;     /* default 1 */
    int64_t out_batch;    /* these two are only checked against the two above; */
    int64_t out_channels; /* default -1: the same */
    ptx_dims in;          /* its rank is the problem's */
    ptx_dims out;         /* default -1: floor(in * scale) */
    double scales[3];     /* outermost axis first; default 0: out / in. Each is read as the simplest
                             fraction that rounds to it, so 0.1 is a tenth. */
    double cubic_a;       /* the coefficient of Keys' filter; default -0.75 */
    uint32_t mode;        /* a ptx_resize_mode */
    uint32_t coordinates; /* a ptx_resize_coordinates */
    uint32_t rounding;    /* a ptx_resize_rounding */
    uint32_t pass;        /* a ptx_resize_pass */
    ptx_type dtype;       /* PTX_F16, PTX_BF16, PTX_F32 (default) or PTX_F64 */
    uint32_t layout;      /* a ptx_layout, for tensors without strides of their own */
    ptx_strides x_strides; /* of the buffer that is read */
    ptx_strides y_strides; /* of the buffer that is written; no two elements may share an address */
    uint32_t alignment; /* of x and y: 16 bytes (default), or a power of two down to an element */
    int32_t config;     /* with `engine`, one of its configs to force; default -1 */
    const char *engine; /* an engine to force, for tests and tuning: names may change */
} ptx_resize_desc;

/* Writes the defaults to the first `size` bytes. */
PTX_API void ptx_resize_desc_init(ptx_resize_desc *desc, size_t size);

static inline ptx_resize_desc ptx_resize_defaults(void)
{
    ptx_resize_desc desc;
    ptx_resize_desc_init(&desc, sizeof desc);
    return desc;
}

/* Validates the descriptor and gives the output's spatial size. */
PTX_API ptx_status ptx_resize_output_size(const ptx_resize_desc *desc, ptx_dims *out);

/* These five act as their namesakes in conv.h. Of the buffers, only x and y are used. */
PTX_API ptx_status ptx_resize_plan(ptx_handle *handle, const ptx_resize_desc *desc,
                                   ptx_plan **plan);
PTX_API ptx_status ptx_resize_plan_many(ptx_handle *handle, const ptx_resize_desc *const *descs,
                                        int count, const ptx_plan_options *options,
                                        ptx_plan **plans);
PTX_API ptx_status ptx_resize_plan_for(const ptx_target *target, const ptx_resize_desc *desc,
                                       ptx_plan **plan);
PTX_API ptx_status ptx_resize_run(ptx_handle *handle, const ptx_resize_desc *desc,
                                  const ptx_buffers *buffers, void *stream);
PTX_API ptx_status ptx_resize_candidates(const ptx_target *target, const ptx_resize_desc *desc,
                                         ptx_candidate *candidates, size_t size, int capacity,
                                         int *count);

#endif
