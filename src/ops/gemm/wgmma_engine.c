/* The engines on the warp-specialised kernel: implicit GEMM, and 1x1 as a plain GEMM, which takes
 * no workspace. */
#include "base/util.h"
#include "ops/conv/borders.h"
#include "ops/gemm/wgmma_common.h"
#include "ops/gemm/wgmma_kernel.h"

#include <stdio.h>

enum { MAX_SLOTS = 12, MAX_SPLITS = 8 };

struct wgmma_config {
    struct wgmma_tile tile;
    int32_t resident, splits, whole_rows;
};

static int64_t grid_of(const struct conv_problem *p, const struct wgmma_spec *s,
                       const ptx_target *target)
{
    int64_t most = (int64_t)target->sm_count * s->resident;
    return min64(count_tiles(&s->tiling, conv_pixels(p)) * s->splits,
                 s->filter.ring.kept ? grid_for_kept_filter(&s->tiling, most) : most);
}

/* Shared memory holds a kept filter, the ring, as deep as fits and is of use, the writer's buffers
 * or the partial sums, then the barriers. */
static void place_parts(struct wgmma_spec *s, const ptx_target *target)
{
    const struct wgmma_tile *tile = &s->tiling.tile;
    struct ring *ring = &s->ring, *filter = &s->filter.ring;
    int results = writer_shared_bytes(&s->writer, tile);
    int64_t room = min64(target->shared_per_block, target->shared_per_sm / s->resident - 1024) -
                   results - (int64_t)2 * MAX_SLOTS * RING_BARRIER_BYTES;
    filter->kept = s->splits == 1 && s->filter.steps <= MAX_SLOTS &&
                   2 * (int64_t)s->filter.steps * filter->slot_bytes <= room &&
                   grid_for_kept_filter(&s->tiling, (int64_t)target->sm_count * s->resident);
    filter->slots = filter->kept ? s->filter.steps : 0;
    ring->offset = (int32_t)round_up((int64_t)filter->slots * filter->slot_bytes, SWIZZLE_PERIOD);
    ring->slot_bytes = (int32_t)round_up(tile_pixels(tile) * tile->row_bytes +
                                             (filter->kept ? 0 : filter->slot_bytes),
                                         SWIZZLE_PERIOD);
    int64_t useful = s->splits > 1 ? max64(ceil_div(s->filter.steps, s->splits), 3) : MAX_SLOTS;
    ring->slots =
        (int32_t)min64((room - ring->offset) / ring->slot_bytes, min64(useful, MAX_SLOTS));
    s->writer.offset = ring->offset + ring->slots * ring->slot_bytes;
    filter->barrier_offset = s->writer.offset + results;
    ring->barrier_offset = filter->barrier_offset + filter->slots * RING_BARRIER_BYTES;
}

static struct wgmma_spec lay_out(const struct conv_problem *p, const struct wgmma_config *c,
                                 const ptx_target *target)
{
    struct flat_pixels flat = flat_pixels_of(&p->y);
    struct wgmma_spec s = {
        .tiling = tiling_of(p, &c->tile),
        .filter = filter_ring_of(p, &c->tile),
        .operands = tma_operands_of(p),
        .writer = writer_of(p, &c->tile, &flat, c->whole_rows),
        .math = p->math,
        .resident = c->resident,
        .splits = c->splits,
        .folds = conv_terms(p) > LONGEST_SUM,
    };
    if (c->splits > 1) {
        s.folds = ceil_div(s.filter.steps, c->splits) * s.filter.chunk_inputs > LONGEST_SUM;
        s.writer.drain = DRAIN_SUMS;
        s.writer.staged_bytes = tile_rows(&c->tile) * c->tile.columns * (int)sizeof(float);
    }
    place_parts(&s, target);
    return s;
}

/* Clocks of one SM for its part of a tile. The tensor cores, shared memory, the TMA unit's
 * gathering and the path from L2 work side by side, as far as the ring is deep enough to hide the
 * latency. */
