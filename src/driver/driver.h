/* A driver is a table of entry points, from libcuda or from the simulator, and the way in which
 * their results become statuses and messages. */
#ifndef PTXGEN_DRIVER_DRIVER_H
#define PTXGEN_DRIVER_DRIVER_H

#include "driver/api.h"

#include <ptxgen/status.h>

#include <stdbool.h>

#define DECLARE_FUNCTION(name, since, ...) cu_result (*name)(__VA_ARGS__);
struct driver {
    DRIVER_FUNCTIONS(DECLARE_FUNCTION)
    const char *(*ptx_sim_report)(void); /* these two are the simulator's alone */
    void (*ptx_sim_play)(int sm);
    bool is_simulator;
    int version;
};
#undef DECLARE_FUNCTION

/* Loads a driver on first use, and initialises it. The table lasts as long as the process. */
ptx_status driver_open(bool simulator, const struct driver **driver);

/* Sets a message that says what failed and why, and gives the matching status. `detail`, such as
 * a JIT log, may be empty. */
ptx_status driver_failure(const struct driver *driver, cu_result result, const char *what,
                          const char *detail);

/* Sets a message that says which driver has the entry point of this name. */
ptx_status driver_too_old(const struct driver *driver, const char *name);

static inline ptx_status driver_check(const struct driver *driver, cu_result result,
                                      const char *what)
{
    return result == CU_OK ? PTX_OK : driver_failure(driver, result, what, "");
}

/* Calls an entry point and gives a ptx_status. */
#define CALL(driver, name, ...) driver_check(driver, (driver)->name(__VA_ARGS__), #name)

/* Gives PTX_OK if the driver has an entry point that is newer than OLDEST_DRIVER. */
#define DRIVER_HAS(driver, name) ((driver)->name ? PTX_OK : driver_too_old(driver, #name))

#define SIMULATOR_HINT "to run on the CPU instead, set PTXGEN_DRIVER=sim"

#endif
