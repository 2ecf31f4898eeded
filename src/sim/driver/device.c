/* The one device, which takes the figures of a typical GPU of the SM version being played. */
#include "driver.h"

#include <stdio.h>

static const Gpu gpus[] = {
    {70, 80, 96, 96, 6, 877, 4096},        /* V100 */
    {75, 40, 64, 64, 4, 5001, 256},        /* T4 */
    {80, 108, 163, 164, 40, 1593, 5120},   /* A100 */
    {86, 82, 99, 100, 6, 9751, 384},       /* RTX 3090 */
    {87, 16, 163, 164, 4, 3200, 256},      /* Orin */
    {89, 128, 99, 100, 72, 10501, 384},    /* RTX 4090 */
    {90, 132, 227, 228, 50, 2619, 5120},   /* H100 */
    {100, 148, 227, 228, 126, 3996, 7680}, /* B200 */
    {103, 148, 227, 228, 126, 3996, 7680}, /* B300 */
    {110, 20, 227, 228, 32, 4266, 256},    /* Thor */
    {120, 170, 99, 100, 96, 14001, 512},   /* RTX 5090 */
    {121, 48, 99, 100, 24, 4266, 256},     /* GB10 */
};

enum {
    MAX_THREADS = 1,
    SHARED_WITHOUT_OPT_IN = 8,
    LANES = 10,
    SM_COUNT = 16,
    MEMORY_KHZ = 36,
    BUS_BITS = 37,
    L2_BYTES = 38,
    SM_MAJOR = 75,
    SM_MINOR = 76,
    SHARED_PER_SM = 81,
    SHARED_PER_BLOCK = 97,
};

CUresult device_gpu(int device, const Gpu **gpu)
{
    int sm = played_sm();
    if (device)
        return FAIL(CUDA_ERROR_INVALID_DEVICE, "there is only device 0, not %d", device);
    for (*gpu = gpus; *gpu < gpus + COUNT_OF(gpus); ++*gpu)
        if ((*gpu)->sm == sm)
            return CUDA_SUCCESS;
    return FAIL(CUDA_ERROR_NO_DEVICE,
                "the simulator cannot play sm_%d; it plays 70, 75, 80, 86, 87, 89, 90, 100, 103, "
                "110, 120 and 121",
                sm);
}

CUresult cuDeviceGetCount(int *count)
{
    TRY(enter(NEEDS_INIT));
    REQUIRE_POINTER(count);
    *count = 1;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(int *device, int ordinal)
{
    const Gpu *gpu;
    TRY(enter(NEEDS_INIT));
    REQUIRE_POINTER(device);
    TRY(device_gpu(ordinal, &gpu));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, int device)
{
    const Gpu *gpu;
    TRY(enter(NEEDS_INIT));
    REQUIRE(name && size > 0, "there is no room for the name");
    TRY(device_gpu(device, &gpu));
    snprintf(name, (size_t)size, "ptxgen simulator");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, int attribute, int device)
{
    const Gpu *gpu;
    TRY(enter(NEEDS_INIT));
    REQUIRE_POINTER(value);
    TRY(device_gpu(device, &gpu));
    const int answers[][2] = {
        {MAX_THREADS, MAX_BLOCK_THREADS},
        {SHARED_WITHOUT_OPT_IN, DEFAULT_SHARED_LIMIT},
        {LANES, WARP_SIZE},
        {SM_COUNT, gpu->sm_count},
        {MEMORY_KHZ, gpu->memory_mhz * 1000},
        {BUS_BITS, gpu->bus_bits},
        {L2_BYTES, gpu->l2_mib << 20},
        {SM_MAJOR, gpu->sm / 10},
        {SM_MINOR, gpu->sm % 10},
        {SHARED_PER_SM, gpu->shared_kib_per_sm << 10},
        {SHARED_PER_BLOCK, gpu->shared_kib_per_block << 10},
    };
    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        if (answers[i][0] == attribute) {
            *value = answers[i][1];
            return CUDA_SUCCESS;
        }
    }
    return FAIL(CUDA_ERROR_INVALID_VALUE, "device attribute %d is not simulated", attribute);
}
