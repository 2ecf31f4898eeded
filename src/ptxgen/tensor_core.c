/* Matrix instructions: ldmatrix, stmatrix, mma.sync and wgmma. */
#include "ptxgen/graph.h"

#include <ptxgen/tensor_core.h>

#include <stdlib.h>

static bool check_matrices(ptx_builder *b, const char *function, ptx_ptr row, int bytes)
{
    return check_shared(b, function, row) &&
           EXPECT(b, bytes == 4 || bytes == 8 || bytes == 16,
                  "%s: a thread holds 4, 8 or 16 bytes, not %d", function, bytes);
}

/* These instructions want braces even round one register, where the printer has none. */
static const char *brace(int registers, const char *which)
{
    return registers == 1 ? which : "";
}

ptx_val ptx_ldmatrix(ptx_builder *b, ptx_ptr row, int count, bool transpose)
{
    if (!check_target(b, __func__, 75, 65) || !check_matrices(b, __func__, row, 4 * count))
        return NO_VALUE;
    return add_text(b, OP_TEXT_PINNED, ptx_vec(PTX_U32, count), &row.base, 1,
                    "ldmatrix.sync.aligned.m8n8.x%d%s.shared.b16 %s$0%s, [$1+%d];", count,
                    transpose ? ".trans" : "", brace(count, "{"), brace(count, "}"),
                    row.displacement);
}

void ptx_stmatrix(ptx_builder *b, ptx_ptr row, ptx_val matrices, bool transpose)
{
    int count = ptx_type_size(matrices.type) / 4;
    if (!check_target(b, __func__, 90, 78) || !check_value(b, __func__, matrices) ||
        !check_matrices(b, __func__, row, 4 * count))
        return;
    ptx_val args[] = {row.base, ptx_bitcast(b, matrices, ptx_vec(PTX_U32, count))};
    add_text(b, OP_TEXT_EFFECT, PTX_NO_TYPE, args, 2,
             "stmatrix.sync.aligned.m8n8.x%d%s.shared.b16 [$0+%d], %s$1%s;", count,
             transpose ? ".trans" : "", row.displacement, brace(count, "{"), brace(count, "}"));
}

static bool take_sums(ptx_builder *b, const char *function, ptx_val *args, const ptx_var *sums,
                      int count, ptx_type type)
{
    if (!EXPECT(b, sums, "%s: the sums are a null pointer", function))
        return false;
    for (int i = 0; i < count; i++) {
        args[i] = sums[i].slot;
        if (!check_var(b, function, sums[i]) || !check_type(b, function, &args[i], type))
            return false;
    }
    return true;
}

static bool check_mma_shape(ptx_builder *b, ptx_type type, int k)
{
    static const struct {
        ptx_type type;
        int k, sm, ptx_version;
    } shapes[] = {
        {PTX_F16, 8, 75, 65},  {PTX_F16, 16, 80, 70}, {PTX_BF16, 8, 80, 70}, {PTX_BF16, 16, 80, 70},
        {PTX_TF32, 4, 80, 70}, {PTX_TF32, 8, 80, 70}, {PTX_F64, 4, 90, 78},  {PTX_F64, 8, 90, 78},
    };
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        if (shapes[i].type == type && shapes[i].k == k)
            return check_target(b, "this ptx_mma", shapes[i].sm, shapes[i].ptx_version);
    ptx_fail(b, "ptx_mma: there is no product of %s with k = %d", TYPE_TEXT(type), k);
    return false;
}

void ptx_mma(ptx_builder *b, ptx_type type, const ptx_var sum[4], ptx_val a_fragment,
             ptx_val b_fragment)
{
    ptx_type sum_type = type == PTX_F64 ? PTX_F64 : PTX_F32;
    ptx_type word = type == PTX_F64 ? PTX_F64 : PTX_U32;
    int bytes = ptx_type_size(b_fragment.type), words = bytes / ptx_type_size(word);
    int k = ptx_type_size(type) ? 4 * bytes / ptx_type_size(type) : 0;
    ptx_val args[6];
    if (!take_sums(b, __func__, args, sum, 4, sum_type) || !check_mma_shape(b, type, k))
        return;
    args[4] = ptx_bitcast(b, a_fragment, ptx_vec(word, 2 * words));
    args[5] = ptx_bitcast(b, b_fragment, ptx_vec(word, words));
    const char *in = ptx_type_name(type), *out = ptx_type_name(sum_type);
    add_text(b, OP_TEXT_EFFECT, PTX_NO_TYPE, args, 6,
             "mma.sync.aligned.m16n8k%d.row.col.%s.%s.%s.%s {$0, $1, $2, $3}, $4, %s$5%s, "
             "{$0, $1, $2, $3};",
             k, out, in, in, out, brace(words, "{"), brace(words, "}"));
}

/* No later GPU has wgmma, so it ties the kernel to the target sm_90a. */
static bool check_hopper(ptx_builder *b, const char *function)
{
    if (!check_target(b, function, 90, 80) ||
        !EXPECT(b, b->sm == 90, "%s exists on sm_90 alone, and the target is sm_%d", function,
                b->sm))
        return false;
    b->arch_specific = true;
    return true;
}

