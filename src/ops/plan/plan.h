/* A plan, whatever its operator: sealed steps, and what running them asks of the buffers. */
#ifndef PTXGEN_OPS_PLAN_PLAN_H
#define PTXGEN_OPS_PLAN_PLAN_H

#include "driver/builtin.h"
#include "ops/plan/step.h"

#include <ptxgen/plan.h>

/* What an operator says of its plan. */
struct plan_facts {
    ptx_plan_info info; /* the kernel count, workspace, config and reason are filled in here */
    char config[64];
    char reason[160];
    int alignment[ROLE_COUNT]; /* 0 for a buffer that is not used */
    bool residual_differs;     /* from y in its strides */
    bool is_compute_bound;     /* without tensor cores */
};

struct planned_kernel {
    const struct step *step;
    ptx_kernel *loaded;
    char *arguments; /* for ptx_plan_kernel_info */
    char *source;    /* likewise */
};

/* The first kernels of a plan, which fill the first bytes of its workspace from the filter. All is
 * zero if there are none, or if later ones read w or write to those bytes. */
struct filter_part {
    int kernels;
    int64_t bytes;
    uint64_t format;
};

/* The steps are sealed. */
struct filter_part filter_part_of(const struct step *step);

struct ptx_plan {
    ptx_handle *handle; /* NULL if it was planned for a target */
    int sm;
    struct plan_facts facts;
    struct step *steps;
    struct filter_part filter;
    struct planned_kernel kernels[];
};

/* Takes over the recipe's steps, also on failure. The plan can be inspected, but not yet run. */
ptx_status plan_create(struct recipe *recipe, const struct plan_facts *facts, ptx_plan **result);

/* Gets the plan's kernels. After a failure it is fit only to be destroyed. */
ptx_status plan_load(ptx_plan *plan, ptx_handle *handle, enum route route);

/* Starts compiling what plan_load will want. The plans, or NULLs, last until prefetch_end. */
struct prefetch *plans_prefetch(ptx_plan *const *plans, int count, ptx_handle *handle);

/* Leaves null pointers. */
void plans_destroy(ptx_plan **plans, int count);

/* Checks the caller's target and copies it. */
ptx_status target_read(ptx_target *ours, const ptx_target *theirs);

extern const char *const role_names[ROLE_COUNT];

#endif
