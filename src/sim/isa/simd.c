/* Each loop is written once, and compiled both for any host and for AVX2. The compiler may fuse
 * the multiplies and adds of this file: a product of 16-bit or tf32 values is exact in f32, so
 * both versions give the same sums. */
#include "simd.h"

#include "formats.h"

#include <math.h>

#ifdef __x86_64__
#define DISPATCH(name, parameters, arguments)                                                      \
    __attribute__((target("avx2,fma"))) static void name##_avx2 parameters                         \
    {                                                                                              \
        name##_anywhere arguments;                                                                 \
    }                                                                                              \
    void name parameters                                                                           \
    {                                                                                              \
        if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))                       \
            name##_avx2 arguments;                                                                 \
        else                                                                                       \
            name##_anywhere arguments;                                                             \
    }
#else
#define DISPATCH(name, parameters, arguments)                                                      \
    void name parameters                                                                           \
    {                                                                                              \
        name##_anywhere arguments;                                                                 \
    }
#endif

typedef float Eight __attribute__((vector_size(32)));

/* Rows 0..7 or 8..15: two registers, whose eight vectors stay in the host's registers. */
static ALWAYS_INLINE void multiply_half(float *const sums[2], const TileA *a, const TileB *b,
                                        int depth, int first_row)
{
    Eight *even = (Eight *)sums[0], *odd = (Eight *)sums[1];
    Eight e0 = even[0], e1 = even[1], e2 = even[2], e3 = even[3];
    Eight o0 = odd[0], o1 = odd[1], o2 = odd[2], o3 = odd[3];
    for (int k = 0; k < depth; k++) {
        const Eight *rows = (const Eight *)a->at[k][first_row];
        Eight columns = *(const Eight *)b->at[k];
        Eight be = __builtin_shufflevector(columns, columns, 0, 1, 2, 3, 0, 1, 2, 3);
        Eight bo = __builtin_shufflevector(columns, columns, 4, 5, 6, 7, 4, 5, 6, 7);
        e0 += rows[0] * be, e1 += rows[1] * be, e2 += rows[2] * be, e3 += rows[3] * be;
        o0 += rows[0] * bo, o1 += rows[1] * bo, o2 += rows[2] * bo, o3 += rows[3] * bo;
    }
    even[0] = e0, even[1] = e1, even[2] = e2, even[3] = e3;
    odd[0] = o0, odd[1] = o1, odd[2] = o2, odd[3] = o3;
}

static ALWAYS_INLINE void multiply_tiles_anywhere(float *const sums[4], const TileA *a,
                                                  const TileB *b, int depth)
{
    multiply_half(sums, a, b, depth, 0);
    multiply_half(sums + 2, a, b, depth, TILE_ROWS / 2);
}

/* Tensor cores ignore the low 13 bits of a tf32 operand. */
static ALWAYS_INLINE void widen_elements_anywhere(float *restrict out, const void *restrict in,
                                                  int count, Type type)
{
    const uint16_t *halves = in;
    const uint32_t *words = in;
    for (int i = 0; i < count; i += WARP_SIZE) {
        if (type == F16)
            EACH_LANE (lane)
                out[i + lane] = float_from_half(halves[i + lane]);
        else if (type == BF16)
            EACH_LANE (lane)
                out[i + lane] = float_from_bits((uint32_t)halves[i + lane] << 16);
        else
            EACH_LANE (lane)
                out[i + lane] = float_from_bits(words[i + lane] >> 13 << 13);
    }
}

static ALWAYS_INLINE void fuse_floats_anywhere(float *restrict out, const float *a, const float *b,
                                               const float *c)
{
    EACH_LANE (lane)
        out[lane] = fmaf(a[lane], b[lane], c[lane]);
}

static ALWAYS_INLINE void fuse_doubles_anywhere(double *restrict out, const double *a,
                                                const double *b, const double *c)
{
    EACH_LANE (lane)
        out[lane] = fma(a[lane], b[lane], c[lane]);
}

DISPATCH(multiply_tiles, (float *const sums[4], const TileA *a, const TileB *b, int depth),
         (sums, a, b, depth))
DISPATCH(widen_elements, (float *out, const void *in, int count, Type type), (out, in, count, type))
DISPATCH(fuse_floats, (float *out, const float *a, const float *b, const float *c), (out, a, b, c))
DISPATCH(fuse_doubles, (double *out, const double *a, const double *b, const double *c),
         (out, a, b, c))
