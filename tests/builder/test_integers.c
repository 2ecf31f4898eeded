/* Integer arithmetic against C, at the edges of each type: on variables, with either operand
 * constant, and folded whole. */
#include "builder/harness.h"

#include <inttypes.h>

__extension__ typedef __int128 wide;

static const ptx_type types[] = {PTX_U16, PTX_S16, PTX_U32, PTX_S32, PTX_U64, PTX_S64};

enum operation {
    ADD,
    SUB,
    MUL,
    MAD,
    MUL_HI,
    DIV,
    REM,
    MIN,
    MAX,
    NEG,
    ABS,
    AND,
    OR,
    XOR,
    NOT,
    SHL,
    SHR,
    EQ,
    NE,
    LT,
    LE,
    GT,
    GE,
    BELOW,
    SELECT,
    OPERATIONS
};

enum { EDGES = 12 };

static bool is_signed(ptx_type type)
{
    return type == PTX_S16 || type == PTX_S32 || type == PTX_S64;
}

static wide wrap(ptx_type type, wide value)
{
    wide range = (wide)1 << 8 * ptx_type_size(type), low = value & (range - 1);
    return is_signed(type) && low >= range / 2 ? low - range : low;
}

static wide edge(ptx_type type, int index)
{
    int width = 8 * ptx_type_size(type);
    wide half = (wide)1 << (width - 1);
    const wide edges[EDGES] = {0,        1,    2,  7,  width - 1, width,
                               half - 1, half, -7, -2, -1,        0x5a3c96e1d2b4870f};
    return wrap(type, edges[index]);
}

static bool applies(enum operation op, ptx_type type)
{
    return op == MUL_HI ? ptx_type_size(type) == 4 : (op != NEG && op != ABS) || is_signed(type);
}

/* Division by zero has no meaning, nor has that of the least number by -1. */
static ptx_val safe_divisor(ptx_builder *b, ptx_val y)
{
    return ptx_select(b, ptx_below(b, ptx_add(b, y, ptx_int(1)), ptx_int(2)), ptx_int(3), y);
}

static ptx_val apply(ptx_builder *b, enum operation op, ptx_val x, ptx_val y)
{
    /* clang-format off */
    switch (op) {
    case ADD:    return ptx_add(b, ptx_add(b, x, y), y);
    case SUB:    return ptx_sub(b, x, y);
    case MUL:    return ptx_mul(b, x, y);
    case MAD:    return ptx_mad(b, x, y, y);
    case MUL_HI: return ptx_mul_hi(b, x, y);
    case DIV:    return ptx_div(b, x, safe_divisor(b, y));
    case REM:    return ptx_rem(b, x, safe_divisor(b, y));
    case MIN:    return ptx_min(b, x, y);
    case MAX:    return ptx_max(b, x, y);
    case NEG:    return ptx_neg(b, x);
    case ABS:    return ptx_abs(b, x);
    case AND:    return ptx_and(b, x, y);
    case OR:     return ptx_or(b, x, y);
    case XOR:    return ptx_xor(b, x, y);
    case NOT:    return ptx_not(b, x);
    case SHL:    return ptx_shl(b, x, ptx_and(b, ptx_convert(b, y, PTX_U32), ptx_int(0xff)));
    case SHR:    return ptx_shr(b, x, ptx_and(b, ptx_convert(b, y, PTX_U32), ptx_int(0xff)));
    case EQ:     return ptx_eq(b, x, y);
    case NE:     return ptx_ne(b, x, y);
    case LT:     return ptx_lt(b, x, y);
    case LE:     return ptx_le(b, x, y);
    case GT:     return ptx_gt(b, x, y);
    case GE:     return ptx_ge(b, x, y);
    case BELOW:  return ptx_below(b, x, y);
    default:     return ptx_select(b, ptx_lt(b, x, ptx_int(7)), x, y);
    }
    /* clang-format on */
}

static wide compute(enum operation op, ptx_type type, wide x, wide y)
{
    wide divisor = y == 0 || wrap(type, y + 1) == 0 ? 3 : y;
    uint64_t product = (uint64_t)x * (uint64_t)y;
    int count = (int)(y & 0xff);
    const wide results[OPERATIONS] = {
        [ADD] = x + y + y,
        [SUB] = x - y,
        [MUL] = product,
        [MAD] = product + y,
        [MUL_HI] = product >> 32,
        [DIV] = x / divisor,
        [REM] = x % divisor,
        [MIN] = x < y ? x : y,
        [MAX] = x < y ? y : x,
        [NEG] = -x,
        [ABS] = x < 0 ? -x : x,
        [AND] = x & y,
        [OR] = x | y,
        [XOR] = x ^ y,
        [NOT] = ~x,
        [SHL] = count < 64 ? (uint64_t)x << count : 0,
        [SHR] = x >> min64(count, 64),
        [EQ] = x == y,
        [NE] = x != y,
        [LT] = x < y,
        [LE] = x <= y,
        [GT] = y < x,
        [GE] = x >= y,
        [BELOW] = (uint64_t)x < (uint64_t)y,
        [SELECT] = x < 7 ? x : y,
    };
    return wrap(type, results[op]);
}

