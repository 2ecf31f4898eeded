#include "descriptor.h"

#include <string.h>

enum { MOST_NAMES = 32, MOST_SCALES = 3 };

struct field {
    const char *name;
    size_t offset;
    bool (*read)(const struct field *field, PyObject *value, void *to);
    const char *(*name_of)(int value); /* of an enumeration or a flag; NULL if it is none */
};

static bool read_int64(const struct field *Py_UNUSED(field), PyObject *value, void *to)
{
    *(int64_t *)to = PyLong_AsLongLong(value);
    return !PyErr_Occurred();
}

static bool read_uint32(const struct field *Py_UNUSED(field), PyObject *value, void *to)
{
    *(uint32_t *)to = (uint32_t)PyLong_AsUnsignedLong(value);
    return !PyErr_Occurred();
}

static bool read_double(const struct field *Py_UNUSED(field), PyObject *value, void *to)
{
    *(double *)to = PyFloat_AsDouble(value);
    return !PyErr_Occurred();
}

/* Gives -1 on failure. */
static Py_ssize_t count_items(const struct field *field, PyObject *tuple, size_t most)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count <= (Py_ssize_t)most)
        return count;
    PyErr_Format(PyExc_ValueError, "%s is %R, which has too many numbers", field->name, tuple);
    return -1;
}

static bool read_int64s(const struct field *field, PyObject *tuple, int64_t *count, int64_t *at,
                        size_t bytes)
{
    *count = count_items(field, tuple, bytes / sizeof *at);
    for (int i = 0; i < *count; i++)
        if (!read_int64(field, PyTuple_GetItem(tuple, i), &at[i]))
            return false;
    return *count >= 0;
}

static bool read_dims(const struct field *field, PyObject *value, void *to)
{
    ptx_dims *dims = to;
    return read_int64s(field, value, &dims->rank, dims->at, sizeof dims->at);
}

static bool read_strides(const struct field *field, PyObject *value, void *to)
{
    ptx_strides *strides = to;
    return read_int64s(field, value, &strides->count, strides->at, sizeof strides->at);
}

static bool read_scales(const struct field *field, PyObject *value, void *to)
{
    Py_ssize_t count = count_items(field, value, MOST_SCALES);
    for (int i = 0; i < count; i++)
        if (!read_double(field, PyTuple_GetItem(value, i), (double *)to + i))
            return false;
    return count >= 0;
}

static bool read_name(const struct field *field, PyObject *value, void *to)
{
    PyObject *known = PyList_New(0);
    for (int i = 0; known && i < MOST_NAMES; i++) {
        const char *name = field->name_of(i);
        if (name && PyUnicode_Check(value) && PyUnicode_CompareWithASCIIString(value, name) == 0) {
            *(uint32_t *)to = (uint32_t)i;
            Py_DECREF(known);
            return true;
        }
        if (name)
            append(&known, PyUnicode_FromString(name));
    }
    if (known)
        PyErr_Format(PyExc_ValueError, "%s is %R; it must be one of %R", field->name, value, known);
    Py_XDECREF(known);
    return false;
}

static bool read_flags(const struct field *field, PyObject *names, void *to)
{
    Py_ssize_t count = PyTuple_Size(names);
    for (int i = 0; i < count; i++) {
        uint32_t bit;
        if (!read_name(field, PyTuple_GetItem(names, i), &bit))
            return false;
        *(uint32_t *)to |= UINT32_C(1) << bit;
    }
    return count >= 0;
}

static const char *type_name(int type)
{
    return ptx_type_name((ptx_type)type);
}

static const char *conv_flag_name(int bit)
{
    switch (UINT32_C(1) << bit) {
    case PTX_CONV_BIAS:
        return "bias";
    case PTX_CONV_STRICT:
        return "strict";
    case PTX_CONV_SPECIALIZE:
        return "specialize";
    case PTX_CONV_TRANSPOSED:
        return "transposed";
    case PTX_CONV_SCALE:
        return "scale";
    case PTX_CONV_RESIDUAL:
        return "residual";
    case PTX_CONV_RESIDUAL_LAST:
        return "residual_last";
    default:
        return NULL;
    }
}

