/* Tuning a list of problems. It knows no operator. */
#ifndef PTXGEN_OPS_TUNE_TUNER_H
#define PTXGEN_OPS_TUNE_TUNER_H

#include "ops/plan/planner.h"

/* Records a winner for each problem that the options ask for, and tells of every one's progress. */
ptx_status tune_all(const struct operator_def *op, const struct plan_order *order);

#endif
