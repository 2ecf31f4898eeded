/* Contexts, and each thread's stack of current ones. A context is only an identity and the GPU that
 * was being played when it was made; memory is common to all of them. */
#include "driver.h"

#include <pthread.h>

enum { MAX_STACK_DEPTH = 64 };

static _Thread_local struct {
    CUcontext handle;
    Context context; /* a copy, which tells a destroyed context from a new one at its address */
} stack[MAX_STACK_DEPTH];
static _Thread_local int depth;

static pthread_mutex_t primary_lock = PTHREAD_MUTEX_INITIALIZER;
static CUcontext primary;
static unsigned primary_users;

CUresult context_check_current(void)
{
    if (!depth)
        return FAIL(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    CUcontext handle = stack[depth - 1].handle;
    if (handle_check(handle, CONTEXT) || handle->id != context_current().id)
        return FAIL(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context has been destroyed");
    return CUDA_SUCCESS;
}

Context context_current(void)
{
    return stack[depth - 1].context;
}

static CUresult create(CUcontext *context, int device)
{
    const Gpu *gpu;
    TRY(device_gpu(device, &gpu));
    if (!(*context = handle_new(CONTEXT, sizeof **context)))
        return out_of_memory();
    **context = (Context){new_id(), gpu};
    return CUDA_SUCCESS;
}

static void push(CUcontext context)
{
    stack[depth].handle = context;
    stack[depth++].context = *context;
}

static CUresult check_room(void)
{
    REQUIRE(depth < MAX_STACK_DEPTH, "%d contexts have been pushed and not popped", depth);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, int device)
{
    const Gpu *gpu;
    TRY(enter(NEEDS_INIT));
    REQUIRE_POINTER(context);
    TRY(device_gpu(device, &gpu));
    pthread_mutex_lock(&primary_lock);
    CUresult result = primary_users ? CUDA_SUCCESS : create(&primary, device);
    primary_users += !result;
    *context = primary;
    pthread_mutex_unlock(&primary_lock);
    return result;
}

CUresult cuDevicePrimaryCtxRelease_v2(int device)
{
    TRY(enter(NEEDS_INIT));
    if (device)
        return FAIL(CUDA_ERROR_INVALID_DEVICE, "there is only device 0, not %d", device);
    pthread_mutex_lock(&primary_lock);
    bool retained = primary_users;
    if (retained && !--primary_users) {
        handle_free(primary, CONTEXT);
        primary = NULL;
    }
    pthread_mutex_unlock(&primary_lock);
    return retained ? CUDA_SUCCESS
                    : FAIL(CUDA_ERROR_INVALID_CONTEXT, "the primary context is not retained");
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags UNUSED, int device)
{
    TRY(enter(NEEDS_INIT));
    REQUIRE_POINTER(context);
    TRY(check_room());
    TRY(create(context, device));
    push(*context);
    return CUDA_SUCCESS;
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
    TRY(enter(NEEDS_INIT));
    pthread_mutex_lock(&primary_lock);
    bool is_primary = context && context == primary;
    pthread_mutex_unlock(&primary_lock);
    if (is_primary)
        return FAIL(CUDA_ERROR_INVALID_CONTEXT, "the primary context can only be released");
    bool is_current = depth && stack[depth - 1].handle == context;
    TRY(handle_free(context, CONTEXT));
    depth -= is_current;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    TRY(enter(NEEDS_INIT));
    REQUIRE_POINTER(context);
    *context = depth ? stack[depth - 1].handle : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    TRY(enter(NEEDS_INIT));
    TRY(handle_check(context, CONTEXT));
    TRY(check_room());
    push(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    TRY(enter(NEEDS_INIT));
    if (!depth)
        return context_check_current();
    depth--;
    if (context)
        *context = stack[depth].handle;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(int *device)
{
    TRY(enter(NEEDS_CONTEXT));
    REQUIRE_POINTER(device);
    *device = 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    TRY(enter(NEEDS_CONTEXT));
    return refuse_during_capture("cuCtxSynchronize");
}
