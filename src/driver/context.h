/* The CUDA context that a handle works in, and the facts of its device. */
#ifndef PTXGEN_DRIVER_CONTEXT_H
#define PTXGEN_DRIVER_CONTEXT_H

#include "driver/driver.h"
#include "driver/settings.h"

struct device_facts {
    char name[128];
    int sm, sm_count;
    int shared_per_block, shared_per_sm;
    double memory_bandwidth;
};

struct context {
    const struct driver *driver;
    cu_context id;
    cu_device device;
    enum { CONTEXT_BORROWED, CONTEXT_PRIMARY, CONTEXT_OWNED } tenure;
    struct device_facts facts;
};

/* Takes the context that the settings ask for. `context` starts zeroed, and must be closed even
 * after a failure. */
ptx_status context_open(struct context *context, const struct driver *driver,
                        const struct settings *settings);
void context_close(const struct context *context);

/* Makes the context current. After a success, context_leave restores the thread's own, and passes
 * on the status of the work between the two. */
ptx_status context_enter(const struct context *context, bool *pushed);
ptx_status context_leave(const struct context *context, bool pushed, ptx_status status);

/* Returns, from the calling function, the status of `work` done with the context current. */
#define RETURN_IN_CONTEXT(context, work)                                                           \
    do {                                                                                           \
        bool pushed;                                                                               \
        TRY(context_enter(context, &pushed));                                                      \
        return context_leave(context, pushed, work);                                               \
    } while (0)

#endif
