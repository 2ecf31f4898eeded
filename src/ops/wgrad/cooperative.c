/* The weight gradient on the cooperative kernel, for any type, layout and strides.
 *
 * The input's and the output's matrices are transposed, so that pixels are the terms. A block owns
 * a tile of one group's filter, with taps and input channels on the rows and output channels on the
 * columns, and sums over one part's share of the pixels. The blocks of a part are neighbours, so
 * those pixels come from memory once. Where the workspace holds too few parts, the blocks of a
 * cluster share a part's pixels further. */
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/cooperative/cost.h"
#include "ops/cooperative/layout.h"
#include "ops/wgrad/sharing.h"
#include "ops/wgrad/weights.h"

#include <ptxgen/tensor_core.h>

#include <stdio.h>

enum { NARROWEST = 32, WIDEST = 256, CLUSTER = 8 };

struct gradient_config {
    struct product product;
    int32_t depth, folds, cluster;
    int32_t stages, resident, parts;
};

struct gradient_spec {
    struct cooperative_spec kernel;
    struct weight_map map;
    int32_t cluster;
};

static int64_t row_tiles(const struct cooperative_spec *s)
{
    return ceil_div(matrix_terms(&s->loaders[PIXELS].form), tile_lines(s, PIXELS));
}

static struct matrix part_of_matrix(ptx_builder *b, struct matrix m, ptx_val part, ptx_val share)
{
    m.first_pixel = ptx_mul(b, part, share);
    m.lines = ptx_min(b, m.lines, ptx_add(b, m.first_pixel, share));
    return m;
}

static int exchange_bytes(const struct cooperative_spec *s)
{
    return tile_lines(s, PIXELS) * tile_lines(s, WEIGHTS) *
           ptx_type_size(sum_type(s->product.math));
}

/* Only the first block goes on, with the totals. The others wait until it has read theirs. */
static void add_cluster_sums(ptx_builder *b, const struct product *product, const struct sums *sums)
{
    int threads = product_threads(product);
    ptx_ptr own = ptx_at(b, ptx_shared_dynamic(b, sum_type(product->math)), ptx_thread_id(b, 0));
    ptx_val is_first = ptx_eq(b, ptx_cluster_rank(b), ptx_int(0)), rank;
    ptx_section(b, "add the cluster's sums");
    for (int i = 0; i < sums_count(sums); i++)
        ptx_store(b, ptx_at(b, own, ptx_int(i * threads)), ptx_get(b, sums->at[i]));
    ptx_cluster_barrier(b);
    ptx_for(b, &rank, ptx_u32(1), ptx_select(b, is_first, ptx_u32(CLUSTER), ptx_u32(1)),
            ptx_int(1));
    for (int i = 0; i < sums_count(sums); i++) {
        ptx_val sum = ptx_cluster_load(b, ptx_at(b, own, ptx_int(i * threads)), 1, rank);
        ptx_set(b, sums->at[i], ptx_add(b, ptx_get(b, sums->at[i]), sum));
    }
    ptx_end_for(b);
    ptx_cluster_barrier(b);
    ptx_return_if(b, ptx_not(b, is_first));
}

static void generate(ptx_builder *b, const void *spec, const struct signature *args)
{
    const struct gradient_spec *g = spec;
    const struct cooperative_spec *s = &g->kernel;
    const struct weight_map *map = &g->map;
    struct block_operands operands = {.steps = arg_value(b, args, "steps")};
    ptx_val share = ptx_mul(b, operands.steps, ptx_int(s->loaders[PIXELS].tile.depth));
    ptx_val part = ptx_block_id(b, 0), rank = split_by(b, &part, g->cluster);
    ptx_val row_tile = split_by(b, &part, row_tiles(s));
    ptx_val column_tile = split_by(b, &part, s->channel_tiles);
    ptx_val group = split_by(b, &part, s->groups);
    for (int operand = 0; operand < OPERANDS; operand++) {
        struct matrix whole =
            arg_matrix(b, args, operand == PIXELS ? "x" : "y", &s->loaders[operand].form, group);
        operands.matrices[operand] =
            part_of_matrix(b, whole, ptx_mad(b, part, ptx_int(g->cluster), rank), share);
        operands.first_lines[operand] =
            ptx_mul(b, operand == PIXELS ? row_tile : column_tile, ptx_int(tile_lines(s, operand)));
    }
    ptx_val inputs = ptx_int(map->group_inputs), outputs = ptx_int(map->group_outputs);
    struct weight_place place = {
        .part = part,
        .row = operands.first_lines[PIXELS],
        .channel = {ptx_mul(b, group, inputs),
                    ptx_mad(b, group, outputs, operands.first_lines[WEIGHTS])},
        .end = {ptx_mad(b, group, inputs, inputs), ptx_mad(b, group, outputs, outputs)},
    };
    struct sums sums;
    multiply_operands(b, s, &operands, &sums);
    if (g->cluster > 1)
        add_cluster_sums(b, &s->product, &sums);
    write_weights(b, args, map, &place, &sums);
}

