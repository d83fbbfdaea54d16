/* Shortcuts for built-in containers of NumPy arrays. Each gives the same answer as the Python code
   or declines, and none reports a fault in a user's data: the Python code does that.

   They need no GIL. The module's state is set at import, and a user's container is read only
   through calls that give a strong reference. Only tuples, and lists of leaves that were made for
   this one call, are read directly. */
#include "common.h" /* first, since Python.h must precede the standard headers */

#include "arrays.h"
#include "choose.h"
#include "flat.h"
#include "join.h"
#include "moments.h"
#include "nests.h"
#include "ranks.h"
#include "within.h"

#include <fenv.h>

/* with_default_floats(function, *args) -> function(*args), with no subnormal flushed to zero */
static PyObject *with_default_floats(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (given < 1) return PyErr_Format(PyExc_TypeError, "expected a function");
    fenv_t before;
    fegetenv(&before);
    fesetenv(FE_DFL_ENV);
    PyObject *result = PyObject_Vectorcall(args[0], args + 1, (size_t)given - 1, NULL);
    fesetenv(&before);
    return result;
}

#define METHOD(name) {#name, (PyCFunction)(void (*)(void))name, METH_FASTCALL, NULL}

static PyMethodDef methods[] = {
    METHOD(gather), METHOD(is_unchanged), METHOD(build),
    METHOD(outer_shape), METHOD(zeros), METHOD(suspects), METHOD(read_values),
    METHOD(take), METHOD(put), METHOD(choose_rows), METHOD(split_rows), METHOD(join),
    CHOOSE_METHODS STEPS_METHODS FLAT_METHODS MOMENTS_METHODS RANKS_METHODS
    METHOD(use_instruction_set), METHOD(with_default_floats),
    {NULL, NULL, 0, NULL},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_loops", .m_methods = methods};

PyMODINIT_FUNC PyInit__loops(void) {
    import_array();
    return intern_attributes() ? new_module(&definition) : NULL;
}
