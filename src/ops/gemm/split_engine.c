/* The engines for f32 on wgmma: 1x1 in either layout, and implicit GEMM with channels last. */
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/gemm/split_kernel.h"
#include "ops/gemm/wgmma_common.h"

#include <stdio.h>

enum { MAX_SLOTS = 6, LOW_SLOTS = 3 };

/* With more columns, two sets of sums leave no registers for both parts of a step's pixels. */
enum { WIDEST_FOR_WHOLE_STEPS = 96 };

struct split_config {
    int32_t consumers, columns;
};

static bool is_planar(const struct view *view)
{
    return view_flat_stride(view, AXIS_D) == 1 && view->stride[AXIS_C] != 1;
}

/* Whether a 1x1 problem has planes of pixels that TMA can load, and that store in pairs. */
static bool has_planes(const struct conv_problem *p)
{
    if (!conv_maps_pixel_to_pixel(p) || !is_planar(&p->x) || !is_planar(&p->y))
        return false;
    struct view x = view_as_one_row(p->x), y = view_as_one_row(p->y), turned = x;
    turned.stride[AXIS_C] = 1;
    turned.stride[AXIS_W] = x.stride[AXIS_C];
    return view_vector(&y, AXIS_W) > 1 && tma_takes(&turned);
}

/* A tile stays within one image. */
static struct flat_pixels positions_of(const struct conv_problem *p, const struct split_spec *s)
{
    if (!s->planar)
        return flat_pixels_of(&p->y);
    int64_t pitch = round_up(view_as_one_row(p->y).extent[AXIS_W], tile_rows(&s->tiling.tile));
    return (struct flat_pixels){pitch, 1, 1, pitch};
}

static int64_t tiles_of(const struct conv_problem *p, const struct split_spec *s)
{
    struct flat_pixels flat = positions_of(p, s);
    struct view y = s->planar ? view_as_one_row(p->y) : p->y;
    return count_tiles(&s->tiling, flat_positions(&flat, &y));
}

/* Shared memory holds the two rings, then the writer's buffers, then the barriers. */
static void lay_out_rings(struct split_spec *s, const ptx_target *target)
{
    struct ring *operands = &s->operand_ring, *lows = &s->low_ring;
    int results = writer_shared_bytes(&s->writer, &s->tiling.tile);
    *lows = (struct ring){LOW_SLOTS, split_filter_bytes(s)};
    operands->offset = lows->slots * lows->slot_bytes;
    operands->slot_bytes = split_operand_bytes(s);
    int room = target->shared_per_block - operands->offset - results -
               (MAX_SLOTS + LOW_SLOTS) * RING_BARRIER_BYTES;
    operands->slots = (int32_t)min64(room / operands->slot_bytes, MAX_SLOTS);
    s->writer.offset = operands->offset + operands->slots * operands->slot_bytes;
    lows->barrier_offset = s->writer.offset + results;
    operands->barrier_offset = lows->barrier_offset + lows->slots * RING_BARRIER_BYTES;
}

static struct split_spec lay_out(const struct conv_problem *p, const struct split_config *c,
                                 const ptx_target *target)
{
    struct wgmma_tile tile = {c->consumers, 1, c->columns, .row_bytes = SPLIT_ROW_BYTES};
    struct flat_pixels flat = flat_pixels_of(&p->y);
    int64_t chunks = ceil_div(p->w.extent[AXIS_C], SPLIT_FOLD_TERMS);
    struct split_spec s = {
        .tiling = tiling_of(p, &tile),
        .operands = tma_operands_of(p),
        .writer = writer_of(p, &tile, &flat, false),
        .planar = has_planes(p),
        .steps = (int32_t)(chunks * window_taps(&p->window)),
        .burst = c->columns > WIDEST_FOR_WHOLE_STEPS ? 2 : 4,
    };
    s.writer.drain = s.planar ? DRAIN_SUMS : s.writer.drain;
    lay_out_rings(&s, target);
    return s;
}

/* Shared memory is nearly as busy as the tensor cores: each product reads the filter from it. */
static double tile_clocks(const struct split_spec *s)
{
    const struct wgmma_tile *tile = &s->tiling.tile;
    double products = SPLIT_PRODUCTS * SPLIT_ROW_BYTES / (double)SLICE_BYTES * tile->consumers;
    double multiply = products * overlapped(0.54 * tile->columns, 24);
    double shared_bytes =
        2 * split_operand_bytes(s) + (1 + SPLIT_PRODUCTS * tile->consumers) * split_filter_bytes(s);
    double outputs = tile_rows(tile) * tile->columns;
    return s->steps * overlapped(multiply, shared_bytes / 160) + 300 + outputs / 12;
}

static void consider(const struct packed_problem *packed, const struct split_config *c,
                     struct choices *choices)
{
    const struct conv_problem *p = &packed->p;
    const ptx_target *target = choices->target;
    struct split_spec s = lay_out(p, c, target);
    int64_t tiles = tiles_of(p, &s);
    if (s.writer.drain == DRAIN_NONE || s.operand_ring.slots < LOW_SLOTS || tiles > 1 << 23)
        return;
    double busy = (double)ceil_div(tiles, target->sm_count) * tile_clocks(&s) / CLOCKS_PER_US;
    offer(choices, c, sizeof *c,
          packed->microseconds + LAUNCH_US + 1.5 +
              overlapped(busy, memory_us(target, conv_bytes(p))));
}