/* ---- From a config to a spec ---- */

struct operands {
    struct matrix_view at[OPERANDS];
};

static struct operands operands_of(const struct conv_problem *p)
{
    return (struct operands){
        {transposed_matrix(input_matrix(p)), transposed_matrix(output_matrix(p))}};
}

static enum walk walk_of(const struct matrix_view *m)
{
    if (m->term_vector > 1)
        return ALONG_TERMS;
    return m->line_vector > 1 || m->view.stride[AXIS_C] == 1 ? ALONG_LINES : ALONG_TERMS;
}

/* Fills in all but the rings; false if the parts do not fit together. */
static bool choose_parts(struct cooperative_spec *s, const struct conv_problem *p,
                         const struct operands *operands, const struct gradient_config *c, int sm)
{
    *s = (struct cooperative_spec){
        .product = c->product,
        .writer = {.pixel_side = ROWS},
        .groups = (int32_t)p->groups,
        .channel_tiles =
            (int32_t)ceil_div(conv_group_outputs(p), product_lines(&c->product, COLUMNS)),
        .steps = MANY_STEPS,
        .folds = c->folds,
    };
    for (int operand = 0; operand < OPERANDS; operand++) {
        const struct matrix_view *m = &operands->at[operand];
        struct loader_spec *loader = &s->loaders[operand];
        struct loader_request request = {walk_of(m), tile_lines(s, operand), c->depth,
                                         product_threads(&c->product), sm >= 80};
        if (!loader_plan(loader, m, request))
            return false;
        loader->tile.swizzle = multiplier_of(&c->product)->swizzle(&loader->tile);
    }
    return true;
}

static void lay_out(struct cooperative_spec *s, const struct gradient_config *c)
{
    lay_out_rings(s, c->stages, c->resident);
    s->shared_bytes = (int32_t)max64(s->shared_bytes, c->cluster > 1 ? exchange_bytes(s) : 0);
}

/* ---- The search ---- */

struct search {
    const struct conv_problem *p;
    struct operands operands;
    struct sharing sharing;
    struct choices *choices;
};

static struct block_work workload_of(const struct conv_problem *p, const struct cooperative_spec *s,
                                     int cluster, int sm)
{
    int depth = s->loaders[PIXELS].tile.depth;
    int64_t folded = !s->folds ? 1 : product_is_split(&s->product) ? SPLIT_FOLD_TERMS : LONGEST_SUM;
    struct step_clocks step = cooperative_step(p, s, sm);
    return (struct block_work){
        .slabs = row_tiles(s) * s->channel_tiles * s->groups * cluster,
        .turns = ceil_div(conv_pixels(p), (int64_t)depth * cluster),
        .most_turns = folded * LONGEST_SUM / depth,
        .resident = s->resident,
        .busy = step.busy,
        .alone = step.alone,
        .ends = weights_clocks(tile_lines(s, PIXELS) * tile_lines(s, WEIGHTS)) * cluster,
    };
}

/* Offers the best depth of the rings, which trades against the blocks that an SM holds. */
static void try_rings(const struct search *search, struct gradient_config c, int most)
{
    const ptx_target *target = search->choices->target;
    struct cooperative_spec s;
    if (!choose_parts(&s, search->p, &search->operands, &c, target->sm))
        return;
    struct gradient_config best = {0};
    double best_us = 0;
    int registers = cooperative_registers(&s), threads = product_threads(&c.product);
    for (; c.stages <= most; c.stages++) {
        lay_out(&s, &c);
        s.resident = c.resident = (int32_t)min64(
            resident_blocks(target, threads, registers, s.shared_bytes), MAX_RESIDENT);
        if (!c.resident)
            break;
        struct block_work work = workload_of(search->p, &s, c.cluster, target->sm);
        struct shares shares = share_out(&search->sharing, &work);
        c.parts = shares.parts;
        if (c.parts && (!best.parts || shares.microseconds < best_us)) {
            best = c;
            best_us = shares.microseconds;
        }
    }
    if (best.parts)
        offer(search->choices, &best, sizeof best, best_us);
}

