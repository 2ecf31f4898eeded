/* One kernel, compiled and loaded into a context. */
#ifndef PTXGEN_DRIVER_MODULE_H
#define PTXGEN_DRIVER_MODULE_H

#include "driver/builtin.h"
#include "driver/context.h"
#include "driver/signature.h"

#include <pthread.h>
#include <stdatomic.h>

struct module {
    const struct context *context;
    cu_module id;
    cu_function function;
    struct entry_signature signature;
    atomic_uint shared_allowed; /* dynamic shared memory that the driver has agreed to */
    pthread_mutex_t shared_lock;
    atomic_bool was_on_default_stream;
};

/* These three need the context current. A module that fails to load holds nothing. */
ptx_status module_load(struct module *module, const struct context *context, const char *name,
                       const char *ptx, enum route route);
void module_unload(struct module *module);

/* Lets launches ask for this much dynamic shared memory. It locks only when the amount grows. */
ptx_status module_allow_shared(struct module *module, unsigned bytes);

#endif
