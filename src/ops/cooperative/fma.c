/* The multiplier on plain fused multiply-adds, for any type on any GPU.
 *
 * A warp's lanes form a grid of 4 rows by 8 columns, and each holds an outer product. It reads
 * vectors along whichever way a tile is contiguous. So its lines come in runs if lines are
 * contiguous, and are interleaved with its neighbours' if terms are.
 */
#include "base/util.h"
#include "ops/cooperative/multiplier.h"

enum { ROW_LANES = 4, COLUMN_LANES = 8, MOST_THREAD_LINES = 8, LONGEST_VECTOR = 4 };

static int slice(ptx_type math, int sm)
{
    (void)sm;
    return (int)min64(VECTOR_BYTES / ptx_type_size(math), LONGEST_VECTOR);
}

/* With lines contiguous, a warp reads within one row. */
static int swizzle(const struct shared_tile *tile)
{
    return tile->lines_inner ? 0 : VECTOR_BYTES;
}

/* Each four lanes make a square: shared memory serves wide loads faster if such neighbours agree.
 * The bits of a lane's number are, from the top, row, column, column, row, column. */
static ptx_val lane_place(ptx_builder *b, enum side side)
{
    ptx_val lane = ptx_thread_id(b, 0);
    ptx_val low = ptx_and(b, ptx_shr(b, lane, ptx_int(side == ROWS ? 1 : 0)), ptx_int(1));
    ptx_val high = side == ROWS ? ptx_and(b, ptx_shr(b, lane, ptx_int(3)), ptx_int(2))
                                : ptx_and(b, ptx_shr(b, lane, ptx_int(1)), ptx_int(6));
    return ptx_or(b, high, low);
}

static int lanes_along(enum side side)
{
    return side == ROWS ? ROW_LANES : COLUMN_LANES;
}

static int thread_lines(const struct factor *f)
{
    return f->product->warp_lines[f->side] / lanes_along(f->side);
}

static int vector_length(const struct factor *f)
{
    return f->tile->lines_inner ? (int)min64(f->product->slice, thread_lines(f))
                                : f->product->slice;
}

static struct spread spread(ptx_builder *b, const struct factor *f)
{
    int run = f->tile->lines_inner ? vector_length(f) : 1;
    ptx_val first =
        ptx_mad(b, lane_place(b, f->side), ptx_int(run), warp_first_line(b, f->product, f->side));
    return (struct spread){first, thread_lines(f), run, run * lanes_along(f->side)};
}

/* Fragments are vectors, in the order of the tile's memory. */
static void read(ptx_builder *b, const struct factor *f, ptx_ptr start, int first_term,
                 struct fragments *out)
{
    struct spread own = spread(b, f);
    int terms = f->tile->lines_inner ? f->product->slice : 1;
    out->count = 0;
    for (int term = 0; term < terms; term++)
        for (int i = 0; i < own.count; i += own.run) {
            ptx_ptr at = shared_tile_at(b, f->tile, start,
                                        (struct coordinate){own.first, spread_offset(&own, i)},
                                        (struct coordinate){ptx_u32(0), first_term + term});
            out->at[out->count++] = ptx_load_vec(b, at, vector_length(f));
        }
}

static ptx_val element(ptx_builder *b, const struct factor *f, const struct fragments *fragments,
                       int line, int term)
{
    int length = vector_length(f);
    int at = f->tile->lines_inner ? term * thread_lines(f) + line : line * length + term;
    return ptx_convert(b, ptx_lane(b, fragments->at[at / length], at % length),
                       sum_type(f->tile->type));
}

static void multiply(ptx_builder *b, const struct factor f[SIDES],
                     const struct fragments fragments[SIDES], const struct sums *sums)
{
    int rows = sums->spread[ROWS].count, columns = sums->spread[COLUMNS].count;
    for (int term = 0; term < f->product->slice; term++)
        for (int row = 0; row < rows; row++)
            for (int column = 0; column < columns; column++) {
                ptx_var sum = sum_at(sums, row, column);
                ptx_set(b, sum,
                        ptx_fma(b, element(b, &f[ROWS], &fragments[ROWS], row, term),
                                element(b, &f[COLUMNS], &fragments[COLUMNS], column, term),
                                ptx_get(b, sum)));
            }
}

const struct multiplier fma_multiplier = {
    .line_unit = {ROW_LANES, COLUMN_LANES},
    .most_lines = {(MOST_THREAD_LINES * ROW_LANES), (MOST_THREAD_LINES * COLUMN_LANES)},
    .sharing_lanes = {ROW_LANES, COLUMN_LANES},
    .slice = slice,
    .swizzle = swizzle,
    .spread = spread,
    .read = read,
    .multiply = multiply,
};
