/* A block owns a tile of pixels by output channels of one group, and walks the whole reduction in
 * steps. Blocks that share their pixels are neighbours, so the input comes from memory once.
 *
 * Loaders run ahead of the products, into rings of tiles in shared memory, and fragments are read
 * one slice ahead. A step has one barrier, which says both that the coming tiles are full and that
 * the last ones may be refilled. Where it stands depends on how the tiles are copied.
 */
#include "ops/cooperative/kernel.h"

#include "base/util.h"

#include <ptxgen/tensor_core.h>

struct kernel {
    ptx_builder *b;
    const struct cooperative_spec *s;
    const struct multiplier *multiplier;
    ptx_val steps;
    struct loader loaders[OPERANDS];
    struct factor factors[SIDES];
    struct sums sums, totals;
    int slices;      /* of a step */
    int async_ahead; /* 0 if nothing is copied by cp.async */
    ptx_var carried[SIDES][MAX_FRAGMENTS];
    struct fragments fragments[SIDES];
};

static void start_operands(struct kernel *k, const struct block_operands *operands)
{
    for (int operand = 0; operand < OPERANDS; operand++) {
        const struct loader_spec *s = &k->s->loaders[operand];
        loader_start(k->b, &k->loaders[operand], s, &operands->matrices[operand],
                     operands->first_lines[operand]);
        enum side side = side_of(k->s, operand);
        k->factors[side] = (struct factor){&k->s->product, side, &s->tile};
        k->sums.spread[side] = k->multiplier->spread(k->b, &k->factors[side]);
        if (s->async)
            k->async_ahead = s->ahead;
    }
}

enum route { THROUGH_REGISTERS, BY_ASYNC_COPY };

static void fetch_all(struct kernel *k, enum route route, ptx_val step)
{
    for (int operand = 0; operand < OPERANDS; operand++)
        if (k->s->loaders[operand].async == (route == BY_ASYNC_COPY))
            loader_fetch(k->b, &k->loaders[operand], step);
}

static void fill_rings(struct kernel *k)
{
    ptx_builder *b = k->b;
    const struct loader_spec *pixels = &k->s->loaders[PIXELS];
    if (loader_has_table(pixels))
        ptx_barrier(b);
    fetch_all(k, THROUGH_REGISTERS, ptx_u32(0));
    if (k->async_ahead) {
        ptx_val step;
        ptx_for(b, &step, ptx_int(0), ptx_int(k->async_ahead), ptx_int(1));
        fetch_all(k, BY_ASYNC_COPY, step);
        ptx_copy_commit(b);
        if (pixels->async && loader_has_table(pixels))
            ptx_barrier(b);
        ptx_end_for(b);
    }
}

static void await_tiles(struct kernel *k, int pending)
{
    if (k->async_ahead)
        ptx_copy_wait(k->b, pending);
    ptx_barrier(k->b);
}

static void read_slice(struct kernel *k, ptx_val step, int slice, struct fragments out[SIDES])
{
    for (int operand = 0; operand < OPERANDS; operand++) {
        enum side side = side_of(k->s, operand);
        k->multiplier->read(k->b, &k->factors[side],
                            loader_slot(k->b, &k->s->loaders[operand], step),
                            slice * k->s->product.slice, &out[side]);
    }
}

/* Starts the copies for a later step, unless a ring holds the whole reduction. The two operands go
 * with different slices, so that they fall between the products. */
static void copy_ahead(struct kernel *k, ptx_val step, int slice)
{
    for (int operand = 0; operand < OPERANDS; operand++) {
        const struct loader_spec *s = &k->s->loaders[operand];
        if (s->async && s->ahead < k->s->steps && slice == (k->slices > 2 ? operand : 0))
            loader_fetch(k->b, &k->loaders[operand], ptx_add(k->b, step, ptx_int(s->ahead)));
    }
}

/* Multiplies the fragments at hand, and takes others in their place. */
static void multiply_and_take(struct kernel *k, const struct fragments next[SIDES])
{
    k->multiplier->multiply(k->b, k->factors, k->fragments, &k->sums);
    for (int side = 0; side < SIDES; side++)
        k->fragments[side] = next[side];
}

/* Starts with the fragments of the step's first slice, and leaves those of its last. */
static void multiply_all_but_last(struct kernel *k, ptx_val step)
{
    for (int slice = 0; slice < k->slices - 1; slice++) {
        struct fragments next[SIDES];
        read_slice(k, step, slice + 1, next);
        copy_ahead(k, step, slice);
        multiply_and_take(k, next);
    }
    if (k->async_ahead)
        ptx_copy_commit(k->b);
}

enum carry { DECLARE, TAKE, LEAVE };

/* Fragments go round the loop in variables. */
static void carry_fragments(struct kernel *k, enum carry carry)
{
    for (int side = 0; side < SIDES; side++)
        for (int i = 0; i < k->fragments[side].count; i++) {
            ptx_val *fragment = &k->fragments[side].at[i];
            if (carry == DECLARE)
                k->carried[side][i] = ptx_var_new(k->b, *fragment);
            else if (carry == TAKE)
                *fragment = ptx_get(k->b, k->carried[side][i]);
            else
                ptx_set(k->b, k->carried[side][i], *fragment);
        }
}

