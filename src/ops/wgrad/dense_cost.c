#include "ops/wgrad/dense_cost.h"

#include "base/util.h"
#include "ops/wgrad/reduce.h"

/* In clocks, unless the name says otherwise. */
static const struct {
    double column, step, shared_line;
    double gathered_line, tiled_line, box, fetched_line, trip;
    double launch_us, start, memory_share;
    double staged_line, remote_line, meeting, scattered_sum, written_share, reduction_share;
    double crowding;
} fit = {
    .column = 0.5,
    .step = 20,
    .shared_line = 0.9,
    .gathered_line = 2.6,
    .tiled_line = 1.3,
    .box = 20,
    .fetched_line = 2.4,
    .trip = 1200,
    .launch_us = 1.5,
    .start = 1500,
    .memory_share = 0.93,
    .staged_line = 3,
    .remote_line = 5,
    .meeting = 1000,
    .scattered_sum = 0.3,
    .written_share = 0.7,
    .reduction_share = 1,
    .crowding = 0.3,
};

struct dense_work dense_work_of(const struct conv_problem *p, const ptx_target *target,
                                double packing_us)
{
    enum { FEW = 2, MANY = 66 };
    struct partial_filters parts = parts_in_layout(p, PTX_NHWC, FEW);
    double few = reduction_us(p, &parts, target);
    parts.count = MANY;
    double each = (reduction_us(p, &parts, target) - few) / (MANY - FEW);
    return (struct dense_work){
        .p = p,
        .target = target,
        .memory_us = fit.memory_share * memory_us(target, conv_bytes_touched(p)),
        .packing_us = packing_us,
        .reduction_us = few - FEW * each,
        .us_per_part = each,
        .filter_elements = (double)view_elements(&p->w),
        .scatters = view_vector(&p->w, AXIS_C) == 1,
    };
}

/* A wgmma reads 16 lines of dy, and a quarter of a line for each column. */
static double product_clocks(const struct dense_spec *s, struct step_bytes bytes)
{
    int slices = bytes.dy / tile_rows(&s->tile) / SLICE_BYTES, columns = s->tile.columns;
    double products = (double)slices * s->tile.consumers;
    double lines = products * (16 + columns / 4.0) + (double)(bytes.dy + bytes.x) / LINE_BYTES;
    return overlapped(products * columns * fit.column, lines * fit.shared_line) + fit.step;
}

static double share_of(int64_t channels, int room)
{
    return (double)min64(channels, room) / room;
}

/* The TMA unit takes a line at a time, however short. L2 sends only the channels that exist. */
static double load_clocks(const struct conv_problem *p, const struct dense_spec *s,
                          struct step_bytes bytes)
{
    const struct feed *feed = &s->feed;
    bool gathers = s->operands.im2col_rank && feed->kind != FEED_PATCH;
    int x_line = feed->kind == FEED_PLANES ? LINE_BYTES : feed->chunk * ptx_type_size(s->math);
    int boxes = tile_rows(&s->tile) / BLOCK_ROWS + (feed->kind == FEED_PATCH ? 1 : tile_boxes(s));
    double issue = boxes * fit.box + (double)bytes.dy / LINE_BYTES * fit.tiled_line +
                   (double)bytes.x / x_line * (gathers ? fit.gathered_line : fit.tiled_line);
    double fetched = bytes.dy * share_of(p->y.extent[AXIS_C], tile_rows(&s->tile)) +
                     bytes.x * share_of(p->x.extent[AXIS_C], feed->chunk);
    return overlapped(issue, fetched / LINE_BYTES * fit.fetched_line);
}

struct tile_cost tile_cost_of(const struct dense_work *work, const struct dense_spec *s)
{
    struct step_bytes bytes = step_bytes_of(s);
    struct tile_cost cost = {
        .tiles = (int64_t)s->bundles * s->row_tiles * s->column_tiles,
        .steps = count_steps(work->p, &s->feed),
        .busy = overlapped(product_clocks(s, bytes), load_clocks(work->p, s, bytes)),
        .latency = fit.trip / (s->ring.slots - 1),
    };
    double even = (double)cost.tiles * (double)cost.steps * cost.busy / work->target->sm_count;
    cost.least_us = work->packing_us + fit.launch_us + fit.start / CLOCKS_PER_US +
                    at_least(even / CLOCKS_PER_US, work->memory_us);
    return cost;
}

/* Clusters cannot straddle the GPU's partitions, so large ones leave some SMs idle. */
int64_t blocks_at_once(const ptx_target *target, const struct dense_spec *s)
{
    int64_t usable = s->cluster > 2 ? target->sm_count * 10 / 11 : target->sm_count;
    return max64(usable * s->resident, s->cluster);
}

static double drain_clocks(const struct dense_spec *s, bool scatters)
{
    double sums = (double)tile_rows(&s->tile) * tile_columns(&s->tile);
    double lines = sums * ptx_type_size(PTX_F32) / LINE_BYTES;
    return lines * fit.staged_line + (s->cluster > 1 ? fit.meeting + lines * fit.remote_line : 0) +
           (scatters ? sums * fit.scattered_sum : 0);
}

/* Blocks that could share an SM may do so even while others are free. */
double dense_us(const struct dense_work *work, const struct dense_spec *s,
                const struct tile_cost *cost, int64_t copies)
{
    const ptx_target *target = work->target;
    int64_t parts = copies * s->cluster, blocks = parts * cost->tiles;
    double waves = (double)ceil_div(blocks, blocks_at_once(target, s));
    double sharing = blocks > target->sm_count
                         ? s->resident
                         : 1 + (s->resident - 1) * fit.crowding * (double)blocks / target->sm_count;
    double steps = (double)ceil_div(cost->steps, parts);
    double loop = waves * steps * overlapped(cost->busy * sharing, cost->latency);
    double ends = waves * (fit.start + sharing * drain_clocks(s, copies == 1 && work->scatters));
    double us = work->packing_us + fit.launch_us + ends / CLOCKS_PER_US +
                overlapped(loop / CLOCKS_PER_US, work->memory_us);
    if (copies == 1)
        return us;
    double written = (double)copies * work->filter_elements * ptx_type_size(PTX_F32);
    return us + fit.written_share * memory_us(target, written) +
           fit.reduction_share * (work->reduction_us + (double)copies * work->us_per_part);
}
