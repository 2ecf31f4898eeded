/* Choosing tiles and strips for the shared-memory patch kernel. */
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/conv/padding.h"
#include "ops/gemm/patch_kernel.h"
#include "ops/gemm/tma_operands.h"
#include "ops/gemm/wgmma_common.h"

#include <stdio.h>

enum { MAX_FILTER_SLOTS = 12, LOADER_WARPS = PATCH_LOADERS / WARP };

/* What a patch may have room for, if sizes are left to run time. */
static const int pitches[] = {36, 68, 132};

struct patch_config {
    struct wgmma_tile tile;
    int32_t widest_strip; /* 0: whole rows */
    int32_t pitch;        /* the most that a patch has room for */
    int32_t pixel_vector;
    int32_t spared_kib; /* of shared memory, left to L1, where loads in flight wait */
};

static int32_t lead_of(const struct conv_problem *p, const struct patch_config *c)
{
    int vector = (int)max64(c->pixel_vector, 1);
    return (int32_t)(-floor_div(-p->window.pad[AXIS_W], vector) * vector);
}

/* The positions that an axis needs. High padding with zeros may share them with the low padding
 * that follows, of the next row or image. */
static int64_t shared_extent(const struct conv_problem *p, int axis, int64_t lead)
{
    int64_t outputs = p->y.extent[axis];
    int64_t span = lead - p->window.pad[axis] + window_span(&p->window, axis, outputs);
    if (pad_mode_along(p, axis) != PTX_PAD_ZEROS)
        return span;
    return max64(max64(outputs, min64(span, lead + p->x.extent[axis])), span - max64(lead, 0));
}

/* Long rows can afford the gaps that let TMA write them. */
static bool prefers_planes(const struct conv_problem *p)
{
    return can_drain_planes(p) && p->y.extent[AXIS_W] >= (int64_t)8 * PLANE_CHUNK;
}

/* With one row of taps a patch is as long at any pitch, and strips gain nothing. */
static bool pitch_matters(const struct conv_problem *p)
{
    return p->window.taps[AXIS_H] > 1;
}

static struct flat_pixels flatten(const struct conv_problem *p, const struct patch_config *c)
{
    int64_t width = p->y.extent[AXIS_W], lead = lead_of(p, c);
    int64_t unit = c->pixel_vector ? max64(c->pixel_vector, 2) : 1;
    struct flat_pixels flat = {round_up(shared_extent(p, AXIS_W, lead), unit),
                               shared_extent(p, AXIS_H, p->window.pad[AXIS_H]), 1, width,
                               pitch_matters(p)};
    if (prefers_planes(p))
        flat.pitch = round_up(flat.pitch, PLANE_CHUNK);
    if (c->widest_strip) {
        flat.strip_width = round_up(even_part(width, c->widest_strip), unit);
        flat.strips = ceil_div(width, flat.strip_width);
        flat.pitch = round_up(
            lead - p->window.pad[AXIS_W] + window_span(&p->window, AXIS_W, flat.strip_width), unit);
    }
    return flat;
}

static int64_t patch_length(const struct conv_problem *p, const struct patch_config *c,
                            int64_t pitch)
{
    return (window_span(&p->window, AXIS_H, 1) - 1) * pitch + lead_of(p, c) -
           p->window.pad[AXIS_W] + window_span(&p->window, AXIS_W, tile_columns(&c->tile));
}

