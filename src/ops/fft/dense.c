/* FFT convolution with sums over channels. At each frequency the output is a complex matrix times
 * the input. With the two parts of a number as neighbouring channels that is a real product, so all
 * frequencies together are one grouped 1x1 problem, which goes to the best engine for it.
 *
 * The workspace holds the filter for a slice of each group's outputs, which is all of them if there
 * is room, and the input and output for a chunk of the pairs of tiles.
 */
#include "ops/conv/engine.h"

#include "base/util.h"
#include "ops/fft/cost.h"
#include "ops/fft/search.h"
#include "ops/fft/spectra.h"

#include <stdio.h>
#include <string.h>

enum stage { FILTER, INPUT, OUTPUT, STAGES };

struct dense_config {
    struct transform shape;
    int32_t slice, chunk;
};

static int64_t slice_count(const struct conv_problem *p, const struct dense_config *c)
{
    return ceil_div(conv_group_outputs(p), c->slice);
}

static int64_t chunk_count(const struct conv_problem *p, const struct dense_config *c)
{
    return ceil_div(tile_pairs(p, &c->shape), c->chunk);
}

/* The filter's matrices take as much room as its whole spectra would. */
static struct tile_job job_of(const struct conv_problem *p, const struct dense_config *c,
                              enum stage stage)
{
    int64_t outputs = p->groups * c->slice;
    struct tile_job jobs[STAGES] = {
        {"fft_filter", generate_filter_spectra, READS_FILTER, outputs, p->w.extent[AXIS_C]},
        {"fft_input", generate_input_spectra, READS_INPUT, c->chunk, p->x.extent[AXIS_C]},
        {"fft_output", generate_output_tiles, WRITES_OUTPUT, c->chunk, outputs},
    };
    struct tile_job job = jobs[stage];
    job.trips = 1;
    job.interleaves = true;
    job.spectrum_bytes = (double)job.tiles * (double)job.channels * transform_points(&c->shape) *
                         point_bytes(&c->shape);
    return job;
}

/* Its tensors have no places yet. It is never TF32: errors spread over a tile, and that type's
 * bound has no room for an output much smaller than its neighbours. */
static struct conv_problem product_of(const struct conv_problem *p, const struct dense_config *c)
{
    int64_t points = transform_points(&c->shape), pixels = 2 * (int64_t)c->chunk;
    int64_t outputs = points * p->groups * c->slice;
    return (struct conv_problem){
        .x = view_in_workspace(p->x.type, 1, points * p->x.extent[AXIS_C], pixels, PTX_NHWC),
        .w = view_in_workspace(p->x.type, outputs, 2 * p->w.extent[AXIS_C], 1, PTX_NHWC),
        .y = view_in_workspace(p->x.type, 1, outputs, pixels, PTX_NHWC),
        .window = one_tap_window,
        .groups = points / 2 * p->groups,
        .math = p->x.type,
        .epilogue = {p->x.type},
    };
}

/* ---- The search ---- */

/* An input that fits whole is transformed only for the first slice. */
static double launches(const struct conv_problem *p, const struct dense_config *c, enum stage stage)
{
    int64_t slices = slice_count(p, c), chunks = chunk_count(p, c);
    return (double)(stage == FILTER ? slices : stage == INPUT && chunks == 1 ? 1 : slices * chunks);
}

/* Tensor cores at best double the rate of fused multiply-adds. */
static double least_arithmetic_us(const struct conv_problem *p, const struct dense_config *c,
                                  const ptx_target *target)
{
    struct conv_problem product = product_of(p, c);
    double rate = 2 * fma_rate(target->sm, p->x.type);
    return conv_flops(&product) / 2 / (rate * target->sm_count * CLOCKS_PER_US);
}

static double floor_us(const struct conv_problem *p, const struct dense_config *c,
                       const ptx_target *target)
{
    double transforms = 0, moving = 0;
    for (enum stage stage = FILTER; stage < STAGES; stage++) {
        struct tile_job job = job_of(p, c, stage);
        transforms += launches(p, c, stage) * job_floor_us(p, &c->shape, &job, target);
        moving += memory_us(target, job.spectrum_bytes);
    }
    double product = LAUNCH_US + overlapped(moving, least_arithmetic_us(p, c, target));
    return transforms + launches(p, c, OUTPUT) * product;
}

static double estimate_us(const struct conv_problem *p, const struct dense_config *c,
                          const struct choices *choices)
{
    struct conv_problem product = product_of(p, c);
    double us = launches(p, c, OUTPUT) * conv_best_us(&product, 0, choices);
    for (enum stage stage = FILTER; stage < STAGES; stage++) {
        struct tile_job job = job_of(p, c, stage);
        us += launches(p, c, stage) * fit_blocks(p, &c->shape, &job, choices->target).microseconds;
    }
    return us;
}

/* No butterfly of the last pass may lie in both halves of the spectrum, so an earlier pass must
 * have an even radix. Lengths are even, so only a tile of one row can lack that. */
static struct transform halved(struct transform t)
{
    t.half_bins = true;
    if (transform_points(&t) / t.radix[t.passes - 1] % 2 == 0)
        return t;
    int32_t last = t.radix[t.passes - 1];
    if (t.passes == 1) {
        t.radix[t.passes++] = last / 2;
        t.radix[0] = 2;
    } else {
        t.radix[t.passes - 1] = t.radix[0];
        t.radix[0] = last;
    }
    return t;
}

