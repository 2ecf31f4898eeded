/* cp.async.bulk.tensor: turns a tensor map and coordinates into the rows of a Transfer.
 *
 * A row runs along axis 0. A tiled box steps through the other axes from its corner. An im2col
 * column walks the pixels of the map's bounding box, across the ends of rows and images. */
#include "async.h"
#include "form.h"
#include "tensor_map.h"

enum { TILE_ALIGNMENT = 128, SWIZZLE_ROWS = 8 };

/* One thread's copy. */
typedef struct {
    Warp *w;
    unsigned lane;
    TensorMap map;
    int64_t start[MAX_RANK];
} Request;

static TensorMap read_map(const Warp *w, unsigned lane, const Operand *address, Space space)
{
    TensorMap map;
    Access access = {TENSOR_MAP_BYTES, TENSOR_MAP_ALIGNMENT, space};
    memcpy(&map, locate(w, lane, address_of(w, address, lane), access), sizeof map);
    if (map.tag != TENSOR_MAP_TAG || map.seal != tensor_map_seal(&map))
        fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "the address holds no encoded tensor map");
    return map;
}

static Request read_request(Warp *w, unsigned lane, const Operand *tensor)
{
    const Instruction *in = w->in;
    Request r = {w, lane, read_map(w, lane, tensor, GENERIC)};
    if (r.map.rank != in->mod[MOD_COUNT] || !r.map.pixels != !in->mod[MOD_IM2COL])
        fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "the instruction does not fit its %s tensor map of rank %u",
              r.map.pixels ? "im2col" : "tiled", r.map.rank);
    for (int axis = 0; axis < r.map.rank; axis++)
        r.start[axis] = (int32_t)word_of(w, tensor + 1 + axis, lane);
    if (r.start[0] * r.map.element_bytes % CHUNK)
        fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
              "misaligned: the innermost coordinate, %d, is not at a multiple of 16 bytes",
              (int)r.start[0]);
    return r;
}

static Span span_at(const Request *r, const int64_t at[MAX_RANK])
{
    const TensorMap *map = &r->map;
    int64_t first = MAX(at[0], 0), end = MIN(at[0] + map->box[0], (int64_t)map->last[0] + 1);
    if (first >= end)
        return (Span){0};
    uint64_t address = map->address + (uint64_t)first * map->element_bytes;
    for (int axis = 1; axis < map->rank; axis++) {
        if (at[axis] < 0 || at[axis] > map->last[axis])
            return (Span){0};
        address += (uint64_t)at[axis] * map->stride[axis - 1];
    }
    uint32_t bytes = (uint32_t)(end - first) * map->element_bytes;
    return (Span){locate(r->w, r->lane, address, (Access){bytes, 1, GLOBAL}),
                  (uint32_t)(first - at[0]) * map->element_bytes, bytes};
}

static Transfer *new_tile(const Request *r, Transfers *queue, uint32_t row_count)
{
    Transfer *t = transfer_new(r->w, r->lane, queue, row_count);
    t->row_bytes = (uint32_t)r->map.box[0] * r->map.element_bytes;
    t->swizzle = r->map.swizzle;
    t->pitch = MAX(t->row_bytes, t->swizzle);
    t->fill = r->map.fills_nan ? UINT64_MAX : 0;
    t->rounds_to_tf32 = r->map.rounds_to_tf32;
    return t;
}

static uint16_t tile_alignment(const Transfer *t)
{
    return (uint16_t)MAX(TILE_ALIGNMENT, SWIZZLE_ROWS * t->swizzle);
}

static Transfer *plan_box(const Request *r, Transfers *queue)
{
    const TensorMap *map = &r->map;
    Transfer *t = new_tile(r, queue, (uint32_t)tensor_map_rows(map));
    int64_t at[MAX_RANK];
    memcpy(at, r->start, sizeof at);
    for (uint32_t i = 0; i < t->row_count; i++) {
        t->rows[i] = span_at(r, at);
        for (int axis = 1;
             axis < map->rank && (at[axis] += map->step[axis]) >= r->start[axis] + map->box[axis];
             axis++)
            at[axis] = r->start[axis];
    }
    return t;
}

