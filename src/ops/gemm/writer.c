/* Choosing how to write a tile. */
#include "ops/gemm/writer_parts.h"

#include "base/util.h"
#include "ops/stage/tensor_map.h"

static bool has_aligned_channels(const struct conv_problem *p)
{
    return tma_takes(&p->y) && conv_group_outputs(p) * ptx_type_size(p->y.type) % 16 == 0;
}

/* TMA would overrun a plane that ends inside 16 bytes. */
bool can_drain_planes(const struct conv_problem *p)
{
    return p->y.rank == 1 && p->y.stride[AXIS_W] == 1 && tma_takes_rows(&p->y) &&
           p->y.extent[AXIS_W] * ptx_type_size(p->y.type) % VECTOR_BYTES == 0;
}

static enum drain drain_for(const struct conv_problem *p, const struct wgmma_tile *tile,
                            const struct flat_pixels *flat)
{
    bool halves = ptx_type_size(p->y.type) == 2;
    if (has_aligned_channels(p) && view_flat_stride(&p->y, AXIS_N) > 0 &&
        flat_positions(flat, &p->y) == conv_pixels(p) && flat->strips == 1 &&
        (halves || !tile->channels_on_rows))
        return DRAIN_TMA;
    if (!tile->channels_on_rows)
        return DRAIN_NONE;
    if (can_drain_planes(p) && (flat->pitch | tile->columns) % PLANE_CHUNK == 0)
        return DRAIN_PLANES;
    return !halves ? DRAIN_SUMS : p->y.stride[AXIS_C] == 1 ? DRAIN_CHANNELS : DRAIN_PIXELS;
}

/* A chunk may hang over the tensor's edge, but never into another block's tile. */
static int32_t swizzled_row_bytes(const struct conv_problem *p, const struct wgmma_tile *tile)
{
    int size = ptx_type_size(p->y.type), bytes = tile->columns * size;
    if (tile->channels_on_rows)
        return 128;
    if (tile->columns >= conv_group_outputs(p))
        return bytes > 64 ? 128 : bytes > 32 ? 64 : 32;
    return bytes % 32 ? 0 : (int32_t)min64(lowest_bit(bytes), 128);
}

struct writer writer_of(const struct conv_problem *p, const struct wgmma_tile *tile,
                        const struct flat_pixels *flat, bool whole_rows)
{
    int64_t balanced = round_up(even_part(tile->columns, BLOCK_ROWS), 8);
    bool pairs = view_vector(&p->y, AXIS_W) > 1 && (flat->pitch | flat->strip_width) % 2 == 0;
    struct writer writer = {
        .epilogue = p->epilogue,
        .drain = drain_for(p, tile, flat),
        .chunk_rows = BLOCK_ROWS,
        .swizzle = whole_rows ? 0 : swizzled_row_bytes(p, tile),
        .pixel_vector = pairs && tile->channels_on_rows ? 2 : 1,
        .channel_vector =
            (int32_t)min64(view_vector(&p->y, AXIS_C), lowest_bit(conv_group_outputs(p))),
        .group_outputs = (int32_t)conv_group_outputs(p),
        .channels_last = p->y.stride[AXIS_C] == 1,
        .ragged = conv_group_outputs(p) % tile_channels(tile) != 0,
    };
    if (is_transposed(&writer, tile))
        writer.chunk_rows = (int32_t)balanced;
    writer.chunk_row_bytes = whole_rows ? tile->columns * ptx_type_size(p->y.type) : writer.swizzle;
    /* Storing many sums one by one keeps too many addresses in registers. */
    bool spills = writer.drain == DRAIN_SUMS && tile_sums(tile) > 64 * writer.pixel_vector;
    /* TMA could read a twin that an overlapping chunk has replaced. */
    bool races = loads_twin_by_tma(&writer) && is_transposed(&writer, tile) &&
                 tile->columns % writer.chunk_rows;
    writer.staged_bytes = tile->consumers * WRITER_BUFFERS * chunk_bytes(&writer);
    if (spills || races || !writer.chunk_row_bytes || (whole_rows && tile->channels_on_rows))
        writer.drain = DRAIN_NONE;
    return writer;
}

int writer_shared_bytes(const struct writer *writer, const struct wgmma_tile *tile)
{
    int barriers = loads_twin_by_tma(writer) ? tile->consumers * WRITER_BUFFERS : 0;
    return writer->staged_bytes + term_table_bytes(&writer->epilogue, tile_channels(tile)) +
           barriers * (int)sizeof(uint64_t);
}

double writer_clocks(const struct writer *writer, const struct wgmma_tile *tile)
{
    double bytes = tile->blocks * BLOCK_ROWS * tile->columns * ptx_type_size(writer->epilogue.type);
    double rate = drains_by_tma(writer)             ? 48.0
                  : writer->drain == DRAIN_CHANNELS ? 2.7 * writer->channel_vector
                  : writer->pixel_vector > 1        ? 18.0
                                                    : 13.0;
    /* Threads wait as long for the twin of a short chunk as for a whole one. */
    bool waits = writer->drain == DRAIN_PIXELS;
    double twin_trips = waits ? (double)BLOCK_ROWS / writer->chunk_rows : 1;
    double trips = has_twin(&writer->epilogue) ? 1 + twin_trips : 1;
    /* Channels on the columns each take a load of their terms. */
    int loaded = tile->channels_on_rows ? 0 : tile->consumers * tile->blocks * tile->columns;
    return 180.0 + 0.5 * loaded * channel_term_count(&writer->epilogue) +
           trips * (bytes * tile->consumers / rate +
                    bytes / (double)max64(chunk_bytes(writer), 1024) * 95.0);
}

static ptx_tensor_map_desc pixel_map(const struct conv_problem *p, const struct writer *writer)
{
    ptx_tensor_map_desc map = map_over(p->y.type, 3, writer->swizzle);
    map_axis(&map, 0, writer->group_outputs, 1, chunk_width(writer));
    map_axis(&map, 1, p->groups, writer->group_outputs, 1);
    map_axis(&map, 2, conv_pixels(p), view_flat_stride(&p->y, AXIS_N), writer->chunk_rows);
    return map;
}

static ptx_tensor_map_desc plane_map(const struct conv_problem *p, const struct writer *writer)
{
    const struct view *y = &p->y;
    ptx_tensor_map_desc map = map_over(y->type, 4, writer->swizzle);
    map_axis(&map, 0, y->extent[AXIS_W], 1, chunk_width(writer));
    map_axis(&map, 1, writer->group_outputs, y->stride[AXIS_C], writer->chunk_rows);
    map_axis(&map, 2, p->groups, writer->group_outputs * y->stride[AXIS_C], 1);
    map_axis(&map, 3, y->extent[AXIS_N], y->stride[AXIS_N], 1);
    return map;
}

void step_writer(struct step *step, const struct conv_problem *p, const struct writer *writer)
{
    step_epilogue(step, p);
    if (!drains_by_tma(writer)) {
        step_tensor(step, "y", &p->y, true, (int64_t[AXES]){[AXIS_C] = 256});
        return;
    }
    ptx_tensor_map_desc map = (writer->drain == DRAIN_TMA ? pixel_map : plane_map)(p, writer);
    step_tensor_map(step, "y_map", &map, p->y.place);
    if (has_twin(&p->epilogue))
        step_tensor_map(step, "twin_map", &map, twin_place(p));
}