static double tile_clocks(const struct conv_problem *p, const struct wgmma_spec *s)
{
    const struct wgmma_tile *tile = &s->tiling.tile;
    double steps = (double)ceil_div(s->filter.steps, s->splits);
    int64_t pixel_bytes = p->x.stride[AXIS_W] * ptx_type_size(p->x.type);
    bool straddles = pixel_bytes % tile->row_bytes != 0;
    double gather = steps * tile_pixels(tile) * (1.4 + tile->row_bytes / 100.0) *
                    (pixel_bytes % SECTOR_BYTES ? 1.8 : 1);
    double fetch = steps * s->ring.slot_bytes / (straddles ? 40.0 : 260.0);
    double products = (multiply_clocks(p, tile) + s->filter.steps * 10.0) / s->splits;
    int operand_bytes =
        tile->consumers * tile->blocks * (BLOCK_ROWS + tile->columns) * tile->row_bytes;
    double shared = steps * (s->ring.slot_bytes + operand_bytes) / 163.0;
    double multiply = 0.87 * at_least(products, shared) + 150.0 * steps;
    double latency =
        steps * (window_taps(&p->window) > 1 ? 900.0 : 800.0) / ((s->ring.slots - 1) * s->resident);
    double loop = overlapped(overlapped(multiply, latency), gather > fetch ? gather : fetch);
    if (s->splits > 1)
        return loop + 1100.0 + tile_rows(tile) * tile->columns / 3.0;
    double write = writer_clocks(&s->writer, tile);
    return s->resident > 1 ? 1.2 * overlapped(loop, write) : loop + write;
}

/* Clusters cannot straddle the GPU's partitions, so they leave some SMs idle. Blocks that could
 * share an SM may do so even while others are free. */
static double estimate(const struct conv_problem *p, const struct wgmma_spec *s,
                       const ptx_target *target)
{
    int64_t blocks = count_tiles(&s->tiling, conv_pixels(p)) * s->splits;
    int64_t slots =
        s->splits > 2 ? max64(target->sm_count * 7 / 8, 1) * s->resident : grid_of(p, s, target);
    double turns = (double)(ceil_div(blocks, slots) * s->resident);
    if (blocks <= target->sm_count)
        turns = 1 + (turns - 1) * 0.55 * (double)blocks / target->sm_count;
    return 2.0 + overlapped(turns * tile_clocks(p, s) / CLOCKS_PER_US,
                            0.93 * memory_us(target, conv_bytes_touched(p)));
}

static void consider(const struct packed_problem *packed, const struct wgmma_config *c,
                     struct choices *choices)
{
    const struct conv_problem *p = &packed->p;
    const ptx_target *target = choices->target;
    const struct wgmma_tile *tile = &c->tile;
    if (tile_rows(tile) > 256 || tile_sums(tile) > MAX_SUMS)
        return;
    struct wgmma_spec s = lay_out(p, c, target);
    int sums = tile_sums(tile) * (s.folds ? 2 : 1), spare = writer_registers(&s.writer);
    int64_t blocks = count_tiles(&s.tiling, conv_pixels(p)) * c->splits;
    bool splits_well = !s.folds && s.filter.steps >= 2 * c->splits &&
                       blocks <= (int64_t)c->resident * target->sm_count;
    if (s.writer.drain != DRAIN_NONE && s.ring.slots >= 3 && blocks <= 1 << 30 &&
        sums <= MAX_SUMS &&
        resident_blocks(target, wgmma_threads(tile), sums + spare, 0) >= c->resident &&
        (c->splits == 1 || splits_well))
        offer(choices, c, sizeof *c, packed->microseconds + estimate(p, &s, target));
}

/* Channels on the columns are always fitted. Pixels are fitted to whole waves if their number is
 * compiled in, and otherwise come from the ladder. Layers of one tap need few kernels, and so can
 * afford its last step. */
static void list_columns(const struct packed_problem *packed, struct wgmma_config c,
                         struct choices *choices)
{
    static const int ladder[] = {256, 192, 128, 64, 32, 96};
    const struct conv_problem *p = &packed->p;
    struct wgmma_tile *tile = &c.tile;
    int widths = COUNT_OF(ladder) - (window_taps(&p->window) > 1);
    for (int i = 0; i < widths; i++) {
        int64_t outputs = conv_group_outputs(p), count = ceil_div(outputs, ladder[i]);
        tile->columns = ladder[i];
        if (!tile->channels_on_rows)
            tile->columns = (int32_t)round_up(ceil_div(outputs, count), count == 1 ? 8 : 32);
        else if (choices->specialize && c.splits > 1)
            tile->columns = (int32_t)round_up(even_part(conv_pixels(p), ladder[i]), 8);
        else if (choices->specialize)
            tile->columns = columns_for_waves(p, *tile, conv_pixels(p), choices->target->sm_count);
        bool ragged_rows = !tile->channels_on_rows && c.splits == 1 && tile->columns % BLOCK_ROWS;
        for (c.whole_rows = ragged_rows; c.whole_rows >= 0; c.whole_rows--)
            consider(packed, &c, choices);
    }
}

