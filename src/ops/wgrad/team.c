#include "ops/wgrad/team.h"

#include "base/util.h"
#include "ops/plan/step.h"

enum { WARP = 32 };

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
