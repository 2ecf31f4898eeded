/* Reflect, replicate and circular padding, as a map from coordinates to the input's own. */
#ifndef PTXGEN_OPS_CONV_PADDING_H
#define PTXGEN_OPS_CONV_PADDING_H

#include "ops/conv/problem.h"

/* PTX_PAD_ZEROS along an axis whose padding no window reaches. */
ptx_pad_mode pad_mode_along(const struct conv_problem *p, int axis);
void list_pad_modes(const struct conv_problem *p, ptx_pad_mode modes[AXES]);

/* The coordinate, a u32, that holds what the padded input has at `at`. Test it as ever: it lies
 * outside under PTX_PAD_ZEROS, which moves nothing, and may where a tile overhangs the padding.
 * `extent` is a u32. `at` is a u32 read as signed if conv_has_modest_axes, and else an s64. */
ptx_val pad_coordinate(ptx_builder *b, ptx_pad_mode mode, ptx_val at, ptx_val extent);

#endif
