#include "ops/gemm/ring.h"

#include "ops/plan/step.h"

enum barrier { FULL, EMPTY };

static ptx_ptr barrier_of(ptx_builder *b, const struct ring *ring, enum barrier which, ptx_val slot)
{
    int offset = ring->barrier_offset + (which == EMPTY ? ring->slots * 8 : 0);
    return ptx_at(b, ptx_as(shared_bytes(b, offset), PTX_U64), slot);
}

void ring_init(ptx_builder *b, const struct ring *ring, int producer_threads, int consumers)
{
    for (int slot = 0; slot < ring->slots; slot++) {
        ptx_mbarrier_init(b, barrier_of(b, ring, FULL, ptx_int(slot)), producer_threads);
        ptx_mbarrier_init(b, barrier_of(b, ring, EMPTY, ptx_int(slot)), consumers);
    }
}

struct ring_cursor ring_start(ptx_builder *b, const struct ring *ring)
{
    return (struct ring_cursor){ring, ptx_var_new(b, ptx_u32(0)), ptx_var_new(b, ptx_u32(0))};
}

void ring_skip(ptx_builder *b, const struct ring_cursor *cursor)
{
    ptx_val index = ptx_get(b, cursor->slot), phase = ptx_get(b, cursor->phase);
    ptx_val last = ptx_eq(b, index, ptx_int(cursor->ring->slots - 1));
    ptx_set(b, cursor->slot, ptx_select(b, last, ptx_int(0), ptx_add(b, index, ptx_int(1))));
    if (!cursor->ring->kept)
        ptx_set(b, cursor->phase, ptx_xor(b, phase, ptx_convert(b, last, PTX_U32)));
}

/* The producer waits for the phase before the current one, which passes on its first round. */
static void take_slot(ptx_builder *b, const struct ring_cursor *cursor, enum barrier which,
                      struct ring_slot *slot)
{
    const struct ring *ring = cursor->ring;
    ptx_val index = ptx_get(b, cursor->slot), phase = ptx_get(b, cursor->phase);
    *slot = (struct ring_slot){
        .index = index,
        .bytes =
            ptx_at(b, shared_bytes(b, ring->offset), ptx_mul(b, index, ptx_int(ring->slot_bytes))),
        .full = barrier_of(b, ring, FULL, index),
    };
    ring_skip(b, cursor);
    ptx_mbarrier_wait(b, barrier_of(b, ring, which, index),
                      ptx_xor(b, phase, ptx_int(which == EMPTY)));
}

void ring_acquire(ptx_builder *b, const struct ring_cursor *cursor, struct ring_slot *slot)
{
    take_slot(b, cursor, EMPTY, slot);
}

void ring_await(ptx_builder *b, const struct ring_cursor *cursor, struct ring_slot *slot)
{
    take_slot(b, cursor, FULL, slot);
}

void ring_release(ptx_builder *b, const struct ring *ring, ptx_val index, ptx_val condition)
{
    ptx_if(b, ptx_and(b, condition, ptx_bool(!ring->kept)));
    ptx_mbarrier_arrive(b, barrier_of(b, ring, EMPTY, index));
    ptx_end_if(b);
}
