/* A handle's options, validated, with the environment filling in what the caller left open. */
#ifndef PTXGEN_DRIVER_SETTINGS_H
#define PTXGEN_DRIVER_SETTINGS_H

#include <ptxgen/handle.h>

#include <stdbool.h>

struct settings {
    int device;
    int sm;           /* 0: the device's */
    int sim_sm;       /* if not 0, the handle has a simulated context of its own that plays this */
    int usual_sim_sm; /* what every other simulated context plays */
    bool simulator;
    bool log;
    bool use_linker;
    int cache_limit;
    const char *dump_dir, *tuning_file; /* borrowed from the caller or the environment; "": none */
};

/* `options` may be NULL. */
ptx_status settings_read(struct settings *settings, const ptx_handle_options *options);

#endif
