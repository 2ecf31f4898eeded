/* What the printed text holds: what folds away, what merges, and an order of its own. */
#include "builder/harness.h"
#include "check/pattern.h"
#include "support/ptxas.h"

#include <string.h>

static ptx_val load_input(ptx_builder *b, ptx_type type, int index)
{
    return ptx_load(b, ptx_at(b, input(b, type), ptx_int(index)));
}

static void build_identities(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_val x = load_input(b, PTX_U32, 0), zero = ptx_sub(b, x, x), one = ptx_int(1);
    ptx_val y = ptx_sub(b, ptx_add(b, ptx_add(b, x, ptx_int(2)), ptx_int(3)), ptx_int(5));
    y = ptx_mad(b, ptx_div(b, ptx_mul(b, one, y), one), one, ptx_mul(b, x, zero));
    y = ptx_not(b, ptx_not(b, ptx_or(b, ptx_and(b, y, ptx_int(-1)), ptx_xor(b, y, x))));
    y = ptx_select(b, ptx_lt(b, x, zero), zero, ptx_min(b, ptx_shr(b, y, zero), x));
    y = ptx_lane(b, ptx_pack(b, (ptx_val[]){zero, y}, 2), 1);
    ptx_store(b, output(b, PTX_U32), ptx_bitcast(b, ptx_bitcast(b, y, PTX_F32), PTX_U32));
}

static void build_copy(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_store(b, output(b, PTX_U32), load_input(b, PTX_U32, 0));
}

static uint64_t hash_of_text(ptx_build_fn build, const void *user)
{
    const char *text = text_of(90, build, user);
    return hash_bytes(HASH_START, text, strlen(text));
}

static void identities_cost_nothing(void **state)
{
    (void)state;
    assert_int_equal(hash_of_text(build_identities, NULL), hash_of_text(build_copy, NULL));
}

static void build_powers_of_two(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_val x = ptx_mul(b, load_input(b, PTX_U64, 3), ptx_int(8));
    ptx_store(b, output(b, PTX_U64), ptx_rem(b, ptx_div(b, x, ptx_int(4)), ptx_int(64)));
}

static void powers_of_two_become_shifts_and_constant_indices_displacements(void **state)
{
    (void)state;
    const char *text = text_of(70, build_powers_of_two, NULL);
    const char *const present[] = {"shl.b64", "shr.u64", "and.b64", "ld.global.nc.b64", "+24]"};
    const char *const absent[] = {"mul.", "mad.", "div.", "rem."};
    for (int i = 0; i < COUNT_OF(present); i++)
        assert_int_equal(occurrences(text, present[i]), 1);
    for (int i = 0; i < COUNT_OF(absent); i++)
        assert_int_equal(occurrences(text, absent[i]), 0);
}

static void build_float_identities(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_val x = ptx_add(b, load_input(b, PTX_F32, 0), ptx_f32(0));
    x = ptx_mul(b, ptx_mul(b, x, ptx_f32(1)), ptx_f32(0));
    ptx_store(b, output(b, PTX_F32), ptx_sub(b, x, x));
}

static void floats_are_never_folded(void **state)
{
    (void)state;
    assert_int_equal(occurrences(text_of(70, build_float_identities, NULL), ".rn.f32"), 4);
}

static void build_repeats(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_ptr out = output(b, PTX_U32);
    ptx_mul_hi(b, ptx_load(b, out), ptx_int(7));
    for (int twice = 0; twice < 2; twice++) {
        ptx_val square = ptx_mul(b, ptx_lane_id(b), ptx_lane_id(b));
        ptx_store(b, out, ptx_mad(b, ptx_load(b, out), ptx_load(b, out), square));
    }
    ptx_if(b, ptx_bool(false));
    ptx_barrier(b);
    ptx_end_if(b);
}

static void equal_values_merge_but_not_loads_across_a_store_and_dead_code_goes(void **state)
{
    (void)state;
    const char *text = text_of(70, build_repeats, NULL);
    assert_int_equal(occurrences(text, "mul.lo"), 1);
    assert_int_equal(occurrences(text, "ld.global.b32"), 2);
    assert_int_equal(occurrences(text, "mul.hi"), 0);
    assert_int_equal(occurrences(text, "bar.sync") + occurrences(text, "bra "), 0);
}

static void build_section(ptx_builder *b, const void *title)
{
    ptx_section(b, title);
}

static void a_comment_cannot_break_out_of_its_line(void **state)
{
    (void)state;
    const char *text = text_of(70, build_section, "%s $0 \xc3\xa4\r\ntrap; /* \\");
    assert_non_null(strstr(text, "// %s $0 ????trap; /* \\\n"));
    assert_true(!ptxas_is_installed() || ptxas_accepts(text));
}

static void build_names(ptx_builder *b, const void *user)
{
    const char *const *names = user;
    for (int i = 0; names[i]; i++)
        ptx_store(b, output(b, PTX_U32), ptx_param(b, 2 + i, names[i], PTX_U32));
}

