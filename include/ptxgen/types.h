/* Element types, spatial sizes and code-generation targets. */
#ifndef PTXGEN_TYPES_H
#define PTXGEN_TYPES_H

#include <ptxgen/status.h>

#include <stddef.h>
#include <stdint.h>

/* A scalar type from the list below, or a vector of one from ptx_vec. */
typedef uint32_t ptx_type;
enum {
    PTX_NO_TYPE = 0,
    PTX_PRED = 1,
    PTX_U8 = 2,
    PTX_S8 = 3,
    PTX_U16 = 4,
    PTX_S16 = 5,
    PTX_U32 = 6,
    PTX_S32 = 7,
    PTX_U64 = 8,
    PTX_S64 = 9,
    PTX_F16 = 10,
    PTX_BF16 = 11,
    PTX_F32 = 12,
    PTX_F64 = 13,
    PTX_TF32 = 14, /* stored as f32, multiplied with 10 fraction bits; not a type of values */
};

/* `lanes` elements of a scalar type. One lane is the scalar itself. */
static inline ptx_type ptx_vec(ptx_type scalar, int lanes)
{
    return scalar | (uint32_t)(lanes - 1) << 8;
}

static inline ptx_type ptx_scalar(ptx_type type)
{
    return type & 0xff;
}

static inline int ptx_lanes(ptx_type type)
{
    return (int)(type >> 8) + 1;
}

/* Bytes in memory; 0 for a predicate or an unknown type. */
PTX_API int ptx_type_size(ptx_type type);

/* The scalar's name, such as "bf16"; NULL if it is unknown. */
PTX_API const char *ptx_type_name(ptx_type type);

/* One number for each spatial axis, outermost first. Rank 0 applies at[0] to every axis. */
typedef struct ptx_dims {
    int64_t rank;
    int64_t at[3];
} ptx_dims;

static inline ptx_dims ptx_dims_all(int64_t each)
{
    ptx_dims dims = {0, {each, 0, 0}};
    return dims;
}

static inline ptx_dims ptx_dims1(int64_t w)
{
    ptx_dims dims = {1, {w, 0, 0}};
    return dims;
}

static inline ptx_dims ptx_dims2(int64_t h, int64_t w)
{
    ptx_dims dims = {2, {h, w, 0}};
    return dims;
}

static inline ptx_dims ptx_dims3(int64_t d, int64_t h, int64_t w)
{
    ptx_dims dims = {3, {d, h, w}};
    return dims;
}

/* A tensor's strides in elements, of either sign, in the order batch, channel, spatial axes (for
 * a filter: output channel, input channel, spatial axes). A count of 0 means dense in the
 * descriptor's layout. */
typedef struct ptx_strides {
    int64_t count;
    int64_t at[5];
} ptx_strides;

/* Both names serve every rank. */
typedef enum ptx_layout {
    PTX_NCHW = 0, /* channels first; filters are K, C/groups, spatial */
    PTX_NHWC = 1, /* channels last; filters are K, spatial, C/groups */
} ptx_layout;

/* What kernels are written in. The library runs PTX alone; the rest are for export. */
typedef enum ptx_language {
    PTX_LANGUAGE_PTX = 0,
    PTX_LANGUAGE_CUDA = 1,
    PTX_LANGUAGE_HIP = 2,
    PTX_LANGUAGE_OPENCL = 3,
    PTX_LANGUAGE_WGSL = 4,
    PTX_LANGUAGE_METAL = 5,
} ptx_language;

/* "ptx", "cuda", "hip", "opencl", "wgsl" or "metal"; NULL past the last. */
PTX_API const char *ptx_language_name(int language);

/* All that planning knows of a GPU. Equal targets give equal plans. */
typedef struct ptx_target {
    uint32_t struct_size;
    int32_t sm;               /* compute capability, such as 90 */
    int32_t sm_count;         /* multiprocessors */
    int32_t shared_per_block; /* bytes of shared memory that a block may ask for */
    int32_t shared_per_sm;
    int32_t gigabytes_per_s; /* the nominal bandwidth of device memory */
    uint32_t language;       /* a ptx_language. Any but PTX limits plans to the portable engines. */
} ptx_target;

/* Describes a typical GPU of this SM version (90: an H100), writing `size` bytes. */
PTX_API ptx_status ptx_target_init(ptx_target *target, size_t size, int sm);

#endif
