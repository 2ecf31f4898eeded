/* The forward resize for rows that are contiguous in y, which is bound by writing them.
 *
 * A thread owns 16 bytes of a row and walks down a band of rows. Its columns' offsets and weights
 * are worked out once. It keeps the last few rows of x in registers, already resampled along W, so
 * a row of x is read once for all the rows of y that it bears on, and an output costs only the
 * multiply-adds along H. The threads that share a band make a strip; a warp stores one run.
 *
 * Rows whose length is no multiple of 16 bytes start at every alignment. Then a thread's elements
 * are spread along the row, and a block collects whole strips in shared memory. Those are one run
 * of y, which it writes in aligned vectors.
 */
#include "ops/resize/strip.h"

#include "ops/resize/sampler.h"

/* Elements of a row that one load serves. */
struct column {
    ptx_val element;                  /* the first, counted along y's row */
    ptx_val offsets[MAX_FILTER_TAPS]; /* into a row of x */
    ptx_val weights[MAX_FILTER_TAPS];
};

struct strip_kernel {
    ptx_builder *b;
    const struct strip_spec *s;
    const struct signature *args;
    struct tensor x, y;
    struct sampler sampler[AXES];
    ptx_val at[AXES]; /* the start of the strip's first row */
    ptx_val end_row;
    struct column columns[STRIP_MAX_LANES];
    ptx_ptr slices[MAX_FILTER_TAPS]; /* the planes of x that the strip reads */
    ptx_val slice_weights[MAX_FILTER_TAPS];
    ptx_var window[MAX_FILTER_TAPS][STRIP_MAX_LANES]; /* the last rows of x, oldest first */
};

static ptx_val size(struct strip_kernel *k, const char *name)
{
    return arg_value(k->b, k->args, name);
}

static bool copies(const struct strip_kernel *k)
{
    return k->sampler[AXIS_W].taps == 1;
}

static void locate_strip(struct strip_kernel *k, ptx_val strip, ptx_val at[AXES])
{
    ptx_builder *b = k->b;
    if (k->s->planes_first)
        at[AXIS_C] = split_by(b, &strip, k->s->planes);
    at[AXIS_W] = ptx_u32(0);
    at[AXIS_H] = ptx_mul(b, split_by_arg(b, &strip, k->args, "bands"), size(k, "height"));
    at[AXIS_D] = split_by_arg(b, &strip, k->args, "depth");
    if (!k->s->planes_first)
        at[AXIS_C] = split_by(b, &strip, k->s->planes);
    at[AXIS_N] = strip;
}

/* Elements past the end of the row act as its last, and are not stored. */
static struct column column_at(struct strip_kernel *k, ptx_val element)
{
    ptx_builder *b = k->b;
    const struct sampler *sampler = &k->sampler[AXIS_W];
    struct column column = {element};
    if (k->s->store_lanes < k->s->lanes)
        element = ptx_min(b, element, ptx_sub(b, size(k, "row"), ptx_int(1)));
    ptx_val channel = ptx_convert(b, split_by(b, &element, k->s->pixel), PTX_S32);
    ptx_val start = ptx_mul(b, channel, ptx_convert(b, k->x.stride[AXIS_C], PTX_S32));
    struct footprint footprint = footprint_of(sampler, element);
    for (int tap = 0; tap < sampler->taps; tap++) {
        ptx_val input = clamp_to_input(sampler, ptx_add(b, footprint.first, ptx_int(tap)));
        column.offsets[tap] = ptx_mad(b, ptx_convert(b, input, PTX_S32),
                                      ptx_convert(b, k->x.stride[AXIS_W], PTX_S32), start);
        column.weights[tap] = tap_weight(sampler, &footprint, tap);
    }
    return column;
}

static void find_columns(struct strip_kernel *k, ptx_val place)
{
    ptx_builder *b = k->b;
    const struct strip_spec *s = k->s;
    for (int lane = 0; lane < s->lanes; lane += s->load_lanes) {
        ptx_val piece = ptx_mad(b, size(k, "width"), ptx_int(lane / s->store_lanes), place);
        k->columns[lane] = column_at(
            k, ptx_mad(b, piece, ptx_int(s->store_lanes), ptx_int(lane % s->store_lanes)));
    }
}

