/* CUDA C, and HIP, which copies most of it. */
#include "ptxgen/source/language.h"

#define TYPEDEFS                                                                                   \
    "typedef unsigned char uchar;\n"                                                               \
    "typedef unsigned short ushort;\n"                                                             \
    "typedef unsigned int uint;\n"                                                                 \
    "typedef unsigned long long ulonglong;\n"                                                      \
    "typedef long long longlong;\n\n"

static const char *const types[PTX_TF32] = {
    [PTX_PRED] = "bool",  [PTX_U8] = "uchar",      [PTX_U16] = "ushort",
    [PTX_U32] = "uint",   [PTX_S32] = "int",       [PTX_F32] = "float",
    [PTX_F64] = "double", [PTX_U64] = "ulonglong", [PTX_S64] = "longlong",
};

/* clang-format off */
#define INTRINSICS                                                                                 \
    {OP_MUL_HI,  U32S,    ANY,     "__umulhi($0, $1)"},                                            \
    {OP_MUL_HI,  S32S,    ANY,     "__mulhi($0, $1)"},                                             \
    {OP_ABS,     LONGS,   ANY,     "llabs($0)"},                                                   \
    {OP_RSQRT,   SINGLES, ANY,     "rsqrtf($0)"},                                                  \
    {OP_RCP,     SINGLES, ANY,     "__fdividef(1.0f, $0)"},                                        \
    {OP_EXP2,    SINGLES, ANY,     "exp2f($0)"},                                                   \
    {OP_LOG2,    SINGLES, ANY,     "__log2f($0)"},                                                 \
    {OP_CAST,    SINGLES, U32S,    "__float_as_uint($0)"},                                         \
    {OP_CAST,    SINGLES, S32S,    "__float_as_int($0)"},                                          \
    {OP_CAST,    U32S,    SINGLES, "__uint_as_float($0)"},                                         \
    {OP_CAST,    S32S,    SINGLES, "__int_as_float($0)"},                                          \
    {OP_CAST,    DOUBLES, LONGS,   "($T)__double_as_longlong($0)"},                                \
    {OP_CAST,    LONGS,   DOUBLES, "__longlong_as_double((longlong)$.0)"}

static const struct spelling cuda_spellings[] = {
    INTRINSICS,
    {OP_PERMUTE, U32S,    ANY,   "__byte_perm($0, $1, $2)"},
    {OP_PAIR,    SINGLES, F16S,  "f32_to_f16x2($0, $1)"},
    {OP_PAIR,    SINGLES, BF16S, "f32_to_bf16x2($0, $1)"},
    {OP_PREFETCH,     ANY, ANY, "prefetch($0);"},
    {OP_COPY_ASYNC,   ANY, ANY, "copy_async($0, $1, $2, $3);"},
    {OP_COPY_COMMIT,  ANY, ANY, "asm volatile(\"cp.async.commit_group;\" ::: \"memory\");"},
    {OP_COPY_WAIT,    ANY, ANY, "asm volatile(\"cp.async.wait_group $0;\" ::: \"memory\");"},
    {OP_WARP_BARRIER, ANY, ANY, "__syncwarp();"},
    {OP_GRID_WAIT,    ANY, ANY, "asm volatile(\"griddepcontrol.wait;\" ::: \"memory\");"},
    {OP_GRID_RELEASE, ANY, ANY, "asm volatile(\"griddepcontrol.launch_dependents;\");"},
    {0},
};

