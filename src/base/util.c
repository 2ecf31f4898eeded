#include "base/util.h"

#include <ptxgen/kernel.h>

#include <string.h>

/* Multiply and fold eight bytes at a time: specs are hashed for every plan. */
uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, size - at < 8 ? size - at : 8);
        hash = (hash ^ word) * odd;
        hash = (hash ^ hash >> 32) * odd;
        hash ^= hash >> 29;
    }
    return (hash ^ size) * odd;
}

bool is_identifier(const char *name)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    if (!name || (name[0] >= '0' && name[0] <= '9') || !strcmp(name, "_"))
        return false;
    size_t length = strspn(name, allowed);
    return length > 0 && length < PTX_NAME_SIZE && !name[length];
}
