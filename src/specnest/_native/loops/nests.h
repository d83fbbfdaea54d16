/* Take apart and build nests of built-in containers, as match.py and tree.py do for all. */
#pragma once
#include "common.h"

enum { LEAF, NONE, MAPPING, LIST, TUPLE, NAMED_TUPLE };
enum { FAILED = -1, DECLINED, DONE };

/* A tree.Node */
typedef struct {
    long kind;
    PyObject *cls, *own_keys, *keys, *children;
    Py_ssize_t size;
} Node;

static bool read_node(Node *node, PyObject *obj, int depth) {
    if (!is_tuple(obj, 3) || !is_tuple(PyTuple_GET_ITEM(obj, 0), 3)) return false;
    PyObject **field = PySequence_Fast_ITEMS(obj), **form = PySequence_Fast_ITEMS(field[0]);
    *node = (Node){(long)PyLong_AsSsize_t(form[0]), form[1], form[2], field[1], field[2], 0};
    if (node->kind == LEAF) return true;
    if (depth > 256) PyErr_SetString(PyExc_ValueError, "the nest is too deep");
    if (PyErr_Occurred() || !is_tuple(node->children, 0)) return false;
    node->size = PyTuple_GET_SIZE(node->children);
    return is_tuple(node->keys, node->size) && is_tuple(node->own_keys, node->size);
}

static bool is_named_tuple_class(PyObject *cls) {
    return PyType_Check(cls) && PyType_IsSubtype((PyTypeObject *)cls, &PyTuple_Type);
}

/* Whether `value` is a built-in container of the node's kind and size. */
static bool fits(const Node *node, PyObject *value) {
    switch (node->kind) {
    case NONE:
        return value == Py_None;
    case MAPPING:
        return (PyDict_CheckExact(value) || PyODict_CheckExact(value)) &&
               PyDict_GET_SIZE(value) == node->size;
    case LIST:
        return PyList_CheckExact(value) && PyList_GET_SIZE(value) == node->size;
    case TUPLE:
        return PyTuple_CheckExact(value) && PyTuple_GET_SIZE(value) == node->size;
    case NAMED_TUPLE:
        return (PyObject *)Py_TYPE(value) == node->cls && PyTuple_Check(value) &&
               PyTuple_GET_SIZE(value) == node->size;
    }
    return false;
}

/* A new reference to child i of a container that fits, or NULL: with an error, or for no such key. */
static PyObject *child_of(const Node *node, PyObject *value, Py_ssize_t i) {
    if (node->kind != MAPPING) return PySequence_GetItem(value, i);
#if PY_VERSION_HEX >= 0x030D0000 /* without the GIL, another thread could free a borrowed child */
    PyObject *child;
    PyDict_GetItemRef(value, PyTuple_GET_ITEM(node->keys, i), &child);
    return child;
#else
    return Py_XNewRef(PyDict_GetItemWithError(value, PyTuple_GET_ITEM(node->keys, i)));
#endif
}

static bool is_python_number(PyObject *obj) {
    return PyFloat_CheckExact(obj) || PyLong_CheckExact(obj) || PyBool_Check(obj);
}

static int collect(PyObject *tree, PyObject *value, PyObject *leaves, PyObject *types, int depth) {
    Node node;
    if (!read_node(&node, tree, depth)) return FAILED;
    if (node.kind == LEAF) {
        int known = PyArray_CheckExact(value) || PyArray_IsScalar(value, Generic) ||
                    is_python_number(value);
        if (!known) known = PyDict_Contains(types, (PyObject *)Py_TYPE(value));
        return known <= 0 ? known : PyList_Append(leaves, value) < 0 ? FAILED : DONE;
    }
    int status = fits(&node, value) ? DONE : DECLINED;
    for (Py_ssize_t i = 0; status == DONE && i < node.size; i++) {
        PyObject *child = child_of(&node, value, i);
        if (!child) return PyErr_Occurred() ? FAILED : DECLINED;
        status = collect(PyTuple_GET_ITEM(node.children, i), child, leaves, types, depth + 1);
        Py_DECREF(child);
    }
    return status;
}

/* gather(tree, value, types) -> the leaves, or None unless the value plainly has that structure.
   The keys of the dict `types` are the classes, beyond NumPy's, that are known to be arrays. */
static PyObject *gather(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 3)) return NULL;
    if (!PyDict_Check(args[2])) return PyErr_Format(PyExc_TypeError, "types must be a dict");
    PyObject *leaves = PyList_New(0);
    int status = leaves ? collect(args[0], args[1], leaves, args[2], 0) : FAILED;
    if (status == DONE) return leaves;
    Py_XDECREF(leaves);
    return status == FAILED ? NULL : Py_NewRef(Py_None);
}

