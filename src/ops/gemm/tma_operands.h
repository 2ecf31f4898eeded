/* Operand loaders that use the TMA unit, for channels-last tensors.
 *
 * The reduction runs in steps: one tap of a chunk of input channels that fills an operand row.
 * Padding, rows past a tensor's end and the filter's missing channels all arrive as zeros.
 */
#ifndef PTXGEN_OPS_GEMM_TMA_OPERANDS_H
#define PTXGEN_OPS_GEMM_TMA_OPERANDS_H

#include "ops/conv/problem.h"
#include "ops/gemm/wgmma_tile.h"
#include "ops/stage/tensor_map.h"

/* Part of a spec. */
struct tma_operands {
    struct window window;
    int32_t im2col_rank; /* 0 if the input is a plain matrix of pixels */
    int32_t group_inputs;
};

/* NULL if TMA can load the problem's operands, else what it needs. */
const char *tma_operands_need(const struct conv_problem *p);

struct tma_operands tma_operands_of(const struct conv_problem *p);
void step_tma_pixels(struct step *step, const struct conv_problem *p,
                     const struct wgmma_tile *tile);
void step_tma_filter(struct step *step, const struct conv_problem *p,
                     const struct wgmma_tile *tile);

/* What a step of the reduction covers. */
struct reduction_step {
    ptx_val channel, tap;
};
struct reduction_step locate_step(ptx_builder *b, const struct window *window, int chunk_inputs,
                                  ptx_val step);

/* The filter's box for one step. `output` counts through all groups. */
ptx_tma_box filter_box(ptx_builder *b, const struct signature *args, ptx_val output,
                       struct reduction_step step);

/* The pixels' box for a tile's first step, and from that for any other. Needs step_flat_pixels. */
ptx_tma_box first_pixel_box(ptx_builder *b, const struct signature *args,
                            const struct tma_operands *operands, const struct tile_origin *origin);
ptx_tma_box pixel_box_at(ptx_builder *b, const struct tma_operands *operands, ptx_tma_box first,
                         struct reduction_step step);

bool tma_takes_filter(const struct conv_problem *p);

/* Whether TMA takes the filter as the data gradient sees one that has its channels last: with its
 * outputs adjacent, and its taps running backwards. */
bool filter_is_turned(const struct conv_problem *p);

/* Whether padding, stride and dilation allow step_tma_pixels. */
bool tma_takes_window(const struct conv_problem *p);

#endif
