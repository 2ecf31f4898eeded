/* The engines on the cooperative kernel: implicit GEMM, and 1x1 as a plain GEMM, each on tensor
 * cores and on fused multiply-adds. Together they take any type, layout and strides. */
#include "ops/conv/engine.h"

#include "base/util.h"
#include "ops/cooperative/cost.h"
#include "ops/cooperative/layout.h"

#include <stdio.h>

struct cooperative_config {
    struct product product;
    int32_t pixel_side; /* of the product, whose other side is fitted to the channels */
    int32_t depth;
    int32_t walk; /* over the input */
    int32_t stages, resident;
};

struct matrices {
    struct matrix_view operands[OPERANDS], y;
};

static struct matrices matrices_of(const struct conv_problem *p)
{
    return (struct matrices){{input_matrix(p), filter_matrix(p)}, output_matrix(p)};
}

/* ---- From a config to a spec ---- */

/* Fills in all but the rings; false if the parts do not fit together. */
static bool choose_parts(struct cooperative_spec *s, const struct conv_problem *p,
                         const struct matrices *m, const struct cooperative_config *c, int sm)
{
    *s = (struct cooperative_spec){
        .product = c->product,
        .writer = writer_plan(&m->y, &p->epilogue, &c->product),
        .groups = (int32_t)p->groups,
        .steps = (int32_t)ceil_div(conv_terms(p), c->depth),
        .folds = conv_terms(p) > (product_is_split(&c->product) ? SPLIT_FOLD_TERMS : LONGEST_SUM),
    };
    for (int operand = 0; operand < OPERANDS; operand++) {
        struct loader_spec *loader = &s->loaders[operand];
        struct loader_request request = {
            .walk = operand == PIXELS ? (enum walk)c->walk : ALONG_TERMS,
            .lines = tile_lines(s, operand),
            .depth = c->depth,
            .threads = product_threads(&c->product),
            .has_async = sm >= 80,
        };
        if (!loader_plan(loader, &m->operands[operand], request))
            return false;
        loader->tile.swizzle = multiplier_of(&c->product)->swizzle(&loader->tile);
    }
    int64_t outputs = conv_group_outputs(p), channels = tile_lines(s, WEIGHTS);
    s->channel_tiles = (int32_t)ceil_div(outputs, channels);
    s->loaders[WEIGHTS].sure_lines = (int32_t)((outputs - 1) % channels + 1);
    return true;
}

/* ---- The search ---- */

struct search {
    const struct conv_problem *p;
    struct matrices matrices;
    enum side pixel_side;
    struct choices *choices;
};

/* Unless the config has one, finds the best depth of the rings, which trades against the blocks
 * that an SM holds. */
static void try_rings(const struct search *search, struct cooperative_config c)
{
    const ptx_target *target = search->choices->target;
    struct cooperative_spec s;
    if (!choose_parts(&s, search->p, &search->matrices, &c, target->sm) ||
        cooperative_blocks(search->p, &s) > INT32_MAX)
        return;
    struct cooperative_config best = c;
    double best_us = 0;
    int registers = cooperative_registers(&s);
    int most = c.stages ? c.stages : (int)min64(MAX_STAGES, max64(s.steps, 2));
    for (c.stages = (int32_t)max64(c.stages, 2); c.stages <= most; c.stages++) {
        lay_out_rings(&s, c.stages, 0);
        s.resident = c.resident = (int32_t)min64(
            resident_blocks(target, s.writer.threads, registers, s.shared_bytes), MAX_RESIDENT);
        double us = c.resident ? cooperative_us(search->p, &s, target) : 0;
        if (us && (!best_us || us < best_us)) {
            best = c;
            best_us = us;
        }
    }
    if (best_us)
        offer(search->choices, &best, sizeof best, best_us);
}

/* Whole vectors along terms are always best copied so. */
static void try_walks(const struct search *search, struct cooperative_config c)
{
    const struct matrix_view *x = &search->matrices.operands[PIXELS];
    c.walk = ALONG_TERMS;
    try_rings(search, c);
    c.walk = ALONG_LINES;
    if (x->term_vector * ptx_type_size(x->view.type) < VECTOR_BYTES)
        try_rings(search, c);
}

static bool could_win(const struct search *search, const struct cooperative_config *c, int pixels)
{
    const struct conv_problem *p = search->p;
    double products = (double)round_up(conv_pixels(p), pixels) * (double)p->y.extent[AXIS_C] *
                      (double)round_up(conv_terms(p), c->depth);
    return is_wanted(search->choices,
                     cooperative_floor_us(p, &c->product, products, search->choices->target));
}

/* Blocks have 4 or 8 warps. A step is 2 or 4 slices deep, or one if that is the whole sum. The
 * depth decides where sums are folded, so batch invariance leaves only one. */
static void try_tile(const struct search *search, struct product product, int pixels, int channels)
{
    int least = conv_terms(search->p) <= product.slice ? 1 : 2, most = 4;
    if (search->p->batch_invariant)
        least = most = conv_terms(search->p) > (int64_t)4 * product.slice ? most : least;
    for (int warps = 4; warps <= 8; warps *= 2) {
        if (!arrange_warps(&product, search->pixel_side, warps, pixels, channels))
            continue;
        for (int slices = most; slices >= least; slices /= 2) {
            struct cooperative_config c = {product, search->pixel_side, slices * product.slice};
            if (could_win(search, &c, pixels))
                try_walks(search, c);
        }
    }
}

