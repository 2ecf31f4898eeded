/* The estimate counts, pass by pass, what a block asks of its SM: instruction issue, the data path
 * that shared memory and L1 have in common, and the path from L2. Resident blocks share those, and
 * fill the time that one of them waits for memory or at a barrier. */
#include "ops/fft/cost.h"

#include "base/util.h"

#include <stdlib.h>

enum { MOST_CHANNELS = 32, MOST_RESIDENT = 16 };

#define L2_BYTES_PER_CLOCK 64.0
#define LOAD_LATENCY       1200.0
#define PASS_LATENCY       100.0
#define BLOCK_LATENCY      1200.0
#define UNPRUNED           0.9 /* the share of the counted instructions that a kernel keeps */
#define IDLE_WARP          0.3 /* what one costs while it waits for a ragged pass to end */
#define PARTIAL_SECTOR     3.0 /* what one costs, in whole sectors */

static const int thread_counts[] = {32, 64, 96, 128, 160, 192, 256, 320, 384, 512, 640, 768};

static bool is_round_trip(const struct tile_job *job)
{
    return job->uses == (READS_INPUT | WRITES_OUTPUT);
}

/* The points of a butterfly, over half as much again for twiddles and loads in flight, and the
 * rest. */
static int registers(const struct conv_problem *p, const struct transform *t,
                     const struct tile_job *job)
{
    enum { OTHERS = 24, FOR_ADDRESSES = 16, FOR_PIECES = 40 };
    int64_t widest = MAX_RADIX / 4;
    for (int pass = 0; pass < t->passes; pass++)
        widest = max64(widest, t->radix[pass]);
    int words = (int)widest * point_bytes(t) / 4;
    if (!is_round_trip(job))
        return words * 3 / 2 + OTHERS + FOR_ADDRESSES / 2;
    bool strided = p->window.stride[AXIS_H] > 1 || p->window.stride[AXIS_W] > 1;
    return words * 7 / 4 + OTHERS + (t->channels > 1 || strided ? FOR_ADDRESSES : 0) +
           (job->trips > 1 ? FOR_PIECES : 0);
}

/* Instructions, as counted in the generated butterflies. */
static double arithmetic_per_point(const struct transform *t, int pass)
{
    enum { TWIDDLE = 7, SERIES = 20 };
    const double halving = 2.4, odd_stage = 3, odd_term = 0.6;
    int radix = t->radix[pass], odd = radix / (int)lowest_bit(radix);
    double butterfly =
        halving * floor_log2((uint64_t)(radix / odd)) + (odd > 1 ? odd_stage + odd_term * odd : 0);
    return butterfly + (pass_has_twiddles(t, pass) ? TWIDDLE + (double)SERIES / radix : 0);
}

/* For one point of each thread of a warp. */
struct demand {
    double instructions, data_path, l2;
};

/* An access to global memory in runs of `run` bytes, which start anywhere unless `aligned`. */
static void add_access(struct demand *d, int bytes, int64_t run, bool aligned)
{
    double length = (double)min64(run, WARP * bytes), runs = WARP * bytes / length;
    double moved = length < SECTOR_BYTES ? PARTIAL_SECTOR * SECTOR_BYTES
                                         : length + (aligned ? 0 : SECTOR_BYTES / 2);
    d->data_path += runs * (length < LINE_BYTES ? 1 : length / LINE_BYTES + !aligned);
    d->l2 += runs * moved / L2_BYTES_PER_CLOCK;
}

static struct demand pass_demand(const struct transform *t, const struct tile_job *job, int pass,
                                 int sm)
{
    enum { INDEXING = 24, TENSOR_ACCESS = 5, SPECTRUM_ACCESS = 5 };
    int size = ptx_type_size(t->type), ways = is_round_trip(job) ? 2 : 1;
    int exchanges = ways * ((pass > 0) + (pass < t->passes - 1));
    struct demand d = {
        .instructions = exchanges + ways * (arithmetic_per_point(t, pass) * WARP * SCHEDULERS /
                                                fma_rate(sm, t->type) +
                                            (double)INDEXING / t->radix[pass]),
        .data_path = (double)exchanges * WARP * point_bytes(t) / LINE_BYTES,
    };
    int64_t row = min64(pass_stride(t, 0), transform_length(t, AXIS_W));
    for (int i = 0; pass == 0 && job->uses != READS_FILTER && i < 2 * ways; i++) {
        d.instructions += TENSOR_ACCESS;
        add_access(&d, size, (t->channels_inner ? t->channels : row) * size, t->channels_inner);
    }
    if (pass == t->passes - 1) {
        d.instructions += SPECTRUM_ACCESS;
        add_access(&d, point_bytes(t), (job->interleaves ? t->channels : WARP) * point_bytes(t),
                   true);
    }
    return d;
}

