/* Padding modes for an engine whose loads bring only zeros from outside, as the TMA unit's do. It
 * computes every output as if the padding were zeros. Small launches of other engines then compute
 * those that see the padding again, one for each end of each axis. */
#ifndef PTXGEN_OPS_CONV_BORDERS_H
#define PTXGEN_OPS_CONV_BORDERS_H

#include "ops/conv/engine.h"

/* NULL if the problem can be mended so, else what it needs. With zeros there is nothing to do. */
const char *borders_need(const struct conv_problem *p);

double borders_us(const struct conv_problem *p, const struct choices *choices);
void append_borders(const struct conv_problem *p, struct recipe *recipe);

#endif
