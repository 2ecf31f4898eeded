/* The simulator's own layout of an opaque 128-byte tensor map: the driver's encoders write it, and
 * cp.async.bulk.tensor reads it. Axes go innermost first. */
#ifndef SIM_TENSOR_MAP_H
#define SIM_TENSOR_MAP_H

#include <stddef.h>
#include <stdint.h>

enum {
    MAX_RANK = 5,
    TENSOR_MAP_BYTES = 128,
    TENSOR_MAP_ALIGNMENT = 64,
    TENSOR_MAP_TAG = 0x70616d74
};

typedef struct {
    uint64_t address;
    uint32_t reserved; /* callers clear a bit here, to work around a bug of the real driver */
    uint32_t tag;
    uint64_t stride[MAX_RANK - 1]; /* in bytes, of axes 1 and up */
    uint32_t last[MAX_RANK];       /* extents less one, as they go up to 2^32 */
    uint16_t box[MAX_RANK];        /* for im2col, only the channels */
    uint16_t pixels;               /* 0 for a tiled map */
    int16_t lower[MAX_RANK - 2], upper[MAX_RANK - 2];
    uint8_t step[MAX_RANK];
    uint8_t rank, element_bytes;
    uint8_t swizzle; /* its width in bytes, or 0 */
    uint8_t fills_nan, rounds_to_tf32;
    uint32_t seal;
} TensorMap;

_Static_assert(sizeof(TensorMap) <= TENSOR_MAP_BYTES, "a map must fit the caller's CUtensorMap");

/* A hash of the fields. A map that bears it has passed the encoder's checks. */
static inline uint32_t tensor_map_seal(const TensorMap *map)
{
    uint32_t hash = 0x811c9dc5;
    for (size_t i = offsetof(TensorMap, tag); i < offsetof(TensorMap, seal); i++)
        hash = (hash ^ ((const uint8_t *)map)[i]) * 0x01000193;
    return hash;
}

/* How many rows along axis 0 one copy moves. */
static inline uint64_t tensor_map_rows(const TensorMap *map)
{
    uint64_t rows = map->pixels ? map->pixels : 1;
    for (int axis = 1; !map->pixels && axis < map->rank; axis++)
        rows *= (map->box[axis] + map->step[axis] - 1u) / map->step[axis];
    return rows;
}

/* The width of an im2col map's corners, and of a copy's offsets. */
static inline int im2col_offset_bits(int rank)
{
    return rank == 3 ? 16 : rank == 4 ? 8 : 5;
}

#endif
