/* The weight gradient on wgmma.
 *
 * A block owns one tile of the filter and a part of the pixels. One thread of its last warp keeps a
 * ring of steps full, and the warpgroups before it multiply: each has 64 output channels, or,
 * abreast, a row of the filter. The parts take turns through the pixels, and neighbouring blocks
 * have the same part, so the whole GPU reads one stretch of both tensors at a time and L2 serves
 * the repeats. */
#include "ops/wgrad/dense.h"

/* The shorter side of the filter runs fastest, which lets neighbouring SMs share the most. */
static struct dense_origin locate_block(ptx_builder *b, const struct dense_spec *s)
{
    struct dense_origin origin;
    ptx_val index = ptx_block_id(b, 0), rank = split_by(b, &index, s->cluster);
    bool rows_first = s->row_tiles < s->column_tiles;
    ptx_val inner = split_by(b, &index, rows_first ? s->row_tiles : s->column_tiles);
    ptx_val outer = split_by(b, &index, rows_first ? s->column_tiles : s->row_tiles);
    origin.row = ptx_mul(b, rows_first ? inner : outer, ptx_int(tile_rows(&s->tile)));
    origin.box = ptx_mul(b, rows_first ? outer : inner, ptx_int(tile_boxes(s)));
    origin.bundle = split_by(b, &index, s->bundles);
    origin.part = ptx_mad(b, index, ptx_int(s->cluster), rank);
    return origin;
}

static void for_each_step(const struct dense_kernel *k, ptx_val *step)
{
    ptx_for(k->b, step, k->origin.part, arg_value(k->b, k->args, "steps"),
            arg_value(k->b, k->args, "parts"));
}

static void produce(const struct dense_kernel *k)
{
    struct ring_cursor cursor = ring_start(k->b, &k->s->ring);
    struct ring_slot slot;
    ptx_val step;
    for_each_step(k, &step);
    ring_acquire(k->b, &cursor, &slot);
    load_step(k, step, &slot);
    ptx_end_for(k->b);
}

static void consume(const struct dense_kernel *k)
{
    struct products products = {k->b, &k->s->tile, &k->me, k->s->math};
    struct ring_slot slot;
    ptx_val step;
    products_start(&products, &k->s->ring);
    for_each_step(k, &step);
    ring_await(k->b, &products.cursor, &slot);
    multiply_step(k, &products, &slot);
    ptx_end_for(k->b);
    products_drain(&products);
    ptx_section(k->b, "write the tile");
    drain_sums(k, products.sums);
}

static void set_up(const struct dense_kernel *k)
{
    ptx_builder *b = k->b;
    ptx_if(b, is_producer_thread(b, &k->s->tile));
    ptx_tensor_map_prefetch(b, arg_value(b, k->args, "x"));
    ptx_tensor_map_prefetch(b, arg_value(b, k->args, "dy"));
    ring_init(b, &k->s->ring, 1, k->s->tile.consumers);
    ptx_mbarrier_init_fence(b);
    ptx_end_if(b);
    ptx_barrier(b);
    await_inputs(b);
}

void generate_dense(ptx_builder *b, const void *spec, const struct signature *args)
{
    const struct dense_spec *s = spec;
    struct dense_kernel k = {b, s, args, find_consumer(b, &s->tile), locate_block(b, s)};
    ptx_launch_bounds(b, wgmma_threads(&s->tile), s->resident);
    set_up(&k);
    if_producer(b, &s->tile, &k.me);
    produce(&k);
    else_consumers(b);
    consume(&k);
    ptx_end_if(b);
}
