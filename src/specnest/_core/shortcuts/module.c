/* Shortcuts for built-in containers of NumPy arrays. Each gives the same answer as the Python code
   or declines, and none reports a fault in a user's data: the Python code does that. */
#include "arrays.h"
#include "nests.h"
#include "within.h"

#define METHOD(name) {#name, (PyCFunction)(void (*)(void))name, METH_FASTCALL, NULL}

static PyMethodDef methods[] = {
    METHOD(gather), METHOD(is_unchanged), METHOD(build),    METHOD(outer_shape),
    METHOD(zeros),  METHOD(stack),        METHOD(suspects), {NULL, NULL, 0, NULL},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_shortcuts", .m_methods = methods};

PyMODINIT_FUNC PyInit__shortcuts(void) {
    import_array();
    return PyModule_Create(&definition);
}
