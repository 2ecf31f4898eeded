/* mma.sync. In lane 4g + t, register i of A holds row g + 8 * (i % 2), and register i of B holds
 * column g. Along k, each register holds the t-th word of a run of four: run i / 2 for A and run i
 * for B. A word is two 16-bit elements, or one wider element. */
#include "form.h"
#include "machine/lanes.h"
#include "simd.h"

enum { GROUPS = WARP_SIZE / QUAD };

static int elements_per_word(Type type)
{
    return type_bytes(type) == 2 ? 2 : 1;
}

/* The next two are inlined for each length of run, so that their loops unroll. */
static ALWAYS_INLINE void spread_a(TileA *a, const float *values, int i, int run)
{
    for (int g = 0; g < GROUPS; g++) {
        for (int k = 0; k < run; k++) {
            float value = values[g * run + k], copies[QUAD] = {value, value, value, value};
            memcpy(a->at[i / 2 * run + k][i % 2 * GROUPS + g], copies, sizeof copies);
        }
    }
}

static ALWAYS_INLINE void spread_b(TileB *b, const float *values, int i, int run)
{
    for (int k = 0; k < run; k++)
        for (int g = 0; g < GROUPS; g++)
            b->at[i * run + k][column_slot(g)] = values[g * run + k];
}

void read_tile_a(const Warp *w, const Operand *registers, int count, Type type, TileA *a)
{
    for (int i = 0; i < count; i++) {
        float values[2 * WARP_SIZE];
        widen_elements(values, row(w, registers + i), WARP_SIZE * elements_per_word(type), type);
        if (type == TF32)
            spread_a(a, values, i, QUAD);
        else
            spread_a(a, values, i, 2 * QUAD);
    }
}

static void read_tile_b(const Warp *w, const Operand *registers, int count, Type type, TileB *b)
{
    for (int i = 0; i < count; i++) {
        float values[2 * WARP_SIZE];
        widen_elements(values, row(w, registers + i), WARP_SIZE * elements_per_word(type), type);
        if (type == TF32)
            spread_b(b, values, i, QUAD);
        else
            spread_b(b, values, i, 2 * QUAD);
    }
}

static void run_mma(Warp *w, const Instruction *in)
{
    if (!warp_gather_all(w))
        return;
    TileA a;
    TileB b;
    _Alignas(32) float sums[4][WARP_SIZE];
    read_tile_a(w, arg(in, 1), arg_length(in, 1), in->type[1], &a);
    read_tile_b(w, arg(in, 2), arg_length(in, 2), in->type[1], &b);
    for (int i = 0; i < 4; i++)
        memcpy(sums[i], row(w, arg(in, 3) + i), sizeof sums[i]);
    multiply_tiles((float *const[]){sums[0], sums[1], sums[2], sums[3]}, &a, &b, in->k);
    for (int i = 0; i < 4; i++)
        memcpy(row(w, arg(in, 0) + i), sums[i], sizeof sums[i]);
}

/* Adds the products of step `k` to accumulator register `i`. */
static void accumulate_f64(const Warp *w, const Instruction *in, int i, int k,
                           double sums[WARP_SIZE])
{
    const double *a = row(w, arg(in, 1) + k / QUAD * (in->m / GROUPS) + i / 2);
    const double *b = row(w, arg(in, 2) + k / QUAD);
    double rows[WARP_SIZE], columns[WARP_SIZE], next[WARP_SIZE];
    EACH_LANE (lane) {
        rows[lane] = a[lane / QUAD * QUAD + k % QUAD];
        columns[lane] = b[(lane % QUAD * 2 + i % 2) * QUAD + k % QUAD];
    }
    fuse_doubles(next, rows, columns, sums);
    memcpy(sums, next, sizeof next);
}

static void run_mma_f64(Warp *w, const Instruction *in)
{
    if (!warp_gather_all(w))
        return;
    double sums[4][WARP_SIZE];
    for (int i = 0; i < arg_length(in, 0); i++) {
        memcpy(sums[i], row(w, arg(in, 3) + i), sizeof sums[i]);
        for (int k = 0; k < in->k; k++)
            accumulate_f64(w, in, i, k, sums[i]);
    }
    for (int i = 0; i < arg_length(in, 0); i++)
        memcpy(row(w, arg(in, 0) + i), sums[i], sizeof sums[i]);
}

static const char *check_fragments(const Instruction *in)
{
    int per_register = WARP_SIZE * elements_per_word(in->type[1]), sums = in->m * in->n / WARP_SIZE;
    bool fit = arg_length(in, 0) == sums && arg_length(in, 1) == in->m * in->k / per_register &&
               arg_length(in, 2) == in->k * in->n / per_register && arg_length(in, 3) == sums;
    return fit ? NULL : "the vectors do not have the lengths of this shape";
}

#define MMA    "mma sync aligned row.col "
#define IN_F32 "T* r* r* t*", run_mma
#define IN_F64 "T* t* t* t*", run_mma_f64

const Form mma_forms[] = {
    {MMA "m16n8k8 f32.f16.f16.f32", IN_F32, 75, 65, check_fragments},
    {MMA "m16n8k8|m16n8k16 f32.f16.f16.f32|f32.bf16.bf16.f32", IN_F32, 80, 70, check_fragments},
    {MMA "m16n8k4|m16n8k8 f32.tf32.tf32.f32", IN_F32, 80, 70, check_fragments},
    {MMA "m8n8k4 rn? f64.f64.f64.f64", IN_F64, 80, 70, check_fragments},
    {MMA "m16n8k4|m16n8k8|m16n8k16 rn? f64.f64.f64.f64", IN_F64, 90, 78, check_fragments},
    {0},
};
