/* The ways from a chunk to global memory, and back for a twin. */
#include "base/util.h"
#include "ops/gemm/writer_parts.h"

enum { UNIT = 8 }; /* 16-bit channels in 16 bytes of a chunk's row */

struct target find_target(const struct writer_state *w, const struct tile_origin *origin,
                          ptx_val position, ptx_val channel)
{
    ptx_builder *b = w->b;
    struct flat_pixel pixel = locate_pixel(b, w->args, position);
    struct target target = {arg_tensor(b, w->args, "y"), .exists = pixel.in_strip};
    for (int axis = 0; axis < AXES; axis++)
        target.exists = ptx_and(b, target.exists, tensor_holds(b, &target.y, axis, pixel.at[axis]));
    pixel.at[AXIS_C] = overall_channel(w, origin, channel);
    target.at = tensor_at(b, &target.y, pixel.at);
    return target;
}

void wait_for_warpgroup(const struct writer_state *w)
{
    ptx_named_barrier(w->b, ptx_add(w->b, w->me->index, ptx_int(1)), WARPGROUP);
}

/* ---- By TMA ---- */

ptx_tma_box box_of_chunk(const struct writer_state *w, const struct chunk *chunk, const char *name)
{
    ptx_val map = arg_value(w->b, w->args, name), group = chunk->origin->group;
    if (w->writer->drain == DRAIN_TMA)
        return (ptx_tma_box){map, 3, .at = {chunk->channel, group, chunk->pixel}};
    struct flat_pixel pixel = locate_pixel(w->b, w->args, chunk->pixel);
    return (ptx_tma_box){map, 4, .at = {pixel.at[AXIS_W], chunk->channel, group, pixel.at[AXIS_N]}};
}

/* The one barrier both publishes this chunk and tells that the other buffer has drained. */
static void drain_by_tma(const struct writer_state *w, const struct chunk *chunk)
{
    ptx_builder *b = w->b;
    ptx_tma_box box = box_of_chunk(w, chunk, "y_map");
    ptx_async_fence(b);
    finish_writing(w);
    wait_for_warpgroup(w);
    ptx_if(b, w->me->is_leader);
    ptx_tma_store(b, &box, chunk->buffer);
    ptx_bulk_commit(b);
    ptx_end_if(b);
}

void finish_writing(const struct writer_state *w)
{
    if (!drains_by_tma(w->writer))
        return;
    ptx_if(w->b, w->me->is_leader);
    ptx_bulk_wait_read(w->b, 0);
    ptx_end_if(w->b);
}

/* ---- By threads ---- */

/* On each pass, a thread moves `units` neighbouring units of each of `pixels` neighbouring rows.
 * With channels last, eight lanes have the 128 bytes of one pixel. Otherwise a warp has the 16
 * channels that it computed, so it need not wait for the others, and its lanes have the pixels. */
struct share {
    int pixels, units, rows_in_pass;
    int vector_pixels, vector_channels; /* of one access to global memory */
    ptx_val row, unit;                  /* its first */
};

static struct share share_of(const struct writer_state *w)
{
    ptx_builder *b = w->b;
    ptx_val lane = w->me->lane, warp = w->me->warp;
    int pixels = w->writer->pixel_vector;
    if (w->writer->drain == DRAIN_PIXELS)
        return (struct share){pixels,
                              2,
                              WARP * pixels,
                              pixels,
                              1,
                              ptx_mul(b, lane, ptx_int(pixels)),
                              ptx_mul(b, warp, ptx_int(2))};
    return (struct share){1,
                          1,
                          WARPGROUP / 8,
                          1,
                          w->writer->channel_vector,
                          ptx_mad(b, warp, ptx_int(4), ptx_shr(b, lane, ptx_int(3))),
                          ptx_and(b, lane, ptx_int(7))};
}

static void wait_for_sharers(const struct writer_state *w)
{
    if (w->writer->drain == DRAIN_PIXELS)
        ptx_warp_barrier(w->b);
    else
        wait_for_warpgroup(w);
}

struct pass {
    const struct writer_state *w;
    const struct chunk *chunk;
    struct share share;
    ptx_val row, in_chunk, channel;
    struct target target;
};

static int count_passes(const struct writer_state *w)
{
    return (int)ceil_div(w->writer->chunk_rows, share_of(w).rows_in_pass);
}

