/* Making, inspecting and destroying plans. */
#include "ops/plan/plan.h"

#include "base/error.h"
#include "base/sized.h"
#include "driver/prefetch.h"
#include "ops/plan/export.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const role_names[ROLE_COUNT] = {"x",         "w",        "bias",     "y",
                                            "workspace", "scale",    "residual", "extra[0]",
                                            "extra[1]",  "extra[2]", "extra[3]"};

ptx_status target_read(ptx_target *ours, const ptx_target *theirs)
{
    TRY(sized_read(ours, sizeof *ours, theirs, "ptx_target"));
    if (ours->sm < 70 || ours->sm_count < 1 || ours->sm_count > 4096 ||
        ours->shared_per_block < 48 * 1024 || ours->shared_per_sm < ours->shared_per_block ||
        ours->shared_per_sm > 1 << 24 || ours->gigabytes_per_s < 1)
        return FAIL(PTX_ERROR_INVALID,
                    "the target has sm %d, %d SMs, %d of %d shared bytes for a block, and %d GB/s; "
                    "the least are 70, 1, 49152 and 1",
                    ours->sm, ours->sm_count, ours->shared_per_block, ours->shared_per_sm,
                    ours->gigabytes_per_s);
    return target_fit_language(ours);
}

static void describe_argument(FILE *out, const struct argument *arg, const struct binding *binding)
{
    if (arg->kind == ARG_SCALAR)
        fprintf(out, "%s %s %" PRId64 "\n", arg->name, ptx_type_name(arg->type),
                (int64_t)binding->scalar);
    else if (arg->kind != ARG_CONSTANT)
        fprintf(out, "%s %s%s %s%+" PRId64 "\n", arg->name,
                arg->kind == ARG_TENSOR_MAP ? "tensor_map" : ptx_type_name(arg->type),
                arg->kind == ARG_TENSOR_MAP ? "" : "*", role_names[binding->place.role],
                binding->place.offset);
}

static ptx_status describe_arguments(const struct step *step, char **text)
{
    size_t size;
    FILE *out = open_memstream(text, &size);
    for (int i = 0; out && i < step->signature.count; i++)
        describe_argument(out, &step->signature.arguments[i], &step->bindings[i]);
    if (!out || fclose(out) != 0)
        return FAIL(PTX_ERROR_NO_MEMORY, "out of memory for a plan");
    return PTX_OK;
}

/* Which extra buffers a plan reads is known only once its steps are. */
static void note_extras(const struct step *step, struct plan_facts *facts)
{
    for (int i = 0; i < step->signature.count; i++)
        if (step->bindings[i].place.role >= ROLE_EXTRA)
            facts->alignment[step->bindings[i].place.role] =
                ptx_type_size(step->signature.arguments[i].type);
}

static ptx_status add_kernels(ptx_plan *plan, const ptx_target *target)
{
    struct planned_kernel *kernel = plan->kernels;
    for (struct step *step = plan->steps; step; step = step->next, kernel++) {
        kernel->step = step;
        note_extras(step, &plan->facts);
        TRY(target->language ? step_export(step, target, &kernel->source)
                             : step_seal(step, plan->sm));
        TRY(describe_arguments(step, &kernel->arguments));
    }
    plan->filter = filter_part_of(plan->steps);
    plan->facts.info.prepared_bytes = (uint64_t)plan->filter.bytes;
    plan->facts.info.prepared_format = plan->filter.format;
    return PTX_OK;
}

ptx_status plan_create(struct recipe *recipe, const struct plan_facts *facts, ptx_plan **result)
{
    int count = 0;
    for (const struct step *step = recipe->first; step; step = step->next)
        count++;
    ptx_plan *plan = calloc(1, sizeof *plan + (size_t)count * sizeof *plan->kernels);
    if (!plan || recipe->out_of_memory) {
        free(plan);
        steps_destroy(recipe->first);
        return FAIL(PTX_ERROR_NO_MEMORY, "out of memory for a plan");
    }
    *plan = (ptx_plan){NULL, recipe->target.sm, *facts, recipe->first};
    plan->facts.info.kernel_count = count;
    plan->facts.info.config = plan->facts.config;
    plan->facts.info.reason = plan->facts.reason;
    plan->facts.info.workspace_bytes = (uint64_t)recipe->workspace_bytes;
    plan->facts.alignment[ROLE_WORKSPACE] = recipe->workspace_bytes ? WORKSPACE_ALIGNMENT : 0;
    ptx_status status = add_kernels(plan, &recipe->target);
    if (status == PTX_OK)
        *result = plan;
    else
        ptx_plan_destroy(plan);
    return status;
}