static void find_slices(struct strip_kernel *k)
{
    ptx_builder *b = k->b;
    const struct sampler *sampler = &k->sampler[AXIS_D];
    struct footprint footprint = footprint_of(sampler, k->at[AXIS_D]);
    for (int tap = 0; tap < sampler->taps; tap++) {
        ptx_val input = clamp_to_input(sampler, ptx_add(b, footprint.first, ptx_int(tap)));
        k->slices[tap] = tensor_at(
            b, &k->x, (ptx_val[]){k->at[AXIS_N], k->at[AXIS_C], input, ptx_u32(0), ptx_u32(0)});
        k->slice_weights[tap] = tap_weight(sampler, &footprint, tap);
    }
}

static ptx_ptr input_row(struct strip_kernel *k, int slice, ptx_val point)
{
    return tensor_step(k->b, &k->x, k->slices[slice], AXIS_H,
                       clamp_to_input(&k->sampler[AXIS_H], point));
}

/* Asks for all the strip's rows of x at once, so that it waits for memory only once. */
static void prefetch_rows(struct strip_kernel *k)
{
    ptx_builder *b = k->b;
    const struct sampler *sampler = &k->sampler[AXIS_H];
    ptx_val point;
    ptx_for(b, &point, footprint_of(sampler, k->at[AXIS_H]).first,
            footprint_of(sampler, ptx_sub(b, k->end_row, ptx_int(1))).end, ptx_int(1));
    for (int slice = 0; slice < k->sampler[AXIS_D].taps; slice++)
        for (int lane = 0; lane < k->s->lanes; lane += k->s->store_lanes)
            ptx_prefetch(b, ptx_at(b, input_row(k, slice, point), k->columns[lane].offsets[0]));
    ptx_end_for(b);
}

static ptx_val weighted_sum(ptx_builder *b, const ptx_val *values, const ptx_val *weights,
                            int count)
{
    ptx_val sum = count > 1 ? ptx_mul(b, values[0], weights[0]) : values[0];
    for (int i = 1; i < count; i++)
        sum = ptx_fma(b, values[i], weights[i], sum);
    return sum;
}

static ptx_val load_tap(struct strip_kernel *k, ptx_ptr row, int lane, int tap)
{
    ptx_builder *b = k->b;
    int lanes = k->s->load_lanes;
    ptx_ptr first = ptx_at(b, row, k->columns[lane - lane % lanes].offsets[tap]);
    ptx_val value = ptx_lane(b, ptx_load_vec(b, first, lanes), lane % lanes);
    return copies(k) ? value : ptx_convert(b, value, k->s->filter.sum);
}

/* One of the thread's elements in a row of x, resampled along W and D. */
static ptx_val resample(struct strip_kernel *k, ptx_val point, int lane)
{
    const struct column *column = &k->columns[lane - lane % k->s->load_lanes];
    ptx_val taps[MAX_FILTER_TAPS] = {0}, slices[MAX_FILTER_TAPS] = {0};
    for (int slice = 0; slice < k->sampler[AXIS_D].taps; slice++) {
        for (int tap = 0; tap < k->sampler[AXIS_W].taps; tap++)
            taps[tap] = load_tap(k, input_row(k, slice, point), lane, tap);
        slices[slice] = weighted_sum(k->b, taps, column->weights, k->sampler[AXIS_W].taps);
    }
    return weighted_sum(k->b, slices, k->slice_weights, k->sampler[AXIS_D].taps);
}

/* Sums are kept one to a variable, and copies packed as they are stored. */
static int lanes_in_variable(const struct strip_kernel *k)
{
    return copies(k) ? k->s->store_lanes : 1;
}

