#include "ops/conv/epilogue.h"

void step_epilogue(struct step *step, const struct epilogue *epilogue)
{
    if (epilogue->has_bias)
        step_input(step, "bias", epilogue->type, (struct place){.role = ROLE_BIAS});
}

struct channel_terms epilogue_channel(ptx_builder *b, const struct signature *args,
                                      const struct epilogue *epilogue, ptx_val channel,
                                      ptx_val valid)
{
    struct channel_terms terms = {0};
    if (epilogue->has_bias)
        terms.bias = ptx_load_or(b, valid, ptx_at(b, arg_buffer(b, args, "bias"), channel),
                                 ptx_zero(epilogue->type));
    return terms;
}

ptx_val epilogue_value(ptx_builder *b, const struct epilogue *epilogue,
                       const struct channel_terms *terms, ptx_val sum)
{
    return epilogue->has_bias ? ptx_add(b, sum, ptx_convert(b, terms->bias, ptx_type_of(sum)))
                              : sum;
}

ptx_val epilogue_round(ptx_builder *b, const struct epilogue *epilogue, const ptx_val *values,
                       int count)
{
    return ptx_convert(b, ptx_pack(b, values, count), epilogue->type);
}
