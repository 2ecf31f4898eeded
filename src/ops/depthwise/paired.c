/* 16-bit depthwise convolution on tensor cores, with channels last and no transposing.
 *
 * A register of a channels-last pixel holds a pair of channels, and so does a register of a matrix
 * fragment. So the terms of a product are a few neighbouring pixels of one pair, and its columns
 * are four neighbouring outputs of that pair; between them stands a filter row as a band, with
 * zeros where the two channels cross. The product's rows are 16 patches, which may lie anywhere.
 *
 * A warp owns 8 channels and keeps their bands in registers. Lane 4g + t loads, and stores, those
 * 16 bytes of column t of patches g and g + 8, which serve four products. A persistent block owns a
 * slab of channels, and the TMA unit moves its tiles through two buffers each way.
 *
 * The zeros are multiplied too, so a NaN or infinity spreads to the pair's other channel and a few
 * columns beyond its window. That is why `strict` rules this engine out.
 */
#include "ops/depthwise/paired.h"

#include "base/util.h"

#include <ptxgen/tensor_core.h>

enum {
    PAIRS = PAIRED_CHANNELS / 2,
    HALVES = 2,        /* a thread's patches */
    CHUNK_BYTES = 16,  /* that swizzling moves */
    SWIZZLE_SHIFT = 3, /* it takes the number of a 128-byte line to the number of a chunk */
    SWIZZLE_PIXELS = 8 /* after which it repeats */
};

/* One of a thread's two patches. */
struct own_patch {
    ptx_val cell[AXES]; /* its first output in the tile */
    ptx_val exists;
};

struct paired_kernel {
    ptx_builder *b;
    const struct paired_spec *s;
    const struct signature *args;
    ptx_val quad, column; /* lane / 4 and lane % 4 */
    ptx_val chunk;        /* which 16 bytes of a pixel the warp has */
    ptx_val slab_start;
    ptx_val bands[PAIRED_MAX_BLOCKS][PAIRS];
    struct channel_terms terms[PAIRED_CHANNELS];
    ptx_val origin[AXES], buffer; /* of the current tile */
    struct own_patch patches[HALVES];
    ptx_var sums[PAIRED_MAX_ROWS][PAIRS][4];
};

static ptx_val first_channel(const struct paired_kernel *k)
{
    return ptx_mad(k->b, k->chunk, ptx_int(PAIRED_CHANNELS), k->slab_start);
}

/* ---- The filter ---- */

/* A thread has the terms of pixel `column` in a block, for output quad / 2 of channel quad % 2. */
static ptx_val load_band_word(const struct paired_kernel *k, int row, int block, int pair)
{
    ptx_builder *b = k->b;
    const struct window *window = &k->s->window;
    struct tensor w = arg_tensor(b, k->args, "w");
    ptx_val output = k->quad, odd = split_by(b, &output, 2);
    ptx_val reach = ptx_sub(b, ptx_add(b, k->column, ptx_int((int64_t)block * PAIRED_COLUMNS)),
                            ptx_mul(b, output, ptx_int(window->stride[AXIS_W])));
    ptx_val tap = ptx_div(b, reach, ptx_int(window->dilation[AXIS_W]));
    ptx_val channel = ptx_add(b, first_channel(k), odd);
    ptx_val exists =
        ptx_and(b, ptx_eq(b, ptx_mul(b, tap, ptx_int(window->dilation[AXIS_W])), reach),
                tensor_holds(b, &w, AXIS_W, tap));
    exists = ptx_and(b, exists, tensor_holds(b, &w, AXIS_N, channel));
    ptx_ptr weight = tensor_step(b, &w, tensor_step(b, &w, w.base, AXIS_N, channel), AXIS_W, tap);
    weight = tensor_step(b, &w, weight, AXIS_N, ptx_int((int64_t)2 * pair));
    weight = tensor_step(b, &w, weight, AXIS_H, ptx_int(row));
    ptx_val bits = ptx_load_or(b, exists, ptx_as(weight, PTX_U16), ptx_zero(PTX_U16));
    return ptx_shl(b, ptx_convert(b, bits, PTX_U32), ptx_mul(b, odd, ptx_int(16)));
}

static struct term_table term_table(const struct paired_kernel *k)
{
    const struct paired_spec *s = k->s;
    return (struct term_table){s->barrier_offset + PAIRED_BARRIER_BYTES, s->out.extent[AXIS_C],
                               paired_threads(&s->config), k->slab_start};
}