static void list_shapes(const struct packed_problem *packed, int row_bytes, int splits,
                        struct choices *choices)
{
    for (int on_rows = 0; on_rows < 2; on_rows++)
        for (int consumers = 3; consumers >= 1; consumers--)
            for (int blocks = 1; blocks <= (splits > 1 ? 1 : 2); blocks++)
                for (int resident = 1; resident <= 2; resident++) {
                    struct wgmma_tile tile = {consumers, blocks, .channels_on_rows = on_rows,
                                              .row_bytes = row_bytes};
                    list_columns(packed, (struct wgmma_config){tile, resident, splits}, choices);
                }
}

static const char *list_tiles(const struct packed_problem *packed, struct choices *choices)
{
    const struct conv_problem *p = &packed->p;
    const char *needs = tma_operands_need(p);
    if (needs)
        return needs;
    if (choices->only) {
        consider(packed, choices->only, choices);
        return NULL;
    }
    int64_t bytes = p->w.extent[AXIS_C] * ptx_type_size(p->x.type);
    int row_bytes = bytes > 64 ? 128 : bytes > 32 ? 64 : 32;
    list_shapes(packed, row_bytes, 1, choices);
    if (p->batch_invariant) /* shorter rows and split reductions sum in other orders */
        return NULL;
    if (bytes % 128 == 64 && bytes > 64)
        list_shapes(packed, 64, 1, choices);
    /* A part of a split reduction multiplies whole chunks, which must not reach the next group. */
    bool few_tiles = view_elements(&p->y) <= (int64_t)choices->target->sm_count * 128 * 128;
    for (int splits = 2;
         splits <= MAX_SPLITS && few_tiles && (p->groups == 1 || bytes % row_bytes == 0);
         splits *= 2)
        list_shapes(packed, row_bytes, splits, choices);
    return NULL;
}

static const char *list_pointwise(const struct conv_problem *p, struct choices *choices)
{
    const char *needs =
        window_taps(&p->window) == 1 ? wgmma_needs(p, choices->target) : "a filter of one tap";
    return needs ? needs : list_tiles(&(struct packed_problem){*p}, choices);
}

static const char *list_implicit(const struct conv_problem *p, struct choices *choices)
{
    struct packed_problem packed;
    const char *needs = wgmma_needs(p, choices->target);
    if (needs || (needs = borders_need(p)))
        return needs;
    if (!pack_operands(p, true, choices, &packed))
        return "workspace to repack its operands, or channels last in multiples of 16 bytes";
    packed.microseconds += borders_us(p, choices);
    return list_tiles(&packed, choices);
}

static void describe(const void *config, char *text, size_t size)
{
    const struct wgmma_config *c = config;
    const struct wgmma_tile *tile = &c->tile;
    snprintf(text, size, "%d%s x %d%s x %dB, warpgroups %d, resident %d, parts %d%s",
             tile_rows(tile), tile->channels_on_rows ? "ch" : "px", tile->columns,
             tile->channels_on_rows ? "px" : "ch", tile->row_bytes, tile->consumers, c->resident,
             c->splits, c->whole_rows ? ", rows" : "");
}

static void append(const struct conv_problem *original, const void *config, struct recipe *recipe)
{
    const struct wgmma_config *c = config;
    struct conv_problem packed = append_packing(original, true, recipe), *p = &packed;
    struct wgmma_spec spec = lay_out(p, c, &recipe->target);
    struct flat_pixels flat = flat_pixels_of(&p->y);
    const char *family = window_taps(&p->window) == 1 ? "pointwise_conv" : "implicit_gemm_conv";
    struct step *step =
        recipe_add(recipe, generate_wgmma, &spec, sizeof spec, conv_name(p, family).text);
    int64_t tiles = count_tiles(&spec.tiling, conv_pixels(p));
    step->uses_tensor_cores = step->awaits_inputs = true;
    step_tma_pixels(step, p, &c->tile);
    step_tma_filter(step, p, &c->tile);
    step_writer(step, p, &spec.writer);
    step_flat_pixels(step, &flat, &p->y);
    step_size(step, "tiles", PTX_U32, tiles);
    step_launch(step, grid_of(p, &spec, &recipe->target), wgmma_threads(&c->tile),
                spec.ring.barrier_offset + spec.ring.slots * RING_BARRIER_BYTES);
    step->launch.cluster = (uint32_t)c->splits;
    append_borders(original, recipe);
}

const struct conv_engine pointwise_wgmma_engine = {
    .name = "pointwise_wgmma",
    .algorithm = PTX_CONV_DIRECT,
    .list = list_pointwise,
    .describe = describe,
    .append = append,
    .invariance = INVARIANT_ENGINE,
};

const struct conv_engine implicit_wgmma_engine = {
    .name = "implicit_wgmma",
    .algorithm = PTX_CONV_IMPLICIT_GEMM,
    .list = list_implicit,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
    .invariance = INVARIANT_ENGINE,
};
