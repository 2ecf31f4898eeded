/* Times device work by replaying a CUDA graph of many calls, which leaves the host's share out. */
#include "base/error.h"
#include "base/util.h"
#include "driver/handle.h"

#include <ptxgen/device.h>

#include <stdlib.h>

enum { REPLAYS = 9, SLOW_REPLAYS = 3, SLOW_MS = 100 };

/* Each member is null until it has been created. */
struct stopwatch {
    const struct driver *driver;
    cu_stream stream;
    cu_event start, stop;
    cu_graph graph;
    cu_graph_exec executable;
};

static ptx_status queue_calls(const struct workload *work, cu_stream stream)
{
    for (int i = 0; i < work->calls; i++)
        TRY(work->call(work->user, i, stream));
    return PTX_OK;
}

static ptx_status capture(struct stopwatch *watch, const struct workload *work)
{
    const struct driver *driver = watch->driver;
    TRY(CALL(driver, cuStreamBeginCapture_v2, watch->stream, CU_CAPTURE_THIS_THREAD));
    ptx_status queued = queue_calls(work, watch->stream);
    cu_result ended = driver->cuStreamEndCapture(watch->stream, &watch->graph);
    TRY(queued);
    TRY(driver_check(driver, ended, "capturing the timed calls"));
    return CALL(driver, cuGraphInstantiateWithFlags, &watch->executable, watch->graph, 0);
}

static ptx_status replay(const struct stopwatch *watch, float *ms)
{
    const struct driver *driver = watch->driver;
    TRY(CALL(driver, cuEventRecord, watch->start, watch->stream));
    TRY(CALL(driver, cuGraphLaunch, watch->executable, watch->stream));
    TRY(CALL(driver, cuEventRecord, watch->stop, watch->stream));
    TRY(CALL(driver, cuEventSynchronize, watch->stop));
    return CALL(driver, cuEventElapsedTime, ms, watch->start, watch->stop);
}

static int compare_floats(const void *left, const void *right)
{
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

static ptx_status median_replay(const struct stopwatch *watch, int replays, float *median_ms)
{
    float warm_up_ms, ms[REPLAYS];
    TRY(replay(watch, &warm_up_ms));
    size_t count = (size_t)min64(replays, warm_up_ms > SLOW_MS ? SLOW_REPLAYS : REPLAYS);
    for (size_t i = 0; i < count; i++)
        TRY(replay(watch, &ms[i]));
    qsort(ms, count, sizeof *ms, compare_floats);
    *median_ms = ms[count / 2];
    return PTX_OK;
}

/* Work on other streams, such as filling the inputs, finishes before the clock starts. */
static ptx_status measure(struct stopwatch *watch, const struct workload *work,
                          double *microseconds)
{
    const struct driver *driver = watch->driver;
    TRY(driver_check(driver, driver->cuCtxSynchronize(), "cuCtxSynchronize"));
    TRY(CALL(driver, cuStreamCreate, &watch->stream, CU_NON_BLOCKING));
    TRY(CALL(driver, cuEventCreate, &watch->start, 0));
    TRY(CALL(driver, cuEventCreate, &watch->stop, 0));
    TRY(capture(watch, work));
    float ms;
    TRY(median_replay(watch, work->replays, &ms));
    *microseconds = 1e3 * ms / work->calls;
    return PTX_OK;
}

static void release(const struct stopwatch *watch)
{
    if (watch->executable)
        watch->driver->cuGraphExecDestroy(watch->executable);
    if (watch->graph)
        watch->driver->cuGraphDestroy(watch->graph);
    if (watch->stop)
        watch->driver->cuEventDestroy_v2(watch->stop);
    if (watch->start)
        watch->driver->cuEventDestroy_v2(watch->start);
    if (watch->stream)
        watch->driver->cuStreamDestroy_v2(watch->stream);
}

static ptx_status time_in_context(const struct driver *driver, const struct workload *work,
                                  double *microseconds)
{
    TRY(DRIVER_HAS(driver, cuGraphInstantiateWithFlags));
    struct stopwatch watch = {.driver = driver};
    ptx_status status = measure(&watch, work, microseconds);
    release(&watch);
    return status;
}

ptx_status time_workload(ptx_handle *handle, const struct workload *work, double *microseconds)
{
    RETURN_IN_CONTEXT(&handle->context,
                      time_in_context(handle->context.driver, work, microseconds));
}

ptx_status ptx_device_time(ptx_handle *handle, ptx_timed_fn call, void *user, int calls,
                           double *microseconds)
{
    REQUIRE_POINTER(handle);
    REQUIRE_POINTER(call);
    REQUIRE_POINTER(microseconds);
    if (calls < 1)
        return FAIL(PTX_ERROR_INVALID, "calls is %d; it must be at least 1", calls);
    if (handle->context.driver->is_simulator)
        return FAIL(PTX_ERROR_UNSUPPORTED, "timing needs a GPU: the simulator's speed is no guide");
    return time_workload(handle, &(struct workload){call, user, calls, REPLAYS}, microseconds);
}