/* Gives the filter the room that is left of `bytes`, and places what follows it. */
static void place_filter(struct patch_spec *s, int bytes, const ptx_target *target)
{
    struct ring *ring = &s->filter.ring;
    int buffers = writer_shared_bytes(&s->writer, &s->tiling.tile);
    ring->offset = s->patches.slots * s->patches.slot_bytes;
    int room = bytes - ring->offset - buffers - s->patches.slots * RING_BARRIER_BYTES;
    ring->slots =
        (int32_t)min64(max64(room, 0) / (ring->slot_bytes + RING_BARRIER_BYTES), MAX_FILTER_SLOTS);
    ring->kept =
        s->filter.steps <= ring->slots && grid_for_kept_filter(&s->tiling, target->sm_count);
    ring->slots = ring->kept ? s->filter.steps : ring->slots;
    s->writer.offset = ring->offset + ring->slots * ring->slot_bytes;
    s->patches.barrier_offset = s->writer.offset + buffers;
    ring->barrier_offset = s->patches.barrier_offset + s->patches.slots * RING_BARRIER_BYTES;
}

/* Shared memory holds the patches, the filter's ring, the writer's buffers, then the barriers. */
static struct patch_spec lay_out(const struct conv_problem *p, const struct patch_config *c,
                                 const ptx_target *target)
{
    const struct wgmma_tile *tile = &c->tile;
    struct flat_pixels flat = flatten(p, c);
    struct patch_spec s = {
        .tiling = tiling_of(p, tile),
        .filter = filter_ring_of(p, tile),
        .window = p->window,
        .writer = writer_of(p, tile, &flat, false),
        .math = p->math,
        .group_inputs = (int32_t)p->w.extent[AXIS_C],
        .lead = lead_of(p, c),
        .pixel_vector = c->pixel_vector,
        .prefetches = c->pixel_vector && window_taps(&p->window) == 1 && !tile->planar_columns,
    };
    list_pad_modes(p, s.pad_modes);
    int64_t rows = min64(round_up(patch_length(p, c, c->pitch), tile->planar_columns ? PLANAR_BOX
                                                                : s.pixel_vector     ? 8
                                                                                     : 32),
                         1 << 16);
    s.teams = tile->planar_columns || rows <= (int64_t)32 * s.pixel_vector ? LOADER_WARPS : 1;
    s.patches = (struct ring){s.teams + 1, (int32_t)rows * PATCH_ROW_BYTES};
    place_filter(&s, target->shared_per_block - 1024 * c->spared_kib, target);
    return s;
}

static int64_t grid_of(const struct patch_spec *s, const ptx_target *target)
{
    return s->filter.ring.kept ? grid_for_kept_filter(&s->tiling, target->sm_count)
                               : target->sm_count;
}

/* A round of the loaders is one trip to memory; copies that need no registers all share one. */
static double patch_load_clocks(const struct patch_spec *s, const struct patch_config *c,
                                int64_t length)
{
    double rounds = (double)ceil_div(length, PATCH_LOADERS / s->teams * max64(s->pixel_vector, 1));
    double channels = (double)min64(s->group_inputs, s->filter.chunk_inputs);
    double crowding = s->pixel_vector % 8 && !c->spared_kib ? 1.2 : 1;
    if (s->tiling.tile.planar_columns)
        return (1600.0 + rounds * channels * 20.0) * crowding;
    return s->pixel_vector ? rounds * (1400.0 + 13.5 * channels) * crowding
                           : 1100.0 + rounds * 560.0;
}

static double estimate(const struct conv_problem *p, const struct patch_config *c,
                       const struct patch_spec *s, const ptx_target *target)
{
    const struct wgmma_tile *tile = &s->tiling.tile;
    const struct ring *ring = &s->filter.ring;
    struct flat_pixels flat = flatten(p, c);
    double steps = ring->kept ? 0 : s->filter.steps;
    double patches = (double)s->filter.steps / (p->window.taps[AXIS_H] * p->window.taps[AXIS_W]);
    double patch = patch_load_clocks(s, c, patch_length(p, c, flat.pitch));
    double filter =
        steps * overlapped(ring->slot_bytes / 81.0, 710.0 / (double)max64(ring->slots - 1, 1));
    double multiply =
        overlapped(1.1 * multiply_clocks(p, tile), filter) + 0.93 * writer_clocks(&s->writer, tile);
    double turns =
        (double)ceil_div(count_tiles(&s->tiling, flat_positions(&flat, &p->y)), grid_of(s, target));
    double busy = turns * overlapped(multiply, patches * patch / s->teams) / CLOCKS_PER_US;
    return (s->pixel_vector ? 2.0 : 1.3) + 0.32 * patch / CLOCKS_PER_US +
           overlapped(busy, memory_us(target, conv_bytes_touched(p)));
}

