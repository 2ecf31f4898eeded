/* The calls that differ between operators, made for a case of either. */
#ifndef CLI_OPERATORS_H
#define CLI_OPERATORS_H

#include "check/check.h"
#include "cli/fields.h"

ptx_type case_dtype(const struct cli_case *item);
const char *case_layout_name(const struct cli_case *item);

void case_force(struct cli_case *item, const ptx_candidate *candidate);

ptx_status case_output_size(const struct cli_case *item, ptx_dims *out);
ptx_status case_plan(const struct cli_case *item, ptx_handle *handle, ptx_plan **plan);
ptx_status case_plan_for(const struct cli_case *item, const ptx_target *target, ptx_plan **plan);
ptx_status case_candidates(const struct cli_case *item, const ptx_target *target,
                           ptx_candidate *candidates, int capacity, int *count);
ptx_status case_fixture(const struct cli_case *item, ptx_handle *handle,
                        const struct check_options *options, struct check_fixture **fixture);

/* For cases of one operator. It keeps no plans. */
ptx_status cases_plan_all(const struct cli_case *items, int count, ptx_handle *handle,
                          const ptx_plan_options *options);

#endif
