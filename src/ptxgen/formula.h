/* A formula is a value that was recorded once, in a builder of its own, and can be written into
 * kernels any number of times, from any thread. It computes and loads, and has no effects. */
#ifndef PTXGEN_PTXGEN_FORMULA_H
#define PTXGEN_PTXGEN_FORMULA_H

#include <ptxgen/builder.h>

struct formula;

/* Takes over the builder, also on failure. Its first `inputs` parameters are the inputs. */
ptx_status formula_create(ptx_builder *b, int inputs, ptx_val result, struct formula **formula);
void formula_destroy(struct formula *formula);

/* Of its code, however that was recorded. */
uint64_t formula_hash(const struct formula *formula);

bool formula_reads(const struct formula *formula, int input);

/* The size of the largest element that it loads through an input. */
int formula_element_size(const struct formula *formula, int input);

/* Only the inputs that it reads need be valid. A pointer is given by its address. */
ptx_val formula_apply(ptx_builder *b, const struct formula *formula, const ptx_val *inputs);

/* The place that lies as far from `start` as `p` does from its own parameter. */
ptx_ptr same_steps_from(ptx_builder *b, ptx_ptr p, ptx_ptr start);

#endif
