/* Chooses a handle's context, and makes it current for the length of a call.
 *
 * A framework usually has the context current already, so entering then costs one query.
 */
#include "driver/context.h"

#include "base/error.h"

#include <pthread.h>

/* The SM that the simulator plays is one setting for the whole process. */
static pthread_mutex_t simulator_lock = PTHREAD_MUTEX_INITIALIZER;

ptx_status context_enter(const struct context *context, bool *pushed)
{
    cu_context current;
    TRY(CALL(context->driver, cuCtxGetCurrent, &current));
    *pushed = current != context->id;
    return *pushed ? CALL(context->driver, cuCtxPushCurrent_v2, context->id) : PTX_OK;
}

ptx_status context_leave(const struct context *context, bool pushed, ptx_status status)
{
    cu_context popped;
    cu_result result = pushed ? context->driver->cuCtxPopCurrent_v2(&popped) : CU_OK;
    return status != PTX_OK ? status : driver_check(context->driver, result, "cuCtxPopCurrent");
}

static ptx_status find_device(struct context *context, int ordinal)
{
    int count;
    TRY(CALL(context->driver, cuDeviceGetCount, &count));
    if (count == 0)
        return driver_failure(context->driver, CU_NO_DEVICE, "looking for a device", "");
    if (ordinal >= count)
        return FAIL(PTX_ERROR_INVALID, "device is %d, but the last one is %d", ordinal, count - 1);
    return CALL(context->driver, cuDeviceGet, &context->device, ordinal < 0 ? 0 : ordinal);
}

static ptx_status take_existing(struct context *context, int ordinal)
{
    if (ordinal < 0)
        TRY(CALL(context->driver, cuCtxGetCurrent, &context->id));
    if (context->id)
        return CALL(context->driver, cuCtxGetDevice, &context->device);
    TRY(find_device(context, ordinal));
    TRY(CALL(context->driver, cuDevicePrimaryCtxRetain, &context->id, context->device));
    context->tenure = CONTEXT_PRIMARY;
    return PTX_OK;
}

static ptx_status create_own(struct context *context, int ordinal)
{
    TRY(find_device(context, ordinal));
    TRY(CALL(context->driver, cuCtxCreate_v2, &context->id, 0, context->device));
    context->tenure = CONTEXT_OWNED;
    return context_leave(context, true, PTX_OK); /* a new context starts out pushed */
}

static ptx_status get_attribute(const struct context *context, cu_enum attribute, int *value)
{
    return CALL(context->driver, cuDeviceGetAttribute, value, attribute, context->device);
}

static ptx_status read_facts(const struct context *context, struct device_facts *facts)
{
    int major, minor, memory_khz, bus_bits;
    TRY(get_attribute(context, CU_SM_MAJOR, &major));
    TRY(get_attribute(context, CU_SM_MINOR, &minor));
    TRY(get_attribute(context, CU_SM_COUNT, &facts->sm_count));
    TRY(get_attribute(context, CU_SHARED_PER_BLOCK, &facts->shared_per_block));
    TRY(get_attribute(context, CU_SHARED_PER_SM, &facts->shared_per_sm));
    TRY(get_attribute(context, CU_MEMORY_KHZ, &memory_khz));
    TRY(get_attribute(context, CU_MEMORY_BUS_BITS, &bus_bits));
    facts->sm = 10 * major + minor;
    facts->memory_bandwidth = 2e3 * memory_khz * bus_bits / 8; /* two transfers a clock */
    return CALL(context->driver, cuDeviceGetName, facts->name, sizeof facts->name, context->device);
}

static ptx_status attach(struct context *context, const struct settings *settings)
{
    TRY((settings->sim_sm ? create_own : take_existing)(context, settings->device));
    return read_facts(context, &context->facts);
}

/* A context keeps the SM that the device played when it was made. */
static ptx_status attach_simulated(struct context *context, const struct settings *settings)
{
    pthread_mutex_lock(&simulator_lock);
    context->driver->ptx_sim_play(settings->sim_sm ? settings->sim_sm : settings->usual_sim_sm);
    ptx_status status = attach(context, settings);
    context->driver->ptx_sim_play(settings->usual_sim_sm);
    pthread_mutex_unlock(&simulator_lock);
    return status;
}

ptx_status context_open(struct context *context, const struct driver *driver,
                        const struct settings *settings)
{
    context->driver = driver;
    return driver->is_simulator ? attach_simulated(context, settings) : attach(context, settings);
}

void context_close(const struct context *context)
{
    if (context->tenure == CONTEXT_PRIMARY)
        context->driver->cuDevicePrimaryCtxRelease_v2(context->device);
    if (context->tenure == CONTEXT_OWNED)
        context->driver->cuCtxDestroy_v2(context->id);
}
