/* Launching a kernel. This is on every run's path, so it neither allocates nor locks. */
#include "base/error.h"
#include "base/sized.h"
#include "driver/handle.h"

enum { MAX_BLOCK_THREADS = 1024, MAX_CLUSTER = 8, FIRST_SM_WITH_CLUSTERS = 90 };

static const uint32_t max_grid[3] = {INT32_MAX, 65535, 65535};
static const uint32_t max_block[3] = {1024, 1024, 64};

void ptx_launch_init(ptx_launch *launch, size_t size)
{
    static const ptx_launch defaults = {.grid = {1, 1, 1}, .block = {1, 1, 1}, .cluster = 1};
    sized_write(launch, size, &defaults, sizeof defaults);
}

static ptx_status check_sizes(const char *name, const ptx_launch *launch, const ptx_target *target)
{
    for (int axis = 0; axis < 3; axis++) {
        if (launch->grid[axis] > max_grid[axis])
            return FAIL(PTX_ERROR_INVALID, "%s: grid[%d] is %u; the limit is %u", name, axis,
                        launch->grid[axis], max_grid[axis]);
        if (launch->block[axis] < 1 || launch->block[axis] > max_block[axis])
            return FAIL(PTX_ERROR_INVALID, "%s: block[%d] is %u; it must be 1 to %u", name, axis,
                        launch->block[axis], max_block[axis]);
    }
    uint32_t threads = launch->block[0] * launch->block[1] * launch->block[2];
    if (threads > MAX_BLOCK_THREADS)
        return FAIL(PTX_ERROR_INVALID, "%s: a block has %u threads; the limit is %d", name, threads,
                    MAX_BLOCK_THREADS);
    if (launch->shared_bytes > (uint32_t)target->shared_per_block)
        return FAIL(PTX_ERROR_INVALID, "%s: shared_bytes is %u; sm_%d allows %d", name,
                    launch->shared_bytes, target->sm, target->shared_per_block);
    return PTX_OK;
}

static bool needs_attributes(const ptx_launch *launch)
{
    return launch->cluster > 1 || launch->flags & PTX_LAUNCH_OVERLAP;
}

static ptx_status check_features(const char *name, const ptx_launch *launch, int sm)
{
    if (launch->flags & ~(uint32_t)PTX_LAUNCH_OVERLAP)
        return FAIL(PTX_ERROR_INVALID, "%s: flags is %#x, which has unknown bits", name,
                    launch->flags);
    if (needs_attributes(launch) && sm < FIRST_SM_WITH_CLUSTERS)
        return FAIL(PTX_ERROR_UNSUPPORTED, "%s: %s needs sm_%d, but the target is sm_%d", name,
                    launch->cluster > 1 ? "a cluster" : "PTX_LAUNCH_OVERLAP",
                    FIRST_SM_WITH_CLUSTERS, sm);
    if (launch->cluster > MAX_CLUSTER || (launch->cluster && launch->grid[0] % launch->cluster))
        return FAIL(PTX_ERROR_INVALID,
                    "%s: cluster is %u; it must be at most %d and divide grid[0], which is %u",
                    name, launch->cluster, MAX_CLUSTER, launch->grid[0]);
    return PTX_OK;
}

static cu_result launch_with_attributes(const struct module *module, const ptx_launch *launch,
                                        void **values, cu_stream stream)
{
    struct launch_attribute attributes[2];
    unsigned count = 0;
    if (launch->cluster > 1)
        attributes[count++] = (struct launch_attribute){CU_CLUSTER_SIZE, {launch->cluster, 1, 1}};
    if (launch->flags & PTX_LAUNCH_OVERLAP)
        attributes[count++] = (struct launch_attribute){CU_OVERLAP, {1}};
    struct launch_config config = {
        .grid = {launch->grid[0], launch->grid[1], launch->grid[2]},
        .block = {launch->block[0], launch->block[1], launch->block[2]},
        .shared_bytes = launch->shared_bytes,
        .stream = stream,
        .attributes = attributes,
        .attribute_count = count,
    };
    return module->context->driver->cuLaunchKernelEx((const cu_launch_config *)&config,
                                                     module->function, values, NULL);
}

static cu_result launch_plain(const struct module *module, const ptx_launch *launch, void **values,
                              cu_stream stream)
{
    const uint32_t *grid = launch->grid, *block = launch->block;
    return module->context->driver->cuLaunchKernel(module->function, grid[0], grid[1], grid[2],
                                                   block[0], block[1], block[2],
                                                   launch->shared_bytes, stream, values, NULL);
}

/* Threads that launch share these flags, so each is written only when it changes. */
static void set_flag(atomic_bool *flag, bool value)
{
    if (*flag != value)
        *flag = value;
}

/* Notes what eviction must know. */
static ptx_status note_stream(ptx_kernel *kernel, cu_stream stream)
{
    cu_enum capture;
    TRY(CALL(kernel->module.context->driver, cuStreamIsCapturing, stream, &capture));
    set_flag(&kernel->handle->is_capturing, capture);
    if (capture)
        set_flag(&kernel->is_captured, true);
    if (is_default_stream(stream))
        set_flag(&kernel->module.was_on_default_stream, true);
    return PTX_OK;
}

static ptx_status queue(ptx_kernel *kernel, const ptx_launch *launch, const ptx_arg *args,
                        cu_stream stream)
{
    struct module *module = &kernel->module;
    const struct driver *driver = module->context->driver;
    if (needs_attributes(launch))
        TRY(DRIVER_HAS(driver, cuLaunchKernelEx));
    TRY(module_allow_shared(module, launch->shared_bytes));
    TRY(note_stream(kernel, stream));
    void *values[MAX_PARAMETERS];
    for (int i = 0; i < module->signature.count; i++)
        values[i] = (void *)args[i].data;
    cu_result result = needs_attributes(launch)
                           ? launch_with_attributes(module, launch, values, stream)
                           : launch_plain(module, launch, values, stream);
    if (result == CU_OK)
        return PTX_OK;
    ptx_status status = driver_failure(driver, result, "the launch", "");
    return FAIL(status, "%s: %s", kernel->key.name, ptx_last_error());
}

ptx_status ptx_kernel_launch(ptx_kernel *kernel, const ptx_launch *launch, const ptx_arg *args,
                             int arg_count, void *stream)
{
    REQUIRE_POINTER(kernel);
    const ptx_handle *handle = kernel->handle;
    const char *name = kernel->key.name;
    ptx_launch given;
    TRY(sized_read(&given, sizeof given, launch, "ptx_launch"));
    TRY(check_sizes(name, &given, &handle->target));
    TRY(check_features(name, &given, handle->target.sm));
    TRY(signature_check(&kernel->module.signature, name, args, arg_count));
    if (!given.grid[0] || !given.grid[1] || !given.grid[2])
        return PTX_OK;
    RETURN_IN_CONTEXT(&handle->context, queue(kernel, &given, args, stream));
}
