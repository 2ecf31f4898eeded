/* Thin layers on mma.sync: few input channels, narrow groups, or few output channels.
 *
 * These are bound by memory, and their filters are small. So a persistent block keeps the filter
 * of a slab of output channels in shared memory, and walks over tiles of pixels. Each tile's inputs
 * come into one box and its outputs leave from another, both in wide accesses in any layout.
 *
 * A warp has one job in each tile: 16 positions by some blocks of 8 channels. A position is a strip
 * of `rows` pixels, one below the other, and each row of the strips is a product of its own. The
 * sum runs in steps of 32 bytes of terms, and a table tells where in the input box each term lies.
 * The two engines differ in how they read the terms:
 *
 * - `thin_gather` loads them one or two at a time from a plain copy of the input, so that the taps
 *   and channels of a first layer fill the steps with no padding of its channels.
 * - `thin_matrix` loads 16 bytes of channels at a time with ldmatrix, from a pixel-major box, and
 *   uses them for every row of the strip that sees them. Groups that are not multiples of 8
 *   channels are bundled until they are, with a block-diagonal filter. A deep input comes in
 *   chunks of channels.
 */
#ifndef PTXGEN_OPS_THIN_THIN_H
#define PTXGEN_OPS_THIN_THIN_H

#include "ops/conv/problem.h"
#include "ops/stage/ragged.h"
#include "ops/stage/stream.h"

enum {
    THIN_POSITIONS = 16,     /* of a warp */
    THIN_BLOCK = 8,          /* channels */
    THIN_MAX_ROWS = 8,       /* of a strip */
    THIN_MAX_PRODUCTS = 32,  /* rows times blocks of a job, each with four sums in a thread */
    THIN_MAX_FRAGMENTS = 16, /* of the filter in one step of a job */
    THIN_FRAGMENT_BYTES = 256,
    THIN_ALL_OUTPUTS = 1 << 30, /* of a lone bundle, so that no job overhangs into another */
};

struct thin_config {
    int32_t gathers;
    int32_t rows, blocks;    /* of a job */
    int32_t positions[AXES]; /* in a tile; along C, the jobs side by side */
    int32_t chunk;           /* of a bundle's input channels, in the box at a time */
    int32_t buffers;         /* copies of the input box */
};

/* Channels that meet only each other. */
struct channel_set {
    int32_t inputs, outputs;
};

/* The order of a chunk's terms. They are counted through `extent` in the order of the input box,
 * in runs of `run` neighbours, each of which lies `lead` terms into a stretch of `padded_run`. */
struct thin_terms {
    int32_t extent[AXES];
    int32_t run, lead, padded_run;
    int32_t half_steps;
    int32_t filter_rows; /* taps along H that share each step, and so are not counted as terms */
    int32_t in_words;    /* the terms of each register are one aligned word of the box */
};

/* A spec. Offsets are bytes of dynamic shared memory. */
struct thin {
    struct thin_config config;
    struct window window;
    struct epilogue epilogue;
    ptx_type math;
    struct channel_set group, bundle;
    struct box in, out;
    struct thin_terms terms;
    ptx_pad_mode pad_modes[AXES];
    int32_t pitch[AXES];     /* of the input's axes in its box */
    int32_t merged;          /* channels that the input box counts as part of W; else 1 */
    int32_t shift;           /* the cell along W under a tile's first output and first tap */
    int32_t strip_axis;      /* H; or W, where a strip's pixels lie a row of positions apart */
    int32_t ragged;          /* the output box is a ragged_box */
    int32_t paired;          /* a thread's two positions are neighbours along W, not 8 apart */
    int32_t twin_partner;    /* as thin_partner, for sums that are a vector in the output itself */
    int32_t weights_in_load; /* neighbouring terms that one load of the filter brings */
    int32_t slabs, chunks;
    int32_t filter_offset, places_offset, shared_bytes;
    int32_t threads, resident;
};

static inline int thin_positions(const struct thin_config *c)
{
    const int32_t *positions = c->positions;
    return positions[AXIS_N] * positions[AXIS_D] * positions[AXIS_H] * positions[AXIS_W];
}

static inline int thin_steps(const struct thin *t)
{
    return (t->terms.half_steps + 1) / 2;
}

static inline int thin_terms_in_word(const struct thin *t)
{
    return t->math == PTX_TF32 ? 1 : 2;
}

/* The filter table is [chunk][step][job along C][filter row][block] of fragments. */
static inline int thin_job_fragments(const struct thin *t)
{
    return t->terms.filter_rows * t->config.blocks;
}

/* The table of places is [step][lane % 4] of this many offsets into the input box. */
static inline int thin_places(const struct thin *t)
{
    return t->terms.in_words ? 2 : 4;
}

/* Sums i and i + this of a product are neighbours in the output box, unless this is 0. */
static inline int thin_partner(const struct thin *t)
{
    return t->out.pitch[AXIS_C] == 1 ? 1 : t->paired ? 2 : 0;
}

/* ---- Planning ---- */

struct channel_set thin_bundle(const struct conv_problem *p);
int thin_strip_axis(const struct conv_problem *p);

/* False if the config does not fit the target. */
bool thin_lay_out(const struct conv_problem *p, const struct thin_config *config,
                  const ptx_target *target, struct thin *t);

/* Pixels from one row of a strip to the next. */
int thin_row_step(const struct thin *t);

/* Cells of the input box from a position to what a row of its strip sees through a filter row. */
int thin_row_cell(const struct thin *t, int row, int filter_row);

/* The least such cell past `cell`, or -1. */
int thin_next_row_cell(const struct thin *t, int cell);

int64_t thin_tiles(const struct conv_problem *p, const struct thin *t);

/* The blocks that share the tiles of each slab. */
int64_t thin_walkers(const struct conv_problem *p, const struct thin *t, const ptx_target *target);

/* What no config beats. */
double thin_least_microseconds(const struct conv_problem *p, const ptx_target *target);
double thin_microseconds(const struct conv_problem *p, const struct thin *t,
                         const ptx_target *target);

/* ---- Generating ---- */

generator_fn thin_generate;

#endif
