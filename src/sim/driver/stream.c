/* Streams, events and capture. Work runs before its call returns, so a stream matters only while it
 * is capturing; then it records the work, and calls that a real capture forbids spoil it. */
#include "driver.h"

#include <pthread.h>

/* Handles up to this one name the default streams: NULL, the legacy one, and this thread's. */
enum { PER_THREAD_STREAM = 2 };

typedef struct Stream {
    bool blocking; /* it orders itself with the legacy stream */
    bool capturing, spoiled;
    int mode;
    pthread_t capturer;
    Graph captured;
    struct Stream *next_capturing;
} Stream;

typedef struct Event {
    bool timed;
    _Atomic double recorded_at; /* 0 until it is recorded outside a capture */
} Event;

static pthread_mutex_t capture_lock = PTHREAD_MUTEX_INITIALIZER;
static Stream *capturing_streams;
static _Thread_local int thread_mode = CU_CAPTURE_GLOBAL;

static bool is_default(CUstream stream)
{
    return (uintptr_t)stream <= PER_THREAD_STREAM;
}

static bool forbids_unsafe_calls(const Stream *s)
{
    if (thread_mode == CU_CAPTURE_RELAXED || s->mode == CU_CAPTURE_RELAXED)
        return false;
    return pthread_equal(s->capturer, pthread_self()) ||
           (thread_mode == CU_CAPTURE_GLOBAL && s->mode == CU_CAPTURE_GLOBAL);
}

static bool forbids_legacy_stream(const Stream *s)
{
    return s->blocking;
}

static bool any_capture(bool (*forbids)(const Stream *))
{
    pthread_mutex_lock(&capture_lock);
    const Stream *s = capturing_streams;
    while (s && !forbids(s))
        s = s->next_capturing;
    pthread_mutex_unlock(&capture_lock);
    return s;
}

static bool spoil_captures(bool (*forbids)(const Stream *))
{
    bool any = false;
    pthread_mutex_lock(&capture_lock);
    for (Stream *s = capturing_streams; s; s = s->next_capturing)
        if (forbids(s))
            any = s->spoiled = true;
    pthread_mutex_unlock(&capture_lock);
    return any;
}

CUresult refuse_during_capture(const char *what)
{
    if (spoil_captures(forbids_unsafe_calls))
        return FAIL(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "%s is not allowed during a capture",
                    what);
    return CUDA_SUCCESS;
}

static CUresult legacy_stream_refused(void)
{
    return FAIL(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                "the legacy stream cannot be used while a blocking stream captures");
}

/* Checks the stream, and tells whether it is capturing. */
static CUresult use(CUstream stream, bool *capturing)
{
    *capturing = false;
    if ((uintptr_t)stream < PER_THREAD_STREAM && spoil_captures(forbids_legacy_stream))
        return legacy_stream_refused();
    if (is_default(stream))
        return CUDA_SUCCESS;
    TRY(handle_check(stream, STREAM));
    pthread_mutex_lock(&capture_lock);
    *capturing = stream->capturing;
    pthread_mutex_unlock(&capture_lock);
    return CUDA_SUCCESS;
}

static CUresult spoiled_capture(void)
{
    return FAIL(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "a forbidden call has spoiled the capture");
}

CUresult stream_submit(CUstream stream, const Work *work)
{
    bool capturing;
    TRY(use(stream, &capturing));
    if (!capturing)
        return work->kind == LAUNCH ? kernel_run(work) : memory_run(work);
    pthread_mutex_lock(&capture_lock);
    CUresult result = stream->spoiled ? spoiled_capture() : graph_append(&stream->captured, work);
    pthread_mutex_unlock(&capture_lock);
    return result;
}

/* Returns whether the stream was capturing. */
static bool stop_capture(Stream *stream)
{
    pthread_mutex_lock(&capture_lock);
    Stream **link = &capturing_streams;
    while (*link && *link != stream)
        link = &(*link)->next_capturing;
    bool found = *link;
    if (found)
        *link = stream->next_capturing;
    stream->capturing = false;
    pthread_mutex_unlock(&capture_lock);
    return found;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    TRY(enter(NEEDS_CONTEXT));
    REQUIRE_POINTER(stream);
    if (!(*stream = handle_new(STREAM, sizeof **stream)))
        return out_of_memory();
    (*stream)->blocking = !(flags & CU_STREAM_NON_BLOCKING);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
    TRY(enter(NEEDS_INIT));
    TRY(handle_check(stream, STREAM));
    stop_capture(stream);
    graph_clear(&stream->captured);
    return handle_free(stream, STREAM);
}

