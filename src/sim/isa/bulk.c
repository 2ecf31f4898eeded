/* The life of bulk transfers, plain or from a tensor map, and the plain instructions themselves.
 *
 * A load completes when a thread waits on its mbarrier. A store reads its source at the wait that
 * frees it, and reaches global memory at the full wait or when its block exits. */
#include "async.h"
#include "form.h"
#include "formats.h"

#include <stdlib.h>

enum { WIDEST_SWIZZLE = 128 };

static size_t transfer_size(uint32_t row_count)
{
    return sizeof(Transfer) + row_count * sizeof(Span);
}

Transfer *transfer_new(Warp *w, unsigned lane, Transfers *queue, uint32_t row_count)
{
    Trap *trap = &w->cluster->trap;
    Transfer **slot = PUSH(trap, *queue);
    *slot = trap_allocated(trap, malloc(transfer_size(row_count)));
    **slot = (Transfer){.warp = w, .lanes = LANE_BIT(lane), .in = w->in, .row_count = row_count};
    return *slot;
}

static void drop(Transfers *queue, size_t index)
{
    if (queue->items[index])
        free(queue->items[index]->staged);
    free(queue->items[index]);
    REMOVE(*queue, index, 1);
}

void transfers_discard(Cluster *c)
{
    while (c->loads.count)
        drop(&c->loads, c->loads.count - 1);
    while (c->stores.count)
        drop(&c->stores, c->stores.count - 1);
    free(c->loads.items);
    free(c->stores.items);
}

static uint64_t extent_of(const Transfer *t)
{
    return (uint64_t)t->row_count * t->pitch;
}

static void aim_load(Transfer *t, uint64_t to, uint64_t barrier, uint16_t alignment)
{
    unsigned lane = first_lane(t->lanes);
    Access access = {extent_of(t), alignment, SHARED_CLUSTER};
    Place destination = locate_shared(t->warp, lane, to, access);
    memset(place_bytes(destination), POISON, access.size);
    t->shared = destination;
    t->barrier = mbarrier_locate(t->warp, lane, barrier, SHARED_CLUSTER);
    if (t->barrier.block != t->shared.block)
        fault(t->warp, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
              "the mbarrier is not in the destination's block");
}

void transfer_start_load(Transfer *t, const Operand *barrier, const Operand *multicast,
                         uint16_t alignment)
{
    Warp *w = t->warp;
    unsigned lane = first_lane(t->lanes);
    uint64_t to = address_of(w, arg(t->in, 0), lane), signal = address_of(w, barrier, lane);
    if (!t->in->mod[MOD_MULTICAST]) {
        aim_load(t, to, signal, alignment);
        return;
    }
    uint32_t ranks = (uint16_t)word_of(w, multicast, lane);
    if (!ranks)
        fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the multicast mask is empty");
    EACH_BIT (rank, ranks) {
        if (rank != first_lane(ranks))
            t = memcpy(transfer_new(w, lane, &w->cluster->loads, t->row_count), t,
                       transfer_size(t->row_count));
        aim_load(t, remote_address(w, lane, to, rank), remote_address(w, lane, signal, rank),
                 alignment);
    }
}

void transfer_start_store(Transfer *t, uint16_t alignment)
{
    Warp *w = t->warp;
    unsigned lane = first_lane(t->lanes);
    t->shared = locate_shared(w, lane, address_of(w, arg(t->in, 1), lane),
                              (Access){extent_of(t), alignment, SHARED});
    t->after = w->sync.store_groups[lane];
    check_fenced(w, lane, t->shared, extent_of(t), w->block->epoch);
}

static void fetch_row(const Transfer *t, Span span, uint8_t *to)
{
    for (uint32_t i = 0; span.bytes < t->row_bytes && i < t->row_bytes; i += sizeof t->fill)
        memcpy(to + i, &t->fill, sizeof t->fill);
    if (span.bytes)
        memmove(to + span.skip, span.global, span.bytes);
    uint32_t *words = (uint32_t *)(to + span.skip);
    for (uint32_t i = 0; t->rounds_to_tf32 && i < span.bytes / sizeof *words; i++)
        words[i] = (uint32_t)encode_real(float_from_bits(words[i]), TF32, NEAREST_EVEN);
}

static void load_rows(const Transfer *t)
{
    uint8_t *tile = place_bytes(t->shared);
    _Alignas(CHUNK) uint8_t line[WIDEST_SWIZZLE];
    for (uint32_t i = 0; i < t->row_count; i++) {
        fetch_row(t, t->rows[i], t->swizzle ? line : tile + i * t->pitch);
        for (uint32_t at = 0; t->swizzle && at < t->row_bytes; at += CHUNK)
            memcpy(tile + swizzled(i * t->pitch + at, t->swizzle), line + at, CHUNK);
    }
    note_store(t->shared, extent_of(t), 0);
}

/* While it signals, the issuing warp points at the transfer, so that a fault names that line. */
static void complete_load(const Transfer *t)
{
    Warp *w = t->warp;
    const Instruction *current = w->in;
    w->in = t->in;
    if (t->row_count)
        load_rows(t);
    else
        copies_complete(w, t->lanes, t->after);
    mbarrier_adjust(w, first_lane(t->lanes), t->barrier,
                    t->row_count ? 0 : -__builtin_popcount(t->lanes),
                    -(int64_t)t->row_count * t->row_bytes);
    w->in = current;
}

