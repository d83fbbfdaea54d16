/* The walker, and the loops over host memory. _loops.pyi says what each function does. Each gives
   the Python code's answer or leaves the work to it, and none reports a fault in a user's data.

   They need no GIL. The module's state is set once, and a user's container is read only
   through calls that give a strong reference. Only tuples, and lists of leaves that were made for
   this one call, are read directly. */
#include "common.h" /* first, since Python.h must precede the standard headers */

#include "arrays.h"
#include "choose.h"
#include "combine.h"
#include "convert.h"
#include "flat.h"
#include "moments.h"
#include "ranks.h"
#include "rows.h"
#include "walk.h"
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
    METHOD(know_containers), METHOD(know_torch),
    METHOD(walk), METHOD(walk_items), METHOD(gather), METHOD(is_unchanged), METHOD(build),
    METHOD(host_views), METHOD(zeros), METHOD(suspects), METHOD(convert),
    METHOD(take_rows), METHOD(put_rows), METHOD(split_rows), METHOD(reshape_rows),
    METHOD(join), METHOD(choose_rows),
    CHOOSE_METHODS STEPS_METHODS FLAT_METHODS MOMENTS_METHODS RANKS_METHODS
    METHOD(use_instruction_set), METHOD(with_default_floats),
    {NULL, NULL, 0, NULL},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_loops", .m_methods = methods};

PyMODINIT_FUNC PyInit__loops(void) {
    import_array();
    return intern_attributes() ? new_module(&definition) : NULL;
}
