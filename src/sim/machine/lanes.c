/* Moves values between operands and a handler's arrays, widening or narrowing on the way. */
#include "lanes.h"

#define FOUR_BITS(i) LANE_BIT(i), LANE_BIT(i + 1), LANE_BIT(i + 2), LANE_BIT(i + 3)
const Mask lane_bits[WARP_SIZE] = {FOUR_BITS(0),  FOUR_BITS(4),  FOUR_BITS(8),  FOUR_BITS(12),
                                   FOUR_BITS(16), FOUR_BITS(20), FOUR_BITS(24), FOUR_BITS(28)};

void read_values(const Warp *w, const Operand *operand, Type type, Values out)
{
    const uint32_t *restrict words = row(w, operand);
    const uint64_t *restrict wide = row(w, operand);
    if (type_bytes(type) == 8)
        memcpy(out, wide, sizeof(Values));
    else if (operand->bytes == 8)
        EACH_LANE (lane)
            out[lane] = extend(wide[lane], type);
    else if (type == S32)
        EACH_LANE (lane)
            out[lane] = (uint64_t)(int32_t)words[lane];
    else if (type_bytes(type) == 4)
        EACH_LANE (lane)
            out[lane] = words[lane];
    else
        EACH_LANE (lane)
            out[lane] = extend(words[lane], type);
}

Mask read_predicate(const Warp *w, const Operand *operand)
{
    const uint32_t *words = row(w, operand);
    Mask mask = 0;
    EACH_LANE (lane)
        mask |= (0 - (words[lane] & 1)) & lane_bits[lane];
    return operand->negated ? ~mask : mask;
}

void write_words(const Warp *w, const Operand *operand, const void *words)
{
    uint32_t *restrict to = row(w, operand);
    const uint32_t *restrict from = words;
    Mask lanes = w->lanes;
    if (lanes == ALL_LANES) {
        memcpy(to, from, WARP_SIZE * sizeof *to);
        return;
    }
    EACH_LANE (lane)
        to[lane] ^= (to[lane] ^ from[lane]) & (lanes & lane_bits[lane] ? UINT32_MAX : 0);
}

void write_values(const Warp *w, const Operand *operand, const Values values)
{
    uint64_t *wide = row(w, operand);
    if (operand->bytes < 8) {
        uint32_t words[WARP_SIZE];
        EACH_LANE (lane)
            words[lane] = (uint32_t)values[lane];
        write_words(w, operand, words);
    } else if (w->lanes == ALL_LANES) {
        memcpy(wide, values, sizeof(Values));
    } else {
        EACH_BIT (lane, w->lanes)
            wide[lane] = values[lane];
    }
}

void write_predicate(const Warp *w, const Operand *operand, Mask mask)
{
    uint32_t words[WARP_SIZE];
    EACH_LANE (lane)
        words[lane] = (mask & lane_bits[lane]) != 0;
    write_words(w, operand, words);
}
