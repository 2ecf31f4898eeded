/* Depthwise FFT convolution. A block owns one pair of tiles in a few output channels, and takes it
 * to the spectrum and back without leaving shared memory. Only the filters' spectra lie in the
 * workspace, in the order in which the last pass's threads ask for them. If they do not all fit,
 * the two kernels take turns on chunks of the output channels. A filter too long for a good tile
 * is cut into pieces, and the block makes one trip for each.
 */
#include "ops/conv/engine.h"

#include "base/util.h"
#include "ops/fft/cost.h"
#include "ops/fft/search.h"

#include <stdio.h>

/* A near tie goes to the direct engines, which need no workspace. */
static const double workspace_margin = 1.05;

/* With channels last, a round trip takes 1.5 to 2 times as long as its passes add up to. */
static const double channels_last_slowdown = 1.7;

/* ---- The kernels ---- */

static ptx_val chunk_channel(const struct tile_kernel *k, const struct butterfly *f)
{
    return ptx_add(k->b, k->channel, f->channel);
}

static ptx_val in_chunk(const struct tile_kernel *k, const struct butterfly *f)
{
    if (k->s->transform.channels == 1)
        return ptx_bool(true);
    return ptx_lt(k->b, chunk_channel(k, f), arg_value(k->b, k->args, "chunk"));
}

/* Past the chunk, it is a channel that no tensor has. */
static ptx_val output_channel(const struct tile_kernel *k, const struct butterfly *f)
{
    ptx_val channel = ptx_add(k->b, arg_value(k->b, k->args, "first"), chunk_channel(k, f));
    return ptx_select(k->b, in_chunk(k, f), channel, ptx_u32(INT32_MAX));
}

/* Spectra go by channel, piece, point of a butterfly, and butterfly. */
static ptx_ptr spectrum_at(const struct tile_kernel *k, const struct butterfly *f, int m)
{
    ptx_builder *b = k->b;
    int points = transform_points(&k->s->transform);
    ptx_val spectrum = ptx_mad(b, chunk_channel(k, f), ptx_int(spec_pieces(k->s)), k->piece);
    ptx_val first = ptx_mad(b, spectrum, ptx_int(points), f->index);
    ptx_ptr at = ptx_at(b, arg_buffer(b, k->args, "spectra"), ptx_mul(b, first, ptx_int(2)));
    return ptx_at(b, at, ptx_int(2 * m * (points / f->radix)));
}

static void read_taps(const void *kernel, struct butterfly *f)
{
    read_filter(kernel, f, output_channel(kernel, f), ptx_u32(0));
}

/* The conjugate makes the product a correlation, and the scale is that of the round trip. */
static void store_spectrum(const void *kernel, struct butterfly *f)
{
    const struct tile_kernel *k = kernel;
    double scale = 1.0 / transform_points(&k->s->transform);
    for (int m = 0; m < f->radix; m++)
        ptx_store_if(k->b, in_chunk(k, f), spectrum_at(k, f, m),
                     point_pack(k->b, point_scaled(point_conjugate(f->points[m]), scale)));
}

static void generate_filter(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct tile_kernel k = begin_tile_kernel(b, spec, args);
    k.piece = k.tile;
    transform_tile(b, &k.s->transform, &(struct ports){&k, read_taps, store_spectrum, NULL});
}

static void read_pair(const void *kernel, struct butterfly *f)
{
    const struct tile_kernel *k = kernel;
    ptx_val channel = output_channel(k, f);
    split_by_arg(k->b, &channel, k->args, "multiplier");
    read_input(k, f, channel);
}

static void multiply(const void *kernel, struct butterfly *f)
{
    const struct tile_kernel *k = kernel;
    ptx_val zero = ptx_zero(ptx_vec(k->s->transform.type, 2));
    for (int m = 0; m < f->radix; m++) {
        ptx_val factor = ptx_load_or(k->b, in_chunk(k, f), spectrum_at(k, f, m), zero);
        f->points[m] = point_product(k->b, f->points[m], point_unpack(k->b, factor));
    }
}

static void write_pair(const void *kernel, struct butterfly *f)
{
    write_output(kernel, f, output_channel(kernel, f));
}

static void generate_round_trip(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct tile_kernel k = begin_tile_kernel(b, spec, args);
    locate_pair(&k, k.tile);
    /* In the first pass a thread meets what it met in the last, so trips need no barrier. */
    int pieces = spec_pieces(k.s);
    if (pieces > 1)
        ptx_for(b, &k.piece, ptx_int(0), ptx_int(pieces), ptx_int(1));
    transform_tile(b, &k.s->transform, &(struct ports){&k, read_pair, multiply, write_pair});
    if (pieces > 1)
        ptx_end_for(b);
}

/* ---- The engine ---- */

struct depthwise_config {
    struct transform shape;
    int32_t piece_h, piece_w; /* taps */
    int32_t chunk;            /* output channels */
};

static struct conv_problem in_pieces(const struct conv_problem *whole,
                                     const struct depthwise_config *c)
{
    struct conv_problem p = *whole;
    p.window.taps[AXIS_H] = c->piece_h;
    p.window.taps[AXIS_W] = c->piece_w;
    return p;
}

static int64_t channel_bytes(const struct conv_problem *p, const struct transform *shape)
{
    return filter_pieces(p) * transform_points(shape) * point_bytes(shape);
}

