/* Whether a shape of the frame fits an SM, and how long it takes. */
#include "base/util.h"
#include "ops/depthwise_wgrad/layout.h"

#include <float.h>

enum {
    FRAME_REGISTERS = 36,
    SIZE_REGISTERS = 16, /* for strides and bounds that are not compiled in */
    TRANSIT_REGISTERS = 16,
};

/* Fitted to timings of an sm_90 GPU. What a fetch by the TMA unit costs for each warp, 8x8 matrix,
 * run of memory and pixel: */
#define TRANSIT_WARP_INSTRUCTIONS 15.0
#define MATRIX_INSTRUCTIONS       2.4
#define MATRIX_SHARED_CLOCKS      0.88
#define MATRIX_FETCH_CLOCKS       1.3
#define TRANSIT_RUN_CLOCKS        0.38
#define TRANSIT_PIXEL_CLOCKS      0.61

/* What one by the threads costs for each warp, trip, scattered store and run: */
#define STREAM_WARP_INSTRUCTIONS 4.0
#define TRIP_INSTRUCTIONS        7.4
#define TRIP_SHARED_CLOCKS       1.9
#define STORE_INSTRUCTIONS       0.66
#define STORE_SHARED_CLOCKS      0.18
#define RUN_SHARED_CLOCKS        0.75
#define RUN_FETCH_CLOCKS         1.1
#define FETCHED_BYTES_PER_CLOCK  140.0

/* An SM that is full of blocks: */
#define ISSUE_RATE          4.4
#define FETCHING_SHARE      0.8
#define BOX_BYTES_PER_CLOCK 40.0 /* to set a block up */
#define WARP_START_CLOCKS   33.0
#define WEIGHT_CLOCKS       1.8 /* to add up a warp's sums of one */

/* A block on its own: */
#define TILE_LATENCY      64.0
#define LONE_CLOCKS       1.6  /* from one instruction of a warp to the next */
#define SERIAL_SHARED     0.54 /* the shares of the units' time that it waits for */
#define SERIAL_ARITHMETIC 0.13
#define FETCH_LATENCY     1100.0
#define PREFETCH_LATENCY  25.0 /* with a second transit under way */
#define BLOCK_LATENCY     37.0

/* The whole kernel: */
#define START_US      0.8
#define TAIL_SHARE    0.24  /* of one tile's time */
#define MEMORY_SHARE  0.86  /* of the tensors' bytes */
#define REFETCH_SHARE 0.048 /* of the tiles' bytes */
#define RUN_BYTES     2.1

/* Trips share most of their checks and addresses. Some loads wait in registers. */
static int stream_registers(const struct box *box)
{
    int64_t words = ceil_div((int64_t)box->unit[box->vector_axis] * ptx_type_size(box->type), 4);
    return stream_held(box) * (int)words + box_trips(box) / 2;
}

static bool can_fetch(const struct planes *s, const struct operand *operand,
                      const struct view *view)
{
    if (s->shape.transits)
        return transit_takes(view, operand->span);
    return box_trips(&operand->box) <= BOX_MAX_TRIPS &&
           stream_held(&operand->box) <= STREAM_MAX_HELD;
}

/* How many blocks an SM holds; 0 if the shape will not do. */
static int count_resident(const struct planes_layout *l, struct planes_work group,
                          const struct choices *choices)
{
    const struct planes *s = &l->s;
    if (!group.registers || !can_fetch(s, &s->x, &l->p->x) || !can_fetch(s, &s->dy, &l->p->y) ||
        planes_tiles(l) > 1 << 30)
        return 0;
    int sums = s->shape.piece[AXIS_C] * l->kernel->sum_registers(s);
    int fetching = s->shape.transits ? TRANSIT_REGISTERS
                                     : stream_registers(&s->x.box) + stream_registers(&s->dy.box);
    fetching += choices->specialize || s->shape.transits ? 0 : SIZE_REGISTERS;
    return resident_blocks(choices->target, planes_threads(&s->shape),
                           FRAME_REGISTERS + sums + group.registers + fetching,
                           planes_shared_bytes(s));
}

/* A block's work on one tile. */
struct tile_work {
    double issued, shared, arithmetic;
    double bytes, runs; /* of the tensors */
    double fetching;    /* clocks */
};

static void add_fetch(struct tile_work *work, const struct planes *s, const struct operand *operand,
                      const struct view *view)
{
    struct box box = planes_copied(operand);
    struct box_footprint print = box_footprint(&box, view);
    double warps = s->shape.jobs * s->shape.shares, runs = print.bytes / print.run;
    work->bytes += print.bytes;
    work->runs += runs;
    if (s->shape.transits) {
        double matrices = (double)transit_bytes(&box) / LINE_BYTES;
        double pixels = matrices * TRANSIT_MATRIX * TRANSIT_MATRIX / box.extent[AXIS_C];
        work->issued += TRANSIT_WARP_INSTRUCTIONS * warps + MATRIX_INSTRUCTIONS * matrices;
        work->shared += MATRIX_SHARED_CLOCKS * matrices;
        work->fetching += MATRIX_FETCH_CLOCKS * matrices + TRANSIT_RUN_CLOCKS * runs +
                          TRANSIT_PIXEL_CLOCKS * pixels;
        return;
    }
    double trips = box_trips(&box) * warps;
    double stores = stream_held(&box) ? trips * box.unit[AXIS_C] : 0;
    work->fetching += print.bytes / FETCHED_BYTES_PER_CLOCK + RUN_FETCH_CLOCKS * runs;
    work->issued +=
        STREAM_WARP_INSTRUCTIONS * warps + TRIP_INSTRUCTIONS * trips + STORE_INSTRUCTIONS * stores;
    work->shared += print.bytes / LINE_BYTES + RUN_SHARED_CLOCKS * runs +
                    TRIP_SHARED_CLOCKS * trips + STORE_SHARED_CLOCKS * stores;
}

