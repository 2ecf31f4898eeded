/* Running a plan on borrowed arrays. */
#include "array.h"

enum { WORKSPACE_ALIGNMENT = 256 };

/* The arguments of `run` and `prepare_filter`, which may leave out the last arrays. */
enum { HANDLE, PLAN, STREAM, FORMAT, FIRST_ARRAY };
enum { Y, WORKSPACE, PREPARED, X, W, BIAS, SCALE, RESIDUAL, ARRAYS };

struct call {
    ptx_handle *handle;
    const ptx_plan *plan;
    void *stream;
    uint64_t format;
    DLTensor arrays[ARRAYS];
};

typedef ptx_status launcher(const struct call *call);

static bool read_call(PyObject *const *args, Py_ssize_t count, struct call *call)
{
    if (count <= FIRST_ARRAY + X || count > FIRST_ARRAY + ARRAYS) {
        PyErr_Format(PyExc_TypeError, "a run cannot have %zd arguments", count);
        return false;
    }
    for (int i = FIRST_ARRAY; i < count; i++)
        if (!array_read(args[i], &call->arrays[i - FIRST_ARRAY]))
            return false;
    call->handle = handle_of(args[HANDLE]);
    call->plan = plan_of(args[PLAN]);
    call->format = PyLong_AsUnsignedLongLong(args[FORMAT]);
    if (args[STREAM] != Py_None)
        call->stream = PyLong_AsVoidPtr(args[STREAM]);
    else if (!array_current_stream(args[FIRST_ARRAY + X], call->arrays[X].device, &call->stream))
        return false;
    return !PyErr_Occurred();
}

/* Not every allocator aligns as the library needs, so these arrays come with room to spare. */
static char *aligned_bytes(const DLTensor *array, uint64_t *bytes)
{
    struct span span = array_span(array);
    ptrdiff_t skipped = (ptrdiff_t)(-(uintptr_t)span.start % WORKSPACE_ALIGNMENT);
    *bytes = span.end - span.start > skipped ? (uint64_t)(span.end - span.start - skipped) : 0;
    return *bytes ? span.start + skipped : NULL;
}

static ptx_status launch_run(const struct call *call)
{
    const DLTensor *arrays = call->arrays;
    uint64_t prepared_bytes;
    ptx_buffers buffers = {.struct_size = sizeof buffers,
                           .x = array_origin(&arrays[X]),
                           .w = array_origin(&arrays[W]),
                           .bias = array_origin(&arrays[BIAS]),
                           .scale = array_origin(&arrays[SCALE]),
                           .residual = array_origin(&arrays[RESIDUAL]),
                           .y = array_origin(&arrays[Y]),
                           .prepared = aligned_bytes(&arrays[PREPARED], &prepared_bytes),
                           .prepared_format = call->format};
    buffers.workspace = aligned_bytes(&arrays[WORKSPACE], &buffers.workspace_bytes);
    return ptx_plan_run(call->plan, &buffers, call->stream);
}

static ptx_status launch_preparation(const struct call *call)
{
    uint64_t bytes, format;
    char *prepared = aligned_bytes(&call->arrays[PREPARED], &bytes);
    return ptx_plan_prepare_filter(call->plan, array_origin(&call->arrays[W]), prepared, bytes,
                                   &format, call->stream);
}

static int by_start(const void *a, const void *b)
{
    uintptr_t left = (uintptr_t)((const struct span *)a)->start;
    uintptr_t right = (uintptr_t)((const struct span *)b)->start;
    return (left > right) - (left < right);
}

/* The call's memory as ranges that do not overlap. Gives their number. */
static int merge_spans(const struct call *call, struct span spans[ARRAYS])
{
    for (int i = 0; i < ARRAYS; i++)
        spans[i] = array_span(&call->arrays[i]);
    qsort(spans, ARRAYS, sizeof *spans, by_start);
    int count = 0;
    for (int i = 0; i < ARRAYS; i++) {
        struct span *last = count ? &spans[count - 1] : NULL;
        if (last && spans[i].start < last->end)
            last->end = spans[i].end > last->end ? spans[i].end : last->end;
        else if (spans[i].start)
            spans[count++] = spans[i];
    }
    return count;
}

/* The simulator reaches only host memory that is registered, and no byte may be registered twice.
 * Holding the GIL keeps other threads from doing so. */
static ptx_status launch_on_host(const struct call *call, launcher *launch)
{
    struct span spans[ARRAYS];
    int count = merge_spans(call, spans), registered = 0;
    ptx_status status = PTX_OK;
    while (status == PTX_OK && registered < count) {
        struct span span = spans[registered];
        status = ptx_host_register(call->handle, span.start, (size_t)(span.end - span.start));
        registered += status == PTX_OK;
    }
    if (status == PTX_OK)
        status = launch(call);
    while (registered-- > 0)
        ptx_host_unregister(call->handle, spans[registered].start);
    return status;
}

/* A launch blocks when the stream's queue is full. */
static ptx_status launch_on_device(const struct call *call, launcher *launch)
{
    PyThreadState *thread = PyEval_SaveThread();
    ptx_status status = launch(call);
    PyEval_RestoreThread(thread);
    return status;
}

static PyObject *call_with(PyObject *const *args, Py_ssize_t count, launcher *launch)
{
    struct call call = {0};
    if (!read_call(args, count, &call))
        return NULL;
    bool on_host = call.arrays[X].device.device_type == kDLCPU;
    ptx_status status = on_host ? launch_on_host(&call, launch) : launch_on_device(&call, launch);
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    return call_with(args, count, launch_run);
}

static PyObject *prepare_filter(PyObject *Py_UNUSED(module), PyObject *const *args,
                                Py_ssize_t count)
{
    return call_with(args, count, launch_preparation);
}

static PyObject *synchronize(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    ptx_handle *handle = handle_of(capsule);
    if (!handle)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    ptx_status status = ptx_stream_synchronize(handle, NULL);
    PyEval_RestoreThread(thread);
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

bool add_running_functions(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"run", FAST_FUNCTION(run)},
        {"prepare_filter", FAST_FUNCTION(prepare_filter)},
        {"synchronize", synchronize, METH_O},
        {NULL},
    };
    return PyModule_AddIntMacro(module, WORKSPACE_ALIGNMENT) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
