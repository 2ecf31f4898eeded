/* The multiplier on mma.sync.
 *
 * Every operand of the instruction is made of cores: 8 lines by a few terms, one register of each
 * lane. A slice is two cores deep (one on sm_75). Lane 4g + t holds line g of each core, and so has
 * the sums of rows g + 8i and columns 2t + 8j and 2t + 8j + 1.
 */
#include "base/util.h"
#include "ops/cooperative/multiplier.h"

#include <ptxgen/tensor_core.h>

enum { CORE_LINES = 8, QUAD = 4, CORES_AT_ONCE = 4 };

static int core_terms(ptx_type type)
{
    return ptx_type_size(type) == 2 ? 2 * QUAD : QUAD;
}

static int slice(ptx_type math, int sm)
{
    return core_terms(math) * (sm >= 80 ? 2 : 1);
}

static int cores_deep(const struct product *p)
{
    return p->slice / core_terms(p->math);
}

/* ldmatrix hands out 32-bit words, and transposes only 16-bit elements. */
static bool suits_ldmatrix(const struct shared_tile *tile)
{
    return ptx_type_size(tile->type) <= (tile->lines_inner ? 2 : 4);
}

/* Plain loads take 32 bytes from each of four rows at once. */
static int swizzle(const struct shared_tile *tile)
{
    return suits_ldmatrix(tile) ? VECTOR_BYTES : 2 * VECTOR_BYTES;
}

static struct spread spread(ptx_builder *b, const struct factor *f)
{
    ptx_val warp = warp_first_line(b, f->product, f->side);
    int cores = f->product->warp_lines[f->side] / CORE_LINES;
    if (f->side == ROWS)
        return (struct spread){ptx_add(b, warp, lane_digit(b, QUAD, CORE_LINES)), cores, 1,
                               CORE_LINES};
    return (struct spread){ptx_mad(b, lane_digit(b, 1, QUAD), ptx_int(2), warp), 2 * cores, 2,
                           CORE_LINES};
}

/* Cores are numbered as the instruction takes them: for rows, two across and then down the terms;
 * for columns, down the terms first. The number is a constant or a lane's own. */
static void locate_core(ptx_builder *b, const struct factor *f, ptx_val number, ptx_val *line,
                        ptx_val *term)
{
    ptx_val across = ptx_int(f->side == ROWS ? 2 : 1), deep = ptx_int(cores_deep(f->product));
    ptx_val rest = ptx_div(b, number, across);
    ptx_val core = ptx_mad(b, ptx_div(b, rest, deep), across, ptx_rem(b, number, across));
    *line = ptx_mul(b, core, ptx_int(CORE_LINES));
    *term = ptx_mul(b, ptx_rem(b, rest, deep), ptx_int(core_terms(f->product->math)));
}

/* The place of core `number`, moved by a lane's own line and term. */
static ptx_ptr core_at(ptx_builder *b, const struct factor *f, ptx_ptr start, int number,
                       ptx_val own_line, struct coordinate term)
{
    ptx_val line, deeper;
    int64_t more_lines = 0, more_terms = 0;
    locate_core(b, f, ptx_u32((uint32_t)number), &line, &deeper);
    ptx_is_const(line, &more_lines);
    ptx_is_const(deeper, &more_terms);
    term.more += (int)more_terms;
    own_line = ptx_add(b, warp_first_line(b, f->product, f->side), own_line);
    return shared_tile_at(b, f->tile, start, (struct coordinate){own_line, (int)more_lines}, term);
}

static void read_by_ldmatrix(ptx_builder *b, const struct factor *f, ptx_ptr start, int first_term,
                             struct fragments *out)
{
    for (int first = 0, count = CORES_AT_ONCE; first < out->count; first += count) {
        while (first + count > out->count)
            count /= 2;
        ptx_val line, term, *row = f->tile->lines_inner ? &term : &line;
        locate_core(b, f, lane_digit(b, CORE_LINES, count), &line, &term);
        *row = ptx_add(b, *row, lane_digit(b, 1, CORE_LINES));
        ptx_ptr at = core_at(b, f, start, first, line, (struct coordinate){term, first_term});
        ptx_val cores = ptx_ldmatrix(b, at, count, f->tile->lines_inner);
        for (int i = 0; i < count; i++)
            out->at[first + i] = ptx_lane(b, cores, i);
    }
}

static void read(ptx_builder *b, const struct factor *f, ptx_ptr start, int first_term,
                 struct fragments *out)
{
    out->count = f->product->warp_lines[f->side] / CORE_LINES * cores_deep(f->product);
    if (suits_ldmatrix(f->tile)) {
        read_by_ldmatrix(b, f, start, first_term, out);
        return;
    }
    struct coordinate term = {lane_digit(b, 1, QUAD), first_term};
    for (int i = 0; i < out->count; i++)
        out->at[i] = ptx_load(b, core_at(b, f, start, i, lane_digit(b, QUAD, CORE_LINES), term));
}

/* Left to themselves, tensor cores would truncate an f32. */
static ptx_val operand(ptx_builder *b, ptx_type math, const ptx_val *cores, int count)
{
    ptx_val joined = ptx_pack(b, cores, count);
    if (math != PTX_TF32)
        return joined;
    return ptx_convert(b, ptx_bitcast(b, joined, ptx_vec(PTX_F32, count)), PTX_TF32);
}

static void multiply(ptx_builder *b, const struct factor f[SIDES],
                     const struct fragments fragments[SIDES], const struct sums *sums)
{
    if (product_is_split(f->product)) {
        multiply_split(b, fragments, sums);
        return;
    }
    ptx_type math = f->product->math;
    int deep = cores_deep(f->product), columns = sums->spread[COLUMNS].count;
    for (int row = 0; row < sums->spread[ROWS].count; row += 2)
        for (int column = 0; column < columns; column += 2)
            ptx_mma(b, math, sums_quad(sums, row, column).at,
                    operand(b, math, &fragments[ROWS].at[row * deep], 2 * deep),
                    operand(b, math, &fragments[COLUMNS].at[column / 2 * deep], deep));
}

const struct multiplier mma_multiplier = {
    .line_unit = {2 * CORE_LINES, CORE_LINES},
    .most_lines = {MAX_FRAGMENTS / 2 * CORE_LINES, MAX_FRAGMENTS / 2 * CORE_LINES},
    .sharing_lanes = {WARP, WARP},
    .slice = slice,
    .swizzle = swizzle,
    .spread = spread,
    .read = read,
    .multiply = multiply,
};
