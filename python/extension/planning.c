/* Making plans, and asking them questions. Other Python threads run while kernels compile. */
#include "descriptor.h"

enum { DEFAULT_SM = 90, MOST_CANDIDATES = 10 };

static PyObject *output_size(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *name;
    PyObject *fields;
    struct descriptor desc;
    ptx_dims out;
    if (!PyArg_ParseTuple(args, "sO", &name, &fields) || !descriptor_read(name, fields, &desc) ||
        !succeeded(desc.is_resize ? ptx_resize_output_size(&desc.resize, &out)
                                  : ptx_conv_output_size(&desc.conv, &out)))
        return NULL;
    PyObject *size = PyList_New(0);
    for (int axis = 0; size && axis < out.rank; axis++)
        append(&size, PyLong_FromLongLong(out.at[axis]));
    return size;
}

/* The arguments (handle, operator, fields). */
struct request {
    ptx_handle *handle; /* NULL for None */
    ptx_target target;
    struct descriptor desc;
};

static bool read_request(PyObject *args, struct request *request)
{
    const char *name;
    PyObject *capsule, *fields;
    if (!PyArg_ParseTuple(args, "OsO", &capsule, &name, &fields) ||
        !descriptor_read(name, fields, &request->desc))
        return false;
    request->handle = NULL;
    if (capsule == Py_None)
        return succeeded(ptx_target_init(&request->target, sizeof request->target, DEFAULT_SM));
    request->handle = handle_of(capsule);
    if (request->handle)
        request->target = *ptx_handle_target(request->handle);
    return request->handle;
}

static ptx_status make_plan(const struct request *request, ptx_plan **plan)
{
    const struct descriptor *desc = &request->desc;
    if (desc->is_resize)
        return request->handle ? ptx_resize_plan(request->handle, &desc->resize, plan)
                               : ptx_resize_plan_for(&request->target, &desc->resize, plan);
    return request->handle ? ptx_conv_plan(request->handle, &desc->conv, plan)
                           : ptx_conv_plan_for(&request->target, &desc->conv, plan);
}

static PyObject *plan_one(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct request request;
    if (!read_request(args, &request))
        return NULL;
    ptx_plan *plan;
    PyThreadState *thread = PyEval_SaveThread();
    ptx_status status = make_plan(&request, &plan);
    PyEval_RestoreThread(thread);
    return succeeded(status) ? wrap_plan(plan) : NULL;
}

/* This is also where Ctrl-C takes effect. */
static ptx_status report_progress(void *callback, int Py_UNUSED(done), int Py_UNUSED(total))
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyErr_CheckSignals() == 0 ? PyObject_CallNoArgs(callback) : NULL;
    ptx_status status = result ? PTX_OK : PTX_ERROR_INVALID;
    Py_XDECREF(result);
    PyGILState_Release(state);
    return status;
}

struct batch {
    ptx_handle *handle;
    ptx_plan_options options;
    int count;
    struct descriptor *descs;
    const ptx_conv_desc **convs;
    const ptx_resize_desc **resizes;
};

static bool read_batch(const char *name, PyObject *list, struct batch *batch)
{
    for (int i = 0; i < batch->count; i++) {
        if (!descriptor_read(name, PyList_GetItem(list, i), &batch->descs[i]))
            return false;
        batch->convs[i] = &batch->descs[i].conv;
        batch->resizes[i] = &batch->descs[i].resize;
    }
    return true;
}

static bool compile_batch(const struct batch *b)
{
    PyThreadState *thread = PyEval_SaveThread();
    ptx_status status =
        b->count && b->descs[0].is_resize
            ? ptx_resize_plan_many(b->handle, b->resizes, b->count, &b->options, NULL)
            : ptx_conv_plan_many(b->handle, b->convs, b->count, &b->options, NULL);
    PyEval_RestoreThread(thread);
    return succeeded(status);
}

static PyObject *compile_many(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *name;
    PyObject *capsule, *list, *callback;
    int tune;
    if (!PyArg_ParseTuple(args, "OsO!pO", &capsule, &name, &PyList_Type, &list, &tune, &callback))
        return NULL;
    size_t count = (size_t)PyList_Size(list);
    struct batch batch = {handle_of(capsule),
                          ptx_plan_defaults(),
                          (int)count,
                          PyMem_Calloc(count, sizeof *batch.descs),
                          PyMem_Calloc(count, sizeof *batch.convs),
                          PyMem_Calloc(count, sizeof *batch.resizes)};
    batch.options.tune = tune ? PTX_TUNE_MISSING : PTX_TUNE_NONE;
    batch.options.progress = report_progress;
    batch.options.user = callback;
    bool has_memory = batch.descs && batch.convs && batch.resizes;
    bool done =
        has_memory && batch.handle && read_batch(name, list, &batch) && compile_batch(&batch);
    PyMem_Free(batch.descs);
    PyMem_Free(batch.convs);
    PyMem_Free(batch.resizes);
    if (!has_memory)
        return PyErr_NoMemory();
    return done ? Py_NewRef(Py_None) : NULL;
}

