/* 16-bit depthwise convolution on tensor cores.
 *
 * A filter row slides along an input row as a banded matrix does: entry (k, n) is the tap by which
 * output column n sees input column k. A warp multiplies 16 patches of one channel at once, one on
 * each row of the product, in blocks of 8 columns. Since the patches can lie anywhere, in any
 * image, tiny planes and 1D signals fill the product as well as large planes do; and an input row
 * that is loaded once serves every output row of its patch.
 *
 * The band's zeros are multiplied too, so a NaN or infinity spreads up to 15 columns beyond its
 * window. That is why `strict` rules this engine out.
 */
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/depthwise/frame.h"

#include <ptxgen/tensor_core.h>

enum {
    BLOCK = 8,          /* columns */
    PATCHES = 16,       /* of one warp */
    MAX_BLOCKS = 32,    /* of sums in a patch, each in four registers */
    MAX_PRODUCTS = 450, /* unrolled, which bounds the compile time */
    MAX_READ = 160,     /* blocks in a patch's input row */
    MAX_FRAGMENTS = 2 * MAX_PRODUCTS,
};

struct banded_kernel {
    struct frame_state frame;
    ptx_val lane;
    ptx_var sums[MAX_BLOCKS][4];
    ptx_val inputs[2 * MAX_READ];     /* of the current row: two words for each block */
    ptx_ptr filter;                   /* the thread's place in the current turn's rows */
    ptx_val fragments[MAX_FRAGMENTS]; /* of their bands, each loaded on first use */
};

/* Output block j reads the input blocks j * stride + first, and so on up to + last. */
struct band {
    int first, last;
};

static struct band band_of(const struct frame *f)
{
    int reach = frame_cell(f, AXIS_W, BLOCK - 1, f->window.taps[AXIS_W] - 1);
    return (struct band){(int)floor_div(f->shift[AXIS_W], BLOCK), (int)floor_div(reach, BLOCK)};
}

static int blocks_across(const struct frame *f)
{
    return f->config.patch[AXIS_W] / BLOCK;
}

/* The input blocks that a patch reads, without those that are only padding. */
static struct band blocks_read(const struct frame *f)
{
    struct band band = band_of(f);
    band.last += (blocks_across(f) - 1) * f->window.stride[AXIS_W];
    if (f->config.whole[AXIS_W])
        band = (struct band){(int)max64(band.first, 0),
                             (int)min64(band.last, (f->in.extent[AXIS_W] - 1) / BLOCK)};
    return band;
}

static int band_blocks(const struct frame *f)
{
    return band_of(f).last - band_of(f).first + 1;
}

/* The table holds each filter row once, between zeros, with word i being its cells i and i + 1. A
 * thread's two entries of any block of the band are then one aligned load. */
static void lay_out_table(struct frame *f)
{
    const struct window *window = &f->window;
    int lead = (BLOCK - 1) * window->stride[AXIS_W];
    int32_t row = 2 * (BLOCK * band_blocks(f) + lead);
    int64_t channel = (int64_t)window->taps[AXIS_D] * window->taps[AXIS_H] * row;
    f->table = (struct filter_table){
        .type = f->in.type,
        .channel = (int32_t)min64(channel, 1 << 24),
        .row = row,
        .first = 2 * (lead + f->shift[AXIS_W] - BLOCK * band_of(f).first),
        .tap = 2 * window->dilation[AXIS_W],
        .doubled = true,
    };
}

static ptx_val band_fragment(struct banded_kernel *k, int filter_row, int block)
{
    ptx_builder *b = k->frame.b;
    const struct frame *f = k->frame.f;
    ptx_val *fragment = &k->fragments[filter_row * band_blocks(f) + block];
    if (!ptx_type_of(*fragment))
        *fragment = ptx_load_vec(
            b, ptx_at(b, k->filter, ptx_int(filter_row * f->table.row + 2 * BLOCK * block)), 2);
    return *fragment;
}

/* The input blocks that output block j reads. */
static struct band blocks_under(const struct frame *f, int j)
{
    struct band band = band_of(f), read = blocks_read(f);
    int at = j * f->window.stride[AXIS_W];
    return (struct band){(int)max64(at + band.first, read.first),
                         (int)min64(at + band.last, read.last)};
}

