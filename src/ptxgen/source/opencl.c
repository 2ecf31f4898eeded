/* OpenCL C 1.2. f16 needs no extension; f64 needs a device that has it. */
#include "ptxgen/source/language.h"

/* clang-format off */
static const struct spelling spellings[] = {
    {OP_MUL_HI, WORDS,   ANY,     "mul_hi($0, $1)"},
    {OP_ABS,    WHOLES,  ANY,     "($T)abs($0)"},
    {OP_CAST,   REALS,   NUMBERS, "as_$T($0)"},
    {OP_CAST,   NUMBERS, REALS,   "as_$T($0)"},
    {0},
};

static const struct helper helpers[] = {
    {"f16_to_f32",
     "$0float f16_to_f32(uint bits)\n"
     "{\n"
     "    const ushort stored = (ushort)bits;\n"
     "    return vload_half(0, (const half *)&stored);\n"
     "}\n"},
    {"f32_to_f16",
     "$0uint f32_to_f16(float x)\n"
     "{\n"
     "    ushort stored;\n"
     "    vstore_half_rte(x, 0, (half *)&stored);\n"
     "    return stored;\n"
     "}\n"},
    {0},
};
/* clang-format on */

const struct language opencl_language = {
    .prelude = "",
    .types = c_types,
    .spellings = spellings,
    .helpers = helpers,
    .function = "static ",
    .vector_type = "$T$0",
    .vector = "($T)($0)",
    .long_literal = "$0l",
    .constant = "const $T $0 = $1",
    .variable = "$T $0 = $1",
    .keep_rolled = "#pragma unroll 1",
    .barrier = "barrier(CLK_LOCAL_MEM_FENCE$0);",
    .positions = {"get_local_id($1)", "get_group_id($1)", "get_num_groups($1)"},
    .entry = "__kernel __attribute__((reqd_work_group_size($2)))\nvoid $0(",
    .input = "const __global $T *restrict $0",
    .output = "__global $T *$0",
    .scalar = "$T $0",
    .array = "__local $T $0[$1] __attribute__((aligned(16)));",
    .global_space = "__global ",
    .shared_space = "__local ",
    .global_fence = " | CLK_GLOBAL_MEM_FENCE",
    .has_pointers = true,
};
