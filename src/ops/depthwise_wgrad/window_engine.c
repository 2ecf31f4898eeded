/* Choosing patches, blocks and parts for the register-window weight gradient. */
#include "ops/conv/engine.h"
#include "ops/depthwise/frame.h"
#include "ops/depthwise/window.h"
#include "ops/depthwise_wgrad/totals.h"
#include "ops/depthwise_wgrad/window.h"

#include <stdio.h>

enum {
    THREADS = 256,
    MAX_PRODUCTS = 1300, /* unrolled in one patch, which bounds the compile time */
    LONGEST_PATCH = 8,
    OTHER_REGISTERS = 32,
    MOST_REGISTERS = 240,
};

/* Fitted to timings of an sm_90 GPU. Instructions are a warp's, and clocks an SM's. */
#define LOAD_INSTRUCTIONS  0.85
#define PATCH_INSTRUCTIONS 19.0
#define ISSUE_RATE         6.9
#define LOAD_CLOCKS        1.9
#define LOAD_BYTE_CLOCKS   0.087 /* for each byte of a thread's vector */
#define SCATTER_CLOCKS     5.5   /* if each thread's vector is a run of its own */

/* Clocks that a warp waits: */
#define PATCH_LATENCY       250.0
#define INSTRUCTION_LATENCY 2.9
#define LOAD_LATENCY        3.1

/* Memory, and the kernel's two ends: */
#define MEMORY_SHARE          0.89  /* of the tensors' bytes */
#define REFETCH_SHARE         0.025 /* of the bytes that threads load */
#define RUN_BYTES             8.5
#define START_US              0.69
#define WALKER_CLOCKS         7.3 /* to add its sums to the block's */
#define TABLE_BYTES_PER_CLOCK 68.0
#define TAIL_CLOCKS           0.45 /* for each instruction of a patch */

struct window_config {
    int32_t tile[AXES]; /* a patch of dy */
    struct window_block block;
    int32_t parts;
};

/* The work of one patch, and how many there are. */
struct patch_work {
    int64_t patches, outputs, loads, sums;
    int registers;
};

static int64_t words(int64_t count, ptx_type type)
{
    return ceil_div(count * ptx_type_size(type), 4);
}

/* The rows of dy under the filter stay widened, while two rows of inputs are on their way. */
static struct patch_work count_work(const struct conv_problem *p, const int32_t tile[AXES])
{
    struct patch_size size = measure_patch(p, tile);
    struct patch_work n = {size.patches, size.outputs, size.loads,
                           tile[AXIS_C] * window_taps(&p->window)};
    int64_t live =
        live_outputs(&p->window, AXIS_H, tile[AXIS_H]) * tile[AXIS_D] * tile[AXIS_W] * tile[AXIS_C];
    int64_t in_flight = (2 * size.row + tile[AXIS_W]) * words(tile[AXIS_C], p->x.type);
    n.registers = (int)(words(n.sums + live, sum_type(p->math)) + in_flight + OTHER_REGISTERS);
    return n;
}

static int64_t channel_tiles(const struct conv_problem *p, const struct window_block *block)
{
    return ceil_div(p->y.extent[AXIS_C], (int64_t)block->lanes * block->channels);
}

static int table_bytes(const struct conv_problem *p, const struct window_block *block)
{
    return block->channels * (int)window_taps(&p->window) * window_sum_pitch(block) *
           ptx_type_size(sum_type(p->math));
}

/* Short runs of channels cost L1 more lines, and memory more bursts. */
static double estimate(const struct conv_problem *p, const struct window_config *c,
                       const struct patch_work *n, const ptx_target *target)
{
    const struct window_block *block = &c->block;
    int size = ptx_type_size(p->x.type), vector = block->channels * size;
    double loads = (double)(n->loads + n->outputs), run = vector * block->lanes;
    double products = (double)(n->sums * n->outputs) * SCHEDULERS * WARP /
                      fma_rate(target->sm, sum_type(p->math));
    double issued = products + loads * (LOAD_INSTRUCTIONS + (size == 2 ? block->channels : 0)) +
                    PATCH_INSTRUCTIONS;
    double lines =
        loads * (LOAD_CLOCKS + LOAD_BYTE_CLOCKS * vector + SCATTER_CLOCKS * vector / run);
    double turns = (double)ceil_div(n->patches, (int64_t)c->parts * block->walkers);
    double blocks = (double)ceil_div(c->parts * channel_tiles(p, block), target->sm_count);
    double busy =
        blocks * turns * window_threads(block) / WARP * overlapped(issued / ISSUE_RATE, lines);
    double waiting = at_least(blocks / block->resident, 1) * turns *
                     (PATCH_LATENCY + INSTRUCTION_LATENCY * issued + LOAD_LATENCY * loads);
    double loaded = (double)(n->patches * p->y.extent[AXIS_C] * size) * loads;
    double fetched =
        (MEMORY_SHARE * conv_bytes_touched(p) + REFETCH_SHARE * loaded) * (1 + RUN_BYTES / run);
    double ending = WALKER_CLOCKS * block->walkers +
                    blocks * table_bytes(p, block) / TABLE_BYTES_PER_CLOCK + TAIL_CLOCKS * issued;
    return START_US +
           overlapped(memory_us(target, fetched), overlapped(busy, waiting) / CLOCKS_PER_US) +
           ending / CLOCKS_PER_US + parts_us(p, target, c->parts);
}

