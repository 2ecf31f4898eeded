/* A convolution, as tuning sees it. */
#ifndef PTXGEN_OPS_CONV_PROFILE_H
#define PTXGEN_OPS_CONV_PROFILE_H

#include "ops/plan/operator.h"

extern const struct operator_def conv_operator;

void conv_profile(const void *any_request, struct profile *profile);
ptx_status conv_vary(const void *any_request, struct variation variation, void *any_varied);

#endif
