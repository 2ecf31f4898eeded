/* The weight gradient of a depthwise layer, channels last, with the sums in registers.
 *
 * A thread owns every tap of a few neighbouring channels, and walks over small patches of the
 * output's gradient, dy. Neighbouring threads own the next channels, so that a warp's loads are
 * contiguous; the next row of threads has the next patch, so that the overlap comes from L1. Each
 * input is loaded and widened once for a patch, and meets every pixel of dy that saw it.
 */
#include "ops/depthwise_wgrad/window.h"

#include "ops/depthwise_wgrad/totals.h"

struct output {
    ptx_val gradient, counts;
};

struct window_kernel {
    ptx_builder *b;
    const struct window_gradient *s;
    struct patch_walk walk;
    int taps;
    ptx_val first_channel, part; /* of the block */
    ptx_var sums[WINDOW_GRADIENT_MAX_SUMS];
    struct output outputs[WINDOW_GRADIENT_MAX_OUTPUTS];
};

static struct output *output_row(struct window_kernel *k, int d, int h)
{
    const struct lattice *lattice = k->s->lattice;
    return &k->outputs[(ptrdiff_t)(d * lattice[AXIS_H].outputs + h) * lattice[AXIS_W].outputs];
}

/* A pixel past the end of dy is zero. That would still let an input's NaN into the sums. */
static void load_output_row(struct window_kernel *k, int d, int h)
{
    ptx_val zero = ptx_zero(ptx_vec(k->walk.y.base.element, k->s->block.channels));
    for (int w = 0; w < k->s->lattice[AXIS_W].outputs; w++) {
        struct pixel_cursor pixel = patch_output(&k->walk, d, h, w);
        output_row(k, d, h)[w] = (struct output){ptx_load_or(k->b, pixel.inside, pixel.at, zero),
                                                 k->s->strict ? pixel.inside : ptx_bool(true)};
    }
}

/* Loads a row of the lattice, and the rows of dy that meet no earlier one. */
static void load_rows(struct window_kernel *k, int index, ptx_val *pixels)
{
    const struct window_gradient *s = k->s;
    load_lattice_row(&k->walk, index, (int)ceil_div(s->block.channels, s->multiplier), pixels);
    for (int d = 0; d < s->lattice[AXIS_D].outputs; d++)
        for (int h = 0; h < s->lattice[AXIS_H].outputs; h++)
            if (filter_row_between(&k->walk, d, h, index) == 0)
                load_output_row(k, d, h);
}

static void multiply_rows(struct window_kernel *k, const ptx_val *pixels,
                          const struct output *outputs, int filter_row)
{
    ptx_builder *b = k->b;
    const struct window_gradient *s = k->s;
    int columns = s->window.taps[AXIS_W];
    for (int w = 0; w < s->lattice[AXIS_W].outputs; w++)
        for (int c = 0; c < s->block.channels; c++)
            for (int t = 0; t < columns; t++) {
                ptx_var sum = k->sums[c * k->taps + filter_row * columns + t];
                ptx_val x = ptx_lane(b, pixels[w * s->lattice[AXIS_W].step + t], c / s->multiplier);
                ptx_val dy = ptx_lane(b, outputs[w].gradient, c);
                ptx_set(b, sum, add_product(b, ptx_get(b, sum), x, dy, outputs[w].counts));
            }
}

static void use_row(struct window_kernel *k, int index, const ptx_val *pixels)
{
    for (int d = 0; d < k->s->lattice[AXIS_D].outputs; d++)
        for (int h = 0; h < k->s->lattice[AXIS_H].outputs; h++) {
            int row = filter_row_between(&k->walk, d, h, index);
            if (row >= 0)
                multiply_rows(k, pixels, output_row(k, d, h), row);
        }
}

/* Each row is asked for one row before it is used. */
static void sum_patch(struct window_kernel *k)
{
    int rows = k->s->lattice[AXIS_D].points * k->s->lattice[AXIS_H].points;
    ptx_val pixels[2][LATTICE_MAX_ROW];
    for (int row = 0; row <= rows; row++) {
        if (row < rows)
            load_rows(k, row, pixels[row % 2]);
        if (row > 0)
            use_row(k, row - 1, pixels[(row - 1) % 2]);
    }
}

static void walk_patches(struct window_kernel *k)
{
    ptx_builder *b = k->b;
    const struct window_block *block = &k->s->block;
    struct patch_walk *walk = &k->walk;
    ptx_val walker = ptx_thread_id(b, 0), lane = split_by(b, &walker, block->lanes), patch;
    walk->out[AXIS_C] = ptx_mad(b, lane, ptx_int(block->channels), k->first_channel);
    walk->in[AXIS_C] = ptx_div31(b, walk->out[AXIS_C], ptx_int(k->s->multiplier));
    ptx_val has_work = ptx_and(b, ptx_lt(b, walker, ptx_int(block->walkers)),
                               tensor_holds(b, &walk->y, AXIS_C, walk->out[AXIS_C]));
    ptx_val end = ptx_select(b, has_work, arg_value(b, walk->args, "patches"), ptx_u32(0));
    ptx_for(b, &patch, ptx_mad(b, k->part, ptx_int(block->walkers), walker), end,
            arg_value(b, walk->args, "walkers"));
    locate_patch(walk, patch);
    sum_patch(k);
    ptx_end_for(b);
}

/* Here a thread owns a weight, and neighbouring threads the next taps. */
static void add_walkers(struct window_kernel *k)
{
    ptx_builder *b = k->b;
    const struct window_block *block = &k->s->block;
    int sums = block->channels * k->taps, pitch = window_sum_pitch(block);
    ptx_ptr table = ptx_shared_dynamic(b, k->s->sum);
    ptx_val thread = ptx_thread_id(b, 0), weight, at[AXES] = {[AXIS_C] = ptx_u32(0)};
    for (int i = 0; i < sums; i++)
        ptx_store(b, ptx_at(b, ptx_at(b, table, thread), ptx_int((int64_t)i * pitch)),
                  ptx_get(b, k->sums[i]));
    ptx_barrier(b);

    ptx_for(b, &weight, thread, ptx_int((int64_t)sums * block->lanes),
            ptx_int(window_threads(block)));
    ptx_val lane = weight, sum = split_by(b, &lane, sums);
    for (int axis = AXIS_W; axis >= AXIS_D; axis--)
        at[axis] = split_by(b, &weight, k->s->window.taps[axis]);
    at[AXIS_N] = ptx_add(b, k->first_channel, weight);
    ptx_ptr first = ptx_at(b, table, ptx_mad(b, sum, ptx_int(pitch), lane));
    store_total(b, k->walk.args, &k->s->epilogue, k->part, at,
                add_cells(b, first, block->walkers, block->lanes));
    ptx_end_for(b);
}

void generate_window_gradient(ptx_builder *b, const void *spec, const struct signature *args)
{
    const struct window_gradient *s = spec;
    struct window_kernel k = {b, s, start_patch_walk(b, args, &s->window, s->lattice),
                              (int)window_taps(&s->window)};
    ptx_launch_bounds(b, window_threads(&s->block), s->block.resident);
    k.part = ptx_block_id(b, 0);
    k.first_channel = ptx_mul(b, split_by(b, &k.part, s->channel_tiles),
                              ptx_int((int64_t)s->block.lanes * s->block.channels));
    for (int i = 0; i < s->block.channels * k.taps; i++)
        k.sums[i] = ptx_var_new(b, ptx_zero(s->sum));

    ptx_section(b, "sum over patches");
    walk_patches(&k);
    ptx_section(b, "add the block's sums");
    add_walkers(&k);
}
