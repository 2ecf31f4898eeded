/* Ranking the configs of an operator's engines by their estimates, as far as the caller has not
 * forced the choice. An operator asks ranking_admits about each engine, hands over the choices of
 * those admitted, and ends with ranking_finish. */
#ifndef PTXGEN_OPS_PLAN_RANKING_H
#define PTXGEN_OPS_PLAN_RANKING_H

#include "ops/plan/choice.h"
#include "ops/plan/plan.h"

/* An engine, as far as ranking must know it. */
struct contender {
    const void *engine; /* the operator's own struct */
    const char *name, *algorithm;
    void (*describe)(const void *config, char *text, size_t size);
};

struct candidate {
    struct contender by;
    int config;
    struct choice choice;
};

/* NULL and -1 leave the choice open. */
struct forcing {
    const char *algorithm, *engine;
    int config;
};

/* The caller sets the fields up to `lists`, and zeroes the rest. */
struct ranking {
    struct forcing forced;
    struct candidate *best;
    int capacity;
    struct memo *memo;          /* may be NULL */
    bool lists;                 /* each config needs its number, even if only one is kept */
    const char *reason;         /* for the first, if it is not its estimate */
    struct candidate favourite; /* the operator may name one that goes first */
    int count;                  /* of all candidates, kept or not */
    bool knows_engine;
    char names[512], refusals[1024];
};

/* Keeps the favourite alone, if that is all that is asked for. */
bool ranking_takes_favourite(struct ranking *ranking);

bool ranking_admits(struct ranking *ranking, const struct contender *contender);

/* How many choices to ask of each engine. With room for one candidate, its best will do. */
int ranking_wants(const struct ranking *ranking);

/* `needs` says why there are no choices, and may be NULL. */
void ranking_add(struct ranking *ranking, const struct contender *contender,
                 const struct choices *choices, const char *needs);

/* Fails, with the reasons, if what was forced makes no sense or leaves no candidate. */
ptx_status ranking_finish(const struct ranking *ranking, int sm);

/* Fills in who won, with which config, and why. */
void ranking_state_facts(const struct ranking *ranking, struct plan_facts *facts);

/* As a ptx_candidate of `size` bytes. */
void write_candidate(const struct candidate *candidate, void *out, size_t size);

/* The caller's array of ptx_candidate, each of `size` bytes. */
struct candidate_list {
    ptx_candidate *entries;
    size_t size;
    int capacity;
    int *count;
};

/* Ranks the engines for an operator's request, with ranking_finish. It sets `forced` itself. */
typedef ptx_status rank_fn(const void *request, struct ranking *ranking);

ptx_status list_candidates(rank_fn *rank, const void *request, struct candidate_list list);

#endif