static int64_t count_rounds(const struct planes_layout *l)
{
    return ceil_div(planes_patches(&l->s.shape), (int64_t)l->kernel->group * l->s.shape.shares);
}

static struct tile_work count_tile(const struct planes_layout *l, struct planes_work group)
{
    const struct planes_shape *shape = &l->s.shape;
    double groups = (double)ceil_div(planes_patches(shape), l->kernel->group) * shape->jobs *
                    shape->piece[AXIS_C];
    struct tile_work work = {groups * group.issued, groups * group.shared,
                             groups * group.arithmetic};
    add_fetch(&work, &l->s, &l->s.x, &l->p->x);
    add_fetch(&work, &l->s, &l->s.dy, &l->p->y);
    return work;
}

/* The units of an SM overlap well among blocks, and little within one, whose phases take turns. */
static double estimate(const struct planes_layout *l, struct tile_work work, struct deal deal,
                       int64_t parts, const ptx_target *target)
{
    const struct planes *s = &l->s;
    double warps = s->shape.jobs * s->shape.shares, turns = (double)ceil_div(deal.turns, parts);
    double blocks = (double)ceil_div(parts * deal.blocks_in_part, target->sm_count);
    double busy = overlapped(overlapped(work.issued / ISSUE_RATE, work.shared),
                             overlapped(work.arithmetic, FETCHING_SHARE * work.fetching));
    double serial = TILE_LATENCY + LONE_CLOCKS * work.issued / warps + SERIAL_SHARED * work.shared +
                    SERIAL_ARITHMETIC * work.arithmetic;
    double turn = overlapped(
        serial, work.fetching + (s->shape.transits > 1 ? PREFETCH_LATENCY : FETCH_LATENCY));
    double ends = s->box_bytes / BOX_BYTES_PER_CLOCK + WARP_START_CLOCKS * warps +
                  WEIGHT_CLOCKS * s->shape.jobs * piece_weights(&s->shape) * s->shape.shares;
    double waiting = at_least(blocks / s->shape.resident, 1) * (turns * turn + BLOCK_LATENCY);
    double clocks = overlapped(blocks * (turns * busy + ends), waiting);
    double fetched = (double)(deal.turns * deal.blocks_in_part) *
                     (REFETCH_SHARE * work.bytes + RUN_BYTES * work.runs);
    double memory = memory_us(target, MEMORY_SHARE * conv_bytes(l->p) + fetched);
    return START_US + overlapped(memory, clocks / CLOCKS_PER_US) +
           TAIL_SHARE * serial / CLOCKS_PER_US + parts_us(l->p, target, parts);
}

static struct deal deal_of(const struct planes_layout *l)
{
    const struct planes *s = &l->s;
    return (struct deal){planes_tiles(l),
                         count_rounds(l) * l->kernel->terms_in_row * s->shape.patch[AXIS_H],
                         (int64_t)s->crew * s->channel_tiles};
}

/* Tries two waves, one, and the fewest parts. Gives DBL_MAX if the shape will not do. */
static double choose_parts(struct planes_layout *l, const struct choices *choices, int32_t *parts)
{
    struct planes_work group = l->kernel->work(&l->s);
    int resident = l->s.shape.resident = count_resident(l, group, choices);
    double least = DBL_MAX;
    if (!resident)
        return least;
    struct tile_work work = count_tile(l, group);
    struct deal deal = deal_of(l);
    const struct planes_config *only = choices->only;
    for (int blocks = 2 * resident; blocks >= 0; blocks -= resident) {
        if (only && (only->parts > 1) != (blocks > 0))
            continue;
        int64_t count = count_parts(l->p, choices, deal, blocks);
        double microseconds = count ? estimate(l, work, deal, count, choices->target) : DBL_MAX;
        *parts = microseconds < least ? (int32_t)count : *parts;
        least = microseconds < least ? microseconds : least;
    }
    return least;
}

/* Padding against bank conflicts seldom adds more than half to the boxes. */
static bool has_room_to_pad(const struct planes *s, const ptx_target *target)
{
    return planes_fit(s, target, planes_shared_bytes(s) + s->box_bytes / 2);
}

bool consider_planes(struct planes_layout *l, struct choices *choices)
{
    struct planes_config config = {0};
    lay_out_planes(l);
    double microseconds = choose_parts(l, choices, &config.parts);
    if (config.parts && is_wanted(choices, microseconds) &&
        !has_room_to_pad(&l->s, choices->target)) {
        pad_planes(&l->s);
        config.parts = 0;
        microseconds = at_least(choose_parts(l, choices, &config.parts), microseconds);
    }
    config.shape = l->s.shape;
    if (config.parts)
        offer(choices, &config, sizeof config, microseconds);
    return config.parts;
}
