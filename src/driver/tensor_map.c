/* Encodes TMA descriptors. The driver answers any mistake with "invalid value", so its documented
 * rules are checked here first, by name. This is on a run's path: it neither allocates nor locks.
 */
#include "base/error.h"
#include "base/sized.h"
#include "base/util.h"
#include "driver/handle.h"

#include <inttypes.h>

enum {
    FIRST_SM_WITH_TMA = 90,
    GRANULE = 16, /* bytes: the unit of addresses, pitches and a box's rows */
    MAX_RANK = 5,
    MIN_IM2COL_RANK = 3,
    MAX_BOX = 256,
    MAX_STEP = 8,
    MAX_PIXELS = 1024,
};

#define MAX_EXTENT (INT64_C(1) << 32)
#define MAX_PITCH  ((INT64_C(1) << 40) - GRANULE)

/* Copies never look at an integer's sign, so the driver has no narrow signed types. */
static const cu_enum element_codes[] = {
    [PTX_U8] = CU_MAP_U8,     [PTX_S8] = CU_MAP_U8,   [PTX_U16] = CU_MAP_U16,
    [PTX_S16] = CU_MAP_U16,   [PTX_U32] = CU_MAP_U32, [PTX_S32] = CU_MAP_S32,
    [PTX_U64] = CU_MAP_U64,   [PTX_S64] = CU_MAP_S64, [PTX_F16] = CU_MAP_F16,
    [PTX_BF16] = CU_MAP_BF16, [PTX_F32] = CU_MAP_F32, [PTX_F64] = CU_MAP_F64,
    [PTX_TF32] = CU_MAP_TF32,
};

void ptx_tensor_map_desc_init(ptx_tensor_map_desc *desc, size_t size)
{
    static const ptx_tensor_map_desc defaults = {.step = {1, 1, 1, 1, 1}, .l2_line = 128};
    sized_write(desc, size, &defaults, sizeof defaults);
}

static ptx_status check_range(const char *field, int axis, int64_t value, int64_t low, int64_t high)
{
    if (value < low || value > high)
        return FAIL(PTX_ERROR_INVALID,
                    "tensor map: %s[%d] is %" PRId64 "; it must be %" PRId64 " to %" PRId64, field,
                    axis, value, low, high);
    return PTX_OK;
}

/* Swizzles and L2 lines are both 0, or one of three sizes that double. */
static ptx_status check_width(const char *field, int64_t bytes, int least)
{
    if (bytes && bytes != least && bytes != 2L * least && bytes != 4L * least)
        return FAIL(PTX_ERROR_INVALID, "tensor map: %s is %" PRId64 "; it must be 0, %d, %d or %d",
                    field, bytes, least, 2 * least, 4 * least);
    return PTX_OK;
}

static cu_enum swizzle_code(int bytes)
{
    return bytes ? CU_MAP_SWIZZLE_32 + floor_log2(bytes / 32) : CU_MAP_NO_SWIZZLE;
}

static cu_enum l2_line_code(uint32_t bytes)
{
    return bytes ? CU_MAP_L2_LINE_64 + floor_log2(bytes / 64) : CU_MAP_NO_L2_LINE;
}

static ptx_status check_format(const ptx_tensor_map_desc *desc)
{
    if (desc->type < PTX_U8 || desc->type >= COUNT_OF(element_codes))
        return FAIL(PTX_ERROR_INVALID, "tensor map: type is %u; it must be a scalar number type",
                    desc->type);
    int least_rank = desc->pixels ? MIN_IM2COL_RANK : 1;
    if (desc->rank < least_rank || desc->rank > MAX_RANK)
        return FAIL(PTX_ERROR_INVALID, "tensor map: rank is %d; it must be %d to %d", desc->rank,
                    least_rank, MAX_RANK);
    TRY(check_width("swizzle", desc->swizzle, 32));
    return check_width("l2_line", desc->l2_line, 64);
}

static ptx_status check_axis(const ptx_tensor_map_desc *desc, int axis)
{
    TRY(check_range("extent", axis, (int64_t)desc->extent[axis], 1, MAX_EXTENT));
    TRY(check_range("step", axis, desc->step[axis], 1, MAX_STEP));
    if (axis == 0 || !desc->pixels)
        TRY(check_range("box", axis, desc->box[axis], 1, MAX_BOX));
    if (axis == 0)
        return PTX_OK;
    if (desc->pitch[axis] % GRANULE)
        return FAIL(PTX_ERROR_INVALID,
                    "tensor map: pitch[%d] is %" PRIu64 "; it must be a multiple of %d", axis,
                    desc->pitch[axis], GRANULE);
    return check_range("pitch", axis, (int64_t)desc->pitch[axis], 0, MAX_PITCH);
}