/* Pixels come from a ladder. Channels are compiled in, so their tiles are fitted. */
static const char *list_tiles(const struct conv_problem *p, bool on_tensor_cores,
                              struct choices *choices)
{
    enum { NARROWEST = 32, WIDEST = 256 };
    struct product product = {p->math, on_tensor_cores};
    product.slice = multiplier_of(&product)->slice(p->math, choices->target->sm);
    const char *needs = product_needs(p, on_tensor_cores, choices->target);
    if (needs ||
        !is_wanted(choices, cooperative_floor_us(p, &product, conv_flops(p) / 2, choices->target)))
        return needs;
    struct search search = {p, matrices_of(p), .choices = choices};
    search.pixel_side = writer_pixel_side(&search.matrices.y);
    const struct cooperative_config *only = choices->only;
    if (only) {
        if (only->pixel_side == (int32_t)search.pixel_side)
            try_rings(&search, *only);
        return NULL;
    }
    int64_t outputs = conv_group_outputs(p);
    for (int most = WIDEST; most >= NARROWEST; most /= 2)
        for (int pixels = WIDEST; pixels >= NARROWEST; pixels /= 2)
            if (most == NARROWEST || most < 2 * outputs)
                try_tile(&search, product, pixels, (int)even_part(outputs, most));
    return NULL;
}

static const char *list_mma(const struct conv_problem *p, struct choices *choices)
{
    return list_tiles(p, true, choices);
}

static const char *list_fma(const struct conv_problem *p, struct choices *choices)
{
    return list_tiles(p, false, choices);
}

static const char *list_pointwise_mma(const struct conv_problem *p, struct choices *choices)
{
    return window_taps(&p->window) == 1 ? list_mma(p, choices) : "a filter of one tap";
}

static const char *list_pointwise_fma(const struct conv_problem *p, struct choices *choices)
{
    return window_taps(&p->window) == 1 ? list_fma(p, choices) : "a filter of one tap";
}

static void describe(const void *config, char *text, size_t size)
{
    const struct cooperative_config *c = config;
    const struct product *product = &c->product;
    snprintf(text, size, "%dx%dx%d, %dx%d warps, along %s, %d stages, %d resident",
             product_lines(product, ROWS), product_lines(product, COLUMNS), c->depth,
             product->warps[ROWS], product->warps[COLUMNS],
             c->walk == ALONG_LINES ? "lines" : "terms", c->stages, c->resident);
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    const struct cooperative_config *c = config;
    struct matrices m = matrices_of(p);
    struct cooperative_spec s;
    choose_parts(&s, p, &m, c, recipe->target.sm);
    lay_out_rings(&s, c->stages, c->resident);
    const char *family = window_taps(&p->window) == 1 ? "pointwise_conv" : "implicit_gemm_conv";
    struct step *step =
        recipe_add(recipe, generate_cooperative, &s, sizeof s, conv_name(p, family).text);
    step->uses_tensor_cores = c->product.on_tensor_cores;
    step->awaits_inputs = true;
    step_matrix(step, "x", &m.operands[PIXELS], MATRIX_INPUT);
    step_matrix(step, "w", &m.operands[WEIGHTS], MATRIX_FILTER);
    step_matrix(step, "y", &m.y, MATRIX_OUTPUT);
    struct conv_problem by_lines = *p;
    fusion_merge(&by_lines.fusion, MERGES_BATCH);
    step_epilogue(step, &by_lines);
    step_launch(step, cooperative_blocks(p, &s), s.writer.threads, s.shared_bytes);
    /* Blocks that start while another kernel runs crowd the SMs that have room first. Where
     * arithmetic is the limit, the fullest SM costs far more than the overlap saves. */
    if (!c->product.on_tensor_cores && cooperative_blocks(p, &s) > recipe->target.sm_count)
        step->launch.flags &= ~(uint32_t)PTX_LAUNCH_OVERLAP;
}

const struct conv_engine pointwise_mma_engine = {
    .name = "pointwise_mma",
    .algorithm = PTX_CONV_DIRECT,
    .list = list_pointwise_mma,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
    .invariance = INVARIANT_ENGINE,
};

const struct conv_engine pointwise_fma_engine = {
    .name = "pointwise_fma",
    .algorithm = PTX_CONV_DIRECT,
    .list = list_pointwise_fma,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
    .invariance = INVARIANT_ENGINE,
    .is_portable = true,
};

const struct conv_engine implicit_mma_engine = {
    .name = "implicit_mma",
    .algorithm = PTX_CONV_IMPLICIT_GEMM,
    .list = list_mma,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
    .invariance = INVARIANT_ENGINE,
};

const struct conv_engine implicit_fma_engine = {
    .name = "implicit_fma",
    .algorithm = PTX_CONV_IMPLICIT_GEMM,
    .list = list_fma,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
    .invariance = INVARIANT_ENGINE,
    .is_portable = true,
};
