/* Runs one cluster: poisons its storage, then gives every warp a turn, round after round in a
 * seeded order. A warp runs as far ahead as it can, and one warp or warpgroup lags as far
 * behind, which turns a missing barrier into a wrong result. A round in which nothing moves is a
 * deadlock. */
#include "lanes.h"
#include "special.h"

#include <stdio.h>
#include <stdlib.h>

enum { CACHE_LINE = 64, ROUNDS_PER_CLOCK_CHECK = 16, LONGEST_LAG = 32, TURNS_AS_LAGGARD = 8 };

static size_t chunk_count(const Cluster *c)
{
    return (c->shared_bytes + CHUNK - 1) / CHUNK;
}

static uint8_t *carve(uint8_t **next, size_t bytes)
{
    uint8_t *start = *next;
    *next += round_up(bytes, CACHE_LINE);
    return start;
}

static void lay_out_block(Cluster *c, unsigned rank, uint8_t **next)
{
    const Kernel *kernel = c->launch->kernel;
    Block *block = &c->blocks[rank];
    block->rank = rank;
    block->warps = c->warps + rank * c->warps_per_block;
    block->shared = carve(next, c->shared_bytes);
    block->stored_in = (uint32_t *)carve(next, chunk_count(c) * sizeof(uint32_t));
    block->last_stores = (LastStore *)carve(next, chunk_count(c) * sizeof(LastStore));
    for (unsigned i = 0; i < c->warps_per_block; i++) {
        block->warps[i] = (Warp){.index = i, .block = block, .cluster = c};
        block->warps[i].rows[REGISTER] = carve(next, kernel->file_bytes);
        block->warps[i].rows[CONSTANT] = kernel->pool;
    }
}

void cluster_create(Cluster *c)
{
    const Launch *launch = c->launch;
    c->block_count = (unsigned)volume(launch->cluster);
    c->warps_per_block = (unsigned)(volume(launch->block) + WARP_SIZE - 1) / WARP_SIZE;
    c->warp_count = c->block_count * c->warps_per_block;
    c->shared_bytes = launch->kernel->static_shared + launch->dynamic_shared;
    size_t per_block = round_up(c->shared_bytes, CACHE_LINE) +
                       round_up(chunk_count(c) * sizeof(uint32_t), CACHE_LINE) +
                       round_up(chunk_count(c) * sizeof(LastStore), CACHE_LINE) +
                       (size_t)c->warps_per_block * launch->kernel->file_bytes;
    size_t total = MAX(c->block_count * per_block, CACHE_LINE);
    c->blocks = trap_allocated(&c->trap, calloc(c->block_count, sizeof(Block)));
    c->warps = trap_allocated(&c->trap, calloc(c->warp_count, sizeof(Warp)));
    c->order = trap_allocated(&c->trap, calloc(c->warp_count, sizeof(Warp *)));
    c->storage = trap_allocated(&c->trap, aligned_alloc(CACHE_LINE, total));
    uint8_t *next = c->storage;
    for (unsigned rank = 0; rank < c->block_count; rank++)
        lay_out_block(c, rank, &next);
}

void cluster_destroy(Cluster *c)
{
    transfers_discard(c);
    for (unsigned i = 0; c->warps && i < c->warp_count; i++)
        free(c->warps[i].copies.items);
    for (unsigned i = 0; c->blocks && i < c->block_count; i++)
        for (size_t group = 0; group < COUNT_OF(c->blocks[i].warpgroups); group++)
            free(c->blocks[i].warpgroups[group].pending.items);
    free(c->blocks);
    free(c->warps);
    free(c->order);
    free(c->storage);
}

static void start_warp(Warp *w)
{
    const Launch *launch = w->cluster->launch;
    const Kernel *kernel = launch->kernel;
    w->live = (Mask)low_bits((unsigned)volume(launch->block) - w->index * WARP_SIZE);
    w->blocked = 0;
    w->copies.count = 0;
    memset(w->lane_pc, 0, sizeof w->lane_pc);
    memset(&w->sync, 0, sizeof w->sync);
    memset(w->rows[REGISTER], POISON, kernel->poisoned_bytes);
    for (size_t i = 0; i < kernel->presets.count; i++) {
        Preset preset = kernel->presets.items[i];
        special_fill(w, preset.special, (uint32_t *)(w->rows[REGISTER] + preset.row));
    }
}

