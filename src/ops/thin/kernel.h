/* The parts of the thin kernel. */
#ifndef PTXGEN_OPS_THIN_KERNEL_H
#define PTXGEN_OPS_THIN_KERNEL_H

#include "ops/thin/thin.h"

/* What a thread knows from the start. */
struct thin_thread {
    ptx_builder *b;
    const struct thin *t;
    const struct signature *args;
    ptx_val lane, warp;
    ptx_val quad, member; /* lane / 4 and lane % 4 */
    ptx_val slab_start;   /* the block's first output channel */
};

/* Input channels up to the bundle of an output channel, from where that is counted. */
ptx_val thin_bundle_start(const struct thin_thread *k, ptx_val output);

/* Fills the filter table and the table of places. A barrier must follow. */
void thin_fill_tables(const struct thin_thread *k);

/* Where a thread's share of its warp's job lies. */
struct thin_job {
    ptx_ptr in[2], out[2]; /* for its positions in each half of a product */
    ptx_val exists[2];
    ptx_val cells[2][AXES]; /* of its first outputs there, in the tile */
    ptx_ptr filter, places;
    struct channel_terms terms[THIN_MAX_FRAGMENTS][2];
    ptx_var sums[THIN_MAX_PRODUCTS][4];
    ptx_val origin[AXES]; /* of the tile in hand */
    ptx_val twins[THIN_MAX_PRODUCTS][4];
};

void thin_job_locate(const struct thin_thread *k, struct thin_job *job);
void thin_job_clear(const struct thin_thread *k, struct thin_job *job);
void thin_job_fetch_twins(const struct thin_thread *k, struct thin_job *job);
void thin_job_multiply(const struct thin_thread *k, const struct thin_job *job, ptx_val chunk,
                       ptx_val buffer);

/* Puts the finished sums into the output box, `shift` elements further on. */
void thin_job_write(const struct thin_thread *k, const struct thin_job *job, ptx_val shift);

#endif
