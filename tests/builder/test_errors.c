/* Each mistake is a sticky error, with a message that names the call and the cause. */
#include "builder/harness.h"

#include <stdio.h>
#include <string.h>

/* The kernel in which a mistake is made, and a value of each kind to make it with. */
static ptx_builder *b;
static ptx_val n, f, yes, index_out;
static ptx_ptr in, out, tile;
static ptx_var sums[4];

static void start(void)
{
    b = ptx_builder_create("kernel", 90);
    in = input(b, PTX_F32);
    out = output(b, PTX_F32);
    tile = ptx_shared(b, "tile", PTX_F32, 1024);
    n = ptx_thread_id(b, 0);
    f = ptx_load(b, in);
    yes = ptx_eq(b, n, ptx_int(0));
    for (int i = 0; i < COUNT_OF(sums); i++)
        sums[i] = ptx_var_new(b, f);
}

static ptx_status finish(void)
{
    const char *text = "";
    ptx_status status = ptx_builder_finish(b, &text);
    assert_true((status == PTX_OK) == (text != NULL));
    ptx_builder_destroy(b);
    return status;
}

#define assert_error(part, ...)                                                                    \
    (start(), __VA_ARGS__, assert_fails(finish(), PTX_ERROR_COMPILE, part))

static void operands_of_the_wrong_type_are_named(void **state)
{
    (void)state;
    assert_error("ptx_add: operands are u32 and f32", ptx_add(b, n, f));
    assert_error("ptx_mul: an operand is ptx_int where f32 belongs", ptx_mul(b, f, ptx_int(2)));
    assert_error("ptx_add: 4294967296 does not fit u32", ptx_add(b, n, ptx_int(INT64_C(1) << 32)));
    assert_error("ptx_fma does not take u32", ptx_fma(b, n, n, n));
    assert_error("ptx_neg does not take u32", ptx_neg(b, n));
    assert_error("ptx_and does not take f32", ptx_and(b, f, f));
    assert_error("ptx_abs does not take f32x2", ptx_abs(b, ptx_load_vec(b, in, 2)));
    assert_error("ptx_below does not take f32", ptx_below(b, f, f));
    assert_error("ptx_shl: an operand is f32 where u32 belongs", ptx_shl(b, n, f));
    assert_error("ptx_exp: an operand is u32 where f32 belongs", ptx_exp(b, n));
    assert_error("ptx_select: an operand is u32 where pred belongs", ptx_select(b, n, f, f));
    assert_error("ptx_set: an operand is u32 where f32 belongs", ptx_set(b, sums[0], n));
}

static void division_by_a_constant_zero_is_refused(void **state)
{
    (void)state;
    assert_error("ptx_div: division by zero", ptx_div(b, n, ptx_sub(b, n, n)));
    assert_error("ptx_rem: division by zero", ptx_rem(b, ptx_int(1), ptx_int(0)));
    assert_error("ptx_div31: division by zero", ptx_div31(b, n, ptx_int(0)));
}

static void vectors_keep_to_their_shapes(void **state)
{
    (void)state;
    assert_error("ptx_lane: f32 has no lane 1", ptx_lane(b, f, 1));
    assert_error("ptx_pack: f32x3 is not a vector type", ptx_pack(b, (ptx_val[]){f, f, f}, 3));
    assert_error("ptx_pack: 9 parts", ptx_pack(b, &f, 9));
    assert_error("ptx_bitcast: f32 and f64 differ in size", ptx_bitcast(b, f, PTX_F64));
    assert_error("ptx_convert: pred is not a scalar number type", ptx_convert(b, n, PTX_PRED));
}

static void values_belong_to_their_builder_and_block(void **state)
{
    (void)state;
    start();
    ptx_val stale = n;
    assert_ok(finish());
    assert_error("ptx_not: an operand belongs to another builder", ptx_not(b, stale));
    assert_error("ptx_not: an operand is not a value", ptx_not(b, (ptx_val){0}));
    assert_error("ptx_get: an operand is not a variable", ptx_get(b, (ptx_var){n}));
    assert_error("block has ended; carry it out in a ptx_var", ptx_if(b, yes),
                 stale = ptx_not(b, n), ptx_else(b), ptx_not(b, stale));
    assert_error("block has ended", ptx_for(b, &index_out, n, n, n), ptx_end_for(b),
                 ptx_not(b, index_out));
}

static void open_too_many_blocks(void)
{
    for (int i = 0; i < 100; i++)
        ptx_loop(b);
}

