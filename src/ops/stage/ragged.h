/* Wide stores to rows of 16-bit elements that start at any address, as those of odd planes do.
 *
 * The box's pitches match the tensor's strides modulo a 16-byte vector, and its contents are moved
 * along by a shift for each tile. A row is then misaligned alike on both sides, so all but its two
 * ends is copied in whole vectors.
 */
#ifndef PTXGEN_OPS_STAGE_RAGGED_H
#define PTXGEN_OPS_STAGE_RAGGED_H

#include "ops/stage/box.h"

/* Whether a box with rows of this width is better stored this way than in the tensor's vectors.
 * Its pitches follow the tensor's strides, so where many sizes are to share a kernel, only in 1D,
 * which has few of them. */
bool ragged_suits(const struct view *view, int width);

/* A planar box, whose last channel leaves room for the shift. */
struct box ragged_box(const struct view *view, const int32_t extent[AXES]);

/* Elements from box_at to where a tile's cells lie. */
ptx_val ragged_shift(ptx_builder *b, const struct tensor *to, const ptx_val origin[AXES]);

/* Copies the cells that are inside the tensor. */
void ragged_store(ptx_builder *b, const struct box *box, const struct tensor *to,
                  const ptx_val origin[AXES], int threads);

#endif
