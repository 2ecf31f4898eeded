#include "ops/plan/export.h"

#include "base/error.h"
#include "base/types.h"
#include "base/util.h"
#include "ops/plan/plan.h"

#include <stdio.h>
#include <string.h>

/* Kernels for it have no tensor cores, asynchronous copies or overlapped launches. */
enum { PLAINEST_SM = 70 };

ptx_status target_fit_language(ptx_target *target)
{
    const struct language_facts *facts = language_facts(target->language);
    if (!facts)
        return FAIL(PTX_ERROR_INVALID, "the target's language is %u, which is not a ptx_language",
                    target->language);
    if (target->language != PTX_LANGUAGE_PTX && target->language != PTX_LANGUAGE_CUDA)
        target->sm = PLAINEST_SM;
    target->shared_per_block = (int32_t)min64(target->shared_per_block, facts->shared_bytes);
    return PTX_OK;
}

bool target_takes_block(const ptx_target *target, int64_t threads)
{
    const struct language_facts *facts = language_facts(target->language);
    return threads <= facts->threads && threads % facts->wave == 0;
}

ptx_status check_exportable(const ptx_target *target, const struct view *view)
{
    const struct language_facts *facts = language_facts(target->language);
    const char *name = role_names[view->place.role];
    if (view->type == PTX_F64 && !facts->has_f64)
        return FAIL(PTX_ERROR_UNSUPPORTED, "dtype is f64, which %s lacks", facts->name);
    double span = 0;
    for (int axis = 0; axis < AXES; axis++) {
        span += (double)view->extent[axis] * (double)view->stride[axis];
        if (view->stride[axis] < 0 && view->extent[axis] > 1 && !facts->has_addresses)
            return FAIL(PTX_ERROR_UNSUPPORTED,
                        "%s has a negative stride, and in %s a tensor starts where its buffer does",
                        name, facts->name);
    }
    if (span >= INT32_MAX && !facts->has_long_integers)
        return FAIL(PTX_ERROR_UNSUPPORTED,
                    "offsets into %s may pass 2^31, and %s has no 64-bit integers", name,
                    facts->name);
    return PTX_OK;
}

/* The source also holds the block's size, its shared memory, and the length of a folded grid. */
static ptx_status name_source(struct step *step, const ptx_target *target)
{
    char readable[PTX_NAME_SIZE];
    snprintf(readable, sizeof readable, "%.96s", step->name);
    TRY(step_seal(step, target->sm));
    const ptx_launch *launch = &step->launch;
    bool folds = launch->grid[0] > language_facts(target->language)->blocks;
    uint64_t facts[] = {hash_bytes(HASH_START, step->name, strlen(step->name)), launch->block[0],
                        launch->shared_bytes, folds ? launch->grid[0] : 0};
    return ptx_kernel_name(step->name, readable, facts, sizeof facts);
}

ptx_status step_export(struct step *step, const ptx_target *target, char **source)
{
    TRY(name_source(step, target));
    const char *printed;
    ptx_builder *b = ptx_builder_create(step->name, target->sm);
    step_build(b, step);
    ptx_status status = ptx_builder_export(b, target->language, &step->launch, &printed);
    if (status == PTX_ERROR_COMPILE) /* it needs what the language lacks, such as wide offsets */
        status = PTX_ERROR_UNSUPPORTED;
    if (status == PTX_OK && !(*source = strdup(printed)))
        status = FAIL(PTX_ERROR_NO_MEMORY, "out of memory for a kernel's text");
    ptx_builder_destroy(b);
    size_t length = strlen(step->name);
    snprintf(step->name + length, sizeof step->name - length, "_%s",
             ptx_language_name((int)target->language));
    return status;
}
