/* Floating-point formats. A double holds every value of every format, so instructions compute in
 * double and round once, here. */
#ifndef SIM_FORMATS_H
#define SIM_FORMATS_H

#include "machine/lanes.h"

typedef double Reals[WARP_SIZE];

/* The type of each half of a packed pair; any other type is its own element. */
static inline Type element_type(Type type)
{
    return type == F16X2 ? F16 : type == BF16X2 ? BF16 : type;
}

static inline float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t bits_of_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Widens the f16 in the low half. It has no branches, so loops over it vectorise. */
static inline float float_from_half(uint32_t half)
{
    const uint32_t rebias = (127 - 15) << 23, top = 31 << 23;
    uint32_t magnitude = (half & 0x7fff) << 13, exponent = magnitude & top;
    uint32_t normal = magnitude + rebias + (exponent == top ? rebias : 0);
    uint32_t subnormal = bits_of_float((float)(int32_t)(half & 0x3ff) * 0x1p-24f);
    uint32_t is_normal = exponent ? UINT32_MAX : 0;
    return float_from_bits((normal & is_normal) | (subnormal & ~is_normal) | (half & 0x8000) << 16);
}

/* These two round to nearest even, and have no branches either. Adding one half makes the host
 * round a small value at the last bit of a subnormal f16. */
static inline uint32_t half_from_float(float value)
{
    const int32_t rebias = (127 - 15) << 23, least_normal = rebias + (1 << 23);
    int32_t magnitude = bits_of_float(value) & INT32_MAX;
    int32_t normal = (magnitude - rebias + 0xfff + (magnitude >> 13 & 1)) >> 13;
    uint32_t subnormal =
        bits_of_float(float_from_bits((uint32_t)magnitude) + 0.5f) - bits_of_float(0.5f);
    uint32_t is_normal = magnitude >= least_normal ? UINT32_MAX : 0;
    uint32_t half = ((uint32_t)MIN(normal, 0x7c00) & is_normal) | (subnormal & ~is_normal);
    return value != value ? 0x7fff : half | (bits_of_float(value) >> 16 & 0x8000);
}

static inline uint32_t brain_from_float(float value)
{
    uint32_t bits = bits_of_float(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* These take element types. Decoding ignores bits above the element. */
double decode_real(uint64_t bits, Type type);
uint64_t encode_real(double value, Type type, Rounding rounding);
uint64_t encode_integer(bool negative, uint64_t magnitude, Type type, Rounding rounding);

/* Reads element `half` (0 unless the type is a pair) of an operand, and applies .ftz. */
void read_reals(const Warp *w, const Operand *operand, Type type, int half, Reals out);
/* Applies the instruction's .relu, .sat, rounding and .ftz, and encodes in its first type. */
void encode_results(const Instruction *in, Reals values, Values out);

#endif
