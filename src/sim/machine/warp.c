/* Steps one warp. Each lane has its own place in the code. The lanes that are furthest back run as
 * a group until they reach others, which reconverges structured control flow. Lanes that have to
 * wait step aside, and the turn lasts until no lane can go on. */
#include "lanes.h"

#include <stdio.h>

/* A turn allows this many backward jumps, so that a spinning lane cannot starve the others. */
enum { PATIENCE = 1 << 16, POLL_COST = PATIENCE / 16 };

void fault(const Warp *w, unsigned lane, CUresult code, const char *format, ...)
{
    char cause[480];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    const Launch *launch = w->cluster->launch;
    Dim3 block = w->block->id, thread = unflatten(w->index * WARP_SIZE + lane, launch->block);
    trap_raise(&w->cluster->trap, code,
               "kernel %.200s, line %u, block (%u,%u,%u), thread (%u,%u,%u): %s",
               launch->kernel->name, w->in->line, block.x, block.y, block.z, thread.x, thread.y,
               thread.z, cause);
}

static void leave_group(Warp *w, Mask lanes, uint32_t pc)
{
    EACH_LANE (lane)
        w->lane_pc[lane] ^= (w->lane_pc[lane] ^ pc) & (lanes & lane_bits[lane] ? UINT32_MAX : 0);
    w->active &= ~lanes;
}

void warp_jump(Warp *w, uint32_t target)
{
    bool yields = target < w->pc && --w->patience < 0;
    if (w->lanes == w->active && !yields) {
        w->pc = target;
        return;
    }
    leave_group(w, w->lanes, target);
    if (yields)
        w->stalled |= w->lanes;
}

void warp_stall(Warp *w, Mask lanes)
{
    w->cluster->executed -= lanes == w->active;
    w->stalled |= lanes;
    leave_group(w, lanes, w->pc - 1);
}

void warp_block(Warp *w)
{
    w->blocked |= w->lanes;
    leave_group(w, w->lanes, w->pc);
}

void warp_exit(Warp *w)
{
    w->live &= ~w->lanes;
    w->active &= ~w->lanes;
    w->block->live_warps -= !w->live;
    barriers_note_exit(w);
    if (w->block->live_warps)
        return;
    copies_note_block_exit(w);
    transfers_note_block_exit(w);
}

bool warp_gather(Warp *w, Mask members)
{
    if (!(members & w->live & ~w->lanes))
        return true;
    warp_stall(w, w->lanes);
    return false;
}

bool warp_gather_all(Warp *w)
{
    if (w->live != ALL_LANES)
        fault(w, first_lane(w->lanes), CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "the instruction needs a whole warp, but lane %u has exited or never ran",
              first_lane(~w->live));
    return warp_gather(w, ALL_LANES);
}

void warp_poll(Warp *w)
{
    w->patience = MAX(0, w->patience - POLL_COST);
    w->cluster->polls++;
}

/* Forms the next group, with any stalled lanes at its place. Returns where it will meet others. */
static uint32_t form_group(Warp *w, Mask ready)
{
    Mask free_lanes = w->live & ~w->blocked, here = 0;
    int32_t pc = INT32_MAX, meeting = INT32_MAX;
    EACH_LANE (lane) {
        int32_t at = (int32_t)w->lane_pc[lane] | (ready & lane_bits[lane] ? 0 : INT32_MAX);
        pc = MIN(pc, at);
    }
    EACH_LANE (lane) {
        int32_t at = (int32_t)w->lane_pc[lane] | (free_lanes & lane_bits[lane] ? 0 : INT32_MAX);
        here |= lane_bits[lane] & (at == pc ? ALL_LANES : 0);
        at |= at > pc ? 0 : INT32_MAX;
        meeting = MIN(meeting, at);
    }
    w->pc = (uint32_t)pc;
    w->active = here;
    w->stalled &= ~here;
    return (uint32_t)meeting;
}

static void run_group(Warp *w, uint32_t meeting)
{
    const Instruction *code = w->cluster->launch->kernel->code.items;
    const Mask group = w->active;
    while (w->active == group && w->pc < meeting) {
        const Instruction *in = w->in = &code[w->pc++];
        w->cluster->executed++;
        w->lanes = in->guard.kind ? group & read_predicate(w, &in->guard) : group;
        if (w->lanes)
            in->run(w, in);
    }
    leave_group(w, w->active, w->pc);
}

void warp_take_turn(Warp *w)
{
    w->stalled = 0;
    w->patience = PATIENCE;
    for (Mask ready; (ready = w->live & ~w->blocked & ~w->stalled);)
        run_group(w, form_group(w, ready));
}
