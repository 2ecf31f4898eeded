/* FFT convolution with sums over channels. Three kernels transform the filter, the input and the
 * output; a block owns one tile in a few neighbouring channels. At each frequency the output is a
 * complex matrix times the input. With the two parts of a number as neighbouring channels that is a
 * real product, so all frequencies together are one grouped 1x1 problem, for the best engine.
 *
 * A real filter's spectrum at -f is the conjugate of that at f, so only half of it is kept, and a
 * tile's other half goes through the product conjugated, as a second pixel. Frequencies lie half a
 * bin off the usual ones. Then none is its own opposite, and the opposite of entry i of a spectrum
 * is entry i from the end. Windows that wrap round change their sign, which does no harm.
 *
 * The workspace holds the whole filter, and the input and output of a chunk of the pairs.
 */
#include "ops/conv/engine.h"

#include "base/util.h"
#include "ops/fft/cost.h"
#include "ops/fft/search.h"

#include <stdio.h>
#include <string.h>

/* ---- The kernels ---- */

static ptx_val own_channel(const struct tile_kernel *k, const struct butterfly *f)
{
    return ptx_add(k->b, k->channel, f->channel);
}

/* A butterfly's entries in spectra that go by pair, half, frequency and channel. */
struct entries {
    ptx_ptr first;
    ptx_val step; /* s32 */
    ptx_val exist, mirrored;
};

static struct entries entries_of(const struct tile_kernel *k, const struct butterfly *f)
{
    ptx_builder *b = k->b;
    int points = transform_points(&k->s->transform);
    ptx_val channels = arg_value(b, k->args, "channels"), channel = own_channel(k, f);
    ptx_val entry = ptx_mul(b, f->index, ptx_int(f->radix));
    ptx_val mirrored = ptx_ge(b, entry, ptx_int(points / 2));
    entry = ptx_select(b, mirrored, ptx_sub(b, ptx_int(points / 2 + points - 1), entry), entry);
    ptx_val at = ptx_mad(b, ptx_mad(b, k->tile, ptx_int(points), entry), channels, channel);
    ptx_val step = ptx_convert(b, ptx_mul(b, channels, ptx_int(2)), PTX_S32);
    return (struct entries){
        ptx_at(b, arg_buffer(b, k->args, "spectra"), ptx_mul(b, at, ptx_int(2))),
        ptx_select(b, mirrored, ptx_neg(b, step), step),
        ptx_lt(b, channel, channels),
        mirrored,
    };
}

static ptx_ptr entry_at(ptx_builder *b, const struct entries *e, int m)
{
    return ptx_at(b, e->first, ptx_mul(b, e->step, ptx_int(m)));
}

static struct point conjugate_if(ptx_builder *b, ptx_val condition, struct point z)
{
    ptx_val im = real_value(b, z.im);
    return (struct point){z.re, real_of(ptx_select(b, condition, ptx_neg(b, im), im))};
}

static void read_pair(const void *kernel, struct butterfly *f)
{
    read_input(kernel, f, own_channel(kernel, f));
}

static void store_spectrum(const void *kernel, struct butterfly *f)
{
    ptx_builder *b = ((const struct tile_kernel *)kernel)->b;
    struct entries e = entries_of(kernel, f);
    for (int m = 0; m < f->radix; m++)
        ptx_store_if(b, e.exist, entry_at(b, &e, m),
                     point_pack(b, conjugate_if(b, e.mirrored, f->points[m])));
}

static void generate_input(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct tile_kernel k = begin_tile_kernel(b, spec, args);
    locate_pair(&k, ptx_add(b, arg_value(b, args, "first"), k.tile));
    transform_tile(b, &k.s->transform, &(struct ports){&k, read_pair, store_spectrum, NULL});
}

static void load_spectrum(const void *kernel, struct butterfly *f)
{
    const struct tile_kernel *k = kernel;
    ptx_builder *b = k->b;
    struct entries e = entries_of(k, f);
    ptx_val zero = ptx_zero(ptx_vec(k->s->transform.type, 2));
    for (int m = 0; m < f->radix; m++)
        f->points[m] = point_unpack(b, ptx_load_or(b, e.exist, entry_at(b, &e, m), zero));
    for (int m = 0; m < f->radix; m++)
        f->points[m] = conjugate_if(b, e.mirrored, f->points[m]);
}

static void write_pair(const void *kernel, struct butterfly *f)
{
    write_output(kernel, f, own_channel(kernel, f));
}

