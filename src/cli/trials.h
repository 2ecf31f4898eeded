/* Checks the candidates of a case, for the verbs check and bench. */
#ifndef CLI_TRIALS_H
#define CLI_TRIALS_H

#include "cli/job.h"

struct trial {
    const struct cli_case *item;
    const ptx_candidate *candidate;
    ptx_candidate tuned; /* what `candidate` points to, if a tuning result has changed the plan */
    struct check_fixture *fixture;
    const ptx_plan *plan;
    struct check_result result;
};

/* Receives each trial that has passed. */
typedef ptx_status (*trial_fn)(const struct job *job, const struct trial *trial);

/* Tries the candidates that the options cover on one set of tensors, and counts them in the
 * job. Each failure is printed to `failures`, with the command that repeats it. */
ptx_status trials_run(struct job *job, const struct cli_case *item, trial_fn on_pass,
                      FILE *failures);

/* Prints "VERDICT label: engine config (description): ". */
void trial_print_head(const struct trial *trial, const char *verdict, FILE *out);

#endif
