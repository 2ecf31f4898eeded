/* mbarriers. The state lives in the barrier's own 8 bytes, with a tag, so one that was never
 * initialised or has been overwritten is noticed. try_wait suspends its lanes until the phase ends,
 * as the hardware may, which lets the scheduler tell a deadlock from a long wait. */
#include "async.h"
#include "form.h"

#include <stdio.h>

enum { MBARRIER_BYTES = 8, MAX_COUNT = (1 << 20) - 1, VALID = 1 };

__extension__ typedef struct {
    uint64_t phase : 1, expected : 20, pending : 20;
    int64_t bytes : 21;
    uint64_t tag : 2;
} State;

_Static_assert(sizeof(State) == MBARRIER_BYTES, "an mbarrier has 8 bytes");

Place mbarrier_locate(const Warp *w, unsigned lane, uint64_t address, Space space)
{
    return locate_shared(w, lane, address, (Access){MBARRIER_BYTES, MBARRIER_BYTES, space});
}

static Place barrier_at(const Warp *w, unsigned lane, int index)
{
    return mbarrier_locate(w, lane, address_of(w, arg(w->in, index), lane), w->in->mod[MOD_SPACE]);
}

static State *state_of(const Warp *w, unsigned lane, Place barrier)
{
    State *state = (State *)place_bytes(barrier);
    if (state->tag != VALID)
        fault(w, lane, CUDA_ERROR_LAUNCH_FAILED,
              "the mbarrier at offset %u of rank %u is not initialised",
              barrier.address - SHARED_BASE, barrier.block->rank);
    return state;
}

void mbarrier_adjust(const Warp *w, unsigned lane, Place barrier, int64_t arrivals, int64_t bytes)
{
    State *state = state_of(w, lane, barrier);
    arrivals += state->pending;
    bytes += state->bytes;
    if (arrivals < 0 || arrivals > MAX_COUNT)
        fault(w, lane, CUDA_ERROR_LAUNCH_FAILED,
              "the mbarrier gets more arrivals than the %u of a phase", (unsigned)state->expected);
    if (bytes < -MAX_COUNT || bytes > MAX_COUNT)
        fault(w, lane, CUDA_ERROR_LAUNCH_FAILED, "the mbarrier's byte count reaches 2^20");
    bool ends = !arrivals && !bytes;
    state->phase ^= ends;
    state->pending = ends ? state->expected : (uint64_t)arrivals;
    state->bytes = bytes;
}

static void run_init(Warp *w, const Instruction *in)
{
    EACH_BIT (lane, w->lanes) {
        uint32_t count = word_of(w, arg(in, 1), lane);
        if (count < 1 || count > MAX_COUNT)
            fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "an mbarrier cannot count %u arrivals",
                  count);
        *(State *)place_bytes(barrier_at(w, lane, 0)) =
            (State){.expected = count, .pending = count, .tag = VALID};
    }
}

static void run_inval(Warp *w, const Instruction *in UNUSED)
{
    EACH_BIT (lane, w->lanes)
        memset(place_bytes(barrier_at(w, lane, 0)), POISON, MBARRIER_BYTES);
}

/* The token that an arrival returns is the phase's parity. */
static void arrive(Warp *w, const Instruction *in, bool expects_bytes)
{
    Values tokens = {0};
    races_note_sync(w);
    EACH_BIT (lane, w->lanes) {
        Place barrier = barrier_at(w, lane, 1);
        int64_t amount = arg_length(in, 2) ? word_of(w, arg(in, 2), lane) : 1;
        tokens[lane] = state_of(w, lane, barrier)->phase;
        mbarrier_adjust(w, lane, barrier, expects_bytes ? -1 : -amount, expects_bytes ? amount : 0);
    }
    write_values(w, arg(in, 0), tokens);
}

static void run_arrive(Warp *w, const Instruction *in)
{
    arrive(w, in, false);
}

static void run_arrive_expect(Warp *w, const Instruction *in)
{
    arrive(w, in, true);
}

static void run_expect(Warp *w, const Instruction *in)
{
    EACH_BIT (lane, w->lanes)
        mbarrier_adjust(w, lane, barrier_at(w, lane, 0), 0, word_of(w, arg(in, 1), lane));
}

/* Completes only as many transfers as it takes to end the phase. */
static bool phase_has_ended(Warp *w, unsigned lane, unsigned parity)
{
    Place barrier = barrier_at(w, lane, 1);
    while (state_of(w, lane, barrier)->phase == parity)
        if (!transfer_complete_next(w->cluster, barrier))
            return false;
    return true;
}

/* Lanes nearly always ask the same question, so each reuses its neighbour's answer if it can. */
static Mask lanes_past_phase(Warp *w, const Instruction *in)
{
    Mask past = 0;
    uint64_t asked = 0;
    bool answer = false;
    EACH_BIT (lane, w->lanes) {
        unsigned parity = value_of(w, arg(in, 2), lane) & 1;
        uint64_t question = address_of(w, arg(in, 1), lane) << 1 | parity;
        if (lane == first_lane(w->lanes) || question != asked)
            answer = phase_has_ended(w, lane, parity);
        asked = question;
        past |= (Mask)answer << lane;
    }
    return past;
}

static void run_test_wait(Warp *w, const Instruction *in)
{
    write_predicate(w, arg(in, 0), lanes_past_phase(w, in));
    warp_poll(w);
}

static void run_try_wait(Warp *w, const Instruction *in)
{
    Mask waiting = w->lanes & ~lanes_past_phase(w, in);
    w->lanes &= ~waiting;
    write_predicate(w, arg(in, 0), ALL_LANES);
    if (waiting)
        warp_stall(w, waiting);
}

void mbarrier_describe(const Warp *w, unsigned lane, char *text, size_t size)
{
    if (w->in->run != run_try_wait || !(w->stalled & LANE_BIT(lane)))
        return;
    Place barrier = barrier_at(w, lane, 1);
    const State *state = state_of(w, lane, barrier);
    size_t used = strlen(text);
    snprintf(text + used, size - used,
             " (the mbarrier at offset %u lacks %u arrivals and %d bytes)",
             barrier.address - SHARED_BASE, (unsigned)state->pending, (int)state->bytes);
}

#define OWN     " " OWN_SHARED "? b64"
#define ANY     " cta|cluster? " OWN_SHARED "|shared::cluster? b64"
#define ACQUIRE " acquire|relaxed? cta|cluster?" OWN

const Form mbarrier_forms[] = {
    {"mbarrier.init" OWN, "m r", run_init, 80, 70},
    {"mbarrier.inval" OWN, "m", run_inval, 80, 70},
    {"mbarrier.arrive" OWN, "Q m r?", run_arrive, 80, 70},
    {"mbarrier.arrive release|relaxed?" ANY, "Q m r?", run_arrive, 80, 80},
    {"mbarrier.arrive.expect_tx release|relaxed?" ANY, "Q m r", run_arrive_expect, 90, 80},
    {"mbarrier.expect_tx relaxed?" ANY, "m r", run_expect, 90, 80},
    {"mbarrier.test_wait" ACQUIRE, "P m q", run_test_wait, 80, 70},
    {"mbarrier.test_wait.parity" ACQUIRE, "P m r", run_test_wait, 80, 71},
    {"mbarrier.try_wait" ACQUIRE, "P m q r?", run_try_wait, 90, 78},
    {"mbarrier.try_wait.parity" ACQUIRE, "P m r r?", run_try_wait, 90, 78},
    {0},
};
