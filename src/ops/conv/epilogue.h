/* What happens to a finished sum. Every engine uses this one emitter, once, in its last step.
 * It maps sums to values, and never stores. */
#ifndef PTXGEN_OPS_CONV_EPILOGUE_H
#define PTXGEN_OPS_CONV_EPILOGUE_H

#include "ops/plan/step.h"

/* Part of a spec. */
struct epilogue {
    ptx_type type; /* of the output */
    uint32_t has_bias;
};

void step_epilogue(struct step *step, const struct epilogue *epilogue);

/* All that depends on the output channel alone. A kernel loads it once for each channel that a
 * thread owns, early enough to hide the latency. */
struct channel_terms {
    ptx_val bias;
};

/* `channel` is a u32; where `valid` fails, memory is not touched. */
struct channel_terms epilogue_channel(ptx_builder *b, const struct signature *args,
                                      const struct epilogue *epilogue, ptx_val channel,
                                      ptx_val valid);

/* The value for one sum, still in the sum's type. */
ptx_val epilogue_value(ptx_builder *b, const struct epilogue *epilogue,
                       const struct channel_terms *terms, ptx_val sum);

/* Rounds such values, once, to a vector of the output's type. */
ptx_val epilogue_round(ptx_builder *b, const struct epilogue *epilogue, const ptx_val *values,
                       int count);

#endif