static int64_t last_in_box(const TensorMap *map, int axis)
{
    return (int64_t)map->last[axis] + map->upper[axis - 1];
}

static void next_pixel(const TensorMap *map, int64_t pixel[MAX_RANK])
{
    int axis = 1;
    for (; axis < map->rank - 1 && (pixel[axis] += map->step[axis]) > last_in_box(map, axis);
         axis++)
        pixel[axis] = map->lower[axis - 1];
    if (axis == map->rank - 1)
        pixel[axis] += map->step[axis];
}

static void read_tap(const Request *r, const Operand *offsets, int64_t tap[MAX_RANK])
{
    const TensorMap *map = &r->map;
    for (int axis = 1; axis < map->rank - 1; axis++) {
        tap[axis] = (uint16_t)word_of(r->w, offsets + axis - 1, r->lane);
        if (tap[axis] >> im2col_offset_bits(map->rank))
            fault(r->w, r->lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "the im2col offset %d has more than %d bits", (int)tap[axis],
                  im2col_offset_bits(map->rank));
        if (r->start[axis] < map->lower[axis - 1] || r->start[axis] > last_in_box(map, axis))
            fault(r->w, r->lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                  "coordinate %d, which is %d, lies outside the im2col bounding box", axis,
                  (int)r->start[axis]);
    }
}

static Transfer *plan_column(const Request *r, const Operand *offsets)
{
    int64_t tap[MAX_RANK] = {0}, pixel[MAX_RANK], at[MAX_RANK];
    read_tap(r, offsets, tap);
    memcpy(pixel, r->start, sizeof pixel);
    Transfer *t = new_tile(r, &r->w->cluster->loads, r->map.pixels);
    for (uint32_t i = 0; i < t->row_count; i++) {
        for (int axis = 0; axis < MAX_RANK; axis++)
            at[axis] = pixel[axis] + tap[axis];
        t->rows[i] = span_at(r, at);
        next_pixel(&r->map, pixel);
    }
    return t;
}

static void run_load(Warp *w, const Instruction *in)
{
    EACH_BIT (lane, w->lanes) {
        Request r = read_request(w, lane, arg(in, 1));
        Transfer *t = r.map.pixels ? plan_column(&r, arg(in, 3)) : plan_box(&r, &w->cluster->loads);
        transfer_start_load(t, arg(in, 2), arg(in, 4), tile_alignment(t));
    }
}

static void run_store(Warp *w, const Instruction *in)
{
    EACH_BIT (lane, w->lanes) {
        Request r = read_request(w, lane, arg(in, 0));
        for (int axis = 0; axis < r.map.rank; axis++)
            if (r.start[axis] < 0)
                fault(w, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                      "coordinate %d of a store is negative", axis);
        r.map.last[0] |= CHUNK / r.map.element_bytes - 1; /* stores write whole chunks */
        Transfer *t = plan_box(&r, &w->cluster->stores);
        transfer_start_store(t, tile_alignment(t));
    }
}

static void run_prefetch(Warp *w, const Instruction *in)
{
    EACH_BIT (lane, w->lanes)
        read_map(w, lane, arg(in, 0), in->mod[MOD_SPACE]);
}

static const char *check_offsets(const Instruction *in)
{
    bool fits = !in->mod[MOD_IM2COL] ||
                (in->mod[MOD_COUNT] > 2 && arg_length(in, 3) == in->mod[MOD_COUNT] - 2);
    return fits ? NULL : "im2col needs 3 to 5 axes, and an offset for all but the first and last";
}

#define TENSOR         "cp.async.bulk.tensor 1d|2d|3d|4d|5d L2::cache_hint? "
#define LOAD           TENSOR "tile|im2col? mbarrier::complete_tx::bytes "
#define LOAD_ARGUMENTS "m x m h*I hM qC"

const Form tensor_forms[] = {
    {LOAD "shared::cluster.global multicast::cluster?", LOAD_ARGUMENTS, run_load, 90, 80,
     check_offsets},
    {LOAD "shared::cta.global", LOAD_ARGUMENTS, run_load, 90, 86, check_offsets},
    {TENSOR "global.shared::cta tile? bulk_group", "x m qC", run_store, 90, 80},
    {"prefetch param? tensormap", "m", run_prefetch, 90, 80},
    {0},
};
