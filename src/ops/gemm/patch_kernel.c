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

struct patch_kernel {
    ptx_builder *b;
    const struct patch_spec *s;
    const struct wgmma_tile *tile;
    const struct signature *args;
    struct consumer me;
    struct products products;
    struct ring_cursor patches;
    ptx_var held_patch;
};

static void produce_filters(struct patch_kernel *k)
{
    ptx_builder *b = k->b;
    const struct patch_spec *s = k->s;
    struct ring_cursor cursor = ring_start(b, &s->filter.ring);
    struct tile_origin origin;
    for_each_tile(b, k->args, &s->tiling, &origin);
    load_filter(b, k->args, &s->filter, &s->window, &cursor, &origin);
    ptx_break_if(b, ptx_bool(s->filter.ring.kept));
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
    ptx_for(b, &source.channel, ptx_int(0), ptx_int(k->s->group_inputs),
            ptx_int(k->s->filter.chunk_inputs));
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
    products_issue(&k->products, &filter, filter.bytes, seen_by_tap(k, patch.bytes, tap), slices);
    ring_release(b, &k->s->patches, ptx_get(b, k->held_patch),
                 ptx_and(b, frees, ptx_eq(b, tap, ptx_int(0))));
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
    struct writer_state writer = writer_state_of(b, k->args, &s->writer, k->tile, &k->me);
    struct tile_origin origin;
    start_writing(&writer);
    k->products = (struct products){b, k->tile, &k->me, s->math};
    products_start(&k->products, &s->filter.ring);
    k->patches = ring_start(b, &s->patches);
    k->held_patch = ptx_var_new(b, ptx_u32(0));
    for_each_tile(b, k->args, &s->tiling, &origin);
    prepare_tile(&writer, &origin);
    multiply_tile(k);
    ptx_section(b, "write the tile");
    write_tile(&writer, &origin, k->products.sums);
    ptx_end_for(b);
    finish_writing(&writer);
}

static void set_up(struct patch_kernel *k)
{
    ptx_builder *b = k->b;
    ptx_if(b, is_first_thread(b));
    ptx_tensor_map_prefetch(b, arg_value(b, k->args, "w"));
    ring_init(b, &k->s->filter.ring, 1, k->tile->consumers);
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
    ptx_if(b, ptx_lt(b, k.me.warp, ptx_int(PATCH_LOADERS / WARP)));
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
