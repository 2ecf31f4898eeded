/* What the entry points share. Each starts with enter(), and explains any failure through FAIL().
 * Handles are looked up before they are used, so a stale one is an error and not a crash. */
#ifndef SIM_DRIVER_H
#define SIM_DRIVER_H

#include "api.h"
#include "machine/launch.h"

#include <stdatomic.h>

/* Sets this thread's report and gives the code. */
#define FAIL(code, ...) (set_report(__VA_ARGS__), (code))
#define TRY(call)                                                                                  \
    do {                                                                                           \
        CUresult result_ = (call);                                                                 \
        if (result_)                                                                               \
            return result_;                                                                        \
    } while (0)
#define REQUIRE(condition, ...)                                                                    \
    TRY((condition) ? CUDA_SUCCESS : FAIL(CUDA_ERROR_INVALID_VALUE, __VA_ARGS__))
#define REQUIRE_POINTER(pointer) REQUIRE(pointer, #pointer " is NULL")

typedef struct {
    int sm, sm_count, shared_kib_per_block, shared_kib_per_sm, l2_mib, memory_mhz, bus_bits;
} Gpu;

enum { MAX_BLOCK_THREADS = 1024, DEFAULT_SHARED_LIMIT = 48 << 10 };

typedef struct Context {
    uint64_t id;
    const Gpu *gpu;
} Context;

typedef struct Function {
    const Kernel *kernel;
    Context context;
    uint64_t id;
    atomic_uint max_dynamic_shared;
    atomic_bool large_clusters;
} Function;

/* One piece of a stream's work. It holds its arguments by value, so a graph can keep it. */
typedef struct {
    enum { LAUNCH, COPY_IN, COPY_OUT, COPY_WITHIN, FILL } kind;
    Launch launch;
    Function *function;
    uint64_t function_id;
    uint64_t to, from, size; /* `from` is a FILL's byte, `size` that of a LAUNCH's arguments */
} Work;

typedef struct Graph {
    VECTOR(Work) steps;
} Graph;

/* state.c */
typedef enum { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT } Need;
typedef enum {
    CONTEXT,
    LINK,
    MODULE,
    FUNCTION,
    STREAM,
    EVENT,
    GRAPH,
    EXECUTABLE,
    HANDLE_KINDS
} HandleKind;

CUresult enter(Need need);
void set_report(const char *format, ...) PRINTF(1, 2);
int played_sm(void);
/* Sets a launch's seed and timeout. */
void apply_settings(Launch *launch);
/* A number that is never given twice. */
uint64_t new_id(void);
/* Allocates and registers a zeroed object. Returns NULL when out of memory. */
void *handle_new(HandleKind kind, size_t size);
CUresult handle_check(const void *handle, HandleKind kind);
CUresult handle_free(void *handle, HandleKind kind);

static inline CUresult out_of_memory(void)
{
    return FAIL(CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
}

/* device.c */
CUresult device_gpu(int device, const Gpu **gpu);

/* context.c. The second is valid once the first has succeeded. */
CUresult context_check_current(void);
Context context_current(void);

/* memory.c. While pinned, the set of allocations does not change. */
const Ranges *memory_pin(void);
void memory_unpin(void);
uint64_t memory_range_count(void);
CUresult memory_run(const Work *work);

/* module.c. Fills the logs among a compile's options, given its result. */
void write_logs(CUresult result, unsigned count, const int *options, void **values);

/* launch.c */
CUresult kernel_run(const Work *work);

/* stream.c. Runs the work, or records it if the stream is capturing. */
CUresult stream_submit(CUstream stream, const Work *work);
/* Fails, and spoils the capture, if one that forbids `what` to this thread is under way. */
CUresult refuse_during_capture(const char *what);

/* graph.c */
CUresult graph_append(Graph *graph, const Work *work);
void graph_clear(Graph *graph);

#endif
