/* atom and red. Clusters run on several host threads, so each update is a real compare-and-swap. */
#include "form.h"
#include "formats.h"

static uint64_t add_reals(uint64_t a, uint64_t b, Type type)
{
    Type element = element_type(type);
    if (element != type)
        return add_reals(a, b, element) | add_reals(a >> 16, b >> 16, element) << 16;
    return encode_real(decode_real(a, type) + decode_real(b, type), type, NEAREST_EVEN);
}

static uint64_t updated(const Instruction *in, uint64_t old, uint64_t b, uint64_t c)
{
    Type type = in->type[0];
    bool is_less = type_is_signed(type) ? (int64_t)old < (int64_t)b : old < b;
    switch (in->mod[MOD_OPERATION]) {
    case OP_AND:
        return old & b;
    case OP_OR:
        return old | b;
    case OP_XOR:
        return old ^ b;
    case OP_ADD:
        return type_is_real(type) ? add_reals(old, b, type) : old + b;
    case OP_MIN:
        return is_less ? old : b;
    case OP_MAX:
        return is_less ? b : old;
    case OP_CAS:
        return old == b ? c : old;
    default:
        return b;
    }
}

/* Stores `next` if the place holds `old`. Gives what it held. */
static uint64_t swap(void *place, unsigned bytes, uint64_t old, uint64_t next)
{
#define SWAP(Word) __sync_val_compare_and_swap((Word *)place, (Word)old, (Word)next)
    return bytes == 8 ? SWAP(uint64_t) : bytes == 4 ? SWAP(uint32_t) : SWAP(uint16_t);
#undef SWAP
}

static uint64_t update(const Instruction *in, void *place, uint64_t b, uint64_t c)
{
    Type type = in->type[0];
    uint64_t old, found = 0;
    do {
        old = found;
        uint64_t next = updated(in, extend(old, type), extend(b, type), c);
        found = swap(place, type_bytes(type), old, next);
    } while (found != old);
    return old;
}

/* `address` is the index of that argument: 1 after atom's destination, 0 for red. */
static void update_lanes(Warp *w, const Instruction *in, int address)
{
    unsigned bytes = type_bytes(in->type[0]);
    uint16_t size = (uint16_t)(bytes * in->mod[MOD_COUNT]);
    uint8_t *places[WARP_SIZE];
    locate_lanes(w, w->lanes, arg(in, address), (Access){size, size, in->mod[MOD_SPACE], true},
                 places);
    races_note_sync(w);
    for (unsigned i = 0; i < in->mod[MOD_COUNT]; i++) {
        Values old = {0};
        EACH_BIT (lane, w->lanes) {
            uint64_t c = arg_length(in, address + 2) ? value_of(w, arg(in, address + 2), lane) : 0;
            old[lane] = update(in, places[lane] + i * bytes,
                               value_of(w, arg(in, address + 1) + i, lane), c);
        }
        if (address)
            write_values(w, arg(in, 0) + i, old);
    }
}

static void run_atom(Warp *w, const Instruction *in)
{
    update_lanes(w, in, 1);
    warp_poll(w);
}

static void run_red(Warp *w, const Instruction *in)
{
    update_lanes(w, in, 0);
}

#define WHERE                                                                                      \
    " relaxed|acquire|release|acq_rel? " SCOPE "? global|shared|shared::cta|shared::cluster? "

/* clang-format off */
#define BOTH(groups, sm, version) \
    {"atom" WHERE groups, "T# m t#", run_atom, sm, version}, \
    {"red" WHERE groups, "m t#", run_red, sm, version}
/* clang-format on */

const Form atomic_forms[] = {
    BOTH("and|or|xor b32|b64", 0, 0),
    BOTH("min|max u32|s32|u64|s64", 0, 0),
    BOTH("add u32|s32|u64|f32|f64", 0, 0),
    BOTH("add noftz f16|f16x2", 70, 63),
    BOTH("add noftz bf16|bf16x2", 90, 78),
    BOTH("add v2|v4 f32", 90, 81),
    {"atom" WHERE "exch b32|b64", "T m t", run_atom},
    {"atom" WHERE "cas " BITS, "T m t t", run_atom},
    {0},
};
