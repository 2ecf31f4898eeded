/* Products of f32 on tensor cores, as three products of TF32.
 *
 * A factor is the sum of a high and a low part of 11 bits each; the product of the two low parts is
 * below f32's precision. Tensor cores truncate as they add, and such errors do not cancel, so the
 * kernel folds the sums into totals that round, every SPLIT_FOLD_TERMS terms.
 *
 * Fragments and sums are laid out as for TF32. The low part of an infinity is a NaN.
 */
#include "ops/cooperative/multiplier.h"

#include <ptxgen/tensor_core.h>

enum { DROPPED_BITS = 13, ROW_WORDS = 4, COLUMN_WORDS = 2 };

enum part { HIGH, LOW };

/* Rounding by integer arithmetic saves cvt's test for a NaN, which survives in the low part. */
static ptx_val part_of(ptx_builder *b, ptx_val word, enum part part)
{
    ptx_val raised = ptx_add(b, ptx_bitcast(b, word, PTX_U32), ptx_u32(1U << (DROPPED_BITS - 1)));
    ptx_val high = ptx_bitcast(b, ptx_and(b, raised, ptx_u32(~0U << DROPPED_BITS)), PTX_F32);
    return part == HIGH ? high : ptx_sub(b, ptx_bitcast(b, word, PTX_F32), high);
}

static ptx_val operand(ptx_builder *b, const ptx_val *words, int count, enum part part)
{
    ptx_val parts[ROW_WORDS];
    for (int i = 0; i < count; i++)
        parts[i] = part_of(b, words[i], part);
    return ptx_pack(b, parts, count);
}

static void multiply_parts(ptx_builder *b, const struct fragments fragments[SIDES],
                           const enum part parts[SIDES], const struct sums *sums)
{
    const ptx_val *rows = fragments[ROWS].at, *columns = fragments[COLUMNS].at;
    for (int row = 0; row < sums->spread[ROWS].count; row += 2)
        for (int column = 0; column < sums->spread[COLUMNS].count; column += 2)
            ptx_mma(b, PTX_TF32, sums_quad(sums, row, column).at,
                    operand(b, &rows[row / 2 * ROW_WORDS], ROW_WORDS, parts[ROWS]),
                    operand(b, &columns[column / 2 * COLUMN_WORDS], COLUMN_WORDS, parts[COLUMNS]));
}

/* The small products come first, while the sums are small and truncate less. */
void multiply_split(ptx_builder *b, const struct fragments fragments[SIDES],
                    const struct sums *sums)
{
    static const enum part order[SPLIT_PRODUCTS][SIDES] = {{LOW, HIGH}, {HIGH, LOW}, {HIGH, HIGH}};
    for (int i = 0; i < SPLIT_PRODUCTS; i++)
        multiply_parts(b, fragments, order[i], sums);
}
