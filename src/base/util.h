/* Small arithmetic and naming helpers. */
#ifndef PTXGEN_BASE_UTIL_H
#define PTXGEN_BASE_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

/* An entry of an array of names, or NULL if there is none. */
#define NAME_AT(names, index) ((index) >= 0 && (index) < COUNT_OF(names) ? (names)[index] : NULL)

static inline int64_t min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline double at_least(double value, double least)
{
    return value > least ? value : least;
}

/* These three take a >= 0 and b > 0. */
static inline int64_t ceil_div(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

static inline int64_t round_up(int64_t a, int64_t b)
{
    return ceil_div(a, b) * b;
}

static inline int64_t round_down(int64_t a, int64_t b)
{
    return a / b * b;
}

/* The length of equal parts, as few as parts of `most` would be, that cover `whole`. Both are at
 * least 1. */
static inline int64_t even_part(int64_t whole, int64_t most)
{
    return ceil_div(whole, ceil_div(whole, most));
}

/* Rounds towards minus infinity, for b > 0. */
static inline int64_t floor_div(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

static inline int64_t floor_mod(int64_t a, int64_t b)
{
    return a - floor_div(a, b) * b;
}

static inline int64_t gcd64(int64_t a, int64_t b)
{
    return a % b ? gcd64(b, a % b) : b;
}

/* The largest power of two that divides n, which is not 0. */
static inline int64_t lowest_bit(int64_t n)
{
    return n & -n;
}

static inline bool is_power_of_two(uint64_t n)
{
    return n && !(n & (n - 1));
}

static inline int floor_log2(uint64_t n)
{
    return 63 - __builtin_clzll(n);
}

static inline int64_t next_power_of_two(int64_t n)
{
    return n > 1 ? INT64_C(2) << floor_log2((uint64_t)n - 1) : 1;
}

#define HASH_START UINT64_C(0xcbf29ce484222325)

/* Continues a 64-bit hash, which starts at HASH_START. It is the same on every machine. */
uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size);

/* Whether `name` is a C identifier that fits PTX_NAME_SIZE, and so is safe in PTX and in a path. */
bool is_identifier(const char *name);

#endif
