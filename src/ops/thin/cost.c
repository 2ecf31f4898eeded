/* How long a config takes: the busiest of an SM's units, memory, or the blocks' own latency. */
#include "base/util.h"
#include "ops/thin/thin.h"

enum { SECTOR_BYTES = 32, LINE_BYTES = 128 };

#define PRODUCT_CLOCKS 1.6 /* of an SM's tensor cores, for a whole step */

/* For one tile: instructions of a warp, clocks of shared memory and L1, clocks of the tensor cores,
 * and bytes to and from L2. */
struct work {
    double issued, shared, arithmetic, bytes;
};

/* The bytes of a box that are inside its tensor, and how they lie there. */
struct footprint {
    double bytes, run;
    double ragged; /* the share of the runs' ends that lie inside a sector */
};

static struct footprint footprint_of(const struct box *box, const struct view *view)
{
    int64_t size = ptx_type_size(box->type), run = size, offsets = SECTOR_BYTES;
    double bytes = (double)size;
    bool contiguous = true;
    for (int level = 0; level < AXES; level++) {
        int axis = box_copy_axis(box, level);
        int64_t cells = min64(box->extent[axis], view->extent[axis]);
        bytes *= (double)cells;
        run *= contiguous ? cells : 1;
        offsets |= contiguous || view->extent[axis] == 1 ? 0 : view->stride[axis] * size;
        contiguous &= box->extent[axis] >= view->extent[axis];
    }
    return (struct footprint){bytes, (double)run,
                              1 - (double)lowest_bit(offsets | run) / SECTOR_BYTES};
}

/* Short runs waste parts of sectors and of DRAM bursts. */
static void add_copy(struct work *work, const struct box *box, struct footprint print, int warps,
                     double times)
{
    double accesses = (double)warps * (stream_held(box) ? stream_held(box) : box_trips(box));
    double lines = print.bytes / LINE_BYTES + print.ragged * print.bytes / print.run;
    work->issued += times * (35.0 * warps + 5 * accesses);
    work->shared += times * (accesses + print.bytes / LINE_BYTES + lines);
    work->bytes += times * print.bytes * (1 + SECTOR_BYTES / print.run);
}

/* How many times slower than at best a load of inputs is. */
static double input_conflicts(const struct thin *t)
{
    int stride = t->window.stride[AXIS_W];
    double broken =
        t->config.positions[AXIS_W] % 8 ? 1 + 6.0 / (t->config.positions[AXIS_W] + 4) : 1;
    if (!t->config.gathers)
        return broken * (double)lowest_bit(stride | 8);
    double reach = 8.0 * (1 + t->paired) * stride * t->merged * ptx_type_size(t->in.type);
    return broken * (1.2 + (reach > LINE_BYTES ? 1 : 0));
}

static void add_jobs(struct work *work, const struct thin *t, int warps)
{
    const struct thin_config *c = &t->config;
    int rows_read = 0, fragments = thin_job_fragments(t);
    for (int cell = 0; cell >= 0; cell = thin_next_row_cell(t, cell))
        rows_read++;
    double steps = warps * t->chunks * t->terms.half_steps / 2.0;
    double loads = rows_read * 2.0 * thin_places(t);
    double reading = !c->gathers ? rows_read : t->terms.in_words ? loads : 1.5 * loads;
    double rounding = t->math == PTX_TF32 ? 8.0 * rows_read : 0;
    work->issued += steps * (6 + fragments + reading + rounding + 2.0 * c->rows * fragments);
    work->shared += steps * (1 + 2 * fragments + loads * input_conflicts(t));
    work->arithmetic += steps * c->rows * fragments * PRODUCT_CLOCKS;

    double stores = (t->out.pitch[AXIS_C] == 1 || t->paired ? 2.0 : 4.0) * c->rows * c->blocks;
    work->issued += warps * 3 * stores;
    work->shared += warps * stores;
}

/* The clocks that a block takes over a tile with the SM to itself. */
static double lone_clocks(const struct thin *t, const struct work *work, int warps)
{
    enum { FETCH_CLOCKS = 1500, BARRIER_CLOCKS = 150 };
    double computing = 4 * work->issued / warps + BARRIER_CLOCKS * (t->chunks + 1);
    double fetching = t->chunks * (FETCH_CLOCKS + stream_bytes(&t->in) / 24.0);
    if (!t->config.persistent)
        computing += 1000;
    if (t->config.buffers == 2 || stream_held(&t->in))
        return overlapped(computing, fetching);
    return computing + fetching;
}

double thin_least_microseconds(const struct conv_problem *p, const ptx_target *target)
{
    double step_flops = 2.0 * THIN_POSITIONS * THIN_BLOCK * 32 / ptx_type_size(p->x.type);
    double clocks = conv_flops(p) / step_flops * PRODUCT_CLOCKS / target->sm_count;
    return LAUNCH_US + overlapped(clocks / CLOCKS_PER_US, memory_us(target, conv_bytes(p)));
}

double thin_microseconds(const struct conv_problem *p, const struct thin *t,
                         const ptx_target *target)
{
    int warps = t->threads / 32;
    struct work work = {0};
    struct view x = p->x;
    x.extent[AXIS_W] *= t->merged;
    struct footprint out = footprint_of(&t->out, &p->y);
    add_copy(&work, &t->in, footprint_of(&t->in, &x), warps, t->chunks);
    add_copy(&work, &t->out, out, warps, 1);
    work.bytes += (t->config.persistent ? 700 : 300) * out.ragged * out.bytes / out.run;
    add_jobs(&work, t, warps);

    int64_t tiles = thin_tiles(p, t), walkers = thin_walkers(p, t, target);
    double blocks = (double)ceil_div(walkers * t->slabs, target->sm_count);
    double turns = (double)ceil_div(tiles, walkers);
    double imbalance = (double)round_up(warps * (int64_t)t->resident, 4) / (warps * t->resident);
    double busy =
        overlapped(overlapped(work.issued / 3.2, work.arithmetic) * imbalance, work.shared / 0.9);
    double moved = 0.75 * conv_bytes(p) + 0.25 * work.bytes * (double)(tiles * t->slabs);
    double memory = memory_us(target, moved) * CLOCKS_PER_US;
    double waiting =
        lone_clocks(t, &work, warps) * turns * (double)ceil_div((int64_t)blocks, t->resident);
    double filling = blocks * (t->places_offset - t->filter_offset) / (12.0 * t->weights_in_load);
    double walking = busy * turns * blocks + (t->config.persistent ? 0 : filling);
    double clocks = overlapped(overlapped(walking, waiting), memory);
    return LAUNCH_US + (1500 + (t->config.persistent ? filling : 0) + clocks) / CLOCKS_PER_US;
}
