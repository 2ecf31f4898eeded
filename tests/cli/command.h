/* Runs the real ptxgen binary in a scratch directory, and captures what it prints. */
#ifndef PTXGEN_TESTS_CLI_COMMAND_H
#define PTXGEN_TESTS_CLI_COMMAND_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Valid until the next run. */
struct run {
    int status;
    const char *out, *err;
};

/* A group's set-up and tear-down. */
int enter_scratch_directory(void **state);
int remove_scratch_directory(void **state);

/* The arguments are split at spaces. */
struct run run_command(const char *arguments);

/* Expects exit status 0, and gives the standard output. */
const char *output_of(const char *arguments);

/* Expects exit status 2, nothing on standard output, and `part` in the message. */
void expect_refusal(const char *arguments, const char *part);

void expect_part(const char *text, const char *part);
int count_parts(const char *text, const char *part);

void write_file(const char *path, const char *bytes, size_t size);

/* The caller frees the text. */
char *read_file(const char *path);

#endif
