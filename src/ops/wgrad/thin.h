/* The weight gradient of thin layers, from patches, on mma.sync.
 *
 * A block owns a slab of the filter, and walks over tiles of pixels. For each it brings the
 * output's gradient and the patch of input under it into shared memory, once for all taps: a tap is
 * then only an offset. That suits layers which memory bounds. Narrow groups are multiplied in
 * bundles, of whose product only the blocks on the diagonal are kept.
 *
 * Warps form a grid over bundles, and over the rows, columns and pixels of a bundle's product.
 */
#ifndef PTXGEN_OPS_WGRAD_THIN_H
#define PTXGEN_OPS_WGRAD_THIN_H

#include "ops/stage/stream.h"
#include "ops/wgrad/sharing.h"
#include "ops/wgrad/weights.h"

/* The sums of one mma.sync have two cores of rows and one of columns. */
enum { CORE = 8, MOST_WARP_CORES = 18 };

/* ROWS stands for x and its channels, and COLUMNS for y and its channels. */
struct thin_wgrad_shape {
    int32_t channels[SIDES]; /* of one bundle, that a block has */
    int32_t warps[SIDES], bundle_warps, pixel_warps;
    int32_t tile[AXES]; /* of pixels: powers of two, but for the height of a single plane */
    int32_t stages, resident;
};

/* How fragments are read from a box. */
enum reading {
    BY_ELEMENT,
    BY_MATRIX,            /* from planes */
    BY_TRANSPOSED_MATRIX, /* from pixels of whole cores */
    BY_PIXEL_PAIRS,       /* the same from pixels of half a core, as an even stride allows */
};

struct thin_wgrad {
    struct thin_wgrad_shape shape;
    struct window window;
    struct weight_map map;
    struct box boxes[SIDES];
    ptx_type math;
    ptx_pad_mode pad_modes[AXES];
    int32_t reading[SIDES];
    int32_t bundle[SIDES], slabs[SIDES], bundle_slabs; /* slabs in a bundle, and across bundles */
    int32_t cores[SIDES];                              /* of a warp */
    int32_t lead;                                      /* cells of x's box before the first tap */
    int32_t stage_bytes, shared_bytes;
};

/* Pixels of one mma.sync. */
static inline int thin_wgrad_slice(const struct thin_wgrad *s)
{
    return 32 / ptx_type_size(s->math);
}

static inline int thin_wgrad_pixels(const struct thin_wgrad_shape *shape)
{
    return shape->tile[AXIS_N] * shape->tile[AXIS_D] * shape->tile[AXIS_H] * shape->tile[AXIS_W];
}

static inline int thin_wgrad_threads(const struct thin_wgrad_shape *shape)
{
    return WARP * shape->warps[ROWS] * shape->warps[COLUMNS] * shape->bundle_warps *
           shape->pixel_warps;
}

static inline int thin_wgrad_sums(const struct thin_wgrad *s)
{
    return s->cores[ROWS] * s->cores[COLUMNS] * CORE * CORE / WARP;
}

static inline int64_t slab_count(const struct thin_wgrad *s)
{
    return (int64_t)s->slabs[ROWS] * s->slabs[COLUMNS] * s->bundle_slabs;
}

/* ---- Layout: each call fills in more of the spec, from more of the shape ---- */

/* The same sums, with skipped inputs left out, and pixels in one row where no window parts them. */
struct conv_problem thin_wgrad_problem(const struct conv_problem *p);

bool thin_wgrad_has_channels_inner(const struct conv_problem *p);
struct thin_wgrad thin_wgrad_bundles(const struct conv_problem *p);
void thin_wgrad_set_warps(struct thin_wgrad *s, const struct conv_problem *p);

/* False if a thread would have too much to copy. */
bool thin_wgrad_set_boxes(struct thin_wgrad *s, const struct conv_problem *p);
void thin_wgrad_set_stages(struct thin_wgrad *s);

int64_t thin_wgrad_tiles(const struct thin_wgrad *s, const struct conv_problem *p);

/* ---- Cost ---- */

int thin_wgrad_registers(const struct thin_wgrad *s);

/* Clocks of an SM for the products of one slice of pixels, from the slab and its warps alone. */
double thin_wgrad_slice_clocks(const struct thin_wgrad *s, int sm);

struct block_work thin_wgrad_workload(const struct thin_wgrad *s, const struct conv_problem *p,
                                      int sm);

/* ---- The kernel ---- */

generator_fn generate_thin_wgrad;

#endif