static void load_channel_constants(struct paired_kernel *k)
{
    ptx_builder *b = k->b;
    const struct paired_spec *s = k->s;
    struct channel_terms terms =
        fetch_terms(b, k->args, &s->epilogue, term_table(k), ptx_bool(true));
    for (int i = 0; i < s->window.taps[AXIS_H] * s->blocks; i++)
        for (int pair = 0; pair < PAIRS; pair++)
            k->bands[i][pair] = load_band_word(k, i / s->blocks, i % s->blocks, pair);
    if (channel_term_count(&s->epilogue)) {
        fill_term_table(b, k->args, &s->epilogue, term_table(k), terms);
        ptx_barrier(b);
    }
}

/* ---- Tiles ---- */

enum barrier { INPUT_LANDED, TWIN_LANDED };

static ptx_ptr barrier_of(const struct paired_kernel *k, enum barrier which, ptx_val buffer)
{
    ptx_ptr first = ptx_as(shared_bytes(k->b, k->s->barrier_offset), PTX_U64);
    return ptx_at(k->b, ptx_at(k->b, first, ptx_int((int64_t)which * PAIRED_BUFFERS)), buffer);
}

static ptx_ptr buffer_of(const struct paired_kernel *k, const struct pixel_box *box, ptx_val buffer)
{
    return ptx_at(k->b, shared_bytes(k->b, box->offset),
                  ptx_mul(k->b, buffer, ptx_int(box->bytes)));
}

static void locate_tile(const struct paired_kernel *k, ptx_val tile, ptx_val origin[AXES])
{
    ptx_builder *b = k->b;
    const int32_t *extent = k->s->out.extent;
    origin[AXIS_W] =
        ptx_mul(b, split_by_arg(b, &tile, k->args, "tiles_w"), ptx_int(extent[AXIS_W]));
    origin[AXIS_H] =
        ptx_mul(b, split_by_arg(b, &tile, k->args, "tiles_h"), ptx_int(extent[AXIS_H]));
    origin[AXIS_N] = ptx_mul(b, tile, ptx_int(extent[AXIS_N]));
    origin[AXIS_D] = ptx_u32(0);
    origin[AXIS_C] = k->slab_start;
}

static ptx_tma_box box_from(const struct paired_kernel *k, const char *map, const ptx_val at[AXES])
{
    return (ptx_tma_box){arg_value(k->b, k->args, map), 4,
                         .at = {at[AXIS_C], at[AXIS_W], at[AXIS_H], at[AXIS_N]}};
}

/* Fetches a tile's input, or its twin into the buffer that its output will replace it in. */
static void fetch(const struct paired_kernel *k, enum barrier what, ptx_val tile, ptx_val buffer)
{
    ptx_builder *b = k->b;
    const struct window *window = what == INPUT_LANDED ? &k->s->window : &one_tap_window;
    const struct pixel_box *box = what == INPUT_LANDED ? &k->s->in : &k->s->out;
    if (what == TWIN_LANDED && !has_twin(&k->s->epilogue))
        return;
    ptx_val at[AXES];
    ptx_if(b, ptx_lt(b, tile, arg_value(b, k->args, "tiles")));
    locate_tile(k, tile, at);
    for (int axis = AXIS_H; axis < AXES; axis++)
        at[axis] = ptx_mad(b, at[axis], ptx_int(window->stride[axis]), ptx_int(-window->pad[axis]));
    ptx_tma_box from = box_from(k, what == INPUT_LANDED ? "x" : "twin_map", at);
    ptx_ptr barrier = barrier_of(k, what, buffer);
    ptx_mbarrier_expect(b, barrier,
                        ptx_u32((uint32_t)(pixel_box_pixels(box) * pixel_box_row_bytes(box))));
    ptx_tma_load(b, buffer_of(k, box, buffer), &from, barrier);
    ptx_end_if(b);
}

/* ---- The products ---- */

/* Rows of the product that have no patch repeat the last one. */
static struct own_patch locate_patch(const struct paired_kernel *k, ptx_val index)
{
    ptx_builder *b = k->b;
    const struct paired_config *c = &k->s->config;
    int count = paired_patches(c);
    struct own_patch patch = {.exists = ptx_bool(true)};
    if (count < PAIRED_PATCHES) {
        patch.exists = ptx_lt(b, index, ptx_int(count));
        index = ptx_min(b, index, ptx_int(count - 1));
    }
    patch.cell[AXIS_W] =
        ptx_mul(b, split_by(b, &index, c->patches[AXIS_W]), ptx_int(PAIRED_COLUMNS));
    patch.cell[AXIS_H] = ptx_mul(b, split_by(b, &index, c->patches[AXIS_H]), ptx_int(c->rows));
    patch.cell[AXIS_N] = index;
    return patch;
}

