/* A block owns one tile in a few neighbouring channels. In the pass that meets the spectrum,
 * threads follow the channels, which is how the product wants its operands. */
#include "ops/fft/spectra.h"

static ptx_val own_channel(const struct tile_kernel *k, const struct butterfly *f)
{
    return ptx_add(k->b, k->channel, f->channel);
}

/* The problem's output for one of the slice, or else a channel that no tensor has. */
static ptx_val sliced_output(const struct tile_kernel *k, ptx_val index)
{
    ptx_builder *b = k->b;
    ptx_val group = index, outputs = arg_value(b, k->args, "group_outputs");
    ptx_val within = ptx_add(b, split_by_arg(b, &group, k->args, "slice"),
                             arg_value(b, k->args, "first_output"));
    return ptx_select(b, ptx_lt(b, within, outputs), ptx_mad(b, group, outputs, within),
                      ptx_u32(INT32_MAX));
}

/* A butterfly's entries in spectra that go by pair, half, frequency and channel. */
struct entries {
    ptx_ptr first;
    ptx_val step; /* s32 */
    ptx_val exist, mirrored;
};

static struct entries entries_of(const struct tile_kernel *k, const struct butterfly *f)
{
    ptx_builder *b = k->b;
    int points = transform_points(&k->s->transform);
    ptx_val channels = arg_value(b, k->args, "channels"), channel = own_channel(k, f);
    ptx_val entry = ptx_mul(b, f->index, ptx_int(f->radix));
    ptx_val mirrored = ptx_ge(b, entry, ptx_int(points / 2));
    entry = ptx_select(b, mirrored, ptx_sub(b, ptx_int(points / 2 + points - 1), entry), entry);
    ptx_val at = ptx_mad(b, ptx_mad(b, k->tile, ptx_int(points), entry), channels, channel);
    ptx_val step = ptx_convert(b, ptx_mul(b, channels, ptx_int(2)), PTX_S32);
    return (struct entries){
        ptx_at(b, arg_buffer(b, k->args, "spectra"), ptx_mul(b, at, ptx_int(2))),
        ptx_select(b, mirrored, ptx_neg(b, step), step),
        ptx_lt(b, channel, channels),
        mirrored,
    };
}

static ptx_ptr entry_at(ptx_builder *b, const struct entries *e, int m)
{
    return ptx_at(b, e->first, ptx_mul(b, e->step, ptx_int(m)));
}

static struct point conjugate_if(ptx_builder *b, ptx_val condition, struct point z)
{
    ptx_val im = real_value(b, z.im);
    return (struct point){z.re, real_of(ptx_select(b, condition, ptx_neg(b, im), im))};
}

static void read_pair(const void *kernel, struct butterfly *f)
{
    read_input(kernel, f, own_channel(kernel, f));
}

static void store_spectrum(const void *kernel, struct butterfly *f)
{
    ptx_builder *b = ((const struct tile_kernel *)kernel)->b;
    struct entries e = entries_of(kernel, f);
    for (int m = 0; m < f->radix; m++)
        ptx_store_if(b, e.exist, entry_at(b, &e, m),
                     point_pack(b, conjugate_if(b, e.mirrored, f->points[m])));
}

void generate_input_spectra(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct tile_kernel k = begin_tile_kernel(b, spec, args);
    locate_pair(&k, ptx_add(b, arg_value(b, args, "first_pair"), k.tile));
    transform_tile(b, &k.s->transform, &(struct ports){&k, read_pair, store_spectrum, NULL});
}

static void load_spectrum(const void *kernel, struct butterfly *f)
{
    const struct tile_kernel *k = kernel;
    ptx_builder *b = k->b;
    struct entries e = entries_of(k, f);
    ptx_val zero = ptx_zero(ptx_vec(k->s->transform.type, 2));
    for (int m = 0; m < f->radix; m++)
        f->points[m] = point_unpack(b, ptx_load_or(b, e.exist, entry_at(b, &e, m), zero));
    for (int m = 0; m < f->radix; m++)
        f->points[m] = conjugate_if(b, e.mirrored, f->points[m]);
}

static void write_pair(const void *kernel, struct butterfly *f)
{
    write_output(kernel, f, sliced_output(kernel, own_channel(kernel, f)));
}

void generate_output_tiles(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct tile_kernel k = begin_tile_kernel(b, spec, args);
    locate_pair(&k, ptx_add(b, arg_value(b, args, "first_pair"), k.tile));
    transform_tile(b, &k.s->transform, &(struct ports){&k, NULL, load_spectrum, write_pair});
}

/* For the filter, a block's tile is an output of the slice. */
static void read_taps(const void *kernel, struct butterfly *f)
{
    const struct tile_kernel *k = kernel;
    read_filter(k, f, sliced_output(k, k->tile), own_channel(k, f));
}

/* Multiplying by the conjugate of z, as a correlation does, takes the rows z and i z. Matrices go
 * by frequency, output, row and input. The scale is that of the round trip. */
static void store_matrices(const void *kernel, struct butterfly *f)
{
    const struct tile_kernel *k = kernel;
    ptx_builder *b = k->b;
    struct tensor w = arg_tensor(b, k->args, "w");
    int points = transform_points(&k->s->transform);
    ptx_val outputs = arg_value(b, k->args, "outputs");
    ptx_val entry = ptx_mul(b, f->index, ptx_int(f->radix)), input = own_channel(k, f);
    ptx_val row = ptx_mul(b, w.extent[AXIS_C], ptx_int(2)), rows = ptx_mul(b, row, ptx_int(2));
    ptx_val first =
        ptx_mad(b, ptx_mad(b, entry, outputs, k->tile), rows, ptx_mul(b, input, ptx_int(2)));
    ptx_val kept =
        ptx_and(b, ptx_lt(b, entry, ptx_int(points / 2)), tensor_holds(b, &w, AXIS_C, input));
    ptx_ptr at = ptx_at(b, arg_buffer(b, k->args, "spectra"), first);
    for (int m = 0; m < f->radix; m++) {
        struct point z = point_scaled(f->points[m], 1.0 / points);
        ptx_store_if(b, kept, at, point_pack(b, z));
        ptx_store_if(b, kept, ptx_at(b, at, row), point_pack(b, point_times_i(z)));
        at = ptx_at(b, at, ptx_mul(b, rows, outputs));
    }
}

void generate_filter_spectra(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct tile_kernel k = begin_tile_kernel(b, spec, args);
    transform_tile(b, &k.s->transform, &(struct ports){&k, read_taps, store_matrices, NULL});
}
