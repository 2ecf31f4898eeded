/* A handle's life cycle.
 *
 * The handle owns its kernels. Whoever holds a kernel or a plan holds a reference to the handle
 * instead, so there is no cycle, and a module stays loaded while anything could launch it.
 */
#include "driver/handle.h"

#include "base/error.h"
#include "base/sized.h"
#include "base/types.h"
#include "base/util.h"
#include "driver/builtin.h"
#include "driver/settings.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Code for an earlier SM version keeps to that version's limits, and still fills this device. */
static ptx_status choose_target(ptx_target *target, const struct device_facts *device, int sm)
{
    const struct architecture *latest = architecture_for(device->sm);
    if (!latest)
        return FAIL(PTX_ERROR_NO_DRIVER, "%s is sm_%d, and ptxgen needs sm_70 or later; %s",
                    device->name, device->sm, SIMULATOR_HINT);
    if (sm > device->sm)
        return FAIL(PTX_ERROR_UNSUPPORTED, "sm is %d, but %s is only sm_%d", sm, device->name,
                    device->sm);
    TRY(ptx_target_init(target, sizeof *target, sm ? sm : latest->sm));
    target->sm_count = device->sm_count;
    if (device->memory_bandwidth >= 1e9)
        target->gigabytes_per_s = (int32_t)(device->memory_bandwidth / 1e9);
    target->shared_per_block = (int32_t)min64(target->shared_per_block, device->shared_per_block);
    target->shared_per_sm = (int32_t)min64(target->shared_per_sm, device->shared_per_sm);
    return PTX_OK;
}

static ptx_status attach_device(ptx_handle *handle, const struct settings *settings)
{
    const struct driver *driver;
    TRY(driver_open(settings->simulator, &driver));
    TRY(context_open(&handle->context, driver, settings));
    TRY(choose_target(&handle->target, &handle->context.facts, settings->sm));
    handle_log(handle, "generating sm_%d code for %s", handle->target.sm,
               handle->context.facts.name);
    if (!(handle->memo = memo_create()))
        return FAIL(PTX_ERROR_NO_MEMORY, "out of memory for a handle");
    return tunings_open(settings->tuning_file, handle->context.facts.name, &handle->target,
                        &handle->tunings);
}

static ptx_handle *new_handle(const struct settings *settings)
{
    size_t dir_size = strlen(settings->dump_dir) + 1;
    ptx_handle *handle = calloc(1, sizeof *handle + dir_size);
    if (!handle)
        return NULL;
    atomic_init(&handle->references, 1);
    cache_init(&handle->cache, settings->cache_limit);
    handle->log = settings->log;
    handle->use_linker = settings->use_linker;
    memcpy(handle->dump_dir, settings->dump_dir, dir_size);
    return handle;
}

ptx_status ptx_handle_create(const ptx_handle_options *options, ptx_handle **handle)
{
    REQUIRE_POINTER(handle);
    *handle = NULL;
    struct settings settings;
    TRY(settings_read(&settings, options));
    ptx_handle *created = new_handle(&settings);
    if (!created)
        return FAIL(PTX_ERROR_NO_MEMORY, "no host memory for a handle");
    ptx_status status = attach_device(created, &settings);
    if (status == PTX_OK)
        *handle = created;
    else
        ptx_handle_destroy(created);
    return status;
}

void handle_retain(ptx_handle *handle)
{
    atomic_fetch_add(&handle->references, 1);
}

/* Queued kernels finish first. Nobody is left to hear of a failure, so results are ignored. */
static void unload_kernels(ptx_handle *handle)
{
    const struct driver *driver = handle->context.driver;
    bool pushed = handle->cache.size && driver->cuCtxPushCurrent_v2(handle->context.id) == CU_OK;
    if (pushed)
        driver->cuCtxSynchronize();
    cache_destroy(&handle->cache);
    cu_context popped;
    if (pushed)
        driver->cuCtxPopCurrent_v2(&popped);
}

void ptx_handle_destroy(ptx_handle *handle)
{
    if (!handle || atomic_fetch_sub(&handle->references, 1) > 1)
        return;
    unload_kernels(handle);
    context_close(&handle->context);
    memo_destroy(handle->memo);
    tunings_close(handle->tunings);
    free(handle);
}

const ptx_target *ptx_handle_target(const ptx_handle *handle)
{
    return handle ? &handle->target : NULL;
}

struct memo *handle_memo(const ptx_handle *handle)
{
    return handle ? handle->memo : NULL;
}

struct tunings *handle_tunings(const ptx_handle *handle)
{
    return handle->tunings;
}

ptx_status ptx_handle_get_info(ptx_handle *handle, ptx_handle_info *info, size_t size)
{
    REQUIRE_POINTER(handle);
    REQUIRE_POINTER(info);
    const struct context *context = &handle->context;
    ptx_handle_info ours = {
        .driver_version = context->driver->version,
        .device_sm = context->facts.sm,
        .is_simulator = context->driver->is_simulator,
        .device_name = context->facts.name,
        .memory_bandwidth = context->facts.memory_bandwidth,
    };
    cache_read_counts(&handle->cache, &ours);
    sized_write(info, size, &ours, sizeof ours);
    return PTX_OK;
}

void handle_log(const ptx_handle *handle, const char *format, ...)
{
    if (!handle || !handle->log)
        return;
    char line[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    fprintf(stderr, "ptxgen: %s\n", line);
}
