/* Recording a failure for ptx_last_error. */
#ifndef PTXGEN_BASE_ERROR_H
#define PTXGEN_BASE_ERROR_H

#include <ptxgen/status.h>

/* Sets this thread's message. The arguments may include the message that it replaces. */
void set_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Sets the message and gives the status: `return FAIL(PTX_ERROR_INVALID, "...")`. */
#define FAIL(status, ...) (set_error(__VA_ARGS__), (status))

/* Returns from the calling function if the call fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        ptx_status tried = (call);                                                                 \
        if (tried != PTX_OK)                                                                       \
            return tried;                                                                          \
    } while (0)

/* Returns from the calling function if a pointer argument is null. */
#define REQUIRE_POINTER(argument)                                                                  \
    do {                                                                                           \
        if (!(argument))                                                                           \
            return FAIL(PTX_ERROR_INVALID, "%s: %s is a null pointer", __func__, #argument);       \
    } while (0)

#endif