/* Earlier drivers cannot capture an overlapped launch in a graph. */
static bool can_overlap(ptx_handle *handle)
{
    ptx_handle_info info;
    return ptx_handle_get_info(handle, &info, sizeof info) == PTX_OK &&
           info.driver_version >= 12030;
}

static struct source source_of(const struct step *step, enum route route)
{
    return (struct source){step->name, NULL, step_build, step, route};
}

ptx_status plan_load(ptx_plan *plan, ptx_handle *handle, enum route route)
{
    handle_retain(handle);
    plan->handle = handle;
    struct planned_kernel *kernel = plan->kernels;
    for (struct step *step = plan->steps; step; step = step->next, kernel++) {
        if (!can_overlap(handle))
            step->launch.flags &= ~(uint32_t)PTX_LAUNCH_OVERLAP;
        struct source source = source_of(step, route);
        TRY(builtin_kernel_get(handle, &source, &kernel->loaded));
    }
    return PTX_OK;
}

struct prefetch *plans_prefetch(ptx_plan *const *plans, int count, ptx_handle *handle)
{
    int kernels = 0;
    for (int i = 0; i < count; i++)
        kernels += plans[i] ? plans[i]->facts.info.kernel_count : 0;
    struct prefetch *prefetch = prefetch_create(handle, kernels);
    for (int i = 0; i < count; i++)
        for (const struct step *step = plans[i] ? plans[i]->steps : NULL; step; step = step->next) {
            struct source source = source_of(step, ROUTE_LINKER);
            prefetch_add(prefetch, &source);
        }
    prefetch_start(prefetch);
    return prefetch;
}

void plans_destroy(ptx_plan **plans, int count)
{
    for (int i = 0; i < count; i++) {
        ptx_plan_destroy(plans[i]);
        plans[i] = NULL;
    }
}

void ptx_plan_destroy(ptx_plan *plan)
{
    if (!plan)
        return;
    for (int i = 0; i < plan->facts.info.kernel_count; i++) {
        ptx_kernel_release(plan->kernels[i].loaded);
        free(plan->kernels[i].arguments);
        free(plan->kernels[i].source);
    }
    steps_destroy(plan->steps);
    ptx_handle_destroy(plan->handle);
    free(plan);
}

ptx_status ptx_plan_get_info(const ptx_plan *plan, ptx_plan_info *info, size_t size)
{
    REQUIRE_POINTER(plan);
    REQUIRE_POINTER(info);
    sized_write(info, size, &plan->facts.info, sizeof plan->facts.info);
    return PTX_OK;
}

static ptx_status check_index(const ptx_plan *plan, int index)
{
    if (index < 0 || index >= plan->facts.info.kernel_count)
        return FAIL(PTX_ERROR_INVALID, "the kernel index is %d, and the plan has %d kernels", index,
                    plan->facts.info.kernel_count);
    return PTX_OK;
}

ptx_status ptx_plan_get_kernel(const ptx_plan *plan, int index, ptx_plan_kernel_info *info,
                               size_t size)
{
    REQUIRE_POINTER(plan);
    REQUIRE_POINTER(info);
    TRY(check_index(plan, index));
    const struct step *step = plan->kernels[index].step;
    ptx_plan_kernel_info own = {
        .uses_tensor_cores = step->uses_tensor_cores,
        .name = step->name,
        .arguments = plan->kernels[index].arguments,
        .launch = &step->launch,
        .repeat = step->repeat,
        .source = plan->kernels[index].source,
        .is_compute_bound = plan->kernels[index].source && plan->facts.is_compute_bound,
    };
    sized_write(info, size, &own, sizeof own);
    return PTX_OK;
}

ptx_status ptx_plan_get_ptx(const ptx_plan *plan, int index, char **text)
{
    REQUIRE_POINTER(plan);
    REQUIRE_POINTER(text);
    *text = NULL;
    TRY(check_index(plan, index));
    const struct step *step = plan->kernels[index].step;
    const char *printed;
    ptx_builder *b = ptx_builder_create(step->name, plan->sm);
    step_build(b, step);
    ptx_status status = ptx_builder_finish(b, &printed);
    if (status == PTX_OK && !(*text = strdup(printed)))
        status = FAIL(PTX_ERROR_NO_MEMORY, "out of memory for a kernel's text");
    ptx_builder_destroy(b);
    return status;
}
