/* Asynchronous copies and the mbarriers that track them.
 *
 * A copy is checked when it is issued, and its shared destination is poisoned then. Its data moves
 * only when some thread's wait requires it. So reading too early and refilling too early both
 * show as wrong results. */
#ifndef SIM_ASYNC_H
#define SIM_ASYNC_H

#include "machine/lanes.h"

/* The part of a row that lies inside the tensor. The rest is filled on loads, dropped on stores. */
typedef struct {
    uint8_t *global;
    uint32_t skip, bytes;
} Span;

/* A bulk copy of rows between global and shared memory; or, with no rows, the arrival on an
 * mbarrier that follows some lanes' cp.async. */
struct Transfer {
    Warp *warp;
    Mask lanes;
    const Instruction *in;
    uint64_t after; /* a store's group, or the number of cp.async that precede an arrival */
    Place shared, barrier;
    uint32_t row_count, row_bytes, pitch;
    uint32_t swizzle; /* its width in bytes, or 0 */
    uint64_t fill;    /* 8 bytes of the pattern */
    bool rounds_to_tf32;
    uint8_t *staged; /* a store's source, once it has been read */
    Span rows[];
};

/* Where a byte of a swizzled tile lies. A `width` of 0 leaves it in place. */
static inline uint32_t swizzled(uint32_t address, uint32_t width)
{
    return width ? address ^ (address >> 7 & (width / CHUNK - 1)) << 4 : address;
}

/* bulk.c. A new transfer belongs to the queue; the caller describes it, then starts it. */
Transfer *transfer_new(Warp *w, unsigned lane, Transfers *queue, uint32_t row_count);
/* Takes the destination, mbarrier and multicast mask from the instruction's arguments. */
void transfer_start_load(Transfer *t, const Operand *barrier, const Operand *multicast,
                         uint16_t alignment);
void transfer_start_store(Transfer *t, uint16_t alignment);
/* Completes the oldest transfer that signals this mbarrier. Returns false if there is none. */
bool transfer_complete_next(Cluster *c, Place barrier);

/* cp_async.c. Completes these lanes' copies among the first `count` that the warp issued. */
void copies_complete(Warp *w, Mask lanes, uint64_t count);

/* mbarrier.c */
Place mbarrier_locate(const Warp *w, unsigned lane, uint64_t address, Space space);
/* Adds to the arrivals and bytes that the phase waits for, and ends it if both reach zero. */
void mbarrier_adjust(const Warp *w, unsigned lane, Place barrier, int64_t arrivals, int64_t bytes);

#endif