static void clear_sums(struct kernel *k, struct sums *sums)
{
    for (int i = 0; i < sums_count(&k->sums); i++)
        sums->at[i] = ptx_var_new(k->b, ptx_zero(sum_type(k->s->product.math)));
}

/* Rounding errors grow with the length of a sum, so a long one is cut into parts. */
static void fold_if_due(struct kernel *k, ptx_val step)
{
    int terms = product_is_split(&k->s->product) ? SPLIT_FOLD_TERMS : LONGEST_SUM / 4;
    ptx_builder *b = k->b;
    if (!k->s->folds)
        return;
    ptx_val left = ptx_sub(b, ptx_sub(b, k->steps, ptx_int(1)), step);
    ptx_val period = ptx_int(terms / k->s->loaders[PIXELS].tile.depth);
    ptx_if(b, ptx_eq(b, ptx_rem(b, left, period), ptx_int(0)));
    for (int i = 0; i < sums_count(&k->sums); i++) {
        ptx_var sum = k->sums.at[i], total = k->totals.at[i];
        ptx_set(b, total, ptx_add(b, ptx_get(b, total), ptx_get(b, sum)));
        ptx_set(b, sum, ptx_zero(sum_type(k->s->product.math)));
    }
    ptx_end_if(b);
}

/* With cp.async alone, the barrier comes before the last slice, whose products then hide the wait
 * for the next step's first fragments. */
static void reduce_with_async_copies(struct kernel *k)
{
    ptx_builder *b = k->b;
    struct fragments next[SIDES];
    ptx_val step;
    await_tiles(k, k->async_ahead - 1);
    read_slice(k, ptx_u32(0), 0, k->fragments);
    carry_fragments(k, DECLARE);
    ptx_for(b, &step, ptx_int(0), k->steps, ptx_int(1));
    carry_fragments(k, TAKE);
    multiply_all_but_last(k, step);
    await_tiles(k, k->async_ahead - 1);
    read_slice(k, ptx_add(b, step, ptx_int(1)), 0, next);
    multiply_and_take(k, next);
    carry_fragments(k, LEAVE);
    fold_if_due(k, step);
    ptx_end_for(b);
}

/* Loaded registers are first touched in the next turn of the loop. Within one turn, the assembler
 * would move that ahead of the products, and the warp would wait there for memory. */
static void reduce_through_registers(struct kernel *k)
{
    ptx_builder *b = k->b;
    ptx_val step;
    ptx_for(b, &step, ptx_int(0), k->steps, ptx_int(1));
    for (int operand = 0; operand < OPERANDS; operand++)
        loader_deposit(b, &k->loaders[operand], step);
    await_tiles(k, k->async_ahead - 1);
    if (k->s->steps > 1)
        fetch_all(k, THROUGH_REGISTERS, ptx_add(b, step, ptx_int(1)));
    read_slice(k, step, 0, k->fragments);
    multiply_all_but_last(k, step);
    k->multiplier->multiply(b, k->factors, k->fragments, &k->sums);
    fold_if_due(k, step);
    ptx_end_for(b);
}

static void reduce(struct kernel *k)
{
    clear_sums(k, &k->sums);
    k->totals = k->sums;
    if (k->s->folds)
        clear_sums(k, &k->totals);
    if (k->s->loaders[PIXELS].async && k->s->loaders[WEIGHTS].async)
        reduce_with_async_copies(k);
    else
        reduce_through_registers(k);
    await_tiles(k, 0);
}

void multiply_operands(ptx_builder *b, const struct cooperative_spec *s,
                       const struct block_operands *operands, struct sums *sums)
{
    struct kernel k = {b, s, multiplier_of(&s->product), operands->steps,
                       .slices = s->loaders[PIXELS].tile.depth / s->product.slice};
    ptx_launch_bounds(b, product_threads(&s->product), s->resident);
    ptx_section(b, "find this thread's lines");
    start_operands(&k, operands);
    await_inputs(b);
    ptx_section(b, "fill the rings");
    fill_rings(&k);
    if (operands->place)
        prepare_writing(b, &s->writer, operands->matrices[PIXELS].args, operands->place);
    ptx_section(b, "multiply");
    reduce(&k);
    *sums = k.totals;
}

static struct block_place locate_block(ptx_builder *b, const struct cooperative_spec *s)
{
    struct block_place place;
    ptx_val index = ptx_block_id(b, 0), channel_tile = split_by(b, &index, s->channel_tiles);
    place.channel = ptx_mul(b, channel_tile, ptx_int(tile_lines(s, WEIGHTS)));
    place.group = split_by(b, &index, s->groups);
    place.pixel = ptx_mul(b, index, ptx_int(tile_lines(s, PIXELS)));
    return place;
}

void generate_cooperative(ptx_builder *b, const void *spec, const struct signature *args)
{
    const struct cooperative_spec *s = spec;
    struct block_place place = locate_block(b, s);
    struct block_operands operands = {
        {arg_matrix(b, args, "x", &s->loaders[PIXELS].form, place.group),
         arg_matrix(b, args, "w", &s->loaders[WEIGHTS].form, place.group)},
        {place.pixel, place.channel},
        ptx_u32((uint32_t)s->steps),
        &place,
    };
    struct sums sums;
    multiply_operands(b, s, &operands, &sums);
    write_sums(b, &s->writer, args, &place, &sums);
}