static int compare(PyObject *tree, PyObject *value, PyObject *specs, Py_ssize_t *next, int depth) {
    Node node;
    if (!read_node(&node, tree, depth)) return FAILED;
    if (node.kind == LEAF) {
        return *next < PyTuple_GET_SIZE(specs) && PyTuple_GET_ITEM(specs, (*next)++) == value;
    }
    if (!fits(&node, value)) return DECLINED;
    int status = node.kind == NONE || (PyObject *)Py_TYPE(value) == node.cls;
    if (status && node.kind == MAPPING) {
        PyObject *keys = PyObject_GetIter(value);
        for (Py_ssize_t i = 0; keys && status && i < node.size; i++) {
            PyObject *key = PyIter_Next(keys);
            status = key == PyTuple_GET_ITEM(node.own_keys, i);
            Py_XDECREF(key);
        }
        Py_XDECREF(keys);
        if (PyErr_Occurred()) return FAILED;
    }
    for (Py_ssize_t i = 0; status == DONE && i < node.size; i++) {
        PyObject *child = child_of(&node, value, i);
        if (!child) return PyErr_Occurred() ? FAILED : DECLINED;
        status = compare(PyTuple_GET_ITEM(node.children, i), child, specs, next, depth + 1);
        Py_DECREF(child);
    }
    return status;
}

/* is_unchanged(tree, nest, specs) -> whether the nest has those very classes, keys and leaves */
static PyObject *is_unchanged(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 3) || !is_tuple(args[2], 0)) return NULL;
    Py_ssize_t next = 0;
    int status = compare(args[0], args[1], args[2], &next, 0);
    return status == FAILED ? NULL : PyBool_FromLong(status);
}

/* An empty container for the node, whose keys are already in their final order.
   NULL without an error means that this is no built-in container. */
static PyObject *start_container(const Node *node, PyObject *like) {
    PyObject *cls = like ? (PyObject *)Py_TYPE(like) : node->cls;
    if (like && !fits(node, like)) return NULL;
    if (node->kind == NONE) return Py_NewRef(Py_None);
    if (node->kind != MAPPING) {
        bool known = node->kind == NAMED_TUPLE ? is_named_tuple_class(cls)
                     : node->kind == LIST      ? cls == (PyObject *)&PyList_Type
                                               : node->kind == TUPLE && cls == (PyObject *)&PyTuple_Type;
        return known ? PyList_New(0) : NULL;
    }
    if (cls != (PyObject *)&PyDict_Type) return NULL;
    if (like) return PyDict_Copy(like);
    PyObject *dict = PyDict_New();
    for (Py_ssize_t i = 0; dict && i < node->size; i++) {
        if (PyDict_SetItem(dict, PyTuple_GET_ITEM(node->own_keys, i), Py_None) < 0) Py_CLEAR(dict);
    }
    return dict;
}

static bool is_leaf_node(PyObject *tree) {
    Node node;
    if (read_node(&node, tree, 0)) return node.kind == LEAF;
    PyErr_Clear(); /* it is read again as a container, which reports the fault */
    return false;
}

static PyObject *assemble(PyObject *tree, PyObject *leaves, PyObject *like, int depth) {
    Node node;
    if (!read_node(&node, tree, depth)) return NULL;
    if (node.kind == LEAF) return PyIter_Next(leaves);
    PyObject *built = start_container(&node, like);
    for (Py_ssize_t i = 0; built && node.kind != NONE && i < node.size; i++) {
        PyObject *below = PyTuple_GET_ITEM(node.children, i), *model = NULL, *child = NULL;
        if (is_leaf_node(below)) child = PyIter_Next(leaves);
        else if (!like || (model = child_of(&node, like, i))) {
            child = assemble(below, leaves, model, depth + 1);
        }
        if (!child || (node.kind == MAPPING
                           ? PyDict_SetItem(built, PyTuple_GET_ITEM(node.keys, i), child)
                           : PyList_Append(built, child)) < 0) {
            Py_CLEAR(built);
        }
        Py_XDECREF(model);
        Py_XDECREF(child);
    }
    /* A copy of `like` has grown if that had other keys. */
    if (built && node.kind == MAPPING && PyDict_GET_SIZE(built) != node.size) Py_CLEAR(built);
    if (built && node.kind == TUPLE) Py_SETREF(built, PyList_AsTuple(built));
    if (built && node.kind == NAMED_TUPLE) {
        Py_SETREF(built, PyTuple_Pack(1, built));
        if (built) Py_SETREF(built, PyTuple_Type.tp_new((PyTypeObject *)node.cls, built, NULL));
    }
    return built;
}

/* build(tree, leaves, like) -> the nest, or NotImplemented unless all containers are built-in. */
static PyObject *build(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    PyObject *leaves = has_arguments(given, 3) ? PyObject_GetIter(args[1]) : NULL;
    if (!leaves) return NULL;
    PyObject *built = assemble(args[0], leaves, args[2] == Py_None ? NULL : args[2], 0);
    Py_DECREF(leaves);
    return built || PyErr_Occurred() ? built : Py_NewRef(Py_NotImplemented);
}