/* Offers the parts that put up to `blocks` on each SM. */
static void consider(const struct conv_problem *p, struct window_config c,
                     const struct patch_work *n, int blocks, struct choices *choices)
{
    struct deal deal = {ceil_div(n->patches, c.block.walkers), n->outputs,
                        channel_tiles(p, &c.block)};
    c.parts = n->patches <= 1 << 30 ? (int32_t)count_parts(p, choices, deal, blocks) : 0;
    if (c.parts && c.block.resident)
        offer(choices, &c, sizeof c, estimate(p, &c, n, choices->target));
}

/* A config that was chosen for other sizes. */
static void reconsider(const struct conv_problem *p, const struct window_config *c,
                       struct choices *choices)
{
    struct patch_work n = count_work(p, c->tile);
    if (c->tile[AXIS_C] <= view_vector(&p->y, AXIS_C) && window_takes_channels(p, c->tile[AXIS_C]))
        consider(p, *c, &n, c->parts > 1 ? c->block.resident : 0, choices);
}

/* A block with few channels has few parts to add, and one with many reads long runs. */
static void list_blocks(const struct conv_problem *p, struct window_config c,
                        struct choices *choices)
{
    struct patch_work n = count_work(p, c.tile);
    /* With run-time sizes, every load has a check and every row a pointer. */
    n.registers += choices->specialize ? 0 : (int)(n.loads + n.outputs);
    if (n.sums * n.outputs > MAX_PRODUCTS || !lattice_is_compact(&p->window, c.tile) ||
        n.registers > MOST_REGISTERS)
        return;
    int64_t lanes = p->y.extent[AXIS_C] / c.tile[AXIS_C];
    int in_sector = SECTOR_BYTES / (c.tile[AXIS_C] * ptx_type_size(p->y.type));
    for (int most = in_sector; most <= THREADS / 4 && c.block.lanes < lanes; most *= 4) {
        int64_t even = round_up(even_part(lanes, most), in_sector);
        c.block = (struct window_block){c.tile[AXIS_C], (int32_t)min64(even, lanes)};
        c.block.walkers = THREADS / c.block.lanes;
        c.block.resident = resident_blocks(choices->target, window_threads(&c.block), n.registers,
                                           table_bytes(p, &c.block));
        consider(p, c, &n, c.block.resident, choices);
        consider(p, c, &n, 0, choices);
    }
}

static void list_patches(const struct conv_problem *p, int channels, struct choices *choices)
{
    int64_t rows = known_size(p->y.extent[AXIS_H], AXIS_H, choices->specialize);
    int64_t columns = known_size(p->y.extent[AXIS_W], AXIS_W, choices->specialize);
    for (int32_t h = 1; h <= LONGEST_PATCH && h < 2 * rows; h *= 2)
        for (int32_t w = 1; w <= LONGEST_PATCH && w < 2 * columns; w *= 2) {
            struct window_config c = {
                {1, channels, 1, fitted_length(rows, h), fitted_length(columns, w)}};
            list_blocks(p, c, choices);
        }
}

static const char *list(const struct conv_problem *p, struct choices *choices)
{
    int64_t taps = window_taps(&p->window);
    if (p->w.extent[AXIS_C] != 1 || !view_is_contiguous(&p->x, AXIS_C) ||
        !view_is_contiguous(&p->y, AXIS_C))
        return "one input channel in a group, and channels last";
    if (taps > WINDOW_GRADIENT_MAX_SUMS || !conv_has_modest_axes(p))
        return "a filter that fits in registers, and axes below 2^30";
    if (choices->only)
        reconsider(p, choices->only, choices);
    for (int channels = view_vector(&p->y, AXIS_C); !choices->only && channels >= 1; channels /= 2)
        if (channels * taps <= WINDOW_GRADIENT_MAX_SUMS && window_takes_channels(p, channels))
            list_patches(p, channels, choices);
    return "more workspace, or a smaller filter";
}

static void describe(const void *config, char *text, size_t size)
{
    const struct window_config *c = config;
    snprintf(text, size, "patch %dx%d, channels %d, %dx%d threads, %d parts", c->tile[AXIS_H],
             c->tile[AXIS_W], c->tile[AXIS_C], c->block.walkers, c->block.lanes, c->parts);
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    const struct window_config *c = config;
    struct partial_filters parts = parts_like_result(p, c->parts);
    struct window_gradient spec = {
        .window = p->window,
        .epilogue = parts_epilogue(p, &parts),
        .block = c->block,
        .sum = sum_type(p->math),
        .multiplier = (int32_t)conv_group_outputs(p),
        .channel_tiles = (int32_t)channel_tiles(p, &c->block),
        .strict = p->strict,
    };
    int32_t overhang[AXES] = {0};
    lay_out_lattices(p, c->tile, recipe->specialize, spec.lattice);
    for (int axis = AXIS_D; axis < AXES; axis++)
        overhang[axis] = c->tile[axis] * spec.lattice[axis].gap;
    struct step *step = recipe_add(recipe, generate_window_gradient, &spec, sizeof spec,
                                   conv_name(p, "depthwise_wgrad").text);
    step_gradient_inputs(step, p, overhang);
    step_lattices(step, p, spec.lattice);
    step_size(step, "patches", PTX_U32, measure_patch(p, c->tile).patches);
    step_size(step, "walkers", PTX_U32, (int64_t)c->parts * c->block.walkers);
    step_launch(step, (int64_t)c->parts * spec.channel_tiles, window_threads(&c->block),
                table_bytes(p, &c->block));
    finish_gradient(step, p, parts, recipe);
}

const struct conv_engine wgrad_window_engine = {
    .name = "wgrad_window",
    .algorithm = PTX_CONV_DIRECT,
    .list = list,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
};
