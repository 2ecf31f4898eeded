/* The weight gradient on wgmma: which feeds, tiles and splits a problem is offered. */
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/gemm/wgmma_common.h"
#include "ops/stage/repack.h"
#include "ops/wgrad/dense_cost.h"
#include "ops/wgrad/reduce.h"

#include <math.h>
#include <stdio.h>

enum { MAX_SLOTS = 12, FEWEST_SLOTS = 3, MAX_CLUSTER = 8, MAX_CONSUMERS = 3, MAX_COLUMNS = 256 };
enum { WIDEST_CHUNK = 64, NARROWEST_CHUNK = 16, SPARE_REGISTERS = 30, MAX_CLUSTERS = 1 << 27 };

struct dense_config {
    struct wgmma_tile tile;
    struct feed feed;
    int32_t resident, cluster, copies;
};

/* ---- From a config to a spec ---- */

/* As many groups as fill the rows of a wgmma. TMA starts only at multiples of 8 channels. */
static int64_t groups_in_bundle(const struct conv_problem *p)
{
    int64_t outputs = conv_group_outputs(p);
    int64_t unit = 8 / lowest_bit(outputs | p->w.extent[AXIS_C] | 8);
    return min64(max64(round_down(BLOCK_ROWS / outputs, unit), unit), p->groups);
}

static struct dense_spec spec_of(const struct conv_problem *p)
{
    struct dense_spec s = {
        .operands = tma_operands_of(p),
        .math = p->math,
        .group_outputs = (int32_t)conv_group_outputs(p),
        .group_inputs = (int32_t)p->w.extent[AXIS_C],
        .bundled = (int32_t)groups_in_bundle(p),
    };
    s.bundles = (int32_t)ceil_div(p->groups, s.bundled);
    s.operands.group_inputs *= s.bundled;
    return s;
}

static int64_t count_boxes(const struct dense_spec *s)
{
    return ceil_div(s->operands.group_inputs, s->feed.chunk) * window_taps(&s->operands.window);
}

/* A patch feeds the tensor cores for long. More of them in flight only delay the first. */
static int useful_slots(const struct feed *feed)
{
    enum { PATCHED_PIXELS = 384 };
    return feed->kind == FEED_PATCH ? (int)max64(PATCHED_PIXELS / step_pixels(feed), 4) : MAX_SLOTS;
}

/* Completes a spec that has its tile, feed and residents. False if it does not fit an SM. It takes
 * so much memory that no more blocks fit, or two could share an SM while others are idle. */
static bool lay_out(struct dense_spec *s, const ptx_target *target)
{
    struct step_bytes bytes = step_bytes_of(s);
    struct ring *ring = &s->ring;
    int64_t room = min64(target->shared_per_block, target->shared_per_sm / s->resident - 1024) -
                   (int64_t)MAX_SLOTS * RING_BARRIER_BYTES;
    s->row_tiles = (int32_t)ceil_div((int64_t)s->bundled * s->group_outputs, tile_rows(&s->tile));
    s->column_tiles = (int32_t)ceil_div(count_boxes(s), tile_boxes(s));
    ring->slot_bytes = (int32_t)round_up(bytes.dy + bytes.x, SWIZZLE_PERIOD);
    ring->slots = (int32_t)min64(room / ring->slot_bytes, useful_slots(&s->feed));
    int64_t needed = max64((int64_t)ring->slots * ring->slot_bytes, staged_bytes(&s->tile));
    int64_t exclusive = round_down(target->shared_per_sm / (s->resident + 1), SWIZZLE_PERIOD);
    ring->barrier_offset = (int32_t)max64(needed, exclusive);
    return ring->slots >= FEWEST_SLOTS && ring->barrier_offset <= room &&
           resident_blocks(target, wgmma_threads(&s->tile), tile_sums(&s->tile) + SPARE_REGISTERS,
                           0) >= s->resident;
}

static void configure(struct dense_spec *s, const struct dense_config *c, const ptx_target *target)
{
    s->tile = c->tile;
    s->feed = c->feed;
    s->resident = c->resident;
    s->cluster = c->cluster;
    lay_out(s, target);
}

