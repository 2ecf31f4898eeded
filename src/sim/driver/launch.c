/* Checks a launch against the limits of the GPU and of the kernel, and packs its arguments. */
#include "driver.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_GRID_YZ = 65535,
    MAX_BLOCK_Z = 64,
    REGISTERS_PER_SM = 65536,
    PORTABLE_CLUSTER = 8,
    LARGE_CLUSTER = 16,
    FIRST_SM_WITH_CLUSTERS = 90,
};

#define XYZ(d) (d).x, (d).y, (d).z

static bool within(Dim3 d, Dim3 most)
{
    return d.x && d.y && d.z && d.x <= most.x && d.y <= most.y && d.z <= most.z;
}

static bool meets(Dim3 d, Dim3 required)
{
    return !required.x || (d.x == required.x && d.y == required.y && d.z == required.z);
}

static CUresult check_block(const Launch *l)
{
    const Kernel *k = l->kernel;
    uint64_t threads = volume(l->block);
    REQUIRE(within(l->block, (Dim3){MAX_BLOCK_THREADS, MAX_BLOCK_THREADS, MAX_BLOCK_Z}) &&
                threads <= MAX_BLOCK_THREADS,
            "kernel %s: a block cannot have %ux%ux%u threads", k->name, XYZ(l->block));
    REQUIRE(!k->max_threads.x || threads <= volume(k->max_threads),
            "kernel %s: a block of %ux%ux%u breaks .maxntid %u,%u,%u", k->name, XYZ(l->block),
            XYZ(k->max_threads));
    REQUIRE(meets(l->block, k->required_threads),
            "kernel %s: a block of %ux%ux%u breaks .reqntid %u,%u,%u", k->name, XYZ(l->block),
            XYZ(k->required_threads));
    if (round_up(threads, WARP_SIZE) * k->max_registers > REGISTERS_PER_SM)
        return FAIL(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
                    "kernel %s: %ux%ux%u threads of %u registers do not fit an SM", k->name,
                    XYZ(l->block), k->max_registers);
    return CUDA_SUCCESS;
}

static CUresult check_grid(const Launch *l, const Function *function)
{
    Dim3 grid = l->grid, cluster = l->cluster;
    uint32_t most = function->large_clusters ? LARGE_CLUSTER : PORTABLE_CLUSTER;
    if (function->context.gpu->sm < FIRST_SM_WITH_CLUSTERS)
        most = 1;
    REQUIRE(within(grid, (Dim3){INT32_MAX, MAX_GRID_YZ, MAX_GRID_YZ}),
            "kernel %s: a grid cannot have %ux%ux%u blocks", l->kernel->name, XYZ(grid));
    if (!within(cluster, (Dim3){most, most, most}) || volume(cluster) > most ||
        grid.x % cluster.x || grid.y % cluster.y || grid.z % cluster.z ||
        !meets(cluster, l->kernel->required_cluster))
        return FAIL(CUDA_ERROR_INVALID_CLUSTER_SIZE,
                    "kernel %s: a cluster of %ux%ux%u must have at most %u blocks, divide the grid "
                    "of %ux%ux%u, and match any .reqnctapercluster",
                    l->kernel->name, XYZ(cluster), most, XYZ(grid));
    return CUDA_SUCCESS;
}

static CUresult read_attributes(const CUlaunchConfig *config, const Gpu *gpu, Launch *launch)
{
    REQUIRE(config->attributes || !config->attribute_count, "the attributes are NULL");
    for (unsigned i = 0; i < config->attribute_count; i++) {
        const CUlaunchAttribute *a = &config->attributes[i];
        if (a->id == CU_LAUNCH_CLUSTER)
            launch->cluster = (Dim3){a->value[0], a->value[1], a->value[2]};
        else if (a->id == CU_LAUNCH_PROGRAMMATIC)
            launch->overlaps = a->value[0];
        else
            REQUIRE(a->id == CU_LAUNCH_IGNORE, "launch attribute %d is not simulated", a->id);
    }
    if (launch->overlaps && gpu->sm < FIRST_SM_WITH_CLUSTERS)
        return FAIL(CUDA_ERROR_NOT_SUPPORTED, "sm_%d has no programmatic dependent launch",
                    gpu->sm);
    return CUDA_SUCCESS;
}

static CUresult describe(const CUlaunchConfig *config, const Function *function, Launch *launch)
{
    const Kernel *kernel = function->kernel;
    *launch = (Launch){
        .kernel = kernel,
        .grid = {config->grid[0], config->grid[1], config->grid[2]},
        .block = {config->block[0], config->block[1], config->block[2]},
        .cluster = kernel->required_cluster.x ? kernel->required_cluster : (Dim3){1, 1, 1},
        .dynamic_shared = config->shared_bytes,
        .sm_count = (unsigned)function->context.gpu->sm_count,
    };
    TRY(read_attributes(config, function->context.gpu, launch));
    REQUIRE(config->shared_bytes <= function->max_dynamic_shared,
            "kernel %s: %u bytes of dynamic shared memory pass its limit of %u, which "
            "cuFuncSetAttribute sets",
            kernel->name, config->shared_bytes, function->max_dynamic_shared);
    TRY(check_block(launch));
    return check_grid(launch, function);
}

static CUresult pack_arguments(Launch *launch, void **arguments)
{
    const Kernel *kernel = launch->kernel;
    for (size_t i = 0; i < kernel->parameters.count; i++)
        REQUIRE(arguments && arguments[i], "kernel %s: argument %zu is missing", kernel->name, i);
    if (!(launch->parameters = calloc(1, kernel->parameter_bytes + 1)))
        return out_of_memory();
    for (size_t i = 0; i < kernel->parameters.count; i++)
        memcpy(launch->parameters + kernel->parameters.items[i].offset, arguments[i],
               kernel->parameters.items[i].size);
    return CUDA_SUCCESS;
}

CUresult kernel_run(const Work *work)
{
    Launch launch = work->launch;
    Failure failure;
    apply_settings(&launch);
    launch.memory = memory_pin();
    bool ok = launch_run(&launch, &failure);
    memory_unpin();
    return ok ? CUDA_SUCCESS : FAIL(failure.code, "%s", failure.text);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments,
                          void **extra)
{
    TRY(enter(NEEDS_CONTEXT));
    REQUIRE_POINTER(config);
    REQUIRE(!extra, "arguments in `extra` are not simulated");
    TRY(handle_check(function, FUNCTION));
    if (function->context.id != context_current().id)
        return FAIL(CUDA_ERROR_INVALID_HANDLE, "kernel %s was loaded in another context",
                    function->kernel->name);
    Work work = {LAUNCH, .function = function, .function_id = function->id,
                 .size = function->kernel->parameter_bytes};
    TRY(describe(config, function, &work.launch));
    TRY(pack_arguments(&work.launch, arguments));
    CUresult result = stream_submit(config->stream, &work);
    free(work.launch.parameters);
    return result;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra)
{
    CUlaunchConfig config = {
        {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream};
    return cuLaunchKernelEx(&config, function, arguments, extra);
}
