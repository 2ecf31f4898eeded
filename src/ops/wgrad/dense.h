/* The weight gradient as a matrix product on wgmma: what its engines, cost and generator share.
 *
 * The product's rows are output channels. Its columns are taps and input channels, in boxes: one
 * tap of a chunk of channels, numbered with the tap running fastest. The reduction runs over
 * pixels, a step at a time. Narrow groups are bundled: a bundle is multiplied as one group, and the
 * sums that mix two of its groups are dropped. */
#ifndef PTXGEN_OPS_WGRAD_DENSE_H
#define PTXGEN_OPS_WGRAD_DENSE_H

#include "ops/gemm/products.h"
#include "ops/gemm/tma_operands.h"

/* How a step's pixels reach shared memory. */
enum feed_kind {
    FEED_GATHER, /* channels last: a run of pixels, which im2col gathers for each box */
    FEED_PATCH,  /* channels last: a block of pixels, whose one patch of x serves all the boxes */
    FEED_MIXED,  /* a run of pixels in one image: dy with channels first, and x gathered */
    FEED_PLANES, /* the same, with channels first in both; for a plain 1x1 */
};

/* In shared memory, images run fastest, then columns, then rows. */
struct pixel_block {
    int32_t images, width, height;
};

struct feed {
    int32_t kind;
    int32_t chunk;            /* input channels in a box */
    struct pixel_block block; /* of a step; a run of pixels has only a width */
};

struct dense_spec {
    struct wgmma_tile tile;
    struct feed feed;
    struct tma_operands operands; /* its groups are the bundles */
    struct ring ring;             /* a slot holds dy, 64 channels at a time, then x */
    struct epilogue epilogue;
    ptx_type math;
    int32_t group_outputs, group_inputs, bundled;
    int32_t row_tiles, column_tiles, bundles;
    int32_t resident, cluster;
    int32_t spares_parts; /* the operands leave L2 first, so the parts need not go to memory */
    int32_t vector;       /* input channels in one store */
    int32_t taps_first;   /* in the result, taps are closer together than channels */
};

/* Where a block works. */
struct dense_origin {
    ptx_val bundle, row, box; /* the last two count within the bundle */
    ptx_val part;             /* the block takes every "parts"-th step from this one */
};

struct dense_kernel {
    ptx_builder *b;
    const struct dense_spec *s;
    const struct signature *args;
    struct consumer me;
    struct dense_origin origin;
};

generator_fn generate_dense;

static inline int step_pixels(const struct feed *feed)
{
    return feed->block.images * feed->block.width * feed->block.height;
}

static inline bool has_planar_dy(const struct feed *feed)
{
    return feed->kind == FEED_MIXED || feed->kind == FEED_PLANES;
}

static inline int tile_boxes(const struct dense_spec *s)
{
    return tile_columns(&s->tile) / s->feed.chunk;
}

/* ---- dense_feed.c ---- */

/* The inputs under a block of outputs, for `rows` rows of the filter. */
struct pixel_block patch_under(const struct window *window, struct pixel_block block, int rows);

int64_t count_steps(const struct conv_problem *p, const struct feed *feed);

/* What one step loads. */
struct step_bytes {
    int dy, x;
};
struct step_bytes step_bytes_of(const struct dense_spec *s);

void step_feed(struct step *step, const struct conv_problem *p, const struct dense_spec *s);

/* The producer's and a consumer's share of a step. */
void load_step(const struct dense_kernel *k, ptx_val step, const struct ring_slot *slot);
void multiply_step(const struct dense_kernel *k, struct products *products,
                   const struct ring_slot *slot);

/* ---- dense_drain.c ---- */

/* The sums take the ring's place. */
int staged_bytes(const struct wgmma_tile *tile);

/* All consumers of the cluster must get here. */
void drain_sums(const struct dense_kernel *k, const ptx_var *sums);

#endif
