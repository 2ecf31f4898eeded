#include "ops/wgrad/dense_cost.h"

#include "base/util.h"
#include "ops/wgrad/reduce.h"

/* In clocks, unless the name says otherwise. */
static const struct {
    double column, step, shared_line;
    double gathered_line, tiled_line, box, fetched_line, unshared, trip;
    double straddling_line, straddling_sector;
    double launch_us, start, memory_share, stall_share;
    double staged_line, remote_line, meeting, single_sum, gap, remote_sum;
    double written_share, reduction_share;
} fit = {
    .column = 0.42,
    .step = 10,
    .shared_line = 0.29,
    .gathered_line = 1.9,
    .tiled_line = 1.4,
    .box = 3.3,
    .fetched_line = 0.66,
    .unshared = 1.1,
    .trip = 530,
    .straddling_line = 2,
    .straddling_sector = 1.3,
    .launch_us = 0.35,
    .start = 1800,
    .memory_share = 0.89,
    .stall_share = 0.62,
    .staged_line = 3.3,
    .remote_line = 6.2,
    .meeting = 400,
    .single_sum = 0.063,
    .gap = 0.14,
    .remote_sum = 0.77,
    .written_share = 0.67,
    .reduction_share = 0.67,
};

struct dense_work dense_work_of(const struct conv_problem *p, const ptx_target *target,
                                double packing_us)
{
    enum { MANY_PARTS = 66 };
    struct reduction_line line =
        reduction_line(p, parts_in_layout(p, PTX_NHWC, 1), MANY_PARTS, target);
    return (struct dense_work){
        .p = p,
        .target = target,
        .memory_us = fit.memory_share * memory_us(target, conv_bytes_touched(p)),
        .packing_us = packing_us,
        .reduction_us = line.fixed_us,
        .us_per_part = line.part_us,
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

/* What lines of `bytes` cost beyond their count, if they start at multiples of `alignment`. */
static double misalignment_clocks(int64_t alignment, int bytes)
{
    int64_t straddling = bytes - lowest_bit(alignment | bytes);
    return (double)straddling / LINE_BYTES * fit.straddling_line +
           (alignment % SECTOR_BYTES ? fit.straddling_sector : 0);
}

static int64_t line_alignment(const struct dense_spec *s, const struct view *view, bool planar,
                              int bundle_channels)
{
    int64_t strides = planar ? view->stride[AXIS_C]
                             : view->stride[AXIS_W] | (s->bundles > 1 ? bundle_channels : 0);
    return strides * ptx_type_size(s->math);
}

/* The TMA unit takes a line at a time, however short. L2 sends only the channels that exist. */
static double load_clocks(const struct conv_problem *p, const struct dense_spec *s,
                          struct step_bytes bytes)
{
    const struct feed *feed = &s->feed;
    bool gathers = s->operands.im2col_rank && feed->kind != FEED_PATCH;
    bool planes = feed->kind == FEED_PLANES;
    int x_line = planes ? LINE_BYTES : feed->chunk * ptx_type_size(s->math);
    int boxes = tile_rows(&s->tile) / BLOCK_ROWS + (feed->kind == FEED_PATCH ? 1 : tile_boxes(s));
    int64_t x_alignment = line_alignment(s, &p->x, planes, s->operands.group_inputs);
    int64_t dy_alignment =
        line_alignment(s, &p->y, has_planar_dy(feed), s->bundled * s->group_outputs);
    double x_each =
        (gathers ? fit.gathered_line : fit.tiled_line) + misalignment_clocks(x_alignment, x_line);
    double dy_each = fit.tiled_line + misalignment_clocks(dy_alignment, LINE_BYTES);
    double issue = boxes * fit.box + bytes.dy * dy_each / LINE_BYTES + bytes.x * x_each / x_line;
    double fetched = bytes.dy * share_of(p->y.extent[AXIS_C], tile_rows(&s->tile)) +
                     bytes.x * share_of(p->x.extent[AXIS_C], feed->chunk);
    return overlapped(issue, fetched / LINE_BYTES * fit.fetched_line);
}

/* Neighbouring SMs are served faster when they ask for the same lines, which in a cluster they do
 * not. */
struct tile_cost tile_cost_of(const struct dense_work *work, const struct dense_spec *s)
{
    struct step_bytes bytes = step_bytes_of(s);
    double products = product_clocks(s, bytes), loads = load_clocks(work->p, s, bytes);
    struct tile_cost cost = {
        .tiles = (int64_t)s->bundles * s->row_tiles * s->column_tiles,
        .steps = count_steps(work->p, &s->feed),
        .alone = overlapped(products, loads),
        .clustered = overlapped(products, loads * fit.unshared),
    };
    double even = (double)cost.tiles * (double)cost.steps * cost.alone / work->target->sm_count;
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

/* Where taps are the result's inner axis, a tile that lacks some of them leaves gaps. */
static double drain_clocks(const struct dense_spec *s, bool scatters)
{
    double sums = (double)tile_rows(&s->tile) * tile_columns(&s->tile);
    double lines = sums * ptx_type_size(PTX_F32) / LINE_BYTES;
    double gaps = at_least((double)window_taps(&s->operands.window) / tile_boxes(s) - 1, 0);
    double remote = fit.meeting * floor_log2((uint64_t)s->cluster) + lines * fit.remote_line;
    double single = fit.single_sum + gaps * fit.gap + (s->cluster > 1 ? fit.remote_sum : 0);
    return lines * fit.staged_line + (s->cluster > 1 ? remote : 0) + (scatters ? sums * single : 0);
}

/* Blocks that could share an SM may do so even while others are free. */
double dense_us(const struct dense_work *work, const struct dense_spec *s,
                const struct tile_cost *cost, int64_t copies)
{
    const ptx_target *target = work->target;
    int64_t parts = copies * s->cluster, blocks = parts * cost->tiles;
    double waves = (double)ceil_div(blocks, blocks_at_once(target, s));
    double steps = (double)ceil_div(cost->steps, parts);
    double busy = s->cluster > 1 ? cost->clustered : cost->alone;
    double waiting = at_least(steps - s->ring.slots, 0) * fit.trip / (s->ring.slots - 1);
    double loop = waves * overlapped(steps * busy * s->resident, waiting);
    double ends =
        waves * (fit.start + s->resident * drain_clocks(s, copies == 1 && work->scatters));
    double longer = at_least(loop / CLOCKS_PER_US, work->memory_us);
    double stalls = overlapped(loop / CLOCKS_PER_US, work->memory_us) - longer;
    double us =
        work->packing_us + fit.launch_us + ends / CLOCKS_PER_US + longer + fit.stall_share * stalls;
    if (copies == 1)
        return us;
    double written = (double)copies * work->filter_elements * ptx_type_size(PTX_F32);
    return us + fit.written_share * memory_us(target, written) +
           fit.reduction_share * (work->reduction_us + (double)copies * work->us_per_part);
}