static void push_row(struct strip_kernel *k, ptx_val point)
{
    ptx_builder *b = k->b;
    int newest = k->sampler[AXIS_H].taps - 1, packed = lanes_in_variable(k);
    ptx_val values[STRIP_MAX_LANES];
    for (int lane = 0; lane < k->s->lanes; lane++)
        values[lane] = resample(k, point, lane);
    for (int lane = 0; lane < k->s->lanes; lane += packed) {
        for (int tap = 0; tap < newest; tap++)
            ptx_set(b, k->window[tap][lane], ptx_get(b, k->window[tap + 1][lane]));
        ptx_set(b, k->window[newest][lane], ptx_pack(b, &values[lane], packed));
    }
}

/* The elements of one store, from `lane` on. */
static ptx_val blend_rows(struct strip_kernel *k, const struct footprint *footprint, int lane)
{
    ptx_builder *b = k->b;
    const struct sampler *sampler = &k->sampler[AXIS_H];
    if (copies(k))
        return ptx_get(b, k->window[0][lane]);
    ptx_val rows[MAX_FILTER_TAPS] = {0}, weights[MAX_FILTER_TAPS] = {0}, sums[STRIP_MAX_LANES];
    for (int i = 0; i < k->s->store_lanes; i++) {
        for (int tap = 0; tap < sampler->taps; tap++) {
            rows[tap] = ptx_get(b, k->window[tap][lane + i]);
            weights[tap] = tap_weight(sampler, footprint, tap);
        }
        sums[i] = weighted_sum(b, rows, weights, sampler->taps);
    }
    return ptx_convert(b, ptx_pack(b, sums, k->s->store_lanes), k->y.base.element);
}

static void store_row(struct strip_kernel *k, const struct footprint *footprint, ptx_ptr row)
{
    ptx_builder *b = k->b;
    const struct strip_spec *s = k->s;
    ptx_val pieces[STRIP_MAX_LANES];
    for (int lane = 0; lane < s->lanes; lane += s->store_lanes)
        pieces[lane] = blend_rows(k, footprint, lane);
    for (int lane = 0; lane < s->lanes; lane += s->store_lanes) {
        ptx_val element = k->columns[lane].element;
        ptx_store_if(b, lane ? ptx_lt(b, element, size(k, "row")) : ptx_bool(true),
                     ptx_at(b, row, element), pieces[lane]);
    }
}

static void clear_window(struct strip_kernel *k)
{
    int packed = lanes_in_variable(k);
    ptx_type type = ptx_vec(copies(k) ? k->y.base.element : k->s->filter.sum, packed);
    for (int tap = 0; tap < k->sampler[AXIS_H].taps; tap++)
        for (int lane = 0; lane < k->s->lanes; lane += packed)
            k->window[tap][lane] = ptx_var_new(k->b, ptx_zero(type));
}

/* `plane` is where row 0 of the strip's plane would go. */
static void walk_band(struct strip_kernel *k, ptx_ptr plane)
{
    ptx_builder *b = k->b;
    clear_window(k);
    ptx_var unread = ptx_var_new(b, ptx_s32(INT32_MIN));
    ptx_val row, point;
    ptx_for(b, &row, k->at[AXIS_H], k->end_row, ptx_int(1));
    struct footprint footprint = footprint_of(&k->sampler[AXIS_H], row);
    ptx_for(b, &point, ptx_max(b, ptx_get(b, unread), footprint.first), footprint.end, ptx_int(1));
    push_row(k, point);
    ptx_end_for(b);
    ptx_set(b, unread, footprint.end);
    store_row(k, &footprint, tensor_step(b, &k->y, plane, AXIS_H, row));
    ptx_end_for(b);
}

static void set_up(struct strip_kernel *k, ptx_val strip, ptx_val place)
{
    ptx_builder *b = k->b;
    ptx_section(b, "find the columns");
    locate_strip(k, strip, k->at);
    k->end_row = ptx_min(b, ptx_add(b, k->at[AXIS_H], size(k, "height")), k->y.extent[AXIS_H]);
    find_slices(k);
    find_columns(k, place);
    ptx_if(b, ptx_ne(b, size(k, "prefetches"), ptx_int(0)));
    prefetch_rows(k);
    ptx_end_if(b);
    ptx_section(b, "walk down the band");
}