static ptx_status check_row(const ptx_tensor_map_desc *desc)
{
    int bytes = (int)desc->box[0] * ptx_type_size(desc->type);
    if (bytes % GRANULE || (desc->swizzle && bytes > desc->swizzle))
        return FAIL(PTX_ERROR_INVALID,
                    "tensor map: box[0] spans %d bytes; that must be a multiple of %d, and within "
                    "the swizzle if there is one",
                    bytes, GRANULE);
    return PTX_OK;
}

/* The spatial axes share 16 bits for each corner. */
static ptx_status check_im2col(const ptx_tensor_map_desc *desc)
{
    if (desc->pixels > MAX_PIXELS)
        return FAIL(PTX_ERROR_INVALID, "tensor map: pixels is %u; the limit is %d", desc->pixels,
                    MAX_PIXELS);
    int spatial_axes = desc->rank - 2;
    int reach = 1 << (16 / spatial_axes - 1);
    for (int axis = 0; axis < spatial_axes; axis++) {
        TRY(check_range("lower", axis, desc->lower[axis], -reach, reach - 1));
        TRY(check_range("upper", axis, desc->upper[axis], -reach, reach - 1));
    }
    return PTX_OK;
}

static ptx_status check_desc(const ptx_tensor_map_desc *desc)
{
    TRY(check_format(desc));
    for (int axis = 0; axis < desc->rank; axis++)
        TRY(check_axis(desc, axis));
    TRY(check_row(desc));
    return desc->pixels ? check_im2col(desc) : PTX_OK;
}

/* Drivers up to CUDA 13.1 can set a bit that makes a copy from a small tensor fault now and then.
 * CUTLASS clears it under the same conditions. */
static void repair_small_map(const struct driver *driver, const ptx_tensor_map_desc *desc,
                             ptx_tensor_map *map)
{
    enum { LAST_AFFECTED_DRIVER = 13010, SMALL_BYTES = 128 * 1024, FAULTY_BIT = 21 };
    double span = (double)desc->extent[0] * ptx_type_size(desc->type);
    for (int axis = 1; axis < desc->rank; axis++)
        span += (double)(desc->extent[axis] - 1) * (double)desc->pitch[axis];
    if (!driver->is_simulator && driver->version <= LAST_AFFECTED_DRIVER && span < SMALL_BYTES)
        map->opaque[1] &= ~(UINT64_C(1) << FAULTY_BIT);
}

static ptx_status encode_tiled(const struct driver *driver, const ptx_tensor_map_desc *desc,
                               void *base, cu_tensor_map *map)
{
    TRY(DRIVER_HAS(driver, cuTensorMapEncodeTiled));
    return CALL(driver, cuTensorMapEncodeTiled, map, element_codes[desc->type], desc->rank, base,
                desc->extent, desc->pitch + 1, desc->box, desc->step, CU_MAP_NO_INTERLEAVE,
                swizzle_code(desc->swizzle), l2_line_code(desc->l2_line), CU_MAP_ZERO_FILL);
}

static ptx_status encode_im2col(const struct driver *driver, const ptx_tensor_map_desc *desc,
                                void *base, cu_tensor_map *map)
{
    TRY(DRIVER_HAS(driver, cuTensorMapEncodeIm2col));
    return CALL(driver, cuTensorMapEncodeIm2col, map, element_codes[desc->type], desc->rank, base,
                desc->extent, desc->pitch + 1, desc->lower, desc->upper, desc->box[0], desc->pixels,
                desc->step, CU_MAP_NO_INTERLEAVE, swizzle_code(desc->swizzle),
                l2_line_code(desc->l2_line), CU_MAP_ZERO_FILL);
}

static ptx_status encode(const struct driver *driver, const ptx_tensor_map_desc *desc,
                         const void *base, ptx_tensor_map *map)
{
    TRY((desc->pixels ? encode_im2col : encode_tiled)(driver, desc, (void *)base,
                                                      (cu_tensor_map *)map));
    repair_small_map(driver, desc, map);
    return PTX_OK;
}

ptx_status ptx_tensor_map_encode(ptx_handle *handle, const ptx_tensor_map_desc *desc,
                                 const void *base, ptx_tensor_map *map)
{
    REQUIRE_POINTER(handle);
    REQUIRE_POINTER(base);
    REQUIRE_POINTER(map);
    if (handle->target.sm < FIRST_SM_WITH_TMA)
        return FAIL(PTX_ERROR_UNSUPPORTED, "a tensor map needs sm_%d, but the target is sm_%d",
                    FIRST_SM_WITH_TMA, handle->target.sm);
    if ((uintptr_t)base % GRANULE)
        return FAIL(PTX_ERROR_INVALID, "tensor map: base is %p; it must be aligned to %d bytes",
                    base, GRANULE);
    ptx_tensor_map_desc given;
    TRY(sized_read(&given, sizeof given, desc, "ptx_tensor_map_desc"));
    TRY(check_desc(&given));
    RETURN_IN_CONTEXT(&handle->context, encode(handle->context.driver, &given, base, map));
}
