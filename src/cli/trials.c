/* Plans, runs and judges each covered candidate against one reference. */
#include "cli/trials.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* An engine's best config is the chosen one, or else the first with its lowest estimate. */
static bool is_best_of_engine(const ptx_candidate *candidates, int count, int index)
{
    const ptx_candidate *own = &candidates[index];
    for (int i = 0; i < count; i++) {
        const ptx_candidate *other = &candidates[i];
        bool better = i == 0 || other->estimate_us < own->estimate_us ||
                      (other->estimate_us == own->estimate_us && i < index);
        if (better && strcmp(other->engine, own->engine) == 0)
            return false;
    }
    return true;
}

static bool is_covered(enum coverage coverage, const ptx_candidate *candidates, int count,
                       int index)
{
    return index == 0 || coverage == COVER_CONFIGS ||
           (coverage == COVER_ENGINES && is_best_of_engine(candidates, count, index));
}

void trial_print_head(const struct trial *trial, const char *verdict, FILE *out)
{
    fprintf(out, "%s ", verdict);
    case_print_label(trial->item, out);
    const ptx_candidate *candidate = trial->candidate;
    fprintf(out, ": %s %d (%s): ", candidate->engine, candidate->config, candidate->description);
}

static struct cli_case force_candidate(const struct trial *trial)
{
    struct cli_case forced = *trial->item;
    case_force(&forced, trial->candidate);
    return forced;
}

static void print_failure(const struct job *job, const struct trial *trial, const char *message,
                          FILE *out)
{
    trial_print_head(trial, "FAIL", out);
    fprintf(out, "%s\n     ptxgen check ", message);
    struct cli_case forced = force_candidate(trial);
    case_print_problem(&forced, out);
    if (job->options->sm)
        fprintf(out, " --sm %" PRId64, job->options->sm);
    if (job->check.in_place)
        fputs(" --in-place", out);
    if (job->check.no_guards)
        fputs(" --no-guards", out);
    if (job->check.seed)
        fprintf(out, " --seed %" PRIu64, job->check.seed);
    fputs(job->check.data == CHECK_SMALL_INTEGERS ? " --integers\n" : "\n", out);
}

/* A tuned choice has no config number, and no estimate. */
static const ptx_candidate *candidate_taken(const struct trial *trial, ptx_candidate *tuned)
{
    ptx_plan_info info;
    if (ptx_plan_get_info(trial->plan, &info, sizeof info) != PTX_OK ||
        is_plan_of(&info, trial->candidate))
        return trial->candidate;
    *tuned = (ptx_candidate){sizeof *tuned, -1, info.algorithm, info.engine};
    snprintf(tuned->description, sizeof tuned->description, "%s", info.config);
    return tuned;
}

/* The chosen candidate is not forced, so that it is reached as a caller would reach it. */
static ptx_status try_candidate(struct job *job, struct trial *trial, bool is_chosen,
                                trial_fn on_pass, FILE *failures)
{
    struct cli_case planned = is_chosen ? *trial->item : force_candidate(trial);
    ptx_plan *plan = NULL;
    ptx_status status = case_plan(&planned, job->handle, &plan);
    trial->plan = plan;
    if (plan)
        trial->candidate = candidate_taken(trial, &trial->tuned);
    if (status == PTX_OK)
        status = check_plan(trial->fixture, plan, &trial->result);
    if (status == PTX_OK && trial->result.passed)
        status = on_pass(job, trial);
    if (status == PTX_OK && trial->result.passed) {
        job->passed++;
    } else {
        job->failed++;
        print_failure(job, trial, status == PTX_OK ? trial->result.message : ptx_last_error(),
                      failures);
    }
    ptx_plan_destroy(plan);
    return status == PTX_ERROR_DRIVER ? status : PTX_OK;
}

ptx_status trials_run(struct job *job, const struct cli_case *item, trial_fn on_pass,
                      FILE *failures)
{
    struct trial trial = {item};
    ptx_candidate *candidates;
    int count = 0;
    ptx_status status = job_candidates(job, item, &candidates, &count);
    if (status == PTX_OK)
        status = case_fixture(item, job->handle, &job->check, &trial.fixture);
    job->failed += status != PTX_OK;
    for (int i = 0; i < count && status == PTX_OK; i++) {
        trial.candidate = &candidates[i];
        if (is_covered(job->options->coverage, candidates, count, i))
            status = try_candidate(job, &trial, i == 0, on_pass, failures);
    }
    check_fixture_destroy(trial.fixture);
    free(candidates);
    return status;
}
