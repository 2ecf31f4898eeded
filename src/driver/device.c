/* Memory and streams: each is one driver call, made in the handle's context. */
#include "base/error.h"
#include "driver/handle.h"

#include <ptxgen/device.h>

#define RETURN_CALL(handle, name, ...)                                                             \
    RETURN_IN_CONTEXT(&(handle)->context, CALL((handle)->context.driver, name, __VA_ARGS__))

static ptx_status allocate(const struct driver *driver, size_t bytes, void **pointer)
{
    cu_address address;
    ptx_status status = CALL(driver, cuMemAlloc_v2, &address, bytes);
    if (status != PTX_OK)
        return FAIL(status, "allocating %zu bytes: %s", bytes, ptx_last_error());
    *pointer = (void *)address;
    return PTX_OK;
}

ptx_status ptx_device_alloc(ptx_handle *handle, size_t bytes, void **pointer)
{
    REQUIRE_POINTER(pointer);
    *pointer = NULL;
    REQUIRE_POINTER(handle);
    if (!bytes)
        return PTX_OK;
    RETURN_IN_CONTEXT(&handle->context, allocate(handle->context.driver, bytes, pointer));
}

ptx_status ptx_device_free(ptx_handle *handle, void *pointer)
{
    if (!pointer)
        return PTX_OK;
    REQUIRE_POINTER(handle);
    RETURN_CALL(handle, cuMemFree_v2, (cu_address)pointer);
}

ptx_status ptx_host_register(ptx_handle *handle, void *host, size_t bytes)
{
    REQUIRE_POINTER(handle);
    REQUIRE_POINTER(host);
    RETURN_CALL(handle, cuMemHostRegister_v2, host, bytes,
                CU_REGISTER_PORTABLE | CU_REGISTER_MAPPED);
}

ptx_status ptx_host_unregister(ptx_handle *handle, void *host)
{
    REQUIRE_POINTER(handle);
    REQUIRE_POINTER(host);
    RETURN_CALL(handle, cuMemHostUnregister, host);
}

static ptx_status upload(const struct driver *driver, void *to, const void *host, size_t bytes,
                         cu_stream stream)
{
    TRY(CALL(driver, cuMemcpyHtoDAsync_v2, (cu_address)to, host, bytes, stream));
    return CALL(driver, cuStreamSynchronize, stream);
}

ptx_status ptx_device_upload(ptx_handle *handle, void *to, const void *host, size_t bytes,
                             void *stream)
{
    REQUIRE_POINTER(handle);
    if (!bytes)
        return PTX_OK;
    REQUIRE_POINTER(to);
    REQUIRE_POINTER(host);
    RETURN_IN_CONTEXT(&handle->context, upload(handle->context.driver, to, host, bytes, stream));
}

static ptx_status download(const struct driver *driver, void *host, const void *from, size_t bytes,
                           cu_stream stream)
{
    TRY(CALL(driver, cuMemcpyDtoHAsync_v2, host, (cu_address)from, bytes, stream));
    return CALL(driver, cuStreamSynchronize, stream);
}

ptx_status ptx_device_download(ptx_handle *handle, void *host, const void *from, size_t bytes,
                               void *stream)
{
    REQUIRE_POINTER(handle);
    if (!bytes)
        return PTX_OK;
    REQUIRE_POINTER(host);
    REQUIRE_POINTER(from);
    RETURN_IN_CONTEXT(&handle->context,
                      download(handle->context.driver, host, from, bytes, stream));
}

ptx_status ptx_device_copy(ptx_handle *handle, void *to, const void *from, size_t bytes,
                           void *stream)
{
    REQUIRE_POINTER(handle);
    if (!bytes)
        return PTX_OK;
    REQUIRE_POINTER(to);
    REQUIRE_POINTER(from);
    RETURN_CALL(handle, cuMemcpyDtoDAsync_v2, (cu_address)to, (cu_address)from, bytes, stream);
}

ptx_status ptx_device_fill(ptx_handle *handle, void *to, uint8_t byte, size_t bytes, void *stream)
{
    REQUIRE_POINTER(handle);
    if (!bytes)
        return PTX_OK;
    REQUIRE_POINTER(to);
    RETURN_CALL(handle, cuMemsetD8Async, (cu_address)to, byte, bytes, stream);
}

static ptx_status create_stream(const struct driver *driver, void **stream)
{
    cu_stream created;
    TRY(CALL(driver, cuStreamCreate, &created, CU_NON_BLOCKING));
    *stream = created;
    return PTX_OK;
}

ptx_status ptx_stream_create(ptx_handle *handle, void **stream)
{
    REQUIRE_POINTER(stream);
    *stream = NULL;
    REQUIRE_POINTER(handle);
    RETURN_IN_CONTEXT(&handle->context, create_stream(handle->context.driver, stream));
}

ptx_status ptx_stream_destroy(ptx_handle *handle, void *stream)
{
    if (!stream)
        return PTX_OK;
    REQUIRE_POINTER(handle);
    RETURN_CALL(handle, cuStreamDestroy_v2, stream);
}

ptx_status ptx_stream_synchronize(ptx_handle *handle, void *stream)
{
    REQUIRE_POINTER(handle);
    RETURN_CALL(handle, cuStreamSynchronize, stream);
}