static int32_t chunked_columns(const struct conv_problem *p, const struct wgmma_tile *tile)
{
    bool needs_chunks = prefers_planes(p) || (tile->planar_columns && tile->abreast);
    return (int32_t)round_up(tile->columns, needs_chunks ? PLANE_CHUNK : 1);
}

/* 0 if the config cannot take the problem. */
static double microseconds_of(const struct conv_problem *p, const struct patch_config *c,
                              const ptx_target *target)
{
    struct flat_pixels flat = flatten(p, c);
    int64_t positions = flat_positions(&flat, &p->y);
    if (positions > 1 << 30 || (c->widest_strip && flat.strips == 1) ||
        (pitch_matters(p) && flat.pitch > c->pitch))
        return 0;
    struct patch_spec s = lay_out(p, c, target);
    int registers = tile_sums(&c->tile) + (int)max64(writer_registers(&s.writer), 40);
    bool fits = s.writer.drain != DRAIN_NONE && (s.filter.ring.kept || s.filter.ring.slots >= 3) &&
                count_tiles(&s.tiling, positions) <= 1 << 30 &&
                resident_blocks(target, (c->tile.consumers + 1) * WARPGROUP, registers, 0);
    return fits ? estimate(p, c, &s, target) : 0;
}

/* The widest strip that keeps to a pitch. */
static int32_t strip_within(const struct conv_problem *p, const struct patch_config *c, int pitch)
{
    int64_t halo = lead_of(p, c) - p->window.pad[AXIS_W] + window_span(&p->window, AXIS_W, 1) - 1;
    return (int32_t)round_down(max64(pitch - halo, 0), 2);
}

/* Strips are arguments, so a kernel takes the best of those that its patch has room for. */
static void consider_any_strips(const struct packed_problem *packed, struct patch_config c,
                                struct choices *choices)
{
    const struct conv_problem *p = &packed->p;
    c.tile.columns = chunked_columns(p, &c.tile);
    c.widest_strip = 0;
    double lowest = microseconds_of(p, &c, choices->target);
    for (int i = 0; i < COUNT_OF(pitches) && pitches[i] <= c.pitch; i++) {
        struct patch_config cut = c;
        cut.widest_strip = strip_within(p, &c, pitches[i]);
        double microseconds = cut.widest_strip ? microseconds_of(p, &cut, choices->target) : 0;
        if (microseconds && (!lowest || microseconds < lowest)) {
            lowest = microseconds;
            c = cut;
        }
    }
    if (lowest)
        offer(choices, &c, sizeof c, packed->microseconds + lowest);
}

static void consider_fitted(const struct packed_problem *packed, struct patch_config c,
                            struct choices *choices)
{
    const struct conv_problem *p = &packed->p;
    struct flat_pixels flat = flatten(p, &c);
    int64_t positions = flat_positions(&flat, &p->y);
    if (positions > 1 << 30)
        return;
    c.pitch = pitch_matters(p) ? (int32_t)flat.pitch : 0;
    c.tile.columns = columns_for_waves(p, c.tile, positions, choices->target->sm_count);
    c.tile.columns = chunked_columns(p, &c.tile);
    double microseconds = microseconds_of(p, &c, choices->target);
    if (microseconds)
        offer(choices, &c, sizeof c, packed->microseconds + microseconds);
}

