#include "ops/plan/ranking.h"

#include "base/error.h"
#include "base/sized.h"
#include "base/util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APPEND(text, ...) snprintf((text) + strlen(text), sizeof(text) - strlen(text), __VA_ARGS__)

bool ranking_takes_favourite(struct ranking *ranking)
{
    if (ranking->capacity != 1 || ranking->lists)
        return false;
    ranking->best[ranking->count++] = ranking->favourite;
    return true;
}

bool ranking_admits(struct ranking *ranking, const struct contender *contender)
{
    const struct forcing *forced = &ranking->forced;
    if (forced->engine) {
        APPEND(ranking->names, " %s", contender->name);
        if (strcmp(forced->engine, contender->name) != 0)
            return false;
        ranking->knows_engine = true;
    }
    return !forced->algorithm || !strcmp(forced->algorithm, contender->algorithm);
}

int ranking_wants(const struct ranking *ranking)
{
    return ranking->capacity == 1 && ranking->forced.config <= 0 ? 1 : MAX_CHOICES;
}

static double merit(const struct ranking *ranking, const struct candidate *candidate)
{
    const struct candidate *favourite = &ranking->favourite;
    bool is_favourite =
        favourite->by.engine == candidate->by.engine &&
        !memcmp(favourite->choice.config, candidate->choice.config, MAX_CONFIG_BYTES);
    return is_favourite ? -1 : candidate->choice.microseconds;
}

static void insert(struct ranking *ranking, const struct candidate *candidate)
{
    int at = (int)min64(ranking->count++, ranking->capacity);
    for (; at > 0 && merit(ranking, &ranking->best[at - 1]) > merit(ranking, candidate); at--)
        if (at < ranking->capacity)
            ranking->best[at] = ranking->best[at - 1];
    if (at < ranking->capacity)
        ranking->best[at] = *candidate;
}

static bool is_forced(const struct ranking *ranking)
{
    return ranking->forced.algorithm || ranking->forced.engine;
}

void ranking_add(struct ranking *ranking, const struct contender *contender,
                 const struct choices *choices, const char *needs)
{
    for (int i = 0; i < choices->count; i++)
        if (ranking->forced.config < 0 || ranking->forced.config == i)
            insert(ranking, &(struct candidate){*contender, i, choices->best[i]});
    if (ranking->count || !is_forced(ranking))
        return;
    if (choices->count)
        APPEND(ranking->refusals, "; %s has only %d configs", contender->name, choices->count);
    else
        APPEND(ranking->refusals, "; %s needs %s", contender->name,
               needs ? needs : "a tile that fits the GPU and the workspace limit");
}

ptx_status ranking_finish(const struct ranking *ranking, int sm)
{
    const struct forcing *forced = &ranking->forced;
    if (forced->config < -1 || (forced->config >= 0 && !forced->engine))
        return FAIL(PTX_ERROR_INVALID, "config is %d; it must be -1, or from 0 with an engine",
                    forced->config);
    if (forced->engine && !ranking->knows_engine)
        return FAIL(PTX_ERROR_INVALID, "engine is \"%.64s\"; the engines are:%s", forced->engine,
                    ranking->names);
    if (ranking->count)
        return PTX_OK;
    return FAIL(PTX_ERROR_UNSUPPORTED, "the forced %s %s does not fit this problem on sm_%d%s",
                forced->engine ? "engine" : "algorithm",
                forced->engine ? forced->engine : forced->algorithm, sm,
                *ranking->refusals ? ranking->refusals : "; no engine has that algorithm");
}

void ranking_state_facts(const struct ranking *ranking, struct plan_facts *facts)
{
    const struct candidate *best = ranking->best;
    facts->info.algorithm = best->by.algorithm;
    facts->info.engine = best->by.name;
    best->by.describe(best->choice.config, facts->config, sizeof facts->config);
    const char *among = is_forced(ranking) ? "that the forced choice leaves" : "that apply";
    snprintf(facts->reason, sizeof facts->reason, "the lowest estimate of the engines %s%s",
             ranking->reason ? "of the algorithm for " : among,
             ranking->reason ? ranking->reason : "");
}

void write_candidate(const struct candidate *candidate, void *out, size_t size)
{
    ptx_candidate own = {
        .config = candidate->config,
        .algorithm = candidate->by.algorithm,
        .engine = candidate->by.name,
        .estimate_us = candidate->choice.microseconds,
    };
    candidate->by.describe(candidate->choice.config, own.description, sizeof own.description);
    sized_write(out, size, &own, sizeof own);
}

/* The first ranking only counts, so that the second needs no more room than there are entries. */
ptx_status list_candidates(rank_fn *rank, const void *request, struct candidate_list list)
{
    struct ranking counted = {0};
    TRY(rank(request, &counted));
    struct ranking ranking = {.capacity = (int)max64(min64(counted.count, list.capacity), 0),
                              .lists = true};
    ranking.best = calloc((size_t)ranking.capacity + 1, sizeof *ranking.best);
    if (!ranking.best)
        return FAIL(PTX_ERROR_NO_MEMORY, "out of memory for a list of candidates");
    ptx_status status = rank(request, &ranking);
    for (int i = 0; i < ranking.capacity; i++)
        write_candidate(&ranking.best[i], (char *)list.entries + (size_t)i * list.size, list.size);
    *list.count = counted.count;
    free(ranking.best);
    return status;
}
