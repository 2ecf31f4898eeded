#include "ops/stage/tensor_map.h"

bool tma_takes(const struct view *view)
{
    int size = ptx_type_size(view->type);
    for (int axis = 0; axis < AXES; axis++)
        if (axis != AXIS_C && view->extent[axis] > 1 &&
            (view->stride[axis] <= 0 || view->stride[axis] * size % VECTOR_BYTES ||
             view->stride[axis] * size >= INT64_C(1) << 40))
            return false;
    return view->alignment >= VECTOR_BYTES && view_is_contiguous(view, AXIS_C);
}

bool tma_takes_rows(const struct view *view)
{
    struct view swapped = view_swapped(*view, AXIS_C, AXIS_W);
    return tma_takes(&swapped);
}

bool tma_takes_planes(const struct view *view)
{
    struct view row = view_as_one_row(*view);
    return tma_takes_rows(&row);
}

ptx_tensor_map_desc map_over(ptx_type type, int rank, int swizzle)
{
    ptx_tensor_map_desc map;
    ptx_tensor_map_desc_init(&map, sizeof map);
    map.type = type;
    map.rank = rank;
    map.swizzle = swizzle;
    return map;
}

/* An axis of one element may have any stride, but the encoder still checks it. */
void map_axis(ptx_tensor_map_desc *map, int axis, int64_t extent, int64_t stride, int box)
{
    map->extent[axis] = (uint64_t)extent;
    map->pitch[axis] = extent > 1 ? (uint64_t)(stride * ptx_type_size(map->type)) : VECTOR_BYTES;
    map->box[axis] = (uint32_t)box;
}
