/* The thin gradient's kernel. A warp keeps its sums in registers from the first tile to the last.
 *
 * The boxes form a ring of stages, filled ahead of the products, with one barrier for each tile.
 * Parts take turns over the tiles, so that neighbouring tiles meet their halos in L2.
 *
 * An element's place in a box is an offset for its line (a row or column of the product) plus one
 * for its pixel. A tile's inner extents are powers of two, so the offsets of a pixel's bits add up.
 */
#include "base/util.h"
#include "ops/cooperative/split.h"
#include "ops/wgrad/thin.h"

#include <ptxgen/tensor_core.h>

enum { QUAD = 4, UNROLLED_PRODUCTS = 32 };

struct kernel {
    ptx_builder *b;
    const struct thin_wgrad *s;
    const struct signature *args;
    struct weight_place place;
    struct stream streams[SIDES];
    ptx_val slab_channel[SIDES], bundle_warp, pixel_warp, first_line[SIDES];
    ptx_ptr cores[SIDES][MOST_WARP_CORES]; /* the lane's place in each, for the first slice */
    struct sums sums;
};

/* A slice's fragments: for each core of lines, the first half of the pixels and the second. */
struct slice {
    ptx_val at[SIDES][MOST_WARP_CORES][2];
};

static void locate_warp(struct kernel *k)
{
    ptx_builder *b = k->b;
    const struct thin_wgrad *s = k->s;
    ptx_val warp = ptx_warp_index(b);
    for (int side = 0; side < SIDES; side++)
        k->first_line[side] =
            ptx_mul(b, split_by(b, &warp, s->shape.warps[side]), ptx_int(s->cores[side] * CORE));
    k->bundle_warp = split_by(b, &warp, s->shape.bundle_warps);
    k->pixel_warp = split_by(b, &warp, s->shape.pixel_warps);
    k->sums.spread[ROWS] = (struct spread){
        ptx_add(b, k->first_line[ROWS], lane_digit(b, QUAD, CORE)), s->cores[ROWS], 1, CORE};
    k->sums.spread[COLUMNS] =
        (struct spread){ptx_mad(b, lane_digit(b, 1, QUAD), ptx_int(2), k->first_line[COLUMNS]),
                        2 * s->cores[COLUMNS], 2, CORE};
}

static void locate_slab(struct kernel *k)
{
    ptx_builder *b = k->b;
    const struct thin_wgrad *s = k->s;
    ptx_val index = ptx_block_id(b, 0), slab[SIDES];
    for (int side = 0; side < SIDES; side++)
        slab[side] = split_by(b, &index, s->slabs[side]);
    ptx_val bundle =
        ptx_mul(b, split_by(b, &index, s->bundle_slabs), ptx_int(s->shape.bundle_warps));
    k->place = (struct weight_place){.part = index, .row = ptx_u32(0)};
    for (int side = 0; side < SIDES; side++) {
        struct tensor tensor = arg_tensor(b, k->args, side == ROWS ? "x" : "y");
        ptx_val size = ptx_int(s->bundle[side]), taken = ptx_int(s->shape.channels[side]);
        ptx_val bundle_end = ptx_mad(b, ptx_add(b, bundle, k->bundle_warp), size, size);
        k->slab_channel[side] = ptx_mad(b, bundle, size, ptx_mul(b, slab[side], taken));
        k->place.channel[side] = ptx_mad(b, k->bundle_warp, size, k->slab_channel[side]);
        k->place.end[side] = ptx_min(b, ptx_add(b, k->place.channel[side], taken),
                                     ptx_min(b, bundle_end, tensor.extent[AXIS_C]));
        stream_open(&k->streams[side], b, &s->boxes[side], tensor);
    }
    k->streams[ROWS].pad_modes = s->pad_modes;
}

/* ---- Fragments ---- */

