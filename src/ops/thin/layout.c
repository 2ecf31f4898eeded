/* From a config to a spec: the boxes, the order of the terms, and shared memory. */
#include "base/util.h"
#include "ops/conv/padding.h"
#include "ops/thin/thin.h"

enum {
    LONGEST_BOX = 1 << 17, /* cells along an axis, which is more than fit */
    MAX_FETCH_TRIPS = 32,
    MAX_STORE_TRIPS = 256,
    MAX_TILES = 1 << 30, /* of all slabs together */
};

struct channel_set thin_bundle(const struct conv_problem *p)
{
    int64_t inputs = p->w.extent[AXIS_C], outputs = conv_group_outputs(p);
    int64_t groups = THIN_BLOCK / lowest_bit(inputs | outputs | THIN_BLOCK);
    if (groups >= p->groups)
        return (struct channel_set){(int32_t)p->x.extent[AXIS_C], THIN_ALL_OUTPUTS};
    return (struct channel_set){(int32_t)(groups * inputs), (int32_t)(groups * outputs)};
}

int thin_strip_axis(const struct conv_problem *p)
{
    return p->y.extent[AXIS_H] > 1 ? AXIS_H : AXIS_W;
}

int thin_row_step(const struct thin *t)
{
    return t->strip_axis == AXIS_W ? t->config.positions[AXIS_W] : 1;
}

int thin_row_cell(const struct thin *t, int row, int filter_row)
{
    return row * thin_row_step(t) * t->window.stride[t->strip_axis] * t->pitch[t->strip_axis] +
           filter_row * t->window.dilation[AXIS_H] * t->pitch[AXIS_H];
}

int thin_next_row_cell(const struct thin *t, int cell)
{
    int next = -1;
    for (int row = 0; row < t->config.rows; row++)
        for (int filter_row = 0; filter_row < t->terms.filter_rows; filter_row++) {
            int seen = thin_row_cell(t, row, filter_row);
            next = seen > cell && (next < 0 || seen < next) ? seen : next;
        }
    return next;
}

int64_t thin_tiles(const struct conv_problem *p, const struct thin *t)
{
    int64_t tiles = 1;
    for (int axis = 0; axis < AXES; axis++)
        tiles *= axis == AXIS_C ? 1 : ceil_div(p->y.extent[axis], t->out.extent[axis]);
    return tiles;
}

int64_t thin_walkers(const struct conv_problem *p, const struct thin *t, const ptx_target *target)
{
    return min64(thin_tiles(p, t), max64((int64_t)t->resident * target->sm_count / t->slabs, 1));
}

static void lay_out_output(const struct conv_problem *p, struct thin *t)
{
    const struct thin_config *c = &t->config;
    int32_t tile[AXES];
    for (int axis = 0; axis < AXES; axis++)
        tile[axis] = c->positions[axis] * (axis == t->strip_axis ? c->rows : 1);
    tile[AXIS_C] *= c->blocks * THIN_BLOCK;
    int axis = box_vector_axis(&p->y);
    int vector = (int)min64(view_vector(&p->y, axis), lowest_bit(tile[axis]));
    t->ragged = axis == AXIS_W && ragged_suits(&p->y, tile[AXIS_W]);
    t->out = t->ragged ? ragged_box(&p->y, tile)
                       : (axis == AXIS_C ? pixel_major_box : planar_box)(&p->y, tile, vector);
    t->paired = c->gathers && axis == AXIS_W && !t->ragged && c->positions[AXIS_W] % 2 == 0;
    t->twin_partner = vector > 1 && !t->ragged ? thin_partner(t) : 0;
    t->slabs = (int32_t)ceil_div(p->y.extent[AXIS_C], tile[AXIS_C]);
    tile[AXIS_C] = (int32_t)min64(tile[AXIS_C], p->y.extent[AXIS_C]);
    box_assign_threads(&t->out, tile, t->threads);
}

/* A padding mode takes neighbours along W apart. */
static bool maps_columns(const struct thin *t)
{
    return t->pad_modes[AXIS_W] != PTX_PAD_ZEROS;
}

/* Rows of a few channels are gathered from as flat runs, which load in wide vectors. */
static struct view input_view(const struct conv_problem *p, struct thin *t)
{
    struct view x = p->x;
    t->merged =
        t->config.gathers && view_has_channels_last(&x) && !maps_columns(t) ? t->group.inputs : 1;
    if (t->merged > 1) {
        x.extent[AXIS_W] *= t->merged;
        x.extent[AXIS_C] = x.stride[AXIS_W] = 1;
    }
    return x;
}

/* The box starts far enough to the left for its rows to be loaded in aligned vectors. */
static void lay_out_input(const struct conv_problem *p, struct thin *t)
{
    const struct thin_config *c = &t->config;
    const int32_t *tile = t->out.extent;
    struct view x = input_view(p, t);
    int axis = box_vector_axis(&x), vector = view_vector(&x, axis);
    int64_t apart = (int64_t)tile[AXIS_W] * p->window.stride[AXIS_W] * t->merged;
    if (axis == AXIS_W)
        vector = (int)lowest_bit(vector | apart | (c->gathers ? 0 : thin_terms_in_word(t)));
    if (maps_columns(t) && (axis == AXIS_W || c->gathers))
        vector = 1;
    int64_t unit = axis == AXIS_W ? vector : 1, left = -(int64_t)p->window.pad[AXIS_W] * t->merged;
    t->shift = (int32_t)floor_mod(left, unit);

    int64_t bundles = ceil_div(tile[AXIS_C], t->bundle.outputs);
    int32_t extent[AXES] = {tile[AXIS_N], (int32_t)(bundles * c->chunk / t->merged)};
    for (int a = AXIS_D; a < AXES; a++) {
        int64_t cells = window_span(&p->window, a, tile[a]);
        if (a == AXIS_W)
            cells = round_up(t->shift + cells * t->merged, max64(unit, c->gathers ? 2 : 1));
        extent[a] = (int32_t)min64(cells, LONGEST_BOX);
    }
    t->in = (c->gathers ? planar_box : pixel_major_box)(&x, extent, vector);
    box_assign_threads(&t->in, extent, t->threads);
    for (int a = 0; a < AXES; a++)
        t->pitch[a] = t->in.pitch[a] * (a == AXIS_W ? t->merged : 1);
    t->pitch[AXIS_C] = t->merged > 1 ? 1 : t->pitch[AXIS_C];
}

