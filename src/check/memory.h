/* Host memory, and device memory between guard bands. */
#ifndef CHECK_MEMORY_H
#define CHECK_MEMORY_H

#include <ptxgen/device.h>

#include <stdbool.h>

enum {
    CHECK_POISON = 0xff, /* repeated, this byte is a NaN of every type */
    CHECK_GUARD_BYTES = 8192,
    CHECK_BASE_ALIGNMENT = 256, /* of every device allocation */
};

#define CHECK_TRY(call)                                                                            \
    do {                                                                                           \
        ptx_status check_status = (call);                                                          \
        if (check_status != PTX_OK)                                                                \
            return check_status;                                                                   \
    } while (0)

/* realloc that ends the process where it would fail. */
void *check_resize(void *memory, size_t bytes);

/* The number of leading bytes that still hold poison. */
size_t check_poisoned_prefix(const unsigned char *bytes, size_t count);

struct check_buffer {
    ptx_handle *handle;
    char *allocation;
    size_t allocated;
    char *data;
    size_t bytes;
};

/* Places `bytes` of poison `skew` bytes past an aligned address. */
ptx_status check_buffer_create(struct check_buffer *buffer, ptx_handle *handle, size_t bytes,
                               size_t skew, bool guarded);
void check_buffer_destroy(struct check_buffer *buffer);

/* Poisons the data and the guards. */
ptx_status check_buffer_poison(const struct check_buffer *buffer);

/* Queues copies of the guard before and the guard after the data, side by side, to `to`. */
ptx_status check_buffer_copy_guards(const struct check_buffer *buffer, char *to);

#endif
