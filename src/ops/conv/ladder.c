#include "ops/conv/ladder.h"

#include "base/memo.h"
#include "base/util.h"

/* How many times as fast a pick must be to earn another kernel: a rung's winner beside a more
 * general one, a runner-up beside every winner, and a config of the problem's own beside both. */
static const double margin = 1.05, runner_up_margin = 1.125, fitting_margin = 1.03;

/* ---- A rung's trials ---- */

/* A config enters if it is this near the best in the first trial. */
static const double slack = 1.15;
enum { MOST_ENTRIES = 8, MOST_FINALISTS = 32 };

struct trials {
    int count;
    struct conv_problem problems[TRIALS];
    struct search searches[TRIALS];
    double lowest; /* of all estimates in the first trial */
};

struct entry {
    struct pick pick;
    double microseconds[TRIALS];
};

struct podium {
    struct pick winner, runner_up;
};

_Static_assert(sizeof(struct podium) <= MEMO_BYTES, "a podium is kept in a memo");

static struct entry run_trials(const struct trials *trials, struct pick pick)
{
    const double forfeit = 1e6 * pick.choice.microseconds;
    struct entry entry = {pick, {pick.choice.microseconds}};
    for (int i = 1; i < trials->count; i++) {
        struct pick here = best_of(&trials->searches[i], pick.engine, pick.choice.config, 0);
        entry.microseconds[i] = here.engine ? here.choice.microseconds : forfeit;
    }
    return entry;
}

/* The product of the estimates, if each trial goes to the faster of the two. */
static double score_of(const struct trials *trials, const struct entry *a, const struct entry *b)
{
    double product = 1;
    for (int i = 0; i < trials->count; i++)
        product *=
            a->microseconds[i] < b->microseconds[i] ? a->microseconds[i] : b->microseconds[i];
    return product;
}

static void swap_entries(struct entry *a, struct entry *b)
{
    struct entry held = *a;
    *a = *b;
    *b = held;
}

/* Moves the winner to the front, and then the entry that best makes up for it where it is slow, as
 * it is just past a whole wave. Gives how many of the two there are. */
static int award(const struct trials *trials, struct entry *entries, int count)
{
    struct entry *winner = entries, *runner_up = entries + 1;
    for (struct entry *e = winner + 1; e < entries + count; e++)
        if (score_of(trials, e, e) < score_of(trials, winner, winner))
            swap_entries(e, winner);
    for (struct entry *e = runner_up + 1; e < entries + count; e++)
        if (score_of(trials, e, winner) < score_of(trials, runner_up, winner))
            swap_entries(e, runner_up);
    return (int)min64(count, 2);
}

/* What an engine enters does not depend on the other engines, only whether it does. */
static int enter(struct trials *trials, const struct conv_engine *engine,
                 struct entry entries[MOST_ENTRIES])
{
    struct choices choices;
    open_choices(trials->searches, MOST_ENTRIES, &choices);
    choices.to_beat = slack * slack * trials->lowest;
    list_engine(trials->searches, engine, &choices);
    if (!choices.count || (trials->lowest && choices.best->microseconds > slack * trials->lowest))
        return 0;
    if (!trials->lowest || choices.best->microseconds < trials->lowest)
        trials->lowest = choices.best->microseconds;
    double limit = slack * choices.best->microseconds;
    int count = 0;
    for (; count < choices.count && choices.best[count].microseconds < limit; count++)
        entries[count] = run_trials(trials, (struct pick){engine, choices.best[count]});
    return count;
}

