/* Hands PTX to the driver's JIT, and keeps what a launch needs of the result. */
#include "driver/module.h"

#include "base/error.h"
#include "base/util.h"

#include <stdio.h>
#include <string.h>

enum { JIT_LOG_SIZE = 1536 };

static ptx_status compile_failure(const struct driver *driver, cu_result result, const char *name,
                                  const char *log)
{
    char what[sizeof "compiling " + PTX_NAME_SIZE];
    snprintf(what, sizeof what, "compiling %s", name);
    return driver_failure(driver, result, what, log);
}

/* The image belongs to the link, so it is loaded before that is destroyed. */
static cu_result link_and_load(struct module *module, cu_link link, const char *name,
                               const char *ptx)
{
    const struct driver *driver = module->context->driver;
    void *image;
    size_t size;
    cu_result result = driver->cuLinkAddData_v2(link, CU_INPUT_PTX, (void *)ptx, strlen(ptx) + 1,
                                                name, 0, NULL, NULL);
    if (result == CU_OK)
        result = driver->cuLinkComplete(link, &image, &size);
    return result == CU_OK ? driver->cuModuleLoadDataEx(&module->id, image, 0, NULL, NULL) : result;
}

static ptx_status compile(struct module *module, const char *name, const char *ptx,
                          enum route route)
{
    const struct driver *driver = module->context->driver;
    char log[JIT_LOG_SIZE + 1] = "";
    cu_enum options[] = {CU_ERROR_LOG, CU_ERROR_LOG_SIZE};
    void *values[] = {log, (void *)JIT_LOG_SIZE};
    cu_link link;
    cu_result result;
    /* The linker would drop setmaxnreg without a word. */
    if (route == ROUTE_DIRECT || strstr(ptx, "setmaxnreg")) {
        result = driver->cuModuleLoadDataEx(&module->id, ptx, COUNT_OF(options), options, values);
    } else if ((result = driver->cuLinkCreate_v2(COUNT_OF(options), options, values, &link)) ==
               CU_OK) {
        result = link_and_load(module, link, name, ptx);
        driver->cuLinkDestroy(link);
    }
    return result == CU_OK ? PTX_OK : compile_failure(driver, result, name, log);
}

static ptx_status find_entry(struct module *module, const char *name, const char *ptx)
{
    const struct driver *driver = module->context->driver;
    cu_result result = driver->cuModuleGetFunction(&module->function, module->id, name);
    if (result != CU_OK)
        return compile_failure(driver, result, name, "");
    return signature_parse(&module->signature, name, ptx);
}

ptx_status module_load(struct module *module, const struct context *context, const char *name,
                       const char *ptx, enum route route)
{
    *module = (struct module){.context = context, .shared_lock = PTHREAD_MUTEX_INITIALIZER};
    TRY(compile(module, name, ptx, route));
    ptx_status status = find_entry(module, name, ptx);
    if (status != PTX_OK)
        module_unload(module);
    return status;
}

/* In any mode but the relaxed one, these calls would spoil a capture that we do not know of.
 *
 * The driver waits for the module's kernels, but does not promise to. Only the default stream can
 * be waited for here: any other may have been destroyed, and waiting for the whole context spoils a
 * capture in every mode. */
static void unload_beside_captures(const struct module *module)
{
    const struct driver *driver = module->context->driver;
    cu_enum mode = CU_CAPTURE_RELAXED;
    bool is_relaxed = driver->cuThreadExchangeStreamCaptureMode(&mode) == CU_OK;
    if (module->was_on_default_stream)
        driver->cuStreamSynchronize(NULL);
    driver->cuModuleUnload(module->id);
    if (is_relaxed)
        driver->cuThreadExchangeStreamCaptureMode(&mode);
}

void module_unload(struct module *module)
{
    if (module->id)
        unload_beside_captures(module);
    module->id = NULL;
    signature_free(&module->signature);
}

static ptx_status raise_shared_limit(struct module *module, unsigned bytes)
{
    if (bytes <= atomic_load(&module->shared_allowed))
        return PTX_OK;
    TRY(CALL(module->context->driver, cuFuncSetAttribute, module->function, CU_MAX_DYNAMIC_SHARED,
             (int)bytes));
    atomic_store(&module->shared_allowed, bytes);
    return PTX_OK;
}

/* Without the lock, a thread that wants less could lower the limit under one that wants more. */
ptx_status module_allow_shared(struct module *module, unsigned bytes)
{
    if (bytes <= atomic_load(&module->shared_allowed))
        return PTX_OK;
    pthread_mutex_lock(&module->shared_lock);
    ptx_status status = raise_shared_limit(module, bytes);
    pthread_mutex_unlock(&module->shared_lock);
    return status;
}
