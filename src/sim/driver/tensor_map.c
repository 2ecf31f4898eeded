/* Encodes tensor maps, under the constraints that cuda.h documents. */
#include "tensor_map.h"

#include "driver.h"

#include <inttypes.h>
#include <string.h>

enum { FIRST_SM = 90, MAX_BOX = 256, MAX_PIXELS = 1024, MAX_STEP = 8, GRAIN = 16 };
enum { FIRST_REAL_TYPE = 6, FIRST_TF32_TYPE = 11, LAST_SWIZZLE = 3, LAST_L2_PROMOTION = 3 };

static const uint8_t element_bytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};

/* The arguments that both kinds of map take. */
typedef struct {
    int type;
    uint32_t rank;
    void *address;
    const uint64_t *extents, *strides;
    const uint32_t *steps;
    int interleave, swizzle, l2_promotion, fill;
} Tensor;

static CUresult set_format(TensorMap *map, const Tensor *t)
{
    REQUIRE(t->type >= 0 && t->type < (int)COUNT_OF(element_bytes), "there is no data type %d",
            t->type);
    REQUIRE(t->swizzle >= 0 && t->swizzle <= LAST_SWIZZLE, "there is no swizzle %d", t->swizzle);
    REQUIRE(t->l2_promotion >= 0 && t->l2_promotion <= LAST_L2_PROMOTION,
            "there is no L2 promotion %d", t->l2_promotion);
    REQUIRE(!t->fill || (t->fill == 1 && t->type >= FIRST_REAL_TYPE),
            "fill %d does not suit data type %d", t->fill, t->type);
    if (t->interleave)
        return FAIL(CUDA_ERROR_NOT_SUPPORTED, "interleaved tensor maps are not simulated");
    map->element_bytes = element_bytes[t->type];
    map->swizzle = (uint8_t)(t->swizzle ? GRAIN << t->swizzle : 0);
    map->fills_nan = (uint8_t)t->fill;
    map->rounds_to_tf32 = t->type >= FIRST_TF32_TYPE;
    return CUDA_SUCCESS;
}

static CUresult set_axis(TensorMap *map, const Tensor *t, uint32_t axis)
{
    uint64_t extent = t->extents[axis], stride = axis ? t->strides[axis - 1] : 0;
    REQUIRE(extent - 1 <= UINT32_MAX, "extent %u is %" PRIu64 ", outside 1..2^32", axis, extent);
    REQUIRE(stride % GRAIN == 0 && stride >> 40 == 0,
            "the stride of axis %u is %" PRIu64 ", not a multiple of 16 below 2^40", axis, stride);
    REQUIRE(t->steps[axis] - 1 < MAX_STEP, "element stride %u is %u, outside 1..%d", axis,
            t->steps[axis], MAX_STEP);
    map->last[axis] = (uint32_t)(extent - 1);
    map->step[axis] = (uint8_t)t->steps[axis];
    if (axis)
        map->stride[axis - 1] = stride;
    return CUDA_SUCCESS;
}

static CUresult begin(TensorMap *map, const Tensor *t, uint32_t least_rank)
{
    TRY(enter(NEEDS_CONTEXT));
    if (context_current().gpu->sm < FIRST_SM)
        return FAIL(CUDA_ERROR_NOT_SUPPORTED, "sm_%d has no tensor maps",
                    context_current().gpu->sm);
    REQUIRE(t->rank >= least_rank && t->rank <= MAX_RANK, "the rank is %u, outside %u..%d", t->rank,
            least_rank, MAX_RANK);
    REQUIRE(t->extents && t->steps && (t->strides || t->rank == 1), "an array is NULL");
    REQUIRE((uintptr_t)t->address % GRAIN == 0, "the tensor's address %p is not a multiple of 16",
            t->address);
    memset(map, 0, sizeof *map);
    map->address = (uintptr_t)t->address;
    map->tag = TENSOR_MAP_TAG;
    map->rank = (uint8_t)t->rank;
    for (uint32_t axis = 0; axis < t->rank; axis++)
        TRY(set_axis(map, t, axis));
    return set_format(map, t);
}

