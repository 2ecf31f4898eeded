/* Running a plan: bind the caller's pointers to each step, encode its tensor maps, launch. */
#include "base/error.h"
#include "base/sized.h"
#include "ops/plan/plan.h"

#include <inttypes.h>

void ptx_buffers_init(ptx_buffers *buffers, size_t size)
{
    sized_write(buffers, size, &(ptx_buffers){0}, sizeof(ptx_buffers));
}

static ptx_status check_buffers(const ptx_plan *plan, const char *const pointers[ROLE_COUNT],
                                uint64_t workspace_bytes)
{
    if (workspace_bytes < plan->facts.info.workspace_bytes)
        return FAIL(PTX_ERROR_INVALID,
                    "workspace_bytes is %" PRIu64 ", and the plan needs %" PRIu64, workspace_bytes,
                    plan->facts.info.workspace_bytes);
    for (int role = 0; role < ROLE_COUNT; role++) {
        int alignment = plan->facts.alignment[role];
        if (alignment && !pointers[role])
            return FAIL(PTX_ERROR_INVALID, "the buffer %s is a null pointer", role_names[role]);
        if (alignment && (uintptr_t)pointers[role] & (uintptr_t)(alignment - 1))
            return FAIL(PTX_ERROR_INVALID,
                        "the buffer %s is at %p, which is not aligned to %d bytes%s",
                        role_names[role], (const void *)pointers[role], alignment,
                        role == ROLE_WORKSPACE || role == ROLE_BIAS
                            ? ""
                            : "; state its alignment in the descriptor");
    }
    if (pointers[ROLE_BIAS] && !plan->facts.alignment[ROLE_BIAS])
        return FAIL(PTX_ERROR_INVALID, "a bias is given, but the descriptor's flags have none");
    return PTX_OK;
}

static ptx_status launch(const ptx_plan *plan, const struct planned_kernel *kernel,
                         const char *const pointers[ROLE_COUNT], int64_t turn, void *stream)
{
    const struct step *step = kernel->step;
    ptx_tensor_map maps[MAX_MAPS];
    const char *addresses[MAX_ARGUMENTS];
    uint64_t scalars[MAX_ARGUMENTS];
    ptx_arg args[MAX_ARGUMENTS];
    int count = 0;
    for (int i = 0; i < step->signature.count; i++) {
        const struct argument *arg = &step->signature.arguments[i];
        const struct binding *binding = &step->bindings[i];
        scalars[i] = binding->scalar + (uint64_t)(turn * binding->advance);
        if (arg->kind == ARG_SCALAR)
            args[count++] = (ptx_arg){arg->type, &scalars[i]}; /* hosts are little-endian */
        if (arg->kind == ARG_SCALAR || arg->kind == ARG_CONSTANT)
            continue;
        addresses[i] =
            pointers[binding->place.role] + binding->place.offset + turn * binding->place.advance;
        if (arg->kind != ARG_TENSOR_MAP) {
            args[count++] = (ptx_arg){PTX_U64, &addresses[i]};
            continue;
        }
        ptx_tensor_map *map = &maps[binding->scalar];
        TRY(ptx_tensor_map_encode(plan->handle, &step->maps[binding->scalar], addresses[i], map));
        args[count++] = (ptx_arg){PTX_NO_TYPE, map};
    }
    return ptx_kernel_launch(kernel->loaded, &step->launch, args, count, stream);
}

/* The first kernel that does not take turns with this one. */
static int end_of_loop(const ptx_plan *plan, int first)
{
    int end = first + 1;
    while (end < plan->facts.info.kernel_count && plan->kernels[end].step->takes_turns)
        end++;
    return end;
}

ptx_status ptx_plan_run(const ptx_plan *plan, const ptx_buffers *buffers, void *stream)
{
    REQUIRE_POINTER(plan);
    ptx_buffers own;
    TRY(sized_read(&own, sizeof own, buffers, "ptx_buffers"));
    if (!plan->handle)
        return FAIL(PTX_ERROR_INVALID, "a plan made for a target cannot run; plan with a handle");
    if (!plan->facts.info.kernel_count)
        return PTX_OK;
    const char *const pointers[ROLE_COUNT] = {own.x, own.w, own.bias, own.y, own.workspace};
    TRY(check_buffers(plan, pointers, own.workspace_bytes));
    for (int first = 0, end = 0; first < plan->facts.info.kernel_count; first = end) {
        end = end_of_loop(plan, first);
        for (int64_t turn = 0; turn < plan->kernels[first].step->repeat; turn++)
            for (int i = first; i < end; i++)
                TRY(launch(plan, &plan->kernels[i], pointers, turn, stream));
    }
    return PTX_OK;
}
