/* The one place where the driver layer reads its options and environment variables. */
#include "driver/settings.h"

#include "base/error.h"
#include "base/sized.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_SIM_SM = 90, DEFAULT_CACHE_LIMIT = 1024 };

void ptx_handle_options_init(ptx_handle_options *options, size_t size)
{
    static const ptx_handle_options defaults = {
        .device = -1, .log = -1, .cache_limit = DEFAULT_CACHE_LIMIT};
    sized_write(options, size, &defaults, sizeof defaults);
}

/* An unset variable reads as empty. A privileged program ignores them all. */
static const char *environment(const char *name)
{
    const char *value = secure_getenv(name);
    return value ? value : "";
}

static ptx_status check_sm(const char *field, int64_t sm)
{
    ptx_target target;
    if (sm != (int)sm)
        return FAIL(PTX_ERROR_INVALID, "%s is %lld, which is no SM version", field, (long long)sm);
    if (ptx_target_init(&target, sizeof target, (int)sm) != PTX_OK)
        return FAIL(PTX_ERROR_INVALID, "%s: %s", field, ptx_last_error());
    return PTX_OK;
}

static ptx_status read_driver(struct settings *settings, const char *option)
{
    const char *name = option ? option : environment("PTXGEN_DRIVER");
    settings->simulator = strcmp(name, "sim") == 0;
    if (!settings->simulator && *name && strcmp(name, "cuda") != 0)
        return FAIL(PTX_ERROR_INVALID, "%s is \"%s\"; it must be \"cuda\" or \"sim\"",
                    option ? "driver" : "PTXGEN_DRIVER", name);
    return PTX_OK;
}

static ptx_status read_sim_sm(struct settings *settings, int64_t option)
{
    const char *variable = environment("PTXGEN_SIM_SM");
    char *end = "";
    int64_t usual = *variable ? strtoll(variable, &end, 10) : DEFAULT_SIM_SM;
    if (*end)
        return FAIL(PTX_ERROR_INVALID, "PTXGEN_SIM_SM is \"%s\"; it must be a number such as 80",
                    variable);
    TRY(check_sm("PTXGEN_SIM_SM", usual));
    if (option)
        TRY(check_sm("sim_sm", option));
    settings->usual_sim_sm = (int)usual;
    settings->sim_sm = (int)option;
    return PTX_OK;
}

static bool wants_log(int option)
{
    const char *variable = environment("PTXGEN_LOG");
    return option >= 0 ? option > 0 : *variable && strcmp(variable, "0") != 0;
}

ptx_status settings_read(struct settings *settings, const ptx_handle_options *options)
{
    ptx_handle_options given = ptx_handle_defaults();
    if (options)
        TRY(sized_read(&given, sizeof given, options, "ptx_handle_options"));
    if (given.device < -1)
        return FAIL(PTX_ERROR_INVALID, "device is %d; it must be -1 or more", given.device);
    if (given.cache_limit < 0)
        return FAIL(PTX_ERROR_INVALID, "cache_limit is %d; it must be 0 or more",
                    given.cache_limit);
    if (given.sm)
        TRY(check_sm("ptx_handle_options", given.sm));
    *settings = (struct settings){
        .device = given.device,
        .sm = given.sm,
        .log = wants_log(given.log),
        .use_linker = given.use_linker,
        .cache_limit = given.cache_limit,
        .tuning_file = given.tuning_file ? given.tuning_file : environment("PTXGEN_TUNING"),
        .dump_dir = given.dump_dir ? given.dump_dir : environment("PTXGEN_DUMP"),
    };
    TRY(read_driver(settings, given.driver));
    return settings->simulator ? read_sim_sm(settings, given.sim_sm) : PTX_OK;
}
