/* Implicit GEMM from a patch of the input in shared memory, for unit strides along H and W.
 *
 * The padded input is numbered in one flat run, with the same pitch as the outputs. The inputs that
 * a tap gives a run of outputs are then a run too, a constant further on; and a wgmma descriptor
 * may start at any row of a swizzled tile. So a patch is loaded once for each chunk of channels,
 * where im2col loads it for every tap, and that leaves time to transpose a channels-first input on
 * its way in. The price is the outputs computed in the gaps, and dropped.
 *
 * With one tap there are no gaps, and the kernel is a GEMM for channels-first inputs.
 *
 * Channels are the rows of the product and positions its columns. Of the last warpgroup, three
 * warps load patches and one thread loads the filter.
 */
#include "ops/gemm/patch_kernel.h"

#include "base/util.h"
#include "ops/gemm/tma_operands.h"

enum { LAG_BARRIER = 15 };

struct patch_kernel {
    ptx_builder *b;
    const struct patch_spec *s;
    const struct wgmma_tile *tile;
    const struct signature *args;
    struct consumer me;
    struct products products;
    struct ring_cursor patches;
    ptx_var held_patch, steps_done;
};

static void for_each_chunk(struct patch_kernel *k, ptx_val *channel)
{
    ptx_for(k->b, channel, ptx_int(0), ptx_int(k->s->group_inputs),
            ptx_int(PATCH_ROW_BYTES / ptx_type_size(k->s->math)));
}

static void produce_filters(struct patch_kernel *k)
{
    ptx_builder *b = k->b;
    const struct patch_spec *s = k->s;
    struct ring_cursor cursor = ring_start(b, &s->filters);
    struct tile_origin origin;
    struct ring_slot slot;
    ptx_val channel, tap;
    for_each_tile(b, k->args, &s->tiling, &origin);
    ptx_val output = ptx_mad(b, origin.group, ptx_int(s->writer.group_outputs), origin.channel);
    for_each_chunk(k, &channel);
    ptx_for(b, &tap, ptx_int(0), ptx_int(window_taps(&s->window)), ptx_int(1));
    {
        ptx_tma_box box = filter_box(b, k->args, output, channel, tap);
        ring_acquire(b, &cursor, &slot);
        ptx_mbarrier_expect(b, slot.full, ptx_int(s->filters.slot_bytes));
        ptx_tma_load(b, slot.bytes, &box, slot.full);
    }
    ptx_end_for(b);
    ptx_end_for(b);
    ptx_end_for(b);
}

static void produce_patches(struct patch_kernel *k)
{
    ptx_builder *b = k->b;
    struct ring_cursor cursor = ring_start(b, &k->s->patches);
    ptx_var turn = ptx_var_new(b, ptx_u32(0));
    struct patch_source source;
    struct ring_slot slot;
    for_each_tile(b, k->args, &k->s->tiling, &source.origin);
    for_each_chunk(k, &source.channel);
    ptx_for(b, &source.slice, ptx_int(0), ptx_int(k->s->window.taps[AXIS_D]), ptx_int(1));
    {
        ptx_val team = ptx_get(b, turn);
        ptx_set(b, turn, ptx_rem(b, ptx_add(b, team, ptx_int(1)), ptx_int(k->s->teams)));
        ptx_if(b, k->s->teams > 1 ? ptx_eq(b, team, k->me.warp) : ptx_bool(true));
        ring_acquire(b, &cursor, &slot);
        load_patch(b, k->s, k->args, &source, slot.bytes);
        ptx_async_fence(b);
        ptx_mbarrier_arrive(b, slot.full);
        ptx_else(b);
        ring_skip(b, &cursor);
        ptx_end_if(b);
    }
    ptx_end_for(b);
    ptx_end_for(b);
    ptx_end_for(b);
}

/* The second consumer starts late and stays behind, so that each multiplies while the other writes.
 */
static void let_second_consumer_start(struct patch_kernel *k)
{
    ptx_builder *b = k->b;
    ptx_val done =
        ptx_min(b, ptx_add(b, ptx_get(b, k->steps_done), ptx_int(1)), ptx_int(k->s->lag + 1));
    ptx_set(b, k->steps_done, done);
    ptx_if(b, ptx_and(b, ptx_eq(b, done, ptx_int(k->s->lag)), ptx_eq(b, k->me.index, ptx_int(0))));
    ptx_named_barrier_arrive(b, ptx_int(LAG_BARRIER), 2 * WARPGROUP);
    ptx_end_if(b);
}

