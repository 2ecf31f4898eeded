/* Threads that share a sum. A block is cut into teams, whose members each take some of the terms
 * and then add their sums in a fixed order. */
#ifndef PTXGEN_OPS_WGRAD_TEAM_H
#define PTXGEN_OPS_WGRAD_TEAM_H

#include "ops/plan/step.h"

enum { MAX_TEAM_SUMS = 8 };

/* Part of a spec. Both counts are powers of two, and the block has their product of threads. */
struct teams {
    int32_t count, size;
    int32_t adjacent; /* a team's members are neighbouring threads; else the teams are */
};

struct seat {
    ptx_val team, member;
};

struct seat take_seat(ptx_builder *b, struct teams teams);

/* Every thread of the block calls this, once. Member 0 is left with its team's totals. */
void add_across_teams(ptx_builder *b, struct teams teams, ptx_val *sums, int count);

/* Follows that, for teams that go on through a cluster. Its first block is left with the totals. */
void add_across_cluster(ptx_builder *b, struct teams teams, int blocks, ptx_val *sums, int count);

/* Cuts so many terms into equal shares, one for each part. */
void step_shares(struct step *step, int64_t terms, int64_t parts);

/* A member's loop over its part's share. Between the two calls, it adds the terms from `term` on,
 * below `end`, to `sums`. Afterwards those hold the totals. */
struct tally {
    ptx_type type;
    int count; /* of sums */
    int step;  /* in terms */
    ptx_val term, end, sums[MAX_TEAM_SUMS];
    ptx_var running[MAX_TEAM_SUMS], totals[MAX_TEAM_SUMS];
};

/* The caller sets the first three fields. */
void tally_begin(ptx_builder *b, const struct signature *args, struct tally *t, ptx_val part,
                 ptx_val member);
void tally_end(ptx_builder *b, struct tally *t);

#endif
