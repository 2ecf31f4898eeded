/* Finds lanes that pass data through shared memory with no barrier between them. The simulator
 * runs a warp's lanes in step, so unlike a race between warps this one gives no wrong result.
 *
 * A warp's interval runs from a store to its next barrier, fence or ordered access. Each CHUNK
 * remembers only its last store, which is enough, as a missing barrier exposes many. */
#include "machine.h"

static uint16_t bytes_in_chunk(size_t offset, unsigned size)
{
    return (uint16_t)(((1u << size) - 1) << offset % CHUNK);
}

void races_note_store(Warp *w, Mask lanes, uint8_t *const places[], unsigned size)
{
    Block *block = w->block;
    if (!w->sync.interval)
        w->sync.interval = ++block->intervals;
    EACH_BIT (lane, lanes) {
        size_t offset = (uintptr_t)places[lane] - (uintptr_t)block->shared;
        if (offset >= w->cluster->shared_bytes)
            continue;
        LastStore *last = &block->last_stores[offset / CHUNK];
        LastStore store = {w->sync.interval, LANE_BIT(lane), bytes_in_chunk(offset, size)};
        if (last->interval == store.interval && last->bytes & store.bytes)
            store.lanes |= last->lanes;
        *last = store;
    }
}

void races_check_load(const Warp *w, Mask lanes, uint8_t *const places[], unsigned size)
{
    if (!w->sync.interval)
        return;
    EACH_BIT (lane, lanes) {
        size_t offset = (uintptr_t)places[lane] - (uintptr_t)w->block->shared;
        if (offset >= w->cluster->shared_bytes)
            continue;
        const LastStore *last = &w->block->last_stores[offset / CHUNK];
        if (last->interval == w->sync.interval && !(last->lanes & LANE_BIT(lane)) &&
            last->bytes & bytes_in_chunk(offset, size))
            fault(w, lane, CUDA_ERROR_LAUNCH_FAILED,
                  "shared memory at offset %zu was written by lane %u of this warp, and is read "
                  "here with no barrier in between",
                  offset, first_lane(last->lanes));
    }
}
