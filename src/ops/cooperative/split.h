/* Split precision: an f32 is the sum of a high and a low part of 11 bits each, and a product is
 * three products of TF32. The fourth, of the two low parts, is below f32's precision.
 *
 * Tensor cores truncate as they add, and such errors do not cancel. So a kernel folds its sums into
 * totals that round, every SPLIT_FOLD_TERMS terms. The low part of an infinity is a NaN. */
#ifndef PTXGEN_OPS_COOPERATIVE_SPLIT_H
#define PTXGEN_OPS_COOPERATIVE_SPLIT_H

#include "ops/conv/problem.h"

enum { SPLIT_PRODUCTS = 3, SPLIT_FOLD_TERMS = 32 };

enum part { HIGH_PART, LOW_PART };

/* NULL if an f32 problem may be split; else what it would need. */
const char *split_needs(const struct conv_problem *p);

/* One part of each of up to four 32-bit words, as a vector. */
ptx_val split_words(ptx_builder *b, const ptx_val *words, int count, enum part part);

/* Tensor cores read an f32 as its own high part, truncated. This is the low part to go with it. */
ptx_val split_remainder(ptx_builder *b, ptx_val value);

#endif
