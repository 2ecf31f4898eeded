/* f32 on wgmma, in split precision. Blocks are persistent, and their warps have three roles.
 *
 * One thread keeps a ring of operands full by TMA. Three warps follow it, and write the low parts
 * of each filter tile to a second ring; the tile itself serves as the high parts. Consumer
 * warpgroups own 64 pixels each, which they read into registers and split there, so pixels may lie
 * either way in memory. A consumer waits for each burst of its products. The others keep the tensor
 * cores busy while it folds its sums and reads the next pixels.
 */
#include "ops/gemm/split_kernel.h"

#include "base/util.h"

enum {
    CONSUMER_WARPS = WARPGROUP / WARP,
    WARP_ROWS = BLOCK_ROWS / CONSUMER_WARPS,
    SPLITTERS = WARPGROUP - WARP,
    SLICES = SPLIT_ROW_BYTES / SLICE_BYTES,
    SLICE_TERMS = SPLIT_FOLD_TERMS / SLICES,
    UNIT_BYTES = 16, /* of a swizzle, a descriptor, or a vector */
    SWIZZLE_ROWS = 8,
    WORDS = 4, /* in a unit, and in a thread's share of a slice */
};

struct split_kernel {
    ptx_builder *b;
    const struct split_spec *s;
    const struct wgmma_tile *tile;
    const struct signature *args;
    struct consumer me;
    struct ring_cursor operands, lows;
    ptx_var sums[MAX_SUMS], totals[MAX_SUMS];
};

static ptx_ptr pixels_of(const struct split_kernel *k, const struct ring_slot *slot)
{
    return ptx_at(k->b, slot->bytes, ptx_int(split_filter_bytes(k->s)));
}

/* ---- The producer ---- */

static ptx_tma_box pixel_box(const struct split_kernel *k, const struct tile_origin *origin,
                             struct reduction_step step)
{
    const struct tma_operands *operands = &k->s->operands;
    if (!k->s->planar)
        return pixel_box_at(k->b, operands, first_pixel_box(k->b, k->args, operands, origin), step);
    struct flat_pixel pixel = locate_pixel(k->b, k->args, origin->pixel);
    return (ptx_tma_box){arg_value(k->b, k->args, "x"), 4,
                         .at = {pixel.at[AXIS_W], step.channel, origin->group, pixel.at[AXIS_N]}};
}

static void produce(struct split_kernel *k)
{
    ptx_builder *b = k->b;
    const struct split_spec *s = k->s;
    struct tile_origin origin;
    struct ring_slot slot;
    ptx_val index;
    for_each_tile(b, k->args, &s->tiling, &origin);
    ptx_val output = ptx_mad(b, origin.group, ptx_int(s->writer.group_outputs), origin.channel);
    ptx_for(b, &index, ptx_int(0), ptx_int(s->steps), ptx_int(1));
    struct reduction_step step = locate_step(b, &s->operands.window, SPLIT_FOLD_TERMS, index);
    ptx_tma_box filter = filter_box(b, k->args, output, step);
    ptx_tma_box pixels = pixel_box(k, &origin, step);
    ring_acquire(b, &k->operands, &slot);
    ptx_mbarrier_expect(b, slot.full, ptx_int(split_operand_bytes(s)));
    ptx_tma_load(b, slot.bytes, &filter, slot.full);
    ptx_tma_load(b, pixels_of(k, &slot), &pixels, slot.full);
    ptx_end_for(b);
    ptx_end_for(b);
}

/* ---- The splitters ---- */

static ptx_val low_parts(ptx_builder *b, ptx_val vector)
{
    ptx_val parts[WORDS];
    for (int i = 0; i < WORDS; i++)
        parts[i] = split_remainder(b, ptx_lane(b, vector, i));
    return ptx_pack(b, parts, WORDS);
}

/* Each element keeps its place, so the swizzle does not matter. */
static void split_filter(const struct split_kernel *k, ptx_ptr from, ptx_ptr to)
{
    enum { MOST_TURNS = MAX_SUMS * SPLIT_ROW_BYTES / UNIT_BYTES / SPLITTERS };
    ptx_builder *b = k->b;
    int words = split_filter_bytes(k->s) / WORDS, turns = (int)ceil_div(words, SPLITTERS * WORDS);
    ptx_val thread = ptx_sub(b, ptx_thread_id(b, 0), ptx_int(split_threads(k->tile) - SPLITTERS));
    ptx_val own = ptx_mul(b, thread, ptx_int(WORDS)), inside[MOST_TURNS], vectors[MOST_TURNS];
    from = ptx_at(b, ptx_as(from, PTX_F32), own);
    to = ptx_at(b, ptx_as(to, PTX_F32), own);
    for (int turn = 0, done = 0; turn < turns; turn++, done += SPLITTERS * WORDS) {
        bool whole = words - done >= SPLITTERS * WORDS;
        inside[turn] = whole ? ptx_bool(true) : ptx_lt(b, own, ptx_int(words - done));
        vectors[turn] = ptx_load_or(b, inside[turn], ptx_at(b, from, ptx_int(done)),
                                    ptx_zero(ptx_vec(PTX_F32, WORDS)));
    }
    for (int turn = 0, done = 0; turn < turns; turn++, done += SPLITTERS * WORDS)
        ptx_store_if(b, inside[turn], ptx_at(b, to, ptx_int(done)), low_parts(b, vectors[turn]));
}

