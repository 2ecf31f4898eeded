/* The algorithm for a GPU on which the engines' estimates have not been fitted. */
#ifndef PTXGEN_OPS_CONV_RULES_H
#define PTXGEN_OPS_CONV_RULES_H

#include "ops/conv/problem.h"

struct rule {
    ptx_conv_algorithm algorithm;
    const char *reason;
    bool (*holds)(const struct conv_problem *p, int sm);
};

/* The rules to try in turn, ending with one that has no algorithm. The first that holds and has a
 * tuned engine decides; failing that, the estimates do. */
const struct rule *rules_for(const struct conv_problem *p, int sm);

#endif
