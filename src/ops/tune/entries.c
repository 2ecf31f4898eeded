/* Who enters a contest: the two untuned choices, and the likeliest specialised candidates.
 *
 * Estimates rank the configs of one engine better than they rank engines. So each config is
 * handicapped by its rank in its engine, which lets in the best few of every plausible one. */
#include "base/error.h"
#include "base/util.h"
#include "driver/prefetch.h"
#include "ops/tune/contest.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CANDIDATES = 512 };

static const double handicap_per_rank = 0.15;
static const double plausible_ratio = 4; /* of a handicapped estimate to the untuned choice's */

static double handicapped(const struct candidate *candidate)
{
    return candidate->choice.microseconds * (1 + handicap_per_rank * candidate->config);
}

static int compare_chances(const void *left, const void *right)
{
    double a = handicapped(left), b = handicapped(right);
    return (a > b) - (a < b);
}

ptx_status entrant_excuse(struct entrant *entrant, ptx_status status)
{
    if (status != PTX_ERROR_COMPILE && status != PTX_ERROR_UNSUPPORTED)
        return status;
    snprintf(entrant->rejection, sizeof entrant->rejection, "%s", ptx_last_error());
    return PTX_OK;
}

static ptx_status enter(struct contest *contest, const struct operator_def *op, const void *request,
                        const struct candidate *candidate, uint32_t flags)
{
    struct entrant *entrant = &contest->entrants[contest->count];
    *entrant = (struct entrant){*candidate, flags};
    struct ranking alone = {.best = &entrant->candidate, .capacity = 1, .count = 1};
    return entrant_excuse(entrant, op->draft(request, &alone, &contest->plans[contest->count++]));
}

/* Engines of two algorithms may share their kernels. */
static bool is_entered(const struct contest *contest, const struct candidate *candidate)
{
    for (int i = 0; i < contest->count; i++) {
        const struct choice *choice = &contest->entrants[i].candidate.choice;
        if (contest->entrants[i].flags & PTX_TRIAL_SPECIALIZED &&
            choice->microseconds == candidate->choice.microseconds &&
            !memcmp(choice->config, candidate->choice.config, sizeof choice->config))
            return true;
    }
    return false;
}

static ptx_status enter_specialized(struct contest *contest, const struct operator_def *op,
                                    const void *request, struct candidate *ranked)
{
    struct any_request varied;
    struct ranking ranking = {.best = ranked, .capacity = MOST_CANDIDATES};
    TRY(op->vary(request, (struct variation){FOR_TRIAL, true}, &varied));
    TRY(op->rank(&varied, &ranking));
    TRY(enter(contest, op, &varied, ranked, PTX_TRIAL_SPECIALIZED | PTX_TRIAL_UNTUNED));
    int count = (int)min64(ranking.count, MOST_CANDIDATES);
    qsort(ranked + 1, (size_t)count - 1, sizeof *ranked, compare_chances);
    for (int i = 1; i < count && contest->count < MOST_ENTRANTS; i++)
        if (handicapped(&ranked[i]) < plausible_ratio * ranked->choice.microseconds &&
            !is_entered(contest, &ranked[i]))
            TRY(enter(contest, op, &varied, &ranked[i], PTX_TRIAL_SPECIALIZED));
    return PTX_OK;
}

static ptx_status rank_for_any_size(const struct operator_def *op, const void *request,
                                    enum purpose purpose, struct any_request *varied,
                                    struct ranking *ranking)
{
    TRY(op->vary(request, (struct variation){purpose}, varied));
    return op->rank(varied, ranking);
}

static ptx_status enter_all(struct contest *contest, const struct operator_def *op,
                            const void *request, struct candidate *ranked)
{
    struct any_request varied;
    struct ranking usual = {.best = ranked, .capacity = 1}, referee = usual;
    TRY(rank_for_any_size(op, request, FOR_TRIAL, &varied, &usual));
    TRY(enter(contest, op, &varied, ranked, PTX_TRIAL_UNTUNED));
    TRY(enter_specialized(contest, op, request, ranked));
    TRY(rank_for_any_size(op, request, FOR_REFEREE, &varied, &referee));
    return op->draft(&varied, &referee, &contest->plans[contest->count]);
}

ptx_status contest_open(struct contest *contest, const struct operator_def *op, const void *request)
{
    op->profile(request, &contest->profile);
    struct candidate *ranked = malloc(MOST_CANDIDATES * sizeof *ranked);
    ptx_status status = ranked ? enter_all(contest, op, request, ranked)
                               : FAIL(PTX_ERROR_NO_MEMORY, "out of memory for the candidates");
    free(ranked);
    if (status == PTX_OK)
        contest->prefetch = plans_prefetch(contest->plans, contest->count + 1, contest->handle);
    return status;
}

void contest_close(struct contest *contest)
{
    prefetch_end(contest->prefetch);
    plans_destroy(contest->plans, COUNT_OF(contest->plans));
    *contest = (struct contest){contest->handle};
}
