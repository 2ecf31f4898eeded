/* Opens the device under test. It uses the public API alone, so that a test may link either the
 * shared library or its objects. */
#include "support/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HOPPER = 90 };

bool test_on_gpu(void)
{
    const char *driver = getenv("PTXGEN_DRIVER");
    return driver && strcmp(driver, "cuda") == 0;
}

ptx_handle_options test_options(void)
{
    ptx_handle_options options = ptx_handle_defaults();
    options.driver = test_on_gpu() ? "cuda" : "sim";
    return options;
}

ptx_handle *test_handle_with(const ptx_handle_options *options)
{
    ptx_handle *handle;
    ptx_status status = ptx_handle_create(options, &handle);
    if (status == PTX_OK)
        return handle;
    bool absent = status == PTX_ERROR_NO_DRIVER && strcmp(options->driver, "cuda") == 0;
    fprintf(stderr, "%s: %s\n", absent ? "skipped" : "no handle", ptx_last_error());
    exit(absent ? TEST_SKIPPED : EXIT_FAILURE);
}

ptx_handle *test_handle(void)
{
    ptx_handle_options options = test_options();
    return test_handle_with(&options);
}

/* Later GPUs run code for any earlier SM but Hopper, whose matrix instructions are its alone. */
static bool gpu_runs(int sm)
{
    ptx_handle *handle = test_handle();
    int own = ptx_handle_target(handle)->sm;
    ptx_handle_destroy(handle);
    return sm == HOPPER ? own == HOPPER : sm <= own;
}

ptx_handle *test_handle_for(int sm)
{
    if (test_on_gpu() && !gpu_runs(sm))
        return NULL;
    ptx_handle_options options = test_options();
    options.sm = sm;
    options.sim_sm = sm;
    return test_handle_with(&options);
}

/* A GPU's context takes long to make, so one handle keeps it alive between tests. */
int open_handle(void **state)
{
    static ptx_handle *keeper;
    if (!keeper && test_on_gpu())
        keeper = test_handle();
    *state = test_handle();
    return 0;
}

int close_handle(void **state)
{
    ptx_handle_destroy(*state);
    return 0;
}

void check_status(ptx_status actual, ptx_status expected, const char *part, const char *call,
                  const char *file, int line)
{
    const char *message = actual == PTX_OK ? "" : ptx_last_error();
    if (actual == expected && strstr(message, part))
        return;
    print_error("%s\n  gave status %d: %s\n  expected status %d: %s\n", call, actual, message,
                expected, part);
    _fail(file, line);
}