bool transfer_complete_next(Cluster *c, Place barrier)
{
    for (size_t i = 0; i < c->loads.count; i++) {
        const Transfer *t = c->loads.items[i];
        if (t->barrier.block == barrier.block && t->barrier.address == barrier.address) {
            complete_load(t);
            drop(&c->loads, i);
            return true;
        }
    }
    return false;
}

static void read_source(Transfer *t)
{
    if (t->staged)
        return;
    const uint8_t *tile = place_bytes(t->shared);
    t->staged = trap_allocated(&t->warp->cluster->trap, malloc(extent_of(t)));
    for (uint32_t at = 0; at < extent_of(t); at += CHUNK)
        memcpy(t->staged + at, tile + swizzled(at, t->swizzle), CHUNK);
}

static void store_rows(const Transfer *t)
{
    for (uint32_t i = 0; i < t->row_count; i++)
        if (t->rows[i].bytes)
            memcpy(t->rows[i].global, t->staged + i * t->pitch + t->rows[i].skip, t->rows[i].bytes);
}

static _Noreturn void report_abandoned(const Transfer *t)
{
    t->warp->in = t->in;
    fault(t->warp, first_lane(t->lanes), CUDA_ERROR_LAUNCH_FAILED,
          "the block of rank %u exits while this copy still uses its shared memory: nothing waited "
          "for it",
          t->shared.block->rank);
}

void transfers_note_block_exit(Warp *last)
{
    Cluster *c = last->cluster;
    for (size_t i = c->loads.count; i--;) {
        if (c->loads.items[i]->barrier.block != last->block)
            continue;
        if (c->loads.items[i]->row_count)
            report_abandoned(c->loads.items[i]);
        drop(&c->loads, i);
    }
    for (size_t i = c->stores.count; i--;) {
        if (c->stores.items[i]->shared.block != last->block)
            continue;
        if (!c->stores.items[i]->staged)
            report_abandoned(c->stores.items[i]);
        store_rows(c->stores.items[i]);
        drop(&c->stores, i);
    }
}

static void wait_for_stores(Warp *w, const Instruction *in, bool until_written)
{
    Transfers *stores = &w->cluster->stores;
    for (size_t i = 0; i < stores->count; i++) {
        Transfer *t = stores->items[i];
        if (t->warp != w || !(t->lanes & w->lanes) ||
            w->sync.store_groups[first_lane(t->lanes)] - t->after <= (uint64_t)arg(in, 0)->value)
            continue;
        read_source(t);
        if (until_written) {
            store_rows(t);
            drop(stores, i--);
        }
    }
}

static void run_wait(Warp *w, const Instruction *in)
{
    wait_for_stores(w, in, true);
}

static void run_wait_read(Warp *w, const Instruction *in)
{
    wait_for_stores(w, in, false);
}

static void run_commit(Warp *w, const Instruction *in UNUSED)
{
    EACH_BIT (lane, w->lanes)
        w->sync.store_groups[lane]++;
}

/* A plain copy is one row. `far` is the end of it that is not described as a tile. */
static Transfer *plain_transfer(Warp *w, unsigned lane, Transfers *queue, const Operand *far,
                                Space space)
{
    uint32_t size = word_of(w, arg(w->in, 2), lane);
    if (!size || size % CHUNK)
        fault(w, lane, CUDA_ERROR_MISALIGNED_ADDRESS,
              "misaligned: the size %u is not a positive multiple of 16", size);
    Transfer *t = transfer_new(w, lane, queue, 1);
    t->row_bytes = t->pitch = size;
    t->rows[0] =
        (Span){locate(w, lane, address_of(w, far, lane), (Access){size, CHUNK, space}), 0, size};
    return t;
}

static void load_from(Warp *w, const Instruction *in, Space space)
{
    EACH_BIT (lane, w->lanes)
        transfer_start_load(plain_transfer(w, lane, &w->cluster->loads, arg(in, 1), space),
                            arg(in, 3), arg(in, 4), CHUNK);
}

static void run_load(Warp *w, const Instruction *in)
{
    load_from(w, in, GLOBAL);
}

static void run_send(Warp *w, const Instruction *in)
{
    EACH_BIT (lane, w->lanes) {
        Access source = {word_of(w, arg(in, 2), lane), CHUNK, SHARED};
        check_fenced(w, lane, locate_shared(w, lane, address_of(w, arg(in, 1), lane), source),
                     source.size, w->block->epoch);
    }
    load_from(w, in, SHARED);
}

static void run_store(Warp *w, const Instruction *in)
{
    EACH_BIT (lane, w->lanes)
        transfer_start_store(plain_transfer(w, lane, &w->cluster->stores, arg(in, 0), GLOBAL),
                             CHUNK);
}

#define SIGNALS " mbarrier::complete_tx::bytes"

const Form bulk_forms[] = {
    {"cp.async.bulk shared::cluster.global" SIGNALS " multicast::cluster? L2::cache_hint?",
     "m m r m hM qC", run_load, 90, 80},
    {"cp.async.bulk shared::cta.global" SIGNALS " L2::cache_hint?", "m m r m qC", run_load, 90, 86},
    {"cp.async.bulk shared::cluster.shared::cta" SIGNALS, "m m r m", run_send, 90, 80},
    {"cp.async.bulk global.shared::cta bulk_group L2::cache_hint?", "m m r qC", run_store, 90, 80},
    {"cp.async.bulk.commit_group", "", run_commit, 90, 80},
    {"cp.async.bulk.wait_group", "i", run_wait, 90, 80},
    {"cp.async.bulk.wait_group.read", "i", run_wait_read, 90, 80},
    {0},
};
