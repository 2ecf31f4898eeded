/* Warp-wide matrix instructions, held to the layouts that tensor_core.h states. */
#include "builder/harness.h"
#include "check/element.h"

enum { SIDE = 8, MATRIX = SIDE * SIDE, MOST = 4 };

struct move {
    int count;
    bool transpose;
};

/* Where lane i holds element e of its matrices, in memory that has them one after another. */
static int place_of(struct move move, int lane, int e)
{
    int g = lane / 4, column = 2 * (lane % 4) + e % 2;
    return e / 2 * MATRIX + (move.transpose ? column * SIDE + g : g * SIDE + column);
}

static ptx_ptr own_row(ptx_builder *b, ptx_ptr rows)
{
    return ptx_at(b, ptx_as(rows, PTX_U16), ptx_mul(b, ptx_lane_id(b), ptx_int(SIDE)));
}

static void build_load(ptx_builder *b, const void *user)
{
    const struct move *move = user;
    ptx_ptr row = own_row(b, ptx_shared(b, "matrices", PTX_U16, MOST * MATRIX));
    ptx_store(b, row, ptx_load_vec(b, own_row(b, input(b, PTX_U16)), SIDE));
    ptx_warp_barrier(b);
    ptx_store(b, ptx_as(own_row(b, output(b, PTX_U16)), PTX_U32),
              ptx_ldmatrix(b, row, move->count, move->transpose));
}

static void build_store(ptx_builder *b, const void *user)
{
    const struct move *move = user;
    ptx_ptr row = own_row(b, ptx_shared(b, "matrices", PTX_U16, MOST * MATRIX));
    ptx_stmatrix(b, row, ptx_load_vec(b, own_row(b, input(b, PTX_U16)), 2 * move->count),
                 move->transpose);
    ptx_warp_barrier(b);
    ptx_val written = ptx_lt(b, ptx_lane_id(b), ptx_int(SIDE * move->count));
    ptx_store(b, own_row(b, output(b, PTX_U16)),
              ptx_load_or(b, written, row, ptx_zero(ptx_vec(PTX_U16, SIDE))));
}

static void assert_moves(int sm, ptx_build_fn build)
{
    ptx_handle *handle = handle_or_skip(sm);
    uint16_t in[MOST * MATRIX], out[MOST * MATRIX] = {0};
    for (int i = 0; i < COUNT_OF(in); i++)
        in[i] = (uint16_t)i;
    for (int variant = 0; variant < 6; variant++) {
        struct move move = {1 << variant / 2, variant % 2};
        run_job(handle, (struct job){build, &move, .threads = WARP, READS(in), WRITES(out)});
        for (int i = 0; i < WARP * 2 * move.count; i++) {
            int lane = i % WARP, e = i / WARP;
            int held = lane * SIDE + e, place = place_of(move, lane, e);
            assert_int_equal(out[build == build_load ? held : place],
                             build == build_load ? place : held);
        }
    }
    ptx_handle_destroy(handle);
}

static void ldmatrix_deals_rows_to_lanes(void **state)
{
    (void)state;
    assert_moves(75, build_load);
}

static void stmatrix_gathers_rows_from_lanes(void **state)
{
    (void)state;
    assert_moves(90, build_store);
}

struct product {
    ptx_type type;
    int k, sm;
};

enum { A_ELEMENTS = 8, B_ELEMENTS = 4, FRAGMENTS = A_ELEMENTS + B_ELEMENTS, START = 100 };

static double a_at(int row, int k)
{
    return (row * 5 + k * 3) % 11 - 5;
}

static double b_at(int k, int column)
{
    return (k * 7 + column * 2) % 9 - 4;
}

static ptx_val load_fragment(ptx_builder *b, ptx_type type, int first, int count)
{
    ptx_val parts[A_ELEMENTS];
    for (int i = 0; i < count; i++)
        parts[i] = ptx_load(b, own(b, input(b, type == PTX_TF32 ? PTX_F32 : type), first + i));
    return ptx_pack(b, parts, count);
}

static void build_product(ptx_builder *b, const void *user)
{
    const struct product *p = user;
    ptx_var sums[4];
    for (int i = 0; i < 4; i++)
        sums[i] = ptx_var_new(b, p->type == PTX_F64 ? ptx_f64(START) : ptx_f32(START));
    ptx_mma(b, p->type, sums, load_fragment(b, p->type, 0, p->k / 2),
            load_fragment(b, p->type, A_ELEMENTS, p->k / 4));
    for (int i = 0; i < 4; i++)
        ptx_store(b, own(b, output(b, PTX_F64), i), ptx_convert(b, ptx_get(b, sums[i]), PTX_F64));
}

/* A register holds one element, or two of 16 bits. Those of `a` alternate between rows g and g + 8,
 * and every four lanes share a run along k. */
static void lay_out_fragments(ptx_type type, void *fragments)
{
    int packed = ptx_type_size(type) == 2 ? 2 : 1;
    for (int i = 0; i < A_ELEMENTS * WARP; i++) {
        int g = i % WARP / 4, e = i / WARP, word = e / packed, k = i % 4 * packed + e % packed;
        check_store(type, fragments, i, a_at(g + 8 * (word % 2), k + 4 * packed * (word / 2)));
        if (e < B_ELEMENTS)
            check_store(type, fragments, A_ELEMENTS * WARP + i, b_at(k + 4 * packed * word, g));
    }
}

static void assert_product(const struct product *p)
{
    ptx_handle *handle = handle_or_skip(p->sm);
    double in[FRAGMENTS * WARP] = {0}, out[4 * WARP] = {0};
    lay_out_fragments(p->type, in);
    run_job(handle, (struct job){build_product, p, .threads = WARP, READS(in), WRITES(out)});
    for (int i = 0; i < COUNT_OF(out); i++) {
        int lane = i % WARP, sum = i / WARP;
        double want = START;
        for (int k = 0; k < p->k; k++)
            want += a_at(lane / 4 + 8 * (sum / 2), k) * b_at(k, 2 * (lane % 4) + sum % 2);
        if (out[i] != want)
            fail_msg("%s with k = %d: sum %d of lane %d is %g, not %g", ptx_type_name(p->type),
                     p->k, sum, lane, out[i], want);
    }
    ptx_handle_destroy(handle);
}

static void mma_multiplies_in_every_shape(void **state)
{
    (void)state;
    static const struct product products[] = {
        {PTX_F16, 8, 75},  {PTX_F16, 16, 80}, {PTX_BF16, 8, 80}, {PTX_BF16, 16, 80},
        {PTX_TF32, 4, 80}, {PTX_TF32, 8, 80}, {PTX_F64, 4, 90},  {PTX_F64, 8, 90},
    };
    for (int i = 0; i < COUNT_OF(products); i++)
        assert_product(&products[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        device_test(ldmatrix_deals_rows_to_lanes),
        device_test(stmatrix_gathers_rows_from_lanes),
        device_test(mma_multiplies_in_every_shape),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