/* Lines past the last repeat earlier ones. */
static ptx_ptr line_start(const struct kernel *k, enum side side, ptx_val line)
{
    ptx_builder *b = k->b;
    const struct thin_wgrad *s = k->s;
    ptx_val cell[AXES] = {ptx_u32(0), line, ptx_u32(0), ptx_u32(0), ptx_u32(0)};
    if (side == ROWS) {
        split_row(b, &s->map, line, cell);
        for (int axis = AXIS_D; axis < AXES; axis++)
            cell[axis] = ptx_mad(b, cell[axis], ptx_int(s->window.dilation[axis]),
                                 ptx_int(axis == AXIS_W ? s->lead : 0));
    } else if (s->cores[side] % 2 ||
               s->cores[side] * CORE * s->shape.warps[side] > s->shape.channels[side]) {
        cell[AXIS_C] =
            ptx_select(b, ptx_lt(b, line, ptx_int(s->shape.channels[side])), line, ptx_u32(0));
    }
    cell[AXIS_C] = ptx_mad(b, k->bundle_warp, ptx_int(s->bundle[side]), cell[AXIS_C]);
    return box_at(b, &s->boxes[side], cell);
}

static ptx_val pixel_offset(const struct kernel *k, enum side side, ptx_val pixel)
{
    const struct thin_wgrad *s = k->s;
    if (side == COLUMNS)
        return ptx_mul(k->b, pixel, ptx_int(s->boxes[side].pitch[AXIS_W]));
    ptx_val offset = ptx_u32(0);
    for (int i = 0; i < COUNT_OF(pixel_axes); i++) {
        int axis = pixel_axes[i];
        offset = ptx_mad(k->b, split_by(k->b, &pixel, s->shape.tile[axis]),
                         ptx_int(s->window.stride[axis] * s->boxes[side].pitch[axis]), offset);
    }
    return offset;
}

/* An ldmatrix takes two cores of lines, and both halves of their pixels. By element, a lane has
 * pixels 2t and 2t + 1 of each eight; the order does not matter, as both sides agree on it. */
static void locate_cores(struct kernel *k, enum side side)
{
    ptx_builder *b = k->b;
    enum reading reading = (enum reading)k->s->reading[side];
    ptx_val line = lane_digit(b, QUAD, CORE);
    ptx_val pixel = ptx_mul(b, lane_digit(b, 1, QUAD), ptx_int(2));
    if (reading != BY_ELEMENT) {
        line = ptx_mul(b, lane_digit(b, side == ROWS ? CORE : 2 * CORE, 2), ptx_int(CORE));
        pixel = ptx_mul(b, lane_digit(b, side == ROWS ? 2 * CORE : CORE, 2), ptx_int(CORE));
        ptx_val *row = reading == BY_MATRIX ? &line : &pixel;
        *row = ptx_add(b, *row, lane_digit(b, 1, CORE));
    }
    line = ptx_add(b, k->first_line[side], line);
    for (int core = 0; core < k->s->cores[side]; core++)
        k->cores[side][core] =
            ptx_at(b, line_start(k, side, ptx_add(b, line, ptx_int(core * CORE))),
                   pixel_offset(k, side, pixel));
}

static ptx_ptr at_pixel(const struct kernel *k, enum side side, ptx_ptr start, int pixel)
{
    return ptx_at(k->b, start, pixel_offset(k, side, ptx_u32((uint32_t)pixel)));
}

static ptx_val gather_word(const struct kernel *k, enum side side, ptx_ptr start, int half)
{
    ptx_builder *b = k->b;
    if (start.element == PTX_F32)
        return ptx_load(b, at_pixel(k, side, start, half));
    ptx_val pair[] = {ptx_load(b, at_pixel(k, side, start, half * CORE)),
                      ptx_load(b, at_pixel(k, side, start, half * CORE + 1))};
    return ptx_bitcast(b, ptx_pack(b, pair, 2), PTX_U32);
}

static void read_side(const struct kernel *k, enum side side, ptx_val offset, int pixel,
                      struct slice *slice)
{
    ptx_builder *b = k->b;
    enum reading reading = (enum reading)k->s->reading[side];
    int cores = k->s->cores[side];
    ptx_val matrices = {0};
    for (int core = 0; core < cores; core++) {
        ptx_ptr start = at_pixel(k, side, ptx_at(b, k->cores[side][core], offset), pixel);
        if (reading != BY_ELEMENT && core % 2 == 0)
            matrices = ptx_ldmatrix(b, start, core + 1 < cores ? 4 : 2, reading != BY_MATRIX);
        for (int half = 0; half < 2; half++)
            slice->at[side][core][half] =
                reading == BY_ELEMENT
                    ? gather_word(k, side, start, half)
                    : ptx_lane(b, matrices,
                               side == ROWS ? 2 * half + core % 2 : core % 2 * 2 + half);
    }
}

