/* Threads that share a sum. A block is cut into teams, whose members each take some of the terms
 * and then add their sums in a fixed order. */
#ifndef PTXGEN_OPS_WGRAD_TEAM_H
#define PTXGEN_OPS_WGRAD_TEAM_H

#include <ptxgen/builder.h>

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

#endif