static struct pass pass_of(const struct writer_state *w, const struct chunk *chunk, int index)
{
    ptx_builder *b = w->b;
    struct pass p = {w, chunk, share_of(w)};
    int first = index * p.share.rows_in_pass, rows = w->writer->chunk_rows;
    p.row = ptx_add(b, p.share.row, ptx_int(first));
    p.in_chunk =
        first + p.share.rows_in_pass <= rows ? ptx_bool(true) : ptx_lt(b, p.row, ptx_int(rows));
    p.channel = ptx_mad(b, p.share.unit, ptx_int(UNIT), chunk->channel);
    p.target = find_target(w, chunk->origin, ptx_add(b, chunk->pixel, p.row), p.channel);
    p.target.exists = ptx_and(b, p.target.exists, p.in_chunk);
    return p;
}

static ptx_ptr unit_at(const struct pass *p, int pixel, int unit)
{
    ptx_builder *b = p->w->b;
    ptx_val byte = ptx_mul(b, ptx_add(b, p->share.unit, ptx_int(unit)), ptx_int(16));
    return ptx_as(chunk_at(p->w, p->chunk, ptx_add(b, p->row, ptx_int(pixel)), byte),
                  p->w->writer->epilogue.type);
}

static struct target channel_of(const struct pass *p, int channel)
{
    ptx_builder *b = p->w->b;
    struct target target = p->target;
    target.at = tensor_step(b, &target.y, target.at, AXIS_C, ptx_int(channel));
    target.exists =
        ptx_and(b, target.exists, has_channel(p->w, ptx_add(b, p->channel, ptx_int(channel))));
    return target;
}

static void store_pass(const struct pass *p, ptx_val units[2][2])
{
    ptx_builder *b = p->w->b;
    const struct share *s = &p->share;
    int count = s->vector_pixels * s->vector_channels;
    for (int c = 0; c < UNIT * s->units; c += s->vector_channels) {
        ptx_val lanes[UNIT];
        for (int i = 0; i < count; i++)
            lanes[i] = ptx_lane(b, units[i / s->vector_channels][c / UNIT],
                                c % UNIT + i % s->vector_channels);
        struct target target = channel_of(p, c);
        ptx_store_if(b, target.exists, target.at, ptx_pack(b, lanes, count));
    }
}

static void drain_by_threads(const struct writer_state *w, const struct chunk *chunk)
{
    struct pass passes[MAX_PASSES];
    ptx_val units[MAX_PASSES][2][2], zero = ptx_zero(ptx_vec(w->writer->epilogue.type, UNIT));
    int count = count_passes(w), together = w->writer->drain == DRAIN_PIXELS ? 1 : count;
    wait_for_sharers(w);
    for (int first = 0; first < count; first += together) {
        for (int i = first; i < first + together; i++) {
            struct pass *p = &passes[i];
            *p = pass_of(w, chunk, i);
            for (int pixel = 0; pixel < p->share.pixels; pixel++)
                for (int unit = 0; unit < p->share.units; unit++)
                    units[i][pixel][unit] =
                        ptx_load_or(w->b, p->in_chunk, unit_at(p, pixel, unit), zero);
        }
        for (int i = first; i < first + together; i++)
            store_pass(&passes[i], units[i]);
    }
}

void drain_chunk(const struct writer_state *w, const struct chunk *chunk)
{
    (drains_by_tma(w->writer) ? drain_by_tma : drain_by_threads)(w, chunk);
}

void fetch_twin(const struct writer_state *w, struct chunk chunk, struct held_twin *held)
{
    for (int i = 0; i < count_passes(w); i++) {
        struct pass p = pass_of(w, &chunk, i);
        const struct share *s = &p.share;
        for (int c = 0; c < UNIT * s->units; c += s->vector_channels) {
            struct target target = channel_of(&p, c);
            held->vectors[i][c] =
                epilogue_twin(w->b, w->args, &w->writer->epilogue, target.at, target.exists,
                              s->vector_pixels * s->vector_channels);
        }
    }
}

static void land_unit(const struct pass *p, const ptx_val *vectors, int pixel, int unit)
{
    ptx_builder *b = p->w->b;
    ptx_val lanes[UNIT];
    for (int c = 0; c < UNIT; c++) {
        int within = c % p->share.vector_channels;
        lanes[c] = ptx_lane(b, vectors[unit * UNIT + c - within], pixel + within);
    }
    ptx_store_if(b, p->in_chunk, unit_at(p, pixel, unit), ptx_pack(b, lanes, UNIT));
}

void land_twin(const struct writer_state *w, const struct chunk *chunk,
               const struct held_twin *held)
{
    for (int i = 0; i < count_passes(w); i++) {
        struct pass p = pass_of(w, chunk, i);
        for (int pixel = 0; pixel < p.share.pixels; pixel++)
            for (int unit = 0; unit < p.share.units; unit++)
                land_unit(&p, held->vectors[i], pixel, unit);
    }
    wait_for_sharers(w);
}