static void blocks_must_match(void **state)
{
    (void)state;
    assert_error("a ptx_if is still open", ptx_if(b, yes));
    assert_error("ptx_end_if does not match", ptx_end_if(b));
    assert_error("ptx_end_for does not match", ptx_loop(b), ptx_end_for(b));
    assert_error("ptx_else does not match", ptx_if(b, yes), ptx_else(b), ptx_else(b));
    assert_error("ptx_break_if is outside any loop", ptx_if(b, yes), ptx_break_if(b, yes));
    assert_error("the step must be positive", ptx_for(b, &index_out, n, n, ptx_int(0)));
    assert_error("the step must be positive", ptx_for(b, &index_out, n, n, ptx_int(-1)));
    assert_error("ptx_for does not take f32", ptx_for(b, &index_out, f, f, f));
    assert_error("index is a null pointer", ptx_for(b, NULL, n, n, n));
    assert_error("nested over 63 deep", open_too_many_blocks());
}

static void declare_too_many_arrays(void)
{
    for (int i = 0; i < 40; i++) {
        char name[16];
        snprintf(name, sizeof name, "array%d", i);
        ptx_shared(b, name, PTX_U8, 1);
    }
}

static void parameters_and_arrays_keep_to_their_limits(void **state)
{
    (void)state;
    assert_error("slot 2 is not declared", ptx_param(b, 3, "late", PTX_U32));
    assert_error("slot 0 already holds another parameter, \"in\"", ptx_param(b, 0, "n", PTX_U32));
    assert_error("a name and a slot below 128", ptx_param(b, 128, "n", PTX_U32));
    assert_error("a parameter cannot be of pred", ptx_param(b, 2, "n", PTX_PRED));
    assert_error("the name \"tile\" is taken", ptx_param(b, 2, "tile", PTX_U32));
    assert_error("the name \"kernel\" is taken", ptx_shared(b, "kernel", PTX_U32, 1));
    assert_error("all share 49152", ptx_shared(b, "large", PTX_F32, 11265));
    assert_error("has 0 bytes", ptx_shared(b, "empty", PTX_F32, 0));
    assert_error("more than 32 shared arrays", declare_too_many_arrays());
    assert_error("2048 threads and 1 blocks", ptx_launch_bounds(b, 2048, 1));
}

static void a_name_cannot_break_out_of_its_place(void **state)
{
    (void)state;
    char too_long[PTX_NAME_SIZE + 1] = {0};
    memset(too_long, 'x', PTX_NAME_SIZE);
    const char *const names[] = {"",    "_",     "9a",       "a b",   "a;\ntrap",
                                 "%r0", "$top1", "\xc3\xa4", too_long};
    for (int i = 0; i < COUNT_OF(names); i++) {
        assert_error("a name is a C identifier", ptx_param(b, 2, names[i], PTX_U32));
        assert_error("a name is a C identifier", ptx_shared(b, names[i], PTX_U32, 1));
        b = ptx_builder_create(names[i], 90);
        assert_fails(finish(), PTX_ERROR_COMPILE, "a name is a C identifier");
    }
    assert_error("a name is a C identifier", ptx_shared(b, NULL, PTX_U32, 1));
}

static void accesses_must_suit_their_memory(void **state)
{
    (void)state;
    assert_error("ptx_param_in memory cannot be written", ptx_store(b, ptx_at(b, in, n), f));
    assert_error("the value is u32 and memory holds f32", ptx_store(b, out, n));
    assert_error("f32x8 cannot be moved in one access", ptx_load_vec(b, in, 8));
    assert_error("memory cannot hold elements of pred", ptx_load(b, ptx_as(in, PTX_PRED)));
    assert_error("an index cannot be of f32", ptx_at(b, in, f));
    assert_error("operation 1 does not take f32", ptx_atomic(b, PTX_ATOMIC_MIN, out, f, NULL));
    assert_error("a global pointer where a shared one belongs", ptx_ldmatrix(b, in, 1, false));
    assert_error("a shared pointer where a global one", ptx_copy_async(b, tile, tile, 16, yes));
}

static void calls_among_threads_check_their_numbers(void **state)
{
    (void)state;
    assert_error("ptx_block_id: axis is 3", ptx_block_id(b, 3));
    assert_error("the id is 0, not 1 to 15", ptx_named_barrier(b, ptx_int(0), 32));
    assert_error("48 threads are not", ptx_named_barrier(b, ptx_int(1), 48));
    assert_error("does not take f16", ptx_shuffle(b, PTX_SHUFFLE_UP, ptx_zero(PTX_F16), n));
    assert_error("12 bytes; it takes 4, 8 or 16", ptx_copy_async(b, tile, in, 12, yes));
    assert_error("pending is -1", ptx_copy_wait(b, -1));
    assert_error("0 arrivals", ptx_mbarrier_init(b, tile, 0));
}

