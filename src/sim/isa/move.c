/* Moving data: mov, address conversions, ld and st. Cache hints are accepted and change nothing. */
#include "form.h"
#include "machine/lanes.h"

static void run_mov(Warp *w, const Instruction *in)
{
    const Operand *to = arg(in, 0), *from = arg(in, 1);
    if (to->kind == from->kind && to->row == from->row)
        return;
    if (to->bytes == 8)
        write_values(w, to, row(w, from));
    else
        write_words(w, to, row(w, from));
}

static void run_mov_predicate(Warp *w, const Instruction *in)
{
    write_predicate(w, arg(in, 0), read_predicate(w, arg(in, 1)));
}

static void pack(Warp *w, const Instruction *in)
{
    Values whole = {0}, part;
    for (int i = 0; i < arg_length(in, 1); i++) {
        unsigned bytes = arg(in, 1)->bytes, shift = 8 * bytes * (unsigned)i;
        read_values(w, arg(in, 1) + i, bytes == 4 ? B32 : bytes == 2 ? B16 : B8, part);
        EACH_LANE (lane)
            whole[lane] |= part[lane] << shift;
    }
    write_values(w, arg(in, 0), whole);
}

static void unpack(Warp *w, const Instruction *in)
{
    Values whole;
    read_values(w, arg(in, 1), in->type[0], whole);
    for (int i = 0; i < arg_length(in, 0); i++) {
        unsigned shift = 8u * arg(in, 0)->bytes * (unsigned)i;
        uint32_t part[WARP_SIZE];
        EACH_LANE (lane)
            part[lane] = (uint32_t)(whole[lane] >> shift);
        write_words(w, arg(in, 0) + i, part);
    }
}

static void run_mov_parts(Warp *w, const Instruction *in)
{
    if (arg_length(in, 1) > 1)
        pack(w, in);
    else if (arg_length(in, 0) > 1)
        unpack(w, in);
    else
        run_mov(w, in);
}

static const char *check_one_vector(const Instruction *in)
{
    return arg_length(in, 0) > 1 && arg_length(in, 1) > 1 ? "only one side may be a vector" : NULL;
}

static uint64_t window_of(Space space)
{
    return space == GLOBAL ? 0 : space == PARAM ? PARAM_WINDOW : SHARED_WINDOW;
}

static void shift_addresses(Warp *w, const Instruction *in, uint64_t distance)
{
    Values addresses;
    read_values(w, arg(in, 1), U64, addresses);
    EACH_LANE (lane)
        addresses[lane] += distance;
    write_values(w, arg(in, 0), addresses);
}

static void run_cvta(Warp *w, const Instruction *in)
{
    shift_addresses(w, in, window_of(in->mod[MOD_SPACE]));
}

static void run_cvta_to(Warp *w, const Instruction *in)
{
    shift_addresses(w, in, 0 - window_of(in->mod[MOD_SPACE]));
}

static void run_mapa(Warp *w, const Instruction *in)
{
    Values addresses;
    read_values(w, arg(in, 1), in->type[0], addresses);
    EACH_BIT (lane, w->lanes)
        addresses[lane] = remote_address(w, lane, addresses[lane], word_of(w, arg(in, 2), lane));
    write_values(w, arg(in, 0), addresses);
}

static Access access_of(const Instruction *in, bool stores)
{
    uint16_t size = (uint16_t)(type_bytes(in->type[0]) * in->mod[MOD_COUNT]);
    return (Access){size, size, in->mod[MOD_SPACE], stores};
}

/* Inlined for each constant size, which makes every copy a single move. */
static ALWAYS_INLINE void load_element(const Warp *w, const Operand *to, uint8_t *const from[],
                                       unsigned offset, unsigned size)
{
    uint32_t *words = row(w, to);
    uint64_t *wide = row(w, to),
             sign = type_is_signed(w->in->type[0]) ? UINT64_C(1) << (8 * size - 1) : 0;
    bool is_wide = to->bytes == 8;
    EACH_BIT (lane, w->lanes) {
        uint64_t value = 0;
        memcpy(&value, from[lane] + offset, size);
        value = (value ^ sign) - sign;
        if (is_wide)
            wide[lane] = value;
        else
            words[lane] = (uint32_t)value;
    }
}