/* A product takes two blocks where it can, since one costs nearly as much. */
static void multiply_blocks(struct banded_kernel *k, int filter_row, int output_row)
{
    ptx_builder *b = k->frame.b;
    const struct frame *f = k->frame.f;
    for (int done = 0; done < band_blocks(f); done += 2)
        for (int j = 0; j < blocks_across(f); j++) {
            struct band under = blocks_under(f, j);
            int first = under.first + done, count = (int)min64(under.last - first + 1, 2);
            ptx_val band[2];
            for (int i = 0; i < count; i++)
                band[i] = band_fragment(
                    k, filter_row, first + i - j * f->window.stride[AXIS_W] - band_of(f).first);
            if (count > 0)
                ptx_mma(b, f->math, k->sums[output_row * blocks_across(f) + j],
                        ptx_pack(b, &k->inputs[(ptrdiff_t)2 * (first - blocks_read(f).first)],
                                 2 * count),
                        ptx_pack(b, band, count));
        }
}

static void load_input_row(struct banded_kernel *k, ptx_ptr patch, int row)
{
    ptx_builder *b = k->frame.b;
    const struct frame *f = k->frame.f;
    struct band read = blocks_read(f);
    for (int first = read.first; first <= read.last; first += 2) {
        int words = first < read.last ? 4 : 2;
        ptx_val matrices = ptx_ldmatrix(
            b, ptx_at(b, patch, ptx_int(row * f->in.pitch[AXIS_H] + first * BLOCK)), words, false);
        for (int i = 0; i < words; i++)
            k->inputs[2 * (first - read.first) + i] = ptx_lane(b, matrices, i);
    }
}

static void multiply_input_row(struct banded_kernel *k, ptx_ptr patch, int row, int filter_rows)
{
    const struct frame *f = k->frame.f;
    load_input_row(k, patch, row);
    for (int output = 0; output < f->config.patch[AXIS_H]; output++)
        for (int tap = 0; tap < filter_rows; tap++)
            if (frame_cell(f, AXIS_H, output, tap) == row)
                multiply_blocks(k, tap, output);
}

static void multiply_rows(void *kernel, struct patch patch, int filter_rows)
{
    struct banded_kernel *k = kernel;
    const struct frame *f = k->frame.f;
    k->filter = patch.filter;
    for (int i = 0; i < MAX_FRAGMENTS; i++)
        k->fragments[i] = (ptx_val){0};
    int last = frame_cell(f, AXIS_H, f->config.patch[AXIS_H] - 1, filter_rows - 1);
    for (int row = frame_cell(f, AXIS_H, 0, 0); row <= last; row++)
        if (!frame_omits(f, AXIS_H, row))
            multiply_input_row(k, patch.in, row, filter_rows);
}

/* A lane points ldmatrix at patch lane % 16, and holds the band's column lane / 4. Rows of the
 * product that have no patch repeat the last one. */
static void multiply_patches(struct banded_kernel *k, ptx_val channel, ptx_val first)
{
    ptx_builder *b = k->frame.b;
    const struct frame *f = k->frame.f;
    ptx_val index = ptx_add(b, first, ptx_and(b, k->lane, ptx_int(PATCHES - 1)));
    struct patch patch =
        patch_at(&k->frame, channel, ptx_min(b, index, ptx_int(frame_patches_in_channel(f) - 1)));
    ptx_val column = ptx_shr(b, k->lane, ptx_int(2)), pair = ptx_and(b, k->lane, ptx_int(3));
    ptx_val word = ptx_mad(b, ptx_sub(b, ptx_int(BLOCK - 1), column),
                           ptx_int(f->window.stride[AXIS_W]), ptx_mul(b, pair, ptx_int(2)));
    patch.in = ptx_at(b, patch.in, ptx_mul(b, ptx_shr(b, k->lane, ptx_int(4)), ptx_int(BLOCK)));
    patch.filter = ptx_at(b, patch.filter, ptx_mul(b, word, ptx_int(2)));
    for (int i = 0; i < f->config.patch[AXIS_H] * blocks_across(f) * 4; i++)
        k->sums[i / 4][i % 4] = ptx_var_new(b, ptx_f32(0));
    for_each_turn(&k->frame, patch, multiply_rows, k);
}

