/* ptxgen check: a line for each result, then the totals. */
#include "cli/trials.h"

#include <inttypes.h>

static ptx_status print_pass(const struct job *job, const struct trial *trial)
{
    (void)job;
    trial_print_head(trial, "ok  ", stdout);
    printf("error %.1e over %" PRId64 " outputs, hash %016" PRIx64 "\n", trial->result.error,
           trial->result.compared, trial->result.hash);
    return PTX_OK;
}

static ptx_status check_case(struct job *job, const struct cli_case *item)
{
    return trials_run(job, item, print_pass, stdout);
}

enum outcome verb_check(struct job *job)
{
    enum outcome outcome = job_open_device(job);
    if (outcome != OUTCOME_DONE)
        return outcome;
    outcome = job_each_case(job, check_case);
    printf("%d passed, %d failed\n", job->passed, job->failed);
    return outcome;
}
