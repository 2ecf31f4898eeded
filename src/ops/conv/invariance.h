/* Batch invariance. The engine, and its config if that matters, are settled for one typical batch,
 * and then serve every batch. */
#ifndef PTXGEN_OPS_CONV_INVARIANCE_H
#define PTXGEN_OPS_CONV_INVARIANCE_H

#include "ops/conv/search.h"

struct conv_problem with_typical_batch(const struct conv_problem *p);

/* Lists what gives the same bits as the pick that was settled on. */
const char *list_settled(const struct search *s, const struct pick *settled,
                         struct choices *choices);

#endif
