/* Fills a patch: a swizzled row of 128 bytes of channels for each position, padding included, or
 * else planar columns. In each round, a thread works out where one position, or a vector of them,
 * lies in the input. */
#include "base/util.h"
#include "ops/conv/padding.h"
#include "ops/gemm/patch_kernel.h"

enum { UNITS = PATCH_ROW_BYTES / 16 };

struct loader {
    ptx_builder *b;
    const struct patch_spec *s;
    const struct signature *args;
    const struct patch_source *source;
    struct tensor x;
    ptx_ptr slot;
};

struct input_pixel {
    ptx_val offset, exists;
    ptx_val column; /* of the padded input */
};

static ptx_val input_column(const struct loader *l, ptx_val column)
{
    return pad_coordinate(l->b, l->s->pad_modes[AXIS_W], column, l->x.extent[AXIS_W]);
}

/* A pair of padding columns comes from the pair that holds its inner one. */
static ptx_val first_column_loaded(const struct loader *l, ptx_val column)
{
    ptx_builder *b = l->b;
    if (l->s->pad_modes[AXIS_W] == PTX_PAD_ZEROS || l->s->pixel_vector < 2)
        return input_column(l, column);
    ptx_val inner = ptx_add(b, column, ptx_shr(b, column, ptx_int(31)));
    return ptx_and(b, input_column(l, inner), ptx_u32(~1U));
}

static struct input_pixel find_input(const struct loader *l, ptx_val row)
{
    ptx_builder *b = l->b;
    const struct window *window = &l->s->window;
    const struct patch_source *source = l->source;
    struct flat_pixel pixel = locate_pixel(b, l->args, ptx_add(b, source->origin.pixel, row));
    ptx_val *at = pixel.at, exists = ptx_lt(b, row, arg_value(b, l->args, "patch_length"));
    ptx_val tap =
        ptx_mad(b, source->slice, ptx_int(window->dilation[AXIS_D]), ptx_int(-window->pad[AXIS_D]));
    at[AXIS_D] = ptx_mad(b, at[AXIS_D], ptx_int(window->stride[AXIS_D]), tap);
    at[AXIS_H] = ptx_sub(b, at[AXIS_H], ptx_int(window->pad[AXIS_H]));
    ptx_val column = ptx_sub(b, at[AXIS_W], ptx_int(l->s->lead));
    at[AXIS_W] = first_column_loaded(l, column);
    for (int axis = AXIS_D; axis < AXIS_W; axis++)
        at[axis] = pad_coordinate(b, l->s->pad_modes[axis], at[axis], l->x.extent[axis]);
    for (int axis = 0; axis < AXES; axis++)
        exists = ptx_and(b, exists, tensor_holds(b, &l->x, axis, at[axis]));
    at[AXIS_C] = ptx_mad(b, source->origin.group, ptx_int(l->s->group_inputs), source->channel);
    return (struct input_pixel){tensor_offset(b, &l->x, at), exists, column};
}

static int chunk_inputs(const struct loader *l)
{
    return l->s->filter.chunk_inputs;
}

/* Whether the chunk has its channel number `c`. Only the last chunk can lack any. */
static ptx_val has_input(const struct loader *l, int c)
{
    int inputs = l->s->group_inputs, count = chunk_inputs(l);
    if (c <= (inputs - 1) % count || inputs < count)
        return ptx_bool(c < inputs);
    return ptx_le(l->b, l->source->channel, ptx_int(inputs - count));
}

static ptx_ptr unit_at(const struct loader *l, ptx_val row, ptx_val unit)
{
    ptx_builder *b = l->b;
    ptx_val swizzled = ptx_xor(b, unit, ptx_and(b, row, ptx_int(UNITS - 1)));
    return ptx_at(b, l->slot, ptx_mul(b, ptx_mad(b, row, ptx_int(UNITS), swizzled), ptx_int(16)));
}

