/* The module itself, its errors and its handles. */
#include "extension.h"

#define HANDLE_CAPSULE "ptxgen.handle"
#define PLAN_CAPSULE   "ptxgen.plan"

static PyObject *exception_for(ptx_status status)
{
    switch (status) {
    case PTX_ERROR_INVALID:
    case PTX_ERROR_UNSUPPORTED:
        return PyExc_ValueError;
    case PTX_ERROR_NO_MEMORY:
        return PyExc_MemoryError;
    case PTX_ERROR_IO:
        return PyExc_OSError;
    default:
        return PyExc_RuntimeError;
    }
}

bool succeeded(ptx_status status)
{
    /* An exception from a callback is the cause of the status, and says more. */
    if (status != PTX_OK && !PyErr_Occurred())
        PyErr_Format(exception_for(status), "%s", ptx_last_error());
    return status == PTX_OK;
}

ptx_handle *handle_of(PyObject *capsule)
{
    return PyCapsule_GetPointer(capsule, HANDLE_CAPSULE);
}

ptx_plan *plan_of(PyObject *capsule)
{
    return PyCapsule_GetPointer(capsule, PLAN_CAPSULE);
}

static void destroy_plan(PyObject *capsule)
{
    ptx_plan_destroy(plan_of(capsule));
}

PyObject *wrap_plan(ptx_plan *plan)
{
    PyObject *capsule = PyCapsule_New(plan, PLAN_CAPSULE, destroy_plan);
    if (!capsule)
        ptx_plan_destroy(plan);
    return capsule;
}

void append(PyObject **list, PyObject *item)
{
    if (!item || PyList_Append(*list, item) < 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

/* A handle is never destroyed: CUDA graphs may hold its kernels until the process ends. */
static PyObject *open_device(PyObject *Py_UNUSED(module), PyObject *args)
{
    ptx_handle_options options = ptx_handle_defaults();
    ptx_handle *handle;
    if (!PyArg_ParseTuple(args, "i", &options.device) ||
        !succeeded(ptx_handle_create(&options, &handle)))
        return NULL;
    return PyCapsule_New(handle, HANDLE_CAPSULE, NULL);
}

static PyObject *version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyUnicode_FromString(ptx_version());
}

static PyMethodDef functions[] = {
    {"open_device", open_device, METH_VARARGS},
    {"version", version, METH_NOARGS},
    {NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ptxgen._C", .m_methods = functions};

PyMODINIT_FUNC PyInit__C(void)
{
    PyObject *module = PyModule_Create(&definition);
    if (module && !(add_array_functions(module) && add_planning_functions(module) &&
                    add_running_functions(module)))
        Py_CLEAR(module);
    return module;
}
