/* The engines on the warp-specialised kernel: implicit GEMM, and 1x1 as a plain GEMM. They differ
 * only in the problems that they take. */
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/gemm/wgmma_kernel.h"

#include <stdio.h>

enum { MAX_SLOTS = 8, SWIZZLE_PERIOD = 1024 };

struct wgmma_config {
    struct wgmma_tile tile;
    int32_t resident, buffers;
};

static int64_t count_tiles(const struct conv_problem *p, const struct wgmma_tile *tile)
{
    return ceil_div(conv_pixels(p), tile_pixels(tile)) * p->groups *
           ceil_div(conv_group_outputs(p), tile_channels(tile));
}

/* Shared memory holds the ring, as deep as fits, then the writer's buffers, then the barriers. */
static struct wgmma_spec lay_out(const struct conv_problem *p, const struct wgmma_config *c,
                                 const ptx_target *target)
{
    const struct wgmma_tile *tile = &c->tile;
    struct wgmma_spec s = {
        .tile = *tile,
        .operands = tma_operands_of(p),
        .writer = tma_writer_of(p, tile, c->buffers),
        .math = p->math,
        .groups = (int32_t)p->groups,
        .channel_tiles = (int32_t)ceil_div(conv_group_outputs(p), tile_channels(tile)),
        .resident = c->resident,
        .folds = conv_terms(p) > LONGEST_SUM,
    };
    int64_t room = min64(target->shared_per_block, target->shared_per_sm / c->resident - 1024);
    int writer_bytes = tma_writer_bytes(&s.writer, tile);
    s.ring.slot_bytes = (int32_t)round_up(
        (int64_t)(tile_rows(tile) + tile->columns) * tile->row_bytes, SWIZZLE_PERIOD);
    s.ring.slots =
        (int32_t)min64((room - writer_bytes) / (s.ring.slot_bytes + RING_BARRIER_BYTES), MAX_SLOTS);
    s.writer.offset = s.ring.slots * s.ring.slot_bytes;
    s.ring.barrier_offset = s.writer.offset + writer_bytes;
    return s;
}

static int shared_total(const struct wgmma_spec *s)
{
    return s->ring.barrier_offset + s->ring.slots * RING_BARRIER_BYTES;
}

/* Clocks of one SM for one tile. The tensor cores, shared memory and the path from L2 work side by
 * side. Pixels are dearer to fetch than weights, which every SM asks for at about the same time. */
static double tile_clocks(const struct conv_problem *p, const struct wgmma_spec *s)
{
    const struct wgmma_tile *tile = &s->tile;
    int64_t bytes = p->w.extent[AXIS_C] * ptx_type_size(p->x.type);
    double taps = (double)window_taps(&p->window);
    double slices = taps * (double)ceil_div(bytes, SLICE_BYTES);
    double steps = taps * (double)ceil_div(bytes, tile->row_bytes);
    double blocks = tile->consumers * tile->blocks;
    double multiply = slices * blocks * (double)max64(tile->columns / 2, 16 + tile->columns / 4);
    double fetch = taps * (double)bytes * (tile_pixels(tile) / 28.0 + tile_channels(tile) / 128.0);
    double latency = steps * 900 / ((s->ring.slots - 1) * s->resident);
    double write = tile_rows(tile) * tile->columns * ptx_type_size(p->y.type) / 48.0 + 500;
    double loop = overlapped(overlapped(multiply, fetch), latency);
    return s->resident > 1 ? overlapped(loop, write) : loop + write;
}

static void consider(const struct conv_problem *p, const struct wgmma_config *c,
                     struct choices *choices)
{
    const ptx_target *target = choices->target;
    const struct wgmma_tile *tile = &c->tile;
    int sums = tile_sums(tile) * (conv_terms(p) > LONGEST_SUM ? 2 : 1);
    int64_t tiles = count_tiles(p, tile);
    if (tile_rows(tile) > 256 || sums > MAX_SUMS || tiles > 1 << 30 ||
        resident_blocks(target, wgmma_threads(tile), sums + 32, 0) < c->resident)
        return;
    struct wgmma_spec s = lay_out(p, c, target);
    if (!s.writer.chunk_row_bytes || s.ring.slots < 3)
        return;
    double turns = (double)ceil_div(tiles, target->sm_count);
    double busy =
        overlapped(turns * tile_clocks(p, &s) / CLOCKS_PER_US, memory_us(target, conv_bytes(p)));
    offer(choices, c, sizeof *c, LAUNCH_US + 1 + busy);
}

