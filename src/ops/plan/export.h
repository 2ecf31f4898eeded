/* Planning for a language other than PTX. */
#ifndef PTXGEN_OPS_PLAN_EXPORT_H
#define PTXGEN_OPS_PLAN_EXPORT_H

#include "ops/plan/view.h"

/* Leaves a target only what its language has on every device. */
ptx_status target_fit_language(ptx_target *target);

/* Whether the target's language allows a block of this size, and wastes no part of a wave on it. */
bool target_takes_block(const ptx_target *target, int64_t threads);

/* Fails if the language lacks the tensor's type, or cannot reach all its elements. */
ptx_status check_exportable(const ptx_target *target, const struct view *view);

/* In place of step_seal: also prints the kernel, and makes the step's name its entry point. The
 * caller frees `*source`. */
ptx_status step_export(struct step *step, const ptx_target *target, char **source);

#endif