static void generate_output(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct tile_kernel k = begin_tile_kernel(b, spec, args);
    locate_pair(&k, ptx_add(b, arg_value(b, args, "first"), k.tile));
    transform_tile(b, &k.s->transform, &(struct ports){&k, NULL, load_spectrum, write_pair});
}

/* For the filter, a block's tile is an output channel. */
static void read_taps(const void *kernel, struct butterfly *f)
{
    const struct tile_kernel *k = kernel;
    read_filter(k, f, k->tile, own_channel(k, f));
}

/* Multiplying by the conjugate of z, as a correlation does, takes the rows z and i z. Matrices go
 * by frequency, output, row and input. The scale is that of the round trip. */
static void store_matrices(const void *kernel, struct butterfly *f)
{
    const struct tile_kernel *k = kernel;
    ptx_builder *b = k->b;
    struct tensor w = arg_tensor(b, k->args, "w");
    int points = transform_points(&k->s->transform);
    ptx_val entry = ptx_mul(b, f->index, ptx_int(f->radix)), input = own_channel(k, f);
    ptx_val row = ptx_mul(b, w.extent[AXIS_C], ptx_int(2)), rows = ptx_mul(b, row, ptx_int(2));
    ptx_val first = ptx_mad(b, ptx_mad(b, entry, w.extent[AXIS_N], k->tile), rows,
                            ptx_mul(b, input, ptx_int(2)));
    ptx_val kept =
        ptx_and(b, ptx_lt(b, entry, ptx_int(points / 2)), tensor_holds(b, &w, AXIS_C, input));
    ptx_ptr at = ptx_at(b, arg_buffer(b, k->args, "spectra"), first);
    for (int m = 0; m < f->radix; m++) {
        struct point z = point_scaled(f->points[m], 1.0 / points);
        ptx_store_if(b, kept, at, point_pack(b, z));
        ptx_store_if(b, kept, ptx_at(b, at, row), point_pack(b, point_times_i(z)));
        at = ptx_at(b, at, ptx_mul(b, rows, w.extent[AXIS_N]));
    }
}

static void generate_filter(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct tile_kernel k = begin_tile_kernel(b, spec, args);
    transform_tile(b, &k.s->transform, &(struct ports){&k, read_taps, store_matrices, NULL});
}

/* ---- The engine ---- */

enum stage { FILTER, INPUT, OUTPUT, STAGES };

/* The filter's matrices take as much room as its whole spectra would. */
static struct tile_job job_of(const struct conv_problem *p, const struct fft_config *c,
                              enum stage stage)
{
    struct tile_job jobs[STAGES] = {
        {"fft_filter", generate_filter, READS_FILTER, p->w.extent[AXIS_N], p->w.extent[AXIS_C]},
        {"fft_input", generate_input, READS_INPUT, c->chunk, p->x.extent[AXIS_C]},
        {"fft_output", generate_output, WRITES_OUTPUT, c->chunk, p->y.extent[AXIS_C]},
    };
    struct tile_job job = jobs[stage];
    job.interleaves = true;
    job.spectrum_bytes = (double)job.tiles * (double)job.channels * transform_points(&c->shape) *
                         point_bytes(&c->shape);
    return job;
}

static struct view spectrum_view(const struct conv_problem *p, struct place place, int64_t rows,
                                 int64_t channels, int64_t pixels)
{
    struct view view = {place, p->x.type, 1, WORKSPACE_ALIGNMENT, {rows, channels, 1, 1, pixels}};
    view_make_dense(&view, PTX_NHWC);
    return view;
}

static struct conv_problem product_of(const struct conv_problem *p, const struct fft_config *c,
                                      const struct place places[STAGES])
{
    int64_t points = transform_points(&c->shape), pixels = 2 * (int64_t)c->chunk;
    return (struct conv_problem){
        .x = spectrum_view(p, places[INPUT], 1, points * p->x.extent[AXIS_C], pixels),
        .w = spectrum_view(p, places[FILTER], points * p->y.extent[AXIS_C], 2 * p->w.extent[AXIS_C],
                           1),
        .y = spectrum_view(p, places[OUTPUT], 1, points * p->y.extent[AXIS_C], pixels),
        .window = one_tap_window,
        .groups = points / 2 * p->groups,
        .math = p->math,
        .epilogue = {p->y.type},
    };
}

static int64_t chunk_count(const struct conv_problem *p, const struct fft_config *c)
{
    return ceil_div(tile_pairs(p, &c->shape), c->chunk);
}