/* The operands that a feed cannot take as they are. */
static int find_unpacked(struct conv_problem *p, enum feed_kind kind, struct view *views[2])
{
    int count = 0;
    if (kind != FEED_PLANES && !tma_takes(&p->x))
        views[count++] = &p->x;
    if ((kind == FEED_GATHER && view_flat_stride(&p->y, AXIS_N) <= 0) ||
        ((kind == FEED_GATHER || kind == FEED_PATCH) && !tma_takes(&p->y)))
        views[count++] = &p->y;
    return count;
}

/* ---- Listing ---- */

struct listing {
    struct choices *choices;
    struct conv_problem packed;
    struct dense_work work;
    struct dense_spec spec;
    int64_t most_copies;
};

static void offer_copies(struct listing *listing, const struct tile_cost *cost, int64_t copies)
{
    const struct dense_spec *s = &listing->spec;
    const struct dense_config *only = listing->choices->only;
    struct dense_config config = {s->tile, s->feed, s->resident, s->cluster, (int32_t)copies};
    if (copies > listing->most_copies || (double)copies * (double)cost->tiles > MAX_CLUSTERS ||
        (only && (only->copies > 1) != (copies > 1)))
        return;
    double us = dense_us(&listing->work, s, cost, copies);
    if (is_wanted(listing->choices, us))
        offer(listing->choices, &config, sizeof config, us);
}

/* No part may sum more than LONGEST_SUM pixels. Beyond that, parts fill a wave, or some of it.
 * A cluster of more than two pays only where it saves the reduction, or the workspace. */
static void list_copies(struct listing *listing, const struct tile_cost *cost)
{
    enum { HALVINGS = 3 };
    const struct dense_spec *s = &listing->spec;
    int64_t fewest =
        ceil_div(cost->steps, (int64_t)LONGEST_SUM / step_pixels(&s->feed) * s->cluster);
    int64_t blocks = cost->tiles * s->cluster, wave = blocks_at_once(listing->choices->target, s);
    int64_t full = min64(round_up(fewest * blocks, wave) / blocks, cost->steps / s->cluster);
    int64_t most = min64(full, listing->most_copies);
    offer_copies(listing, cost, fewest);
    for (int i = 0; i < HALVINGS && most >> i > fewest && (s->cluster <= 2 || most < full); i++)
        offer_copies(listing, cost, most >> i);
}

static void consider(struct listing *listing)
{
    struct dense_spec *s = &listing->spec;
    for (s->resident = 1; s->resident <= 2 && lay_out(s, listing->choices->target); s->resident++) {
        struct tile_cost cost = tile_cost_of(&listing->work, s);
        if (!is_wanted(listing->choices, cost.least_us))
            return;
        for (s->cluster = 1; s->cluster <= min64(MAX_CLUSTER, cost.steps); s->cluster *= 2)
            list_copies(listing, &cost);
    }
}

/* Boxes are spread evenly over as few tiles as a width allows. Planes need just one box. */
static void list_runs(struct listing *listing)
{
    struct dense_spec *s = &listing->spec;
    bool planes = s->feed.kind == FEED_PLANES;
    int unit = planes ? 8 : s->feed.chunk, before = 0;
    int64_t units = planes ? ceil_div(s->operands.group_inputs, unit) : count_boxes(s);
    s->feed.block = (struct pixel_block){1, LINE_BYTES / ptx_type_size(s->math), 1};
    for (int widest = BLOCK_ROWS; widest <= MAX_COLUMNS; widest += BLOCK_ROWS) {
        s->tile.columns = (int32_t)even_part(units, widest / unit) * unit;
        s->feed.chunk = planes ? s->tile.columns : unit;
        if (s->tile.columns != before)
            consider(listing);
        before = s->tile.columns;
    }
}

/* Past the outputs' end dy is zero but x is not, which a strict problem rules out. */
static bool block_applies(const struct conv_problem *p, struct pixel_block block)
{
    return !p->strict ||
           (p->y.extent[AXIS_W] % block.width == 0 && p->y.extent[AXIS_H] % block.height == 0);
}

/* What covering the outputs with a block costs, in lines loaded and multiplied. */
static double block_cost(const struct conv_problem *p, struct pixel_block block, int rows)
{
    enum { MOST_LINES = 400, LONGEST_SIDE = 256, MULTIPLIED = 4, EACH_STEP = 16 };
    struct pixel_block patch = patch_under(&p->window, block, rows);
    double lines = (double)patch.images * patch.width * patch.height;
    if (lines > MOST_LINES || max64(patch.width, patch.height) > LONGEST_SIDE ||
        !block_applies(p, block))
        return INFINITY;
    struct feed feed = {FEED_PATCH, .block = block};
    return (double)count_steps(p, &feed) *
           (lines + MULTIPLIED * rows * step_pixels(&feed) + EACH_STEP);
}

