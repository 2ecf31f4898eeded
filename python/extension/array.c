#include "array.h"

#define EXCHANGE_CAPSULE  "dlpack_exchange_api"
#define VERSIONED_CAPSULE "dltensor_versioned"
#define LEGACY_CAPSULE    "dltensor"

enum { MOST_AXES = 5, MOST_ARRAYS = 8, BEST_ALIGNMENT = 16 };

static PyObject *exchange_attribute;

static bool check_version(DLPackVersion version)
{
    if (version.major != DLPACK_MAJOR_VERSION)
        PyErr_Format(PyExc_BufferError, "the array speaks DLPack %u, and ptxgen only DLPack %d",
                     version.major, DLPACK_MAJOR_VERSION);
    return version.major == DLPACK_MAJOR_VERSION;
}

static const DLPackExchangeAPI *exchange_of(PyObject *object)
{
    PyObject *capsule = PyObject_GetAttr((PyObject *)Py_TYPE(object), exchange_attribute);
    if (!capsule)
        return NULL;
    const DLPackExchangeAPI *exchange = PyCapsule_GetPointer(capsule, EXCHANGE_CAPSULE);
    Py_DECREF(capsule);
    return exchange && check_version(exchange->header.version) ? exchange : NULL;
}

static bool read_capsule(PyObject *capsule, DLTensor *tensor)
{
    if (PyCapsule_IsValid(capsule, LEGACY_CAPSULE)) {
        *tensor = ((DLManagedTensor *)PyCapsule_GetPointer(capsule, LEGACY_CAPSULE))->dl_tensor;
        return true;
    }
    const DLManagedTensorVersioned *managed = PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE);
    if (!managed || !check_version(managed->version))
        return false;
    *tensor = managed->dl_tensor;
    return true;
}

bool array_read(PyObject *object, DLTensor *tensor)
{
    *tensor = (DLTensor){0};
    if (object == Py_None)
        return true;
    if (PyCapsule_CheckExact(object))
        return read_capsule(object, tensor);
    const DLPackExchangeAPI *exchange = exchange_of(object);
    return exchange && exchange->dltensor_from_py_object_no_sync(object, tensor) == 0;
}

bool array_current_stream(PyObject *object, DLDevice device, void **stream)
{
    *stream = NULL;
    if (device.device_type == kDLCPU)
        return true;
    const DLPackExchangeAPI *exchange = exchange_of(object);
    return exchange &&
           exchange->current_work_stream(device.device_type, device.device_id, stream) == 0;
}

char *array_origin(const DLTensor *tensor)
{
    return (char *)((uintptr_t)tensor->data + tensor->byte_offset);
}

/* Before DLPack 1.2, a dense array need not state its strides. CuPy divides a negative stride in
 * bytes as if it were unsigned; going through bytes again restores the sign. */
static int64_t stride_of(const DLTensor *tensor, int axis)
{
    int size = tensor->dtype.bits < CHAR_BIT ? 1 : tensor->dtype.bits / CHAR_BIT;
    if (tensor->strides)
        return (int64_t)((uint64_t)tensor->strides[axis] * (uint64_t)size) / size;
    int64_t stride = 1;
    while (++axis < tensor->ndim)
        stride *= tensor->shape[axis];
    return stride;
}

struct span array_span(const DLTensor *tensor)
{
    if (!tensor->data)
        return (struct span){0};
    int size = tensor->dtype.bits / CHAR_BIT;
    struct span span = {array_origin(tensor), array_origin(tensor) + size};
    for (int axis = 0; axis < tensor->ndim; axis++) {
        if (!tensor->shape[axis])
            return (struct span){0};
        int64_t reach = (tensor->shape[axis] - 1) * stride_of(tensor, axis) * size;
        *(reach < 0 ? &span.start : &span.end) += reach;
    }
    return span;
}

static int alignment_of(const DLTensor *tensor)
{
    uintptr_t bits = (uintptr_t)array_origin(tensor) | BEST_ALIGNMENT;
    return (int)(bits & -bits);
}

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *object)
{
    DLTensor tensor;
    if (!array_read(object, &tensor))
        return NULL;
    PyObject *axes = PyList_New(0);
    for (int axis = 0; axes && axis < tensor.ndim; axis++)
        append(&axes, Py_BuildValue("LL", tensor.shape[axis], stride_of(&tensor, axis)));
    return Py_BuildValue("(ii)(ii)Ni", tensor.dtype.code, tensor.dtype.bits * tensor.dtype.lanes,
                         tensor.device.device_type, tensor.device.device_id, axes,
                         alignment_of(&tensor));
}

/* All that a plan depends on. It has no padding bytes. */
struct facts {
    DLDevice device;
    DLDataType dtype;
    int16_t axes, alignment;
    int64_t shape[MOST_AXES], strides[MOST_AXES];
};

static struct facts facts_of(const DLTensor *tensor)
{
    struct facts facts = {tensor->device, tensor->dtype, tensor->ndim, alignment_of(tensor)};
    for (int axis = 0; axis < tensor->ndim && axis < MOST_AXES; axis++) {
        facts.shape[axis] = tensor->shape[axis];
        facts.strides[axis] = stride_of(tensor, axis);
    }
    return facts;
}

static PyObject *signature(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    struct facts facts[MOST_ARRAYS];
    if (count > MOST_ARRAYS)
        return PyErr_Format(PyExc_TypeError, "a signature has at most %d arrays", MOST_ARRAYS);
    for (int i = 0; i < count; i++) {
        DLTensor tensor;
        if (!array_read(args[i], &tensor))
            return NULL;
        facts[i] = facts_of(&tensor);
    }
    return PyBytes_FromStringAndSize((const char *)facts, count * (Py_ssize_t)sizeof *facts);
}

bool add_array_functions(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"describe", describe, METH_O},
        {"signature", FAST_FUNCTION(signature)},
        {NULL},
    };
    exchange_attribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
    return exchange_attribute && PyModule_AddFunctions(module, functions) == 0;
}
