/* Where the parts of the cooperative kernel meet: loaders and multipliers at an operand's tile in
 * shared memory, multipliers and the writer at the sums that each thread holds. */
#ifndef PTXGEN_OPS_COOPERATIVE_TILE_H
#define PTXGEN_OPS_COOPERATIVE_TILE_H

#include "ops/plan/machine.h"

#include <ptxgen/builder.h>

enum { MAX_THREAD_SUMS = 128 };

/* Part of a spec: `lines` by `depth` elements. A row of memory is a line's terms, or with
 * `lines_inner` a term's lines; its size is a power of two. */
struct shared_tile {
    ptx_type type;
    int32_t lines, depth;
    int32_t lines_inner;
    int32_t swizzle; /* neighbouring rows trade pieces of so many bytes, to spread over banks */
};

static inline int shared_tile_bytes(const struct shared_tile *tile)
{
    return tile->lines * tile->depth * ptx_type_size(tile->type);
}

/* A thread's own coordinate plus a constant. Kept apart, most constants cost no instruction. */
struct coordinate {
    ptx_val own;
    int more;
};

ptx_ptr shared_tile_at(ptx_builder *b, const struct shared_tile *tile, ptx_ptr start,
                       struct coordinate line, struct coordinate term);

/* The rows, or columns, of the block's product that a thread holds: `count` of them, in runs of
 * neighbours that start `step` apart. */
struct spread {
    ptx_val first;
    int count, run, step;
};

static inline int spread_offset(const struct spread *spread, int i)
{
    return i / spread->run * spread->step + i % spread->run;
}

enum side { ROWS, COLUMNS, SIDES };

static inline enum side other_side(enum side side)
{
    return side == ROWS ? COLUMNS : ROWS;
}

struct sums {
    struct spread spread[SIDES];
    ptx_var at[MAX_THREAD_SUMS];
};

static inline int sums_count(const struct sums *sums)
{
    return sums->spread[ROWS].count * sums->spread[COLUMNS].count;
}

static inline ptx_var sum_at(const struct sums *sums, int row, int column)
{
    return sums->at[row * sums->spread[COLUMNS].count + column];
}

/* The two rows by two columns of sums that one mma.sync adds to. */
struct quad {
    ptx_var at[4];
};

static inline struct quad sums_quad(const struct sums *sums, int row, int column)
{
    return (struct quad){{sum_at(sums, row, column), sum_at(sums, row, column + 1),
                          sum_at(sums, row + 1, column), sum_at(sums, row + 1, column + 1)}};
}

#endif
