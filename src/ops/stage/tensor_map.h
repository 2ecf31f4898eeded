/* Describing a view to the TMA unit. */
#ifndef PTXGEN_OPS_STAGE_TENSOR_MAP_H
#define PTXGEN_OPS_STAGE_TENSOR_MAP_H

#include "ops/plan/view.h"

/* Whether a tensor map can describe the view with its channels, rows or whole planes innermost. */
bool tma_takes(const struct view *view);
bool tma_takes_rows(const struct view *view);
bool tma_takes_planes(const struct view *view);

/* A map of `rank` axes over a view's elements, to be completed with map_axis. */
ptx_tensor_map_desc map_over(ptx_type type, int rank, int swizzle);
void map_axis(ptx_tensor_map_desc *map, int axis, int64_t extent, int64_t stride, int box);

#endif