/* A block has 6 to 16 eights of pixels, an even number. It has no images if none will do. */
static struct pixel_block choose_block(const struct conv_problem *p, int rows)
{
    enum { FEWEST = 6, MOST = 16 };
    struct pixel_block best = {0};
    double least = INFINITY;
    for (int images = p->window.stride[AXIS_W] > 1 ? 8 : 1; images <= 8; images *= 2)
        for (int across = 1; across <= MOST; across++)
            for (int height = MOST / across; height * across >= FEWEST; height--) {
                struct pixel_block block = {images, 8 * across / images, height};
                if (height * across % 2 || (height > 1 && p->y.rank == 1))
                    continue;
                double cost = block_cost(p, block, rows);
                if (cost < least) {
                    least = cost;
                    best = block;
                }
            }
    return best;
}

/* Consumers that are not abreast have output channels of their own. */
static int most_stacked(const struct dense_spec *s)
{
    return (int)min64(ceil_div((int64_t)s->bundled * s->group_outputs, BLOCK_ROWS), MAX_CONSUMERS);
}

/* A narrower box must leave out some of the channels that a wider one has to spare. */
static void list_run_tiles(struct listing *listing, enum feed_kind kind)
{
    struct dense_spec *s = &listing->spec;
    int64_t inputs = s->operands.group_inputs;
    for (int chunk = WIDEST_CHUNK; chunk >= NARROWEST_CHUNK; chunk /= 2) {
        bool saves = round_up(inputs, chunk) < round_up(inputs, 2 * (int64_t)chunk);
        if (chunk < WIDEST_CHUNK && (kind == FEED_PLANES || !saves))
            continue;
        for (int consumers = 1; consumers <= most_stacked(s); consumers++) {
            s->tile = (struct wgmma_tile){consumers, 1};
            s->feed = (struct feed){kind, chunk};
            list_runs(listing);
        }
    }
}

/* A consumer's boxes are a row of the filter. A block has one such row, or several abreast. */
static void list_patch_tiles(struct listing *listing, int rows, struct pixel_block block)
{
    struct dense_spec *s = &listing->spec;
    int64_t taps = s->operands.window.taps[AXIS_W];
    for (int chunk = WIDEST_CHUNK; chunk >= NARROWEST_CHUNK; chunk /= 2) {
        bool half_empty = chunk > NARROWEST_CHUNK && chunk / 2 >= s->operands.group_inputs;
        if (half_empty || taps * chunk > MAX_COLUMNS)
            continue;
        for (int stacked = 1; stacked <= (rows > 1 ? 1 : most_stacked(s)); stacked++) {
            s->tile =
                (struct wgmma_tile){rows * stacked, 1, (int32_t)taps * chunk, .abreast = rows > 1};
            s->feed = (struct feed){FEED_PATCH, chunk, block};
            consider(listing);
        }
    }
}

static void list_patches(struct listing *listing)
{
    for (int rows = 1; rows <= MAX_CONSUMERS; rows++) {
        if (listing->packed.window.taps[AXIS_H] % rows)
            continue;
        struct pixel_block block = choose_block(&listing->packed, rows);
        if (block.images)
            list_patch_tiles(listing, rows, block);
    }
}

/* The same kernel for another size. Only the number of its parts is open. */
static void list_again(struct listing *listing, const struct dense_config *c)
{
    if (c->feed.kind == FEED_PATCH && !block_applies(&listing->packed, c->feed.block))
        return;
    configure(&listing->spec, c, listing->choices->target);
    struct tile_cost cost = tile_cost_of(&listing->work, &listing->spec);
    list_copies(listing, &cost);
}

/* Only planes hold the reduction along their lines, as tf32 must. A mixed run may reach into the
 * next image, where dy is zero but x is not. */
static bool feed_applies(const struct conv_problem *packed, enum feed_kind kind)
{
    bool halves = packed->math != PTX_TF32;
    switch (kind) {
    case FEED_GATHER:
        return halves && tma_takes_window(packed);
    case FEED_PATCH:
        return halves && window_taps(&packed->window) > 1;
    case FEED_MIXED:
        return halves && tma_takes_window(packed) && tma_takes_planes(&packed->y) &&
               !packed->strict;
    default:
        return conv_maps_pixel_to_pixel(packed) && tma_takes_planes(&packed->x) &&
               tma_takes_planes(&packed->y);
    }
}