static void start_block(Cluster *c, Block *block)
{
    Dim3 size = c->launch->cluster, inner = unflatten(block->rank, size);
    block->id =
        (Dim3){c->id.x * size.x + inner.x, c->id.y * size.y + inner.y, c->id.z * size.z + inner.z};
    block->live_warps = c->warps_per_block;
    block->is_early = c->launch->overlaps;
    block->epoch = 1;
    block->intervals = 0;
    memset(block->shared, POISON, c->shared_bytes);
    memset(block->stored_in, 0, chunk_count(c) * sizeof(uint32_t));
    memset(block->last_stores, 0, chunk_count(c) * sizeof(LastStore));
    EACH_BIT (id, block->barriers_used)
        block->barriers[id] = (Barrier){0};
    block->barriers_used = 0;
    for (size_t i = 0; i < COUNT_OF(block->warpgroups); i++)
        block->warpgroups[i].finished = block->warpgroups[i].pending.count = 0;
    for (unsigned i = 0; i < c->warps_per_block; i++)
        start_warp(&block->warps[i]);
}

/* SplitMix64. */
static uint64_t next_random(Cluster *c)
{
    uint64_t z = c->random += 0x9e3779b97f4a7c15u;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return z ^ z >> 31;
}

/* Puts the live warps in a random order, and returns how many they are. */
static unsigned shuffle_live_warps(Cluster *c)
{
    unsigned count = 0;
    for (unsigned i = 0; i < c->warp_count; i++) {
        if (!c->warps[i].live)
            continue;
        uint64_t slot = (next_random(c) >> 32) * (count + 1) >> 32;
        c->order[count++] = c->order[slot];
        c->order[slot] = &c->warps[i];
    }
    return count;
}

/* Points the warp at the instruction where its first live lane stopped, and returns that lane. */
static unsigned rewind_to_wait(Warp *w)
{
    unsigned lane = first_lane(w->live);
    w->in = &w->cluster->launch->kernel->code.items[w->lane_pc[lane] - (w->blocked >> lane & 1)];
    return lane;
}

/* Names the first waiting thread, and then each warp that waits at another line than the last. */
static _Noreturn void report_stuck(Cluster *c, const char *why)
{
    char text[400] = "";
    Warp *first = c->warps;
    while (!first->live)
        first++;
    uint32_t previous_line = 0;
    for (Warp *w = first; w < c->warps + c->warp_count; w++) {
        if (!w->live)
            continue;
        unsigned lane = rewind_to_wait(w);
        if (w->in->line == previous_line)
            continue;
        previous_line = w->in->line;
        size_t used = strlen(text);
        if (w != first)
            snprintf(text + used, sizeof text - used, "; warp %u of rank %u is at line %u",
                     w->index, w->block->rank, w->in->line);
        mbarrier_describe(w, lane, text, sizeof text);
    }
    fault(first, first_lane(first->live), CUDA_ERROR_LAUNCH_TIMEOUT, "%s%s", why, text);
}

static void watch_clock(Cluster *c, double *deadline)
{
    if (!*deadline)
        *deadline = seconds_now() + c->launch->timeout;
    else if (seconds_now() > *deadline)
        report_stuck(c, "timeout: the block is still running after PTXGEN_SIM_TIMEOUT seconds");
}

static void hold_back(Cluster *c, const Warp *w)
{
    c->laggard = w;
    c->lagging_warps = next_random(c) % 2 ? WARPGROUP : 1;
}

static bool lags(const Cluster *c, const Warp *w)
{
    return w->block == c->laggard->block &&
           w->index / c->lagging_warps == c->laggard->index / c->lagging_warps;
}

/* Those that lag move when no other can, and now and then in case the others spin on them. */
static void run_round(Cluster *c, unsigned live, unsigned round)
{
    uint64_t before = c->executed;
    for (unsigned i = 0; i < live; i++)
        if (!lags(c, c->order[i]))
            warp_take_turn(c->order[i]);
    if (c->executed != before && round % LONGEST_LAG)
        return;
    for (unsigned i = 0; i < live; i++)
        if (lags(c, c->order[i]))
            warp_take_turn(c->order[i]);
    if (next_random(c) % TURNS_AS_LAGGARD == 0)
        hold_back(c, c->order[0]);
}

void cluster_run(Cluster *c, uint64_t index)
{
    c->index = index;
    c->id = unflatten(index, clusters_in_grid(c->launch));
    c->random = c->launch->seed * 0x2545f4914f6cdd1du + index;
    for (unsigned rank = 0; rank < c->block_count; rank++)
        start_block(c, &c->blocks[rank]);
    hold_back(c, &c->warps[next_random(c) % c->warp_count]);
    double deadline = 0;
    for (unsigned live, round = 1; (live = shuffle_live_warps(c)); round++) {
        if (round % ROUNDS_PER_CLOCK_CHECK == 0)
            watch_clock(c, &deadline);
        uint64_t before = c->executed;
        run_round(c, live, round);
        if (c->executed == before)
            report_stuck(c, "deadlock: no thread can go on, and this one waits here");
        if (!grid_check_in(c))
            return;
    }
}
