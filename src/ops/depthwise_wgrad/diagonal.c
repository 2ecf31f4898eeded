/* The weight gradient of a 16-bit depthwise layer on tensor cores.
 *
 * Take a row of dy from each of 16 patches, 8 columns wide, and the row of x that a filter row
 * lays under it. Entry (m, n) of x transposed times dy is then column m of x times column n of dy,
 * summed over the patches; and a tap's gradient is a diagonal of that product. Every row of every
 * patch has the same diagonals, so a warp adds all its products into one set of sums for each
 * filter row, and picks the diagonals out once, at the end. The patches can lie anywhere, so tiny
 * planes and 1D signals fill the product as well as large planes do.
 *
 * Where a patch overhangs dy, its zeros are multiplied too, so a NaN or infinity in x can reach
 * taps that never saw it. That is why `strict` rules this engine out.
 */
#include "base/util.h"
#include "ops/conv/engine.h"
#include "ops/depthwise_wgrad/planes.h"

#include <ptxgen/tensor_core.h>

enum {
    PATCHES = 16,       /* of one product */
    BLOCK = 16,         /* its columns of x */
    MATRIX = 8,         /* its columns of dy, and the side of what ldmatrix loads */
    MAX_PRODUCTS = 450, /* unrolled, which bounds the compile time */
};

static int count_blocks(const struct planes *s)
{
    return (int)ceil_div(planes_reach(s, AXIS_W), BLOCK);
}

/* If the taps reach only the first half of the last block, its second half takes the same columns
 * from so many filter rows further down. */
static int rows_folded(const struct planes *s, int block)
{
    return planes_reach(s, AXIS_W) <= block * BLOCK + MATRIX ? s->shape.piece[AXIS_H] / 2 : 0;
}

/* The sets of four sums that a block has. */
static int rows_of(const struct planes *s, int block)
{
    return s->shape.piece[AXIS_H] - rows_folded(s, block);
}

static int sum_registers(const struct planes *s)
{
    int last = count_blocks(s) - 1;
    return 4 * (last * s->shape.piece[AXIS_H] + rows_of(s, last));
}

static const ptx_var *sums_of(const struct planes_thread *k, int channel, int block, int row)
{
    return &k->sums[channel * sum_registers(k->s) + 4 * (block * k->s->shape.piece[AXIS_H] + row)];
}

/* Patches past the tile's last repeat it. */
static struct plane_patch patch_from(const struct planes_thread *k, int channel, ptx_val first,
                                     ptx_val index)
{
    int patches = planes_patches(&k->s->shape);
    index = ptx_add(k->b, first, index);
    return plane_patch_at(k, channel,
                          patches % PATCHES ? ptx_min(k->b, index, ptx_int(patches - 1)) : index);
}

/* A word of a fragment of dy holds two patches. This keeps those that the tile has. */
static ptx_val mask_of(const struct planes_thread *k, ptx_val first, int word)
{
    ptx_builder *b = k->b;
    int patches = planes_patches(&k->s->shape);
    ptx_val low = ptx_mad(b, ptx_and(b, k->lane, ptx_int(3)), ptx_int(2), first);
    ptx_val past =
        ptx_sub(b, ptx_max(b, ptx_add(b, low, ptx_int(word * MATRIX + 2)), ptx_int(patches)),
                ptx_int(patches));
    return ptx_shr(b, ptx_u32(UINT32_MAX), ptx_mul(b, past, ptx_int(16)));
}

/* A lane points ldmatrix at patch lane % 16. */
static ptx_val load_dy(const struct planes_thread *k, int channel, ptx_val first, int row)
{
    ptx_builder *b = k->b;
    ptx_ptr patch = patch_from(k, channel, first, ptx_and(b, k->lane, ptx_int(PATCHES - 1))).dy;
    ptx_val fragment = ptx_ldmatrix(
        b, ptx_at(b, patch, ptx_int((int64_t)row * k->s->dy.box.pitch[AXIS_H])), 2, true);
    if (planes_patches(&k->s->shape) % PATCHES == 0)
        return fragment;
    ptx_val words[2];
    for (int i = 0; i < 2; i++)
        words[i] = ptx_and(b, ptx_lane(b, fragment, i), mask_of(k, first, i));
    return ptx_pack(b, words, 2);
}

