/* How a layer with run-time sizes gets by with few kernels.
 *
 * Its configs are chosen not for its own sizes but for classes of them, the rungs of a short
 * ladder. Each has a winner and a runner-up. A problem weighs those of a few rungs, and leaves a
 * more general winner only for a clear gain. A handle remembers them, so a new size needs no
 * search. */
#ifndef PTXGEN_OPS_CONV_LADDER_H
#define PTXGEN_OPS_CONV_LADDER_H

#include "ops/conv/rungs.h"
#include "ops/conv/search.h"

enum { MAX_RUNG_PICKS = 2 * MAX_RUNGS };

/* It searches the problem's own sizes only if no winner can take them, or its images are tiny. */
struct pick pick_on_ladder(const struct search *s, struct field field);

/* Offers the engine's own winners and runners-up, which include any that pick_on_ladder may take.
 */
void offer_rung_picks(const struct search *s, const struct conv_engine *engine,
                      struct choices *choices);

#endif
