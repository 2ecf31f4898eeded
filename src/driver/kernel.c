/* Getting a kernel by name: from the cache, or on a miss by generating and compiling it. */
#include "base/error.h"
#include "base/util.h"
#include "driver/builtin.h"
#include "driver/dump.h"
#include "driver/handle.h"

#include <ptxgen/builder.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { HASH_SUFFIX_LENGTH = 1 + 16 };

static ptx_status check_name(const char *field, const char *name, int longest)
{
    if (!is_identifier(name) || strlen(name) > (size_t)longest)
        return FAIL(PTX_ERROR_INVALID,
                    "%s is \"%.200s\"; it must be a C identifier of at most %d characters", field,
                    name ? name : "(null)", longest);
    return PTX_OK;
}

ptx_status ptx_kernel_name(char name[PTX_NAME_SIZE], const char *prefix, const void *spec,
                           size_t size)
{
    REQUIRE_POINTER(name);
    if (size)
        REQUIRE_POINTER(spec);
    TRY(check_name("prefix", prefix, PTX_NAME_SIZE - 1 - HASH_SUFFIX_LENGTH));
    char text[PTX_NAME_SIZE]; /* `name` may be the prefix or the spec itself */
    snprintf(text, sizeof text, "%s_%016" PRIx64, prefix, hash_bytes(HASH_START, spec, size));
    memcpy(name, text, strlen(text) + 1);
    return PTX_OK;
}

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static ptx_status load_text(ptx_kernel *kernel, const char *ptx, enum route route)
{
    const ptx_handle *handle = kernel->handle;
    if (*handle->dump_dir)
        TRY(dump_ptx(handle->dump_dir, kernel->key.name, ptx));
    RETURN_IN_CONTEXT(&handle->context,
                      module_load(&kernel->module, &handle->context, kernel->key.name, ptx,
                                  handle->use_linker ? ROUTE_LINKER : route));
}

static ptx_status build_and_load(ptx_kernel *kernel, const struct source *source)
{
    ptx_builder *builder = ptx_builder_create(kernel->key.name, kernel->handle->target.sm);
    source->build(builder, source->user);
    const char *ptx;
    ptx_status status = ptx_builder_finish(builder, &ptx);
    if (status == PTX_OK)
        status = load_text(kernel, ptx, source->route);
    ptx_builder_destroy(builder);
    return status;
}

static ptx_status serve_miss(ptx_handle *handle, ptx_kernel *kernel, const struct source *source)
{
    double start = now_ms();
    kernel->handle = handle;
    ptx_status status = source->text ? load_text(kernel, source->text, source->route)
                                     : build_and_load(kernel, source);
    handle_log(handle, "cache miss: %s %s in %.1f ms", kernel->key.name,
               status == PTX_OK ? "compiled" : "failed", now_ms() - start);
    cache_settle(&handle->cache, kernel, status == PTX_OK);
    return status;
}

static ptx_status get_kernel(ptx_handle *handle, const struct source *source, bool is_builtin,
                             ptx_kernel **result)
{
    TRY(check_name("the kernel's name", source->name, PTX_NAME_SIZE - 1));
    struct kernel_key key = {.is_builtin = is_builtin};
    memcpy(key.name, source->name, strlen(source->name) + 1);
    ptx_kernel *kernel;
    TRY(cache_claim(&handle->cache, &key, &kernel));
    if (!kernel->is_ready)
        TRY(serve_miss(handle, kernel, source));
    handle_retain(handle);
    *result = kernel;
    return PTX_OK;
}

ptx_status ptx_kernel_get(ptx_handle *handle, const char *name, ptx_build_fn build,
                          const void *user, ptx_kernel **kernel)
{
    REQUIRE_POINTER(kernel);
    *kernel = NULL;
    REQUIRE_POINTER(handle);
    REQUIRE_POINTER(build);
    return get_kernel(handle, &(struct source){name, .build = build, .user = user}, false, kernel);
}

ptx_status ptx_kernel_get_text(ptx_handle *handle, const char *name, const char *ptx,
                               ptx_kernel **kernel)
{
    REQUIRE_POINTER(kernel);
    *kernel = NULL;
    REQUIRE_POINTER(handle);
    REQUIRE_POINTER(ptx);
    return get_kernel(handle, &(struct source){name, .text = ptx}, false, kernel);
}

ptx_status builtin_kernel_get(ptx_handle *handle, const struct source *source, ptx_kernel **kernel)
{
    *kernel = NULL;
    return get_kernel(handle, source, true, kernel);
}

/* The default stream refuses the question, harmlessly, while any blocking stream captures. A stream
 * of the caller's cannot be asked, as it may have been destroyed. */
static bool knows_of_capture(const ptx_handle *handle)
{
    cu_enum capture;
    return handle->is_capturing ||
           handle->context.driver->cuStreamIsCapturing(NULL, &capture) != CU_OK;
}

static ptx_status evict_unless_capturing(ptx_handle *handle)
{
    if (knows_of_capture(handle)) {
        cache_tolerate(&handle->cache);
        return PTX_OK;
    }
    for (ptx_kernel *kernel; (kernel = cache_evict(&handle->cache)); free(kernel)) {
        handle_log(handle, "cache is full: unloading %s", kernel->key.name);
        module_unload(&kernel->module);
    }
    return PTX_OK;
}

static ptx_status trim_cache(ptx_handle *handle)
{
    RETURN_IN_CONTEXT(&handle->context, evict_unless_capturing(handle));
}

/* Nobody is there to hear of a failure to trim, which the next release makes good. */
void ptx_kernel_release(ptx_kernel *kernel)
{
    if (!kernel)
        return;
    ptx_handle *handle = kernel->handle;
    if (cache_release(&handle->cache, kernel))
        trim_cache(handle);
    ptx_handle_destroy(handle);
}
