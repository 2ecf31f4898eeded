/* Turns the threads' sums into outputs. The product's columns are the output's contiguous axis. */
#ifndef PTXGEN_OPS_COOPERATIVE_WRITER_H
#define PTXGEN_OPS_COOPERATIVE_WRITER_H

#include "ops/cooperative/matrix.h"
#include "ops/cooperative/multiplier.h"

/* Part of a spec. */
struct writer_spec {
    struct matrix_form form;
    struct epilogue epilogue;
    int32_t lines[SIDES], threads;
    int32_t pixel_side;
    int32_t vector;       /* elements of one store */
    int32_t terms_offset; /* in shared memory, clear of all else */
};

/* The side of the product that this output's pixels should be on. */
enum side writer_pixel_side(const struct matrix_view *y);

struct writer_spec writer_plan(const struct matrix_view *y, const struct epilogue *epilogue,
                               const struct product *product);

/* The writer uses this much of shared memory, from its start. */
int writer_bytes(const struct writer_spec *s);

/* Which part of the output a block computes. The channel counts within the group. */
struct block_place {
    ptx_val pixel, channel, group;
};

static inline int writer_channels(const struct writer_spec *s)
{
    return s->lines[other_side(s->pixel_side)];
}

/* Sets the epilogue's operands on their way. A barrier must come between this and write_sums. */
void prepare_writing(ptx_builder *b, const struct writer_spec *s, const struct signature *args,
                     const struct block_place *place);

/* No thread may still use shared memory. */
void write_sums(ptx_builder *b, const struct writer_spec *s, const struct signature *args,
                const struct block_place *place, const struct sums *sums);

#endif