static ALWAYS_INLINE void store_element(const Warp *w, const Operand *from, uint8_t *const to[],
                                        unsigned offset, unsigned size)
{
    const uint8_t *values = row(w, from);
    unsigned pitch = row_bytes(from->bytes) / WARP_SIZE;
    EACH_BIT (lane, w->lanes)
        memcpy(to[lane] + offset, values + lane * pitch, size);
}

typedef void ElementMover(const Warp *, const Operand *, uint8_t *const[], unsigned offset,
                          unsigned size);

static ALWAYS_INLINE void move_elements(const Warp *w, const Operand *values,
                                        uint8_t *const places[], ElementMover *move)
{
    unsigned size = type_bytes(w->in->type[0]);
    for (unsigned i = 0; i < w->in->mod[MOD_COUNT]; i++) {
        if (size == 4)
            move(w, values + i, places, 4 * i, 4);
        else if (size == 2)
            move(w, values + i, places, 2 * i, 2);
        else if (size == 8)
            move(w, values + i, places, 8 * i, 8);
        else
            move(w, values + i, places, i, 1);
    }
}

static void run_ld(Warp *w, const Instruction *in)
{
    uint8_t *places[WARP_SIZE];
    Access access = access_of(in, false);
    locate_lanes(w, w->lanes, arg(in, 1), access, places);
    move_elements(w, arg(in, 0), places, load_element);
    if (in->mod[MOD_ORDERED]) {
        order_memory(w);
        warp_poll(w);
    } else if (access.space != GLOBAL) {
        races_check_load(w, w->lanes, places, access.size);
    }
}

static void run_st(Warp *w, const Instruction *in)
{
    uint8_t *places[WARP_SIZE];
    Access access = access_of(in, true);
    locate_lanes(w, w->lanes, arg(in, 0), access, places);
    if (in->mod[MOD_ORDERED])
        order_memory(w);
    else if (access.space != GLOBAL)
        races_note_store(w, w->lanes, places, access.size);
    move_elements(w, arg(in, 1), places, store_element);
}

static const char *check_width(const Instruction *in)
{
    return access_of(in, false).size > 16 ? "an access has at most 16 bytes" : NULL;
}

#define SPACES "global|shared|shared::cta|shared::cluster"
#define DATA   " v2|v4? b8|u8|s8|" BITS "|" INTEGERS "|f32|f64"
#define EVICTION                                                                                   \
    " L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate? "       \
    "L2::cache_hint?"
#define LOAD_HINTS EVICTION " L2::64B|L2::128B|L2::256B?"
#define LOAD       "V# m qC", run_ld, 0, 0, check_width
#define STORE      "m v# qC", run_st, 0, 0, check_width

const Form move_forms[] = {
    {"mov " BITS, "K* k*", run_mov_parts, 0, 0, check_one_vector},
    {"mov " INTEGERS "|f32|f64", "T t", run_mov},
    {"mov pred", "P p", run_mov_predicate},
    {"cvta " SPACES " u64", "T t", run_cvta},
    {"cvta param u64", "T t", run_cvta, 70, 77},
    {"cvta.to param|" SPACES " u64", "T t", run_cvta_to},
    {"mapa shared::cluster? u32|u64", "T t r", run_mapa, 90, 78},
    {"ld param" DATA, LOAD},
    {"ld.global nc ca|cg|cs?" LOAD_HINTS DATA, LOAD},
    {"ld weak|volatile? " SPACES "? ca|cg|cs|lu|cv?" LOAD_HINTS DATA, LOAD},
    {"ld relaxed|acquire " SCOPE " " SPACES "?" LOAD_HINTS DATA, LOAD},
    {"st weak|volatile? " SPACES "? wb|cg|cs|wt?" EVICTION DATA, STORE},
    {"st relaxed|release " SCOPE " " SPACES "?" EVICTION DATA, STORE},
    {0},
};