/* A thread holds two neighbouring columns of each block, for patches lane / 4 and 8 further on. */
static void write_patches(struct banded_kernel *k, ptx_val channel, ptx_val first,
                          const struct channel_terms *terms)
{
    ptx_builder *b = k->frame.b;
    const struct frame *f = k->frame.f;
    int across = blocks_across(f), count = frame_patches_in_channel(f);
    ptx_val column = ptx_mul(b, ptx_and(b, k->lane, ptx_int(3)), ptx_int(2));
    for (int half = 0; half < 2; half++) {
        ptx_val index = ptx_add(b, ptx_add(b, first, ptx_shr(b, k->lane, ptx_int(2))),
                                ptx_int(half * PATCHES / 2));
        ptx_val exists = count % PATCHES ? ptx_lt(b, index, ptx_int(count)) : ptx_bool(true);
        struct patch patch = patch_at(&k->frame, channel, index);
        patch.out = ptx_at(b, patch.out, column);
        patch.cell[AXIS_W] = ptx_add(b, patch.cell[AXIS_W], column);
        for (int i = 0; i < f->config.patch[AXIS_H] * across; i++) {
            struct outputs pair = {2, .terms = terms};
            for (int e = 0; e < 2; e++)
                pair.sums[e] = ptx_get(b, k->sums[i][2 * half + e]);
            frame_write(&k->frame, &patch, (struct cell){i / across, i % across * BLOCK}, pair,
                        exists);
        }
    }
}

static int64_t jobs_in_channel(const struct frame *f)
{
    return ceil_div(frame_patches_in_channel(f), PATCHES);
}

static void generate(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct banded_kernel k = {{b, spec, args}, ptx_and(b, ptx_thread_id(b, 0), ptx_int(WARP - 1))};
    const struct frame *f = spec;
    ptx_launch_bounds(b, f->config.threads, 1);
    frame_load(&k.frame);

    ptx_section(b, "compute patches, 16 at a time");
    ptx_val channel;
    ptx_for(b, &channel, ptx_warp_index(b), ptx_int(jobs_in_channel(f) * f->out.extent[AXIS_C]),
            ptx_int(f->config.threads / WARP));
    ptx_val first = ptx_mul(b, split_by(b, &channel, jobs_in_channel(f)), ptx_int(PATCHES));
    struct channel_terms terms = frame_channel_terms(&k.frame, channel);
    multiply_patches(&k, channel, first);
    write_patches(&k, channel, first, &terms);
    ptx_end_for(b);
    frame_store(&k.frame);
}

/* ---- The engine ---- */

static int row_bytes(const struct frame *f)
{
    (void)f;
    return 16;
}

/* The products, of up to `blocks` blocks each, between one input row and one output row. */
static double products_in_row(const struct frame *f, int blocks)
{
    int64_t count = 0;
    for (int j = 0; j < blocks_across(f); j++)
        count += ceil_div(max64(blocks_under(f, j).last - blocks_under(f, j).first + 1, 0), blocks);
    return (double)count;
}

/* The pairs of an output row and a filter row in one turn, without those that see only padding. */
static int rows_multiplied(const struct frame *f, int filter_rows)
{
    int count = 0;
    for (int output = 0; output < f->config.patch[AXIS_H]; output++)
        for (int tap = 0; tap < filter_rows; tap++)
            count += !frame_omits(f, AXIS_H, frame_cell(f, AXIS_H, output, tap));
    return count;
}

static struct frame_work count_work(const struct frame *f, double in_conflicts,
                                    double out_conflicts)
{
    const struct frame_config *c = &f->config;
    const int32_t *taps = f->window.taps;
    int blocks = c->patch[AXIS_H] * blocks_across(f);
    int read = blocks_read(f).last - blocks_read(f).first + 1;
    double turns = (double)taps[AXIS_D] * taps[AXIS_H] / c->rows_in_turn;
    double pairs = rows_multiplied(f, c->rows_in_turn);
    double products = turns * pairs * products_in_row(f, 1);
    double instructions = pairs * products_in_row(f, 2);
    double loaded = turns * frame_cells_read(f, AXIS_H, c->patch[AXIS_H], c->rows_in_turn) * read;
    int64_t used_blocks =
        min64(band_blocks(f), read + (blocks_across(f) - 1) * f->window.stride[AXIS_W]);
    double fragments = (double)(used_blocks * taps[AXIS_D] * taps[AXIS_H]);
    int64_t all_jobs = jobs_in_channel(f) * f->out.extent[AXIS_C];
    double jobs = (double)(all_jobs + round_up(all_jobs, c->threads / WARP)) / 2;
    int live_fragments = (int)(min64(c->rows_in_turn, c->patch[AXIS_H] + 1) *
                               min64(used_blocks, blocks_across(f) + 4));
    int registers = 4 * blocks + live_fragments + 2 * (int)min64(read, 12) + 28;
    bool fits = read <= MAX_READ && instructions <= MAX_PRODUCTS &&
                c->rows_in_turn * band_blocks(f) <= MAX_FRAGMENTS && registers <= 220;
    return (struct frame_work){
        .issued = jobs * (turns * (1.3 * instructions + 8.6) +
                          loaded * (blocks_across(f) > 1 ? 1.9 : 0.41) + 0.86 * fragments +
                          10.0 * blocks + 24.0),
        .shared =
            jobs * (2.5 * loaded * in_conflicts + 0.43 * fragments + 4.0 * blocks * out_conflicts),
        .arithmetic = jobs * (0.26 * products + turns * instructions),
        .registers = fits ? registers : 0,
    };
}