static void names_may_be_those_of_instructions_types_and_registers(void **state)
{
    (void)state;
    static const char *const names[] = {"add", "ret", "u32", "entry", "r0", "tid", "_x", NULL};
    if (!ptxas_is_installed())
        skip();
    assert_true(ptxas_accepts(text_of(70, build_names, names)));
}

enum { CHAIN = 300000 };

static void build_chain(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_val x = load_input(b, PTX_F32, 0);
    for (int i = 0; i < CHAIN; i++)
        x = ptx_sqrt(b, x);
    ptx_store(b, output(b, PTX_F32), x);
}

static void a_very_deep_chain_does_not_overflow_the_stack(void **state)
{
    (void)state;
    int lines = 0;
    for (const char *c = text_of(70, build_chain, NULL); *c; c++)
        lines += *c == '\n';
    assert_in_range(lines, CHAIN, CHAIN + 30);
}

/* A random kernel: one seed gives its values, and another the order in which those between two
 * effects are asked for, as a C compiler is free to choose among arguments. */
enum { SEGMENTS = 6, SEGMENT_VALUES = 16, VALUES = SEGMENTS * SEGMENT_VALUES };

struct seeds {
    uint64_t kernel, order;
};

struct random_kernel {
    ptx_builder *b;
    struct seeds seeds;
    ptx_var var;
    ptx_val values[VALUES];
};

static ptx_val leaf(struct random_kernel *k, int index, uint64_t kind)
{
    char name[] = {'s', (char)('a' + index / 16), (char)('a' + index % 16), '\0'};
    /* clang-format off */
    switch (kind % 8) {
    case 0:  return ptx_load(k->b, ptx_shared(k->b, name, PTX_U32, 1 + index));
    case 1:  return ptx_get(k->b, k->var);
    case 2:
    case 3:  return ptx_u32(index % 5);
    case 4:  return ptx_thread_id(k->b, index % 3);
    default: return load_input(k->b, PTX_U32, index % 4);
    }
    /* clang-format on */
}

static ptx_val value_at(struct random_kernel *k, int index)
{
    static ptx_val (*const operations[])(ptx_builder *, ptx_val, ptx_val) = {
        ptx_add, ptx_add, ptx_sub, ptx_mul, ptx_xor, ptx_min, ptx_shr};
    if (ptx_type_of(k->values[index]))
        return k->values[index];
    uint64_t bits = check_random(k->seeds.kernel, (uint64_t)index);
    if (index == 0 || bits % 3 == 0)
        return k->values[index] = leaf(k, index, bits >> 8);
    int operands[] = {(int)((bits >> 16 & 0xffff) % index), (int)((bits >> 32 & 0xffff) % index)};
    value_at(k, operands[check_random(k->seeds.order, (uint64_t)index) % 2]);
    return k->values[index] = operations[(bits >> 48) % COUNT_OF(operations)](
               k->b, value_at(k, operands[0]), value_at(k, operands[1]));
}

static void build_random(ptx_builder *b, const void *user)
{
    struct random_kernel k = {b, *(const struct seeds *)user, ptx_var_new(b, ptx_u32(1))};
    for (int first = 0; first < VALUES; first += SEGMENT_VALUES) {
        uint64_t bits = check_random(k.seeds.order, (uint64_t)first + VALUES);
        for (uint64_t i = 0; i < SEGMENT_VALUES; i++)
            value_at(&k, first + (int)((i * (bits | 1) + (bits >> 32)) % SEGMENT_VALUES));
        ptx_store(b, output(b, PTX_U32), ptx_pack(b, &k.values[first + SEGMENT_VALUES - 4], 4));
        ptx_set(b, k.var, k.values[first + SEGMENT_VALUES / 2]);
    }
}

static void the_order_of_evaluation_changes_no_byte(void **state)
{
    (void)state;
    uint64_t previous = 0;
    for (uint64_t kernel = 0; kernel < 300; kernel++) {
        uint64_t first = hash_of_text(build_random, &(struct seeds){kernel, 0});
        for (uint64_t order = 1; order < 4; order++)
            assert_int_equal(hash_of_text(build_random, &(struct seeds){kernel, order}), first);
        assert_int_not_equal(first, previous);
        previous = first;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(identities_cost_nothing),
        cmocka_unit_test(powers_of_two_become_shifts_and_constant_indices_displacements),
        cmocka_unit_test(floats_are_never_folded),
        cmocka_unit_test(equal_values_merge_but_not_loads_across_a_store_and_dead_code_goes),
        cmocka_unit_test(a_comment_cannot_break_out_of_its_line),
        cmocka_unit_test(names_may_be_those_of_instructions_types_and_registers),
        cmocka_unit_test(a_very_deep_chain_does_not_overflow_the_stack),
        cmocka_unit_test(the_order_of_evaluation_changes_no_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
