/* The problems of one invocation: the one that its options state, or rows of a table. */
#ifndef CLI_CASES_H
#define CLI_CASES_H

#include "cli/options.h"
#include "cli/table.h"

struct cases {
    struct cli_case *items;
    int64_t count, capacity;
    struct table table; /* holds the cases' strings */
};

/* Reads and validates them all, so that bad input stops a run before it starts. Complains and
 * returns false if there is any. The list must be freed either way. */
bool cases_load(struct cases *cases, const struct options *options);
void cases_free(struct cases *cases);

#endif
