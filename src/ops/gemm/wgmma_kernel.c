/* The warp-specialised skeleton: TMA feeds wgmma.
 *
 * Blocks are persistent. One thread of the last warp keeps a ring of operand tiles full, running
 * ahead into the next tile. The warpgroups before it multiply, and write. A lone producer warp
 * leaves two consumers 168 registers a thread without setmaxnreg, which the driver's linker drops.
 *
 * Where tiles are too few to fill the GPU, a cluster shares each one. Its blocks take a part of the
 * reduction each, then a part of the sums each, which they add up in the order of their ranks.
 */
#include "ops/gemm/wgmma_kernel.h"

#include "base/util.h"

struct wgmma_kernel {
    ptx_builder *b;
    const struct wgmma_spec *s;
    const struct wgmma_tile *tile;
    const struct signature *args;
    struct consumer me;
    ptx_val first_step, last_step; /* this block's part of the reduction, the last excluded */
    struct products products;
    struct ring_cursor filters;
    ptx_var totals[MAX_SUMS];
};

static void begin_tiles(struct wgmma_kernel *k, struct tile_origin *origin)
{
    ptx_builder *b = k->b;
    if (k->s->splits == 1)
        for_each_tile(b, k->args, &k->s->tiling, origin);
    else
        *origin =
            locate_tile(b, &k->s->tiling, ptx_div31(b, ptx_block_id(b, 0), ptx_int(k->s->splits)));
}

static void end_tiles(struct wgmma_kernel *k)
{
    if (k->s->splits == 1)
        ptx_end_for(k->b);
}

static int pixel_bytes(const struct wgmma_kernel *k)
{
    return tile_pixels(k->tile) * k->tile->row_bytes;
}

/* At the slot's end, it is aligned whatever its swizzle. */
static ptx_ptr filter_in(const struct wgmma_kernel *k, const struct ring_slot *slot)
{
    return ptx_at(k->b, slot->bytes, ptx_int(k->s->ring.slot_bytes - k->s->filter.ring.slot_bytes));
}

static void produce_step(struct wgmma_kernel *k, const struct ring_cursor *cursor,
                         ptx_tma_box first, ptx_val output, ptx_val index)
{
    ptx_builder *b = k->b;
    const struct wgmma_spec *s = k->s;
    struct reduction_step step = locate_step(b, &s->operands.window, s->filter.chunk_inputs, index);
    ptx_tma_box pixels = pixel_box_at(b, &s->operands, first, step);
    struct ring_slot slot;
    ring_acquire(b, cursor, &slot);
    ptx_mbarrier_expect(
        b, slot.full,
        ptx_int(pixel_bytes(k) + (s->filter.ring.kept ? 0 : s->filter.ring.slot_bytes)));
    ptx_tma_load(b, slot.bytes, &pixels, slot.full);
    slot.bytes = filter_in(k, &slot);
    if (!s->filter.ring.kept)
        load_filter_piece(b, k->args, &s->filter, &s->operands.window,
                          (struct filter_piece){output, step}, &slot);
}

static void produce(struct wgmma_kernel *k)
{
    ptx_builder *b = k->b;
    const struct wgmma_spec *s = k->s;
    struct ring_cursor cursor = ring_start(b, &s->ring), filters = ring_start(b, &s->filter.ring);
    struct tile_origin origin = locate_tile(b, &s->tiling, ptx_block_id(b, 0));
    ptx_val step;
    if (s->filter.ring.kept)
        load_filter(b, k->args, &s->filter, &s->operands.window, &filters, &origin);
    begin_tiles(k, &origin);
    ptx_tma_box first = first_pixel_box(b, k->args, &s->operands, &origin);
    ptx_val output = ptx_mad(b, origin.group, ptx_int(s->filter.group_outputs), origin.channel);
    ptx_for(b, &step, k->first_step, k->last_step, ptx_int(1));
    produce_step(k, &cursor, first, output, step);
    ptx_end_for(b);
    end_tiles(k);
}

static void multiply_steps(struct wgmma_kernel *k, ptx_val first, ptx_val last, int slices)
{
    ptx_builder *b = k->b;
    bool on_rows = k->tile->channels_on_rows;
    struct ring_slot pixels, filter;
    ptx_val step;
    ptx_for(b, &step, first, last, ptx_int(1));
    ring_await(b, &k->products.cursor, &pixels);
    filter.bytes = filter_in(k, &pixels);
    if (k->s->filter.ring.kept)
        ring_await(b, &k->filters, &filter);
    products_issue(&k->products, &pixels, on_rows ? filter.bytes : pixels.bytes,
                   on_rows ? pixels.bytes : filter.bytes, slices);
    ptx_end_for(b);
}

/* Tensor cores truncate as they add, so a long sum goes in parts to accumulators that round. */
static void multiply_and_fold(struct wgmma_kernel *k, int steps, int slices)
{
    ptx_builder *b = k->b;
    ptx_val done, part = ptx_int(LONGEST_SUM / 4 / k->s->filter.chunk_inputs);
    ptx_for(b, &done, ptx_int(0), ptx_int(steps), part);
    multiply_steps(k, done, ptx_min(b, ptx_add(b, done, part), ptx_int(steps)), slices);
    products_drain(&k->products);
    for (int i = 0; i < tile_sums(k->tile); i++)
        ptx_set(b, k->totals[i],
                ptx_add(b, ptx_get(b, k->totals[i]), ptx_get(b, k->products.sums[i])));
    ptx_end_for(b);
}

