#include "ops/wgrad/sharing.h"

#include "base/util.h"

/* Fitted to timings of an sm_90 GPU. */
#define FIRST_TRIP_CLOCKS 810.0
#define SCATTERED         5.0 /* times the cost of writing a slab along its rows */
#define WITH_STORES       1.7 /* times the cost of reading a part */

struct sharing sharing_of(const struct conv_problem *p, struct partial_filters parts,
                          const struct choices *choices)
{
    enum { MANY_PARTS = 258 };
    const ptx_target *target = choices->target;
    struct reduction_line line = reduction_line(p, parts, MANY_PARTS, target);
    return (struct sharing){
        .target = target,
        .memory_us = memory_us(target, conv_bytes_touched(p)),
        .reduction_us = line.fixed_us,
        .part_us = WITH_STORES * line.part_us,
        .most_parts = max64(most_parts(p, choices->workspace_limit), 1),
        .scatters = view_is_contiguous(&parts.first, AXIS_C) != view_is_contiguous(&p->w, AXIS_C),
    };
}

static double shared_us(const struct sharing *sharing, const struct block_work *work, int64_t parts)
{
    int64_t per_sm = ceil_div(work->slabs * parts, sharing->target->sm_count);
    double waves = (double)ceil_div(per_sm, work->resident);
    double turns = (double)ceil_div(work->turns, parts);
    double looping = overlapped((double)per_sm * work->busy, waves * work->alone) * turns;
    double ends = (double)per_sm * work->ends * (parts == 1 && sharing->scatters ? SCATTERED : 1) +
                  waves * FIRST_TRIP_CLOCKS;
    return LAUNCH_US + overlapped(looping / CLOCKS_PER_US, sharing->memory_us) +
           ends / CLOCKS_PER_US +
           (parts > 1 ? sharing->reduction_us + (double)parts * sharing->part_us : 0);
}

/* Tries the counts that give every SM equally many blocks, and then ever fewer. */
struct shares share_out(const struct sharing *sharing, const struct block_work *work)
{
    int64_t sms = sharing->target->sm_count;
    int64_t least = max64(ceil_div(work->turns, work->most_turns), 1);
    int64_t most = min64(min64(sharing->most_parts, work->turns), INT32_MAX / work->slabs);
    int64_t wave = sms * work->resident, last = 0;
    struct shares best = {0};
    if (least > most)
        return best;
    for (int64_t blocks = round_up(least * work->slabs, wave) + wave; last != least;
         blocks = blocks > wave  ? blocks - wave
                  : blocks > sms ? blocks - sms
                                 : blocks / 2) {
        int64_t parts = max64(min64(blocks / work->slabs, most), least);
        if (parts == last)
            continue;
        last = parts;
        parts = even_part(work->turns, parts);
        double us = shared_us(sharing, work, parts);
        if (!best.parts || us < best.microseconds)
            best = (struct shares){(int32_t)parts, us};
    }
    return best;
}
