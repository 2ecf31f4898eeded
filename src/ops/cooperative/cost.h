/* What a cooperative kernel needs of an SM, and how long it takes. */
#ifndef PTXGEN_OPS_COOPERATIVE_COST_H
#define PTXGEN_OPS_COOPERATIVE_COST_H

#include "ops/cooperative/kernel.h"

/* A thread's registers, on the safe side. The rings need not be laid out yet. */
int cooperative_registers(const struct cooperative_spec *s);

int64_t cooperative_blocks(const struct conv_problem *p, const struct cooperative_spec *s);

/* No kernel that multiplies so many pairs, its tiles' overhang included, is faster than this. */
double cooperative_floor_us(const struct conv_problem *p, const struct product *product,
                            double products, const ptx_target *target);

/* One step: the clocks that it keeps the SM's units busy, and that a lone block takes. */
struct step_clocks {
    double busy, alone;
};
struct step_clocks cooperative_step(const struct conv_problem *p, const struct cooperative_spec *s,
                                    int sm);

double cooperative_us(const struct conv_problem *p, const struct cooperative_spec *s,
                      const ptx_target *target);

#endif
