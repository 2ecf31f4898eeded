/* Decodes and encodes f16, bf16, tf32, f32 and f64. Rounding is done on integers, so that it needs
 * neither the host's rounding mode nor its support for 16-bit types. */
#include "formats.h"

#include <math.h>

typedef struct {
    int exponent_bits, fraction_bits, unused_bits;
} Format;

static const Format formats[] = {
    [F16] = {5, 10}, [BF16] = {8, 7}, [TF32] = {8, 10, 13}, [F32] = {8, 23}, [F64] = {11, 52}};

static uint64_t infinity_of(Format f)
{
    return low_bits((unsigned)f.exponent_bits) << f.fraction_bits;
}

static uint64_t with_sign(Format f, bool negative, uint64_t magnitude)
{
    return ((uint64_t)negative << (f.exponent_bits + f.fraction_bits) | magnitude) << f.unused_bits;
}

/* Whether to round away from zero. `rest` holds the dropped bits, from its top bit down. */
static bool rounds_away(Rounding rounding, bool negative, bool odd, uint64_t rest)
{
    const uint64_t half = UINT64_C(1) << 63;
    if (rounding <= NEAREST_EVEN)
        return rest > half - odd;
    if (rounding == NEAREST_AWAY)
        return rest >= half;
    return rest && rounding == (negative ? DOWNWARD : UPWARD);
}

/* Encodes significand * 2^exponent. */
static uint64_t pack(bool negative, uint64_t significand, int exponent, Format f, Rounding rounding)
{
    if (!significand)
        return with_sign(f, negative, 0);
    int leading = __builtin_clzll(significand), bias = (1 << (f.exponent_bits - 1)) - 1;
    int biased = exponent + 63 - leading + bias;
    int drop = 63 - f.fraction_bits + MAX(0, 1 - biased);
    significand <<= leading;
    uint64_t kept = drop < 64 ? significand >> drop : 0;
    uint64_t rest = drop <= 64 ? significand << (64 - drop) : 1;
    uint64_t bits = ((uint64_t)MAX(0, biased - 1) << f.fraction_bits) + kept +
                    rounds_away(rounding, negative, kept & 1, rest);
    if (bits >= infinity_of(f))
        bits = infinity_of(f) - !rounds_away(rounding, negative, true, UINT64_MAX);
    return with_sign(f, negative, bits);
}

uint64_t encode_integer(bool negative, uint64_t magnitude, Type type, Rounding rounding)
{
    return pack(negative, magnitude, 0, formats[type], rounding);
}

uint64_t encode_real(double value, Type type, Rounding rounding)
{
    Format f = formats[type];
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (type == F64)
        return bits;
    if (isnan(value)) /* the GPU's canonical NaN */
        return with_sign(f, false, low_bits((unsigned)(f.exponent_bits + f.fraction_bits)));
    if (type == F32 && rounding <= NEAREST_EVEN)
        return bits_of_float((float)value);
    if (isinf(value))
        return with_sign(f, value < 0, infinity_of(f));
    int biased = (int)(bits >> 52 & 0x7ff);
    uint64_t significand = (bits & low_bits(52)) | (uint64_t)(biased != 0) << 52;
    return pack(bits >> 63, significand, MAX(biased, 1) - 1023 - 52, f, rounding);
}

double decode_real(uint64_t bits, Type type)
{
    if (type == F16)
        return float_from_half((uint32_t)bits);
    if (type != F64)
        return float_from_bits((uint32_t)bits << (type == BF16 ? 16 : 0));
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* In a conversion, .ftz concerns only the f32 side. */
static void flush_subnormals(const Instruction *in, Type type, Reals values)
{
    if (!in->mod[MOD_FTZ] || (type != F32 && in->type[1]))
        return;
    double least = type == F16 ? 0x1p-14 : type == F64 ? 0x1p-1022 : 0x1p-126;
    EACH_LANE (lane)
        if (fabs(values[lane]) < least)
            values[lane] = copysign(0, values[lane]);
}

void read_reals(const Warp *w, const Operand *operand, Type type, int half, Reals out)
{
    Values bits;
    read_values(w, operand, type, bits);
    type = element_type(type);
    EACH_LANE (lane)
        out[lane] = decode_real(bits[lane] >> 16 * half, type);
    flush_subnormals(w->in, type, out);
}

void encode_results(const Instruction *in, Reals values, Values out)
{
    Type type = element_type(in->type[0]);
    if (in->mod[MOD_RELU])
        EACH_LANE (lane)
            values[lane] = values[lane] <= 0 ? 0 : values[lane];
    if (in->mod[MOD_SAT])
        EACH_LANE (lane)
            values[lane] = values[lane] > 0 ? MIN(values[lane], 1) : 0;
    flush_subnormals(in, type, values);
    if (type == F64)
        memcpy(out, values, sizeof(Values));
    else
        EACH_LANE (lane)
            out[lane] = encode_real(values[lane], type, in->mod[MOD_ROUNDING]);
}
