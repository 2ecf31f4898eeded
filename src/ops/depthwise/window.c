/* Depthwise convolution, channels last, with the filter in registers.
 *
 * A thread owns a few neighbouring channels of a small patch of outputs. Neighbouring threads own
 * the next channels, so every access of a warp is contiguous, and the patches' overlap comes from
 * L1. Each input is loaded and widened once for the patch and meets all of its taps; a row of
 * outputs is stored as soon as its last input row has passed, which frees its registers.
 */
#include "ops/depthwise/window.h"

#include "base/util.h"

static ptx_val *sums_at(struct window_kernel *k, int d, int h, int w)
{
    const struct lattice *lattice = k->s->lattice;
    int pixel = (d * lattice[AXIS_H].outputs + h) * lattice[AXIS_W].outputs + w;
    return &k->sums[(ptrdiff_t)pixel * k->s->channels];
}

static ptx_val load_weight(struct window_kernel *k, const struct tensor *w, ptx_ptr first, int i)
{
    ptx_builder *b = k->b;
    int vector = k->s->weight_vector;
    if (vector)
        return ptx_lane(b, ptx_load_vec(b, ptx_at(b, first, ptx_int(i - i % vector)), vector),
                        i % vector);
    for (int axis = AXIS_W; axis >= AXIS_D; i /= k->s->window.taps[axis--])
        first = tensor_step(b, w, first, axis, ptx_int(i % k->s->window.taps[axis]));
    return ptx_load(b, tensor_step(b, w, first, AXIS_N, ptx_int(i)));
}

void window_load_filter(struct window_kernel *k)
{
    ptx_builder *b = k->b;
    const struct window_spec *s = k->s;
    struct tensor w = arg_tensor(b, k->args, "w");
    ptx_ptr first = tensor_step(b, &w, w.base, AXIS_N, k->walk.out[AXIS_C]);
    for (int i = 0; i < s->channels * window_taps(&s->window); i++)
        k->weights[i] = ptx_convert(b, load_weight(k, &w, first, i), s->sum);
    for (int c = 0; c < s->channels; c++)
        k->terms[c] = epilogue_channel(b, k->args, &s->epilogue,
                                       ptx_add(b, k->walk.out[AXIS_C], ptx_int(c)), ptx_bool(true));
}

/* Adds one row of inputs, through one row of the filter, to one row of outputs. */
static void multiply_row(struct window_kernel *k, const ptx_val *row, int first_tap, ptx_val *sums)
{
    ptx_builder *b = k->b;
    const struct window_spec *s = k->s;
    int taps = (int)window_taps(&s->window);
    for (int w = 0; w < s->lattice[AXIS_W].outputs; w++)
        for (int c = 0; c < s->channels; c++, sums++)
            for (int t = 0; t < s->window.taps[AXIS_W]; t++) {
                ptx_val pixel = row[w * s->lattice[AXIS_W].step + t];
                ptx_val value = ptx_convert(b, ptx_lane(b, pixel, c / s->multiplier), s->sum);
                *sums = ptx_fma(b, value, k->weights[c * taps + first_tap + t], *sums);
            }
}

static ptx_val *twin_at(struct window_kernel *k, int d, int h, int w)
{
    return &k->twins[sums_at(k, d, h, w) - k->sums];
}

static void fetch_twins(struct window_kernel *k, int d, int h)
{
    const struct window_spec *s = k->s;
    for (int w = 0; w < s->lattice[AXIS_W].outputs; w++) {
        struct pixel_cursor pixel = patch_output(&k->walk, d, h, w);
        ptx_ptr from = k->twin_is_staged ? pixel.at : twin_of(k->b, k->args, pixel.at);
        *twin_at(k, d, h, w) =
            ptx_load_or(k->b, pixel.inside, from, ptx_zero(ptx_vec(s->epilogue.type, s->channels)));
    }
}

