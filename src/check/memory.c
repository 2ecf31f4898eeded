/* Host memory, and device memory between guard bands. */
#include "check/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *check_resize(void *memory, size_t bytes)
{
    memory = realloc(memory, bytes ? bytes : 1);
    if (!memory) {
        fprintf(stderr, "ptxgen: no host memory for %zu bytes\n", bytes);
        exit(EXIT_FAILURE);
    }
    return memory;
}

size_t check_poisoned_prefix(const unsigned char *bytes, size_t count)
{
    if (count > 0 && bytes[0] == CHECK_POISON && memcmp(bytes, bytes + 1, count - 1) == 0)
        return count;
    size_t length = 0;
    while (length < count && bytes[length] == CHECK_POISON)
        length++;
    return length;
}

ptx_status check_buffer_create(struct check_buffer *buffer, ptx_handle *handle, size_t bytes,
                               size_t skew, bool guarded)
{
    size_t guard = guarded ? CHECK_GUARD_BYTES : 0;
    *buffer = (struct check_buffer){
        .handle = handle,
        .allocated = guard + skew + bytes + guard,
        .bytes = bytes,
    };
    if (buffer->allocated == 0)
        return PTX_OK;
    void *allocation;
    CHECK_TRY(ptx_device_alloc(handle, buffer->allocated, &allocation));
    buffer->allocation = allocation;
    buffer->data = buffer->allocation + guard + skew;
    return check_buffer_poison(buffer);
}

void check_buffer_destroy(struct check_buffer *buffer)
{
    if (buffer->allocation)
        ptx_device_free(buffer->handle, buffer->allocation);
    *buffer = (struct check_buffer){0};
}

ptx_status check_buffer_poison(const struct check_buffer *buffer)
{
    if (!buffer->allocation)
        return PTX_OK;
    return ptx_device_fill(buffer->handle, buffer->allocation, CHECK_POISON, buffer->allocated,
                           NULL);
}

ptx_status check_buffer_copy_guards(const struct check_buffer *buffer, char *to)
{
    const size_t guard = CHECK_GUARD_BYTES;
    CHECK_TRY(ptx_device_copy(buffer->handle, to, buffer->data - guard, guard, NULL));
    return ptx_device_copy(buffer->handle, to + guard, buffer->data + buffer->bytes, guard, NULL);
}
