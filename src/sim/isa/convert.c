/* cvt, between any two of the integer and floating-point types. The first type is the result's. */
#include "form.h"
#include "formats.h"

#include <math.h>

static uint64_t greatest(Type type)
{
    return low_bits(8 * type_bytes(type) - type_is_signed(type));
}

static uint64_t least(Type type)
{
    return type_is_signed(type) ? ~greatest(type) : 0;
}

static uint64_t saturate(uint64_t value, Type from, Type to)
{
    if (type_is_signed(from) && (int64_t)value < 0)
        return (uint64_t)MAX((int64_t)value, (int64_t)least(to));
    return MIN(value, greatest(to));
}

static double round_to_integral(double value, Rounding rounding)
{
    if (rounding == NEAREST_EVEN)
        return rint(value);
    return rounding == TO_ZERO ? trunc(value) : rounding == DOWNWARD ? floor(value) : ceil(value);
}

/* A NaN gives 0, except that with 64 bits on either side it gives only the top bit. */
static uint64_t integer_from_real(double value, Type from, Type to)
{
    if (isnan(value))
        return from == F64 || type_bytes(to) == 8
                   ? extend(UINT64_C(1) << (8 * type_bytes(to) - 1), to)
                   : 0;
    if (value >= (double)greatest(to))
        return greatest(to);
    if (value <= (double)(int64_t)least(to))
        return least(to);
    return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

static uint64_t real_from_integer(const Instruction *in, uint64_t value)
{
    bool negative = type_is_signed(in->type[1]) && (int64_t)value < 0;
    if (in->mod[MOD_SAT])
        return encode_integer(false, !negative && value, in->type[0], NEAREST_EVEN);
    return encode_integer(negative, negative ? 0 - value : value, in->type[0],
                          in->mod[MOD_ROUNDING]);
}

static void convert_integers(const Warp *w, const Instruction *in, Values out)
{
    Type to = in->type[0], from = in->type[1];
    read_values(w, arg(in, 1), from, out);
    if (type_is_real(to))
        EACH_LANE (lane)
            out[lane] = real_from_integer(in, out[lane]);
    else if (in->mod[MOD_SAT])
        EACH_LANE (lane)
            out[lane] = saturate(out[lane], from, to);
    else
        EACH_LANE (lane)
            out[lane] = extend(out[lane], to);
}

static void convert_reals(const Warp *w, const Instruction *in, const Operand *source, Values out)
{
    Reals values;
    read_reals(w, source, in->type[1], 0, values);
    if (in->mod[MOD_INTEGRAL])
        EACH_LANE (lane)
            values[lane] = round_to_integral(values[lane], in->mod[MOD_INTEGRAL]);
    if (type_is_real(in->type[0]))
        encode_results(in, values, out);
    else
        EACH_LANE (lane)
            out[lane] = integer_from_real(values[lane], in->type[1], in->type[0]);
}

static void run_cvt(Warp *w, const Instruction *in)
{
    Values out;
    if (type_is_real(in->type[1]))
        convert_reals(w, in, arg(in, 1), out);
    else
        convert_integers(w, in, out);
    write_values(w, arg(in, 0), out);
}

static void run_cvt_pair(Warp *w, const Instruction *in)
{
    Values high, low;
    convert_reals(w, in, arg(in, 1), high);
    convert_reals(w, in, arg(in, 2), low);
    EACH_LANE (lane)
        low[lane] |= high[lane] << 16;
    write_values(w, arg(in, 0), low);
}

/* Widening to f32 is in the inner loop of every 16-bit kernel without tensor cores. */
static void run_widen(Warp *w, const Instruction *in)
{
    const uint32_t *halves = row(w, arg(in, 1));
    float out[WARP_SIZE];
    if (in->type[1] == F16)
        EACH_LANE (lane)
            out[lane] = float_from_half(halves[lane]);
    else
        EACH_LANE (lane)
            out[lane] = float_from_bits(halves[lane] << 16);
    write_words(w, arg(in, 0), out);
}

/* And narrowing is in every epilogue. With two sources, the first gives the high half. */
static void run_narrow(Warp *w, const Instruction *in)
{
    uint32_t out[WARP_SIZE] = {0};
    for (int i = 1; arg_length(in, i); i++) {
        const float *values = row(w, arg(in, i));
        if (element_type(in->type[0]) == F16)
            EACH_LANE (lane)
                out[lane] = out[lane] << 16 | half_from_float(values[lane]);
        else
            EACH_LANE (lane)
                out[lane] = out[lane] << 16 | brain_from_float(values[lane]);
    }
    write_words(w, arg(in, 0), out);
}

static const char *check_rounding(const Instruction *in)
{
    Type to = in->type[0], from = in->type[1];
    bool rounds = in->mod[MOD_ROUNDING], integral = in->mod[MOD_INTEGRAL];
    if (!type_is_real(to) && type_is_real(from))
        return integral ? NULL : "it needs .rni, .rzi, .rmi or .rpi";
    if (type_is_real(to) && (!type_is_real(from) || type_bytes(to) < type_bytes(from)))
        return rounds ? NULL : "it needs .rn, .rz, .rm or .rp";
    if (type_is_real(to) && type_bytes(to) == type_bytes(from))
        return rounds && to == from ? "it takes only an integer rounding" : NULL;
    return rounds || integral ? "it takes no rounding" : NULL;
}

#define ROUNDINGS "rn|rz|rm|rp|rni|rzi|rmi|rpi?"
#define NUMBERS   "u8|s8|" INTEGERS "|f16|f32|f64"

const Form convert_forms[] = {
    {"cvt.f32.f16", "T u", run_widen},
    {"cvt.f32.bf16", "T u", run_widen, 80, 71},
    {"cvt.rn f16.f32|bf16.f32", "T u", run_narrow},
    {"cvt.rn f16x2.f32|bf16x2.f32", "T u u", run_narrow, 80, 70},
    {"cvt rn|rz relu? f16x2.f32|bf16x2.f32", "T u u", run_cvt_pair, 80, 70},
    {"cvt rn|rz relu? f16.f32|bf16.f32", "T u", run_cvt},
    {"cvt rna tf32.f32", "T u", run_cvt},
    {"cvt rn|rz relu? tf32.f32", "T u", run_cvt, 90, 78},
    {"cvt " ROUNDINGS " ftz? sat? " NUMBERS " " NUMBERS, "V y", run_cvt, 0, 0, check_rounding},
    {"cvt " ROUNDINGS " ftz? bf16 bf16|" NUMBERS, "V y", run_cvt, 90, 78, check_rounding},
    {0},
};