/* Blocks have 4 or 8 warps, and a step is 2 or 4 slices deep. */
static void try_tile(const struct search *search, struct gradient_config c, int rows, int columns)
{
    const struct conv_problem *p = search->p;
    const ptx_target *target = search->choices->target;
    int64_t tiles =
        ceil_div(conv_terms(p), rows) * ceil_div(conv_group_outputs(p), columns) * p->groups;
    double products = (double)tiles * rows * columns * (double)conv_pixels(p);
    if (!is_wanted(search->choices, cooperative_floor_us(p, &c.product, products, target)))
        return;
    bool is_short_of_parts = search->sharing.most_parts < target->sm_count / tiles;
    int most_cluster = is_short_of_parts && target->sm == 90 ? CLUSTER : 1;
    for (int warps = 4; warps <= 8; warps *= 2)
        if (arrange_warps(&c.product, ROWS, warps, rows, columns))
            for (c.depth = 4 * c.product.slice; c.depth > c.product.slice; c.depth /= 2)
                for (c.cluster = 1; c.cluster <= most_cluster; c.cluster *= CLUSTER)
                    try_rings(search, c, MAX_STAGES);
}

/* Sums are folded only if parts cannot keep them short. */
static const char *list_tiles(const struct conv_problem *p, bool on_tensor_cores,
                              struct choices *choices)
{
    const ptx_target *target = choices->target;
    struct gradient_config c = {{p->math, on_tensor_cores}, .stages = 2};
    c.product.slice = multiplier_of(&c.product)->slice(p->math, target->sm);
    const char *needs = product_needs(p, on_tensor_cores, target);
    if (needs ||
        !is_wanted(choices, cooperative_floor_us(p, &c.product, conv_flops(p) / 2, target)))
        return needs;
    struct search search = {p, operands_of(p), .choices = choices};
    bool channels_inner = search.operands.at[PIXELS].form.channels_inner;
    search.sharing = sharing_of(p, weight_parts(p, channels_inner, 1), choices);
    c.folds =
        product_is_split(&c.product) || conv_pixels(p) > search.sharing.most_parts * LONGEST_SUM;
    const struct gradient_config *only = choices->only;
    if (only)
        try_rings(&search, *only, only->stages);
    for (int columns = WIDEST; columns >= NARROWEST && !only; columns /= 2)
        for (int rows = WIDEST; rows >= NARROWEST; rows /= 2)
            if ((columns == NARROWEST || columns < 2 * conv_group_outputs(p)) &&
                (rows == NARROWEST || rows < 2 * conv_terms(p)))
                try_tile(&search, c, rows, columns);
    return "workspace to split so long a sum";
}

static const char *list_mma(const struct conv_problem *p, struct choices *choices)
{
    return list_tiles(p, true, choices);
}

static const char *list_fma(const struct conv_problem *p, struct choices *choices)
{
    return list_tiles(p, false, choices);
}

static void describe(const void *config, char *text, size_t size)
{
    const struct gradient_config *c = config;
    const struct product *product = &c->product;
    snprintf(text, size, "%dx%dx%d, %dx%d warps, %d stages, %d resident, %dx%d parts",
             product_lines(product, ROWS), product_lines(product, COLUMNS), c->depth,
             product->warps[ROWS], product->warps[COLUMNS], c->stages, c->resident, c->parts,
             c->cluster);
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    const struct gradient_config *c = config;
    struct operands operands = operands_of(p);
    bool channels_inner = operands.at[PIXELS].form.channels_inner;
    struct partial_filters parts = weight_parts(p, channels_inner, c->parts);
    struct gradient_spec s = {.map = weight_map_of(p, p->w.extent[AXIS_C], channels_inner)};
    s.map.epilogue = parts_epilogue(p, &parts);
    s.map.whole_columns = s.map.group_outputs % product_lines(&c->product, COLUMNS) == 0;
    choose_parts(&s.kernel, p, &operands, c, recipe->target.sm);
    s.cluster = c->cluster;
    lay_out(&s.kernel, c);
    struct block_work work = workload_of(p, &s.kernel, c->cluster, recipe->target.sm);
    struct step *step =
        recipe_add(recipe, generate, &s, sizeof s, conv_name(p, "implicit_gemm_wgrad").text);
    step->uses_tensor_cores = c->product.on_tensor_cores;
    step->awaits_inputs = true;
    step_matrix(step, "x", &operands.at[PIXELS], MATRIX_INPUT);
    step_matrix(step, "y", &operands.at[WEIGHTS], MATRIX_INPUT);
    step_size(step, "steps", PTX_U32, ceil_div(work.turns, c->parts));
    step_launch(step, work.slabs * c->parts, product_threads(&c->product), s.kernel.shared_bytes);
    step->launch.cluster = (uint32_t)c->cluster;
    finish_gradient(step, p, parts, recipe);
}

const struct conv_engine wgrad_mma_engine = {
    .name = "wgrad_mma",
    .algorithm = PTX_CONV_IMPLICIT_GEMM,
    .list = list_mma,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
};

const struct conv_engine wgrad_fma_engine = {
    .name = "wgrad_fma",
    .algorithm = PTX_CONV_IMPLICIT_GEMM,
    .list = list_fma,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
};