/* The four matrices are the block's two halves for eight patches, then for the other eight. */
static ptx_val load_x(const struct planes_thread *k, int channel, ptx_val first, int block, int row)
{
    ptx_builder *b = k->b;
    int64_t pitch = k->s->x.box.pitch[AXIS_H];
    int64_t down = pitch * rows_folded(k->s, block) * k->s->window.dilation[AXIS_H];
    ptx_val matrix = k->lane, line = split_by(b, &matrix, MATRIX), half = split_by(b, &matrix, 2);
    ptx_ptr patch = patch_from(k, channel, first, ptx_mad(b, matrix, ptx_int(MATRIX), line)).x;
    patch = ptx_at(b, patch, ptx_mul(b, half, ptx_int(down ? down : MATRIX)));
    return ptx_ldmatrix(b, ptx_at(b, patch, ptx_int(row * pitch + block * BLOCK)), 4, true);
}

static void multiply_block(const struct planes_thread *k, int channel, ptx_val first,
                           const ptx_val *dy, int row, int block)
{
    const struct planes *s = k->s;
    ptx_val x = {0};
    for (int output = 0; output < s->shape.patch[AXIS_H]; output++) {
        int tap = planes_tap_between(s, output, row);
        if (tap < 0 || tap >= rows_of(s, block))
            continue;
        if (!ptx_type_of(x))
            x = load_x(k, channel, first, block, row);
        ptx_mma(k->b, s->math, sums_of(k, channel, block, tap), x, dy[output]);
    }
}

/* Each row of either operand is loaded once. */
static void multiply(const struct planes_thread *k, ptx_val first)
{
    const struct planes *s = k->s;
    ptx_val dy[PLANES_MAX_ROWS];
    for (int channel = 0; channel < s->shape.piece[AXIS_C]; channel++)
        for (int row = 0; row < planes_reach(s, AXIS_H); row++) {
            for (int output = 0; output < s->shape.patch[AXIS_H]; output++)
                if (planes_tap_between(s, output, row) == 0)
                    dy[output] = load_dy(k, channel, first, output);
            for (int block = 0; block < count_blocks(s); block++)
                multiply_block(k, channel, first, dy, row, block);
        }
}

/* Hands in one of a thread's four entries of a block, for every row and channel. */
static void hand_in_rows(const struct planes_thread *k, ptx_ptr slot, int block, int entry)
{
    const struct planes *s = k->s;
    const int32_t *piece = s->shape.piece;
    int rows = rows_of(s, block), down = entry / 2 * rows_folded(s, block);
    int64_t pitch = (int64_t)piece[AXIS_W] * planes_slot_pitch(&s->shape);
    for (int channel = 0; channel < piece[AXIS_C]; channel++)
        for (int row = down ? rows - down : 0; row < rows; row++)
            ptx_store(k->b,
                      ptx_at(k->b, slot, ptx_int((channel * piece[AXIS_H] + row + down) * pitch)),
                      ptx_get(k->b, sums_of(k, channel, block, row)[entry]));
}