static void split_filters(struct split_kernel *k)
{
    ptx_builder *b = k->b;
    struct tile_origin origin;
    struct ring_slot operands, low;
    ptx_val step;
    for_each_tile(b, k->args, &k->s->tiling, &origin);
    ptx_for(b, &step, ptx_int(0), ptx_int(k->s->steps), ptx_int(1));
    ring_await(b, &k->operands, &operands);
    ring_acquire(b, &k->lows, &low);
    split_filter(k, operands.bytes, low.bytes);
    ptx_async_fence(b);
    ptx_mbarrier_arrive(b, low.full);
    ptx_end_for(b);
    ptx_end_for(b);
}

/* ---- The consumers ---- */

static ptx_val warp_first_pixel(const struct split_kernel *k)
{
    return ptx_mad(k->b, k->me.warp, ptx_int(WARP_ROWS), k->me.first_row);
}

/* In planes, a thread's two rows are neighbouring pixels, which it loads and stores as a pair. */
static ptx_val own_pair(const struct split_kernel *k)
{
    ptx_val quad = ptx_div31(k->b, k->me.lane, ptx_int(WORDS));
    return ptx_mad(k->b, quad, ptx_int(2), warp_first_pixel(k));
}

static ptx_val read_planes(const struct split_kernel *k, ptx_ptr pixels, int slice)
{
    ptx_builder *b = k->b;
    int64_t pitch = split_box_pixels(k->s);
    ptx_val term = ptx_and(b, k->me.lane, ptx_int(WORDS - 1)), pairs[2];
    ptx_ptr own = ptx_at(b, ptx_as(pixels, PTX_U32), ptx_mad(b, term, ptx_int(pitch), own_pair(k)));
    for (int half = 0; half < 2; half++)
        pairs[half] = ptx_load_vec(
            b, ptx_at(b, own, ptx_int((slice * SLICE_TERMS + half * WORDS) * pitch)), 2);
    return ptx_pack(b, pairs, 2);
}

/* The two halves of a warp point at the two units of a slice, in 16 pixels each. */
static ptx_val read_channels(const struct split_kernel *k, ptx_ptr pixels, int slice)
{
    ptx_builder *b = k->b;
    ptx_val half = k->me.lane, row = split_by(b, &half, WARP_ROWS);
    ptx_val unit = ptx_xor(b, half, ptx_and(b, row, ptx_int(SWIZZLE_ROWS - 1)));
    ptx_val first = ptx_mad(b, ptx_add(b, warp_first_pixel(k), row), ptx_int(SPLIT_ROW_BYTES),
                            ptx_mul(b, unit, ptx_int(UNIT_BYTES)));
    ptx_val byte = ptx_xor(b, first, ptx_int((int64_t)slice * SLICE_BYTES));
    return ptx_ldmatrix(b, ptx_at(b, pixels, byte), WORDS, false);
}

static void multiply_slice(struct split_kernel *k, ptx_val pixels, ptx_ptr filter, int slice,
                           bool accumulate)
{
    ptx_builder *b = k->b;
    ptx_val first = ptx_wgmma_descriptor(b, filter, SPLIT_ROW_BYTES, UNIT_BYTES, SWIZZLE_PERIOD);
    ptx_wgmma(b, (ptx_wgmma_shape){PTX_TF32, k->tile->columns}, k->sums, pixels,
              ptx_add(b, first, ptx_int(slice * SLICE_BYTES / UNIT_BYTES)), ptx_bool(accumulate));
}

/* The small products come first, while the sums are small and truncate less. */
static void multiply_burst(struct split_kernel *k, const struct ring_slot *operands,
                           const struct ring_slot *low, int first)
{
    ptx_builder *b = k->b;
    int last = first + k->s->burst;
    ptx_val highs[SLICES], lows[SLICES], words[WORDS];
    for (int slice = first; slice < last; slice++) {
        ptx_val raw =
            (k->s->planar ? read_planes : read_channels)(k, pixels_of(k, operands), slice);
        for (int i = 0; i < WORDS; i++)
            words[i] = ptx_lane(b, raw, i);
        highs[slice] = split_words(b, words, WORDS, HIGH_PART);
        lows[slice] = split_words(b, words, WORDS, LOW_PART);
    }
    ptx_wgmma_fence(b);
    for (int slice = first; slice < last; slice++) {
        multiply_slice(k, lows[slice], operands->bytes, slice, slice > 0);
        multiply_slice(k, highs[slice], low->bytes, slice, true);
    }
    for (int slice = first; slice < last; slice++)
        multiply_slice(k, highs[slice], operands->bytes, slice, true);
    ptx_wgmma_commit(b);
    ptx_wgmma_wait(b, 0);
}

