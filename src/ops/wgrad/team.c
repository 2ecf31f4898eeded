#include "ops/wgrad/team.h"

#include "base/util.h"

#include <ptxgen/tensor_core.h>

enum { STRETCH_TURNS = 512 };

struct seat take_seat(ptx_builder *b, struct teams teams)
{
    ptx_val high = ptx_thread_id(b, 0);
    ptx_val low = split_by(b, &high, teams.adjacent ? teams.size : teams.count);
    struct seat seat = teams.adjacent ? (struct seat){high, low} : (struct seat){low, high};
    return (struct seat){teams.count > 1 ? seat.team : ptx_u32(0),
                         teams.size > 1 ? seat.member : ptx_u32(0)};
}

/* A team reaches over `span` threads, and its warps' sums lie `apart` threads from each other. */
static void add_across_warps(ptx_builder *b, struct teams teams, int apart, int span, ptx_val *sums,
                             int count)
{
    int threads = teams.count * teams.size;
    ptx_ptr shared = ptx_shared(b, "warp_sums", ptx_type_of(sums[0]), threads * count);
    ptx_ptr own = ptx_at(b, shared, ptx_thread_id(b, 0));
    ptx_val leads = ptx_eq(b, take_seat(b, teams).member, ptx_int(0));
    for (int i = 0; i < count; i++)
        ptx_store(b, ptx_at(b, own, ptx_int(i * threads)), sums[i]);
    ptx_barrier(b);
    for (int i = 0; i < count; i++)
        for (int other = apart; other < span; other += apart)
            sums[i] = ptx_add(b, sums[i],
                              ptx_load_or(b, leads, ptx_at(b, own, ptx_int(i * threads + other)),
                                          ptx_zero(shared.element)));
}

void add_across_teams(ptx_builder *b, struct teams teams, ptx_val *sums, int count)
{
    int apart = teams.adjacent ? 1 : teams.count, span = apart * teams.size;
    for (; apart < min64(span, WARP); apart *= 2)
        for (int i = 0; i < count; i++)
            sums[i] = ptx_add(b, sums[i], ptx_shuffle(b, PTX_SHUFFLE_XOR, sums[i], ptx_int(apart)));
    if (apart < span)
        add_across_warps(b, teams, apart, span, sums, count);
}

/* No block may end while the first still reads its memory. */
void add_across_cluster(ptx_builder *b, struct teams teams, int blocks, ptx_val *sums, int count)
{
    struct seat seat = take_seat(b, teams);
    ptx_ptr shared = ptx_shared(b, "block_sums", ptx_type_of(sums[0]), teams.count * count);
    ptx_ptr own = ptx_at(b, shared, ptx_mul(b, seat.team, ptx_int(count)));
    ptx_val leads = ptx_eq(b, seat.member, ptx_int(0));
    ptx_var totals[MAX_TEAM_SUMS];
    for (int i = 0; i < count; i++) {
        totals[i] = ptx_var_new(b, sums[i]);
        ptx_store_if(b, leads, ptx_at(b, own, ptx_int(i)), sums[i]);
    }
    ptx_cluster_barrier(b);
    ptx_if(b, ptx_and(b, leads, ptx_eq(b, ptx_cluster_rank(b), ptx_int(0))));
    for (int i = 0; i < count; i++)
        for (int rank = 1; rank < blocks; rank++)
            sums[i] = ptx_add(b, sums[i],
                              ptx_cluster_load(b, ptx_at(b, own, ptx_int(i)), 1, ptx_int(rank)));
    for (int i = 0; i < count; i++)
        ptx_set(b, totals[i], sums[i]);
    ptx_end_if(b);
    ptx_cluster_barrier(b);
    for (int i = 0; i < count; i++)
        sums[i] = ptx_get(b, totals[i]);
}

void step_shares(struct step *step, int64_t terms, int64_t parts)
{
    ptx_type wide = terms <= INT32_MAX / 2 ? PTX_U32 : PTX_U64;
    step_size(step, "terms", wide, terms);
    step_size(step, "share", wide, ceil_div(terms, parts));
}

/* Rounding errors grow with the length of a sum, so an outer loop cuts it into stretches. */
void tally_begin(ptx_builder *b, const struct signature *args, struct tally *t, ptx_val part,
                 ptx_val member)
{
    ptx_val share = arg_value(b, args, "share"), stretch = ptx_int(STRETCH_TURNS * t->step), first;
    ptx_type wide = ptx_type_of(share);
    ptx_val start = ptx_mul(b, ptx_convert(b, part, wide), share);
    t->end = ptx_min(b, ptx_add(b, start, share), arg_value(b, args, "terms"));
    for (int i = 0; i < t->count; i++)
        t->totals[i] = ptx_var_new(b, ptx_zero(t->type));
    ptx_for(b, &first, ptx_add(b, start, ptx_convert(b, member, wide)), t->end, stretch);
    for (int i = 0; i < t->count; i++)
        t->running[i] = ptx_var_new(b, ptx_zero(t->type));
    ptx_for(b, &t->term, first, ptx_min(b, ptx_add(b, first, stretch), t->end), ptx_int(t->step));
    for (int i = 0; i < t->count; i++)
        t->sums[i] = ptx_get(b, t->running[i]);
}

void tally_end(ptx_builder *b, struct tally *t)
{
    for (int i = 0; i < t->count; i++)
        ptx_set(b, t->running[i], t->sums[i]);
    ptx_end_for(b);
    for (int i = 0; i < t->count; i++)
        ptx_set(b, t->totals[i], ptx_add(b, ptx_get(b, t->totals[i]), ptx_get(b, t->running[i])));
    ptx_end_for(b);
    for (int i = 0; i < t->count; i++)
        t->sums[i] = ptx_get(b, t->totals[i]);
}
