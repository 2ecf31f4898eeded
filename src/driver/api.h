/* The part of the CUDA Driver API that the library uses, declared here so that it builds with no
 * toolkit. Both lists are X-macros, which lets a test hold every row against cuda.h.
 */
#ifndef PTXGEN_DRIVER_API_H
#define PTXGEN_DRIVER_API_H

#include <stdbool.h>
#include <stddef.h>

/* The structure tags are those of cuda.h, so these types are the same as its own. */
typedef struct CUctx_st *cu_context;
typedef struct CUmod_st *cu_module;
typedef struct CUfunc_st *cu_function;
typedef struct CUstream_st *cu_stream;
typedef struct CUevent_st *cu_event;
typedef struct CUgraph_st *cu_graph;
typedef struct CUgraphExec_st *cu_graph_exec;
typedef struct CUlinkState_st *cu_link;
typedef struct CUtensorMap_st cu_tensor_map;
typedef struct CUlaunchConfig_st cu_launch_config;

typedef unsigned cu_result;
typedef unsigned cu_enum;
typedef int cu_device;
typedef unsigned long long cu_address;
typedef unsigned long cu_size;

/* X(our name, its name in cuda.h, value) */
#define DRIVER_CONSTANTS(X)                                                                        \
    X(CU_OK, CUDA_SUCCESS, 0)                                                                      \
    X(CU_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                                               \
    X(CU_STUB_LIBRARY, CUDA_ERROR_STUB_LIBRARY, 34)                                                \
    X(CU_NO_DEVICE, CUDA_ERROR_NO_DEVICE, 100)                                                     \
    X(CU_INVALID_IMAGE, CUDA_ERROR_INVALID_IMAGE, 200)                                             \
    X(CU_NO_BINARY_FOR_GPU, CUDA_ERROR_NO_BINARY_FOR_GPU, 209)                                     \
    X(CU_INVALID_PTX, CUDA_ERROR_INVALID_PTX, 218)                                                 \
    X(CU_NO_JIT_COMPILER, CUDA_ERROR_JIT_COMPILER_NOT_FOUND, 221)                                  \
    X(CU_PTX_TOO_NEW, CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)                                     \
    X(CU_NOT_FOUND, CUDA_ERROR_NOT_FOUND, 500)                                                     \
    X(CU_DRIVER_MISMATCH, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803)                                  \
    X(CU_SM_COUNT, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                   \
    X(CU_MEMORY_KHZ, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 36)                                    \
    X(CU_MEMORY_BUS_BITS, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 37)                         \
    X(CU_SM_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                               \
    X(CU_SM_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                               \
    X(CU_SHARED_PER_SM, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 81)              \
    X(CU_SHARED_PER_BLOCK, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)              \
    X(CU_ERROR_LOG, CU_JIT_ERROR_LOG_BUFFER, 5)                                                    \
    X(CU_ERROR_LOG_SIZE, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                                    \
    X(CU_INPUT_PTX, CU_JIT_INPUT_PTX, 1)                                                           \
    X(CU_MAX_DYNAMIC_SHARED, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                   \
    X(CU_CLUSTER_SIZE, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4)                                   \
    X(CU_OVERLAP, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)                        \
    X(CU_REGISTER_PORTABLE, CU_MEMHOSTREGISTER_PORTABLE, 1)                                        \
    X(CU_REGISTER_MAPPED, CU_MEMHOSTREGISTER_DEVICEMAP, 2)                                         \
    X(CU_NON_BLOCKING, CU_STREAM_NON_BLOCKING, 1)                                                  \
    X(CU_CAPTURE_THIS_THREAD, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)                              \
    X(CU_CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                       \
    X(CU_MAP_U8, CU_TENSOR_MAP_DATA_TYPE_UINT8, 0)                                                 \
    X(CU_MAP_U16, CU_TENSOR_MAP_DATA_TYPE_UINT16, 1)                                               \
    X(CU_MAP_U32, CU_TENSOR_MAP_DATA_TYPE_UINT32, 2)                                               \
    X(CU_MAP_S32, CU_TENSOR_MAP_DATA_TYPE_INT32, 3)                                                \
    X(CU_MAP_U64, CU_TENSOR_MAP_DATA_TYPE_UINT64, 4)                                               \
    X(CU_MAP_S64, CU_TENSOR_MAP_DATA_TYPE_INT64, 5)                                                \
    X(CU_MAP_F16, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 6)                                              \
    X(CU_MAP_F32, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 7)                                              \
    X(CU_MAP_F64, CU_TENSOR_MAP_DATA_TYPE_FLOAT64, 8)                                              \
    X(CU_MAP_BF16, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 9)                                            \
    X(CU_MAP_TF32, CU_TENSOR_MAP_DATA_TYPE_TFLOAT32, 11)                                           \
    X(CU_MAP_NO_INTERLEAVE, CU_TENSOR_MAP_INTERLEAVE_NONE, 0)                                      \
    X(CU_MAP_NO_SWIZZLE, CU_TENSOR_MAP_SWIZZLE_NONE, 0)                                            \
    X(CU_MAP_SWIZZLE_32, CU_TENSOR_MAP_SWIZZLE_32B, 1)                                             \
    X(CU_MAP_SWIZZLE_64, CU_TENSOR_MAP_SWIZZLE_64B, 2)                                             \
    X(CU_MAP_SWIZZLE_128, CU_TENSOR_MAP_SWIZZLE_128B, 3)                                           \
    X(CU_MAP_NO_L2_LINE, CU_TENSOR_MAP_L2_PROMOTION_NONE, 0)                                       \
    X(CU_MAP_L2_LINE_64, CU_TENSOR_MAP_L2_PROMOTION_L2_64B, 1)                                     \
    X(CU_MAP_L2_LINE_128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 2)                                   \
    X(CU_MAP_L2_LINE_256, CU_TENSOR_MAP_L2_PROMOTION_L2_256B, 3)                                   \
    X(CU_MAP_ZERO_FILL, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, 0)

#define DECLARE_CONSTANT(ours, theirs, value) ours = (value),
enum { DRIVER_CONSTANTS(DECLARE_CONSTANT) };
#undef DECLARE_CONSTANT

/* NULL and CU_STREAM_LEGACY, which is 1. */
static inline bool is_default_stream(cu_stream stream)
{
    return (size_t)stream <= 1;
}

/* CUlaunchAttribute */
struct launch_attribute {
    cu_enum id;
    _Alignas(8) unsigned value[16];
};

/* CUlaunchConfig */
struct launch_config {
    unsigned grid[3];
    unsigned block[3];
    unsigned shared_bytes;
    cu_stream stream;
    struct launch_attribute *attributes;
    unsigned attribute_count;
};

/* The oldest CUDA version whose driver works. Newer entry points may be missing. */
enum { OLDEST_DRIVER = 11000 };

/* X(symbol, the CUDA version from which we count on it, parameters). All return a cu_result. */
/* clang-format off */
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuInit, 11000, unsigned flags)                                                               \
    X(cuDriverGetVersion, 11000, int *version)                                                     \
    X(cuGetErrorName, 11000, cu_result result, const char **name)                                  \
    X(cuDeviceGetCount, 11000, int *count)                                                         \
    X(cuDeviceGet, 11000, cu_device *device, int ordinal)                                          \
    X(cuDeviceGetName, 11000, char *name, int size, cu_device device)                              \
    X(cuDeviceGetAttribute, 11000, int *value, cu_enum attribute, cu_device device)                \
    X(cuDevicePrimaryCtxRetain, 11000, cu_context *context, cu_device device)                      \
    X(cuDevicePrimaryCtxRelease_v2, 11000, cu_device device)                                       \
    X(cuCtxCreate_v2, 11000, cu_context *context, unsigned flags, cu_device device)                \
    X(cuCtxDestroy_v2, 11000, cu_context context)                                                  \
    X(cuCtxGetCurrent, 11000, cu_context *context)                                                 \
    X(cuCtxPushCurrent_v2, 11000, cu_context context)                                              \
    X(cuCtxPopCurrent_v2, 11000, cu_context *context)                                              \
    X(cuCtxGetDevice, 11000, cu_device *device)                                                    \
    X(cuCtxSynchronize, 11000, void)                                                               \
    X(cuLinkCreate_v2, 11000, unsigned option_count, cu_enum *options, void **values,              \
      cu_link *link)                                                                               \
    X(cuLinkAddData_v2, 11000, cu_link link, cu_enum kind, void *data, size_t size,                \
      const char *name, unsigned option_count, cu_enum *options, void **values)                    \
    X(cuLinkComplete, 11000, cu_link link, void **image, size_t *size)                             \
    X(cuLinkDestroy, 11000, cu_link link)                                                          \
    X(cuModuleLoadDataEx, 11000, cu_module *module, const void *text, unsigned option_count,       \
      cu_enum *options, void **values)                                                             \
    X(cuModuleUnload, 11000, cu_module module)                                                     \
    X(cuModuleGetFunction, 11000, cu_function *function, cu_module module, const char *name)       \
    X(cuFuncSetAttribute, 11000, cu_function function, cu_enum attribute, int value)               \
    X(cuLaunchKernel, 11000, cu_function function, unsigned grid_x, unsigned grid_y,               \
      unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,                       \
      unsigned shared_bytes, cu_stream stream, void **arguments, void **extra)                     \
    X(cuLaunchKernelEx, 11080, const cu_launch_config *config, cu_function function,               \
      void **arguments, void **extra)                                                              \
    X(cuMemAlloc_v2, 11000, cu_address *address, size_t bytes)                                     \
    X(cuMemFree_v2, 11000, cu_address address)                                                     \
    X(cuMemcpyHtoDAsync_v2, 11000, cu_address to, const void *from, size_t bytes,                  \
      cu_stream stream)                                                                            \
    X(cuMemcpyDtoHAsync_v2, 11000, void *to, cu_address from, size_t bytes, cu_stream stream)      \
    X(cuMemcpyDtoDAsync_v2, 11000, cu_address to, cu_address from, size_t bytes, cu_stream stream) \
    X(cuMemsetD8Async, 11000, cu_address to, unsigned char byte, size_t bytes, cu_stream stream)   \
    X(cuMemHostRegister_v2, 11000, void *host, size_t bytes, unsigned flags)                       \
    X(cuMemHostUnregister, 11000, void *host)                                                      \
    X(cuStreamCreate, 11000, cu_stream *stream, unsigned flags)                                    \
    X(cuStreamDestroy_v2, 11000, cu_stream stream)                                                 \
    X(cuStreamSynchronize, 11000, cu_stream stream)                                                \
    X(cuEventCreate, 11000, cu_event *event, unsigned flags)                                       \
    X(cuEventRecord, 11000, cu_event event, cu_stream stream)                                      \
    X(cuEventSynchronize, 11000, cu_event event)                                                   \
    X(cuEventElapsedTime, 11000, float *milliseconds, cu_event start, cu_event stop)               \
    X(cuEventDestroy_v2, 11000, cu_event event)                                                    \
    X(cuStreamBeginCapture_v2, 11000, cu_stream stream, cu_enum mode)                              \
    X(cuStreamEndCapture, 11000, cu_stream stream, cu_graph *graph)                                \
    X(cuStreamIsCapturing, 11000, cu_stream stream, cu_enum *status)                               \
    X(cuThreadExchangeStreamCaptureMode, 11000, cu_enum *mode)                                     \
    X(cuGraphInstantiateWithFlags, 11040, cu_graph_exec *executable, cu_graph graph,               \
      unsigned long long flags)                                                                    \
    X(cuGraphLaunch, 11000, cu_graph_exec executable, cu_stream stream)                            \
    X(cuGraphExecDestroy, 11000, cu_graph_exec executable)                                         \
    X(cuGraphDestroy, 11000, cu_graph graph)                                                       \
    X(cuTensorMapEncodeTiled, 12000, cu_tensor_map *map, cu_enum type, unsigned rank, void *base,  \
      const cu_size *extent, const cu_size *pitch, const unsigned *box, const unsigned *step,      \
      cu_enum interleave, cu_enum swizzle, cu_enum l2_line, cu_enum fill)                          \
    X(cuTensorMapEncodeIm2col, 12000, cu_tensor_map *map, cu_enum type, unsigned rank, void *base, \
      const cu_size *extent, const cu_size *pitch, const int *lower, const int *upper,             \
      unsigned channels, unsigned pixels, const unsigned *step, cu_enum interleave,                \
      cu_enum swizzle, cu_enum l2_line, cu_enum fill)
/* clang-format on */

#endif
