/* A block's numbered barriers and the cluster's barrier. As on the GPU, a numbered barrier counts
 * whole warps, and a thread that has exited is not waited for. */
#include "form.h"
#include "machine/lanes.h"

static void count_if_complete(Barrier *barrier, const Warp *w)
{
    Mask *partial = &barrier->partial[w->index];
    if (*partial && !(w->live & ~*partial)) {
        *partial = 0;
        barrier->arrived += WARP_SIZE;
    }
}

static void release_if_complete(Barrier *barrier, const Warp *w)
{
    Block *block = w->block;
    if (barrier->arrived < (barrier->expected ? barrier->expected : WARP_SIZE * block->live_warps))
        return;
    barrier->arrived = 0;
    for (unsigned i = 0; i < w->cluster->warps_per_block; i++) {
        if (!barrier->partial[i]) {
            block->warps[i].blocked &= ~barrier->waiting[i];
            barrier->waiting[i] = 0;
        }
    }
}

void barriers_note_exit(Warp *w)
{
    EACH_BIT (id, w->block->barriers_used) {
        count_if_complete(&w->block->barriers[id], w);
        release_if_complete(&w->block->barriers[id], w);
    }
}

static Barrier *choose_barrier(Warp *w, const Instruction *in)
{
    unsigned lane = first_lane(w->lanes), threads = WARP_SIZE * w->cluster->warps_per_block;
    uint32_t id = word_of(w, arg(in, 0), lane),
             count = arg_length(in, 1) ? word_of(w, arg(in, 1), lane) : 0;
    if (id >= BARRIERS)
        fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "there is no barrier %u", id);
    if (arg_length(in, 1) && (!count || count % WARP_SIZE))
        fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "a barrier cannot count %u threads", count);
    Barrier *barrier = &w->block->barriers[id];
    uint32_t before = barrier->expected ? barrier->expected : threads;
    if (barrier->arrived && before != (count ? count : threads))
        fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "other warps wait at barrier %u with another count, %u", id, before);
    w->block->barriers_used |= 1u << id;
    barrier->expected = count;
    return barrier;
}

static void arrive(Warp *w, const Instruction *in, bool waits)
{
    Barrier *barrier = choose_barrier(w, in);
    races_note_sync(w);
    barrier->partial[w->index] |= w->lanes;
    if (waits) {
        barrier->waiting[w->index] |= w->lanes;
        warp_block(w);
    }
    count_if_complete(barrier, w);
    release_if_complete(barrier, w);
}

static void run_sync(Warp *w, const Instruction *in)
{
    arrive(w, in, true);
}

static void run_arrive(Warp *w, const Instruction *in)
{
    arrive(w, in, false);
}

static void run_cluster_arrive(Warp *w, const Instruction *in UNUSED)
{
    races_note_sync(w);
    w->sync.at_cluster_barrier |= w->lanes;
}

static void run_cluster_wait(Warp *w, const Instruction *in UNUSED)
{
    Cluster *c = w->cluster;
    Mask waiting = w->lanes & w->sync.at_cluster_barrier;
    if (!waiting)
        return;
    for (unsigned i = 0; i < c->warp_count; i++) {
        if (c->warps[i].live & ~c->warps[i].sync.at_cluster_barrier) {
            warp_stall(w, waiting);
            return;
        }
    }
    for (unsigned i = 0; i < c->warp_count; i++)
        c->warps[i].sync.at_cluster_barrier = 0;
}

const Form barrier_forms[] = {
    {"bar|barrier cta? sync aligned?", "r r?", run_sync},
    {"bar|barrier cta? arrive aligned?", "r r", run_arrive},
    {"barrier.cluster.arrive aligned?", "", run_cluster_arrive},
    {"barrier.cluster.arrive release|relaxed aligned?", "", run_cluster_arrive, 90, 80},
    {"barrier.cluster.wait aligned?", "", run_cluster_wait},
    {"barrier.cluster.wait acquire aligned?", "", run_cluster_wait, 90, 80},
    {0},
};
