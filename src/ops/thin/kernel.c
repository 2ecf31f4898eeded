/* A block's walk over its tiles.
 *
 * The next chunk of input is on its way while this one is multiplied, if it has a second buffer or
 * registers to go to. Otherwise it sets off right afterwards, and overlaps the tile's stores and
 * the other blocks of the SM. Neighbouring blocks have the slabs of one tile, and then the next
 * tile, so that they share halos and sectors in L2.
 */
#include "ops/thin/kernel.h"

struct walk {
    struct thin_thread k;
    struct thin_job job;
    struct stream input;
    ptx_val tiles, walkers;
    ptx_var buffer; /* elements from the first input box to the current one */
};

ptx_val thin_bundle_start(const struct thin_thread *k, ptx_val output)
{
    const struct channel_set *bundle = &k->t->bundle;
    if (bundle->outputs == THIN_ALL_OUTPUTS)
        return ptx_u32(0);
    return ptx_mul(k->b, ptx_div31(k->b, output, ptx_int(bundle->outputs)),
                   ptx_int(bundle->inputs));
}

static void locate_tile(const struct thin_thread *k, ptx_val tile, ptx_val origin[AXES])
{
    ptx_builder *b = k->b;
    const int32_t *extent = k->t->out.extent;
    for (int axis = AXIS_W; axis >= AXIS_D; axis--)
        origin[axis] =
            ptx_mul(b, split_by_arg(b, &tile, k->args, tile_counts[axis]), ptx_int(extent[axis]));
    origin[AXIS_N] = ptx_mul(b, tile, ptx_int(extent[AXIS_N]));
    origin[AXIS_C] = k->slab_start;
}

static struct tensor input_tensor(const struct thin_thread *k)
{
    struct tensor x = arg_tensor(k->b, k->args, "x");
    if (k->t->merged > 1) {
        x.extent[AXIS_W] = ptx_mul(k->b, x.extent[AXIS_W], x.extent[AXIS_C]);
        x.stride[AXIS_W] = x.stride[AXIS_C];
        x.extent[AXIS_C] = ptx_u32(1);
    }
    return x;
}

static void fetch(const struct walk *w, ptx_val tile, ptx_val chunk, ptx_val buffer)
{
    ptx_builder *b = w->k.b;
    const struct thin *t = w->k.t;
    ptx_val corner[AXES];
    locate_tile(&w->k, tile, corner);
    for (int axis = AXIS_D; axis < AXES; axis++)
        corner[axis] = ptx_mad(b, corner[axis], ptx_int(t->window.stride[axis]),
                               ptx_int(-t->window.pad[axis]));
    corner[AXIS_W] = ptx_mad(b, corner[AXIS_W], ptx_int(t->merged), ptx_int(-t->shift));
    corner[AXIS_C] =
        ptx_mad(b, chunk, ptx_int(t->config.chunk), thin_bundle_start(&w->k, corner[AXIS_C]));
    stream_fetch(&w->input, corner, buffer);
}

static void fetch_next(const struct walk *w, ptx_val tile, ptx_val chunk, ptx_val buffer)
{
    ptx_builder *b = w->k.b;
    ptx_val is_last = ptx_eq(b, chunk, ptx_int(w->k.t->chunks - 1));
    tile = ptx_select(b, is_last, ptx_add(b, tile, w->walkers), tile);
    chunk = ptx_select(b, is_last, ptx_u32(0), ptx_add(b, chunk, ptx_int(1)));
    ptx_if(b, ptx_lt(b, tile, w->tiles));
    fetch(w, tile, chunk, buffer);
    ptx_end_if(b);
}

static void multiply_chunk(const struct walk *w, ptx_val tile, ptx_val chunk)
{
    ptx_builder *b = w->k.b;
    const struct thin *t = w->k.t;
    bool doubled = t->config.buffers == 2, fetches_early = doubled || stream_held(&t->in);
    ptx_val buffer = doubled ? ptx_get(b, w->buffer) : ptx_u32(0);
    int apart = doubled ? stream_bytes(&t->in) / ptx_type_size(t->in.type) : 0;
    ptx_val other = ptx_xor(b, buffer, ptx_int(apart));
    ptx_section(b, "take a chunk of the input");
    stream_land(&w->input, buffer);
    ptx_barrier(b);
    if (fetches_early)
        fetch_next(w, tile, chunk, other);

    ptx_section(b, "multiply it");
    thin_job_multiply(&w->k, &w->job, chunk, buffer);
    if (doubled)
        ptx_set(b, w->buffer, other);
    else if (t->chunks > 1 || !fetches_early)
        ptx_barrier(b);
    if (!fetches_early)
        fetch_next(w, tile, chunk, other);
}

static void multiply_tile(struct walk *w, ptx_val tile)
{
    ptx_builder *b = w->k.b;
    int chunks = w->k.t->chunks;
    ptx_val chunk = ptx_u32(0);
    locate_tile(&w->k, tile, w->job.origin);
    thin_job_fetch_twins(&w->k, &w->job);
    thin_job_clear(&w->k, &w->job);
    if (chunks > 1)
        ptx_for(b, &chunk, ptx_int(0), ptx_int(chunks), ptx_int(1));
    multiply_chunk(w, tile, chunk);
    if (chunks > 1)
        ptx_end_for(b);
}

static void store_tile(const struct walk *w)
{
    ptx_builder *b = w->k.b;
    const struct thin *t = w->k.t;
    struct tensor y = arg_tensor(b, w->k.args, "y");
    const ptx_val *origin = w->job.origin;
    ptx_section(b, "store the tile");
    thin_job_write(&w->k, &w->job, t->ragged ? ragged_shift(b, &y, origin) : ptx_u32(0));
    ptx_barrier(b);
    if (t->ragged)
        ragged_store(b, &t->out, &y, origin, t->threads);
    else
        stream_store(b, &t->out, &y, origin);
}

void thin_generate(ptx_builder *b, const void *spec, const struct signature *args)
{
    const struct thin *t = spec;
    struct walk w = {.k = {b, t, args, ptx_lane_id(b), ptx_warp_index(b)}};
    ptx_val first = ptx_block_id(b, 0), tile;
    ptx_launch_bounds(b, t->threads, t->resident);
    w.k.quad = w.k.lane;
    w.k.member = split_by(b, &w.k.quad, 4);
    w.k.slab_start = ptx_mul(b, split_by(b, &first, t->slabs), ptx_int(t->out.extent[AXIS_C]));
    w.tiles = arg_value(b, args, "tiles");
    w.walkers = arg_value(b, args, "walkers");
    w.buffer = ptx_var_new(b, ptx_u32(0));
    stream_open(&w.input, b, &t->in, input_tensor(&w.k));
    w.input.pad_modes = t->pad_modes;

    await_inputs(b);
    fetch(&w, first, ptx_u32(0), ptx_u32(0));
    thin_fill_tables(&w.k);
    thin_job_locate(&w.k, &w.job);
    ptx_for(b, &tile, first, w.tiles, w.walkers);
    multiply_tile(&w, tile);
    store_tile(&w);
    ptx_end_for(b);
}