static void list_feed(const struct conv_problem *p, enum feed_kind kind, struct choices *choices)
{
    struct listing listing = {choices, *p};
    struct view *views[2];
    int64_t room = conv_fair_workspace(p, choices->workspace_limit);
    double packing_us = 0;
    for (int i = find_unpacked(&listing.packed, kind, views); i--;) {
        room -= repacked_bytes(views[i]);
        packing_us += repack_us(choices->target, views[i]);
        *views[i] = repacked(views[i]);
    }
    if (room < 0 || !feed_applies(&listing.packed, kind) || !is_wanted(choices, packing_us))
        return;
    listing.work = dense_work_of(&listing.packed, choices->target, packing_us);
    listing.spec = spec_of(&listing.packed);
    listing.most_copies = max64(most_parts(p, (uint64_t)room), 1);
    if (choices->only)
        list_again(&listing, choices->only);
    else if (kind == FEED_PATCH)
        list_patches(&listing);
    else
        list_run_tiles(&listing, kind);
}

static const char *list(const struct conv_problem *p, struct choices *choices)
{
    const struct dense_config *only = choices->only;
    const char *needs = wgmma_needs(p, choices->target);
    if (needs)
        return needs;
    for (int kind = FEED_PLANES; kind >= FEED_GATHER; kind--)
        if (!only || only->feed.kind == kind)
            list_feed(p, (enum feed_kind)kind, choices);
    return "workspace for its partial sums and for repacking; for tf32, a 1x1 on aligned planes";
}

static void describe(const void *config, char *text, size_t size)
{
    static const char *const kinds[] = {"gather", "patch", "mixed", "planes"};
    const struct dense_config *c = config;
    struct pixel_block block = c->feed.block;
    snprintf(text, size, "%d x %d%s, %s %dch %dx%dx%d, resident %d, parts %dx%d",
             tile_rows(&c->tile), tile_columns(&c->tile), c->tile.abreast ? " abreast" : "",
             kinds[c->feed.kind], c->feed.chunk, block.images, block.height, block.width,
             c->resident, c->copies, c->cluster);
}

/* ---- Appending ---- */

static void aim_at(struct dense_spec *s, const struct view *result)
{
    s->vector = (int32_t)min64(view_vector(result, AXIS_C), 4);
    s->taps_first = !view_is_contiguous(result, AXIS_C);
}

static void append(const struct conv_problem *original, const void *config, struct recipe *recipe)
{
    const struct dense_config *c = config;
    struct conv_problem packed = *original, *p = &packed;
    struct view *views[2];
    int unpacked = find_unpacked(p, (enum feed_kind)c->feed.kind, views);
    for (int i = 0; i < unpacked; i++)
        append_repack(recipe, views[i]);
    struct partial_filters parts = parts_in_layout(p, PTX_NHWC, c->copies);
    struct dense_spec s = spec_of(p);
    configure(&s, c, &recipe->target);
    s.epilogue = parts_epilogue(p, &parts);
    s.spares_parts = c->copies > 1 && s.bundles == 1 && !unpacked;
    aim_at(&s, c->copies > 1 ? &parts.first : &p->w);

    struct step *step =
        recipe_add(recipe, generate_dense, &s, sizeof s, conv_name(original, "dense_wgrad").text);
    int64_t count = (int64_t)c->copies * c->cluster;
    step->uses_tensor_cores = step->awaits_inputs = true;
    step_feed(step, p, &s);
    step_size(step, "parts", PTX_U32, count);
    step_launch(step, count * s.bundles * s.row_tiles * s.column_tiles, wgmma_threads(&s.tile),
                s.ring.barrier_offset + s.ring.slots * RING_BARRIER_BYTES);
    step->launch.cluster = (uint32_t)c->cluster;
    finish_gradient(step, p, parts, recipe);
}

const struct conv_engine wgrad_wgmma_engine = {
    .name = "wgrad_wgmma",
    .algorithm = PTX_CONV_IMPLICIT_GEMM,
    .list = list,
    .describe = describe,
    .append = append,
};
