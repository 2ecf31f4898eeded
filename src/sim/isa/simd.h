/* The few loops that decide how fast tests run. On x86-64 each also has an AVX2 and FMA version. */
#ifndef SIM_SIMD_H
#define SIM_SIMD_H

#include "program.h"

enum { TILE_ROWS = 16, TILE_COLUMNS = 8, MAX_DEPTH_K = 16, QUAD = 4 };

/* The operands of a 16x8 product, laid out to match the accumulator registers, in which lane
 * 4g + t holds rows g and g + 8 of columns 2t and 2t + 1. */
typedef struct {
    _Alignas(32) float at[MAX_DEPTH_K][TILE_ROWS][QUAD]; /* each element once for each t */
} TileA;

typedef struct {
    _Alignas(32) float at[MAX_DEPTH_K][TILE_COLUMNS]; /* see column_slot */
} TileB;

/* Even columns come first. */
static inline int column_slot(int column)
{
    return column % 2 * QUAD + column / 2;
}

/* Adds a * b to four rows of accumulators. */
void multiply_tiles(float *const sums[4], const TileA *a, const TileB *b, int depth);
/* Decodes `count` elements of f16, bf16 or tf32; a multiple of WARP_SIZE. */
void widen_elements(float *out, const void *in, int count, Type type);
/* a * b + c for a warp, rounded once. */
void fuse_floats(float *out, const float *a, const float *b, const float *c);
void fuse_doubles(double *out, const double *a, const double *b, const double *c);

/* mma.c. Decodes A from the registers of one warp. */
void read_tile_a(const Warp *w, const Operand *registers, int count, Type type, TileA *a);

#endif
