/* The driver's error codes that the simulator knows, listed once for the enum and its names. */
#ifndef SIM_RESULT_H
#define SIM_RESULT_H

#define CUDA_ERRORS(X)                                                                             \
    X(INVALID_VALUE, 1)                                                                            \
    X(OUT_OF_MEMORY, 2)                                                                            \
    X(NOT_INITIALIZED, 3)                                                                          \
    X(NO_DEVICE, 100)                                                                              \
    X(INVALID_DEVICE, 101)                                                                         \
    X(INVALID_CONTEXT, 201)                                                                        \
    X(INVALID_PTX, 218)                                                                            \
    X(JIT_COMPILER_NOT_FOUND, 221)                                                                 \
    X(UNSUPPORTED_PTX_VERSION, 222)                                                                \
    X(INVALID_HANDLE, 400)                                                                         \
    X(ILLEGAL_STATE, 401)                                                                          \
    X(NOT_FOUND, 500)                                                                              \
    X(ILLEGAL_ADDRESS, 700)                                                                        \
    X(LAUNCH_OUT_OF_RESOURCES, 701)                                                                \
    X(LAUNCH_TIMEOUT, 702)                                                                         \
    X(CONTEXT_IS_DESTROYED, 709)                                                                   \
    X(HOST_MEMORY_ALREADY_REGISTERED, 712)                                                         \
    X(HOST_MEMORY_NOT_REGISTERED, 713)                                                             \
    X(ILLEGAL_INSTRUCTION, 715)                                                                    \
    X(MISALIGNED_ADDRESS, 716)                                                                     \
    X(LAUNCH_FAILED, 719)                                                                          \
    X(NOT_SUPPORTED, 801)                                                                          \
    X(STREAM_CAPTURE_UNSUPPORTED, 900)                                                             \
    X(STREAM_CAPTURE_INVALIDATED, 901)                                                             \
    X(STREAM_CAPTURE_IMPLICIT, 906)                                                                \
    X(INVALID_CLUSTER_SIZE, 912)                                                                   \
    X(UNKNOWN, 999)

#define AS_ENUMERATOR(name, code) CUDA_ERROR_##name = code,
typedef enum { CUDA_SUCCESS, CUDA_ERRORS(AS_ENUMERATOR) } CUresult;
#undef AS_ENUMERATOR

#endif
