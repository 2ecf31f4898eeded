/* Running a plan: bind the caller's pointers to each step, encode its tensor maps, launch. */
#include "base/error.h"
#include "base/sized.h"
#include "base/util.h"
#include "ops/plan/plan.h"

#include <inttypes.h>

void ptx_buffers_init(ptx_buffers *buffers, size_t size)
{
    sized_write(buffers, size, &(ptx_buffers){0}, sizeof(ptx_buffers));
}

/* The caller's memory. A prepared filter stands in for the start of the workspace. */
struct memory {
    const char *pointers[ROLE_COUNT];
    const char *prepared;
    int64_t prepared_bytes;
};

static const char *address_of(const struct memory *memory, const struct place *place, int64_t turn)
{
    int64_t offset = place->offset + turn * place->advance;
    if (place->role != ROLE_WORKSPACE)
        return memory->pointers[place->role] + offset;
    if (memory->prepared && place->offset < memory->prepared_bytes)
        return memory->prepared + offset;
    return memory->pointers[ROLE_WORKSPACE] + (offset - memory->prepared_bytes);
}

/* An alignment of 0 means that the buffer is not used. */
static ptx_status check_pointer(const char *name, const void *pointer, int alignment,
                                bool is_stated)
{
    if (alignment && !pointer)
        return FAIL(PTX_ERROR_INVALID, "the buffer %s is a null pointer", name);
    if (alignment && (uintptr_t)pointer & (uintptr_t)(alignment - 1))
        return FAIL(PTX_ERROR_INVALID, "the buffer %s is at %p, which is not aligned to %d bytes%s",
                    name, pointer, alignment,
                    is_stated ? "; state its alignment in the descriptor" : "");
    return PTX_OK;
}

static ptx_status check_optional_buffers(const ptx_plan *plan, const struct memory *memory)
{
    static const enum role optional[] = {ROLE_BIAS, ROLE_SCALE, ROLE_RESIDUAL};
    for (int i = 0; i < COUNT_OF(optional); i++)
        if (memory->pointers[optional[i]] && !plan->facts.alignment[optional[i]])
            return FAIL(PTX_ERROR_INVALID, "a %s is given, but the descriptor's flags have none",
                        role_names[optional[i]]);
    if (plan->facts.residual_differs && memory->pointers[ROLE_RESIDUAL] == memory->pointers[ROLE_Y])
        return FAIL(PTX_ERROR_INVALID, "the residual is y, but residual_strides are not y's");
    return PTX_OK;
}

static ptx_status check_buffers(const ptx_plan *plan, const struct memory *memory,
                                uint64_t workspace_bytes)
{
    int64_t needed = max64((int64_t)plan->facts.info.workspace_bytes - memory->prepared_bytes, 0);
    if (workspace_bytes < (uint64_t)needed)
        return FAIL(PTX_ERROR_INVALID,
                    "workspace_bytes is %" PRIu64 ", and the plan needs %" PRId64, workspace_bytes,
                    needed);
    for (int role = 0; role < ROLE_COUNT; role++) {
        bool spared = role == ROLE_W ? memory->prepared != NULL : role == ROLE_WORKSPACE && !needed;
        TRY(check_pointer(
            role_names[role], memory->pointers[role], spared ? 0 : plan->facts.alignment[role],
            role == ROLE_X || role == ROLE_W || role == ROLE_Y || role == ROLE_RESIDUAL));
    }
    return check_optional_buffers(plan, memory);
}

static ptx_status check_prepared(const ptx_plan *plan, const void *prepared, uint64_t format)
{
    if (!plan->filter.kernels)
        return FAIL(PTX_ERROR_INVALID, "this plan reads w as it is, and has no prepared filter");
    if (format != plan->filter.format)
        return FAIL(PTX_ERROR_INVALID,
                    "prepared_format is %#" PRIx64 ", and this plan's is %#" PRIx64
                    "; prepare the filter with this plan",
                    format, plan->filter.format);
    return check_pointer("prepared", prepared, WORKSPACE_ALIGNMENT, false);
}

static ptx_status check_can_run(const ptx_plan *plan)
{
    REQUIRE_POINTER(plan);
    if (!plan->handle)
        return FAIL(PTX_ERROR_INVALID, "a plan made for a target cannot run; plan with a handle");
    return PTX_OK;
}

static ptx_status launch(const ptx_plan *plan, const struct planned_kernel *kernel,
                         const struct memory *memory, int64_t turn, void *stream)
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
        addresses[i] = address_of(memory, &binding->place, turn);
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

static ptx_status launch_range(const ptx_plan *plan, int from, int to, const struct memory *memory,
                               void *stream)
{
    for (int first = from, end = 0; first < to; first = end) {
        end = end_of_loop(plan, first);
        for (int64_t turn = 0; turn < plan->kernels[first].step->repeat; turn++)
            for (int i = first; i < end; i++)
                TRY(launch(plan, &plan->kernels[i], memory, turn, stream));
    }
    return PTX_OK;
}

ptx_status ptx_plan_run(const ptx_plan *plan, const ptx_buffers *buffers, void *stream)
{
    ptx_buffers own;
    TRY(check_can_run(plan));
    TRY(sized_read(&own, sizeof own, buffers, "ptx_buffers"));
    if (!plan->facts.info.kernel_count)
        return PTX_OK;
    if (own.prepared)
        TRY(check_prepared(plan, own.prepared, own.prepared_format));
    struct filter_part done = own.prepared ? plan->filter : (struct filter_part){0};
    struct memory memory = {
        .pointers = {own.x, own.w, own.bias, own.y, own.workspace, own.scale, own.residual},
        .prepared = own.prepared,
        .prepared_bytes = done.bytes,
    };
    for (int i = 0; i < PTX_MAX_EXTRAS; i++)
        memory.pointers[ROLE_EXTRA + i] = own.extra[i];
    TRY(check_buffers(plan, &memory, own.workspace_bytes));
    return launch_range(plan, done.kernels, plan->facts.info.kernel_count, &memory, stream);
}

ptx_status ptx_plan_prepare_filter(const ptx_plan *plan, const void *w, void *prepared,
                                   uint64_t bytes, uint64_t *format, void *stream)
{
    TRY(check_can_run(plan));
    REQUIRE_POINTER(format);
    TRY(check_prepared(plan, prepared, plan->filter.format));
    TRY(check_pointer(role_names[ROLE_W], w, plan->facts.alignment[ROLE_W], true));
    if (bytes < (uint64_t)plan->filter.bytes)
        return FAIL(PTX_ERROR_INVALID, "bytes is %" PRIu64 ", and the prepared filter has %" PRId64,
                    bytes, plan->filter.bytes);
    struct memory memory = {{[ROLE_W] = w}, prepared, plan->filter.bytes};
    *format = plan->filter.format;
    return launch_range(plan, 0, plan->filter.kernels, &memory, stream);
}