/* Channels last: a warp passes its 32 positions round, and eight lanes copy each. */
static void copy_pixels(const struct loader *l, ptx_val row)
{
    ptx_builder *b = l->b;
    ptx_val lane = ptx_and(b, ptx_thread_id(b, 0), ptx_int(WARP - 1));
    ptx_val unit = ptx_and(b, lane, ptx_int(UNITS - 1));
    ptx_val channel = ptx_mul(b, unit, ptx_int(chunk_inputs(l) / UNITS));
    ptx_val in_group =
        ptx_lt(b, ptx_add(b, l->source->channel, channel), ptx_int(l->s->group_inputs));
    struct input_pixel own = find_input(l, row);
    ptx_val marked = ptx_select(b, own.exists, own.offset, ptx_int(-1)), offsets[UNITS],
            lanes[UNITS];
    for (int i = 0; i < UNITS; i++) {
        lanes[i] = ptx_add(b, ptx_shr(b, lane, ptx_int(3)), ptx_int(i * WARP / UNITS));
        offsets[i] = ptx_shuffle(b, PTX_SHUFFLE_INDEX, marked, lanes[i]);
    }
    for (int i = 0; i < UNITS; i++)
        ptx_copy_async(b, unit_at(l, ptx_add(b, ptx_sub(b, row, lane), lanes[i]), unit),
                       ptx_at(b, ptx_at(b, l->x.base, channel), offsets[i]), 16,
                       ptx_and(b, in_group, ptx_ne(b, offsets[i], ptx_int(-1))));
}

/* Channels first, with one tap: no transposing is needed, so rows are copied as they are. */
static void copy_planes(const struct loader *l, ptx_val position)
{
    ptx_builder *b = l->b;
    int size = ptx_type_size(l->s->math);
    struct input_pixel own = find_input(l, position);
    ptx_ptr first = ptx_at(b, l->x.base, own.offset);
    ptx_val byte = ptx_mul(b, ptx_and(b, position, ptx_int(PLANAR_BOX - 1)), ptx_int(size));
    ptx_val box = ptx_mul(b, ptx_and(b, position, ptx_int(-PLANAR_BOX)), ptx_int(PATCH_ROW_BYTES));
    ptx_if(b, ptx_lt(b, position, arg_value(b, l->args, "patch_length")));
    for (int c = 0; c < min64(round_up(l->s->group_inputs, SLICE_BYTES / size), PLANAR_BOX); c++) {
        ptx_ptr to =
            ptx_at(b, l->slot, ptx_add(b, box, ptx_xor(b, byte, ptx_int((int64_t)c % UNITS * 16))));
        ptx_copy_async(b, ptx_at(b, to, ptx_int((int64_t)c * PATCH_ROW_BYTES)),
                       tensor_step(b, &l->x, first, AXIS_C, ptx_int(c)), l->s->pixel_vector * size,
                       ptx_and(b, own.exists, has_input(l, c)));
    }
    ptx_end_if(b);
}

/* Word `i` of a pixel's unit, from the loads of that unit's channels. */
static ptx_val gather_word(const struct loader *l, const ptx_val *loads, int i, ptx_val is_second)
{
    ptx_builder *b = l->b;
    int last = l->s->pixel_vector - 1;
    if (l->s->math == PTX_TF32) {
        ptx_val value =
            ptx_select(b, is_second, ptx_lane(b, loads[i], last), ptx_lane(b, loads[i], 0));
        return ptx_bitcast(b, ptx_convert(b, value, PTX_TF32), PTX_U32);
    }
    if (!last)
        return ptx_bitcast(b, ptx_pack(b, &loads[i + i], 2), PTX_U32);
    return ptx_permute(b, ptx_bitcast(b, loads[i + i], PTX_U32),
                       ptx_bitcast(b, loads[i + i + 1], PTX_U32),
                       ptx_select(b, is_second, ptx_u32(0x7632), ptx_u32(0x5410)));
}

/* Only replication gives a column of the padding another place in its pair. */
static ptx_val takes_second(const struct loader *l, const struct input_pixel *pair, ptx_val which)
{
    ptx_builder *b = l->b;
    if (l->s->pad_modes[AXIS_W] == PTX_PAD_REPLICATE)
        which = ptx_and(b, input_column(l, ptx_add(b, pair->column, which)), ptx_int(1));
    return ptx_ne(b, which, ptx_int(0));
}

/* Channels first: a warp reads along a row of each channel in turn, all of them in flight together.
 * Half of the lanes store the second pixel of their pair first, to keep off one another's banks. */
