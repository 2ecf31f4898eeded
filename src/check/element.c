/* Conversions between double and the storage types, rounding once so that ties come out right. */
#include "check/element.h"

#include <math.h>
#include <stdbool.h>

/* A 16-bit format: a sign, then the exponent, then the fraction. */
struct format {
    int fraction_bits;
    int bias;
    uint16_t infinity; /* also the mask of the exponent */
};

enum { SIGN_BIT = 0x8000 };

static struct format format_of(ptx_type type)
{
    return type == PTX_F16 ? (struct format){10, 15, 0x7c00} : (struct format){7, 127, 0x7f80};
}

static uint16_t encode(struct format format, double value)
{
    if (isnan(value))
        return format.infinity | 1;
    uint16_t sign = signbit(value) ? SIGN_BIT : 0;
    int exponent = value == 0 ? -format.bias : ilogb(value);
    if (exponent > format.bias)
        return sign | format.infinity;
    if (exponent < 1 - format.bias)
        exponent = 1 - format.bias;
    /* The leading one, or a carry out of the fraction, adds itself to the exponent field. */
    int significand = (int)rint(ldexp(fabs(value), format.fraction_bits - exponent));
    return (uint16_t)(sign |
                      (((exponent + format.bias - 1) << format.fraction_bits) + significand));
}

static double decode(struct format format, uint16_t bits)
{
    int one = 1 << format.fraction_bits;
    int fraction = bits & (one - 1);
    int field = (bits & format.infinity) >> format.fraction_bits;
    double size;
    if ((bits & format.infinity) == format.infinity)
        size = fraction ? NAN : INFINITY;
    else if (field == 0)
        size = ldexp(fraction, 1 - format.bias - format.fraction_bits);
    else
        size = ldexp(one + fraction, field - format.bias - format.fraction_bits);
    return bits & SIGN_BIT ? -size : size;
}

double check_round(ptx_type type, double value)
{
    if (type == PTX_F16 || type == PTX_BF16)
        return decode(format_of(type), encode(format_of(type), value));
    return type == PTX_F64 ? value : (float)value;
}

double check_load(ptx_type type, const void *elements, int64_t index)
{
    if (type == PTX_F16 || type == PTX_BF16)
        return decode(format_of(type), ((const uint16_t *)elements)[index]);
    return type == PTX_F64 ? ((const double *)elements)[index] : ((const float *)elements)[index];
}

void check_store(ptx_type type, void *elements, int64_t index, double value)
{
    if (type == PTX_F16 || type == PTX_BF16)
        ((uint16_t *)elements)[index] = encode(format_of(type), value);
    else if (type == PTX_F64)
        ((double *)elements)[index] = value;
    else
        ((float *)elements)[index] = (float)value;
}

/* These loops have no early exit, so that the compiler vectorises them. */
static bool all_finite(ptx_type type, const void *elements, int64_t count)
{
    unsigned faults = 0;
    if (type == PTX_F16 || type == PTX_BF16) {
        uint16_t mask = format_of(type).infinity;
        for (int64_t i = 0; i < count; i++)
            faults |= (((const uint16_t *)elements)[i] & mask) == mask;
    } else if (type == PTX_F64) {
        for (int64_t i = 0; i < count; i++)
            faults |= !isfinite(((const double *)elements)[i]);
    } else {
        for (int64_t i = 0; i < count; i++)
            faults |= !isfinite(((const float *)elements)[i]);
    }
    return faults == 0;
}

int64_t check_finite_prefix(ptx_type type, const void *elements, int64_t count)
{
    if (all_finite(type, elements, count))
        return count;
    int64_t length = 0;
    while (isfinite(check_load(type, elements, length)))
        length++;
    return length;
}
