/* Judging a contest. Every entrant is checked against the referee and timed once. The fastest, with
 * the untuned choices, are then timed in two more heats, and keep the median of their three times.
 * The heats run in opposite orders, so that a drifting clock favours nobody. */
#include "base/error.h"
#include "base/util.h"
#include "ops/tune/contest.h"
#include "ops/tune/rig.h"

#include <stdio.h>

enum { FINALISTS = 4, HEATS = 2 };

static const double final_ratio = 1.1; /* of a finalist's first time to the best */

static bool is_running(const struct entrant *entrant)
{
    return !*entrant->rejection;
}

static ptx_status load_all(struct contest *contest, uint64_t *workspace_bytes)
{
    for (int i = 0; i <= contest->count; i++) {
        ptx_plan *plan = contest->plans[i];
        ptx_status status = plan ? plan_load(plan, contest->handle, ROUTE_LINKER) : PTX_OK;
        TRY(i < contest->count ? entrant_excuse(&contest->entrants[i], status) : status);
        if (plan && plan->facts.info.workspace_bytes > *workspace_bytes)
            *workspace_bytes = plan->facts.info.workspace_bytes;
    }
    return PTX_OK;
}

static ptx_status time_entrant(const struct contest *contest, const struct rig *rig, int index,
                               double *microseconds)
{
    *microseconds = contest->entrants[index].candidate.choice.microseconds;
    double expected_us = contest->entrants->candidate.choice.microseconds;
    return rig->is_simulated ? PTX_OK
                             : rig_time(rig, contest->plans[index], expected_us, microseconds);
}

static ptx_status qualify(struct contest *contest, struct rig *rig, int index)
{
    struct entrant *entrant = &contest->entrants[index];
    bool agrees;
    TRY(rig_check(rig, contest->plans[index], &agrees));
    if (agrees)
        return time_entrant(contest, rig, index, &entrant->microseconds);
    snprintf(entrant->rejection, sizeof entrant->rejection, "its result differs from that of %s",
             contest->plans[contest->count]->facts.info.engine);
    return PTX_OK;
}

static bool is_finalist(const struct contest *contest, const struct entrant *entrant)
{
    int faster = 0;
    bool is_close = true;
    for (const struct entrant *e = contest->entrants; e < contest->entrants + contest->count; e++) {
        faster += is_running(e) && e->microseconds < entrant->microseconds;
        is_close &= !is_running(e) || entrant->microseconds <= final_ratio * e->microseconds;
    }
    return is_running(entrant) &&
           (entrant->flags & PTX_TRIAL_UNTUNED || (is_close && faster < FINALISTS));
}

static double median_of_three(double a, double b, double c)
{
    double low = a < b ? a : b, high = a < b ? b : a;
    return c < low ? low : c > high ? high : c;
}

/* Of equal times, the later wins, and so a specialised plan. */
static ptx_status hold_final(struct contest *contest, const struct rig *rig,
                             struct entrant **winner)
{
    int finalists[MOST_ENTRANTS], count = 0;
    for (int i = 0; i < contest->count; i++)
        if (is_finalist(contest, &contest->entrants[i]))
            finalists[count++] = i;
    double times[HEATS][MOST_ENTRANTS];
    for (int i = 0; i < count; i++)
        TRY(time_entrant(contest, rig, finalists[i], &times[0][i]));
    for (int i = count - 1; i >= 0; i--)
        TRY(time_entrant(contest, rig, finalists[i], &times[1][i]));
    for (int i = 0; i < count; i++) {
        struct entrant *entrant = &contest->entrants[finalists[i]];
        entrant->microseconds = median_of_three(entrant->microseconds, times[0][i], times[1][i]);
        if (!*winner || entrant->microseconds <= (*winner)->microseconds)
            *winner = entrant;
    }
    return PTX_OK;
}

static ptx_status compete(struct contest *contest, struct rig *rig, struct entrant **winner)
{
    TRY(rig_expect(rig, contest->plans[contest->count]));
    for (int i = 0; i < contest->count; i++)
        if (is_running(&contest->entrants[i]))
            TRY(entrant_excuse(&contest->entrants[i], qualify(contest, rig, i)));
    return hold_final(contest, rig, winner);
}

ptx_status contest_judge(struct contest *contest, const struct entrant **winner)
{
    uint64_t workspace_bytes = 0;
    TRY(load_all(contest, &workspace_bytes));
    struct rig rig;
    struct entrant *best = NULL;
    ptx_status status = rig_open(&rig, contest->handle, &contest->profile, workspace_bytes);
    if (status == PTX_OK)
        status = compete(contest, &rig, &best);
    if (best)
        best->flags |= PTX_TRIAL_WINNER;
    *winner = best;
    return rig_close(&rig, status);
}
