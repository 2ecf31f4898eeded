/* How a layer with run-time sizes gets by with few kernels.
 *
 * Its configs are chosen not for its own sizes but for classes of them, the rungs of a short
 * ladder. A problem weighs the winners of a few rungs, and leaves a more general one only for a
 * clear gain. A handle remembers the winners, so a new size needs no search. */
#ifndef PTXGEN_OPS_CONV_LADDER_H
#define PTXGEN_OPS_CONV_LADDER_H

#include "ops/conv/search.h"

/* It searches the problem's own sizes only if no winner can take them, or its images are tiny. */
struct pick pick_on_ladder(const struct search *s, struct field field);

/* Offers the engine's own winners, which include any that pick_on_ladder may take. */
void offer_rung_winners(const struct search *s, const struct conv_engine *engine,
                        struct choices *choices);

#endif