/* The thread's 16 bytes, `further` pixels past its own one in the first row of a patch. */
static ptx_ptr chunk_at(const struct paired_kernel *k, const struct pixel_box *box, int half,
                        int further)
{
    ptx_builder *b = k->b;
    const int32_t *stride = box == &k->s->in ? k->s->window.stride : one_tap_window.stride;
    const ptx_val *cell = k->patches[half].cell;
    int row_bytes = pixel_box_row_bytes(box), phase = further % SWIZZLE_PIXELS;
    ptx_val pixel = ptx_add(b, k->column, ptx_int(phase));
    pixel = ptx_mad(b, cell[AXIS_W], ptx_int(stride[AXIS_W]), pixel);
    pixel = ptx_mad(b, cell[AXIS_H], ptx_int((int64_t)stride[AXIS_H] * box->extent[AXIS_W]), pixel);
    pixel = ptx_mad(b, cell[AXIS_N], ptx_int((int64_t)box->extent[AXIS_H] * box->extent[AXIS_W]),
                    pixel);
    ptx_val byte =
        ptx_mad(b, pixel, ptx_int(row_bytes), ptx_mul(b, k->chunk, ptx_int(CHUNK_BYTES)));
    ptx_val moved =
        ptx_and(b, ptx_shr(b, byte, ptx_int(SWIZZLE_SHIFT)), ptx_int(row_bytes - CHUNK_BYTES));
    ptx_ptr chunk = ptx_at(b, buffer_of(k, box, k->buffer), ptx_xor(b, byte, moved));
    return ptx_at(b, chunk, ptx_int((int64_t)(further - phase) * row_bytes));
}

/* A fragment's words come from four loads, and must be moved side by side. Left to itself, the
 * assembler moves them again for each product; adding a zero that it cannot see makes it once. */
static ptx_val input_word(const struct paired_kernel *k, int row, int block, int half, int pair)
{
    const struct pixel_box *in = &k->s->in;
    ptx_ptr chunk = chunk_at(k, in, half, row * in->extent[AXIS_W] + block * PAIRED_COLUMNS);
    ptx_val word = ptx_lane(k->b, ptx_load_vec(k->b, ptx_as(chunk, PTX_U32), PAIRS), pair);
    return ptx_add(k->b, word, ptx_block_id(k->b, 1));
}

/* Adds one or two blocks of an input row to every output row that sees it. */
static void multiply_blocks(struct paired_kernel *k, int row, int first, int count)
{
    ptx_builder *b = k->b;
    const struct paired_spec *s = k->s;
    ptx_val inputs[PAIRS][2 * HALVES], band[2];
    for (int i = 0; i < PAIRS * count * HALVES; i++)
        inputs[i % PAIRS][i / PAIRS] =
            input_word(k, row, first + i / PAIRS / HALVES, i / PAIRS % HALVES, i % PAIRS);
    for (int output = 0; output < s->config.rows; output++) {
        int tap = tap_lying_at(row - output * s->window.stride[AXIS_H], s->window.dilation[AXIS_H],
                               s->window.taps[AXIS_H]);
        for (int pair = 0; tap >= 0 && pair < PAIRS; pair++) {
            for (int i = 0; i < count; i++)
                band[i] = k->bands[tap * s->blocks + first + i][pair];
            ptx_mma(b, s->math, k->sums[output][pair], ptx_pack(b, inputs[pair], count * HALVES),
                    ptx_pack(b, band, count));
        }
    }
}

static void write_row(const struct paired_kernel *k, int row, int half)
{
    ptx_builder *b = k->b;
    const struct paired_spec *s = k->s;
    const struct own_patch *patch = &k->patches[half];
    ptx_ptr chunk = ptx_as(chunk_at(k, &s->out, half, row * s->out.extent[AXIS_W]), s->math);
    struct outputs outputs = outputs_at(k->origin, AXIS_C, PAIRED_CHANNELS, k->terms);
    outputs.at[AXIS_C] = first_channel(k);
    outputs.at[AXIS_N] = ptx_add(b, outputs.at[AXIS_N], patch->cell[AXIS_N]);
    outputs.at[AXIS_H] =
        ptx_add(b, outputs.at[AXIS_H], ptx_add(b, patch->cell[AXIS_H], ptx_int(row)));
    outputs.at[AXIS_W] = ptx_add(b, outputs.at[AXIS_W], ptx_add(b, patch->cell[AXIS_W], k->column));
    for (int c = 0; c < PAIRED_CHANNELS; c++)
        outputs.sums[c] = ptx_get(b, k->sums[row][c / 2][2 * half + c % 2]);
    if (has_twin(&s->epilogue))
        outputs.twin =
            ptx_load_or(b, patch->exists, chunk, ptx_zero(ptx_vec(s->math, PAIRED_CHANNELS)));
    ptx_store_if(b, patch->exists, chunk, epilogue_finish(b, k->args, &s->epilogue, &outputs));
}

