#include "ops/conv/ladder.h"

#include "base/memo.h"
#include "base/util.h"
#include "ops/conv/rungs.h"

_Static_assert(sizeof(struct pick) <= MEMO_BYTES, "a pick is kept in a memo");

/* A rung must be this many times as fast as a more general one, and a config of the problem's own
 * this many times as fast as any rung. */
static const double margin = 1.05, fitting_margin = 1.03;

/* A config enters a rung's trials if it is this near the best in the first one. */
static const double slack = 1.15;
enum { MOST_ENTRIES = 8 };

struct trials {
    int count;
    struct conv_problem problems[TRIALS];
    struct search searches[TRIALS];
};

struct winner {
    struct pick pick;
    double score;  /* the product of its estimates */
    double lowest; /* of all estimates in the first trial */
};

static double score_of(const struct trials *trials, const struct pick *entry)
{
    const double forfeit = 1e6;
    double first = entry->choice.microseconds, product = first;
    for (int i = 1; i < trials->count; i++) {
        struct pick here = best_of(&trials->searches[i], entry->engine, entry->choice.config, 0);
        product *= here.engine ? here.choice.microseconds : forfeit * first;
    }
    return product;
}

/* What an engine enters does not depend on the other engines, only whether it does. */
static void enter(const struct trials *trials, const struct conv_engine *engine,
                  struct winner *best)
{
    struct choices choices;
    open_choices(trials->searches, MOST_ENTRIES, &choices);
    choices.to_beat = slack * slack * best->lowest;
    list_engine(trials->searches, engine, &choices);
    if (!choices.count || (best->lowest && choices.best->microseconds > slack * best->lowest))
        return;
    if (!best->lowest || choices.best->microseconds < best->lowest)
        best->lowest = choices.best->microseconds;
    double limit = slack * choices.best->microseconds;
    for (int i = 0; i < choices.count && choices.best[i].microseconds < limit; i++) {
        struct pick entry = {engine, choices.best[i]};
        double score = score_of(trials, &entry);
        if (!best->pick.engine || score < best->score)
            *best = (struct winner){entry, score, best->lowest};
    }
}

static struct pick hold_trials(const struct search *s, const struct rung *rung, struct field field)
{
    struct trials trials = {0};
    for (int i = 0; i < TRIALS; i++)
        if (rung_problem(s->p, rung, i, &trials.problems[i]))
            trials.searches[trials.count++] = search_for(*s, &trials.problems[i]);
    struct winner best = {0};
    for (int i = 0; engine_at(s, i); i++)
        if (is_in_field(field, engine_at(s, i)))
            enter(&trials, engine_at(s, i), &best);
    return best.pick;
}

/* `rung` is NULL for the problem's own sizes. */
static uint64_t memo_key(const struct search *s, const struct conv_problem *p,
                         const struct rung *rung, struct field field)
{
    uint64_t facts[] = {s->workspace_limit,      rung ? (uint64_t)rung->pixels : 0,
                        rung && rung->is_large,  (uintptr_t)s->engines,
                        field.algorithm,         (uintptr_t)field.engine,
                        (uintptr_t)field.except, field.is_tuned};
    return hash_bytes(hash_bytes(problem_hash(p), facts, sizeof facts), s->target,
                      sizeof *s->target);
}

static struct pick rung_winner(struct search s, const struct rung *rung, struct field field,
                               uint64_t limit)
{
    struct conv_problem first;
    struct pick winner = {0};
    if (!rung_problem(s.p, rung, 0, &first))
        return winner;
    s.workspace_limit = limit;
    uint64_t key = memo_key(&s, &first, rung, field);
    if (!memo_find(s.memo, key, &winner, sizeof winner)) {
        winner = hold_trials(&s, rung, field);
        memo_keep(s.memo, key, &winner, sizeof winner);
    }
    return winner;
}

static struct pick at_own_size(const struct search *s, struct pick winner)
{
    return winner.engine ? best_of(s, winner.engine, winner.choice.config, 0) : winner;
}

/* A workspace limit changes the choice only if it rules out the usual winner, and limits that
 * differ a little share theirs. Where that cannot take this size, another engine stands in. */
static struct pick pick_on_rung(const struct search *s, const struct rung *rung, struct field field)
{
    enum { AS_GOOD_AS_NONE = 40 };
    uint64_t limit = s->workspace_limit ? UINT64_MAX : 0;
    struct pick winner = rung_winner(*s, rung, field, limit), pick = at_own_size(s, winner);
    if (!pick.engine && limit && !(s->workspace_limit >> AS_GOOD_AS_NONE)) {
        limit = UINT64_C(1) << floor_log2(s->workspace_limit);
        winner = rung_winner(*s, rung, field, limit);
        pick = at_own_size(s, winner);
    }
    field.except = winner.engine;
    return pick.engine || !winner.engine || field.engine
               ? pick
               : at_own_size(s, rung_winner(*s, rung, field, limit));
}

/* The search at the problem's own sizes, which a second plan of it need not repeat. */
static struct pick fitted_pick(const struct search *s, struct field field, double to_beat)
{
    struct pick pick;
    uint64_t key = memo_key(s, s->p, NULL, field);
    if (memo_find(s->memo, key, &pick, sizeof pick))
        return at_own_size(s, pick);
    pick = lowest_estimate(s, field, to_beat);
    memo_keep(s->memo, key, &pick, sizeof pick);
    return pick;
}

struct pick pick_on_ladder(const struct search *s, struct field field)
{
    struct rung rungs[MAX_RUNGS];
    struct pick best = {0};
    for (int i = 0, count = rungs_of(s->p, s->target, rungs); i < count; i++) {
        struct pick pick = pick_on_rung(s, &rungs[i], field);
        if (pick.engine &&
            (!best.engine || margin * pick.choice.microseconds < best.choice.microseconds))
            best = pick;
    }
    if (best.engine && !has_tiny_images(s->p))
        return best;
    struct pick fitted = fitted_pick(s, field, best.choice.microseconds / fitting_margin);
    return fitted.engine ? fitted : best;
}

void offer_rung_winners(const struct search *s, const struct conv_engine *engine,
                        struct choices *choices)
{
    struct rung rungs[MAX_RUNGS];
    choices->wanted += MAX_RUNGS;
    for (int i = 0, count = rungs_of(s->p, s->target, rungs); i < count; i++) {
        struct pick pick = pick_on_rung(s, &rungs[i], (struct field){engine});
        if (pick.engine)
            offer(choices, pick.choice.config, MAX_CONFIG_BYTES, pick.choice.microseconds);
    }
}