/* Where every pixel starts at a word, runs of 16-bit terms are padded to whole words. That halves
 * the loads, unless the runs are so short that the padding costs more. */
static void pair_terms(struct thin *t)
{
    struct thin_terms *terms = &t->terms;
    int run = t->window.taps[AXIS_W] * t->merged, lead = t->shift % 2;
    bool is_aligned =
        t->window.dilation[AXIS_W] == 1 && t->window.stride[AXIS_W] * t->merged % 2 == 0;
    int padded_run = (int)round_up(lead + run, 2);
    terms->in_words = is_aligned && padded_run < 2 * run;
    if (terms->in_words) {
        terms->run = run;
        terms->lead = lead;
        terms->padded_run = padded_run;
    }
}

static void order_terms(struct thin *t)
{
    const struct thin_config *c = &t->config;
    const int32_t *taps = t->window.taps;
    bool shares_rows = !c->gathers && taps[AXIS_H] * c->blocks <= THIN_MAX_FRAGMENTS;
    struct thin_terms *terms = &t->terms;
    *terms = (struct thin_terms){
        .extent = {1, c->chunk, taps[AXIS_D], shares_rows ? 1 : taps[AXIS_H], taps[AXIS_W]},
        .run = 1,
        .padded_run = 1,
        .filter_rows = shares_rows ? taps[AXIS_H] : 1,
        .in_words = true,
    };
    if (c->gathers && thin_terms_in_word(t) == 2)
        pair_terms(t);
    int64_t runs = c->chunk * window_taps(&t->window) / terms->filter_rows / terms->run;
    terms->half_steps =
        (int32_t)ceil_div(runs * terms->padded_run, (int64_t)4 * thin_terms_in_word(t));
}

/* Shared memory holds the input boxes, the output box, the filter, then the places. */
static void place_parts(struct thin *t)
{
    int64_t fragments =
        (int64_t)t->chunks * thin_steps(t) * t->config.positions[AXIS_C] * thin_job_fragments(t);
    t->out.offset = t->config.buffers * stream_bytes(&t->in);
    t->filter_offset = t->out.offset + stream_bytes(&t->out);
    t->places_offset = t->filter_offset + (int32_t)fragments * THIN_FRAGMENT_BYTES;
    t->shared_bytes = t->places_offset + thin_steps(t) * 4 * thin_places(t) * (int)sizeof(int32_t);
}

static int count_registers(const struct thin *t)
{
    enum { ADDRESSING = 52 };
    const struct thin_config *c = &t->config;
    int sums = 4 * c->rows * c->blocks, fragments = thin_job_fragments(t);
    int multiplying = sums + 2 * fragments + 2 * c->blocks * channel_term_count(&t->epilogue);
    if (has_twin(&t->epilogue))
        multiplying += t->twin_partner && ptx_type_size(t->out.type) == 2 ? sums / 2 : sums;
    int held = stream_held(&t->in) * (int)ceil_div(t->in.unit[AXIS_W], thin_terms_in_word(t));
    return ADDRESSING + held + box_trips(&t->in) + (int)max64(multiplying, (int64_t)4 * fragments);
}

bool thin_lay_out(const struct conv_problem *p, const struct thin_config *config,
                  const ptx_target *target, struct thin *t)
{
    int64_t warps = ceil_div(thin_positions(config), THIN_POSITIONS) * config->positions[AXIS_C];
    *t = (struct thin){*config,
                       p->window,
                       p->epilogue,
                       p->math,
                       .group = {(int32_t)p->w.extent[AXIS_C], (int32_t)conv_group_outputs(p)},
                       .bundle = thin_bundle(p),
                       .strip_axis = thin_strip_axis(p),
                       .threads = (int32_t)(WARP * warps)};
    t->chunks = (int32_t)ceil_div(t->bundle.inputs, config->chunk);
    bool loads_words = !config->gathers && view_vector(&p->w, AXIS_C) > 1;
    t->weights_in_load = loads_words ? thin_terms_in_word(t) : 1;
    list_pad_modes(p, t->pad_modes);
    lay_out_output(p, t);
    lay_out_input(p, t);
    order_terms(t);
    place_parts(t);
    t->resident = resident_blocks(target, t->threads, count_registers(t), t->shared_bytes);
    int held = stream_held(&t->in);
    bool can_fetch = held ? held <= STREAM_MAX_HELD && config->buffers == 1
                          : box_trips(&t->in) <= MAX_FETCH_TRIPS;
    return t->resident && can_fetch && box_trips(&t->out) <= MAX_STORE_TRIPS &&
           thin_tiles(p, t) * t->slabs < MAX_TILES;
}
