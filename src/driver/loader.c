/* Opens libcuda or the simulator at run time, so that the library links against neither.
 *
 * The two tables are the library's only mutable globals. Each is filled once and never unloaded;
 * a failure is not remembered, so a later attempt may succeed.
 */
#include "driver/driver.h"

#include "base/error.h"
#include "base/util.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define CUDA_LIBRARY      "libcuda.so.1"
#define SIMULATOR_LIBRARY "libptxgen_sim.so"

enum { OPEN_FLAGS = RTLD_NOW | RTLD_LOCAL };

struct symbol {
    const char *name;
    size_t offset;
    int since;
};

#define DESCRIBE_FUNCTION(name, since, ...) {#name, offsetof(struct driver, name), since},
static const struct symbol driver_symbols[] = {DRIVER_FUNCTIONS(DESCRIBE_FUNCTION)};
static const struct symbol simulator_symbols[] = {
    {"ptx_sim_report", offsetof(struct driver, ptx_sim_report), OLDEST_DRIVER},
    {"ptx_sim_play", offsetof(struct driver, ptx_sim_play), OLDEST_DRIVER},
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct driver cuda_driver, simulator_driver;

static ptx_status open_cuda(void **library)
{
    *library = dlopen(CUDA_LIBRARY, OPEN_FLAGS);
    if (!*library)
        return FAIL(PTX_ERROR_NO_DRIVER,
                    "no NVIDIA driver (%s): install it, or give this container the GPU; %s",
                    dlerror(), SIMULATOR_HINT);
    return PTX_OK;
}

/* Looks in the folder of the shared object or program that holds this code. */
static void *open_beside_us(const char *name)
{
    Dl_info self;
    const char *slash = dladdr(&lock, &self) ? strrchr(self.dli_fname, '/') : NULL;
    if (!slash)
        return NULL;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/%s", (int)(slash - self.dli_fname), self.dli_fname, name);
    return dlopen(path, OPEN_FLAGS);
}

/* A program that links the static library finds the simulator through the run path, which the
 * CMake target and the pkg-config file give it. */
static ptx_status open_simulator(void **library)
{
    *library = open_beside_us(SIMULATOR_LIBRARY);
    if (!*library)
        *library = dlopen(SIMULATOR_LIBRARY, OPEN_FLAGS);
    if (!*library)
        return FAIL(PTX_ERROR_NO_DRIVER,
                    "no simulator (%s): put it beside libptxgen.so or on LD_LIBRARY_PATH",
                    dlerror());
    return PTX_OK;
}

static ptx_status bind_symbols(struct driver *driver, void *library, const struct symbol *symbols,
                               int count)
{
    for (int i = 0; i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address && symbols[i].since <= OLDEST_DRIVER)
            return FAIL(PTX_ERROR_NO_DRIVER, "%s lacks %s: install %s",
                        driver->is_simulator ? SIMULATOR_LIBRARY : CUDA_LIBRARY, symbols[i].name,
                        driver->is_simulator ? "the one that was built with this libptxgen"
                                             : "an NVIDIA driver for CUDA 11.0 or later");
        memcpy((char *)driver + symbols[i].offset, &address, sizeof address);
    }
    return PTX_OK;
}

static ptx_status fill_table(struct driver *driver, void *library)
{
    TRY(bind_symbols(driver, library, driver_symbols, COUNT_OF(driver_symbols)));
    if (driver->is_simulator)
        TRY(bind_symbols(driver, library, simulator_symbols, COUNT_OF(simulator_symbols)));
    return CALL(driver, cuDriverGetVersion, &driver->version);
}

static ptx_status load(struct driver *table, bool simulator)
{
    void *library;
    TRY(simulator ? open_simulator(&library) : open_cuda(&library));
    struct driver driver = {.is_simulator = simulator};
    ptx_status status = fill_table(&driver, library);
    if (status == PTX_OK)
        *table = driver;
    else
        dlclose(library);
    return status;
}

ptx_status driver_open(bool simulator, const struct driver **driver)
{
    struct driver *table = simulator ? &simulator_driver : &cuda_driver;
    pthread_mutex_lock(&lock);
    ptx_status status = table->cuInit ? PTX_OK : load(table, simulator);
    pthread_mutex_unlock(&lock);
    TRY(status);
    *driver = table;
    return CALL(table, cuInit, 0) == PTX_OK ? PTX_OK : PTX_ERROR_NO_DRIVER;
}

ptx_status driver_too_old(const struct driver *driver, const char *name)
{
    int since = OLDEST_DRIVER;
    for (int i = 0; i < COUNT_OF(driver_symbols); i++)
        if (strcmp(driver_symbols[i].name, name) == 0)
            since = driver_symbols[i].since;
    return FAIL(PTX_ERROR_NO_DRIVER,
                "the driver, for CUDA %d.%d, lacks %s: install an NVIDIA driver for CUDA %d.%d or "
                "later",
                driver->version / 1000, driver->version % 1000 / 10, name, since / 1000,
                since % 1000 / 10);
}