static void assert_result(enum operation op, ptx_type type, int x, int y, uint64_t got)
{
    uint64_t want = (uint64_t)compute(op, type, edge(type, x), edge(type, y));
    if (applies(op, type) && got != want)
        fail_msg(
            "operation %d on %s %#" PRIx64 " and %#" PRIx64 " gives %#" PRIx64 ", not %#" PRIx64,
            op, ptx_type_name(type), (uint64_t)edge(type, x), (uint64_t)edge(type, y), got, want);
}

static ptx_val constant(ptx_type type, int index)
{
    return ptx_const(type, (uint64_t)edge(type, index));
}

static void constants_fold_to_what_c_gives(void **state)
{
    (void)state;
    ptx_builder *b = ptx_builder_create("folded", 70);
    for (const ptx_type *type = types; type < types + COUNT_OF(types); type++) {
        for (int i = 0; i < OPERATIONS * EDGES * EDGES; i++) {
            int op = i / EDGES / EDGES, x = i / EDGES % EDGES, y = i % EDGES;
            int64_t got;
            if (!applies(op, *type))
                continue;
            assert_true(ptx_is_const(apply(b, op, constant(*type, x), constant(*type, y)), &got));
            assert_result(op, *type, x, y, (uint64_t)got);
        }
    }
    ptx_builder_destroy(b);
}

enum form { VARIABLES, CONSTANT_RIGHT, CONSTANT_LEFT };

struct variant {
    ptx_type type;
    enum form form;
};

static void store_results(ptx_builder *b, ptx_ptr results, ptx_val x, ptx_val y)
{
    for (int op = 0; op < OPERATIONS; op++)
        if (applies(op, ptx_type_of(x)))
            ptx_store(b, ptx_at(b, results, ptx_int(op)),
                      ptx_convert(b, apply(b, op, x, y), PTX_U64));
}

/* A thread owns one edge value, and meets every other. */
static void build_operations(ptx_builder *b, const void *user)
{
    const struct variant *v = user;
    ptx_ptr edges = input(b, PTX_U64);
    ptx_val mine = ptx_convert(b, ptx_load(b, own(b, edges, 0)), v->type);
    ptx_ptr results =
        ptx_at(b, output(b, PTX_U64), ptx_mul(b, ptx_thread_id(b, 0), ptx_int(EDGES * OPERATIONS)));
    if (v->form == VARIABLES) {
        ptx_val i;
        ptx_for(b, &i, ptx_int(0), ptx_int(EDGES), ptx_int(1));
        store_results(b, ptx_at(b, results, ptx_mul(b, i, ptx_int(OPERATIONS))), mine,
                      ptx_convert(b, ptx_load(b, ptx_at(b, edges, i)), v->type));
        ptx_end_for(b);
        return;
    }
    for (int i = 0; i < EDGES; i++) {
        ptx_val pair[] = {mine, constant(v->type, i)};
        bool swap = v->form == CONSTANT_LEFT;
        store_results(b, ptx_at(b, results, ptx_int(i * OPERATIONS)), pair[swap], pair[!swap]);
    }
}

static void assert_form(ptx_handle *handle, enum form form)
{
    for (const ptx_type *type = types; type < types + COUNT_OF(types); type++) {
        uint64_t edges[EDGES], results[EDGES][EDGES][OPERATIONS] = {0};
        for (int i = 0; i < EDGES; i++)
            edges[i] = (uint64_t)edge(*type, i);
        run_job(handle, (struct job){build_operations, &(struct variant){*type, form},
                                     .threads = EDGES, READS(edges), WRITES(results)});
        for (int i = 0; i < OPERATIONS * EDGES * EDGES; i++) {
            int op = i / EDGES / EDGES, x = i / EDGES % EDGES, y = i % EDGES;
            assert_result(op, *type, x, y,
                          form == CONSTANT_LEFT ? results[y][x][op] : results[x][y][op]);
        }
    }
}

static void variables_give_what_c_gives(void **state)
{
    assert_form(*state, VARIABLES);
}

static void a_constant_on_the_right_gives_what_c_gives(void **state)
{
    assert_form(*state, CONSTANT_RIGHT);
}

static void a_constant_on_the_left_gives_what_c_gives(void **state)
{
    assert_form(*state, CONSTANT_LEFT);
}

static const uint32_t divisors[] = {
    1,          2,          3,          5,          6,          7,          14,
    56,         641,        1000,       65535,      65537,      6700417,    0x3fffffff,
    0x40000001, 0x7fffffff, 0x80000000, 0x80000001, 0xfffffffe, 0xffffffff,
};
enum { DIVISORS = COUNT_OF(divisors), DIVIDENDS = 8 };

struct division {
    uint32_t any, below_31_bits, multiplier, shift;
};

