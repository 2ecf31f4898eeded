/* Runs the real ptxgen binary in a scratch directory, and captures what it prints. */
#ifndef PTXGEN_TESTS_CLI_COMMAND_H
#define PTXGEN_TESTS_CLI_COMMAND_H

#include "support/device.h"
#include "support/scratch.h"

/* Valid until the next run. */
struct run {
    int status;
    const char *out, *err;
};

/* The arguments are split at spaces. */
struct run run_command(const char *arguments);

/* Expects exit status 0, and gives the standard output. */
const char *output_of(const char *arguments);

/* Expects exit status 2, nothing on standard output, and `part` in the message. */
void expect_refusal(const char *arguments, const char *part);

void expect_part(const char *text, const char *part);
int count_parts(const char *text, const char *part);

#endif