static void wgmma_of_shape(ptx_wgmma_shape shape)
{
    ptx_wgmma(b, shape, sums, ptx_zero(PTX_U64), ptx_zero(PTX_U64), yes);
}

static void matrix_calls_check_their_shapes(void **state)
{
    (void)state;
    assert_error("holds 4, 8 or 16 bytes, not 12", ptx_ldmatrix(b, tile, 3, false));
    assert_error("no product of f32 with k = 4", ptx_mma(b, PTX_F32, sums, f, f));
    assert_error("the sums are a null pointer", ptx_mma(b, PTX_F16, NULL, f, f));
    assert_error("ptx_wgmma does not take f64", wgmma_of_shape((ptx_wgmma_shape){PTX_F64, 8}));
    assert_error("n is 12", wgmma_of_shape((ptx_wgmma_shape){PTX_F16, 12}));
    assert_error("can be transposed", wgmma_of_shape((ptx_wgmma_shape){PTX_TF32, 8, 0, 1}));
    assert_error("swizzle is 16", ptx_wgmma_descriptor(b, tile, 16, 0, 0));
    assert_error("offsets are multiples of 16", ptx_wgmma_descriptor(b, tile, 0, 8, 0));
    assert_error("does not come from ptx_param_tensor_map", ptx_tensor_map_prefetch(b, out.base));
    assert_error("the box is null", ptx_tma_store(b, NULL, tile));
    assert_error("the rank is 6",
                 ptx_tma_store(b, &(ptx_tma_box){ptx_param_tensor_map(b, 2, "map"), 6}, tile));
    assert_error("the box sets a reserved field",
                 ptx_tma_store(b,
                               &(ptx_tma_box){ptx_param_tensor_map(b, 2, "map"), 1, .at = {n},
                                              .reserved[3] = 1},
                               tile));
}

static void raw_text_is_checked_against_its_operands(void **state)
{
    (void)state;
    assert_error("names $2, and there are 2 operands",
                 ptx_raw_pure(b, PTX_U32, "not.b32 $0, $2;", &n, 1));
    assert_error("there is no text", ptx_raw(b, "", NULL, 0, NULL, 0));
    assert_error("byte 4 of the text is not printable", ptx_raw(b, "ret;\xff", NULL, 0, NULL, 0));
    assert_error("1 operands; it takes an array", ptx_raw(b, "ret;", NULL, 1, NULL, 0));
    assert_error("the result cannot be of tf32", ptx_raw_pure(b, PTX_TF32, "ret;", NULL, 0));
}

static void the_first_error_stays_and_names_its_section(void **state)
{
    (void)state;
    assert_error("tile 7 is odd (after section \"load tile\")", ptx_section(b, "load tile"),
                 ptx_fail(b, "tile %d is odd", 7), ptx_section(b, "later"), ptx_add(b, n, f));
}

static void after_an_error_calls_give_the_invalid_value(void **state)
{
    (void)state;
    start();
    ptx_fail(b, "first");
    ptx_val index = n, old = n;
    ptx_for(b, &index, n, n, n);
    ptx_atomic(b, PTX_ATOMIC_ADD, out, f, &old);
    assert_int_equal(ptx_type_of(index) | ptx_type_of(old) | ptx_type_of(ptx_add(b, n, n)), 0);
    assert_fails(finish(), PTX_ERROR_COMPILE, "first");
}

static void a_finished_builder_takes_no_more_calls(void **state)
{
    (void)state;
    const char *text;
    assert_error("used after ptx_builder_finish", assert_ok(ptx_builder_finish(b, &text)),
                 ptx_barrier(b));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operands_of_the_wrong_type_are_named),
        cmocka_unit_test(division_by_a_constant_zero_is_refused),
        cmocka_unit_test(vectors_keep_to_their_shapes),
        cmocka_unit_test(values_belong_to_their_builder_and_block),
        cmocka_unit_test(blocks_must_match),
        cmocka_unit_test(parameters_and_arrays_keep_to_their_limits),
        cmocka_unit_test(a_name_cannot_break_out_of_its_place),
        cmocka_unit_test(accesses_must_suit_their_memory),
        cmocka_unit_test(calls_among_threads_check_their_numbers),
        cmocka_unit_test(matrix_calls_check_their_shapes),
        cmocka_unit_test(raw_text_is_checked_against_its_operands),
        cmocka_unit_test(the_first_error_stays_and_names_its_section),
        cmocka_unit_test(after_an_error_calls_give_the_invalid_value),
        cmocka_unit_test(a_finished_builder_takes_no_more_calls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