static const struct frame_kernel kernel = {
    .family = "depthwise_banded_conv",
    .generate = generate,
    .lanes_in_patch = 2,
    .shares_channel = true,
    .lay_out_table = lay_out_table,
    .input_bytes = row_bytes,
    .output_bytes = row_bytes,
    .work = count_work,
};

/* The band's width in blocks, if the box's rows start at a multiple of `vector`. */
static int64_t band_width(const struct conv_problem *p, int vector)
{
    int64_t shift = floor_mod(-p->window.pad[AXIS_W], vector);
    return ceil_div(shift + window_span(&p->window, AXIS_W, BLOCK), BLOCK);
}

/* Narrower loads let the box start nearer the first tap, which can take a block off the band. */
static void list_patch(const struct conv_problem *p, int rows, int across, struct choices *choices)
{
    int filter_rows = p->window.taps[AXIS_H];
    struct frame_config c = {.patch = {1, 1, 1, rows, across * BLOCK}, .vector = 8};
    int64_t in_row = (int64_t)rows * across * (band_width(p, 8) + 1) / 2;
    c.whole[AXIS_W] = true;
    c.whole[AXIS_H] = rows >= p->y.extent[AXIS_H] && filter_rows <= 64;
    c.rows_in_turn =
        c.whole[AXIS_H] ? filter_rows : rows_in_turn(filter_rows, MAX_PRODUCTS / in_row);
    c.whole[AXIS_H] |= c.rows_in_turn == filter_rows;
    if (!c.rows_in_turn)
        return;
    frame_list(p, &kernel, c, choices);
    bool transposed = view_has_channels_last(&p->x);
    int narrower = transposed || band_width(p, 4) == band_width(p, 8) ? 2 : 4;
    c.whole[AXIS_W] = false;
    c.vector = transposed ? 8 : narrower;
    if (band_width(p, narrower) < band_width(p, 8) &&
        (!transposed || c.patch[AXIS_W] >= p->y.extent[AXIS_W]))
        frame_list(p, &kernel, c, choices);
}

static const char *list(const struct conv_problem *p, struct choices *choices)
{
    static const int heights[] = {1, 2, 3, 4, 7, 8, 14, 16}, widths[] = {1, 2, 3, 4, 7, 8};
    if (choices->target->sm < 80 || ptx_type_size(p->math) != 2 || p->strict)
        return "sm_80 or later, f16 or bf16, and no strict flag";
    const char *needs = frame_needs(p);
    if (needs || frame_lists_only(p, &kernel, choices))
        return needs;
    int64_t width = ceil_div(p->y.extent[AXIS_W], BLOCK);
    for (int h = 0; h < COUNT_OF(heights); h++)
        for (int w = 0; w < COUNT_OF(widths); w++)
            if (patch_suits(p, AXIS_H, heights[h], choices->specialize) &&
                7 * round_up(width, widths[w]) <= 8 * width && heights[h] * widths[w] <= MAX_BLOCKS)
                list_patch(p, heights[h], widths[w], choices);
    return needs;
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    frame_append(p, &kernel, config, recipe);
}

const struct conv_engine depthwise_banded_engine = {
    .name = "depthwise_banded",
    .algorithm = PTX_CONV_DIRECT,
    .list = list,
    .describe = frame_describe,
    .append = append,
    .takes_pad_modes = true,
    .invariance = INVARIANT_CONFIG,
};
