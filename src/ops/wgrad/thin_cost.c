/* What a tile asks of each unit of its SM: the tensor cores, instruction issue, the data path of
 * shared memory and L1, and the path from L2. */
#include "base/util.h"
#include "ops/cooperative/split.h"
#include "ops/wgrad/thin.h"

/* Fitted to timings of an sm_90 GPU. Instructions are a warp's, and clocks an SM's. */
#define PRODUCT_CLOCKS     1.47
#define WORD_CLOCKS        0.69 /* for a warp to read a word of fragments */
#define GATHER_CONFLICTS   2.2
#define ISSUE_RATE         4.0
#define COPY_INSTRUCTIONS  5.1
#define TILE_INSTRUCTIONS  55.0
#define COPY_CLOCKS        1.55
#define L2_BYTE_CLOCKS     0.022
#define RUN_CLOCKS         0.59 /* for each separate run of memory */
#define LONE_CLOCKS        1.75 /* from one instruction to the next in a lone warp */
#define TRIP_CLOCKS        1070.0
#define PACK_INSTRUCTIONS  1.5 /* for a word that is read by element, */
#define SPLIT_INSTRUCTIONS 3.5 /* and if it is an f32 */
#define SMALL_CORES        2.5 /* times as long for a product, outside server GPUs */

static int held_loads(const struct thin_wgrad *s)
{
    return stream_held(&s->boxes[ROWS]) + stream_held(&s->boxes[COLUMNS]);
}

int thin_wgrad_registers(const struct thin_wgrad *s)
{
    enum { OTHERS = 36 };
    int cores = s->cores[ROWS] + s->cores[COLUMNS];
    int fragments = cores * (s->math == PTX_F32 ? 5 : s->reading[ROWS] == BY_ELEMENT ? 4 : 2);
    return OTHERS + thin_wgrad_sums(s) + fragments + held_loads(s) + box_trips(&s->boxes[ROWS]) +
           box_trips(&s->boxes[COLUMNS]);
}

struct demand {
    double products, instructions, data_path, l2;
};

/* Pixels that lie an even number apart meet in the same banks. */
static void add_fragments(struct demand *d, const struct thin_wgrad *s, enum side side)
{
    double words = 2.0 * s->cores[side], loads = words * 4 / ptx_type_size(s->math);
    int stride =
        side == ROWS ? s->window.stride[AXIS_W] / (s->reading[side] == BY_PIXEL_PAIRS ? 2 : 1) : 1;
    if (s->reading[side] != BY_ELEMENT) {
        d->instructions += words / 2;
        d->data_path += words * WORD_CLOCKS * (double)lowest_bit(stride | CORE);
        return;
    }
    d->instructions +=
        loads + words * (s->math == PTX_F32 ? SPLIT_INSTRUCTIONS : PACK_INSTRUCTIONS);
    d->data_path += loads * WORD_CLOCKS * GATHER_CONFLICTS;
}

/* Of one warp. */
static struct demand slice_demand(const struct thin_wgrad *s, int sm)
{
    double products = thin_wgrad_sums(s) / 4.0;
    bool split = s->math == PTX_F32;
    struct demand d = {
        .products = products * (split ? SPLIT_PRODUCTS : 1) * PRODUCT_CLOCKS *
                    (is_server_gpu(sm) ? 1 : SMALL_CORES),
        .instructions = products * (split ? SPLIT_PRODUCTS + 4 : 1) + 3,
    };
    for (int side = 0; side < SIDES; side++)
        add_fragments(&d, s, side);
    return d;
}

/* Warps are tied to the quarters of an SM, and the fullest quarter sets the pace. */
static double busy_clocks(const struct demand *d, int warps)
{
    double imbalance = (double)round_up(warps, SCHEDULERS) / warps;
    return overlapped(overlapped(d->products, d->instructions / ISSUE_RATE) * imbalance,
                      overlapped(d->data_path, d->l2));
}

double thin_wgrad_slice_clocks(const struct thin_wgrad *s, int sm)
{
    struct demand d = slice_demand(s, sm);
    int warps = thin_wgrad_threads(&s->shape) / WARP;
    return busy_clocks(&d, warps) * warps / s->shape.pixel_warps;
}

static void add_copies(struct demand *d, const struct box *box, const struct view *view, int warps)
{
    double run = ptx_type_size(box->type), runs = 1;
    bool contiguous = view_is_contiguous(view, box->vector_axis);
    for (int level = 0; level < AXES; level++) {
        int axis = box_copy_axis(box, level);
        *(contiguous ? &run : &runs) *= (double)min64(box->extent[axis], view->extent[axis]);
        contiguous &= box->extent[axis] >= view->extent[axis];
    }
    double copies = warps * (stream_held(box) ? stream_held(box) : box_trips(box));
    d->instructions += copies * COPY_INSTRUCTIONS;
    d->data_path += copies * COPY_CLOCKS + runs * RUN_CLOCKS;
    d->l2 += runs * (at_least(run, SECTOR_BYTES) * L2_BYTE_CLOCKS + RUN_CLOCKS);
}

struct block_work thin_wgrad_workload(const struct thin_wgrad *s, const struct conv_problem *p,
                                      int sm)
{
    const struct thin_wgrad_shape *shape = &s->shape;
    int warps = thin_wgrad_threads(shape) / WARP,
        share = thin_wgrad_pixels(shape) / shape->pixel_warps;
    double slices = (double)warps * share / thin_wgrad_slice(s);
    struct demand slice = slice_demand(s, sm);
    struct demand d = {slices * slice.products,
                       slices * slice.instructions + warps * TILE_INSTRUCTIONS,
                       slices * slice.data_path};
    add_copies(&d, &s->boxes[ROWS], &p->x, warps);
    add_copies(&d, &s->boxes[COLUMNS], &p->y, warps);
    double computing = overlapped(busy_clocks(&d, warps), d.instructions / warps * LONE_CLOCKS);
    return (struct block_work){
        .slabs = slab_count(s),
        .turns = thin_wgrad_tiles(s, p),
        .most_turns = LONGEST_SUM / share,
        .resident = shape->resident,
        .busy = busy_clocks(&d, warps * shape->resident),
        .alone = overlapped(computing, (TRIP_CLOCKS + d.l2) / (shape->stages - 1)),
        .ends = weights_clocks(thin_wgrad_sums(s) * thin_wgrad_threads(shape)),
    };
}