static void write_row(struct window_kernel *k, int d, int h)
{
    ptx_builder *b = k->b;
    const struct window_spec *s = k->s;
    for (int w = 0; w < s->lattice[AXIS_W].outputs; w++) {
        const int64_t within[AXES] = {[AXIS_D] = d, h, w};
        struct pixel_cursor pixel = patch_output(&k->walk, d, h, w);
        struct outputs outputs = outputs_at(k->walk.out, AXIS_C, s->channels, k->terms);
        for (int axis = AXIS_D; axis < AXES; axis++)
            move_outputs(b, &outputs, axis, within[axis] * s->lattice[axis].gap);
        for (int c = 0; c < s->channels; c++)
            outputs.sums[c] = sums_at(k, d, h, w)[c];
        outputs.twin = *twin_at(k, d, h, w);
        ptx_store_if(b, pixel.inside, pixel.at,
                     epilogue_finish(b, k->args, &s->epilogue, &outputs));
    }
}

/* A twin in global memory is asked for with a row's first taps, and a staged one with its last. */
static void use_row(struct window_kernel *k, int index, const ptx_val *pixels)
{
    const struct window_spec *s = k->s;
    int last = s->window.taps[AXIS_D] * s->window.taps[AXIS_H] - 1;
    for (int d = 0; d < s->lattice[AXIS_D].outputs; d++)
        for (int h = 0; h < s->lattice[AXIS_H].outputs; h++) {
            int row = filter_row_between(&k->walk, d, h, index);
            if (row < 0)
                continue;
            multiply_row(k, pixels, row * s->window.taps[AXIS_W], sums_at(k, d, h, 0));
            if (has_twin(&s->epilogue) && row == (k->twin_is_staged ? last : 0))
                fetch_twins(k, d, h);
            if (row == last)
                write_row(k, d, h);
        }
}

/* Rows are asked for a batch before they are used. Loads that no tap uses are dead, and go. */
void window_compute_patch(struct window_kernel *k)
{
    const struct lattice *lattice = k->s->lattice;
    int rows = lattice[AXIS_D].points * lattice[AXIS_H].points;
    int inputs = (int)ceil_div(k->s->channels, k->s->multiplier);
    int batch = k->s->loads_early ? WINDOW_EARLY_ROWS : 1, loaded = 0;
    ptx_val pixels[2 * WINDOW_EARLY_ROWS][LATTICE_MAX_ROW];
    for (int i = 0; i < WINDOW_MAX_SUMS; i++)
        k->sums[i] = ptx_zero(k->s->sum);
    if (k->s->loads_early)
        k->walk.first_in = ptx_ordered(k->b, k->walk.first_in);
    for (int row = 0; row < rows; row++) {
        int before = loaded;
        for (; row % batch == 0 && loaded < min64(row + 2 * batch, rows); loaded++)
            load_lattice_row(&k->walk, loaded, inputs, pixels[loaded % COUNT_OF(pixels)]);
        if (k->s->loads_early && loaded > before)
            ptx_warp_barrier(k->b);
        use_row(k, row, pixels[row % COUNT_OF(pixels)]);
    }
}

void generate_window(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct window_kernel k = {b, spec, args};
    k.walk = start_patch_walk(b, args, &k.s->window, k.s->lattice);
    ptx_launch_bounds(b, WINDOW_THREADS, 1);
    ptx_val patch = ptx_mad(b, ptx_block_id(b, 0), ptx_int(WINDOW_THREADS), ptx_thread_id(b, 0));
    k.walk.out[AXIS_C] =
        ptx_mul(b, split_by(b, &patch, k.s->channel_tiles), ptx_int(k.s->channels));
    k.walk.in[AXIS_C] = ptx_div31(b, k.walk.out[AXIS_C], ptx_int(k.s->multiplier));
    ptx_val walkers = arg_value(b, args, "walkers");
    ptx_return_if(b, ptx_ge(b, patch, walkers));

    ptx_section(b, "load the filter");
    window_load_filter(&k);
    if (k.s->looped) {
        /* The bounds are the same in every lane. Otherwise the assembler copies the body around the
         * warp barriers for diverged warps, and both copies then make their loads one at a time. */
        ptx_val first, patches = arg_value(b, args, "patches");
        ptx_for(b, &first, ptx_int(0), patches, walkers);
        patch = ptx_add(b, patch, first);
        ptx_return_if(b, ptx_ge(b, patch, patches));
    }
    ptx_section(b, "slide it over the patch");
    locate_patch(&k.walk, patch);
    window_compute_patch(&k);
    if (k.s->looped)
        ptx_end_for(b);
}