static void write_directly(struct strip_kernel *k)
{
    ptx_builder *b = k->b;
    ptx_val strip = ptx_global_id(b, 0), place = split_by_arg(b, &strip, k->args, "width");
    ptx_return_if(b, ptx_ge(b, strip, size(k, "strips")));
    set_up(k, strip, place);
    ptx_val plane[] = {k->at[AXIS_N], k->at[AXIS_C], k->at[AXIS_D], ptx_u32(0), ptx_u32(0)};
    walk_band(k, tensor_at(b, &k->y, plane));
}

/* ---- Through shared memory, where y is dense ---- */

/* How many elements of y come before a strip. */
static ptx_val start_of(struct strip_kernel *k, ptx_val strip)
{
    ptx_val at[AXES];
    locate_strip(k, strip, at);
    return tensor_offset(k->b, &k->y, at);
}

/* Copies the elements from `first` to `end`: whole vectors, then what is left at either end. */
static void flush(struct strip_kernel *k, ptx_ptr to, ptx_ptr from, ptx_val first, ptx_val end)
{
    ptx_builder *b = k->b;
    ptx_val lanes = ptx_int(k->s->lanes), thread = ptx_thread_id(b, 0), at;
    ptx_val whole = ptx_int(-k->s->lanes);
    ptx_val head = ptx_and(b, ptx_add(b, first, ptx_int(k->s->lanes - 1)), whole);
    ptx_val tail = ptx_max(b, ptx_and(b, end, whole), head);
    ptx_for(b, &at, ptx_mul(b, thread, lanes), tail, ptx_mul(b, ptx_block_size(b, 0), lanes));
    ptx_store_if(b, ptx_ge(b, at, head), ptx_at(b, to, at),
                 ptx_load_vec(b, ptx_at(b, from, at), k->s->lanes));
    ptx_end_for(b);
    at = ptx_add(b, first, thread);
    at = ptx_select(b, ptx_lt(b, at, head), at, ptx_add(b, at, ptx_sub(b, tail, head)));
    ptx_if(b, ptx_lt(b, at, end));
    ptx_store(b, ptx_at(b, to, at), ptx_load(b, ptx_at(b, from, at)));
    ptx_end_if(b);
}

/* Shared memory mirrors y from the start of the cache line in which the block's run begins. */
static void write_staged(struct strip_kernel *k)
{
    ptx_builder *b = k->b;
    ptx_ptr stage = ptx_shared_dynamic(b, k->y.base.element);
    ptx_val first = ptx_mul(b, ptx_block_id(b, 0), size(k, "batch"));
    ptx_val end = ptx_min(b, ptx_add(b, first, size(k, "batch")), size(k, "strips"));
    ptx_val start = start_of(k, first);
    ptx_val base = ptx_and(b, start, ptx_int(-STRIP_LINE_BYTES / ptx_type_size(stage.element)));
    ptx_val strip = ptx_thread_id(b, 0), place = split_by_arg(b, &strip, k->args, "width");
    strip = ptx_add(b, first, strip);
    ptx_if(b, ptx_lt(b, strip, end));
    set_up(k, strip, place);
    ptx_val plane[] = {k->at[AXIS_N], k->at[AXIS_C], k->at[AXIS_D], ptx_u32(0), ptx_u32(0)};
    walk_band(k, ptx_at(b, stage, ptx_sub(b, tensor_offset(b, &k->y, plane), base)));
    ptx_end_if(b);
    ptx_barrier(b);
    ptx_section(b, "write the run");
    flush(k, ptx_at(b, k->y.base, base), stage, ptx_convert(b, ptx_sub(b, start, base), PTX_U32),
          ptx_convert(b, ptx_sub(b, start_of(k, end), base), PTX_U32));
}

void generate_strip(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct strip_kernel k = {b, spec, args, arg_tensor(b, args, "x"), arg_tensor(b, args, "y")};
    if (k.s->staged)
        ptx_launch_bounds(b, STRIP_MAX_THREADS, 1);
    for (int axis = AXIS_D; axis < AXES; axis++)
        k.sampler[axis] = arg_sampler(b, args, &k.s->filter, axis, k.x.extent[axis]);
    if (k.s->staged)
        write_staged(&k);
    else
        write_directly(&k);
}
