/* Exit statuses and error messages. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include <ptxgen/status.h>

#include <stdbool.h>

enum outcome { OUTCOME_DONE = 0, OUTCOME_FAILED = 1, OUTCOME_BAD_INPUT = 2 };

/* Where some input came from. */
struct origin {
    const char *path; /* NULL: the command line */
    int line;         /* 0: the file as a whole */
};

static const struct origin command_line = {0};

/* Prints "ptxgen: FILE, line N: message" to stderr, and returns false. */
__attribute__((format(printf, 2, 3))) bool complain(struct origin origin, const char *format, ...);

enum outcome outcome_of(ptx_status status);

/* Prints the library's message if the status is a failure, and gives the matching outcome. */
enum outcome report_status(struct origin origin, ptx_status status);

#endif