/* Three consumers have fewer registers each. */
static void list_tiles(const struct packed_problem *packed, struct choices *choices)
{
    static const struct split_config widest[] = {{2, 128}, {2, 96}, {3, 64},
                                                 {2, 64},  {3, 32}, {2, 32}};
    int64_t outputs = conv_group_outputs(&packed->p);
    for (int i = 0; i < COUNT_OF(widest); i++) {
        struct split_config c = widest[i];
        int64_t count = ceil_div(outputs, c.columns);
        c.columns = (int32_t)round_up(ceil_div(outputs, count), count == 1 ? 8 : 32);
        consider(packed, &c, choices);
    }
}

static const char *list_implicit(const struct conv_problem *p, struct choices *choices)
{
    struct packed_problem packed;
    if (choices->target->sm != 90 || p->math != PTX_F32)
        return "sm_90 and f32";
    if (split_needs(p))
        return split_needs(p);
    if (!conv_has_modest_axes(p) || conv_pixels(p) > 1 << 30)
        return "at most 2^30 pixels";
    if (!pack_operands(p, false, choices, &packed))
        return "workspace to repack its filter";
    if (!has_planes(p) && tma_operands_need(&packed.p))
        return tma_operands_need(&packed.p);
    /* A step that reached into the next group would mix in its NaNs. */
    if (!has_planes(p) && p->groups > 1 && p->w.extent[AXIS_C] % SPLIT_FOLD_TERMS)
        return "groups in multiples of 32 input channels";
    if (choices->only)
        consider(&packed, choices->only, choices);
    else
        list_tiles(&packed, choices);
    return "a dense output in multiples of 16 bytes, in the input's layout";
}

static const char *list_pointwise(const struct conv_problem *p, struct choices *choices)
{
    if (window_taps(&p->window) > 1 || !tma_takes_filter(p))
        return "a filter of one tap, in multiples of 16 bytes";
    return list_implicit(p, choices);
}

static void describe(const void *config, char *text, size_t size)
{
    const struct split_config *c = config;
    snprintf(text, size, "%dpx x %dch", c->consumers * BLOCK_ROWS, c->columns);
}

static void step_planes(struct step *step, const struct conv_problem *p, const struct split_spec *s)
{
    const struct view *x = &p->x;
    int64_t inputs = p->w.extent[AXIS_C];
    ptx_tensor_map_desc map = map_over(x->type, 4, 0);
    map_axis(&map, 0, x->extent[AXIS_W], 1, split_box_pixels(s));
    map_axis(&map, 1, inputs, x->stride[AXIS_C], SPLIT_FOLD_TERMS);
    map_axis(&map, 2, p->groups, inputs * x->stride[AXIS_C], 1);
    map_axis(&map, 3, x->extent[AXIS_N], x->stride[AXIS_N], 1);
    step_tensor_map(step, "x", &map, x->place);
}

static void append(const struct conv_problem *original, const void *config, struct recipe *recipe)
{
    struct conv_problem p = append_packing(original, false, recipe);
    struct split_spec s = lay_out(&p, config, &recipe->target);
    struct flat_pixels flat = positions_of(&p, &s);
    int64_t tiles = tiles_of(&p, &s);
    const char *family = window_taps(&p.window) == 1 ? "pointwise_conv" : "implicit_gemm_conv";
    struct step *step =
        recipe_add(recipe, generate_split, &s, sizeof s, conv_name(&p, family).text);
    step->uses_tensor_cores = step->awaits_inputs = true;
    if (s.planar) {
        p.x = view_as_one_row(p.x);
        p.y = view_as_one_row(p.y);
        fusion_merge(&p.fusion, MERGES_IMAGE);
        step_planes(step, &p, &s);
    } else {
        step_tma_pixels(step, &p, &s.tiling.tile);
    }
    step_tma_filter(step, &p, &s.tiling.tile);
    step_writer(step, &p, &s.writer);
    step_flat_pixels(step, &flat, &p.y);
    step_size(step, "tiles", PTX_U32, tiles);
    step_launch(step, min64(tiles, recipe->target.sm_count), split_threads(&s.tiling.tile),
                s.operand_ring.barrier_offset + s.operand_ring.slots * RING_BARRIER_BYTES);
}

const struct conv_engine pointwise_split_engine = {
    .name = "pointwise_split",
    .algorithm = PTX_CONV_DIRECT,
    .list = list_pointwise,
    .describe = describe,
    .append = append,
    .invariance = INVARIANT_CONFIG,
};

const struct conv_engine implicit_split_engine = {
    .name = "implicit_split",
    .algorithm = PTX_CONV_IMPLICIT_GEMM,
    .list = list_implicit,
    .describe = describe,
    .append = append,
    .invariance = INVARIANT_CONFIG,
};
