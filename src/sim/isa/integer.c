/* Integer, bit and predicate arithmetic. Operands are extended to 64 bits as their type says, so
 * one expression serves every width. */
#include "form.h"
#include "machine/lanes.h"

__extension__ typedef unsigned __int128 Wide;

/* One lane's sources, and the first type's width and sign. */
typedef struct {
    uint64_t a, b, c;
    unsigned bits;
    bool is_signed;
} Inputs;

/* The second and third sources have the first type, unless they are wider or narrower by rule. */
static Type source_type(const Instruction *in, int index)
{
    unsigned bytes = arg(in, index)->bytes;
    return bytes == type_bytes(in->type[0]) ? in->type[0] : bytes == 8 ? U64 : U32;
}

static ALWAYS_INLINE void apply(Warp *w, const Instruction *in, int sources, uint64_t (*op)(Inputs))
{
    Values v[3], out;
    for (int i = 0; i < sources; i++)
        read_values(w, arg(in, i + 1), source_type(in, i + 1), v[i]);
    unsigned bits = 8 * type_bytes(in->type[0]);
    bool is_signed = type_is_signed(in->type[0]);
    EACH_LANE (lane)
        out[lane] = op((Inputs){v[0][lane], sources > 1 ? v[1][lane] : 0,
                                sources > 2 ? v[2][lane] : 0, bits, is_signed});
    write_values(w, arg(in, 0), out);
}

/* Where a result's low bits depend only on its sources' low bits, narrow rows need no extending. */
static ALWAYS_INLINE void apply_wrapping(Warp *w, const Instruction *in, int sources,
                                         uint64_t (*op)(Inputs))
{
    if (arg(in, 0)->bytes == 8) {
        apply(w, in, sources, op);
        return;
    }
    const uint32_t *a = row(w, arg(in, 1)), *b = row(w, arg(in, MIN(sources, 2))),
                   *c = row(w, arg(in, sources));
    uint32_t out[WARP_SIZE];
    EACH_LANE (lane)
        out[lane] = (uint32_t)op((Inputs){a[lane], b[lane], c[lane]});
    write_words(w, arg(in, 0), out);
}

static bool is_less(Inputs x)
{
    return x.is_signed ? (int64_t)x.a < (int64_t)x.b : x.a < x.b;
}

static bool is_negative(Inputs x, uint64_t value)
{
    return x.is_signed && (int64_t)value < 0;
}

static uint64_t high_product(Inputs x)
{
    if (x.bits < 64)
        return x.a * x.b >> x.bits;
    uint64_t high = (uint64_t)((Wide)x.a * x.b >> 64);
    return high - (is_negative(x, x.a) ? x.b : 0) - (is_negative(x, x.b) ? x.a : 0);
}

/* PTX leaves division by zero unspecified, so it gives poison. */
static uint64_t quotient(Inputs x)
{
    if (!x.b)
        return UINT64_MAX;
    if (!x.is_signed)
        return x.a / x.b;
    return x.b == UINT64_MAX ? 0 - x.a : (uint64_t)((int64_t)x.a / (int64_t)x.b);
}

/* The count of a shift is unsigned, whatever the type. */
static uint64_t shifted_right(Inputs x)
{
    uint64_t fill = is_negative(x, x.a) ? UINT64_MAX : 0;
    return x.b > 63 ? fill : ((x.a ^ fill) >> x.b) ^ fill;
}

static uint64_t bit_field(Inputs x)
{
    unsigned start = x.b & 0xff, length = x.c & 0xff;
    x.b = start;
    uint64_t field = shifted_right(x) & low_bits(length);
    bool negative = x.is_signed && length && x.a >> MIN(start + length - 1, 63) & 1;
    return negative ? field | ~low_bits(length) : field;
}

