/* The warp-specialised skeleton: TMA feeds wgmma.
 *
 * Blocks are persistent, and take every gridDim-th tile of the output; tiles that share pixels are
 * neighbours, so that they meet in L2. One thread of the last warp keeps a ring of operand tiles
 * full, running ahead into the next tile. The warpgroups before it multiply, and write.
 *
 * A lone producer warp leaves two consumers 168 registers a thread without setmaxnreg, which the
 * driver's linker would drop.
 */
#include "ops/gemm/wgmma_kernel.h"

#include "base/util.h"

struct wgmma_kernel {
    ptx_builder *b;
    const struct wgmma_spec *s;
    const struct signature *args;
    struct consumer me;
    struct ring_cursor cursor;
    ptx_var sums[MAX_SUMS], totals[MAX_SUMS];
    ptx_var held;     /* the slot that the products in flight still read */
    ptx_var has_sums; /* false until the first products of a tile */
};

static void for_each_tile(struct wgmma_kernel *k, struct tile_origin *origin)
{
    ptx_builder *b = k->b;
    const struct wgmma_spec *s = k->s;
    ptx_val tile;
    ptx_for(b, &tile, ptx_block_id(b, 0), arg_value(b, k->args, "tiles"), ptx_grid_size(b, 0));
    origin->channel =
        ptx_mul(b, split_by(b, &tile, s->channel_tiles), ptx_int(tile_channels(&s->tile)));
    origin->group = split_by(b, &tile, s->groups);
    origin->pixel = ptx_mul(b, tile, ptx_int(tile_pixels(&s->tile)));
}

static int chunk_inputs(const struct wgmma_spec *s)
{
    return s->tile.row_bytes / ptx_type_size(s->math);
}

static void produce(struct wgmma_kernel *k)
{
    ptx_builder *b = k->b;
    const struct wgmma_spec *s = k->s;
    const struct wgmma_tile *tile = &s->tile;
    ptx_val columns_at = ptx_int((int64_t)tile_rows(tile) * tile->row_bytes), channel, tap;
    struct tile_origin origin;
    struct ring_slot slot;
    for_each_tile(k, &origin);
    struct operand_boxes first = first_boxes(b, k->args, &s->operands, &origin);
    ptx_for(b, &channel, ptx_int(0), ptx_int(s->operands.group_inputs), ptx_int(chunk_inputs(s)));
    ptx_for(b, &tap, ptx_int(0), ptx_int(window_taps(&s->operands.window)), ptx_int(1));
    {
        struct operand_boxes boxes = boxes_at(b, &s->operands, first, channel, tap);
        ring_acquire(b, &k->cursor, (tile_rows(tile) + tile->columns) * tile->row_bytes, &slot);
        ptx_ptr rows = slot.bytes, columns = ptx_at(b, rows, columns_at);
        ptx_tma_load(b, tile->channels_on_rows ? columns : rows, &boxes.pixels, slot.full);
        ptx_tma_load(b, tile->channels_on_rows ? rows : columns, &boxes.filter, slot.full);
    }
    ptx_end_for(b);
    ptx_end_for(b);
    ptx_end_for(b);
}

static ptx_val describe_rows(struct wgmma_kernel *k, const struct ring_slot *slot,
                             ptx_val first_row)
{
    int width = k->s->tile.row_bytes;
    ptx_ptr start = ptx_at(k->b, slot->bytes, ptx_mul(k->b, first_row, ptx_int(width)));
    return ptx_wgmma_descriptor(k->b, start, width, 16, 8 * width);
}

/* Starts the products of the next slot, then frees the slot before it, whose products are done. */
static void multiply_slot(struct wgmma_kernel *k, int slices)
{
    ptx_builder *b = k->b;
    const struct wgmma_tile *tile = &k->s->tile;
    ptx_wgmma_shape shape = {k->s->math, tile->columns};
    struct ring_slot slot;
    ring_await(b, &k->cursor, &slot);
    ptx_val rows =
        describe_rows(k, &slot, ptx_mul(b, k->me.index, ptx_int(tile->blocks * BLOCK_ROWS)));
    ptx_val columns = describe_rows(k, &slot, ptx_u32((uint32_t)tile_rows(tile)));
    ptx_val has_sums = ptx_get(b, k->has_sums);
    ptx_wgmma_fence(b);
    for (int along = 0; along < slices * SLICE_BYTES; along += SLICE_BYTES)
        for (int block = 0; block < tile->blocks; block++)
            ptx_wgmma(
                b, shape, &k->sums[block * tile->columns / 2],
                ptx_add(b, rows, ptx_int((block * BLOCK_ROWS * tile->row_bytes + along) / 16)),
                ptx_add(b, columns, ptx_int(along / 16)), along ? ptx_bool(true) : has_sums);
    ptx_wgmma_commit(b);
    ptx_wgmma_wait(b, 1);
    ring_release(b, &k->s->ring, ptx_get(b, k->held), ptx_and(b, has_sums, k->me.is_leader));
    ptx_set(b, k->held, slot.index);
    ptx_set(b, k->has_sums, ptx_bool(true));
}