/* ---- Products ---- */

struct words {
    ptx_val rows[4], columns[2];
};

/* Left to themselves, tensor cores would truncate an f32. */
static ptx_val operand(ptx_builder *b, ptx_type math, const ptx_val *words, int count)
{
    ptx_val joined = ptx_pack(b, words, count);
    return math == PTX_TF32 ? ptx_convert(b, joined, PTX_TF32) : joined;
}

/* Tensor cores also truncate as they add, so these products start from zero. */
static void add_split_product(ptx_builder *b, const struct words *words, struct quad totals)
{
    static const enum part order[SPLIT_PRODUCTS][SIDES] = {
        {LOW_PART, HIGH_PART}, {HIGH_PART, LOW_PART}, {HIGH_PART, HIGH_PART}};
    struct quad sums;
    for (int i = 0; i < QUAD; i++)
        sums.at[i] = ptx_var_new(b, ptx_zero(PTX_F32));
    for (int i = 0; i < SPLIT_PRODUCTS; i++)
        ptx_mma(b, PTX_TF32, sums.at, split_words(b, words->rows, 4, order[i][ROWS]),
                split_words(b, words->columns, 2, order[i][COLUMNS]));
    for (int i = 0; i < QUAD; i++)
        ptx_set(b, totals.at[i], ptx_add(b, ptx_get(b, totals.at[i]), ptx_get(b, sums.at[i])));
}

static void multiply_slice(const struct kernel *k, const struct slice *slice)
{
    ptx_builder *b = k->b;
    ptx_type math = k->s->math;
    const ptx_val(*rows)[2] = slice->at[ROWS], (*columns)[2] = slice->at[COLUMNS];
    for (int row = 0; row < k->s->cores[ROWS]; row += 2)
        for (int column = 0; column < k->s->cores[COLUMNS]; column++) {
            struct words words = {{rows[row][0], rows[row + 1][0], rows[row][1], rows[row + 1][1]},
                                  {columns[column][0], columns[column][1]}};
            struct quad sums = sums_quad(&k->sums, row, 2 * column);
            if (math == PTX_F32)
                add_split_product(b, &words, sums);
            else
                ptx_mma(b, math, sums.at, operand(b, math, words.rows, 4),
                        operand(b, math, words.columns, 2));
        }
}

static void multiply_tile(const struct kernel *k, ptx_val stage)
{
    ptx_builder *b = k->b;
    const struct thin_wgrad *s = k->s;
    int share = thin_wgrad_pixels(&s->shape) / s->shape.pixel_warps, step = thin_wgrad_slice(s);
    int products = thin_wgrad_sums(s) / QUAD * (s->math == PTX_F32 ? 2 * SPLIT_PRODUCTS : 1);
    for (; share % (2 * step) == 0 && 2 * products <= UNROLLED_PRODUCTS; products *= 2)
        step *= 2;
    ptx_val turn;
    ptx_for(b, &turn, ptx_int(0), ptx_int(share), ptx_int(step));
    ptx_val first = ptx_mad(b, k->pixel_warp, ptx_int(share), turn);
    for (int pixel = 0; pixel < step; pixel += thin_wgrad_slice(s)) {
        struct slice slice;
        for (int side = 0; side < SIDES; side++)
            read_side(k, side, ptx_add(b, stage, pixel_offset(k, side, first)), pixel, &slice);
        multiply_slice(k, &slice);
    }
    ptx_end_for(b);
}

/* ---- The walk over tiles ---- */

static ptx_val stage_start(const struct kernel *k, ptx_val turn)
{
    return ptx_mul(k->b, split_by(k->b, &turn, k->s->shape.stages),
                   ptx_int(k->s->stage_bytes / ptx_type_size(k->s->math)));
}

