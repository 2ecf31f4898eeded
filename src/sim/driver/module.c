/* Modules and their functions. Loading decodes all of the text, so every error in it shows then. */
#include "driver.h"

#include <ptxgen/sim.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Module {
    Program program;
    VECTOR(Function *) functions;
} Module;

static void destroy(Module *module)
{
    for (size_t i = 0; i < module->functions.count; i++)
        if (module->functions.items[i])
            handle_free(module->functions.items[i], FUNCTION);
    free(module->functions.items);
    program_free(&module->program);
    handle_free(module, MODULE);
}

static CUresult add_function(Module *module, const Kernel *kernel)
{
    Function **slot = TRY_PUSH(module->functions);
    if (!slot || !(*slot = handle_new(FUNCTION, sizeof **slot)))
        return out_of_memory();
    uint32_t room = DEFAULT_SHARED_LIMIT - MIN(kernel->static_shared, DEFAULT_SHARED_LIMIT);
    **slot = (Function){kernel, context_current(), new_id(), room, false};
    return CUDA_SUCCESS;
}

static CUresult fill(Module *module, const char *text)
{
    Failure failure;
    if (!program_read(&module->program, text, context_current().gpu->sm, &failure))
        return FAIL(failure.code, "%s", failure.text);
    for (size_t i = 0; i < module->program.count; i++)
        TRY(add_function(module, &module->program.items[i]));
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *text)
{
    TRY(enter(NEEDS_CONTEXT));
    REQUIRE_POINTER(module);
    REQUIRE_POINTER(text);
    Module *loaded = handle_new(MODULE, sizeof *loaded);
    if (!loaded)
        return out_of_memory();
    CUresult result = fill(loaded, text);
    if (result)
        destroy(loaded);
    else
        *module = loaded;
    return result;
}

/* A log's size is passed in its option's pointer, and is replaced by the length written. */
static void write_log(int option, const char *text, unsigned count, const int *options,
                      void **values)
{
    char *log = NULL;
    void **size = NULL;
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == option)
            log = values[i];
        if (options[i] == option + 1)
            size = &values[i];
    }
    if (log && size && (unsigned)(uintptr_t)*size) {
        snprintf(log, (unsigned)(uintptr_t)*size, "%s", text);
        *size = (void *)(uintptr_t)strlen(log);
    }
}

void write_logs(CUresult result, unsigned count, const int *options, void **values)
{
    bool blames_text =
        result == CUDA_ERROR_INVALID_PTX || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    write_log(CU_JIT_INFO_LOG_BUFFER, "", count, options, values);
    write_log(CU_JIT_ERROR_LOG_BUFFER, blames_text ? ptx_sim_report() : "", count, options, values);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *text, unsigned count, int *options,
                            void **values)
{
    REQUIRE(!count || (options && values), "there are %u options, but no arrays of them", count);
    CUresult result = cuModuleLoadData(module, text);
    write_logs(result, count, options, values);
    return result;
}

CUresult cuModuleUnload(CUmodule module)
{
    TRY(enter(NEEDS_CONTEXT));
    TRY(handle_check(module, MODULE));
    TRY(refuse_during_capture("cuModuleUnload"));
    destroy(module);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    TRY(enter(NEEDS_CONTEXT));
    REQUIRE_POINTER(function);
    REQUIRE_POINTER(name);
    TRY(handle_check(module, MODULE));
    for (size_t i = 0; i < module->functions.count; i++) {
        if (!strcmp(module->program.items[i].name, name)) {
            *function = module->functions.items[i];
            return CUDA_SUCCESS;
        }
    }
    return FAIL(CUDA_ERROR_NOT_FOUND, "the module has no kernel named %s", name);
}

static CUresult allow_shared(Function *function, int bytes)
{
    const Gpu *gpu = function->context.gpu;
    int room = (gpu->shared_kib_per_block << 10) - (int)function->kernel->static_shared;
    REQUIRE(bytes >= 0 && bytes <= room,
            "kernel %s: sm_%d has room for %d bytes of dynamic shared memory, not %d",
            function->kernel->name, gpu->sm, room, bytes);
    function->max_dynamic_shared = (unsigned)bytes;
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, int attribute, int value)
{
    TRY(enter(NEEDS_CONTEXT));
    TRY(handle_check(function, FUNCTION));
    if (attribute == CU_FUNC_MAX_DYNAMIC_SHARED)
        return allow_shared(function, value);
    if (attribute == CU_FUNC_LARGE_CLUSTERS)
        function->large_clusters = value;
    else
        REQUIRE(attribute == CU_FUNC_SHARED_CARVEOUT, "function attribute %d is not simulated",
                attribute);
    return CUDA_SUCCESS;
}
