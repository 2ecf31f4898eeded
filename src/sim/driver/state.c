/* The simulator's process-wide state: its settings, injected failures, and the live handles. */
#include "driver.h"

#include <ptxgen/sim.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_SM = 90, DEFAULT_TIMEOUT_SECONDS = 120, DRIVER_VERSION = 13000 };

static pthread_once_t environment_once = PTHREAD_ONCE_INIT;
static atomic_bool initialised;
static atomic_int sm_to_play, failure_code;
static _Atomic uint64_t order_seed, call_count, failing_call, last_id;
static uint64_t timeout_seconds;
static const char *malformed_variable;

static pthread_mutex_t handles_lock = PTHREAD_MUTEX_INITIALIZER;
static Ranges handles;
static _Atomic uint64_t live_handles[HANDLE_KINDS];

static _Thread_local Failure last_failure;

static uint64_t number_from(const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);
    if (!text || !*text)
        return otherwise;
    if (text[strspn(text, "0123456789")] != '\0')
        malformed_variable = variable;
    return strtoull(text, NULL, 10);
}

static void read_environment(void)
{
    sm_to_play = (int)number_from("PTXGEN_SIM_SM", DEFAULT_SM);
    order_seed = number_from("PTXGEN_SIM_SEED", 0);
    timeout_seconds = number_from("PTXGEN_SIM_TIMEOUT", DEFAULT_TIMEOUT_SECONDS);
    failing_call = number_from("PTXGEN_SIM_FAIL", 0);
    failure_code = CUDA_ERROR_UNKNOWN;
}

void set_report(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(last_failure.text, sizeof last_failure.text, format, args);
    va_end(args);
}

CUresult enter(Need need)
{
    pthread_once(&environment_once, read_environment);
    if (malformed_variable)
        return FAIL(CUDA_ERROR_INVALID_VALUE, "%s must be a whole number", malformed_variable);
    if (++call_count == failing_call && failure_code)
        return FAIL((CUresult)failure_code, "the simulator was asked to fail this call");
    if (need >= NEEDS_INIT && !initialised)
        return FAIL(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
    return need == NEEDS_CONTEXT ? context_check_current() : CUDA_SUCCESS;
}

int played_sm(void)
{
    return sm_to_play;
}

void apply_settings(Launch *launch)
{
    launch->seed = order_seed;
    launch->timeout = (double)timeout_seconds;
}

uint64_t new_id(void)
{
    return ++last_id;
}

void *handle_new(HandleKind kind, size_t size)
{
    void *object = calloc(1, size);
    pthread_mutex_lock(&handles_lock);
    bool added = object && ranges_add(&handles, (Range){(uintptr_t)object, size, kind});
    pthread_mutex_unlock(&handles_lock);
    live_handles[kind] += added;
    if (added)
        return object;
    free(object);
    return NULL;
}

static CUresult find_handle(const void *handle, HandleKind kind, bool removes)
{
    static const char *const names[] = {"context", "link",  "module", "function",
                                        "stream",  "event", "graph",  "executable graph"};
    pthread_mutex_lock(&handles_lock);
    const Range *range = ranges_at(&handles, (uintptr_t)handle, kind);
    bool found = range;
    if (found && removes)
        ranges_remove(&handles, range);
    pthread_mutex_unlock(&handles_lock);
    CUresult code = kind == CONTEXT ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_INVALID_HANDLE;
    return found ? CUDA_SUCCESS : FAIL(code, "%p is not a live %s", handle, names[kind]);
}

CUresult handle_check(const void *handle, HandleKind kind)
{
    return find_handle(handle, kind, false);
}

CUresult handle_free(void *handle, HandleKind kind)
{
    TRY(find_handle(handle, kind, true));
    live_handles[kind]--;
    free(handle);
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags)
{
    TRY(enter(NEEDS_NOTHING));
    REQUIRE(!flags, "the flags must be 0");
    initialised = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    TRY(enter(NEEDS_NOTHING));
    REQUIRE_POINTER(version);
    *version = DRIVER_VERSION;
    return CUDA_SUCCESS;
}

/* It leaves the report alone, because callers use it while they explain an earlier failure. */
CUresult cuGetErrorName(CUresult error, const char **name)
{
#define AS_ROW(suffix, code) {code, "CUDA_ERROR_" #suffix},
    static const struct {
        CUresult code;
        const char *name;
    } names[] = {{CUDA_SUCCESS, "CUDA_SUCCESS"}, CUDA_ERRORS(AS_ROW)};
    if (!name)
        return CUDA_ERROR_INVALID_VALUE;
    *name = NULL;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i].code == error)
            *name = names[i].name;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

const char *ptx_sim_report(void)
{
    return last_failure.text;
}

void ptx_sim_fail_call(uint64_t n, int error)
{
    pthread_once(&environment_once, read_environment);
    failure_code = error;
    failing_call = n ? call_count + n : 0;
}

void ptx_sim_play(int sm)
{
    pthread_once(&environment_once, read_environment);
    sm_to_play = sm;
}

void ptx_sim_seed(uint64_t seed)
{
    pthread_once(&environment_once, read_environment);
    order_seed = seed;
}

uint64_t ptx_sim_count(ptx_sim_counter counter)
{
    switch (counter) {
    case PTX_SIM_CALLS:
        return call_count;
    case PTX_SIM_ALLOCATIONS:
        return memory_range_count();
    case PTX_SIM_MODULES:
        return live_handles[MODULE];
    case PTX_SIM_OBJECTS:
        return live_handles[CONTEXT] + live_handles[LINK] + live_handles[STREAM] +
               live_handles[EVENT] + live_handles[GRAPH] + live_handles[EXECUTABLE];
    }
    return 0;
}
