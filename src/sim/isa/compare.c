/* setp and selp. A comparison finds each lane's outcome and tests it against the opcode's set. */
#include "form.h"
#include "formats.h"

#define OUTCOME(a, b) (((a) < (b)) * LESS | ((a) == (b)) * EQUAL | ((a) > (b)) * GREATER)

static Mask holds_where(const Instruction *in, const uint32_t outcomes[WARP_SIZE])
{
    Mask mask = 0;
    EACH_LANE (lane)
        mask |= lane_bits[lane] & (outcomes[lane] & in->mod[MOD_COMPARE] ? ALL_LANES : 0);
    return mask;
}

/* Flipping the top bit makes unsigned order into signed order. */
static Mask compare_words(const Warp *w, const Instruction *in)
{
    const int32_t *a = row(w, arg(in, 1)), *b = row(w, arg(in, 2));
    int32_t flip = type_is_signed(in->type[0]) ? 0 : INT32_MIN;
    uint32_t outcomes[WARP_SIZE];
    EACH_LANE (lane)
        outcomes[lane] = OUTCOME(a[lane] ^ flip, b[lane] ^ flip);
    return holds_where(in, outcomes);
}

static Mask compare_integers(const Warp *w, const Instruction *in)
{
    Values a, b;
    read_values(w, arg(in, 1), in->type[0], a);
    read_values(w, arg(in, 2), in->type[0], b);
    uint64_t flip = (uint64_t)type_is_signed(in->type[0]) << 63;
    uint32_t outcomes[WARP_SIZE];
    EACH_LANE (lane)
        outcomes[lane] = OUTCOME(a[lane] ^ flip, b[lane] ^ flip);
    return holds_where(in, outcomes);
}

static Mask compare_reals(const Warp *w, const Instruction *in, int half)
{
    Reals a, b;
    read_reals(w, arg(in, 1), in->type[0], half, a);
    read_reals(w, arg(in, 2), in->type[0], half, b);
    uint32_t outcomes[WARP_SIZE];
    EACH_LANE (lane) {
        uint32_t outcome = OUTCOME(a[lane], b[lane]);
        outcomes[lane] = outcome ? outcome : UNORDERED;
    }
    return holds_where(in, outcomes);
}

static Mask combine(Operation op, Mask a, Mask b)
{
    if (op == OP_AND)
        return a & b;
    return op == OP_OR ? a | b : a ^ b;
}

/* A second destination gets the opposite result, or for a packed pair that of the high halves. */
static void run_setp(Warp *w, const Instruction *in)
{
    Type type = in->type[0];
    Mask first;
    if (type_is_real(type))
        first = compare_reals(w, in, 0);
    else
        first = type_bytes(type) == 4 ? compare_words(w, in) : compare_integers(w, in);
    Mask second = element_type(type) != type ? compare_reals(w, in, 1) : ~first;
    Operation op = in->mod[MOD_OPERATION];
    Mask other = op ? read_predicate(w, arg(in, 3)) : 0;
    for (int i = 0; i < arg_length(in, 0); i++)
        write_predicate(w, arg(in, 0) + i, combine(op, i ? second : first, other));
}

static void run_selp(Warp *w, const Instruction *in)
{
    Values a, b;
    read_values(w, arg(in, 1), in->type[0], a);
    read_values(w, arg(in, 2), in->type[0], b);
    const uint32_t *chosen = row(w, arg(in, 3));
    uint32_t negated = arg(in, 3)->negated;
    EACH_LANE (lane)
        b[lane] ^= (a[lane] ^ b[lane]) & (0 - (uint64_t)((chosen[lane] ^ negated) & 1));
    write_values(w, arg(in, 0), b);
}

#define ORDERS      "eq|ne|lt|le|gt|ge"
#define REAL_ORDERS ORDERS "|equ|neu|ltu|leu|gtu|geu|num|nan"

/* clang-format off */
#define SETP(groups, sm, version) \
    {"setp " groups, "P| t t", run_setp, sm, version}, \
    {"setp and|or|xor " groups, "P| t t p", run_setp, sm, version}
/* clang-format on */

const Form compare_forms[] = {
    SETP("eq|ne " BITS, 0, 0),
    SETP(ORDERS " " INTEGERS, 0, 0),
    SETP("lo|ls|hi|hs u16|u32|u64", 0, 0),
    SETP(REAL_ORDERS " ftz? f16|f16x2|f32|f64", 0, 0),
    SETP(REAL_ORDERS " bf16|bf16x2", 90, 78),
    {"selp " BITS "|" INTEGERS "|f32|f64", "T t t p", run_selp},
    {0},
};
