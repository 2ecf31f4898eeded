/* Splitting f32, and its products on mma.sync, with fragments and sums laid out as for TF32. */
#include "ops/cooperative/split.h"

#include "ops/cooperative/multiplier.h"

#include <ptxgen/tensor_core.h>

enum { DROPPED_BITS = 13, ROW_WORDS = 4, COLUMN_WORDS = 2 };

const char *split_needs(const struct conv_problem *p)
{
    if (p->strict)
        return "leave to split f32 into TF32 parts, which strict denies";
    if (conv_terms(p) > (int64_t)SPLIT_FOLD_TERMS * LONGEST_SUM)
        return "f32 sums of at most 2^19 terms";
    return NULL;
}

static ptx_val truncated(ptx_builder *b, ptx_val word)
{
    ptx_val kept = ptx_and(b, ptx_bitcast(b, word, PTX_U32), ptx_u32(~0U << DROPPED_BITS));
    return ptx_bitcast(b, kept, PTX_F32);
}

/* Makes truncation round. Unlike cvt it spends nothing on a NaN, which the other part keeps. */
static ptx_val raised(ptx_builder *b, ptx_val word)
{
    ptx_val sum = ptx_add(b, ptx_bitcast(b, word, PTX_U32), ptx_u32(1U << (DROPPED_BITS - 1)));
    return ptx_bitcast(b, sum, PTX_F32);
}

ptx_val split_words(ptx_builder *b, const ptx_val *words, int count, enum part part)
{
    ptx_val parts[ROW_WORDS];
    for (int i = 0; i < count; i++) {
        ptx_val high = truncated(b, raised(b, words[i]));
        parts[i] = part == HIGH_PART ? high : ptx_sub(b, ptx_bitcast(b, words[i], PTX_F32), high);
    }
    return ptx_pack(b, parts, count);
}

ptx_val split_remainder(ptx_builder *b, ptx_val value)
{
    return raised(b, ptx_sub(b, value, truncated(b, value)));
}

static void multiply_parts(ptx_builder *b, const struct fragments fragments[SIDES],
                           const enum part parts[SIDES], const struct sums *sums)
{
    const ptx_val *rows = fragments[ROWS].at, *columns = fragments[COLUMNS].at;
    for (int row = 0; row < sums->spread[ROWS].count; row += 2)
        for (int column = 0; column < sums->spread[COLUMNS].count; column += 2)
            ptx_mma(
                b, PTX_TF32, sums_quad(sums, row, column).at,
                split_words(b, &rows[row / 2 * ROW_WORDS], ROW_WORDS, parts[ROWS]),
                split_words(b, &columns[column / 2 * COLUMN_WORDS], COLUMN_WORDS, parts[COLUMNS]));
}

/* The small products come first, while the sums are small and truncate less. */
void multiply_split(ptx_builder *b, const struct fragments fragments[SIDES],
                    const struct sums *sums)
{
    static const enum part order[SPLIT_PRODUCTS][SIDES] = {
        {LOW_PART, HIGH_PART}, {HIGH_PART, LOW_PART}, {HIGH_PART, HIGH_PART}};
    for (int i = 0; i < SPLIT_PRODUCTS; i++)
        multiply_parts(b, fragments, order[i], sums);
}
