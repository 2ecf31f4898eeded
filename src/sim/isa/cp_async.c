/* cp.async: small copies from global to shared memory. Groups and waits belong to single threads,
 * so a wait completes the copies of its own lanes and of no others. */
#include "async.h"
#include "form.h"

struct Copy {
    Mask lanes; /* those whose part is still pending */
    unsigned size;
    uint64_t serial;
    const Instruction *in;
    uint32_t group[WARP_SIZE];
    uint8_t *to[WARP_SIZE];
    const uint8_t *from[WARP_SIZE];
    uint8_t source_bytes[WARP_SIZE];
};

/* A source of 0 bytes is not read, so its address may be anything. */
static void locate_source(Warp *w, const Instruction *in, Copy *copy, unsigned lane)
{
    uint32_t bytes = arg_length(in, 3) ? word_of(w, arg(in, 3), lane) : copy->size;
    if (bytes > copy->size)
        fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "a copy of %u bytes cannot read %u",
              copy->size, bytes);
    copy->source_bytes[lane] = (uint8_t)bytes;
    if (bytes)
        copy->from[lane] = locate(w, lane, address_of(w, arg(in, 1), lane),
                                  (Access){bytes, (uint16_t)copy->size, GLOBAL});
}

static void run_copy(Warp *w, const Instruction *in)
{
    Copy *copy = PUSH(&w->cluster->trap, w->copies);
    copy->lanes = w->lanes;
    copy->in = in;
    copy->size = (unsigned)arg(in, 2)->value;
    copy->serial = w->sync.copies_issued++;
    memcpy(copy->group, w->sync.copy_groups, sizeof copy->group);
    locate_lanes(w, w->lanes, arg(in, 0), (Access){copy->size, (uint16_t)copy->size, SHARED},
                 copy->to);
    EACH_BIT (lane, w->lanes) {
        locate_source(w, in, copy, lane);
        memset(copy->to[lane], POISON, copy->size);
    }
}

static void complete(Warp *w, Copy *copy, Mask lanes)
{
    Block *block = w->block;
    EACH_BIT (lane, copy->lanes & lanes) {
        unsigned bytes = copy->source_bytes[lane];
        if (bytes < copy->size)
            memset(copy->to[lane], 0, copy->size);
        if (bytes)
            memcpy(copy->to[lane], copy->from[lane], bytes);
        block->stored_in[(copy->to[lane] - block->shared) / CHUNK] = block->epoch;
    }
    copy->lanes &= ~lanes;
}

static void forget_completed(Warp *w)
{
    size_t done = 0;
    while (done < w->copies.count && !w->copies.items[done].lanes)
        done++;
    REMOVE(w->copies, 0, done);
}

void copies_complete(Warp *w, Mask lanes, uint64_t count)
{
    for (size_t i = 0; i < w->copies.count && w->copies.items[i].serial < count; i++)
        complete(w, &w->copies.items[i], lanes);
    forget_completed(w);
}

static void check_untouched(Warp *w, const Copy *copy)
{
    EACH_BIT (lane, copy->lanes) {
        for (unsigned i = 0; i < copy->size; i++) {
            if (copy->to[lane][i] == POISON)
                continue;
            w->in = copy->in;
            fault(w, lane, CUDA_ERROR_LAUNCH_FAILED,
                  "nothing waited for this copy, which may land on what was written there later");
        }
    }
}

/* A copy that no thread waits for is harmless only if its destination is left alone. */
void copies_note_block_exit(Warp *last)
{
    Warp *warps = last->block->warps;
    for (Warp *w = warps; w < warps + last->cluster->warps_per_block; w++)
        for (size_t i = 0; i < w->copies.count; i++)
            check_untouched(w, &w->copies.items[i]);
}

static void run_commit(Warp *w, const Instruction *in UNUSED)
{
    EACH_BIT (lane, w->lanes)
        w->sync.copy_groups[lane]++;
}

static void run_wait_group(Warp *w, const Instruction *in)
{
    uint32_t may_remain = (uint32_t)arg(in, 0)->value;
    for (size_t i = 0; i < w->copies.count; i++) {
        Copy *copy = &w->copies.items[i];
        Mask due = 0;
        EACH_LANE (lane)
            due |= lane_bits[lane] &
                   (w->sync.copy_groups[lane] - copy->group[lane] > may_remain ? ALL_LANES : 0);
        complete(w, copy, due & w->lanes);
    }
    forget_completed(w);
}

static void run_wait_all(Warp *w, const Instruction *in)
{
    run_commit(w, in);
    copies_complete(w, w->lanes, UINT64_MAX);
}

/* Neighbouring lanes that name the same mbarrier share one transfer. */
static void arrive_later(Warp *w, const Instruction *in, int extra_arrivals)
{
    Transfer *t = NULL;
    EACH_BIT (lane, w->lanes) {
        Place barrier =
            mbarrier_locate(w, lane, address_of(w, arg(in, 0), lane), in->mod[MOD_SPACE]);
        mbarrier_adjust(w, lane, barrier, extra_arrivals, 0);
        if (!t || t->barrier.address != barrier.address)
            t = transfer_new(w, lane, &w->cluster->loads, 0);
        t->lanes |= LANE_BIT(lane);
        t->barrier = barrier;
        t->after = w->sync.copies_issued;
    }
}

static void run_arrive(Warp *w, const Instruction *in)
{
    arrive_later(w, in, 1);
}

static void run_arrive_noinc(Warp *w, const Instruction *in)
{
    arrive_later(w, in, 0);
}

static const char *check_any_size(const Instruction *in)
{
    int64_t size = arg(in, 2)->value;
    return size == 4 || size == 8 || size == 16 ? NULL : "the size must be 4, 8 or 16";
}

static const char *check_full_size(const Instruction *in)
{
    return arg(in, 2)->value == 16 ? NULL : "the size must be 16";
}

#define ROUTE " shared.global|shared::cta.global L2::64B|L2::128B|L2::256B?"

const Form cp_async_forms[] = {
    {"cp.async.ca" ROUTE, "m m i r?", run_copy, 80, 70, check_any_size},
    {"cp.async.cg" ROUTE, "m m i r?", run_copy, 80, 70, check_full_size},
    {"cp.async.commit_group", "", run_commit, 80, 70},
    {"cp.async.wait_group", "i", run_wait_group, 80, 70},
    {"cp.async.wait_all", "", run_wait_all, 80, 70},
    {"cp.async.mbarrier.arrive " OWN_SHARED "? b64", "m", run_arrive, 80, 70},
    {"cp.async.mbarrier.arrive.noinc " OWN_SHARED "? b64", "m", run_arrive_noinc, 80, 70},
    {0},
};
