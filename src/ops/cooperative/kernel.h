/* The cooperative matrix kernel: every thread copies, multiplies and writes. */
#ifndef PTXGEN_OPS_COOPERATIVE_KERNEL_H
#define PTXGEN_OPS_COOPERATIVE_KERNEL_H

#include "ops/cooperative/loader.h"
#include "ops/cooperative/multiplier.h"
#include "ops/cooperative/writer.h"

enum operand { PIXELS, WEIGHTS, OPERANDS };

/* The kernel's arguments are the matrices "x", "w" and "y", and the epilogue's. */
struct cooperative_spec {
    struct loader_spec loaders[OPERANDS];
    struct product product;
    struct writer_spec writer;
    int32_t groups, channel_tiles;
    int32_t steps, folds;
    int32_t resident, shared_bytes;
};

static inline enum side side_of(const struct cooperative_spec *s, enum operand operand)
{
    enum side pixels = (enum side)s->writer.pixel_side;
    return operand == PIXELS ? pixels : other_side(pixels);
}

static inline int tile_lines(const struct cooperative_spec *s, enum operand operand)
{
    return product_lines(&s->product, side_of(s, operand));
}

generator_fn generate_cooperative;

/* What one block multiplies. If the steps are known only at run time, the spec has MANY_STEPS. */
struct block_operands {
    struct matrix matrices[OPERANDS];
    ptx_val first_lines[OPERANDS], steps;
    const struct block_place *place; /* NULL if the spec's writer is not used */
};

enum { MANY_STEPS = INT32_MAX };

/* All of the kernel but its writer. Shared memory is free afterwards. */
void multiply_operands(ptx_builder *b, const struct cooperative_spec *s,
                       const struct block_operands *operands, struct sums *sums);

#endif
