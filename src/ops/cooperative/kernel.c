/* A block owns a tile of pixels by output channels of one group, and walks the whole reduction in
 * steps. Blocks that share their pixels are neighbours, so the input comes from memory once.
 *
 * Two pipelines hide latency. Loaders run some steps ahead, into rings of tiles in shared memory.
 * Fragments are read one slice ahead, also across the step's only barrier: it comes before the last
 * slice is multiplied, and says both that the next tiles are full and that these may be refilled.
 */
#include "ops/cooperative/kernel.h"

#include "base/util.h"

#include <ptxgen/tensor_core.h>

struct kernel {
    ptx_builder *b;
    const struct cooperative_spec *s;
    const struct multiplier *multiplier;
    struct block_place place;
    struct loader loaders[OPERANDS];
    struct factor factors[SIDES];
    struct sums sums, totals;
    int async_ahead; /* 0 if nothing is copied by cp.async */
    ptx_var carried[SIDES][MAX_FRAGMENTS];
    struct fragments fragments[SIDES];
};

static void locate_block(struct kernel *k)
{
    ptx_builder *b = k->b;
    ptx_val index = ptx_block_id(b, 0), channel_tile = split_by(b, &index, k->s->channel_tiles);
    k->place.channel = ptx_mul(b, channel_tile, ptx_int(tile_lines(k->s, WEIGHTS)));
    k->place.group = split_by(b, &index, k->s->groups);
    k->place.pixel = ptx_mul(b, index, ptx_int(tile_lines(k->s, PIXELS)));
}

static void start_operands(struct kernel *k, const struct signature *args)
{
    for (int operand = 0; operand < OPERANDS; operand++) {
        const struct loader_spec *s = &k->s->loaders[operand];
        struct matrix matrix =
            arg_matrix(k->b, args, operand == PIXELS ? "x" : "w", &s->form, k->place.group);
        loader_start(k->b, &k->loaders[operand], s, &matrix,
                     operand == PIXELS ? k->place.pixel : k->place.channel);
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

static void deposit_all(struct kernel *k, ptx_val step)
{
    for (int operand = 0; operand < OPERANDS; operand++)
        loader_deposit(k->b, &k->loaders[operand], step);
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
    deposit_all(k, ptx_u32(0));
}

static void await_tiles(struct kernel *k, int pending)
{
    if (k->async_ahead)
        ptx_copy_wait(k->b, pending);
    ptx_barrier(k->b);
}

static void read_slice(struct kernel *k, ptx_val step, int term, struct fragments out[SIDES])
{
    for (int operand = 0; operand < OPERANDS; operand++) {
        enum side side = side_of(k->s, operand);
        k->multiplier->read(k->b, &k->factors[side],
                            loader_slot(k->b, &k->s->loaders[operand], step), term, &out[side]);
    }
}

/* The two operands' copies go with different slices, so that they fall between the products. A ring
 * that holds the whole reduction needs no more. */
static void copy_ahead(struct kernel *k, ptx_val step, int slice, int slices)
{
    for (int operand = 0; operand < OPERANDS && k->async_ahead < k->s->steps; operand++)
        if (k->s->loaders[operand].async && slice == (slices > 2 ? operand : 0))
            loader_fetch(k->b, &k->loaders[operand], ptx_add(k->b, step, ptx_int(k->async_ahead)));
}

/* Registers are loaded again as soon as they are stored, which gives the loads a whole step. */
static void turn_rings(struct kernel *k, ptx_val next_step)
{
    if (k->s->steps > 1)
        deposit_all(k, next_step);
    if (k->async_ahead)
        ptx_copy_commit(k->b);
    await_tiles(k, k->async_ahead - 1);
    if (k->s->steps > 2)
        fetch_all(k, THROUGH_REGISTERS, ptx_add(k->b, next_step, ptx_int(1)));
}

/* Takes the fragments of the step's first slice, and leaves those of the next step's. */
static void multiply_step(struct kernel *k, ptx_val step)
{
    int slice = k->s->product.slice, slices = k->s->loaders[PIXELS].tile.depth / slice;
    ptx_val next_step = ptx_add(k->b, step, ptx_int(1));
    for (int i = 0; i < slices; i++) {
        struct fragments next[SIDES];
        if (i == slices - 1)
            turn_rings(k, next_step);
        read_slice(k, i == slices - 1 ? next_step : step, (i + 1) % slices * slice, next);
        copy_ahead(k, step, i, slices);
        k->multiplier->multiply(k->b, k->factors, k->fragments, &k->sums);
        for (int side = 0; side < SIDES; side++)
            k->fragments[side] = next[side];
    }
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
    enum { FOLD_EVERY = LONGEST_SUM / 4 };
    ptx_builder *b = k->b;
    ptx_val left = ptx_sub(b, ptx_int(k->s->steps - 1), step);
    ptx_val period = ptx_int(FOLD_EVERY / k->s->loaders[PIXELS].tile.depth);
    ptx_if(b, ptx_eq(b, ptx_rem(b, left, period), ptx_int(0)));
    for (int i = 0; i < sums_count(&k->sums); i++) {
        ptx_var sum = k->sums.at[i], total = k->totals.at[i];
        ptx_set(b, total, ptx_add(b, ptx_get(b, total), ptx_get(b, sum)));
        ptx_set(b, sum, ptx_zero(sum_type(k->s->product.math)));
    }
    ptx_end_if(b);
}

static void reduce(struct kernel *k)
{
    ptx_builder *b = k->b;
    ptx_val step;
    clear_sums(k, &k->sums);
    k->totals = k->sums;
    if (k->s->folds)
        clear_sums(k, &k->totals);
    await_tiles(k, k->async_ahead - 1);
    if (k->s->steps > 1)
        fetch_all(k, THROUGH_REGISTERS, ptx_u32(1));
    read_slice(k, ptx_u32(0), 0, k->fragments);
    carry_fragments(k, DECLARE);
    ptx_for(b, &step, ptx_int(0), ptx_int(k->s->steps), ptx_int(1));
    carry_fragments(k, TAKE);
    multiply_step(k, step);
    carry_fragments(k, LEAVE);
    if (k->s->folds)
        fold_if_due(k, step);
    ptx_end_for(b);
    await_tiles(k, 0);
}

void generate_cooperative(ptx_builder *b, const void *spec, const struct signature *args)
{
    const struct cooperative_spec *s = spec;
    struct kernel k = {b, s, multiplier_of(&s->product)};
    ptx_launch_bounds(b, product_threads(&s->product), s->resident);
    ptx_section(b, "find this thread's lines");
    locate_block(&k);
    start_operands(&k, args);
    await_inputs(b);
    ptx_section(b, "fill the rings");
    fill_rings(&k);
    ptx_section(b, "multiply");
    reduce(&k);
    write_sums(b, &s->writer, args, &k.place, &k.totals);
}