static const char *resize_flag_name(int bit)
{
    switch (UINT32_C(1) << bit) {
    case PTX_RESIZE_ANTIALIAS:
        return "antialias";
    case PTX_RESIZE_TORCH_INDICES:
        return "torch_indices";
    case PTX_RESIZE_SPECIALIZE:
        return "specialize";
    default:
        return NULL;
    }
}

#define CONV(name)   #name, offsetof(ptx_conv_desc, name)
#define RESIZE(name) #name, offsetof(ptx_resize_desc, name)

static const struct field conv_fields[] = {
    {CONV(flags), read_flags, conv_flag_name},
    {CONV(batch), read_int64},
    {CONV(in_channels), read_int64},
    {CONV(out_channels), read_int64},
    {CONV(groups), read_int64},
    {CONV(in), read_dims},
    {CONV(filter), read_dims},
    {CONV(stride), read_dims},
    {CONV(dilation), read_dims},
    {CONV(pad_lo), read_dims},
    {CONV(pad_hi), read_dims},
    {CONV(dtype), read_name, type_name},
    {CONV(layout), read_uint32},
    {CONV(alignment), read_uint32},
    {CONV(x_strides), read_strides},
    {CONV(w_strides), read_strides},
    {CONV(algorithm), read_name, ptx_conv_algorithm_name},
    {CONV(pass), read_name, ptx_conv_pass_name},
    {CONV(pad_mode), read_name, ptx_pad_mode_name},
    {CONV(output_padding), read_dims},
    {CONV(activation), read_name, ptx_activation_name},
    {CONV(bias_dtype), read_name, type_name},
    {CONV(negative_slope), read_double},
    {CONV(residual_strides), read_strides},
    {NULL},
};

static const struct field resize_fields[] = {
    {RESIZE(flags), read_flags, resize_flag_name},
    {RESIZE(batch), read_int64},
    {RESIZE(channels), read_int64},
    {RESIZE(in), read_dims},
    {RESIZE(out), read_dims},
    {RESIZE(scales), read_scales},
    {RESIZE(cubic_a), read_double},
    {RESIZE(mode), read_name, ptx_resize_mode_name},
    {RESIZE(coordinates), read_name, ptx_resize_coordinates_name},
    {RESIZE(rounding), read_name, ptx_resize_rounding_name},
    {RESIZE(pass), read_name, ptx_resize_pass_name},
    {RESIZE(dtype), read_name, type_name},
    {RESIZE(layout), read_uint32},
    {RESIZE(x_strides), read_strides},
    {RESIZE(alignment), read_uint32},
    {NULL},
};

static bool read_fields(const struct field *table, PyObject *fields, void *desc)
{
    PyObject *name, *value;
    for (Py_ssize_t position = 0; PyDict_Next(fields, &position, &name, &value);) {
        const struct field *field = table;
        while (field->name && PyUnicode_CompareWithASCIIString(name, field->name) != 0)
            field++;
        if (!field->name)
            PyErr_SetObject(PyExc_KeyError, name);
        if (!field->name || !field->read(field, value, (char *)desc + field->offset))
            return false;
    }
    return true;
}

bool descriptor_read(const char *operator_name, PyObject *fields, struct descriptor *descriptor)
{
    descriptor->is_resize = strcmp(operator_name, "resize") == 0;
    if (descriptor->is_resize) {
        descriptor->resize = ptx_resize_defaults();
        return read_fields(resize_fields, fields, &descriptor->resize);
    }
    descriptor->conv = ptx_conv_defaults();
    return read_fields(conv_fields, fields, &descriptor->conv);
}
