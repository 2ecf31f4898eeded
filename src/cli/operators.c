#include "cli/operators.h"

#include "check/memory.h"

#include <stdlib.h>

static bool resizes(const struct cli_case *item)
{
    return item->kind == OPERATOR_RESIZE;
}

ptx_type case_dtype(const struct cli_case *item)
{
    return resizes(item) ? item->resize.dtype : item->conv.dtype;
}

const char *case_layout_name(const struct cli_case *item)
{
    return layout_name((int)(resizes(item) ? item->resize.layout : item->conv.layout));
}

void case_force(struct cli_case *item, const ptx_candidate *candidate)
{
    item->conv.engine = item->resize.engine = candidate->engine;
    item->conv.config = item->resize.config = candidate->config;
}

ptx_status case_output_size(const struct cli_case *item, ptx_dims *out)
{
    return resizes(item) ? ptx_resize_output_size(&item->resize, out)
                         : ptx_conv_output_size(&item->conv, out);
}

ptx_status case_plan(const struct cli_case *item, ptx_handle *handle, ptx_plan **plan)
{
    return resizes(item) ? ptx_resize_plan(handle, &item->resize, plan)
                         : ptx_conv_plan(handle, &item->conv, plan);
}

ptx_status case_plan_for(const struct cli_case *item, const ptx_target *target, ptx_plan **plan)
{
    return resizes(item) ? ptx_resize_plan_for(target, &item->resize, plan)
                         : ptx_conv_plan_for(target, &item->conv, plan);
}

ptx_status case_candidates(const struct cli_case *item, const ptx_target *target,
                           ptx_candidate *candidates, int capacity, int *count)
{
    size_t size = sizeof *candidates;
    return resizes(item)
               ? ptx_resize_candidates(target, &item->resize, candidates, size, capacity, count)
               : ptx_conv_candidates(target, &item->conv, candidates, size, capacity, count);
}

ptx_status case_fixture(const struct cli_case *item, ptx_handle *handle,
                        const struct check_options *options, struct check_fixture **fixture)
{
    return resizes(item) ? resize_fixture_create(handle, &item->resize, options, fixture)
                         : conv_fixture_create(handle, &item->conv, options, fixture);
}

ptx_status cases_plan_all(const struct cli_case *items, int count, ptx_handle *handle,
                          const ptx_plan_options *options)
{
    if (count == 0)
        return PTX_OK;
    const ptx_conv_desc **convs = check_resize(NULL, count * sizeof(ptx_conv_desc *));
    const ptx_resize_desc **others = check_resize(NULL, count * sizeof(ptx_resize_desc *));
    for (int i = 0; i < count; i++) {
        convs[i] = &items[i].conv;
        others[i] = &items[i].resize;
    }
    ptx_status status = resizes(items) ? ptx_resize_plan_many(handle, others, count, options, NULL)
                                       : ptx_conv_plan_many(handle, convs, count, options, NULL);
    free(convs);
    free(others);
    return status;
}
