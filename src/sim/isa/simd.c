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

/* A cast between two of these keeps the bits. Comparing two gives a mask. */
typedef float Floats __attribute__((vector_size(32)));
typedef int32_t Ints __attribute__((vector_size(32)));
typedef uint32_t Bits __attribute__((vector_size(32)));
typedef double Doubles __attribute__((vector_size(64)));
typedef uint64_t WideBits __attribute__((vector_size(64)));

enum {
    MANTISSA_BITS = 23,
    DOUBLE_MANTISSA_BITS = 52,
    KEPT_BITS = 25, /* below the largest term's exponent */
};

#define POWER_OF_TWO_IN(x) ((Floats)(0x7f800000 & (Bits)(x)))
#define SELECT(mask, a, b) (((Bits)(mask) & (Bits)(a)) | (~(Bits)(mask) & (Bits)(b)))

/* Two rows of an accumulator register, added as Hopper's tensor cores do: the old sum and all the
 * exact products are aligned to the largest exponent among them, cut off, and added at once. The
 * result is cut off too. Sums that are not finite, or near the ends of f32's range, are rounded. */
static ALWAYS_INLINE void add_products(Floats *sums, const TileA *a, int row, const Floats *columns,
                                       int depth)
{
    Floats products[MAX_DEPTH_K], old = *sums, rounded = old;
    Bits largest = (Bits)POWER_OF_TWO_IN(old);
    for (int k = 0; k < depth; k++) {
        Floats x = *(const Floats *)a->at[k][row], y = columns[k], product = x * y;
        Bits power = (Bits)(POWER_OF_TWO_IN(x) * POWER_OF_TWO_IN(y));
        largest = SELECT(power > largest, power, largest);
        rounded += product;
        products[k] = product;
    }

    Ints usual = (largest >= bits_of_float(0x1p-100F)) & (largest <= bits_of_float(0x1p120F));
    Floats unit = (Floats)(largest - (KEPT_BITS << MANTISSA_BITS)), scale = 1 / unit;
    Ints total = {0};
    for (int k = 0; k < depth; k++)
        total += __builtin_convertvector((Floats)(usual & (Ints)(products[k] * scale)), Ints);
    Ints before = __builtin_convertvector((Floats)(usual & (Ints)(old * scale)), Ints);

    const int excess = DOUBLE_MANTISSA_BITS - MANTISSA_BITS;
    Doubles sum =
        __builtin_convertvector(total, Doubles) + __builtin_convertvector(before, Doubles);
    Floats cut = __builtin_convertvector((Doubles)((WideBits)sum >> excess << excess), Floats);
    *sums = (Floats)SELECT(usual, cut * unit, rounded);
}

static ALWAYS_INLINE void multiply_tiles_anywhere(float *const sums[4], const TileA *a,
                                                  const TileB *b, int depth)
{
    Floats columns[2][MAX_DEPTH_K]; /* even and odd */
    for (int k = 0; k < depth; k++) {
        Floats all = *(const Floats *)b->at[k];
        columns[0][k] = __builtin_shufflevector(all, all, 0, 1, 2, 3, 0, 1, 2, 3);
        columns[1][k] = __builtin_shufflevector(all, all, 4, 5, 6, 7, 4, 5, 6, 7);
    }
    for (int i = 0; i < 4; i++)
        for (int pair = 0; pair < TILE_ROWS / 4; pair++)
            add_products((Floats *)sums[i] + pair, a, i / 2 * (TILE_ROWS / 2) + 2 * pair,
                         columns[i % 2], depth);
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