static double repeats(const struct conv_problem *p, const struct fft_config *c, enum stage stage)
{
    return stage == FILTER ? 1 : (double)chunk_count(p, c);
}

static const struct place anywhere[STAGES] = {{ROLE_WORKSPACE}, {ROLE_WORKSPACE}, {ROLE_WORKSPACE}};

/* Leaves out the product's arithmetic. */
static double floor_us(const struct conv_problem *p, const struct fft_config *c,
                       const ptx_target *target)
{
    double us = 0;
    for (enum stage stage = FILTER; stage < STAGES; stage++) {
        struct tile_job job = job_of(p, c, stage);
        us += repeats(p, c, stage) * job_floor_us(p, &c->shape, &job, target) +
              repeats(p, c, INPUT) * memory_us(target, job.spectrum_bytes);
    }
    return us + repeats(p, c, INPUT) * LAUNCH_US;
}

static double estimate_us(const struct conv_problem *p, const struct fft_config *c,
                          const struct choices *choices)
{
    struct conv_problem product = product_of(p, c, anywhere);
    double us = repeats(p, c, INPUT) * conv_best_us(&product, 0, choices);
    for (enum stage stage = FILTER; stage < STAGES; stage++) {
        struct tile_job job = job_of(p, c, stage);
        us += repeats(p, c, stage) * fit_blocks(p, &c->shape, &job, choices->target).microseconds;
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

/* A product takes long to estimate, so shapes are first ranked by their floors. */
struct shortlist {
    const struct conv_problem *p;
    struct choices choices;
};

static void consider(void *user, const struct transform *shape)
{
    struct shortlist *shortlist = user;
    const struct conv_problem *p = shortlist->p;
    struct fft_config c = {halved(*shape), 1};
    double room = (double)(fft_workspace(&shortlist->choices) - STAGES * WORKSPACE_ALIGNMENT) -
                  job_of(p, &c, FILTER).spectrum_bytes;
    double pair = job_of(p, &c, INPUT).spectrum_bytes + job_of(p, &c, OUTPUT).spectrum_bytes;
    c.chunk = even_chunk(tile_pairs(p, shape), room > 0 ? (int64_t)(room / pair) : 0);
    if (c.chunk)
        offer(&shortlist->choices, &c, sizeof c, floor_us(p, &c, shortlist->choices.target));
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
        struct fft_config c;
        memcpy(&c, choice->config, sizeof c);
        if (is_wanted(choices, choice->microseconds))
            offer(choices, &c, sizeof c, estimate_us(p, &c, choices));
    }
    return needs ? needs : "workspace, 1 GiB at most, for the spectra of the filter and two tiles";
}

static void describe(const void *config, char *text, size_t size)
{
    const struct fft_config *c = config;
    size_t length = (size_t)describe_shape(&c->shape, text, size);
    snprintf(text + length, size - length, ", chunks of %d tiles", 2 * c->chunk);
}

static struct step *append_stage(struct recipe *recipe, const struct conv_problem *p,
                                 const struct fft_config *c, enum stage stage, struct place place)
{
    struct tile_job job = job_of(p, c, stage);
    struct transform t = fit_blocks(p, &c->shape, &job, &recipe->target).transform;
    struct step *step = append_tile_job(recipe, p, &t, &job);
    (stage == OUTPUT ? step_input : step_output)(step, "spectra", p->x.type, place);
    step->prepares_filter = stage == FILTER;
    if (stage != FILTER) {
        step_constant(step, "channels", PTX_U32, job.channels);
        step_counter(step, "first", PTX_U32, 0, c->chunk);
    }
    return step;
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    const struct fft_config *c = config;
    struct place places[STAGES];
    for (enum stage stage = FILTER; stage < STAGES; stage++)
        places[stage] = recipe_reserve(recipe, (int64_t)job_of(p, c, stage).spectrum_bytes);
    struct conv_problem product = product_of(p, c, places);
    append_stage(recipe, p, c, FILTER, places[FILTER]);
    struct step *first = append_stage(recipe, p, c, INPUT, places[INPUT]);
    conv_append_best(&product, 0, recipe);
    append_stage(recipe, p, c, OUTPUT, places[OUTPUT]);
    steps_repeat(first, chunk_count(p, c));
}

const struct conv_engine fft_dense_engine = {"fft_dense", PTX_CONV_FFT, list, describe, append};