/* Tries the narrowest columns that cover the axis in each of several numbers of tiles. For pixels,
 * those are the numbers that fill whole waves; without their count compiled in, a short ladder. */
static void list_columns(const struct conv_problem *p, struct wgmma_config c,
                         struct choices *choices)
{
    static const int ladder[] = {256, 192, 128, 64, 32};
    struct wgmma_tile *tile = &c.tile;
    int64_t outputs = conv_group_outputs(p), sms = choices->target->sm_count;
    int64_t across = p->groups * ceil_div(outputs, tile_rows(tile));
    for (int i = 0; i < COUNT_OF(ladder); i++) {
        int64_t length = tile->channels_on_rows ? conv_pixels(p) : outputs;
        int64_t count = ceil_div(length, ladder[i]);
        if (tile->channels_on_rows)
            count = round_up(count * across, sms) / across;
        bool fitted = !tile->channels_on_rows || choices->specialize;
        int unit = tile->channels_on_rows || count == 1 ? 8 : 32;
        tile->columns = fitted ? (int32_t)round_up(ceil_div(length, count), unit) : ladder[i];
        consider(p, &c, choices);
    }
}

static const char *list_tiles(const struct conv_problem *p, struct choices *choices)
{
    if (choices->target->sm != 90 || p->math == PTX_F32 || p->math == PTX_F64)
        return "sm_90, and f16, bf16 or tf32";
    const char *needs = tma_operands_need(p);
    if (needs || (needs = tma_writer_needs(p)))
        return needs;
    if (conv_terms(p) > 1 << 30)
        return "sums of at most 2^30 terms";
    int64_t bytes = p->w.extent[AXIS_C] * ptx_type_size(p->x.type);
    int32_t row_bytes = bytes > 64 ? 128 : bytes > 32 ? 64 : 32;
    for (int transposed = 0; transposed < 2; transposed++)
        for (int consumers = 3; consumers >= 1; consumers--)
            for (int blocks = 1; blocks <= 2; blocks++)
                for (int resident = 1; resident <= 2; resident++) {
                    struct wgmma_tile tile = {consumers, blocks, 0, transposed, row_bytes};
                    if (consumers > 1 || resident > 1)
                        list_columns(p, (struct wgmma_config){tile, resident, 2}, choices);
                }
    return NULL;
}

static const char *list_pointwise(const struct conv_problem *p, struct choices *choices)
{
    return window_taps(&p->window) == 1 ? list_tiles(p, choices) : "a filter of one tap";
}

static void describe(const void *config, char *text, size_t size)
{
    const struct wgmma_config *c = config;
    const struct wgmma_tile *tile = &c->tile;
    snprintf(text, size, "%d %s x %d %s, %d warpgroups, %d resident", tile_rows(tile),
             tile->channels_on_rows ? "channels" : "pixels", tile->columns,
             tile->channels_on_rows ? "pixels" : "channels", tile->consumers, c->resident);
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    const struct wgmma_config *c = config;
    struct wgmma_spec spec = lay_out(p, c, &recipe->target);
    const char *family = window_taps(&p->window) == 1 ? "pointwise_conv" : "implicit_gemm_conv";
    struct step *step =
        recipe_add(recipe, generate_wgmma, &spec, sizeof spec, conv_name(p, family).text);
    int64_t tiles = count_tiles(p, &c->tile);
    step->uses_tensor_cores = step->awaits_inputs = true;
    step_tma_operands(step, p, &c->tile);
    step_tma_writer(step, p, &spec.writer);
    step_size(step, "tiles", PTX_U32, tiles);
    step_launch(step, min64(tiles, (int64_t)recipe->target.sm_count * c->resident),
                wgmma_threads(&c->tile), shared_total(&spec));
}

const struct conv_engine pointwise_wgmma_engine = {"pointwise_wgmma", PTX_CONV_DIRECT,
                                                   list_pointwise, describe, append};
const struct conv_engine implicit_wgmma_engine = {"implicit_wgmma", PTX_CONV_IMPLICIT_GEMM,
                                                  list_tiles, describe, append};
