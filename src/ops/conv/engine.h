/* An engine is one way to compute a convolution: a row of the table in engines.c. Planning, the
 * command and the tests cover whatever is in that table. An engine sees a target, never a device.
 */
#ifndef PTXGEN_OPS_CONV_ENGINE_H
#define PTXGEN_OPS_CONV_ENGINE_H

#include "ops/conv/problem.h"
#include "ops/plan/choice.h"

/* What has to stay the same for an image to get the same bits in any batch. An engine that says so
 * keeps, for a batch_invariant problem, a workspace and a choice of subproblems' engines that do
 * not depend on the batch. */
enum invariance {
    NOT_INVARIANT,
    INVARIANT_CONFIG, /* a config, which can be appended for any batch */
    INVARIANT_ENGINE, /* nothing: all the configs offered for such a problem sum in one order */
};

struct conv_engine {
    const char *name;
    ptx_conv_algorithm algorithm;

    /* Offers its configs, each with an estimate. If it has none, it may say what it needs. */
    const char *(*list)(const struct conv_problem *p, struct choices *choices);

    void (*describe)(const void *config, char *text, size_t size);
    void (*append)(const struct conv_problem *p, const void *config, struct recipe *recipe);

    bool takes_pad_modes; /* if not, it is asked only about problems that are padded with zeros */
    enum invariance invariance;
    bool is_portable; /* for a target with a language, it offers kernels that can be exported */
};

/* A table for each pass, ending with NULL. The forward engines also serve the data gradient. */
extern const struct conv_engine *const conv_engines[];
extern const struct conv_engine *const dgrad_engines[];
extern const struct conv_engine *const wgrad_engines[];
extern const struct conv_engine *const bgrad_engines[];

/* Appends the steps of the best engine for a subproblem. `workspace_limit` is what is left. */
void conv_append_best(const struct conv_problem *p, uint64_t workspace_limit,
                      struct recipe *recipe);

/* The estimate of what conv_append_best would append, for the plan that `choices` is for. */
double conv_best_us(const struct conv_problem *p, uint64_t workspace_limit,
                    const struct choices *choices);

/* ptx_conv_plan or ptx_conv_plan_for, with a table of forward engines of the caller's. */
ptx_status conv_plan_among(const struct conv_engine *const *engines, ptx_handle *handle,
                           const ptx_target *target, const ptx_conv_desc *desc, ptx_plan **plan);

#endif
