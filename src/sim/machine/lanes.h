/* Reading and writing operands for a whole warp. Handlers compute all 32 lanes into a local array,
 * which the compiler can vectorise, and only the write looks at which lanes are running. */
#ifndef SIM_LANES_H
#define SIM_LANES_H

#include "machine.h"

#include <string.h>

/* One value for each lane, extended to 64 bits. */
typedef uint64_t Values[WARP_SIZE];

/* LANE_BIT as a table, since not every host has a vector shift by lane. */
extern const Mask lane_bits[WARP_SIZE];

static inline void *row(const Warp *w, const Operand *operand)
{
    return w->rows[operand->kind] + operand->row;
}

/* One lane's value of an operand of at most 32 bits. */
static inline uint32_t word_of(const Warp *w, const Operand *operand, unsigned lane)
{
    return ((const uint32_t *)row(w, operand))[lane];
}

static inline uint64_t value_of(const Warp *w, const Operand *operand, unsigned lane)
{
    return operand->bytes == 8 ? ((const uint64_t *)row(w, operand))[lane]
                               : word_of(w, operand, lane);
}

static inline uint64_t address_of(const Warp *w, const Operand *address, unsigned lane)
{
    return (address->kind == REGISTER ? value_of(w, address, lane) : 0) + (uint64_t)address->value;
}

static inline uint64_t low_bits(unsigned count)
{
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

/* Sign- or zero-extends from the width of `type`. */
static inline uint64_t extend(uint64_t value, Type type)
{
    uint64_t mask = low_bits(8 * type_bytes(type)), sign = type_is_signed(type) ? mask / 2 + 1 : 0;
    return ((value & mask) ^ sign) - sign;
}

void read_values(const Warp *w, const Operand *operand, Type type, Values out);
/* The lanes in which a predicate holds. */
Mask read_predicate(const Warp *w, const Operand *operand);
void write_values(const Warp *w, const Operand *operand, const Values values);
/* Writes 32 words to an operand of at most 32 bits. */
void write_words(const Warp *w, const Operand *operand, const void *words);
void write_predicate(const Warp *w, const Operand *operand, Mask mask);

#endif