/* Outputs are written only at the end, since the assembler moves no load ahead of a store. */
static void compute_tile(struct paired_kernel *k)
{
    ptx_builder *b = k->b;
    const struct paired_spec *s = k->s;
    for (int i = 0; i < s->config.rows * PAIRS * 4; i++)
        k->sums[i / 4 / PAIRS][i / 4 % PAIRS][i % 4] = ptx_var_new(b, ptx_f32(0));
    for (int row = 0; row < window_span(&s->window, AXIS_H, s->config.rows); row++)
        for (int block = 0; block < s->blocks; block += 2)
            multiply_blocks(k, row, block, (int)min64(s->blocks - block, 2));
    read_term_table(b, &s->epilogue, term_table(k), ptx_mul(b, k->chunk, ptx_int(PAIRED_CHANNELS)),
                    PAIRED_CHANNELS, k->terms);
    for (int i = 0; i < s->config.rows * HALVES; i++)
        write_row(k, i / HALVES, i % HALVES);
}

/* ---- The walk ---- */

static void await_tile(const struct paired_kernel *k, ptx_val parity)
{
    ptx_mbarrier_wait(k->b, barrier_of(k, INPUT_LANDED, k->buffer), parity);
    if (has_twin(&k->s->epilogue))
        ptx_mbarrier_wait(k->b, barrier_of(k, TWIN_LANDED, k->buffer), parity);
}

/* Past the barrier, this tile's input buffer is free, and so is the last tile's output buffer. */
static void hand_over(const struct paired_kernel *k, ptx_val tile)
{
    ptx_builder *b = k->b;
    ptx_val walkers = arg_value(b, k->args, "walkers");
    ptx_tma_box to = box_from(k, "y", k->origin);
    ptx_async_fence(b);
    ptx_bulk_wait_read(b, 0);
    ptx_barrier(b);
    ptx_if(b, is_first_thread(b));
    fetch(k, TWIN_LANDED, ptx_add(b, tile, walkers), ptx_xor(b, k->buffer, ptx_int(1)));
    fetch(k, INPUT_LANDED, ptx_mad(b, walkers, ptx_int(PAIRED_BUFFERS), tile), k->buffer);
    ptx_tma_store(b, &to, buffer_of(k, &k->s->out, k->buffer));
    ptx_bulk_commit(b);
    ptx_end_if(b);
}

static void start_walk(const struct paired_kernel *k, ptx_val tile)
{
    ptx_builder *b = k->b;
    ptx_if(b, is_first_thread(b));
    ptx_tensor_map_prefetch(b, arg_value(b, k->args, "x"));
    ptx_tensor_map_prefetch(b, arg_value(b, k->args, "y"));
    for (int i = 0; i < 2 * PAIRED_BUFFERS; i++)
        ptx_mbarrier_init(b, barrier_of(k, INPUT_LANDED, ptx_int(i)), 1);
    ptx_mbarrier_init_fence(b);
    ptx_end_if(b);
    ptx_barrier(b);
    await_inputs(b);
    ptx_if(b, is_first_thread(b));
    fetch(k, INPUT_LANDED, tile, ptx_u32(0));
    fetch(k, TWIN_LANDED, tile, ptx_u32(0));
    fetch(k, INPUT_LANDED, ptx_add(b, tile, arg_value(b, k->args, "walkers")), ptx_u32(1));
    ptx_end_if(b);
}

void generate_paired(ptx_builder *b, const void *spec, const struct signature *args)
{
    const struct paired_spec *s = spec;
    struct paired_kernel k = {b, s, args, .quad = ptx_lane_id(b), .chunk = ptx_warp_index(b)};
    ptx_val first = ptx_block_id(b, 0), tile;
    ptx_launch_bounds(b, paired_threads(&s->config), 1);
    k.column = split_by(b, &k.quad, PAIRED_COLUMNS);
    for (int half = 0; half < HALVES; half++)
        k.patches[half] =
            locate_patch(&k, ptx_add(b, k.quad, ptx_int(half * PAIRED_PATCHES / HALVES)));
    k.slab_start = ptx_mul(b, split_by(b, &first, s->slabs), ptx_int(s->out.extent[AXIS_C]));
    start_walk(&k, first);
    ptx_section(b, "load the bands");
    load_channel_constants(&k);

    ptx_var done = ptx_var_new(b, ptx_u32(0));
    ptx_for(b, &tile, first, arg_value(b, args, "tiles"), arg_value(b, args, "walkers"));
    ptx_val laps = ptx_get(b, done);
    ptx_set(b, done, ptx_add(b, laps, ptx_int(1)));
    k.buffer = split_by(b, &laps, PAIRED_BUFFERS);
    locate_tile(&k, tile, k.origin);
    ptx_section(b, "compute the tile");
    await_tile(&k, ptx_and(b, laps, ptx_int(1)));
    compute_tile(&k);
    ptx_section(b, "store it, and fetch another");
    hand_over(&k, tile);
    ptx_end_for(b);
    ptx_bulk_wait_read(b, 0);
}
