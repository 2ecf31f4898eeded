/* Generates patterns, each only as far as a tensor has needed it, and keeps them. */
#include "check/pattern.h"

#include "check/element.h"
#include "check/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FLOAT_TYPES = PTX_TF32 - PTX_F16 + 1, LARGEST_INTEGER = 4 };

struct check_patterns {
    struct check_pattern slots[CHECK_PATTERN_STREAMS][FLOAT_TYPES];
};

struct check_patterns *check_patterns_create(void)
{
    struct check_patterns *patterns = check_resize(NULL, sizeof *patterns);
    memset(patterns, 0, sizeof *patterns);
    return patterns;
}

void check_patterns_destroy(struct check_patterns *patterns)
{
    if (!patterns)
        return;
    for (int stream = 0; stream < CHECK_PATTERN_STREAMS; stream++) {
        for (int type = 0; type < FLOAT_TYPES; type++) {
            free(patterns->slots[stream][type].values);
            free(patterns->slots[stream][type].elements);
        }
    }
    free(patterns);
}

/* SplitMix64. */
uint64_t check_random(uint64_t seed, uint64_t index)
{
    uint64_t bits = seed + (index + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

enum { HASH_LANES = 4, HASH_BLOCK_BYTES = HASH_LANES * sizeof(uint64_t) };

/* Independent lanes keep the multiplier busy. */
static void hash_block(uint64_t lanes[HASH_LANES], const unsigned char *block)
{
    for (int i = 0; i < HASH_LANES; i++) {
        uint64_t word;
        memcpy(&word, block + i * sizeof word, sizeof word);
        lanes[i] = (lanes[i] ^ lanes[i] >> 29 ^ word) * 0xff51afd7ed558ccd;
    }
}

uint64_t check_hash(uint64_t hash, const unsigned char *bytes, size_t size)
{
    uint64_t lanes[HASH_LANES] = {0};
    for (; size >= HASH_BLOCK_BYTES; size -= HASH_BLOCK_BYTES, bytes += HASH_BLOCK_BYTES)
        hash_block(lanes, bytes);
    unsigned char rest[HASH_BLOCK_BYTES] = {0};
    if (size)
        hash_block(lanes, memcpy(rest, bytes, size));
    for (int i = 0; i < HASH_LANES; i++)
        hash = check_random(hash, lanes[i]);
    return hash;
}

/* The Box-Muller transform of the two halves. */
static double normal(uint64_t bits)
{
    double radius = sqrt(-2 * log(((double)(bits >> 32) + 0.5) * 0x1p-32));
    return radius * cos(2 * M_PI * (uint32_t)bits * 0x1p-32);
}

/* Never zero, which would hide a missing product. */
static double small_integer(uint64_t bits)
{
    double size = (double)(1 + bits % LARGEST_INTEGER);
    return bits >> 63 ? -size : size;
}

static void extend(struct check_pattern *pattern, int64_t length)
{
    pattern->values = check_resize(pattern->values, length * sizeof(double));
    pattern->elements = check_resize(pattern->elements, length * ptx_type_size(pattern->type));
    for (int64_t i = pattern->length; i < length; i++) {
        uint64_t bits = check_random(pattern->seed, i);
        double value =
            pattern->data == CHECK_NORMAL ? pattern->scale * normal(bits) : small_integer(bits);
        check_store(pattern->type, pattern->elements, i, value);
        pattern->values[i] = check_load(pattern->type, pattern->elements, i);
    }
    pattern->length = length;
}

const struct check_pattern *check_pattern_get(const struct check_options *options, int stream,
                                              ptx_type type, int64_t length, double scale)
{
    struct check_pattern *pattern = &options->patterns->slots[stream][type - PTX_F16];
    uint64_t seed = check_random(options->seed, stream);
    if (pattern->seed != seed || pattern->data != options->data || pattern->scale != scale)
        pattern->length = 0;
    pattern->type = type;
    pattern->seed = seed;
    pattern->scale = scale;
    pattern->data = options->data;
    if (length > CHECK_PERIOD)
        length = CHECK_PERIOD;
    if (length > pattern->length)
        extend(pattern, length);
    return pattern;
}