/* An entry goes to the tap on whose diagonal it lies, if any, in the slot of its column of dy. */
static void hand_in_entry(const struct planes_thread *k, ptx_ptr slots, int block, int entry)
{
    ptx_builder *b = k->b;
    const struct planes *s = k->s;
    int dilation = s->window.dilation[AXIS_W];
    ptx_val m = k->lane, n = ptx_mad(b, split_by(b, &m, 4), ptx_int(2), ptx_int(entry % 2));
    m = ptx_add(b, m, ptx_int(block * BLOCK + (rows_folded(s, block) ? 0 : entry / 2 * MATRIX)));
    ptx_val tap =
        ptx_sub(b, m, ptx_mad(b, n, ptx_int(s->window.stride[AXIS_W]), ptx_int(s->shift)));
    ptx_val is_reached = ptx_lt(b, tap, ptx_int((int64_t)s->shape.piece[AXIS_W] * dilation));
    ptx_if(b, ptx_and(b, is_reached, ptx_eq(b, split_by(b, &tap, dilation), ptx_int(0))));
    hand_in_rows(k, ptx_at(b, slots, ptx_mad(b, tap, ptx_int(planes_slot_pitch(&s->shape)), n)),
                 block, entry);
    ptx_end_if(b);
}

static void hand_in(const struct planes_thread *k, ptx_ptr slots)
{
    for (int i = 0; i < 4 * count_blocks(k->s); i++)
        hand_in_entry(k, slots, i / 4, i % 4);
}

static void generate(ptx_builder *b, const void *spec, const struct signature *args)
{
    const struct planes *s = spec;
    int sums = s->shape.piece[AXIS_C] * sum_registers(s);
    generate_planes(b, s, args, (struct planes_multiplier){sums, PATCHES, multiply, hand_in});
}

/* ---- The engine ---- */

/* Fitted to timings of an sm_90 GPU. Instructions are a warp's, and clocks an SM's. */
#define PRODUCT_INSTRUCTIONS 4.5
#define LOAD_INSTRUCTIONS    1.1
#define ROW_INSTRUCTIONS     7.4
#define PATCH_INSTRUCTIONS   29.0
#define LOAD_CLOCKS          2.4
#define PRODUCT_CLOCKS       1.0

/* The longer the run of products, the further ahead of them the assembler loads. */
static struct planes_work count_work(const struct planes *s)
{
    int rows = s->shape.patch[AXIS_H], taps = s->shape.piece[AXIS_H];
    int products = rows * sum_registers(s) / 4;
    double loads = (double)min64(planes_reach(s, AXIS_H), (int64_t)rows * taps) * count_blocks(s);
    double conflicts = (double)min64(lowest_bit(s->window.stride[AXIS_W]), MATRIX);
    bool fits = products * s->shape.piece[AXIS_C] <= MAX_PRODUCTS;
    return (struct planes_work){
        .issued = PRODUCT_INSTRUCTIONS * products + LOAD_INSTRUCTIONS * loads +
                  ROW_INSTRUCTIONS * rows + PATCH_INSTRUCTIONS,
        .shared = LOAD_CLOCKS * (loads * conflicts + rows / 2.0),
        .arithmetic = PRODUCT_CLOCKS * products,
        .registers = fits ? 2 * (int)min64(rows, taps + 1) + 12 + products / 12 : 0,
    };
}

static const struct planes_kernel kernel = {
    .family = "depthwise_diagonal_wgrad",
    .generate = generate,
    .group = PATCHES,
    .overread = BLOCK,
    .terms_in_row = PATCHES,
    .most_sums = 112,
    .uses_tensor_cores = true,
    .sum_registers = sum_registers,
    .work = count_work,
};

static const char *list(const struct conv_problem *p, struct choices *choices)
{
    if (ptx_type_size(p->math) != 2 || p->strict)
        return "f16 or bf16, and no strict flag";
    return planes_list(p, &kernel, MATRIX, choices);
}

static void append(const struct conv_problem *p, const void *config, struct recipe *recipe)
{
    planes_append(p, &kernel, config, recipe);
}

const struct conv_engine wgrad_diagonal_engine = {
    .name = "wgrad_diagonal",
    .algorithm = PTX_CONV_DIRECT,
    .list = list,
    .describe = planes_describe,
    .append = append,
    .takes_pad_modes = true,
};