/* One for each tile: the most that leaves the filter a deep ring, or room to stay. */
static int32_t roomiest_pitch(const struct conv_problem *p, struct patch_config c,
                              const ptx_target *target)
{
    enum { AMPLE_SLOTS = 4 };
    c.pitch = pitches[0];
    struct ring most = lay_out(p, &c, target).filter.ring;
    for (int i = COUNT_OF(pitches) - 1; i > 0; i--) {
        c.pitch = pitches[i];
        struct ring ring = lay_out(p, &c, target).filter.ring;
        if (most.kept ? ring.kept : ring.slots >= AMPLE_SLOTS)
            return c.pitch;
    }
    return pitches[0];
}

static void list_strips(const struct packed_problem *packed, struct patch_config c,
                        struct choices *choices)
{
    static const int strips[] = {0, 128, 64, 32};
    bool has_rows = pitch_matters(&packed->p);
    if (!choices->specialize) {
        c.pitch = has_rows ? roomiest_pitch(&packed->p, c, choices->target) : 0;
        consider_any_strips(packed, c, choices);
        return;
    }
    for (int i = 0; i < (has_rows ? COUNT_OF(strips) : 1); i++) {
        c.widest_strip = strips[i];
        consider_fitted(packed, c, choices);
    }
}

static const char *patch_needs(const struct conv_problem *p)
{
    const struct window *window = &p->window;
    if (window->stride[AXIS_H] != 1 || window->stride[AXIS_W] != 1 || conv_terms(p) > LONGEST_SUM)
        return "unit strides along H and W, and at most 16384 terms";
    if (window_taps(window) > 1 && window->taps[AXIS_H] * window->taps[AXIS_W] == 1)
        return "several taps along H and W, or one in all";
    /* Copies that skip the registers cannot round to tf32. */
    if (p->x.stride[AXIS_C] == 1 && (!tma_takes(&p->x) || p->w.extent[AXIS_C] % 8 ||
                                     p->math == PTX_TF32 || window_taps(window) == 1))
        return "channels first, or several taps on 16-bit channels last in multiples of 16 bytes";
    return NULL;
}

/* Whether the padding in each aligned pair of columns comes from one such pair of the input. */
static bool pads_in_pairs(const struct conv_problem *p)
{
    int64_t low = p->window.pad[AXIS_W];
    int64_t high = window_span(&p->window, AXIS_W, p->y.extent[AXIS_W]) - low - p->x.extent[AXIS_W];
    return pad_mode_along(p, AXIS_W) != PTX_PAD_REFLECT || max64(low, high) <= 1;
}

/* Channels last are not loaded by pixels. */
static int widest_pixel_vector(const struct conv_problem *p)
{
    return p->x.stride[AXIS_C] == 1 ? 0 : view_vector(&p->x, AXIS_W);
}

static void list_loaders(const struct packed_problem *packed, struct patch_config c,
                         struct choices *choices)
{
    const struct conv_problem *p = &packed->p;
    int widest = widest_pixel_vector(p);
    c.tile.planar_columns = window_taps(&p->window) == 1 && ptx_type_size(p->math) == 2 &&
                            widest > 1 && p->window.pad[AXIS_W] % widest == 0 &&
                            p->pad_mode == PTX_PAD_ZEROS;
    c.pixel_vector =
        c.tile.planar_columns ? widest : (int32_t)min64(widest, pads_in_pairs(p) ? 2 : 1);
    for (c.spared_kib = c.pixel_vector % 8 ? 32 : 0; c.spared_kib >= 0; c.spared_kib -= 32)
        list_strips(packed, c, choices);
}

