/* WGSL, without any extension. A u64 is a pair of words, with the few operations that exact
 * positions need. f32 is rounded to f16 by hand, as WGSL leaves the direction open. */
#include "ptxgen/source/language.h"

static const char *const types[PTX_TF32] = {
    [PTX_PRED] = "bool", [PTX_U32] = "u32",       [PTX_S32] = "i32",
    [PTX_F32] = "f32",   [PTX_U64] = "vec2<u32>",
};

/* clang-format off */
static const struct spelling spellings[] = {
    {OP_MUL_HI,  U32S,    ANY,     "mul_hi($0, $1)"},
    {OP_RSQRT,   SINGLES, ANY,     "inverseSqrt($0)"},
    {OP_SELECT,  ANY,     ANY,     "select($2, $1, $0)"},
    {OP_ADD,     U64S,    ANY,     "add64($0, $1)"},
    {OP_MUL,     U64S,    ANY,     "mul64($0, $1)"},
    {OP_MAD,     U64S,    ANY,     "add64(mul64($0, $1), $2)"},
    {OP_SHL,     U64S,    ANY,     "shl64($0, $1)"},
    {OP_SHR,     U64S,    ANY,     "shr64($0, $1)"},
    {OP_CONVERT, U32S,    U64S,    "$T($0, 0u)"},
    {OP_CONVERT, U64S,    WORDS,   "$T($.0.x)"},
    {OP_CONVERT, F16S,    SINGLES, "unpack2x16float($0).x"},
    {OP_CONVERT, NARROWS, U32S,    "$0"},
    {OP_CONVERT, WORDS | SINGLES | NARROWS, WORDS | SINGLES, "$T($0)"},
    {OP_CAST,    WORDS,   WORDS,   "$T($0)"},
    {OP_CAST,    WORDS | SINGLES,  WORDS | SINGLES, "bitcast<$T>($0)"},
    {0},
};

static const struct helper helpers[] = {
    {"mul_hi",
     "fn mul_hi(x: u32, y: u32) -> u32 {\n"
     "    let low = (x & 0xffffu) * (y & 0xffffu);\n"
     "    let one = (x >> 16u) * (y & 0xffffu) + (low >> 16u);\n"
     "    let other = (x & 0xffffu) * (y >> 16u) + (one & 0xffffu);\n"
     "    return (x >> 16u) * (y >> 16u) + (one >> 16u) + (other >> 16u);\n"
     "}\n"},
    {"add64",
     "fn add64(x: vec2<u32>, y: vec2<u32>) -> vec2<u32> {\n"
     "    let low = x.x + y.x;\n"
     "    return vec2<u32>(low, x.y + y.y + u32(low < x.x));\n"
     "}\n"},
    {"mul64",
     "fn mul64(x: vec2<u32>, y: vec2<u32>) -> vec2<u32> {\n"
     "    return vec2<u32>(x.x * y.x, mul_hi(x.x, y.x) + x.x * y.y + x.y * y.x);\n"
     "}\n"},
    {"shl64",
     "fn shl64(x: vec2<u32>, n: u32) -> vec2<u32> {\n"
     "    if (n >= 32u) { return vec2<u32>(0u, x.x << (n - 32u)); }\n"
     "    return vec2<u32>(x.x << n, (x.y << n) | ((x.x >> 1u) >> (31u - n)));\n"
     "}\n"},
    {"shr64",
     "fn shr64(x: vec2<u32>, n: u32) -> vec2<u32> {\n"
     "    if (n >= 32u) { return vec2<u32>(x.y >> (n - 32u), 0u); }\n"
     "    return vec2<u32>((x.x >> n) | ((x.y << 1u) << (31u - n)), x.y >> n);\n"
     "}\n"},
    {"permute",
     "fn permute(low: u32, high: u32, selector: u32) -> u32 {\n"
     "    var result = 0u;\n"
     "    for (var i = 0u; i < 4u; i++) {\n"
     "        let index = selector >> (4u * i);\n"
     "        let word = select(low, high, (index & 4u) != 0u);\n"
     "        result |= extractBits(word, 8u * (index & 3u), 8u) << (8u * i);\n"
     "    }\n"
     "    return result;\n"
     "}\n"},
    {"f32_to_f16",
     "fn f32_to_f16(x: f32) -> u32 {\n"
     "    let bits = bitcast<u32>(x) & 0x7fffffffu;\n"
     "    var result = min((bits - 0x37fff001u + ((bits >> 13u) & 1u)) >> 13u, 0x7c00u);\n"
     "    if (bits < 0x38800000u) { result = u32(round(abs(x) * 16777216.0f)); }\n"
     "    if (bits > 0x7f800000u) { result = 0x7fffu; }\n"
     "    return result | ((bitcast<u32>(x) >> 16u) & 0x8000u);\n"
     "}\n"},
    {"f32_to_bf16",
     "fn f32_to_bf16(x: f32) -> u32 {\n"
     "    let bits = bitcast<u32>(x);\n"
     "    let rounded = (bits + 0x7fffu + ((bits >> 16u) & 1u)) >> 16u;\n"
     "    return select(rounded, 0x7fffu, (bits & 0x7fffffffu) > 0x7f800000u);\n"
     "}\n"},
    {"not_constant",
     "// No constant expression may be infinite or NaN.\n"
     "fn not_constant(bits: u32) -> u32 {\n"
     "    return bits;\n"
     "}\n"},
    {0},
};
/* clang-format on */

const struct language wgsl_language = {
    .prelude = "",
    .types = types,
    .spellings = spellings,
    .helpers = helpers,
    .vector_type = "vec$0<$T>",
    .vector = "$T($0)",
    .long_literal = "$T($1, $2)",
    .constant = "let $0 = $1",
    .variable = "var $0: $T = $1",
    .barrier = "workgroupBarrier();$0",
    .positions = {"thread_id.$0", "block_id.$0", "grid_size.$0"},
    .entry = "@compute @workgroup_size($2)\nfn $0(",
    .built_ins = "@builtin(local_invocation_id) thread_id: vec3<u32>,\n"
                 "    @builtin(workgroup_id) block_id: vec3<u32>,\n"
                 "    @builtin(num_workgroups) grid_size: vec3<u32>",
    .input = "@group(0) @binding($1) var<storage, read> $0: array<$T>;",
    .output = "@group(0) @binding($1) var<storage, read_write> $0: array<$T>;",
    .scalar = "$0: $T,",
    .block = "@group(0) @binding($1) var<uniform> $0: $T;",
    .array = "var<workgroup> $0: array<$T, $1>;",
    .global_fence = " storageBarrier();",
};