/* Sets the chunk to what a slice leaves room for; 0 if nothing. */
static void fit_chunk(const struct conv_problem *p, struct dense_config *c, int64_t workspace)
{
    c->chunk = 1;
    double room = (double)(workspace - (STAGES - 1) * WORKSPACE_ALIGNMENT) -
                  job_of(p, c, FILTER).spectrum_bytes;
    double pair = job_of(p, c, INPUT).spectrum_bytes + job_of(p, c, OUTPUT).spectrum_bytes;
    c->chunk = even_chunk(tile_pairs(p, &c->shape), room > 0 ? (int64_t)(room / pair) : 0);
}

/* A product takes long to estimate, so configs are first ranked by their floors. */
struct shortlist {
    const struct conv_problem *p;
    struct choices choices;
};

/* Each slice has steps of its own, so there must be few. */
static void consider(void *user, const struct transform *shape)
{
    enum { MOST_SLICES = 32, TRIES = 2 };
    struct shortlist *shortlist = user;
    const struct conv_problem *p = shortlist->p;
    struct dense_config c = {halved(*shape)};
    for (int slices = 1, tries = 0; slices <= MOST_SLICES && tries < TRIES; slices *= 2) {
        c.slice = (int32_t)ceil_div(conv_group_outputs(p), slices);
        fit_chunk(p, &c, fft_workspace(p, &shortlist->choices));
        if (!c.chunk)
            continue;
        offer(&shortlist->choices, &c, sizeof c, floor_us(p, &c, shortlist->choices.target));
        tries += chunk_count(p, &c) == 1 ? TRIES : 1;
    }
}

static const char *list(const struct conv_problem *p, struct choices *choices)
{
    enum { SHORTLISTED = 12, LEAST_TRIPS = 3 };
    if (fft_needs(p))
        return fft_needs(p);
    if (p->w.extent[AXIS_C] == 1)
        return "more than one input channel in each group";
    if (!is_wanted(choices,
                   4 * LAUNCH_US + memory_us(choices->target, LEAST_TRIPS * conv_bytes(p))))
        return NULL;
    struct shortlist shortlist = {p, *choices};
    shortlist.choices.wanted = SHORTLISTED;
    const char *needs = for_each_shape(p, choices, consider, &shortlist);
    for (int i = 0; i < shortlist.choices.count; i++) {
        const struct choice *choice = &shortlist.choices.best[i];
        struct dense_config c;
        memcpy(&c, choice->config, sizeof c);
        if (is_wanted(choices, choice->microseconds))
            offer(choices, &c, sizeof c, estimate_us(p, &c, choices));
    }
    return needs ? needs : "workspace for the spectra of two tiles and of 1/32 of the filter";
}

static void describe(const void *config, char *text, size_t size)
{
    const struct dense_config *c = config;
    size_t length = (size_t)describe_shape(&c->shape, text, size);
    snprintf(text + length, size - length, ", chunks of %d by %d", 2 * c->chunk, c->slice);
}

/* ---- The steps ---- */

struct slice {
    const struct conv_problem *p;
    const struct dense_config *c;
    struct place spectra[STAGES];
    int64_t first_output;
};

static struct step *append_stage(struct recipe *recipe, const struct slice *s, enum stage stage)
{
    const struct conv_problem *p = s->p;
    struct tile_job job = job_of(p, s->c, stage);
    struct transform t = fit_blocks(p, &s->c->shape, &job, &recipe->target).transform;
    struct step *step = append_tile_job(recipe, p, &t, &job);
    bool is_whole = slice_count(p, s->c) == 1;
    (stage == OUTPUT ? step_input : step_output)(step, "spectra", p->x.type, s->spectra[stage]);
    step->prepares_filter = stage == FILTER && is_whole;
    if (stage != FILTER) {
        step_constant(step, "channels", PTX_U32, job.channels);
        step_counter(step, "first_pair", PTX_U32, 0, s->c->chunk);
    }
    if (stage != INPUT) {
        step_constant(step, "slice", PTX_U32, s->c->slice);
        step_constant(step, "group_outputs", PTX_U32, conv_group_outputs(p));
        step_constant(step, "outputs", PTX_U32, p->groups * s->c->slice);
        step_counter(step, "first_output", PTX_U32, s->first_output, 0);
    }
    return step;
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    struct slice s = {p, config};
    struct conv_problem product = product_of(p, s.c);
    s.spectra[FILTER] = product.w.place = recipe_reserve(recipe, view_bytes(&product.w));
    s.spectra[INPUT] = product.x.place = recipe_reserve(recipe, view_bytes(&product.x));
    s.spectra[OUTPUT] = product.y.place = recipe_reserve(recipe, view_bytes(&product.y));
    for (; s.first_output < conv_group_outputs(p); s.first_output += s.c->slice) {
        append_stage(recipe, &s, FILTER);
        bool has_input = s.first_output && chunk_count(p, s.c) == 1;
        struct step *input = has_input ? NULL : append_stage(recipe, &s, INPUT);
        conv_append_best(&product, 0, recipe);
        append_stage(recipe, &s, OUTPUT);
        if (input)
            steps_repeat(input, chunk_count(p, s.c));
    }
    /* Blocks that start early crowd the SMs that have room, which costs more than the launch. */
    for (struct step *step = recipe->first; step; step = step->next)
        step->launch.flags &= ~(uint32_t)PTX_LAUNCH_OVERLAP;
}

const struct conv_engine fft_dense_engine = {
    .name = "fft_dense",
    .algorithm = PTX_CONV_FFT,
    .list = list,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
    .invariance = INVARIANT_CONFIG,
};