static double job_memory_us(const struct conv_problem *p, const struct transform *t,
                            const struct tile_job *job, const ptx_target *target)
{
    const struct view *own = job->uses & WRITES_OUTPUT ? &p->y : &p->x;
    double share = (double)job->tiles / (double)tile_pairs(p, t) * (double)job->channels /
                   (double)own->extent[AXIS_C];
    int64_t bytes = (job->uses & READS_INPUT ? view_bytes(&p->x) : 0) +
                    (job->uses & WRITES_OUTPUT ? view_bytes(&p->y) : 0);
    return memory_us(target, share * (double)bytes + job->spectrum_bytes);
}

double job_floor_us(const struct conv_problem *p, const struct transform *shape,
                    const struct tile_job *job, const ptx_target *target)
{
    double instructions = 0;
    for (int pass = 0; pass < shape->passes; pass++)
        instructions += pass_demand(shape, job, pass, target->sm).instructions;
    double points = (double)job->tiles * (double)job->channels * transform_points(shape);
    double clocks = (double)job->trips * points * instructions * UNPRUNED /
                    (WARP * SCHEDULERS * target->sm_count);
    return LAUNCH_US + overlapped(clocks / CLOCKS_PER_US, job_memory_us(p, shape, job, target));
}

static double slowest(const struct demand *clocks)
{
    double memory = clocks->data_path > clocks->l2 ? clocks->data_path : clocks->l2;
    return clocks->instructions > memory ? clocks->instructions : memory;
}

/* The clocks of the busiest SM. */
static double job_clocks(const struct transform *t, const struct tile_job *job,
                         const struct demand *demands, const ptx_target *target)
{
    struct demand busy = {0};
    double alone = BLOCK_LATENCY;
    for (int pass = 0; pass < t->passes; pass++) {
        const struct demand *d = &demands[pass];
        int radix = t->radix[pass], count = t->channels * transform_points(t) / radix;
        double warps = (double)ceil_div(count, WARP), turns = (double)ceil_div(count, t->threads);
        warps += IDLE_WARP * (turns * t->threads / WARP - warps);
        double latency = d->l2 ? LOAD_LATENCY : PASS_LATENCY;
        struct demand all = {warps * radix * d->instructions * UNPRUNED / SCHEDULERS,
                             warps * radix * d->data_path, warps * radix * d->l2};
        busy.instructions += all.instructions;
        busy.data_path += all.data_path;
        busy.l2 += all.l2;
        all.instructions *= (double)SCHEDULERS / (double)min64(SCHEDULERS, t->threads / WARP);
        alone += slowest(&all) + turns * latency;
    }
    int64_t turns = ceil_div(job->tiles * ceil_div(job->channels, t->channels), target->sm_count);
    double together = (double)min64(turns, t->resident);
    return (double)turns / together * overlapped(together * slowest(&busy), alone);
}

static bool has_channels_inner(const struct conv_problem *p, const struct tile_job *job)
{
    const struct view *v = job->uses & READS_INPUT     ? &p->x
                           : job->uses & WRITES_OUTPUT ? &p->y
                                                       : &p->w;
    return v->extent[AXIS_C] > 1 && llabs(v->stride[AXIS_C]) < llabs(v->stride[AXIS_W]);
}

static void try_threads(const struct conv_problem *p, struct transform t,
                        const struct tile_job *job, const ptx_target *target, struct fitted *best)
{
    struct demand demands[MAX_PASSES] = {0};
    for (int pass = 0; pass < t.passes; pass++)
        demands[pass] = pass_demand(&t, job, pass, target->sm);
    for (int i = 0; i < COUNT_OF(thread_counts); i++) {
        t.threads = thread_counts[i];
        t.resident = (int32_t)min64(
            resident_blocks(target, t.threads, registers(p, &t, job), transform_shared_bytes(&t)),
            MOST_RESIDENT);
        double us = t.resident ? job_clocks(&t, job, demands, target) / CLOCKS_PER_US : 0;
        if (us && (!best->microseconds || us < best->microseconds))
            *best = (struct fitted){t, us};
    }
}

struct fitted fit_blocks(const struct conv_problem *p, const struct transform *shape,
                         const struct tile_job *job, const ptx_target *target)
{
    struct fitted best = {0};
    struct transform t = *shape;
    t.channels_inner = has_channels_inner(p, job);
    for (t.channels = 1; t.channels <= MOST_CHANNELS && t.channels < 2 * job->channels;
         t.channels *= 2)
        try_threads(p, t, job, target, &best);
    best.microseconds = LAUNCH_US + overlapped((double)job->trips * best.microseconds,
                                               job_memory_us(p, shape, job, target));
    return best;
}
