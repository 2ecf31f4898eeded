/* The activation functions. All of them pass a NaN on. */
#ifndef PTXGEN_OPS_CONV_ACTIVATION_H
#define PTXGEN_OPS_CONV_ACTIVATION_H

#include <ptxgen/builder.h>
#include <ptxgen/conv.h>

/* Part of a spec. */
struct activation {
    uint32_t kind;     /* a ptx_activation */
    uint32_t slope[2]; /* the bytes of a double, which would ask a spec for padding */
};

struct activation activation_of(ptx_activation kind, double negative_slope);

/* On f32 or f64, as accurately as a result that will be rounded to `result` needs. */
ptx_val activate(ptx_builder *b, const struct activation *activation, ptx_val x, ptx_type result);

/* The same for up to 8 values, which become one vector of `result`. */
ptx_val activate_and_round(ptx_builder *b, const struct activation *activation,
                           const ptx_val *values, int count, ptx_type result);

#endif
