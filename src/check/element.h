/* The floating-point storage types on the host, in portable C. PTX_TF32 is stored as f32. */
#ifndef CHECK_ELEMENT_H
#define CHECK_ELEMENT_H

#include <ptxgen/types.h>

/* The type's nearest value, ties to even. */
double check_round(ptx_type type, double value);

double check_load(ptx_type type, const void *elements, int64_t index);

/* Rounds, then stores. */
void check_store(ptx_type type, void *elements, int64_t index, double value);

/* The number of leading elements that are neither NaN nor infinite. */
int64_t check_finite_prefix(ptx_type type, const void *elements, int64_t count);

#endif
