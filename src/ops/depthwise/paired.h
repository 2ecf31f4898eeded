/* The depthwise kernel on pairs of channels, between its generator and its engine. */
#ifndef PTXGEN_OPS_DEPTHWISE_PAIRED_H
#define PTXGEN_OPS_DEPTHWISE_PAIRED_H

#include "ops/conv/problem.h"

enum {
    PAIRED_CHANNELS = 8, /* of a warp: 16 bytes of a pixel */
    PAIRED_COLUMNS = 4,  /* of a patch, and of a block of the band */
    PAIRED_PATCHES = 16, /* of a tile, at most */
    PAIRED_MAX_ROWS = 5,
    PAIRED_MAX_BLOCKS = 32, /* in the bands of all the filter's rows */
    PAIRED_BUFFERS = 2,
    PAIRED_BARRIER_BYTES = 2 * PAIRED_BUFFERS * 8,
};

struct paired_config {
    int32_t rows;          /* of a patch */
    int32_t patches[AXES]; /* in a tile; along C, the warps side by side */
};

/* Buffers for a tile's pixels, each of which is a swizzled row of channels. */
struct pixel_box {
    int32_t extent[AXES];
    int32_t offset, bytes; /* of the first buffer in dynamic shared memory, and up to the next */
};

struct paired_spec {
    struct paired_config config;
    struct window window;
    struct epilogue epilogue;
    ptx_type math;
    struct pixel_box in, out;
    int32_t blocks; /* of the band of one filter row */
    int32_t slabs;  /* of channels, each with blocks of its own */
    int32_t barrier_offset;
};

static inline int paired_patches(const struct paired_config *c)
{
    return c->patches[AXIS_N] * c->patches[AXIS_H] * c->patches[AXIS_W];
}

static inline int paired_threads(const struct paired_config *c)
{
    return WARP * c->patches[AXIS_C];
}

static inline int pixel_box_row_bytes(const struct pixel_box *box)
{
    return 2 * box->extent[AXIS_C];
}

static inline int pixel_box_pixels(const struct pixel_box *box)
{
    return box->extent[AXIS_N] * box->extent[AXIS_H] * box->extent[AXIS_W];
}

generator_fn generate_paired;

#endif