static ptx_ptr seen_by_tap(struct patch_kernel *k, ptx_ptr patch, ptx_val tap)
{
    ptx_builder *b = k->b;
    const struct window *window = &k->s->window;
    ptx_val column = split_by(b, &tap, window->taps[AXIS_W]);
    ptx_val across = ptx_mad(b, column, ptx_int(window->dilation[AXIS_W]),
                             ptx_int(k->s->lead - window->pad[AXIS_W]));
    ptx_val down = ptx_mul(b, tap, ptx_int(window->dilation[AXIS_H]));
    ptx_val position = ptx_mad(b, down, arg_value(b, k->args, "pitch"), across);
    return ptx_at(b, patch, ptx_mul(b, position, ptx_int(PATCH_ROW_BYTES)));
}

/* The patch before is free once this one's first products have been issued. */
static void multiply_patch(struct patch_kernel *k, int slices)
{
    ptx_builder *b = k->b;
    const struct window *window = &k->s->window;
    struct ring_slot patch, filter;
    ptx_val tap;
    ring_await(b, &k->patches, &patch);
    ptx_val frees = ptx_and(b, ptx_get(b, k->products.has_sums), k->me.is_leader);
    ptx_for(b, &tap, ptx_int(0), ptx_int((int64_t)window->taps[AXIS_H] * window->taps[AXIS_W]),
            ptx_int(1));
    ring_await(b, &k->products.cursor, &filter);
    products_issue(&k->products, &filter, seen_by_tap(k, patch.bytes, tap), slices);
    ring_release(b, &k->s->patches, ptx_get(b, k->held_patch),
                 ptx_and(b, frees, ptx_eq(b, tap, ptx_int(0))));
    if (k->s->lag)
        let_second_consumer_start(k);
    ptx_end_for(b);
    ptx_set(b, k->held_patch, patch.index);
}

static void multiply_tile(struct patch_kernel *k)
{
    ptx_builder *b = k->b;
    for (int last = 0; last < 2; last++) {
        struct chunk_run run = chunk_run_of(k->tile, k->s->math, k->s->group_inputs, last);
        ptx_val pass;
        if (!run.chunks)
            continue;
        ptx_for(b, &pass, ptx_int(0), ptx_int((int64_t)run.chunks * k->s->window.taps[AXIS_D]),
                ptx_int(1));
        multiply_patch(k, run.slices);
        ptx_end_for(b);
    }
    products_drain(&k->products);
    ring_release(b, &k->s->patches, ptx_get(b, k->held_patch), k->me.is_leader);
}

static void consume(struct patch_kernel *k)
{
    ptx_builder *b = k->b;
    const struct patch_spec *s = k->s;
    struct writer_state writer = {b,       k->args, &s->writer,
                                  k->tile, &k->me,  ptx_var_new(b, ptx_u32(0))};
    struct tile_origin origin;
    k->products = (struct products){b, k->tile, &k->me, s->math};
    products_start(&k->products, &s->filters);
    k->patches = ring_start(b, &s->patches);
    k->held_patch = ptx_var_new(b, ptx_u32(0));
    k->steps_done = ptx_var_new(b, ptx_u32(0));
    ptx_if(b, ptx_and(b, ptx_bool(s->lag), ptx_eq(b, k->me.index, ptx_int(1))));
    ptx_named_barrier(b, ptx_int(LAG_BARRIER), 2 * WARPGROUP);
    ptx_end_if(b);
    for_each_tile(b, k->args, &s->tiling, &origin);
    multiply_tile(k);
    ptx_section(b, "write the tile");
    write_tile(&writer, &origin, k->products.sums);
    ptx_end_for(b);
    finish_writing(&writer);
}

static void set_up(struct patch_kernel *k)
{
    ptx_builder *b = k->b;
    ptx_if(b, ptx_eq(b, ptx_thread_id(b, 0), ptx_int(0)));
    ptx_tensor_map_prefetch(b, arg_value(b, k->args, "w"));
    ring_init(b, &k->s->filters, 1, k->tile->consumers);
    ring_init(b, &k->s->patches, PATCH_LOADERS / k->s->teams, k->tile->consumers);
    ptx_mbarrier_init_fence(b);
    ptx_end_if(b);
    ptx_barrier(b);
    await_inputs(b);
}

void generate_patch(ptx_builder *b, const void *spec, const struct signature *args)
{
    const struct patch_spec *s = spec;
    struct patch_kernel k = {b, s, &s->tiling.tile, args, find_consumer(b, &s->tiling.tile)};
    ptx_launch_bounds(b, (k.tile->consumers + 1) * WARPGROUP, 1);
    set_up(&k);
    ptx_if(b, ptx_lt(b, k.me.index, ptx_int(k.tile->consumers)));
    ptx_section(b, "consumers");
    consume(&k);
    ptx_else(b);
    ptx_if(b, ptx_lt(b, k.me.warp, ptx_int(PATCH_LOADERS / 32)));
    ptx_section(b, "load patches");
    produce_patches(&k);
    ptx_else(b);
    ptx_section(b, "load the filter");
    ptx_if(b, ptx_elect(b));
    produce_filters(&k);
    ptx_end_if(b);
    ptx_end_if(b);
    ptx_end_if(b);
}
