/* What the searches for a cooperative kernel have in common. */
#ifndef PTXGEN_OPS_COOPERATIVE_LAYOUT_H
#define PTXGEN_OPS_COOPERATIVE_LAYOUT_H

#include "ops/cooperative/kernel.h"

enum { MAX_STAGES = 4, MAX_RESIDENT = 6 };

/* NULL if the multiplier and the matrices take the problem; else what it would need. */
const char *product_needs(const struct conv_problem *p, bool on_tensor_cores,
                          const ptx_target *target);

/* Arranges the warps over a tile so that each reads as little as can be. Channels are rounded up to
 * what the multiplier takes. */
bool arrange_warps(struct product *product, enum side pixel_side, int warps, int pixels,
                   int channels);

void lay_out_rings(struct cooperative_spec *s, int stages, int resident);

#endif
