/* Depthwise convolution by multiply-adds from a tile in shared memory: any type, and strict.
 *
 * A thread owns a small patch of one channel's outputs. It reads the rows under the patch in
 * vectors, widens each input once, and gives it to every tap that sees it. Weights come from the
 * table, already widened, and are the same for most of a warp.
 */
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/depthwise/frame.h"

enum {
    MAX_SUMS = 64,
    MAX_PRODUCTS = 1200, /* unrolled in one turn, which bounds the compile time */
    COLUMN_TURN = 16,    /* a filter of twice this many columns is looped over */
};

struct tiled_kernel {
    struct frame_state frame;
    ptx_var sums[MAX_SUMS];
};

/* The widest vector that every patch's rows are aligned to, where they start `apart`. */
static int vector_for(const struct frame *f, ptx_type type, int apart)
{
    int most = VECTOR_BYTES / ptx_type_size(type);
    return f->config.patches[AXIS_W] == 1 ? most : (int)min64(lowest_bit(apart), most);
}

static int input_vector(const struct frame *f)
{
    return vector_for(f, f->in.type, f->config.patch[AXIS_W] * f->window.stride[AXIS_W]);
}

static int output_vector(const struct frame *f)
{
    return vector_for(f, f->out.type, f->config.patch[AXIS_W]);
}

static int looped_columns(const struct window *window)
{
    int columns = window->taps[AXIS_W];
    return columns < 2 * COLUMN_TURN ? 0 : columns - columns % COLUMN_TURN;
}

/* Element `index` past p, from the aligned vector around it. Equal loads merge in the builder. */
static ptx_val element_of(ptx_builder *b, ptx_ptr p, int index, int vector)
{
    int first = (int)floor_div(index, vector) * vector;
    return ptx_lane(b, ptx_load_vec(b, ptx_at(b, p, ptx_int(first)), vector), index - first);
}

static ptx_val input_at(const struct frame_state *k, struct patch patch, int row, int column)
{
    const struct frame *f = k->f;
    if (frame_omits(f, AXIS_H, row) || frame_omits(f, AXIS_W, column))
        return ptx_zero(f->table.type);
    ptx_val value = element_of(k->b, patch.in, row * f->in.pitch[AXIS_H] + column, input_vector(f));
    return ptx_convert(k->b, value, f->table.type);
}

static void multiply_taps(struct tiled_kernel *k, struct patch patch, int rows, int columns)
{
    ptx_builder *b = k->frame.b;
    const struct frame *f = k->frame.f;
    int width = f->config.patch[AXIS_W], count = f->config.patch[AXIS_H] * width;
    int weight_vector = VECTOR_BYTES / ptx_type_size(f->table.type);
    ptx_val sums[MAX_SUMS];
    for (int i = 0; i < count; i++) {
        sums[i] = ptx_get(b, k->sums[i]);
        for (int r = 0; r < rows; r++)
            for (int s = 0; s < columns; s++) {
                ptx_val value = input_at(&k->frame, patch, frame_cell(f, AXIS_H, i / width, r),
                                         frame_cell(f, AXIS_W, i % width, s));
                ptx_val weight = element_of(b, patch.filter, r * f->table.row + s, weight_vector);
                sums[i] = ptx_fma(b, value, weight, sums[i]);
            }
    }
    for (int i = 0; i < count; i++)
        ptx_set(b, k->sums[i], sums[i]);
}

static struct patch past_columns(const struct frame_state *k, struct patch patch, ptx_val columns)
{
    patch.in =
        ptx_at(k->b, patch.in, ptx_mul(k->b, columns, ptx_int(k->f->window.dilation[AXIS_W])));
    patch.filter = ptx_at(k->b, patch.filter, columns);
    return patch;
}

static void multiply_rows(void *kernel, struct patch patch, int rows)
{
    struct tiled_kernel *k = kernel;
    ptx_builder *b = k->frame.b;
    const struct window *window = &k->frame.f->window;
    int looped = looped_columns(window);
    if (looped) {
        ptx_val column;
        ptx_for(b, &column, ptx_int(0), ptx_int(looped), ptx_int(COLUMN_TURN));
        multiply_taps(k, past_columns(&k->frame, patch, column), rows, COLUMN_TURN);
        ptx_end_for(b);
    }
    multiply_taps(k, past_columns(&k->frame, patch, ptx_int(looped)), rows,
                  window->taps[AXIS_W] - looped);
}

/* A row may end inside a vector. The box has room for the rest, which repeats the last sum. */
static void write_patch(struct tiled_kernel *k, struct patch patch,
                        const struct channel_terms *terms)
{
    ptx_builder *b = k->frame.b;
    const struct frame *f = k->frame.f;
    int width = f->config.patch[AXIS_W], vector = output_vector(f);
    for (int row = 0; row < f->config.patch[AXIS_H]; row++)
        for (int first = 0; first < width; first += vector) {
            struct outputs outputs = {vector, .terms = terms};
            for (int i = 0; i < vector; i++)
                outputs.sums[i] =
                    ptx_get(b, k->sums[(int64_t)row * width + min64(first + i, width - 1)]);
            frame_write(&k->frame, &patch, (struct cell){row, first}, outputs, ptx_bool(true));
        }
}

