/* Operand loaders that use the TMA unit, for channels-last tensors.
 *
 * The reduction runs in steps: one tap of a chunk of input channels that fills an operand row.
 * Padding, rows past a tensor's end and the filter's missing channels all arrive as zeros.
 */
#ifndef PTXGEN_OPS_GEMM_TMA_OPERANDS_H
#define PTXGEN_OPS_GEMM_TMA_OPERANDS_H

#include "ops/conv/problem.h"
#include "ops/gemm/wgmma_tile.h"

/* Part of a spec. */
struct tma_operands {
    struct window window;
    int32_t im2col_rank; /* 0 if the input is a plain matrix of pixels */
    int32_t group_inputs, group_outputs;
};

/* NULL if TMA can load the problem's operands, else what it needs. */
const char *tma_operands_need(const struct conv_problem *p);

struct tma_operands tma_operands_of(const struct conv_problem *p);
void step_tma_operands(struct step *step, const struct conv_problem *p,
                       const struct wgmma_tile *tile);

/* The boxes of a tile's first step, and of any other. */
struct operand_boxes {
    ptx_tma_box pixels, filter;
};
struct operand_boxes first_boxes(ptx_builder *b, const struct signature *args,
                                 const struct tma_operands *operands,
                                 const struct tile_origin *origin);
struct operand_boxes boxes_at(ptx_builder *b, const struct tma_operands *operands,
                              struct operand_boxes first, ptx_val channel, ptx_val tap);

/* Whether a tensor map can describe this view with the channels innermost. */
bool tma_takes(const struct view *view);

/* A map of `rank` axes over a view's elements, to be completed with map_axis. */
ptx_tensor_map_desc map_over(ptx_type type, int rank, int swizzle);
void map_axis(ptx_tensor_map_desc *map, int axis, int64_t extent, int64_t stride, int box);

#endif