static struct tile_job filter_job(const struct conv_problem *p, const struct depthwise_config *c)
{
    return (struct tile_job){"fft_depthwise_filter",
                             generate_filter,
                             READS_FILTER,
                             filter_pieces(p),
                             c->chunk,
                             .trips = 1,
                             .spectrum_bytes = (double)(c->chunk * channel_bytes(p, &c->shape))};
}

static struct tile_job round_trip_job(const struct conv_problem *p,
                                      const struct depthwise_config *c)
{
    struct tile_job job = filter_job(p, c);
    job.name = "fft_depthwise_conv";
    job.generate = generate_round_trip;
    job.uses = READS_INPUT | WRITES_OUTPUT;
    job.tiles = tile_pairs(p, &c->shape);
    job.trips = filter_pieces(p);
    return job;
}

static int64_t chunk_count(const struct conv_problem *p, const struct depthwise_config *c)
{
    return ceil_div(p->y.extent[AXIS_C], c->chunk);
}

struct search {
    struct conv_problem p; /* in pieces */
    struct choices *choices;
};

static void consider(void *user, const struct transform *shape)
{
    const struct search *search = user;
    const struct conv_problem *p = &search->p;
    const ptx_target *target = search->choices->target;
    int64_t most = min64(fft_workspace(p, search->choices) / channel_bytes(p, shape),
                         INT32_MAX / tile_pairs(p, shape));
    struct depthwise_config c = {*shape, p->window.taps[AXIS_H], p->window.taps[AXIS_W],
                                 even_chunk(p->y.extent[AXIS_C], most)};
    if (!c.chunk)
        return;
    struct tile_job filter = filter_job(p, &c), round_trip = round_trip_job(p, &c);
    double chunks = (double)chunk_count(p, &c);
    bool is_strided = view_has_channels_last(&p->x) && p->x.extent[AXIS_C] > 1;
    double slowdown = is_strided ? channels_last_slowdown : 1;
    if (is_wanted(search->choices,
                  chunks * (LAUNCH_US + job_floor_us(p, shape, &round_trip, target))))
        offer(search->choices, &c, sizeof c,
              workspace_margin * slowdown * chunks *
                  (fit_blocks(p, shape, &filter, target).microseconds +
                   fit_blocks(p, shape, &round_trip, target).microseconds));
}

/* Halves the longer side of a piece, unless the pieces are small enough. */
static bool cut_finer(struct window *window)
{
    enum { SMALL_PIECE = 2048 };
    if (window_taps(window) <= SMALL_PIECE)
        return false;
    int axis = window->taps[AXIS_H] > window->taps[AXIS_W] ? AXIS_H : AXIS_W;
    window->taps[axis] = (int32_t)ceil_div(window->taps[axis], 2);
    return true;
}

static const char *list(const struct conv_problem *p, struct choices *choices)
{
    if (fft_needs(p))
        return fft_needs(p);
    if (p->w.extent[AXIS_C] != 1)
        return "one input channel in each group";
    if (!is_wanted(choices, 2 * LAUNCH_US + memory_us(choices->target, conv_bytes(p))))
        return NULL;
    /* Pieces add up in y, so they cannot keep a residual that may be there until the end. */
    bool can_cut = !has_twin(&p->epilogue) || !p->epilogue.residual_last;
    struct search search = {*p, choices};
    const char *needs;
    do
        needs = for_each_shape(&search.p, choices, consider, &search);
    while (can_cut && cut_finer(&search.p.window));
    return needs ? needs : "workspace for the spectrum of one channel's filter";
}

static void describe(const void *config, char *text, size_t size)
{
    const struct depthwise_config *c = config;
    size_t length = (size_t)describe_shape(&c->shape, text, size);
    snprintf(text + length, size - length, ", %dx%d taps, chunks of %d", c->piece_h, c->piece_w,
             c->chunk);
}

static struct step *append_job(struct recipe *recipe, const struct conv_problem *p,
                               const struct depthwise_config *c, struct tile_job job)
{
    struct transform t = fit_blocks(p, &c->shape, &job, &recipe->target).transform;
    struct step *step = append_tile_job(recipe, p, &t, &job);
    step_counter(step, "first", PTX_U32, 0, c->chunk);
    step_constant(step, "chunk", PTX_U32, c->chunk);
    return step;
}

static void append(const struct conv_problem *whole, const void *config, struct recipe *recipe)
{
    const struct depthwise_config *c = config;
    const struct conv_problem cut = in_pieces(whole, c), *p = &cut;
    struct place spectra = recipe_reserve(recipe, c->chunk * channel_bytes(p, &c->shape));
    struct step *filter = append_job(recipe, p, c, filter_job(p, c));
    filter->prepares_filter = chunk_count(p, c) == 1;
    step_output(filter, "spectra", p->x.type, spectra);
    struct step *round_trip = append_job(recipe, p, c, round_trip_job(p, c));
    step_input(round_trip, "spectra", p->x.type, spectra);
    step_constant(round_trip, "multiplier", PTX_U32, conv_group_outputs(p));
    steps_repeat(filter, chunk_count(p, c));
}

const struct conv_engine fft_depthwise_engine = {
    .name = "fft_depthwise",
    .algorithm = PTX_CONV_FFT,
    .list = list,
    .describe = describe,
    .append = append,
    .takes_pad_modes = true,
    .invariance = INVARIANT_CONFIG,
};