static bool is_descriptor_offset(int bytes)
{
    return bytes >= 0 && bytes < 1 << 18 && bytes % 16 == 0;
}

ptx_val ptx_wgmma_descriptor(ptx_builder *b, ptx_ptr tile, int swizzle, int leading_bytes,
                             int stride_bytes)
{
    uint64_t mode = swizzle == 128 ? 1 : swizzle == 64 ? 2 : swizzle == 32 ? 3 : 0;
    if (!check_hopper(b, __func__) || !check_shared(b, __func__, tile) ||
        !EXPECT(b, mode || !swizzle, "%s: swizzle is %d, not 0, 32, 64 or 128", __func__,
                swizzle) ||
        !EXPECT(b, is_descriptor_offset(leading_bytes) && is_descriptor_offset(stride_bytes),
                "%s: offsets are multiples of 16 below 2^18", __func__))
        return NO_VALUE;
    uint64_t fields =
        mode << 62 | (uint64_t)stride_bytes / 16 << 32 | (uint64_t)leading_bytes / 16 << 16;
    ptx_val start = ptx_and(b, ptx_shr(b, ptx_address(b, tile), ptx_int(4)), ptx_int(0x3fff));
    return ptx_or(b, ptx_convert(b, start, PTX_U64), ptx_const(PTX_U64, fields));
}

static bool check_wgmma_shape(ptx_builder *b, ptx_wgmma_shape shape, bool a_in_registers)
{
    bool halves = shape.type == PTX_F16 || shape.type == PTX_BF16;
    return EXPECT(b, halves || shape.type == PTX_TF32, "ptx_wgmma does not take %s",
                  TYPE_TEXT(shape.type)) &&
           EXPECT(b, shape.n >= 8 && shape.n <= 256 && shape.n % 8 == 0,
                  "ptx_wgmma: n is %d, not a multiple of 8 up to 256", shape.n) &&
           EXPECT(b,
                  (halves || !shape.transpose_b) &&
                      ((halves && !a_in_registers) || !shape.transpose_a),
                  "ptx_wgmma: only 16-bit tiles in shared memory can be transposed");
}

void ptx_wgmma(ptx_builder *b, ptx_wgmma_shape shape, const ptx_var *sums, ptx_val a,
               ptx_val b_descriptor, ptx_val accumulate)
{
    bool a_in_registers = a.type != PTX_U64;
    int count = shape.n / 2;
    ptx_val args[256 / 2 + 3];
    if (!check_hopper(b, __func__) || !check_wgmma_shape(b, shape, a_in_registers) ||
        !take_sums(b, __func__, args, sums, count, PTX_F32) || !check_value(b, __func__, a) ||
        !check_type(b, __func__, &b_descriptor, PTX_U64) ||
        !check_type(b, __func__, &accumulate, PTX_PRED))
        return;
    args[count] = a_in_registers ? ptx_bitcast(b, a, ptx_vec(PTX_U32, 4)) : a;
    args[count + 1] = b_descriptor;
    args[count + 2] = is_immediate(accumulate) ? ptx_u32((uint32_t)accumulate.bits) : accumulate;

    const char *type = ptx_type_name(shape.type);
    struct text text = {0};
    text_add(&text, "wgmma.mma_async.sync.aligned.m64n%dk%d.f32.%s.%s {$0", shape.n,
             32 / ptx_type_size(shape.type), type, type);
    for (int i = 1; i < count; i++)
        text_add(&text, ", $%d", i);
    text_add(&text, "}, $%d, $%d, $%d, 1, 1", count, count + 1, count + 2);
    if (shape.type != PTX_TF32 && !a_in_registers)
        text_add(&text, ", %d", shape.transpose_a != 0);
    if (shape.type != PTX_TF32)
        text_add(&text, ", %d", shape.transpose_b != 0);
    if (text.failed)
        fail_no_memory(b);
    add_text(b, OP_TEXT_EFFECT, PTX_NO_TYPE, args, count + 3, "%s;", text.chars);
    free(text.chars);
}

void ptx_wgmma_fence(ptx_builder *b)
{
    if (check_hopper(b, __func__))
        add_text(b, OP_TEXT_EFFECT, PTX_NO_TYPE, NULL, 0, "wgmma.fence.sync.aligned;");
}

void ptx_wgmma_commit(ptx_builder *b)
{
    if (check_hopper(b, __func__))
        add_text(b, OP_TEXT_EFFECT, PTX_NO_TYPE, NULL, 0, "wgmma.commit_group.sync.aligned;");
}

void ptx_wgmma_wait(ptx_builder *b, int pending)
{
    if (check_hopper(b, __func__) && check_pending(b, __func__, pending))
        add_text(b, OP_TEXT_EFFECT, PTX_NO_TYPE, NULL, 0, "wgmma.wait_group.sync.aligned %d;",
                 pending);
}
