/* Choosing an engine and a config for a convolution. */
#ifndef PTXGEN_OPS_CONV_SELECTION_H
#define PTXGEN_OPS_CONV_SELECTION_H

#include "ops/conv/engine.h"
#include "ops/plan/ranking.h"

/* A problem, and what limits the choice of an engine for it. */
struct conv_request {
    const struct conv_engine *const *engines;
    ptx_target target;
    ptx_conv_desc desc;
    struct conv_problem problem;
};

/* Copies the caller's structs, and lowers the descriptor. `engines` are the forward ones. */
ptx_status conv_read_request(const struct conv_engine *const *engines, const ptx_target *target,
                             const ptx_conv_desc *desc, struct conv_request *request);

/* Lowers the descriptor anew, after a change to it. */
ptx_status conv_lower_request(struct conv_request *request);

/* A rank_fn for a conv_request. */
ptx_status conv_rank(const void *any_request, struct ranking *ranking);

void conv_append_candidate(const struct candidate *chosen, const struct conv_problem *p,
                           struct recipe *recipe);

#endif
