/* The engines on the cooperative kernel: implicit GEMM, and 1x1 as a plain GEMM, each on tensor
 * cores and on fused multiply-adds. Together they take any type, layout and strides. */
#include "ops/conv/engine.h"

#include "base/util.h"
#include "ops/cooperative/cost.h"

#include <stdio.h>

enum { MAX_STAGES = 4, MAX_RESIDENT = 6, MAX_REGISTERS = 255, MAX_FMA_LINES = 8 };

struct cooperative_config {
    int32_t on_tensor_cores;
    int32_t warps[OPERANDS], lines[OPERANDS];
    int32_t depth, walk;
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

static void shape_product(struct cooperative_spec *s, const struct matrix_view *y,
                          const struct cooperative_config *c)
{
    s->writer.form = y->form;
    s->writer.pixel_side = writer_pixel_side(y);
    s->writer.vector = s->writer.pixel_side == ROWS ? y->term_vector : y->line_vector;
    for (int operand = 0; operand < OPERANDS; operand++) {
        enum side side = side_of(s, operand);
        s->product.warps[side] = c->warps[operand];
        s->product.warp_lines[side] = c->lines[operand] / c->warps[operand];
        s->writer.lines[side] = c->lines[operand];
    }
    s->writer.threads = product_threads(&s->product);
}

/* Fills in all but the rings; false if the parts do not fit together. */
static bool choose_parts(struct cooperative_spec *s, const struct conv_problem *p,
                         const struct matrices *m, const struct cooperative_config *c, int sm)
{
    const struct multiplier *multiplier = multiplier_of(c->on_tensor_cores);
    *s = (struct cooperative_spec){
        .product = {p->math, c->on_tensor_cores, multiplier->slice(p->math, sm)},
        .writer.epilogue = p->epilogue,
        .groups = (int32_t)p->groups,
        .channel_tiles = (int32_t)ceil_div(conv_group_outputs(p), c->lines[WEIGHTS]),
        .steps = (int32_t)ceil_div(conv_terms(p), c->depth),
        .folds = conv_terms(p) > LONGEST_SUM,
    };
    shape_product(s, &m->y, c);
    for (int operand = 0; operand < OPERANDS; operand++) {
        struct loader_spec *loader = &s->loaders[operand];
        struct loader_request request = {operand == PIXELS ? (enum walk)c->walk : ALONG_TERMS,
                                         c->lines[operand], c->depth, s->writer.threads, sm >= 80};
        if (!loader_plan(loader, &m->operands[operand], request))
            return false;
        loader->tile.swizzle = multiplier->swizzle(&loader->tile);
    }
    s->loaders[WEIGHTS].sure_lines = (int32_t)((conv_group_outputs(p) - 1) % c->lines[WEIGHTS] + 1);
    return true;
}

/* Shared memory holds the two rings and the table of terms, and later the writer's tile. Registers
 * hold one step, so a ring that is filled from them has no use for more than two slots. */
static void lay_out_rings(struct cooperative_spec *s, int stages, int resident)
{
    int used = 0;
    for (int operand = 0; operand < OPERANDS; operand++) {
        struct loader_spec *loader = &s->loaders[operand];
        loader->slots = (int32_t)min64(loader->async ? stages : 2, s->steps);
        loader->ahead = !loader->async ? 1 : s->steps <= stages ? s->steps : stages - 1;
        loader->offset = used;
        used += (int)round_up(loader->slots * shared_tile_bytes(&loader->tile), BANK_ROW_BYTES);
    }
    s->loaders[PIXELS].table_offset = used;
    if (loader_has_table(&s->loaders[PIXELS]))
        used += s->loaders[PIXELS].tile.depth * TERM_TABLE_ENTRY_BYTES;
    s->shared_bytes = (int32_t)max64(used, writer_bytes(&s->writer));
    s->resident = resident;
}

/* ---- The search ---- */

struct search {
    const struct conv_problem *p;
    struct matrices matrices;
    struct choices *choices;
    struct cooperative_config best; /* of the tile at hand */
    double best_us;
};

static bool suits_multiplier(const struct cooperative_spec *s)
{
    const struct product *product = &s->product;
    const int *unit = multiplier_of(product->on_tensor_cores)->line_unit;
    for (int side = 0; side < SIDES; side++) {
        int most = product->on_tensor_cores ? MAX_FRAGMENTS * 4 : MAX_FMA_LINES * unit[side];
        if (product->warp_lines[side] % unit[side] || product->warp_lines[side] > most)
            return false;
    }
    return product->warp_lines[ROWS] * product->warp_lines[COLUMNS] <= WARP * MAX_THREAD_SUMS;
}

static void try_rings(struct search *search, struct cooperative_config c)
{
    const ptx_target *target = search->choices->target;
    struct cooperative_spec s;
    if (!choose_parts(&s, search->p, &search->matrices, &c, target->sm) || !suits_multiplier(&s) ||
        cooperative_blocks(search->p, &s) > INT32_MAX)
        return;
    int registers = cooperative_registers(&s);
    for (c.stages = MAX_STAGES; c.stages >= 2 && registers <= MAX_REGISTERS; c.stages--) {
        lay_out_rings(&s, c.stages, 0);
        s.resident = c.resident = (int32_t)min64(
            resident_blocks(target, s.writer.threads, registers, s.shared_bytes), MAX_RESIDENT);
        double us = c.resident ? cooperative_us(search->p, &s, target) : 0;
        if (us && (!search->best_us || us < search->best_us)) {
            search->best = c;
            search->best_us = us;
        }
    }
}

static int line_unit(const struct search *search, const struct cooperative_config *c,
                     enum operand operand)
{
    bool on_rows = (operand == PIXELS) == (writer_pixel_side(&search->matrices.y) == ROWS);
    return multiplier_of(c->on_tensor_cores)->line_unit[on_rows ? ROWS : COLUMNS];
}

/* The narrowest tile that covers a group's outputs in as few tiles as one of `most` channels. */
static int32_t fit_channels(const struct search *search, const struct cooperative_config *c,
                            int most)
{
    int64_t outputs = conv_group_outputs(search->p);
    return (int32_t)round_up(ceil_div(outputs, ceil_div(outputs, most)),
                             line_unit(search, c, WEIGHTS) * c->warps[WEIGHTS]);
}

/* Arranges the warps so that each reads as few lines as can be. */
static void arrange_warps(const struct search *search, struct cooperative_config *c, int warps,
                          int channels)
{
    struct cooperative_config trial = *c;
    int fewest = INT32_MAX;
    for (trial.warps[WEIGHTS] = 1; trial.warps[WEIGHTS] <= warps; trial.warps[WEIGHTS] *= 2) {
        trial.warps[PIXELS] = warps / trial.warps[WEIGHTS];
        trial.lines[WEIGHTS] = fit_channels(search, &trial, channels);
        int pixels = trial.lines[PIXELS] / trial.warps[PIXELS];
        int lines = pixels + trial.lines[WEIGHTS] / trial.warps[WEIGHTS];
        if (lines < fewest && pixels >= line_unit(search, c, PIXELS)) {
            fewest = lines;
            *c = trial;
        }
    }
}

static bool could_win(const struct search *search, const struct cooperative_config *c)
{
    const struct conv_problem *p = search->p;
    double products = (double)round_up(conv_pixels(p), c->lines[PIXELS]) *
                      (double)(round_up(conv_group_outputs(p), c->lines[WEIGHTS]) * p->groups) *
                      (double)round_up(conv_terms(p), c->depth);
    return is_wanted(search->choices, cooperative_floor_us(p, c->on_tensor_cores, products,
                                                           search->choices->target));
}

/* Offers a tile of one size for blocks of 4 and of 8 warps. */
static void try_tile(struct search *search, struct cooperative_config c, int channels)
{
    const struct matrix_view *x = &search->matrices.operands[PIXELS];
    bool whole_vectors = x->term_vector * ptx_type_size(x->view.type) == VECTOR_BYTES;
    for (int warps = 4; warps <= 8; warps *= 2) {
        arrange_warps(search, &c, warps, channels);
        if (!could_win(search, &c))
            continue;
        search->best_us = 0;
        for (c.walk = ALONG_TERMS; c.walk <= (whole_vectors ? ALONG_TERMS : ALONG_LINES); c.walk++)
            try_rings(search, c);
        if (search->best_us)
            offer(search->choices, &search->best, sizeof search->best, search->best_us);
    }
}

/* A step is 2 or 4 slices deep. */
static const char *list_tiles(const struct conv_problem *p, bool on_tensor_cores,
                              struct choices *choices)
{
    enum { NARROWEST = 32, WIDEST = 256 };
    if (matrices_need(p))
        return matrices_need(p);
    if (!is_wanted(choices,
                   cooperative_floor_us(p, on_tensor_cores, conv_flops(p) / 2, choices->target)))
        return NULL;
    struct search search = {p, matrices_of(p), choices};
    struct cooperative_config c = {on_tensor_cores};
    int slice = multiplier_of(on_tensor_cores)->slice(p->math, choices->target->sm);
    for (c.depth = 4 * slice; c.depth >= 2 * slice; c.depth /= 2)
        for (c.lines[PIXELS] = WIDEST; c.lines[PIXELS] >= NARROWEST; c.lines[PIXELS] /= 2)
            for (int channels = NARROWEST; channels <= WIDEST; channels *= 2) {
                try_tile(&search, c, channels);
                if (channels >= conv_group_outputs(p))
                    break;
            }
    return NULL;
}

static bool has_tensor_cores(ptx_type math, int sm)
{
    return math != PTX_F32 && sm >= (math == PTX_F16 ? 75 : math == PTX_F64 ? 90 : 80);
}

static const char *list_mma(const struct conv_problem *p, struct choices *choices)
{
    if (!has_tensor_cores(p->math, choices->target->sm))
        return "f16 from sm_75, bf16 or tf32 from sm_80, or f64 from sm_90";
    return list_tiles(p, true, choices);
}

static const char *list_fma(const struct conv_problem *p, struct choices *choices)
{
    if (p->math != PTX_F64 && has_tensor_cores(p->math, choices->target->sm))
        return "f32, f64, or a type that the tensor cores lack";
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
    snprintf(text, size, "%dx%dx%d, %dx%d warps, along %s, %d stages, %d resident",
             c->lines[PIXELS], c->lines[WEIGHTS], c->depth, c->warps[PIXELS], c->warps[WEIGHTS],
             c->walk == ALONG_LINES ? "pixels" : "terms", c->stages, c->resident);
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
    step->uses_tensor_cores = c->on_tensor_cores;
    step->awaits_inputs = true;
    step_matrix(step, "x", &m.operands[PIXELS], MATRIX_INPUT);
    step_matrix(step, "w", &m.operands[WEIGHTS], MATRIX_FILTER);
    step_matrix(step, "y", &m.y, MATRIX_OUTPUT);
    step_epilogue(step, &p->epilogue);
    step_launch(step, cooperative_blocks(p, &s), s.writer.threads, s.shared_bytes);
}

const struct conv_engine pointwise_mma_engine = {"pointwise_mma", PTX_CONV_DIRECT,
                                                 list_pointwise_mma, describe, append};
const struct conv_engine pointwise_fma_engine = {"pointwise_fma", PTX_CONV_DIRECT,
                                                 list_pointwise_fma, describe, append};
const struct conv_engine implicit_mma_engine = {"implicit_mma", PTX_CONV_IMPLICIT_GEMM, list_mma,
                                                describe, append};
const struct conv_engine implicit_fma_engine = {"implicit_fma", PTX_CONV_IMPLICIT_GEMM, list_fma,
                                                describe, append};
