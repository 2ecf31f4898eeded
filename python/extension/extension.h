/* ptxgen._C, the private half of the Python package. `_C.pyi` documents its functions.
 *
 * A function that returns false or NULL has set a Python exception. */
#ifndef PTXGEN_EXTENSION_H
#define PTXGEN_EXTENSION_H

#include <Python.h>

#include <ptxgen/ptxgen.h>

#include <stdbool.h>

/* Raises the library's last error, unless the status is PTX_OK. */
bool succeeded(ptx_status status);

/* Handles and plans travel in capsules. */
ptx_handle *handle_of(PyObject *capsule);
ptx_plan *plan_of(PyObject *capsule);

/* Takes the plan over, even on failure. */
PyObject *wrap_plan(ptx_plan *plan);

/* Takes the item over, which may be NULL. On failure, frees the list and sets it to NULL. */
void append(PyObject **list, PyObject *item);

/* Each file adds its functions to the module. */
bool add_array_functions(PyObject *module);
bool add_planning_functions(PyObject *module);
bool add_running_functions(PyObject *module);

#define FAST_FUNCTION(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL

#endif
