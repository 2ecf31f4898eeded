/* Whether a shape of the frame fits an SM, and how long it takes. */
#include "base/util.h"
#include "ops/depthwise_wgrad/layout.h"

#include <float.h>

enum {
    FRAME_REGISTERS = 36,
    SIZE_REGISTERS = 16, /* for strides and bounds that are not compiled in */
    TRANSIT_REGISTERS = 16,
};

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
        work->issued += 15.0 * warps + 2.4 * matrices;
        work->shared += 0.88 * matrices;
        work->fetching += 1.3 * matrices + 0.38 * runs + 0.61 * pixels;
        return;
    }
    double trips = box_trips(&box) * warps;
    double stores = stream_held(&box) ? trips * box.unit[AXIS_C] : 0;
    work->fetching += print.bytes / 140.0 + 1.1 * runs;
    work->issued += 4.0 * warps + 7.4 * trips + 0.66 * stores;
    work->shared += print.bytes / LINE_BYTES + 0.75 * runs + 1.9 * trips + 0.18 * stores;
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
    double busy = overlapped(overlapped(work.issued / 4.4, work.shared),
                             overlapped(work.arithmetic, 0.8 * work.fetching));
    double serial = 64.0 + 1.6 * work.issued / warps + 0.54 * work.shared + 0.13 * work.arithmetic;
    double turn = overlapped(serial, work.fetching + (s->shape.transits > 1 ? 25.0 : 1100.0));
    double ends = s->box_bytes / 40.0 + 33.0 * warps +
                  1.8 * s->shape.jobs * piece_weights(&s->shape) * s->shape.shares;
    double waiting = at_least(blocks / s->shape.resident, 1) * (turns * turn + 37.0);
    double clocks = overlapped(blocks * (turns * busy + ends), waiting);
    double fetched =
        (double)(deal.turns * deal.blocks_in_part) * (0.048 * work.bytes + 2.1 * work.runs);
    double memory = memory_us(target, 0.86 * conv_bytes(l->p) + fetched);
    return 0.8 + overlapped(memory, clocks / CLOCKS_PER_US) + 0.24 * serial / CLOCKS_PER_US +
           parts_us(l->p, target, parts);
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
