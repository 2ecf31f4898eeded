/* Takes exported source to the tools of its language, through runner.py. CUDA C comes back as PTX,
 * and runs on the device under test. HIP is only compiled. */
#ifndef PTXGEN_TESTS_EXPORT_RUNNER_H
#define PTXGEN_TESTS_EXPORT_RUNNER_H

#include "check/arguments.h"
#include "support/device.h"

struct exported_launch {
    const char *entry, *source;
    ptx_launch launch;
    struct check_arguments arguments;
    size_t bytes[CHECK_MAX_ARGUMENTS]; /* of those that are buffers */
};

/* Moves to a scratch folder, and starts the runner for the language of this name. If its tools are
 * missing, the program exits as skipped, or as failed if PTXGEN_REQUIRE_TOOLS is set. */
ptx_language runner_start(const char *language);
void runner_stop(void);

/* The device that holds the buffers. */
ptx_handle *runner_handle(void);

/* Fails the test if the source does not compile or run. */
void runner_launch(const struct exported_launch *job);

/* Whether a launch runs the kernel. */
bool runner_runs(void);

#endif