static ptx_status list_candidates(const struct request *request, ptx_candidate *best, int *count)
{
    const struct descriptor *desc = &request->desc;
    return desc->is_resize ? ptx_resize_candidates(&request->target, &desc->resize, best,
                                                   sizeof *best, MOST_CANDIDATES, count)
                           : ptx_conv_candidates(&request->target, &desc->conv, best, sizeof *best,
                                                 MOST_CANDIDATES, count);
}

static PyObject *candidates(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct request request;
    ptx_candidate best[MOST_CANDIDATES];
    int count;
    if (!read_request(args, &request) || !succeeded(list_candidates(&request, best, &count)))
        return NULL;
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < count && i < MOST_CANDIDATES; i++)
        append(&list,
               Py_BuildValue("ssd", best[i].engine, best[i].description, best[i].estimate_us));
    return list;
}

static PyObject *plan_info(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    const ptx_plan *plan = plan_of(capsule);
    ptx_plan_info info;
    if (!plan || !succeeded(ptx_plan_get_info(plan, &info, sizeof info)))
        return NULL;
    return Py_BuildValue("ssssiKKK", info.algorithm, info.engine, info.config, info.reason,
                         info.kernel_count, info.workspace_bytes, info.prepared_bytes,
                         info.prepared_format);
}

static PyObject *kernel(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule;
    int index;
    if (!PyArg_ParseTuple(args, "Oi", &capsule, &index))
        return NULL;
    const ptx_plan *plan = plan_of(capsule);
    ptx_plan_kernel_info info;
    char *text;
    if (!plan || !succeeded(ptx_plan_get_kernel(plan, index, &info, sizeof info)) ||
        !succeeded(ptx_plan_get_ptx(plan, index, &text)))
        return NULL;
    PyObject *result = Py_BuildValue("ss", info.name, text);
    free(text);
    return result;
}

static bool read_language(const char *name, uint32_t *language)
{
    for (*language = PTX_LANGUAGE_CUDA; ptx_language_name((int)*language); ++*language)
        if (strcmp(name, ptx_language_name((int)*language)) == 0)
            return true;
    PyErr_Format(PyExc_ValueError, "lang is '%s'; expected cuda, hip, opencl, wgsl or metal", name);
    return false;
}

static PyObject *exported_kernel(const ptx_plan *plan, int index)
{
    ptx_plan_kernel_info info;
    if (!succeeded(ptx_plan_get_kernel(plan, index, &info, sizeof info)))
        return NULL;
    const uint32_t *grid = info.launch->grid, *block = info.launch->block;
    return Py_BuildValue("ss(III)(III)INs", info.name, info.source, grid[0], grid[1], grid[2],
                         block[0], block[1], block[2], info.launch->shared_bytes,
                         PyBool_FromLong(info.is_compute_bound), info.arguments);
}

static PyObject *export(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *language;
    PyObject *arguments;
    struct request request;
    if (!PyArg_ParseTuple(args, "sO!", &language, &PyTuple_Type, &arguments) ||
        !read_request(arguments, &request) || !read_language(language, &request.target.language))
        return NULL;
    request.handle = NULL;
    ptx_plan *plan;
    ptx_plan_info info;
    bool planned = succeeded(make_plan(&request, &plan)) &&
                   succeeded(ptx_plan_get_info(plan, &info, sizeof info));
    PyObject *list = planned ? PyList_New(0) : NULL;
    for (int i = 0; list && i < info.kernel_count; i++)
        append(&list, exported_kernel(plan, i));
    ptx_plan_destroy(plan);
    return list;
}

bool add_planning_functions(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"output_size", output_size, METH_VARARGS},
        {"plan", plan_one, METH_VARARGS},
        {"compile_many", compile_many, METH_VARARGS},
        {"candidates", candidates, METH_VARARGS},
        {"plan_info", plan_info, METH_O},
        {"kernel", kernel, METH_VARARGS},
        {"export", export, METH_VARARGS},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
