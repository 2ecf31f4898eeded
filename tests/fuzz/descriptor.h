/* Reads a descriptor's fields from bytes, and judges its plan. Each field takes a fixed number of
 * bytes, and zeros give its usual value, so that a mutation changes one field of a valid problem.
 */
#ifndef PTXGEN_TESTS_FUZZ_DESCRIPTOR_H
#define PTXGEN_TESTS_FUZZ_DESCRIPTOR_H

#include "fuzz/fuzz.h"

#include <ptxgen/ptxgen.h>

struct bytes {
    const uint8_t *next, *end;
};

/* 0 past the end. */
uint8_t take_byte(struct bytes *in);

/* Mostly below `count`, but at times one that does not exist. */
uint32_t take_choice(struct bytes *in, uint32_t count);

/* Small, or near a power of two up to 2^63, or negative. */
int64_t take_number(struct bytes *in, int64_t usual);

double take_real(struct bytes *in, double usual);
ptx_dims take_dims(struct bytes *in, int64_t rank, int64_t usual);
ptx_strides take_strides(struct bytes *in, int64_t rank);
ptx_type take_type(struct bytes *in);
ptx_target take_target(struct bytes *in);

/* Every kernel must have a text of modest length, and a launch that the target allows. */
void judge_and_destroy(ptx_plan *plan, const ptx_target *target);

#endif
