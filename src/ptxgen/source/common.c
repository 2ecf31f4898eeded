/* The spellings that the languages share.
 *
 * A value of 8 or 16 bits lives in the low bits of a u32, and a pair of them in one u32. So f16 and
 * bf16 need no type of their own, in any language.
 */
#include "ptxgen/source/language.h"

const char *const c_types[PTX_TF32] = {
    [PTX_PRED] = "bool", [PTX_U8] = "uchar",  [PTX_U16] = "ushort",
    [PTX_U32] = "uint",  [PTX_S32] = "int",   [PTX_U64] = "ulong",
    [PTX_S64] = "long",  [PTX_F32] = "float", [PTX_F64] = "double",
};

/* clang-format off */
/* What all languages share. */
static const struct spelling common_spellings[] = {
    {OP_ADD,     NUMBERS,        ANY,     "$+0 + $*1"},
    {OP_SUB,     NUMBERS,        ANY,     "$+0 - $*1"},
    {OP_MUL,     NUMBERS,        ANY,     "$*0 * $.1"},
    {OP_MAD,     WHOLES,         ANY,     "$*0 * $.1 + $*2"},
    {OP_FMA,     REALS,          ANY,     "fma($0, $1, $2)"},
    {OP_DIV,     NUMBERS,        ANY,     "$*0 / $.1"},
    {OP_REM,     WHOLES,         ANY,     "$*0 % $.1"},
    {OP_NEG,     NUMBERS,        ANY,     "-$.0"},
    {OP_ABS,     NUMBERS,        ANY,     "abs($0)"},
    {OP_MIN,     NUMBERS,        ANY,     "min($0, $1)"},
    {OP_MAX,     NUMBERS,        ANY,     "max($0, $1)"},
    {OP_AND,     TRUTHS,         ANY,     "$&0 && $&1"},
    {OP_OR,      TRUTHS,         ANY,     "$<0 || $<1"},
    {OP_XOR,     TRUTHS,         ANY,     "$.0 != $.1"},
    {OP_NOT,     TRUTHS,         ANY,     "!$.0"},
    {OP_AND,     WHOLES,         ANY,     "$.0 & $.1"},
    {OP_OR,      WHOLES,         ANY,     "$.0 | $.1"},
    {OP_XOR,     WHOLES,         ANY,     "$.0 ^ $.1"},
    {OP_NOT,     WHOLES,         ANY,     "~$.0"},
    {OP_SHL,     WHOLES,         ANY,     "$.0 << $.1"},
    {OP_SHR,     WHOLES,         ANY,     "$.0 >> $.1"},
    {OP_PERMUTE, U32S,           ANY,     "permute($0, $1, $2)"},
    {OP_SQRT,    REALS,          ANY,     "sqrt($0)"},
    {OP_RSQRT,   SINGLES,        ANY,     "rsqrt($0)"},
    {OP_RCP,     SINGLES,        ANY,     "1.0f / $.0"},
    {OP_EXP2,    SINGLES,        ANY,     "exp2($0)"},
    {OP_LOG2,    SINGLES,        ANY,     "log2($0)"},
    {OP_EQ,      NUMBERS,        ANY,     "$+0 == $+1"},
    {OP_NE,      NUMBERS,        ANY,     "$+0 != $+1"},
    {OP_LT,      NUMBERS,        ANY,     "$+0 < $+1"},
    {OP_LE,      NUMBERS,        ANY,     "$+0 <= $+1"},
    {OP_GT,      NUMBERS,        ANY,     "$+0 > $+1"},
    {OP_GE,      NUMBERS,        ANY,     "$+0 >= $+1"},
    {OP_CONVERT, NARROWS,        U32S,    "$0"},
    {OP_CONVERT, U32S,           SHORTS,  "$.0 & 0xffffu"},
    {OP_CONVERT, U32S,           NARROWS, "$.0 & 0xffu"},
    {OP_CONVERT, F16S,           SINGLES, "f16_to_f32($0)"},
    {OP_CONVERT, SINGLES,        F16S,    "f32_to_f16($0)"},
    {OP_CONVERT, SINGLES,        BF16S,   "f32_to_bf16($0)"},
    {OP_PAIR,    SINGLES,        F16S,    "f32_to_f16($0) | (f32_to_f16($1) << 16u)"},
    {OP_PAIR,    SINGLES,        BF16S,   "f32_to_bf16($0) | (f32_to_bf16($1) << 16u)"},
    /* Hints that may go unheeded */
    {OP_PREFETCH,     ANY, ANY, ""},
    {OP_GRID_WAIT,    ANY, ANY, ""},
    {OP_GRID_RELEASE, ANY, ANY, ""},
    {0},
};

/* What those with pointers share. */
static const struct spelling c_spellings[] = {
    {OP_ABS,     REALS,             ANY,          "fabs($0)"},
    {OP_MIN,     REALS,             ANY,          "fmin($0, $1)"},
    {OP_MAX,     REALS,             ANY,          "fmax($0, $1)"},
    {OP_SELECT,  ANY,               ANY,          "$&0 ? $+1 : $+2"},
    {OP_CONVERT, SINGLES,           U32S | U64S,  "($T)fmax($0, 0.0f)"},
    {OP_CONVERT, DOUBLES,           U32S | U64S,  "($T)fmax($0, 0.0)"},
    {OP_CONVERT, NARROWS,           U32S,         "$0"},
    {OP_CONVERT, NUMBERS | NARROWS, NUMBERS,      "($T)$.0"},
    {OP_CAST,    WHOLES,            WHOLES,       "($T)$.0"},
    {0},
};

const struct helper c_helpers[] = {
    {"permute",
     "$0uint permute(uint low, uint high, uint selector)\n"
     "{\n"
     "    uint result = 0u;\n"
     "    for (uint i = 0u; i < 4u; i++) {\n"
     "        uint from = selector >> (4u * i);\n"
     "        uint word = (from & 4u) != 0u ? high : low;\n"
     "        result |= ((word >> (8u * (from & 3u))) & 0xffu) << (8u * i);\n"
     "    }\n"
     "    return result;\n"
     "}\n"},
    {"f32_to_bf16",
     "$0uint f32_to_bf16(float x)\n"
     "{\n"
     "    uint bits = $1;\n"
     "    return x != x ? 0x7fffu : (bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u;\n"
     "}\n"},
    {0},
};
/* clang-format on */

const struct language *language_of(ptx_language language)
{
    static const struct language *const languages[] = {
        [PTX_LANGUAGE_CUDA] = &cuda_language,     [PTX_LANGUAGE_HIP] = &hip_language,
        [PTX_LANGUAGE_OPENCL] = &opencl_language, [PTX_LANGUAGE_WGSL] = &wgsl_language,
        [PTX_LANGUAGE_METAL] = &metal_language,
    };
    return languages[language];
}

static const struct spelling *find_row(const struct spelling *row, enum op op, ptx_type from,
                                       ptx_type to)
{
    for (; row->from; row++)
        if (row->op == op && in_set(from, row->from) && in_set(to, row->to))
            return row;
    return NULL;
}

const char *find_spelling(const struct language *language, enum op op, ptx_type from, ptx_type to)
{
    const struct spelling *row = find_row(language->spellings, op, from, to);
    if (!row && !language->has_pointers && in_set(from, LONGS))
        return NULL;
    if (!row && language->has_pointers)
        row = find_row(c_spellings, op, from, to);
    if (!row)
        row = find_row(common_spellings, op, from, to);
    return row ? row->text : NULL;
}
