/* While one problem's candidates are timed, the next one's compile. Each winner is saved at once,
 * so a run that is cut short keeps what it has found. */
#include "ops/tune/tuner.h"

#include "base/error.h"
#include "base/util.h"
#include "driver/tunings.h"
#include "ops/plan/saved.h"
#include "ops/tune/contest.h"

#include <stdlib.h>
#include <string.h>

enum { OPEN_CONTESTS = 2 };

struct tuner {
    const struct operator_def *op;
    const struct plan_order *order;
    struct contest contests[OPEN_CONTESTS];
    int count; /* of the problems to tune */
    struct task {
        int problem;
        uint64_t key; /* a hash */
    } tasks[];
};

static bool is_listed(const struct tuner *tuner, uint64_t key)
{
    for (int i = 0; i < tuner->count; i++)
        if (tuner->tasks[i].key == key)
            return true;
    return false;
}

/* It also ranks, so that bad input stops the call before any time is spent. */
static ptx_status consider(struct tuner *tuner, int problem)
{
    const struct plan_order *order = tuner->order;
    struct any_request request;
    struct profile profile = {0};
    struct saved_choice saved;
    TRY(order_read(tuner->op, order, problem, &request));
    TRY(tuner->op->rank(&request, &(struct ranking){.best = &saved.candidate, .capacity = 1}));
    tuner->op->profile(&request, &profile);
    uint64_t key = hash_bytes(HASH_START, profile.key, strlen(profile.key));
    bool is_due = order->options->tune == PTX_TUNE_ALL ||
                  !saved_find(tuner->op, &request, order->handle, &saved);
    if (profile.is_tunable && is_due && !is_listed(tuner, key))
        tuner->tasks[tuner->count++] = (struct task){problem, key};
    return PTX_OK;
}

static ptx_status open_contest(struct tuner *tuner, int task)
{
    if (task >= tuner->count)
        return PTX_OK;
    struct any_request request;
    int problem = tuner->tasks[task].problem;
    TRY(blame(problem, order_read(tuner->op, tuner->order, problem, &request)));
    return blame(problem,
                 contest_open(&tuner->contests[task % OPEN_CONTESTS], tuner->op, &request));
}

static void report(const struct plan_order *order, int problem, const struct entrant *entrant)
{
    ptx_candidate candidate;
    write_candidate(&entrant->candidate, &candidate, sizeof candidate);
    const char *rejection = *entrant->rejection ? entrant->rejection : NULL;
    ptx_trial trial = {sizeof trial, entrant->flags,        problem,
                       &candidate,   entrant->microseconds, rejection};
    handle_log(order->handle, "tuning problem %d: %s (%s): %.1f us%s%s", problem, candidate.engine,
               candidate.description, trial.microseconds, rejection ? ", rejected: " : "",
               entrant->rejection);
    if (order->options->report)
        order->options->report(order->options->user, &trial);
}

static ptx_status decide(const struct plan_order *order, int problem, struct contest *contest)
{
    const struct entrant *winner;
    TRY(contest_judge(contest, &winner));
    for (int i = 0; i < contest->count; i++)
        report(order, problem, &contest->entrants[i]);
    if (!winner)
        return FAIL(PTX_ERROR_COMPILE, "every candidate was rejected; the first, because %s",
                    contest->entrants->rejection);
    return saved_record(order->handle, &contest->profile, &winner->candidate,
                        winner->flags & PTX_TRIAL_SPECIALIZED, winner->microseconds);
}

static ptx_status run_tasks(struct tuner *tuner)
{
    const struct plan_order *order = tuner->order;
    for (int problem = 0; problem < order->count; problem++)
        TRY(blame(problem, consider(tuner, problem)));
    if (tuner->count)
        TRY(tunings_check_file(handle_tunings(order->handle)));
    for (int task = 0; task < OPEN_CONTESTS; task++)
        TRY(open_contest(tuner, task));
    for (int problem = 0, task = 0; problem < order->count; problem++) {
        if (task < tuner->count && tuner->tasks[task].problem == problem) {
            struct contest *contest = &tuner->contests[task % OPEN_CONTESTS];
            TRY(blame(problem, decide(order, problem, contest)));
            contest_close(contest);
            TRY(open_contest(tuner, task++ + OPEN_CONTESTS));
        }
        TRY(order_advance(order, problem));
    }
    return PTX_OK;
}

ptx_status tune_all(const struct operator_def *op, const struct plan_order *order)
{
    struct tuner *tuner = calloc(1, sizeof *tuner + (size_t)order->count * sizeof(struct task));
    if (!tuner)
        return FAIL(PTX_ERROR_NO_MEMORY, "out of memory for the tuner");
    tuner->op = op;
    tuner->order = order;
    for (int i = 0; i < OPEN_CONTESTS; i++)
        tuner->contests[i].handle = order->handle;
    ptx_status status = run_tasks(tuner);
    for (int i = 0; i < OPEN_CONTESTS; i++)
        contest_close(&tuner->contests[i]);
    free(tuner);
    return status;
}
