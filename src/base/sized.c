#include "base/sized.h"

#include "base/error.h"
#include "base/util.h"

#include <string.h>

/* No struct will outgrow this: a larger size is uninitialised memory. */
enum { LARGEST_STRUCT = 4096 };

ptx_status sized_read(void *ours, size_t our_size, const void *theirs, const char *what)
{
    if (!theirs)
        return FAIL(PTX_ERROR_INVALID, "the %s is a null pointer", what);
    uint32_t size;
    memcpy(&size, theirs, sizeof size);
    if (size <= sizeof size || size > LARGEST_STRUCT)
        return FAIL(PTX_ERROR_INVALID, "%s: struct_size is %u; start from %s_init", what, size,
                    what);
    for (size_t i = our_size; i < size; i++)
        if (((const char *)theirs)[i])
            return FAIL(PTX_ERROR_UNSUPPORTED, "%s: byte %zu sets a field that ptxgen %s lacks",
                        what, i, ptx_version());
    memset(ours, 0, our_size);
    memcpy(ours, theirs, size < our_size ? size : our_size);
    return PTX_OK;
}

void sized_write(void *theirs, size_t their_size, const void *ours, size_t our_size)
{
    uint32_t size = (uint32_t)their_size;
    if (!theirs || their_size < sizeof size)
        return;
    memset(theirs, 0, their_size);
    memcpy(theirs, ours, their_size < our_size ? their_size : our_size);
    memcpy(theirs, &size, sizeof size);
}