/* Thread i of block d divides by divisor number d in four ways. */
static void build_divisions(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_val at = ptx_mul(b, ptx_global_id(b, 0), ptx_int(4));
    ptx_val in = ptx_load_vec(b, ptx_at(b, input(b, PTX_U32), at), 4);
    ptx_val any = ptx_lane(b, in, 0), small = ptx_lane(b, in, 1);
    for (int d = 0; d < DIVISORS; d++) {
        ptx_val by = ptx_u32(divisors[d]);
        ptx_val results[] = {ptx_div(b, any, by), ptx_rem(b, any, by), ptx_div31(b, small, by),
                             ptx_div_by(b, small, ptx_lane(b, in, 2), ptx_lane(b, in, 3))};
        ptx_store_if(b, ptx_eq(b, ptx_block_id(b, 0), ptx_int(d)),
                     ptx_at(b, output(b, PTX_U32), at), ptx_pack(b, results, 4));
    }
}

/* A reciprocal goes wrong first just below the largest multiple of the divisor. */
static uint32_t dividend(uint32_t divisor, uint32_t most, int index)
{
    uint32_t multiple = most / divisor * divisor;
    const uint32_t edges[DIVIDENDS] = {0,        1,        divisor - 1, divisor, multiple - 1,
                                       multiple, most - 1, most};
    return edges[index] & most;
}

static void division_by_multiplication_is_exact_at_the_edges(void **state)
{
    struct division in[DIVISORS * DIVIDENDS];
    uint32_t out[DIVISORS * DIVIDENDS][4] = {0};
    for (int i = 0; i < COUNT_OF(in); i++) {
        uint32_t d = divisors[i / DIVIDENDS];
        ptx_divisor by = ptx_divisor_of((uint32_t)min64(d, 0x80000000));
        in[i] = (struct division){dividend(d, UINT32_MAX, i % DIVIDENDS),
                                  dividend(d, INT32_MAX, i % DIVIDENDS), by.multiplier, by.shift};
    }
    assert_int_equal(occurrences(text_of(70, build_divisions, NULL), "div."), 0);
    run_job(*state,
            (struct job){build_divisions, NULL, DIVISORS, DIVIDENDS, READS(in), WRITES(out)});
    for (int i = 0; i < COUNT_OF(in); i++) {
        uint32_t d = divisors[i / DIVIDENDS];
        assert_int_equal(out[i][0], in[i].any / d);
        assert_int_equal(out[i][1], in[i].any % d);
        assert_int_equal(out[i][2], in[i].below_31_bits / d);
        assert_int_equal(out[i][3], in[i].below_31_bits / d);
    }
}

static void build_logic(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_val bits[3];
    for (int i = 0; i < 3; i++)
        bits[i] = ptx_ne(b, ptx_and(b, ptx_thread_id(b, 0), ptx_int(1 << i)), ptx_int(0));
    ptx_val results[] = {
        ptx_and(b, bits[0], bits[1]),
        ptx_or(b, bits[0], bits[1]),
        ptx_xor(b, bits[0], bits[1]),
        ptx_xor(b, bits[0], ptx_bool(true)),
        ptx_select(b, bits[2], bits[0], bits[1]),
        ptx_select(b, bits[2], ptx_bool(false), bits[1]),
    };
    for (int i = 0; i < COUNT_OF(results); i++)
        ptx_store(b, own(b, output(b, PTX_U8), i), ptx_convert(b, results[i], PTX_U8));
}

static void predicates_follow_their_truth_tables(void **state)
{
    const uint8_t want[][8] = {
        {0, 0, 0, 1, 0, 0, 0, 1}, {0, 1, 1, 1, 0, 1, 1, 1}, {0, 1, 1, 0, 0, 1, 1, 0},
        {1, 0, 1, 0, 1, 0, 1, 0}, {0, 0, 1, 1, 0, 1, 0, 1}, {0, 0, 1, 1, 0, 0, 0, 0},
    };
    uint8_t got[COUNT_OF(want)][8] = {0};
    run_job(*state, (struct job){build_logic, .threads = 8, WRITES(got)});
    assert_memory_equal(got, want, sizeof want);
}

static void build_permute(ptx_builder *b, const void *user)
{
    (void)user;
    ptx_val selector = ptx_load(b, own(b, input(b, PTX_U32), 0));
    ptx_store(b, own(b, output(b, PTX_U32), 0),
              ptx_permute(b, ptx_u32(0x33221100), ptx_u32(0x77665544), selector));
}

static void a_permutation_picks_bytes(void **state)
{
    uint32_t selectors[] = {0x3210, 0x7531, 0x0044}, got[3] = {0};
    run_job(*state, (struct job){build_permute, .threads = 3, READS(selectors), WRITES(got)});
    assert_memory_equal(got, ((uint32_t[]){0x33221100, 0x77553311, 0x00004444}), sizeof got);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constants_fold_to_what_c_gives),
        device_test(variables_give_what_c_gives),
        device_test(a_constant_on_the_right_gives_what_c_gives),
        device_test(a_constant_on_the_left_gives_what_c_gives),
        device_test(division_by_multiplication_is_exact_at_the_edges),
        device_test(predicates_follow_their_truth_tables),
        device_test(a_permutation_picks_bytes),
    };
    return run_shard(tests, COUNT_OF(tests), argc > 1 ? argv[1] : NULL);
}
