/* A ring of shared-memory slots between a producer and some consumer warpgroups.
 *
 * Each slot has two barriers: `full` ends a phase when its bytes have landed, and `empty` when
 * every consumer has let go of it. Each side walks the ring with a cursor of its own.
 */
#ifndef PTXGEN_OPS_GEMM_RING_H
#define PTXGEN_OPS_GEMM_RING_H

#include <ptxgen/tensor_core.h>

enum { RING_BARRIER_BYTES = 16 }; /* for each slot */

/* Part of a spec. Offsets are bytes into dynamic shared memory. */
struct ring {
    int32_t slots, slot_bytes, offset, barrier_offset;
    int32_t kept; /* the slots are filled once, and then read round after round */
};

struct ring_cursor {
    const struct ring *ring;
    ptx_var slot, phase;
};

struct ring_slot {
    ptx_val index;
    ptx_ptr bytes, full;
};

/* Called by one thread, before ptx_mbarrier_init_fence and a barrier. */
void ring_init(ptx_builder *b, const struct ring *ring, int producer_threads, int consumers);

struct ring_cursor ring_start(ptx_builder *b, const struct ring *ring);

/* A producer waits for the next slot to be free. Each of its threads then arrives at `full`. */
void ring_acquire(ptx_builder *b, const struct ring_cursor *cursor, struct ring_slot *slot);

/* Steps over a slot that other producer threads fill. Such teams must not outnumber the slots. */
void ring_skip(ptx_builder *b, const struct ring_cursor *cursor);

/* A consumer waits for the next slot to be filled. */
void ring_await(ptx_builder *b, const struct ring_cursor *cursor, struct ring_slot *slot);

/* One thread of each consumer, where `condition` holds, gives a slot back. */
void ring_release(ptx_builder *b, const struct ring *ring, ptx_val index, ptx_val condition);

#endif