static void multiply_slots(struct wgmma_kernel *k, ptx_val count, int slices)
{
    ptx_val step;
    ptx_for(k->b, &step, ptx_int(0), count, ptx_int(1));
    multiply_slot(k, slices);
    ptx_end_for(k->b);
}

static void drain(struct wgmma_kernel *k)
{
    ptx_wgmma_wait(k->b, 0);
    ring_release(k->b, &k->s->ring, ptx_get(k->b, k->held), k->me.is_leader);
    ptx_set(k->b, k->has_sums, ptx_bool(false));
}

/* Tensor cores truncate as they add, so a long sum goes in parts to accumulators that round. */
static void multiply_and_fold(struct wgmma_kernel *k, int steps, int slices)
{
    ptx_builder *b = k->b;
    ptx_val done, part = ptx_int(LONGEST_SUM / 4 / chunk_inputs(k->s));
    ptx_for(b, &done, ptx_int(0), ptx_int(steps), part);
    multiply_slots(k, ptx_min(b, ptx_sub(b, ptx_int(steps), done), part), slices);
    drain(k);
    for (int i = 0; i < tile_sums(&k->s->tile); i++)
        ptx_set(b, k->totals[i], ptx_add(b, ptx_get(b, k->totals[i]), ptx_get(b, k->sums[i])));
    ptx_end_for(b);
}

/* Full chunks of input channels come first. The last one skips the slices that it lacks. */
static void multiply_tile(struct wgmma_kernel *k)
{
    const struct wgmma_spec *s = k->s;
    int taps = (int)window_taps(&s->operands.window), inputs = s->operands.group_inputs;
    int rest = inputs % chunk_inputs(s) * ptx_type_size(s->math);
    int steps[2] = {inputs / chunk_inputs(s) * taps, rest ? taps : 0};
    int slices[2] = {s->tile.row_bytes / SLICE_BYTES, (int)ceil_div(rest, SLICE_BYTES)};
    for (int i = 0; s->folds && i < tile_sums(&s->tile); i++)
        k->totals[i] = ptx_var_new(k->b, ptx_f32(0));
    for (int i = 0; i < 2; i++) {
        if (steps[i] && s->folds)
            multiply_and_fold(k, steps[i], slices[i]);
        else if (steps[i])
            multiply_slots(k, ptx_int(steps[i]), slices[i]);
    }
    if (!s->folds)
        drain(k);
}

static void consume(struct wgmma_kernel *k)
{
    ptx_builder *b = k->b;
    const struct wgmma_spec *s = k->s;
    struct writer_state writer = {b,        k->args, &s->writer,
                                  &s->tile, &k->me,  ptx_var_new(b, ptx_u32(0))};
    k->held = ptx_var_new(b, ptx_u32(0));
    k->has_sums = ptx_var_new(b, ptx_bool(false));
    for (int i = 0; i < tile_sums(&s->tile); i++)
        k->sums[i] = ptx_var_new(b, ptx_f32(0));
    struct tile_origin origin;
    for_each_tile(k, &origin);
    ptx_section(b, "multiply");
    multiply_tile(k);
    ptx_section(b, "write the tile");
    write_tile(&writer, &origin, s->folds ? k->totals : k->sums);
    ptx_end_for(b);
    finish_writing(&writer);
}

static void set_up(struct wgmma_kernel *k, ptx_val is_producer)
{
    static const char *const maps[] = {"x", "w", "y"};
    ptx_builder *b = k->b;
    ptx_if(b, is_producer);
    for (int i = 0; i < COUNT_OF(maps); i++)
        ptx_tensor_map_prefetch(b, arg_value(b, k->args, maps[i]));
    ring_init(b, &k->s->ring, k->s->tile.consumers);
    ptx_mbarrier_init_fence(b);
    ptx_end_if(b);
    ptx_barrier(b);
    await_inputs(b);
}

void generate_wgmma(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct wgmma_kernel k = {b, spec, args};
    const struct wgmma_tile *tile = &k.s->tile;
    ptx_launch_bounds(b, wgmma_threads(tile), k.s->resident);
    ptx_val thread = ptx_thread_id(b, 0), warp = ptx_warp_index(b);
    k.me = (struct consumer){
        .index = ptx_shr(b, warp, ptx_int(2)),
        .warp = ptx_and(b, warp, ptx_int(3)),
        .lane = ptx_and(b, thread, ptx_int(31)),
        .is_leader = ptx_eq(b, ptx_and(b, thread, ptx_int(WARPGROUP - 1)), ptx_int(0)),
    };
    set_up(&k, ptx_eq(b, thread, ptx_int((int64_t)tile->consumers * WARPGROUP)));
    k.cursor = ring_start(b, &k.s->ring);
    ptx_if(b, ptx_eq(b, k.me.index, ptx_int(tile->consumers)));
    ptx_section(b, "producer");
    ptx_if(b, ptx_elect(b));
    produce(&k);
    ptx_end_if(b);
    ptx_else(b);
    ptx_section(b, "consumers");
    consume(&k);
    ptx_end_if(b);
}
