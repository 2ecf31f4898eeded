/* How long a config takes: the busiest of an SM's units, memory, or the blocks' own latency. */
#include "base/util.h"
#include "ops/thin/thin.h"

/* Fitted to measurements on Hopper. Instructions are a warp's, and clocks an SM's. */
#define PRODUCT_CLOCKS       1.9 /* of the tensor cores, for a whole step */
#define PRODUCT_INSTRUCTIONS 1.6
#define ISSUE_RATE           2.3
#define SHARED_RATE          1.4
#define COPY_INSTRUCTIONS    2.3  /* for each access to global memory */
#define RAGGED_INSTRUCTIONS  26.0 /* more, in a ragged store */
#define FETCH_INSTRUCTIONS   28.0 /* besides its accesses */
#define STORE_INSTRUCTIONS   40.0
#define ACCESS_CLOCKS        0.7 /* of L1, for each access and each line that it touches */
#define LINE_CLOCKS          1.7
#define SPLIT_READ_BYTES     93.0  /* of L2's traffic, for part of a line */
#define L2_SPEEDUP           3.4   /* over memory */
#define SPLIT_SECTOR_BYTES   130.0 /* of memory's, for writing part of a sector or of a line */
#define SPLIT_LINE_BYTES     5.4
#define INSTRUCTION_CLOCKS   3.2 /* from one to the next in a lone warp */
#define BARRIER_CLOCKS       320.0
#define FETCH_CLOCKS         420.0
#define FETCH_RATE           26.0 /* bytes a clock, for a lone block */
#define FILL_CLOCKS          1300.0
#define FILL_RATE            16.0 /* bytes of the filter table a clock, in loads of one weight */

/* For one tile: instructions, clocks of shared memory and L1, clocks of the tensor cores, bytes
 * read from L2, and bytes of memory's time that are lost. */
struct work {
    double issued, shared, arithmetic, read, wasted;
};

/* The bytes of a box that are inside its tensor, in runs of neighbours. */
struct footprint {
    double bytes, runs;
    double split_sectors, split_lines; /* that a run shares with another tile, on average */
};

static struct footprint footprint_of(const struct box *box, const struct view *view)
{
    int64_t size = ptx_type_size(box->type), run = size, offsets = LINE_BYTES, runs = 1;
    bool contiguous = true;
    for (int level = 0; level < AXES; level++) {
        int axis = box_copy_axis(box, level);
        int64_t cells = min64(box->extent[axis], view->extent[axis]);
        *(contiguous ? &run : &runs) *= cells;
        offsets |= contiguous || view->extent[axis] == 1 ? 0 : view->stride[axis] * size;
        contiguous &= box->extent[axis] >= view->extent[axis];
    }
    double grain = (double)lowest_bit(offsets | run);
    return (struct footprint){(double)(runs * run), (double)runs,
                              grain < SECTOR_BYTES ? 1 - grain / SECTOR_BYTES : 0,
                              1 - grain / LINE_BYTES};
}

static void add_copy(struct work *work, struct footprint print, double accesses, int times)
{
    double lines = print.bytes / LINE_BYTES + print.runs * print.split_lines;
    work->issued += times * COPY_INSTRUCTIONS * accesses;
    work->shared += times * (ACCESS_CLOCKS * accesses + LINE_CLOCKS * lines);
}

static void add_fetches(struct work *work, const struct thin *t, struct view x, int warps)
{
    x.extent[AXIS_W] *= t->merged;
    struct footprint print = footprint_of(&t->in, &x);
    int held = stream_held(&t->in);
    add_copy(work, print, warps * (held ? held : box_trips(&t->in)), t->chunks);
    work->issued += t->chunks * warps * FETCH_INSTRUCTIONS;
    work->read += t->chunks * (print.bytes + SPLIT_READ_BYTES * print.runs * print.split_lines);
}

/* Blocks drift apart, so a sector that two tiles share tends to reach memory in halves. */
static void add_stores(struct work *work, const struct thin *t, const struct view *y, int warps)
{
    struct footprint print = footprint_of(&t->out, y);
    double rows = print.bytes / 2 / t->out.extent[AXIS_W];
    double accesses =
        t->ragged ? print.bytes / (4 * LINE_BYTES) + rows / 2 : warps * box_trips(&t->out);
    add_copy(work, print, accesses, 1);
    work->issued += warps * STORE_INSTRUCTIONS + (t->ragged ? RAGGED_INSTRUCTIONS * accesses : 0);
    work->wasted += print.runs * (SPLIT_SECTOR_BYTES * print.split_sectors +
                                  SPLIT_LINE_BYTES * print.split_lines);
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
    work->issued +=
        steps * (6 + fragments + reading + rounding + PRODUCT_INSTRUCTIONS * c->rows * fragments);
    work->shared += steps * (1 + 2 * fragments + loads * input_conflicts(t));
    work->arithmetic += steps * c->rows * fragments * PRODUCT_CLOCKS;

    double stores = (t->out.pitch[AXIS_C] == 1 || t->paired ? 2.0 : 4.0) * c->rows * c->blocks;
    work->issued += warps * 3 * stores;
    work->shared += warps * stores;
}

/* The clocks that a block takes over a tile with the SM to itself. */
static double lone_clocks(const struct thin *t, const struct work *work, int warps)
{
    double computing = INSTRUCTION_CLOCKS * work->issued / warps + BARRIER_CLOCKS * (t->chunks + 1);
    double fetching = t->chunks * (FETCH_CLOCKS + stream_bytes(&t->in) / FETCH_RATE);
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

/* Warps are tied to the quarters of an SM, and the fullest quarter sets the pace. */
static double busy_clocks(const struct thin *t, const struct work *work, int warps)
{
    int resident = warps * t->resident;
    double imbalance = (double)round_up(resident, SCHEDULERS) / resident;
    return overlapped(overlapped(work->issued / ISSUE_RATE, work->arithmetic) * imbalance,
                      work->shared / SHARED_RATE);
}

static double memory_clocks(const struct conv_problem *p, const struct work *work, double tiles,
                            const ptx_target *target)
{
    double through_l2 = (double)view_bytes(&p->y) + tiles * work->read;
    double bytes = overlapped(conv_bytes(p) + tiles * work->wasted, through_l2 / L2_SPEEDUP);
    return memory_us(target, bytes) * CLOCKS_PER_US;
}

double thin_microseconds(const struct conv_problem *p, const struct thin *t,
                         const ptx_target *target)
{
    int warps = t->threads / WARP;
    struct work work = {0};
    add_fetches(&work, t, p->x, warps);
    add_jobs(&work, t, warps);
    add_stores(&work, t, &p->y, warps);

    int64_t tiles = thin_tiles(p, t), walkers = thin_walkers(p, t, target);
    int64_t blocks = ceil_div(walkers * t->slabs, target->sm_count);
    int64_t turns = ceil_div(tiles, walkers) * ceil_div(blocks, t->resident);
    double busy =
        busy_clocks(t, &work, warps) * (double)ceil_div(tiles * t->slabs, target->sm_count);
    double waiting = lone_clocks(t, &work, warps) * (double)turns;
    double memory = memory_clocks(p, &work, (double)(tiles * t->slabs), target);
    double filling = FILL_CLOCKS + (double)(blocks * (t->places_offset - t->filter_offset)) /
                                       (FILL_RATE * t->weights_in_load);
    return LAUNCH_US + (filling + overlapped(overlapped(busy, waiting), memory)) / CLOCKS_PER_US;
}
