/* ptxgen tune: has the library tune every case. Standard output is a tab-separated table, which
 * grows as the cases finish, and nothing else. */
#include "cli/job.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* One case's trials. A case that repeats an earlier one, or cannot be tuned, has none. */
struct outcome_row {
    double untuned_us[2]; /* for any size, and specialised */
    double best_us;
    ptx_candidate best;
    int trials;
};

struct tally {
    double log_sum, worst;
};

struct tuning {
    const struct job *job;
    struct outcome_row row;
    int tuned;
    struct tally ratios[2];
    double last_seconds, longest_seconds;
};

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static bool lists_trials(const struct job *job)
{
    return job->options->coverage != COVER_CHOSEN;
}

static void print_trial(const struct cli_case *item, const ptx_trial *trial)
{
    const ptx_candidate *candidate = trial->candidate;
    case_print_cells(item, stdout);
    printf("%s\t%d\t%s\t%d\t%.1f\t%.2f\t%s\n", candidate->engine, candidate->config,
           candidate->description, !!(trial->flags & PTX_TRIAL_SPECIALIZED), candidate->estimate_us,
           trial->microseconds,
           trial->rejection                  ? "rejected"
           : trial->flags & PTX_TRIAL_WINNER ? "won"
                                             : "lost");
}

static void take_trial(void *user, const ptx_trial *trial)
{
    struct tuning *tuning = user;
    struct outcome_row *row = &tuning->row;
    const struct cli_case *item = &tuning->job->cases->items[trial->problem];
    row->trials++;
    if (trial->flags & PTX_TRIAL_UNTUNED)
        row->untuned_us[!!(trial->flags & PTX_TRIAL_SPECIALIZED)] = trial->microseconds;
    if (trial->flags & PTX_TRIAL_WINNER) {
        row->best = *trial->candidate;
        row->best_us = trial->microseconds;
    }
    if (trial->rejection)
        complain(item->origin, "rejected %s %d (%s): %s", trial->candidate->engine,
                 trial->candidate->config, trial->candidate->description, trial->rejection);
    if (lists_trials(tuning->job))
        print_trial(item, trial);
}

static void finish_row(struct tuning *tuning, const struct cli_case *item, double seconds)
{
    const struct outcome_row *row = &tuning->row;
    double ratios[2];
    for (int i = 0; i < 2; i++) {
        ratios[i] = row->untuned_us[i] / row->best_us;
        tuning->ratios[i].log_sum += ratios[i] > 0 ? log(ratios[i]) : 0;
        tuning->ratios[i].worst = fmax(tuning->ratios[i].worst, ratios[i]);
    }
    tuning->tuned++;
    tuning->longest_seconds = fmax(tuning->longest_seconds, seconds);
    if (lists_trials(tuning->job))
        return;
    case_print_cells(item, stdout);
    printf("%s\t%d\t%s\t%.2f\t", row->best.engine, row->best.config, row->best.description,
           row->best_us);
    printf("%.2f\t%.2f\t%.2f\t%.2f\t%d\t%.2f\n", row->untuned_us[0], row->untuned_us[1], ratios[0],
           ratios[1], row->trials, seconds);
}

static ptx_status take_progress(void *user, int done, int total)
{
    (void)total;
    struct tuning *tuning = user;
    const struct cli_case *item = &tuning->job->cases->items[done - 1];
    double now = seconds_now();
    if (tuning->row.trials)
        finish_row(tuning, item, now - tuning->last_seconds);
    else
        complain(item->origin, "not tuned: it repeats an earlier case, or is empty, batch "
                               "invariant or forced to one config");
    tuning->row = (struct outcome_row){0};
    tuning->last_seconds = now;
    return PTX_OK;
}

static void print_summary(const struct tuning *tuning, double seconds)
{
    static const char *const kinds[] = {"untuned", "untuned and specialised"};
    for (int i = 0; i < 2 && tuning->tuned; i++)
        fprintf(stderr, "%s, over tuned: %.3f (geometric mean), %.2f at worst\n", kinds[i],
                exp(tuning->ratios[i].log_sum / tuning->tuned), tuning->ratios[i].worst);
    fprintf(stderr, "%d of %d tuned in %.1f s, the longest in %.2f s\n", tuning->tuned,
            (int)tuning->job->cases->count, seconds, tuning->longest_seconds);
    if (tuning->tuned)
        fprintf(stderr, "saved: use it with PTXGEN_TUNING=%s\n", tuning->job->tuning_file);
}

/* The library names a problem by its place, and the user knows it by its line. */
static enum outcome report_failure(const struct job *job, ptx_status status)
{
    static const char prefix[] = "problem ";
    if (status == PTX_OK || strncmp(ptx_last_error(), prefix, strlen(prefix)) != 0)
        return report_status(command_line, status);
    char *rest;
    long problem = strtol(ptx_last_error() + strlen(prefix), &rest, 10);
    complain(job->cases->items[problem].origin, "%s", rest + strlen(": "));
    return outcome_of(status);
}

enum outcome verb_tune(struct job *job)
{
    if (!*job->tuning_file)
        job->tuning_file = "ptxgen-tuning.txt";
    enum outcome outcome = job_open_device(job);
    if (outcome != OUTCOME_DONE)
        return outcome;
    fprintf(stderr, "device: %s, running code for sm_%d%s\n", job->device.device_name,
            job->target.sm, job->device.is_simulator ? "; its times are only estimates" : "");
    printf("family\tname\tdtype\tlayout\tengine\tconfig\tdescription\t%s\n",
           lists_trials(job) ? "specialized\testimate_us\ttime_us\tverdict"
                             : "time_us\tuntuned_us\tspecialized_us\tuntuned_ratio\t"
                               "specialized_ratio\tcandidates\tseconds");
    double start = seconds_now();
    struct tuning tuning = {job, .last_seconds = start};
    ptx_plan_options options = {sizeof options, PTX_TUNE_ALL, take_progress, take_trial, &tuning};
    ptx_status status =
        cases_plan_all(job->cases->items, (int)job->cases->count, job->handle, &options);
    outcome = report_failure(job, status);
    print_summary(&tuning, seconds_now() - start);
    return outcome;
}
