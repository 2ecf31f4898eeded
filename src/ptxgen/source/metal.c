/* The Metal Shading Language, from version 2.3. */
#include "ptxgen/source/language.h"

/* clang-format off */
static const struct spelling spellings[] = {
    {OP_MUL_HI,  WORDS,   ANY,     "mulhi($0, $1)"},
    {OP_CAST,    REALS,   NUMBERS, "as_type<$T>($0)"},
    {OP_CAST,    NUMBERS, REALS,   "as_type<$T>($0)"},
    {OP_CONVERT, F16S,    SINGLES, "(float)as_type<half>((ushort)$.0)"},
    {0},
};

static const struct helper helpers[] = {
    {"f32_to_f16",
     "$0uint f32_to_f16(float x)\n"
     "{\n"
     "    return as_type<ushort>((half)x);\n"
     "}\n"},
    {0},
};
/* clang-format on */

const struct language metal_language = {
    .prelude = "#include <metal_stdlib>\nusing namespace metal;\n\n",
    .types = c_types,
    .spellings = spellings,
    .helpers = helpers,
    .function = "static inline ",
    .vector_type = "$T$0",
    .vector = "$T($0)",
    .long_literal = "$0l",
    .constant = "const $T $0 = $1",
    .variable = "$T $0 = $1",
    .barrier = "threadgroup_barrier(mem_flags::mem_threadgroup$0);",
    .positions = {"thread_id.$0", "block_id.$0", "grid_size.$0"},
    .entry = "[[max_total_threads_per_threadgroup($1)]]\nkernel void $0(",
    .built_ins = "uint3 thread_id [[thread_position_in_threadgroup]],\n"
                 "    uint3 block_id [[threadgroup_position_in_grid]],\n"
                 "    uint3 grid_size [[threadgroups_per_grid]]",
    .input = "const device $T *$0 [[buffer($1)]]",
    .output = "device $T *$0 [[buffer($1)]]",
    .scalar = "$T $0;",
    .block = "constant $T &$0 [[buffer($1)]]",
    .array = "alignas(16) threadgroup $T $0[$1];",
    .global_space = "device ",
    .shared_space = "threadgroup ",
    .global_fence = " | mem_flags::mem_device",
    .has_pointers = true,
};