/* With inline PTX, the source needs no header, and so suits NVRTC too. */
static const struct helper cuda_helpers[] = {
    {"f16_to_f32",
     "$0float f16_to_f32(uint bits)\n"
     "{\n"
     "    float x;\n"
     "    asm(\"cvt.f32.f16 %0, %1;\" : \"=f\"(x) : \"h\"((ushort)bits));\n"
     "    return x;\n"
     "}\n"},
    {"f32_to_f16",
     "$0uint f32_to_f16(float x)\n"
     "{\n"
     "    ushort bits;\n"
     "    asm(\"cvt.rn.f16.f32 %0, %1;\" : \"=h\"(bits) : \"f\"(x));\n"
     "    return bits;\n"
     "}\n"},
    {"f32_to_f16x2",
     "$0uint f32_to_f16x2(float low, float high)\n"
     "{\n"
     "    uint bits;\n"
     "    asm(\"cvt.rn.f16x2.f32 %0, %2, %1;\" : \"=r\"(bits) : \"f\"(low), \"f\"(high));\n"
     "    return bits;\n"
     "}\n"},
    {"f32_to_bf16x2",
     "$0uint f32_to_bf16x2(float low, float high)\n"
     "{\n"
     "    uint bits;\n"
     "    asm(\"cvt.rn.bf16x2.f32 %0, %2, %1;\" : \"=r\"(bits) : \"f\"(low), \"f\"(high));\n"
     "    return bits;\n"
     "}\n"},
    {"prefetch",
     "$0void prefetch(const void *at)\n"
     "{\n"
     "    asm volatile(\"prefetch.global.L2 [%0];\" :: \"l\"(at));\n"
     "}\n"},
    {"copy_async",
     "// Of `bytes`, those past the first `valid` are zeros.\n"
     "$0void copy_async(void *to, const void *from, int bytes, uint valid)\n"
     "{\n"
     "    uint at = (uint)__cvta_generic_to_shared(to);\n"
     "    if (bytes == 16)\n"
     "        asm volatile(\"cp.async.cg.shared.global [%0], [%1], 16, %2;\"\n"
     "                     :: \"r\"(at), \"l\"(from), \"r\"(valid));\n"
     "    else if (bytes == 8)\n"
     "        asm volatile(\"cp.async.ca.shared.global [%0], [%1], 8, %2;\"\n"
     "                     :: \"r\"(at), \"l\"(from), \"r\"(valid));\n"
     "    else\n"
     "        asm volatile(\"cp.async.ca.shared.global [%0], [%1], 4, %2;\"\n"
     "                     :: \"r\"(at), \"l\"(from), \"r\"(valid));\n"
     "}\n"},
    {0},
};

static const struct spelling hip_spellings[] = {INTRINSICS, {0}};

static const struct helper hip_helpers[] = {
    {"f16_to_f32",
     "$0float f16_to_f32(uint bits)\n"
     "{\n"
     "    return (float)__builtin_bit_cast(_Float16, (ushort)bits);\n"
     "}\n"},
    {"f32_to_f16",
     "$0uint f32_to_f16(float x)\n"
     "{\n"
     "    return __builtin_bit_cast(ushort, (_Float16)x);\n"
     "}\n"},
    {0},
};

#define SYNTAX                                                                                     \
    .types = types,                                                                                \
    .function = "static __device__ __forceinline__ ",                                              \
    .vector_type = "$T$0",                                                                         \
    .vector = "make_$T($0)",                                                                       \
    .long_literal = "$0ll",                                                                        \
    .constant = "const $T $0 = $1",                                                                \
    .variable = "$T $0 = $1",                                                                      \
    .keep_rolled = "#pragma unroll 1",                                                             \
    .barrier = "__syncthreads();",                                                                 \
    .global_fence = "",                                                                            \
    .positions = {"threadIdx.$0", "blockIdx.$0", "gridDim.$0"},                                    \
    .input = "const $T *__restrict__ $0",                                                          \
    .output = "$T *$0",                                                                            \
    .scalar = "$T $0",                                                                             \
    .array = "__shared__ __attribute__((aligned(16))) $T $0[$1];",                                 \
    .dynamic_array = "extern __shared__ __attribute__((aligned(16))) $T $0[];",                    \
    .global_space = "",                                                                            \
    .shared_space = "",                                                                            \
    .has_pointers = true

const struct language cuda_language = {
    SYNTAX,
    .prelude = TYPEDEFS,
    .spellings = cuda_spellings,
    .helpers = cuda_helpers,
    .entry = "extern \"C\" __global__ void __launch_bounds__($1$3)\n$0(",
    .is_nvidia = true,
};

const struct language hip_language = {
    SYNTAX,
    .prelude = "#include <hip/hip_runtime.h>\n\n" TYPEDEFS,
    .spellings = hip_spellings,
    .helpers = hip_helpers,
    .entry = "extern \"C\" __global__ void __launch_bounds__($1)\n$0(",
};
/* clang-format on */