static const char *list(const struct conv_problem *original, struct choices *choices)
{
    static const int ladder[] = {256, 208, 176, 128, 64, 96, 32};
    static const struct wgmma_tile shapes[] = {{.consumers = 2, .blocks = 1},
                                               {.consumers = 2, .blocks = 1, .abreast = true},
                                               {.consumers = 2, .blocks = 2},
                                               {.consumers = 3, .blocks = 1}};
    struct conv_problem p = conv_simplified(original);
    struct packed_problem packed;
    const char *needs = wgmma_needs(&p, choices->target);
    if (needs || (needs = patch_needs(&p)))
        return needs;
    if (!pack_operands(&p, false, choices, &packed))
        return "workspace to repack the filter, or its channels last in multiples of 16 bytes";
    const struct patch_config *only = choices->only;
    if (only) {
        int widest = widest_pixel_vector(&packed.p);
        if (only->pixel_vector <= widest && !only->pixel_vector == !widest)
            consider_any_strips(&packed, *only, choices);
        return NULL;
    }
    /* With channels last, the im2col kernel's narrow tiles serve in place of the last two. */
    int widths = COUNT_OF(ladder) - (widest_pixel_vector(&p) ? 0 : 2);
    for (int shape = 0; shape < COUNT_OF(shapes); shape++)
        for (int i = 0; i < widths; i++) {
            struct patch_config c = {shapes[shape]};
            c.tile.columns = ladder[i];
            c.tile.channels_on_rows = true;
            c.tile.row_bytes = PATCH_ROW_BYTES;
            list_loaders(&packed, c, choices);
        }
    return NULL;
}

static const char *list_implicit(const struct conv_problem *p, struct choices *choices)
{
    return window_taps(&p->window) > 1 ? list(p, choices) : "a filter of several taps";
}

static const char *list_pointwise(const struct conv_problem *p, struct choices *choices)
{
    bool fits = window_taps(&p->window) == 1 && tma_takes_filter(p);
    return fits ? list(p, choices) : "a filter of one tap, in rows that are multiples of 16 bytes";
}

static void describe(const void *config, char *text, size_t size)
{
    const struct patch_config *c = config;
    snprintf(text, size, "%dch x %dpx, warpgroups %d, strip %d, vector %d, L1 +%d",
             tile_rows(&c->tile), tile_columns(&c->tile), c->tile.consumers, c->widest_strip,
             c->pixel_vector, c->spared_kib);
}

static void append(const struct conv_problem *original, const void *config, struct recipe *recipe)
{
    const struct patch_config *c = config;
    struct conv_problem simple = conv_simplified(original);
    struct conv_problem packed = append_packing(&simple, false, recipe);
    const struct conv_problem *p = &packed;
    struct patch_spec spec = lay_out(p, c, &recipe->target);
    struct flat_pixels flat = flatten(p, c);
    struct step *step = recipe_add(recipe, generate_patch, &spec, sizeof spec,
                                   conv_name(original, "patch_gemm_conv").text);
    int64_t tiles = count_tiles(&spec.tiling, flat_positions(&flat, &p->y));
    step->uses_tensor_cores = step->awaits_inputs = true;
    step_tensor(step, "x", &p->x, false, (int64_t[AXES]){[AXIS_C] = PATCH_ROW_BYTES});
    step_tma_filter(step, p, &c->tile);
    step_writer(step, p, &spec.writer);
    step_flat_pixels(step, &flat, &p->y);
    step_size(step, "patch_length", PTX_U32, patch_length(p, c, flat.pitch));
    step_size(step, "tiles", PTX_U32, tiles);
    step_launch(step, min64(tiles, grid_of(&spec, &recipe->target)),
                (c->tile.consumers + 1) * WARPGROUP,
                spec.filter.ring.barrier_offset + spec.filter.ring.slots * RING_BARRIER_BYTES);
}

const struct conv_engine patch_wgmma_engine = {
    .name = "patch_wgmma",
    .algorithm = PTX_CONV_IMPLICIT_GEMM,
    .list = list_implicit,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
    .invariance = INVARIANT_ENGINE,
};

const struct conv_engine pointwise_patch_engine = {
    .name = "pointwise_patch",
    .algorithm = PTX_CONV_DIRECT,
    .list = list_pointwise,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
    .invariance = INVARIANT_ENGINE,
};
