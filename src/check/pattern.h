/* Random data that repeats with a long period.
 *
 * A tensor of any size is filled by copies on the device, and the reference finds any of its
 * elements in a few megabytes of the host's memory. The period is prime so that it lines up with
 * no tile, row or power of two: an element fetched from the wrong place has the wrong value.
 */
#ifndef CHECK_PATTERN_H
#define CHECK_PATTERN_H

#include "check/check.h"

enum { CHECK_PERIOD = 1048573, CHECK_PATTERN_STREAMS = 6 };

struct check_pattern {
    ptx_type type;
    uint64_t seed;
    enum check_data data;
    double scale;   /* of normal data */
    int64_t length; /* how much of the period has been generated */
    double *values;
    void *elements; /* the same values, stored as the type */
};

/* At least `length` elements, or a whole period, of one of several independent streams. Valid
 * until the next call for that stream and type. */
const struct check_pattern *check_pattern_get(const struct check_options *options, int stream,
                                              ptx_type type, int64_t length, double scale);

/* Number `index` of the random sequence that `seed` names. */
uint64_t check_random(uint64_t seed, uint64_t index);

/* Folds more bytes into a hash. */
uint64_t check_hash(uint64_t hash, const unsigned char *bytes, size_t size);

#endif