static void transpose_pixels(const struct loader *l, ptx_val row)
{
    ptx_builder *b = l->b;
    int vector = l->s->pixel_vector, count = chunk_inputs(l);
    struct input_pixel own = find_input(l, row);
    ptx_ptr first = ptx_ordered(b, ptx_at(b, l->x.base, own.offset));
    ptx_val loads[PATCH_ROW_BYTES / 2], zero = ptx_zero(ptx_vec(first.element, vector));
    for (int c = 0; c < count; c++)
        loads[c] = ptx_load_or(b, ptx_and(b, own.exists, has_input(l, c)),
                               tensor_step(b, &l->x, first, AXIS_C, ptx_int(c)), zero);
    ptx_warp_barrier(b); /* keeps the assembler from delaying some loads */
    ptx_val flip = ptx_and(b, ptx_shr(b, row, ptx_int(3)), ptx_int(vector - 1)), words[4];
    for (int unit = 0; unit < UNITS; unit++)
        for (int index = 0; index < vector; index++) {
            ptx_val which = ptx_xor(b, flip, ptx_int(index));
            for (int i = 0; i < 4; i++)
                words[i] =
                    gather_word(l, &loads[unit * count / UNITS], i, takes_second(l, &own, which));
            ptx_ptr to = unit_at(l, ptx_add(b, row, which), ptx_int(unit));
            ptx_store_if(b, ptx_lt(b, row, arg_value(b, l->args, "patch_length")),
                         ptx_as(to, PTX_U32), ptx_pack(b, words, 4));
        }
}

/* With one tap, a team spends its time waiting for memory, so it asks L2 for its next patch too.
 * Neighbouring lanes share a line of each channel, and so take different channels. */
static void prefetch_next(struct loader l, ptx_val row)
{
    ptx_builder *b = l.b;
    const struct patch_spec *s = l.s;
    struct patch_source next = *l.source;
    ptx_val tiles =
        ptx_add(b, ptx_div31(b, next.channel, ptx_int(chunk_inputs(&l))), ptx_int(s->teams));
    next.channel = ptx_mul(b, split_by(b, &tiles, ceil_div(s->group_inputs, chunk_inputs(&l))),
                           ptx_int(chunk_inputs(&l)));
    tiles = ptx_mul(b, tiles, ptx_div31(b, ptx_grid_size(b, 0), ptx_int(tiles_across(&s->tiling))));
    next.origin.pixel = ptx_mad(b, tiles, ptx_int(tile_pixels(&s->tiling.tile)), next.origin.pixel);
    l.source = &next;
    struct input_pixel own = find_input(&l, row);
    for (int first = 0; first < min64(chunk_inputs(&l), s->group_inputs); first += UNITS) {
        ptx_val channel =
            ptx_add(b, ptx_and(b, ptx_thread_id(b, 0), ptx_int(UNITS - 1)), ptx_int(first));
        ptx_ptr line = tensor_step(b, &l.x, ptx_at(b, l.x.base, own.offset), AXIS_C, channel);
        ptx_if(b, ptx_and(b, own.exists,
                          ptx_lt(b, ptx_add(b, next.channel, channel), ptx_int(s->group_inputs))));
        ptx_prefetch(b, line);
        ptx_end_if(b);
    }
}

/* Whole warps take each round. A slot has room for all that they copy with channels last. */
void load_patch(ptx_builder *b, const struct patch_spec *s, const struct signature *args,
                const struct patch_source *source, ptx_ptr slot)
{
    struct loader l = {b, s, args, source, arg_tensor(b, args, "x"), slot};
    int vector = (int)max64(s->pixel_vector, 1);
    bool planar = s->tiling.tile.planar_columns;
    int team = PATCH_LOADERS / s->teams;
    ptx_val thread =
        ptx_and(b, ptx_thread_id(b, 0), ptx_int(s->teams > 1 ? team - 1 : WARPGROUP - 1));
    ptx_val length = arg_value(b, args, "patch_length"), row;
    length = ptx_and(b, ptx_add(b, length, ptx_int(WARP * vector - 1)),
                     ptx_int(-WARP * (int64_t)vector));
    ptx_for(b, &row, ptx_mul(b, thread, ptx_int(vector)), length, ptx_int((int64_t)team * vector));
    if (s->prefetches)
        prefetch_next(l, row);
    (planar ? copy_planes : s->pixel_vector ? transpose_pixels : copy_pixels)(&l, row);
    ptx_end_for(b);
    if (planar || !s->pixel_vector) {
        ptx_copy_commit(b);
        ptx_copy_wait(b, 0);
    }
}