/* Tiles past the last lie beyond the batch, and read nothing. */
static void fetch_tile(const struct kernel *k, ptx_val turn)
{
    ptx_builder *b = k->b;
    const struct thin_wgrad *s = k->s;
    ptx_val tile = ptx_mad(b, turn, arg_value(b, k->args, "parts"), k->place.part), at[SIDES][AXES];
    for (int axis = AXIS_W; axis >= AXIS_N; axis--) {
        ptx_val digit = axis >= AXIS_D ? split_by_arg(b, &tile, k->args, tile_counts[axis]) : tile;
        at[COLUMNS][axis] = ptx_mul(b, digit, ptx_int(s->shape.tile[axis]));
        at[ROWS][axis] = ptx_mad(b, at[COLUMNS][axis], ptx_int(s->window.stride[axis]),
                                 ptx_int(-s->window.pad[axis] - (axis == AXIS_W ? s->lead : 0)));
    }
    for (int side = 0; side < SIDES; side++) {
        at[side][AXIS_C] = k->slab_channel[side];
        stream_fetch(&k->streams[side], at[side], stage_start(k, turn));
    }
}

/* A ring of more than two stages is filled by cp.async alone, in a group for each side. */
static void await_tile(const struct kernel *k, ptx_val turn)
{
    for (int side = 0; side < SIDES; side++)
        if (stream_held(&k->s->boxes[side]))
            stream_land(&k->streams[side], stage_start(k, turn));
    ptx_copy_wait(k->b, SIDES * (k->s->shape.stages - 2));
    ptx_barrier(k->b);
}

static void walk_tiles(struct kernel *k)
{
    ptx_builder *b = k->b;
    ptx_val ahead = ptx_int(k->s->shape.stages - 1), turn;
    for (int i = 0; i < sums_count(&k->sums); i++)
        k->sums.at[i] = ptx_var_new(b, ptx_zero(PTX_F32));
    ptx_section(b, "fill the ring");
    ptx_for(b, &turn, ptx_int(0), ahead, ptx_int(1));
    fetch_tile(k, turn);
    ptx_end_for(b);
    ptx_section(b, "multiply tile after tile");
    ptx_for(b, &turn, ptx_u32(0), arg_value(b, k->args, "turns"), ptx_int(1));
    await_tile(k, turn);
    fetch_tile(k, ptx_add(b, turn, ahead));
    multiply_tile(k, stage_start(k, turn));
    ptx_end_for(b);
    ptx_copy_wait(b, 0);
}

/* Only the first warps go on, with the totals. */
static void add_across_pixel_warps(const struct kernel *k)
{
    ptx_builder *b = k->b;
    int threads = thin_wgrad_threads(&k->s->shape), apart = threads / k->s->shape.pixel_warps;
    ptx_ptr own = ptx_at(b, ptx_shared_dynamic(b, PTX_F32), ptx_thread_id(b, 0));
    ptx_val other;
    ptx_section(b, "add the sums of warps that shared the pixels");
    ptx_barrier(b);
    for (int i = 0; i < sums_count(&k->sums); i++)
        ptx_store(b, ptx_at(b, own, ptx_int(i * threads)), ptx_get(b, k->sums.at[i]));
    ptx_barrier(b);
    ptx_return_if(b, ptx_ne(b, k->pixel_warp, ptx_int(0)));
    ptx_for(b, &other, ptx_int(apart), ptx_int(threads), ptx_int(apart));
    for (int i = 0; i < sums_count(&k->sums); i++) {
        ptx_val sum = ptx_load(b, ptx_at(b, ptx_at(b, own, other), ptx_int(i * threads)));
        ptx_set(b, k->sums.at[i], ptx_add(b, ptx_get(b, k->sums.at[i]), sum));
    }
    ptx_end_for(b);
}

void generate_thin_wgrad(ptx_builder *b, const void *spec, const struct signature *args)
{
    struct kernel k = {b, spec, args};
    ptx_launch_bounds(b, thin_wgrad_threads(&k.s->shape), k.s->shape.resident);
    locate_warp(&k);
    locate_slab(&k);
    for (int side = 0; side < SIDES; side++)
        locate_cores(&k, side);
    await_inputs(b);
    walk_tiles(&k);
    if (k.s->shape.pixel_warps > 1)
        add_across_pixel_warps(&k);
    write_weights(b, args, &k.s->map, &k.place, &k.sums);
}