static void multiply_step(struct split_kernel *k)
{
    ptx_builder *b = k->b;
    struct ring_slot operands, low;
    ring_await(b, &k->operands, &operands);
    ring_await(b, &k->lows, &low);
    for (int first = 0; first < SLICES; first += k->s->burst)
        multiply_burst(k, &operands, &low, first);
    ptx_val leads_warp = ptx_eq(b, k->me.lane, ptx_int(0));
    ring_release(b, &k->s->low_ring, low.index, leads_warp);
    ring_release(b, &k->s->operand_ring, operands.index, leads_warp);
    for (int i = 0; i < tile_sums(k->tile); i++)
        ptx_set(b, k->totals[i], ptx_add(b, ptx_get(b, k->totals[i]), ptx_get(b, k->sums[i])));
}

/* Of each four totals, the first two are one pixel's and the last two the other's. */
static void write_planes(const struct split_kernel *k, const struct writer_state *writer,
                         const struct tile_origin *origin)
{
    enum { PAIRS_AT_ONCE = 8 };
    ptx_builder *b = k->b;
    renew_terms(writer, origin);
    ptx_val pixel = own_pair(k), first = ptx_add(b, origin->channel, k->me.column);
    struct target start = find_target(writer, origin, ptx_add(b, origin->pixel, pixel), first);
    struct neighbours pairs[PAIRS_AT_ONCE];
    struct target targets[PAIRS_AT_ONCE];
    for (int i = 0, count = 0; i < tile_sums(k->tile) / 2; i++) {
        ptx_val more = ptx_int(i / 2 * 8 + i % 2);
        const ptx_var *totals = &k->totals[i / 2 * 4 + i % 2];
        pairs[count] = (struct neighbours){pixel,
                                           ptx_add(b, k->me.column, more),
                                           AXIS_W,
                                           2,
                                           {ptx_get(b, totals[0]), ptx_get(b, totals[2])}};
        targets[count++] = (struct target){
            .at = tensor_step(b, &start.y, start.at, AXIS_C, more),
            .exists = ptx_and(b, start.exists, has_channel(writer, ptx_add(b, first, more)))};
        if (count == PAIRS_AT_ONCE || i + 1 == tile_sums(k->tile) / 2) {
            store_neighbours(writer, origin, pairs, targets, count);
            count = 0;
        }
    }
}

static void consume(struct split_kernel *k)
{
    ptx_builder *b = k->b;
    struct writer_state writer = writer_state_of(b, k->args, &k->s->writer, k->tile, &k->me);
    struct tile_origin origin;
    ptx_val step;
    start_writing(&writer);
    for_each_tile(b, k->args, &k->s->tiling, &origin);
    prepare_tile(&writer, &origin);
    for (int i = 0; i < tile_sums(k->tile); i++) {
        k->sums[i] = ptx_var_new(b, ptx_f32(0));
        k->totals[i] = ptx_var_new(b, ptx_f32(0));
    }
    ptx_for(b, &step, ptx_int(0), ptx_int(k->s->steps), ptx_int(1));
    multiply_step(k);
    ptx_end_for(b);
    ptx_section(b, "write the tile");
    if (k->s->planar)
        write_planes(k, &writer, &origin);
    else
        write_tile(&writer, &origin, k->totals);
    ptx_end_for(b);
    finish_writing(&writer);
}

/* ---- The block ---- */

static void set_up(struct split_kernel *k)
{
    ptx_builder *b = k->b;
    int warps = k->tile->consumers * CONSUMER_WARPS;
    ptx_if(b, is_first_thread(b));
    ptx_tensor_map_prefetch(b, arg_value(b, k->args, "x"));
    ptx_tensor_map_prefetch(b, arg_value(b, k->args, "w"));
    ring_init(b, &k->s->operand_ring, 1, warps);
    ring_init(b, &k->s->low_ring, SPLITTERS, warps);
    ptx_mbarrier_init_fence(b);
    ptx_end_if(b);
    ptx_barrier(b);
    k->operands = ring_start(b, &k->s->operand_ring);
    k->lows = ring_start(b, &k->s->low_ring);
    await_inputs(b);
}

static void feed(struct split_kernel *k)
{
    ptx_builder *b = k->b;
    ptx_if(b, ptx_eq(b, k->me.warp, ptx_int(0)));
    ptx_section(b, "producer");
    ptx_if(b, ptx_elect(b));
    produce(k);
    ptx_end_if(b);
    ptx_else(b);
    ptx_section(b, "splitters");
    split_filters(k);
    ptx_end_if(b);
}

void generate_split(ptx_builder *b, const void *spec, const struct signature *args)
{
    const struct split_spec *s = spec;
    struct split_kernel k = {b, s, &s->tiling.tile, args, find_consumer(b, &s->tiling.tile)};
    ptx_launch_bounds(b, split_threads(k.tile), 1);
    set_up(&k);
    ptx_if(b, ptx_eq(b, k.me.index, ptx_int(k.tile->consumers)));
    feed(&k);
    ptx_else(b);
    ptx_section(b, "consumers");
    consume(&k);
    ptx_end_if(b);
}