static void multiply_tile(struct wgmma_kernel *k)
{
    const struct wgmma_spec *s = k->s;
    for (int i = 0; s->folds && i < tile_sums(k->tile); i++)
        k->totals[i] = ptx_var_new(k->b, ptx_f32(0));
    for (int last = 0; last < 2; last++) {
        struct chunk_run run = chunk_run_of(k->tile, s->math, s->operands.group_inputs, last);
        int steps = run.chunks * (int)window_taps(&s->operands.window);
        if (steps && s->folds)
            multiply_and_fold(k, steps, run.slices);
        else if (steps)
            multiply_steps(k, ptx_int(0), ptx_int(steps), run.slices);
    }
    if (!s->folds)
        products_drain(&k->products);
}

/* The partial sums lie four at a time, thread beside thread. */
static ptx_ptr partial_sums(const struct wgmma_kernel *k, ptx_val quad)
{
    ptx_builder *b = k->b;
    ptx_ptr first = ptx_as(shared_bytes(b, k->s->writer.offset), PTX_F32);
    ptx_ptr own = ptx_at(b, first, ptx_mul(b, ptx_thread_id(b, 0), ptx_int(4)));
    return ptx_at(b, own, ptx_mul(b, quad, ptx_int((int64_t)4 * WARPGROUP * k->tile->consumers)));
}

static void share_partial_sums(struct wgmma_kernel *k)
{
    ptx_val four[4];
    for (int quad = 0; quad < tile_sums(k->tile) / 4; quad++) {
        for (int i = 0; i < 4; i++)
            four[i] = ptx_get(k->b, k->products.sums[4 * quad + i]);
        ptx_store(k->b, partial_sums(k, ptx_int(quad)), ptx_pack(k->b, four, 4));
    }
    ptx_cluster_barrier(k->b);
}

/* No block may leave while another still reads its sums. */
static void add_partial_sums(struct wgmma_kernel *k, const struct writer_state *writer,
                             const struct tile_origin *origin)
{
    ptx_builder *b = k->b;
    ptx_val quad, four[4];
    ptx_for(b, &quad, ptx_cluster_rank(b), ptx_int(tile_sums(k->tile) / 4), ptx_int(k->s->splits));
    for (int rank = 0; rank < k->s->splits; rank++) {
        ptx_val part = ptx_cluster_load(b, partial_sums(k, quad), 4, ptx_int(rank));
        for (int i = 0; i < 4; i++)
            four[i] = rank ? ptx_add(b, four[i], ptx_lane(b, part, i)) : ptx_lane(b, part, i);
    }
    ptx_val column = ptx_mul(b, split_by(b, &quad, k->tile->columns / 8), ptx_int(8));
    struct corner corner = {ptx_mad(b, quad, ptx_int(BLOCK_ROWS), k->me.first_row), column};
    write_sums_at(writer, origin, corner, four, 4);
    ptx_end_for(b);
    ptx_cluster_barrier(b);
}

static void consume(struct wgmma_kernel *k)
{
    ptx_builder *b = k->b;
    const struct wgmma_spec *s = k->s;
    struct writer_state writer = writer_state_of(b, k->args, &s->writer, k->tile, &k->me);
    struct tile_origin origin;
    start_writing(&writer);
    k->products = (struct products){b, k->tile, &k->me, s->math};
    products_start(&k->products, &s->ring);
    k->filters = ring_start(b, &s->filter.ring);
    begin_tiles(k, &origin);
    prepare_tile(&writer, &origin);
    if (s->splits > 1) {
        multiply_steps(k, k->first_step, k->last_step, k->tile->row_bytes / SLICE_BYTES);
        products_drain(&k->products);
        ptx_section(b, "add up the cluster's sums");
        renew_terms(&writer, &origin);
        share_partial_sums(k);
        add_partial_sums(k, &writer, &origin);
    } else {
        multiply_tile(k);
        ptx_section(b, "write the tile");
        write_tile(&writer, &origin, s->folds ? k->totals : k->products.sums);
    }
    end_tiles(k);
    finish_writing(&writer);
}

static void set_up(struct wgmma_kernel *k)
{
    ptx_builder *b = k->b;
    ptx_if(b, is_producer_thread(b, k->tile));
    ptx_tensor_map_prefetch(b, arg_value(b, k->args, "x"));
    ptx_tensor_map_prefetch(b, arg_value(b, k->args, "w"));
    if (drains_by_tma(&k->s->writer))
        ptx_tensor_map_prefetch(b, arg_value(b, k->args, "y_map"));
    ring_init(b, &k->s->ring, 1, k->tile->consumers);
    ring_init(b, &k->s->filter.ring, 1, k->tile->consumers);
    ptx_mbarrier_init_fence(b);
    ptx_end_if(b);
    ptx_barrier(b);
    await_inputs(b);
}

/* Where block `rank` of a cluster starts in the reduction. */
static ptx_val step_of(const struct wgmma_kernel *k, ptx_val rank)
{
    return ptx_div31(k->b, ptx_mul(k->b, rank, ptx_int(k->s->filter.steps)), ptx_int(k->s->splits));
}

void generate_wgmma(ptx_builder *b, const void *spec, const struct signature *args)
{
    const struct wgmma_spec *s = spec;
    struct wgmma_kernel k = {b, s, &s->tiling.tile, args, find_consumer(b, &s->tiling.tile)};
    ptx_val rank = s->splits > 1 ? ptx_cluster_rank(b) : ptx_u32(0);
    k.first_step = step_of(&k, rank);
    k.last_step = step_of(&k, ptx_add(b, rank, ptx_int(1)));
    ptx_launch_bounds(b, wgmma_threads(k.tile), s->resident);
    set_up(&k);
    if_producer(b, k.tile, &k.me);
    produce(&k);
    else_consumers(b);
    consume(&k);
    ptx_end_if(b);
}