static CUresult set_box(TensorMap *map, uint32_t axis, uint32_t length)
{
    REQUIRE(length - 1 < MAX_BOX, "the box has %u elements on axis %u, outside 1..%d", length, axis,
            MAX_BOX);
    map->box[axis] = (uint16_t)length;
    return CUDA_SUCCESS;
}

static CUresult set_corners(TensorMap *map, uint32_t axis, int lower, int upper)
{
    int limit = 1 << (im2col_offset_bits(map->rank) - 1);
    REQUIRE(lower >= -limit && lower < limit && upper >= -limit && upper < limit,
            "the corners of axis %u are %d and %d, outside %d..%d", axis, lower, upper, -limit,
            limit - 1);
    REQUIRE((int64_t)map->last[axis] + upper >= lower, "the bounding box is empty on axis %u",
            axis);
    map->lower[axis - 1] = (int16_t)lower;
    map->upper[axis - 1] = (int16_t)upper;
    return CUDA_SUCCESS;
}

static CUresult finish(TensorMap *map, void *out)
{
    unsigned row = (unsigned)map->box[0] * map->element_bytes;
    uint64_t bytes = row * tensor_map_rows(map),
             room = (uint64_t)context_current().gpu->shared_kib_per_sm << 10;
    REQUIRE(row % GRAIN == 0, "the box's rows have %u bytes, not a multiple of 16", row);
    REQUIRE(!map->swizzle || row <= map->swizzle,
            "the box's rows have %u bytes, more than the swizzle's %u", row, map->swizzle);
    REQUIRE(bytes <= room, "the box has %" PRIu64 " bytes, more than an SM's shared memory", bytes);
    REQUIRE(out && (uintptr_t)out % TENSOR_MAP_ALIGNMENT == 0,
            "the map's address %p is not a multiple of 64", out);
    map->seal = tensor_map_seal(map);
    memset(out, 0, TENSOR_MAP_BYTES);
    memcpy(out, map, sizeof *map);
    return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(void *out, int type, uint32_t rank, void *address,
                                const uint64_t *extents, const uint64_t *strides,
                                const uint32_t *box, const uint32_t *steps, int interleave,
                                int swizzle, int l2_promotion, int fill)
{
    Tensor t = {type,  rank,       address, extents,      strides,
                steps, interleave, swizzle, l2_promotion, fill};
    TensorMap map;
    TRY(begin(&map, &t, 1));
    REQUIRE_POINTER(box);
    for (uint32_t axis = 0; axis < rank; axis++)
        TRY(set_box(&map, axis, box[axis]));
    return finish(&map, out);
}

CUresult cuTensorMapEncodeIm2col(void *out, int type, uint32_t rank, void *address,
                                 const uint64_t *extents, const uint64_t *strides, const int *lower,
                                 const int *upper, uint32_t channels, uint32_t pixels,
                                 const uint32_t *steps, int interleave, int swizzle,
                                 int l2_promotion, int fill)
{
    Tensor t = {type,  rank,       address, extents,      strides,
                steps, interleave, swizzle, l2_promotion, fill};
    TensorMap map;
    TRY(begin(&map, &t, 3));
    REQUIRE_POINTER(lower);
    REQUIRE_POINTER(upper);
    REQUIRE(pixels - 1 < MAX_PIXELS, "a column has %u pixels, outside 1..%d", pixels, MAX_PIXELS);
    map.pixels = (uint16_t)pixels;
    TRY(set_box(&map, 0, channels));
    for (uint32_t axis = 1; axis < rank - 1; axis++)
        TRY(set_corners(&map, axis, lower[axis - 1], upper[axis - 1]));
    return finish(&map, out);
}
