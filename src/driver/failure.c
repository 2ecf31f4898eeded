/* Turns a driver's result into a status, and a message that says what to do about it. */
#include "driver/driver.h"

#include "base/error.h"
#include "base/util.h"

struct diagnosis {
    cu_result result;
    ptx_status status;
    const char *advice;
};

static const struct diagnosis diagnoses[] = {
    {CU_OUT_OF_MEMORY, PTX_ERROR_NO_MEMORY, ": the device is out of memory"},
    {CU_STUB_LIBRARY, PTX_ERROR_NO_DRIVER,
     ": libcuda.so.1 is the toolkit's stub: install the NVIDIA driver; " SIMULATOR_HINT},
    {CU_NO_DEVICE, PTX_ERROR_NO_DRIVER,
     ": no GPU is visible: install one with its kernel module, or check CUDA_VISIBLE_DEVICES and "
     "the container's devices; " SIMULATOR_HINT},
    {CU_DRIVER_MISMATCH, PTX_ERROR_NO_DRIVER,
     ": libcuda and the kernel module differ in version: reboot, or install the driver again"},
    {CU_NO_JIT_COMPILER, PTX_ERROR_NO_DRIVER,
     ": the driver has no PTX compiler: install libnvidia-ptxjitcompiler.so.1 of its version"},
    {CU_PTX_TOO_NEW, PTX_ERROR_COMPILE,
     ": the driver is too old for this PTX version: install a newer NVIDIA driver"},
    {CU_NO_BINARY_FOR_GPU, PTX_ERROR_COMPILE, ": the PTX's target does not run on this GPU"},
    {CU_NOT_FOUND, PTX_ERROR_COMPILE, ": the PTX has no entry of this name"},
    {CU_INVALID_IMAGE, PTX_ERROR_COMPILE, ": the text is not PTX"},
    {CU_INVALID_PTX, PTX_ERROR_COMPILE, ""},
};

static struct diagnosis diagnose(cu_result result)
{
    for (int i = 0; i < COUNT_OF(diagnoses); i++)
        if (diagnoses[i].result == result)
            return diagnoses[i];
    return (struct diagnosis){result, PTX_ERROR_DRIVER, ""};
}

ptx_status driver_failure(const struct driver *driver, cu_result result, const char *what,
                          const char *detail)
{
    if (!*detail && driver->is_simulator)
        detail = driver->ptx_sim_report();
    const char *name;
    if (driver->cuGetErrorName(result, &name) != CU_OK)
        name = "an unknown error";
    struct diagnosis diagnosis = diagnose(result);
    return FAIL(diagnosis.status, "%s failed with %s (%u)%s%s%s", what, name, result,
                diagnosis.advice, *detail ? "\n" : "", detail);
}
