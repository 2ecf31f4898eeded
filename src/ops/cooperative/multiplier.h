/* Multiplies the two tiles in shared memory into the threads' sums, a slice of terms at a time.
 * Warps form a grid over the block's product. Both sides are alike, so either operand can be on
 * either, and each may have its terms or its lines contiguous. */
#ifndef PTXGEN_OPS_COOPERATIVE_MULTIPLIER_H
#define PTXGEN_OPS_COOPERATIVE_MULTIPLIER_H

#include "ops/cooperative/split.h"
#include "ops/cooperative/tile.h"

enum { MAX_FRAGMENTS = 32 };

/* Part of a spec. */
struct product {
    ptx_type math;
    int32_t on_tensor_cores;
    int32_t slice; /* terms */
    int32_t warps[SIDES], warp_lines[SIDES];
};

static inline int product_threads(const struct product *p)
{
    return WARP * p->warps[ROWS] * p->warps[COLUMNS];
}

static inline int product_lines(const struct product *p, enum side side)
{
    return p->warps[side] * p->warp_lines[side];
}

static inline ptx_val warp_first_line(ptx_builder *b, const struct product *p, enum side side)
{
    ptx_val warp = ptx_div(b, ptx_thread_id(b, 0), ptx_int(WARP));
    ptx_val place = (side == ROWS ? ptx_div : ptx_rem)(b, warp, ptx_int(p->warps[COLUMNS]));
    return ptx_mul(b, place, ptx_int(p->warp_lines[side]));
}

/* One side of the product, as a multiplier reads it. */
struct factor {
    const struct product *product;
    enum side side;
    const struct shared_tile *tile;
};

/* What a thread holds of one side's slice. */
struct fragments {
    int count;
    ptx_val at[MAX_FRAGMENTS];
};

struct multiplier {
    int line_unit[SIDES], most_lines[SIDES]; /* of a warp */
    int sharing_lanes[SIDES];                /* so many lanes share a term's lines out */
    int (*slice)(ptx_type math, int sm);
    int (*swizzle)(const struct shared_tile *tile);
    struct spread (*spread)(ptx_builder *b, const struct factor *f);
    void (*read)(ptx_builder *b, const struct factor *f, ptx_ptr start, int first_term,
                 struct fragments *out);
    void (*multiply)(ptx_builder *b, const struct factor f[SIDES],
                     const struct fragments fragments[SIDES], const struct sums *sums);
};

extern const struct multiplier mma_multiplier, fma_multiplier;

static inline const struct multiplier *multiplier_of(const struct product *p)
{
    return p->on_tensor_cores ? &mma_multiplier : &fma_multiplier;
}

/* Tensor cores take f32 in split precision. */
static inline bool product_is_split(const struct product *p)
{
    return p->on_tensor_cores && p->math == PTX_F32;
}

void multiply_split(ptx_builder *b, const struct fragments fragments[SIDES],
                    const struct sums *sums);

/* How many elements a thread reads from shared memory for each term. */
static inline double product_reads(const struct product *p)
{
    const int *lanes = multiplier_of(p)->sharing_lanes;
    return (double)p->warp_lines[ROWS] / lanes[ROWS] +
           (double)p->warp_lines[COLUMNS] / lanes[COLUMNS];
}

#endif