static uint64_t permuted(Inputs x)
{
    uint64_t bytes = x.b << 32 | x.a, result = 0;
    for (int i = 0; i < 4; i++) {
        unsigned selector = x.c >> 4 * i & 15;
        uint64_t byte = bytes >> 8 * (selector & 7) & 0xff;
        result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return result;
}

static uint64_t reversed(Inputs x)
{
    uint64_t result = 0;
    for (unsigned i = 0; i < x.bits; i++)
        result = result << 1 | (x.a >> i & 1);
    return result;
}

#define DEFINE(name, how, sources, expression)                                                     \
    static ALWAYS_INLINE uint64_t name##_lane(Inputs x)                                            \
    {                                                                                              \
        return expression;                                                                         \
    }                                                                                              \
    static void run_##name(Warp *w, const Instruction *in)                                         \
    {                                                                                              \
        how(w, in, sources, name##_lane);                                                          \
    }

/* clang-format off */
DEFINE(add, apply_wrapping, 2, x.a + x.b)
DEFINE(sub, apply_wrapping, 2, x.a - x.b)
DEFINE(mul, apply_wrapping, 2, x.a * x.b)
DEFINE(mad, apply_wrapping, 3, x.a * x.b + x.c)
DEFINE(neg, apply_wrapping, 1, 0 - x.a)
DEFINE(and, apply_wrapping, 2, x.a & x.b)
DEFINE(or, apply_wrapping, 2, x.a | x.b)
DEFINE(xor, apply_wrapping, 2, x.a ^ x.b)
DEFINE(not, apply_wrapping, 1, ~x.a)
DEFINE(shl, apply_wrapping, 2, x.b > 63 ? 0 : x.a << x.b)
DEFINE(mul_wide, apply, 2, x.a * x.b)
DEFINE(mad_wide, apply, 3, x.a * x.b + x.c)
DEFINE(mad_hi, apply, 3, high_product(x) + x.c)
DEFINE(mul_hi, apply, 2, high_product(x))
DEFINE(div, apply, 2, quotient(x))
DEFINE(rem, apply, 2, x.b ? x.a - quotient(x) * x.b : UINT64_MAX)
DEFINE(min, apply, 2, is_less(x) ? x.a : x.b)
DEFINE(max, apply, 2, is_less(x) ? x.b : x.a)
DEFINE(abs, apply, 1, is_negative(x, x.a) ? 0 - x.a : x.a)
DEFINE(shr, apply, 2, shifted_right(x))
DEFINE(shf_l_wrap, apply, 3, (x.b << 32 | x.a) << (x.c & 31) >> 32)
DEFINE(shf_l_clamp, apply, 3, (x.b << 32 | x.a) << MIN(x.c, 32) >> 32)
DEFINE(shf_r_wrap, apply, 3, (x.b << 32 | x.a) >> (x.c & 31))
DEFINE(shf_r_clamp, apply, 3, (x.b << 32 | x.a) >> MIN(x.c, 32))
DEFINE(bfe, apply, 3, bit_field(x))
DEFINE(prmt, apply, 3, permuted(x))
DEFINE(popc, apply, 1, (uint64_t)__builtin_popcountll(x.a))
DEFINE(clz, apply, 1, x.a ? (unsigned)__builtin_clzll(x.a) - (64 - x.bits) : x.bits)
DEFINE(brev, apply, 1, reversed(x))
/* clang-format on */

/* The one integer instruction with four sources: a field, its host, its start and its length. */
static void run_bfi(Warp *w, const Instruction *in)
{
    Values v[4], out;
    for (int i = 0; i < 4; i++)
        read_values(w, arg(in, i + 1), source_type(in, i + 1), v[i]);
    EACH_LANE (lane) {
        unsigned start = v[2][lane] & 0xff;
        uint64_t mask = start > 63 ? 0 : low_bits(v[3][lane] & 0xff) << start;
        out[lane] = (v[0][lane] << (start & 63) & mask) | (v[1][lane] & ~mask);
    }
    write_values(w, arg(in, 0), out);
}

/* Predicates go through masks, because a source may be negated. */
static void run_predicate_logic(Warp *w, const Instruction *in)
{
    Operation op = in->mod[MOD_OPERATION];
    Mask a = read_predicate(w, arg(in, 1)), b = op ? read_predicate(w, arg(in, 2)) : ALL_LANES;
    write_predicate(w, arg(in, 0), op == OP_AND ? a & b : op == OP_OR ? a | b : a ^ b);
}

const Form integer_forms[] = {
    {"add " INTEGERS, "T t t", run_add},
    {"sub " INTEGERS, "T t t", run_sub},
    {"mul.lo " INTEGERS, "T t t", run_mul},
    {"mul.hi " INTEGERS, "T t t", run_mul_hi},
    {"mul.wide u16|s16|u32|s32", "W t t", run_mul_wide},
    {"mad.lo " INTEGERS, "T t t t", run_mad},
    {"mad.hi " INTEGERS, "T t t t", run_mad_hi},
    {"mad.wide u16|s16|u32|s32", "W t t w", run_mad_wide},
    {"div " INTEGERS, "T t t", run_div},
    {"rem " INTEGERS, "T t t", run_rem},
    {"min " INTEGERS, "T t t", run_min},
    {"max " INTEGERS, "T t t", run_max},
    {"neg s16|s32|s64", "T t", run_neg},
    {"abs s16|s32|s64", "T t", run_abs},
    {"and " BITS, "T t t", run_and},
    {"or " BITS, "T t t", run_or},
    {"xor " BITS, "T t t", run_xor},
    {"not " BITS, "T t", run_not},
    {"and|or|xor pred", "P p p", run_predicate_logic},
    {"not pred", "P p", run_predicate_logic},
    {"shl " BITS, "T t r", run_shl},
    {"shr " BITS "|" INTEGERS, "T t r", run_shr},
    {"shf.l.wrap.b32", "T t t r", run_shf_l_wrap},
    {"shf.l.clamp.b32", "T t t r", run_shf_l_clamp},
    {"shf.r.wrap.b32", "T t t r", run_shf_r_wrap},
    {"shf.r.clamp.b32", "T t t r", run_shf_r_clamp},
    {"bfe u32|s32|u64|s64", "T t r r", run_bfe},
    {"bfi b32|b64", "T t t r r", run_bfi},
    {"prmt.b32", "T t t t", run_prmt},
    {"popc b32|b64", "R t", run_popc},
    {"clz b32|b64", "R t", run_clz},
    {"brev b32|b64", "T t", run_brev},
    {0},
};