CUresult cuStreamSynchronize(CUstream stream)
{
    bool capturing;
    TRY(enter(is_default(stream) ? NEEDS_CONTEXT : NEEDS_INIT));
    TRY(use(stream, &capturing));
    if (!capturing)
        return CUDA_SUCCESS;
    pthread_mutex_lock(&capture_lock);
    stream->spoiled = true;
    pthread_mutex_unlock(&capture_lock);
    return FAIL(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a capturing stream cannot be synchronised");
}

CUresult cuStreamBeginCapture_v2(CUstream stream, int mode)
{
    bool capturing;
    TRY(enter(NEEDS_INIT));
    REQUIRE(mode >= CU_CAPTURE_GLOBAL && mode <= CU_CAPTURE_RELAXED, "there is no capture mode %d",
            mode);
    if (is_default(stream))
        return FAIL(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a default stream cannot capture");
    TRY(use(stream, &capturing));
    if (capturing)
        return FAIL(CUDA_ERROR_ILLEGAL_STATE, "the stream is already capturing");
    pthread_mutex_lock(&capture_lock);
    *stream =
        (Stream){stream->blocking, true, false, mode, pthread_self(), {{0}}, capturing_streams};
    capturing_streams = stream;
    pthread_mutex_unlock(&capture_lock);
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    TRY(enter(NEEDS_INIT));
    REQUIRE_POINTER(graph);
    TRY(handle_check(stream, STREAM));
    if (!stop_capture(stream))
        return FAIL(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    *graph = stream->spoiled ? NULL : handle_new(GRAPH, sizeof **graph);
    if (!*graph) {
        graph_clear(&stream->captured);
        return stream->spoiled ? spoiled_capture() : out_of_memory();
    }
    **graph = stream->captured;
    stream->captured = (Graph){0};
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, int *status)
{
    bool capturing;
    TRY(enter(is_default(stream) ? NEEDS_CONTEXT : NEEDS_INIT));
    REQUIRE_POINTER(status);
    *status = false;
    if ((uintptr_t)stream < PER_THREAD_STREAM) /* asking spoils nothing */
        return any_capture(forbids_legacy_stream) ? legacy_stream_refused() : CUDA_SUCCESS;
    TRY(use(stream, &capturing));
    *status = capturing;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(int *mode)
{
    TRY(enter(NEEDS_INIT));
    REQUIRE_POINTER(mode);
    REQUIRE(*mode >= CU_CAPTURE_GLOBAL && *mode <= CU_CAPTURE_RELAXED,
            "there is no capture mode %d", *mode);
    int before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    TRY(enter(NEEDS_CONTEXT));
    REQUIRE_POINTER(event);
    if (!(*event = handle_new(EVENT, sizeof **event)))
        return out_of_memory();
    (*event)->timed = !(flags & CU_EVENT_DISABLE_TIMING);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    bool capturing;
    TRY(enter(is_default(stream) ? NEEDS_CONTEXT : NEEDS_INIT));
    TRY(handle_check(event, EVENT));
    TRY(use(stream, &capturing));
    event->recorded_at = capturing ? 0 : seconds_now();
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event)
{
    TRY(enter(NEEDS_INIT));
    TRY(handle_check(event, EVENT));
    return refuse_during_capture("cuEventSynchronize");
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    TRY(enter(NEEDS_INIT));
    REQUIRE_POINTER(milliseconds);
    TRY(handle_check(start, EVENT));
    TRY(handle_check(end, EVENT));
    double from = start->recorded_at, to = end->recorded_at;
    if (!start->timed || !end->timed || from == 0 || to == 0)
        return FAIL(CUDA_ERROR_INVALID_HANDLE, "both events must have been recorded, with timing");
    *milliseconds = (float)(1e3 * (to - from));
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event)
{
    TRY(enter(NEEDS_INIT));
    return handle_free(event, EVENT);
}