static void generate(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct tiled_kernel k = {{b, spec, args}};
    const struct frame *f = spec;
    int in_channel = frame_patches_in_channel(f);
    ptx_launch_bounds(b, f->config.threads, 1);
    frame_load(&k.frame);

    ptx_section(b, "compute patches");
    ptx_val channel;
    ptx_for(b, &channel, ptx_thread_id(b, 0), ptx_int((int64_t)in_channel * f->out.extent[AXIS_C]),
            ptx_int(f->config.threads));
    ptx_val index = split_by(b, &channel, in_channel);
    struct patch patch = patch_at(&k.frame, channel, index);
    struct channel_terms terms = frame_channel_terms(&k.frame, channel);
    for (int i = 0; i < f->config.patch[AXIS_H] * f->config.patch[AXIS_W]; i++)
        k.sums[i] = ptx_var_new(b, ptx_zero(f->table.type));
    for_each_turn(&k.frame, patch, multiply_rows, &k);
    write_patch(&k, patch, &terms);
    ptx_end_for(b);
    frame_store(&k.frame);
}

/* ---- The engine ---- */

static void lay_out_table(struct frame *f)
{
    const int32_t *taps = f->window.taps;
    int32_t row = (int32_t)round_up(taps[AXIS_W], 4);
    f->table = (struct filter_table){.type = sum_type(f->math),
                                     .channel = taps[AXIS_D] * taps[AXIS_H] * row,
                                     .row = row,
                                     .tap = 1};
}

static int input_bytes(const struct frame *f)
{
    return input_vector(f) * ptx_type_size(f->in.type);
}

static int output_bytes(const struct frame *f)
{
    return output_vector(f) * ptx_type_size(f->out.type);
}

static struct frame_work count_work(const struct frame *f, double in_conflicts,
                                    double out_conflicts)
{
    const struct frame_config *c = &f->config;
    const int32_t *taps = f->window.taps;
    int words = ptx_type_size(f->table.type) / 4, sums = c->patch[AXIS_H] * c->patch[AXIS_W];
    int columns = looped_columns(&f->window) ? COLUMN_TURN : taps[AXIS_W];
    double all_taps = (double)window_taps(&f->window);
    double turns = all_taps / (c->rows_in_turn * columns);
    double rows = turns * frame_cells_read(f, AXIS_H, c->patch[AXIS_H], c->rows_in_turn);
    double in_row = frame_cells_read(f, AXIS_W, c->patch[AXIS_W], columns);
    double loads = rows * (in_row / input_vector(f) + (c->whole[AXIS_W] ? 0.2 : 0.32));
    double stores = (double)sums / output_vector(f), weight_loads = all_taps * words / 3;
    double widening = ptx_type_size(f->in.type) == 2 ? rows * in_row + sums / 2.4 : 0;
    int patches = frame_patches_in_channel(f) * f->out.extent[AXIS_C];
    double warps = (double)(round_up(patches, 32) + round_up(patches, c->threads)) / 64;
    int live_rows = (int)min64(c->rows_in_turn, c->patch[AXIS_H] + 1);
    int registers = words * (sums + live_rows * columns + 2 * (int)in_row) + 24;
    return (struct frame_work){
        .issued = warps * (0.59 * sums * all_taps + 0.76 * (loads + weight_loads + stores) +
                           0.54 * widening + 3.0 * turns + 13.0),
        .shared = warps * (loads * in_conflicts * (double)max64(input_bytes(f) / 4, 1) +
                           1.3 * weight_loads +
                           stores * out_conflicts * (double)max64(output_bytes(f) / 4, 1)),
        .arithmetic = warps * sums * all_taps * words * 0.19,
        .registers = registers <= 200 ? registers : 0,
    };
}

static const struct frame_kernel kernel = {
    .family = "depthwise_tiled_conv",
    .generate = generate,
    .lanes_in_patch = 1,
    .lay_out_table = lay_out_table,
    .input_bytes = input_bytes,
    .output_bytes = output_bytes,
    .work = count_work,
};

static void list_patch(const struct conv_problem *p, int rows, int columns, struct choices *choices)
{
    const int32_t *taps = p->window.taps;
    int looped = looped_columns(&p->window);
    int in_row = rows * columns * (taps[AXIS_W] - looped + (looped ? COLUMN_TURN : 0));
    struct frame_config c = {.patch = {1, 1, 1, rows, columns}, .vector = 8};
    c.rows_in_turn = rows_in_turn(taps[AXIS_H], MAX_PRODUCTS / in_row);
    if (looped && p->batch_invariant) /* a turn's rows would take turns within the loop */
        c.rows_in_turn = (int32_t)min64(c.rows_in_turn, 1);
    c.whole[AXIS_H] = c.rows_in_turn == taps[AXIS_H];
    c.whole[AXIS_W] = !looped;
    if (c.rows_in_turn && rows * columns * ptx_type_size(sum_type(p->math)) <= MAX_SUMS * 4)
        frame_list(p, &kernel, c, choices);
}

static const char *list(const struct conv_problem *p, struct choices *choices)
{
    static const int heights[] = {1, 2, 3, 4, 7, 8};
    const char *needs = frame_needs(p);
    if (needs || frame_lists_only(p, &kernel, choices))
        return needs;
    int64_t width = p->y.extent[AXIS_W];
    int widths[] = {4, 8, 16, choices->specialize && width < 16 ? (int)width : 2};
    for (int h = 0; h < COUNT_OF(heights); h++)
        for (int w = 0; w < COUNT_OF(widths); w++)
            if (patch_suits(p, AXIS_H, heights[h], choices->specialize) &&
                widths[w] < 2 * width + 1)
                list_patch(p, heights[h], widths[w], choices);
    return needs;
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    frame_append(p, &kernel, config, recipe);
}

const struct conv_engine depthwise_tiled_engine = {
    .name = "depthwise_tiled",
    .algorithm = PTX_CONV_DIRECT,
    .list = list,
    .describe = frame_describe,
    .append = append,
    .takes_pad_modes = true,
    .invariance = INVARIANT_ENGINE,
    .is_portable = true,
};
