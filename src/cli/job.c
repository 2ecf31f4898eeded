/* Finds the device or the target, and takes a verb through the cases. */
#include "cli/job.h"

#include "check/memory.h"

#include <string.h>
#include <sys/param.h>

enum { DEFAULT_SM = 90 };

static ptx_status open_device(struct job *job)
{
    ptx_handle_options options = ptx_handle_defaults();
    options.sm = (int32_t)job->options->sm;
    options.sim_sm = job->options->sm;
    options.tuning_file = job->tuning_file;
    CHECK_TRY(ptx_handle_create(&options, &job->handle));
    job->target = *ptx_handle_target(job->handle);
    return ptx_handle_get_info(job->handle, &job->device, sizeof job->device);
}

static ptx_status take_typical_target(struct job *job)
{
    int sm = job->options->sm ? (int)job->options->sm : DEFAULT_SM;
    return ptx_target_init(&job->target, sizeof job->target, sm);
}

enum outcome job_open_device(struct job *job)
{
    job->check = job->options->check;
    job->check.patterns = check_patterns_create();
    /* An unknown --sm is bad input, also on a machine without a driver. */
    ptx_status status = take_typical_target(job);
    return report_status(command_line, status == PTX_OK ? open_device(job) : status);
}

enum outcome job_open_target(struct job *job)
{
    ptx_language language = job->options->language;
    bool asks_device =
        !job->options->sm && (language == PTX_LANGUAGE_PTX || language == PTX_LANGUAGE_CUDA);
    ptx_status status = asks_device ? open_device(job) : PTX_ERROR_NO_DRIVER;
    if (status == PTX_ERROR_NO_DRIVER)
        status = take_typical_target(job);
    job->target.language = language;
    return report_status(command_line, status);
}

void job_close(struct job *job)
{
    check_patterns_destroy(job->check.patterns);
    ptx_handle_destroy(job->handle);
}

enum outcome job_each_case(struct job *job, case_fn run)
{
    enum outcome worst = OUTCOME_DONE;
    for (int64_t i = 0; i < job->cases->count; i++) {
        const struct cli_case *item = &job->cases->items[i];
        ptx_status status = run(job, item);
        enum outcome outcome = report_status(item->origin, status);
        worst = MAX(worst, outcome);
        long long left = job->cases->count - 1 - i;
        if (status == PTX_ERROR_DRIVER && left > 0) {
            complain(command_line, "the device has failed; cases not run: %lld", left);
            break;
        }
    }
    return job->failed ? MAX(worst, OUTCOME_FAILED) : worst;
}

ptx_status job_draft(const struct job *job, const struct cli_case *item, ptx_plan **plan)
{
    bool is_tuned = job->handle && *job->tuning_file && !job->target.language;
    return is_tuned ? case_plan(item, job->handle, plan) : case_plan_for(item, &job->target, plan);
}

ptx_status job_candidates(const struct job *job, const struct cli_case *item,
                          ptx_candidate **candidates, int *count)
{
    *candidates = NULL;
    CHECK_TRY(case_candidates(item, &job->target, NULL, 0, count));
    *candidates = check_resize(NULL, *count * sizeof **candidates);
    return case_candidates(item, &job->target, *candidates, *count, count);
}

bool is_plan_of(const ptx_plan_info *info, const ptx_candidate *candidate)
{
    return !strcmp(info->engine, candidate->engine) &&
           !strcmp(info->config, candidate->description);
}