/* Each engine's best two go on to a final, which is held early if it grows too large. */
static struct podium hold_trials(const struct search *s, const struct rung *rung,
                                 struct field field)
{
    struct trials trials = {0};
    for (int i = 0; i < TRIALS; i++)
        if (rung_problem(s->p, rung, i, &trials.problems[i]))
            trials.searches[trials.count++] = search_for(*s, &trials.problems[i]);
    struct entry entries[MOST_FINALISTS + MOST_ENTRIES] = {0};
    int count = 0;
    for (int i = 0; engine_at(s, i); i++) {
        count = count > MOST_FINALISTS ? award(&trials, entries, count) : count;
        if (is_in_field(field, engine_at(s, i)))
            count +=
                award(&trials, entries + count, enter(&trials, engine_at(s, i), entries + count));
    }
    award(&trials, entries, count);
    return (struct podium){entries[0].pick, entries[1].pick};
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

static struct podium podium_of(struct search s, const struct rung *rung, struct field field,
                               uint64_t limit)
{
    struct conv_problem first;
    struct podium podium = {0};
    if (!rung_problem(s.p, rung, 0, &first))
        return podium;
    s.workspace_limit = limit;
    uint64_t key = memo_key(&s, &first, rung, field);
    if (!memo_find(s.memo, key, &podium, sizeof podium)) {
        podium = hold_trials(&s, rung, field);
        memo_keep(s.memo, key, &podium, sizeof podium);
    }
    return podium;
}

/* ---- The problem's own sizes ---- */

static struct pick at_own_size(const struct search *s, struct pick pick)
{
    return pick.engine ? best_of(s, pick.engine, pick.choice.config, 0) : pick;
}

/* The workspace limits that trials are held under: none, and then the search's own, rounded down so
 * that limits which differ a little share their trials. Gives how many there are. */
static int limits_to_try(const struct search *s, uint64_t limits[2])
{
    enum { AS_GOOD_AS_NONE = 40 };
    limits[0] = s->workspace_limit ? UINT64_MAX : 0;
    if (!s->workspace_limit || s->workspace_limit >> AS_GOOD_AS_NONE)
        return 1;
    limits[1] = UINT64_C(1) << floor_log2(s->workspace_limit);
    return 2;
}

/* A workspace limit changes the choice only if it rules out the usual winner. Where the winner
 * cannot take this size, another engine stands in. */
static struct podium picks_on_rung(const struct search *s, const struct rung *rung,
                                   struct field field)
{
    uint64_t limits[2];
    int count = limits_to_try(s, limits);
    struct podium podium = {0};
    struct pick pick = {0};
    for (int i = 0; i < count && !pick.engine; i++) {
        podium = podium_of(*s, rung, field, limits[i]);
        pick = at_own_size(s, podium.winner);
    }
    field.except = podium.winner.engine;
    if (!pick.engine && field.except && !field.engine)
        pick = at_own_size(s, podium_of(*s, rung, field, limits[count - 1]).winner);
    return (struct podium){pick, at_own_size(s, podium.runner_up)};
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

static struct pick better_of(struct pick holder, struct pick rival, double needed_gain)
{
    bool wins = rival.engine && (!holder.engine || needed_gain * rival.choice.microseconds <
                                                       holder.choice.microseconds);
    return wins ? rival : holder;
}

struct pick pick_on_ladder(const struct search *s, struct field field)
{
    struct rung rungs[MAX_RUNGS];
    struct pick best = {0}, runner_up = {0};
    for (int i = 0, count = rungs_of(s->p, s->target, rungs); i < count; i++) {
        struct podium picks = picks_on_rung(s, &rungs[i], field);
        best = better_of(best, picks.winner, margin);
        runner_up = better_of(runner_up, picks.runner_up, 1);
    }
    if (best.engine)
        best = better_of(best, runner_up, runner_up_margin);
    if (best.engine && !has_tiny_images(s->p))
        return best;
    struct pick fitted = fitted_pick(s, field, best.choice.microseconds / fitting_margin);
    return fitted.engine ? fitted : best;
}

static void offer_pick(const struct search *s, struct pick pick, struct choices *choices)
{
    pick = at_own_size(s, pick);
    if (pick.engine)
        offer(choices, pick.choice.config, MAX_CONFIG_BYTES, pick.choice.microseconds);
}

void offer_rung_picks(const struct search *s, const struct conv_engine *engine,
                      struct choices *choices)
{
    struct rung rungs[MAX_RUNGS];
    uint64_t limits[2];
    choices->wanted += MAX_RUNG_PICKS;
    for (int i = 0, count = rungs_of(s->p, s->target, rungs); i < count; i++)
        for (int j = 0, tries = limits_to_try(s, limits); j < tries; j++) {
            struct podium podium = podium_of(*s, &rungs[i], (struct field){engine}, limits[j]);
            offer_pick(s, podium.winner, choices);
            offer_pick(s, podium.runner_up, choices);
        }
}
