/* Take nests apart and build them, as match.py and tree.py do. Built-in containers and plain
   dataclasses are handled here, and each other container by a call to tree.py. */
#pragma once
#include "arrays.h"

enum { LEAF, NONE, MAPPING, LIST, TUPLE, NAMED_TUPLE, RECORD };
enum { FAILED = -1, DECLINED, DONE };

/* A tree.Node */
typedef struct {
    long kind;
    PyObject *cls, *own_keys, *extra, *keys, *children;
    Py_ssize_t size;
} Node;

static PyObject *children_of, *build_container; /* in tree.py */

/* know_containers(children_of, build_container) */
static PyObject *know_containers(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 2)) return NULL;
    children_of = Py_NewRef(args[0]);
    build_container = Py_NewRef(args[1]);
    Py_RETURN_NONE;
}

static bool read_node(Node *node, PyObject *obj, int depth) {
    if (!is_tuple(obj, 3) || !is_tuple(PyTuple_GET_ITEM(obj, 0), 4)) return false;
    PyObject **field = PySequence_Fast_ITEMS(obj), **form = PySequence_Fast_ITEMS(field[0]);
    *node = (Node){(long)PyLong_AsSsize_t(form[0]), form[1], form[2], form[3], field[1], field[2], 0};
    if (node->kind == LEAF) return true;
    if (depth > 256) PyErr_SetString(PyExc_ValueError, "the nest is too deep");
    if (PyErr_Occurred() || !is_tuple(node->children, 0)) return false;
    node->size = PyTuple_GET_SIZE(node->children);
    return is_tuple(node->keys, node->size) && is_tuple(node->own_keys, node->size);
}

static bool is_named_tuple_class(PyObject *cls) {
    return PyType_Check(cls) && PyType_IsSubtype((PyTypeObject *)cls, &PyTuple_Type);
}

/* Whether `value` is a container of the node's kind and size that needs no Python. */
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
    case RECORD:
        return (PyObject *)Py_TYPE(value) == node->cls && node->extra == Py_None;
    }
    return false;
}

/* A new reference to child i of a container that fits, or NULL: with an error, or for no such key. */
static PyObject *child_of(const Node *node, PyObject *value, Py_ssize_t i) {
    if (node->kind == RECORD) return PyObject_GetAttr(value, PyTuple_GET_ITEM(node->keys, i));
    if (node->kind != MAPPING) return PySequence_GetItem(value, i);
#if PY_VERSION_HEX >= 0x030D0000 /* without the GIL, another thread could free a borrowed child */
    PyObject *child;
    PyDict_GetItemRef(value, PyTuple_GET_ITEM(node->keys, i), &child);
    return child;
#else
    return Py_XNewRef(PyDict_GetItemWithError(value, PyTuple_GET_ITEM(node->keys, i)));
#endif
}

/* A list of the children of any other container, in layout order. NULL if it does not fit. */
static PyObject *ask_for_children(PyObject *tree, const Node *node, PyObject *value, bool extra_keys) {
    PyObject *children =
        PyObject_CallFunctionObjArgs(children_of, tree, value, extra_keys ? Py_True : Py_False, NULL);
    if (children && !(PyList_Check(children) && PyList_GET_SIZE(children) == node->size)) {
        Py_CLEAR(children);
    }
    return children;
}

static bool is_leaf_node(PyObject *tree) {
    Node node;
    if (read_node(&node, tree, 0)) return node.kind == LEAF;
    PyErr_Clear(); /* it is read again as a container, which reports the fault */
    return false;
}

/* How a value is to be read. walker.py has the same numbers, and says what they mean. */
enum { EXACT_DTYPES = 1, EXTRA_KEYS = 2, AS_GIVEN = 4, LOOSELY = 8, IN_PLACE = 16 };

/* Whether a container gives the same leaves when asked again, rather than making them. */
static bool holds_its_leaves(PyObject *tree, const Node *node, PyObject *value, PyObject *children) {
    PyObject *again = ask_for_children(tree, node, value, false);
    bool same = again != NULL;
    for (Py_ssize_t i = 0; same && i < node->size; i++) {
        same = PyList_GET_ITEM(again, i) == PyList_GET_ITEM(children, i) ||
               !is_leaf_node(PyTuple_GET_ITEM(node->children, i));
    }
    Py_XDECREF(again);
    return same;
}

/* Append whatever the value has at each of the tree's leaves. */
static int collect(PyObject *tree, PyObject *value, PyObject *leaves, int flags, int depth) {
    Node node;
    if (!read_node(&node, tree, depth)) return FAILED;
    if (node.kind == LEAF) return PyList_Append(leaves, value) < 0 ? FAILED : DONE;
    PyObject *children = NULL;
    int status = DONE;
    if (!fits(&node, value) && !(flags & EXTRA_KEYS && node.kind == MAPPING && PyDict_CheckExact(value))) {
        children = ask_for_children(tree, &node, value, flags & EXTRA_KEYS);
        status = children && (!(flags & IN_PLACE) || holds_its_leaves(tree, &node, value, children));
    }
    for (Py_ssize_t i = 0; status == DONE && i < node.size; i++) {
        PyObject *child = children ? Py_NewRef(PyList_GET_ITEM(children, i)) : child_of(&node, value, i);
        status = child ? collect(PyTuple_GET_ITEM(node.children, i), child, leaves, flags, depth + 1)
                       : DECLINED;
        Py_XDECREF(child);
    }
    Py_XDECREF(children);
    return status;
}

/* gather(tree, value, types) -> the leaves, or None unless the value has that structure.
   The keys of the dict `types` are the classes, beyond NumPy's, that are known to be arrays. */
static PyObject *gather(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 3)) return NULL;
    if (!PyDict_Check(args[2])) return PyErr_Format(PyExc_TypeError, "types must be a dict");
    PyObject *leaves = PyList_New(0);
    bool ok = leaves && collect(args[0], args[1], leaves, 0, 0) == DONE;
    for (Py_ssize_t i = 0; ok && i < PyList_GET_SIZE(leaves); i++) {
        PyObject *leaf = PyList_GET_ITEM(leaves, i);
        ok = PyArray_CheckExact(leaf) || PyArray_IsScalar(leaf, Generic) || is_python_number(leaf) ||
             PyUnicode_CheckExact(leaf) || PyDict_Contains(args[2], (PyObject *)Py_TYPE(leaf)) > 0;
    }
    if (ok) return leaves;
    Py_XDECREF(leaves);
    return decline();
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

/* Whether the container can be made here: one like `like`, or else the node's. */
static bool can_build(const Node *node, PyObject *like) {
    if (like && !fits(node, like)) return false;
    PyTypeObject *cls = like ? Py_TYPE(like) : (PyTypeObject *)node->cls;
    switch (node->kind) {
    case MAPPING: return cls == &PyDict_Type;
    case LIST: return cls == &PyList_Type;
    case TUPLE: return cls == &PyTuple_Type;
    case NAMED_TUPLE: return is_named_tuple_class((PyObject *)cls);
    case RECORD:
        return node->extra == Py_None && PyType_Check((PyObject *)cls) &&
               cls->tp_new == PyBaseObject_Type.tp_new;
    }
    return true;
}

/* A dict or record for the children to be set in, or else a list. A dict's keys are in order. */
static PyObject *start_container(const Node *node, PyObject *like) {
    if (node->kind == RECORD) { /* skips __init__, as containers.py does */
        PyObject *nothing = PyTuple_New(0);
        PyObject *record = nothing ? PyBaseObject_Type.tp_new((PyTypeObject *)node->cls, nothing, NULL) : NULL;
        Py_XDECREF(nothing);
        return record;
    }
    if (node->kind != MAPPING) return PyList_New(0);
    if (like) return PyDict_Copy(like);
    PyObject *dict = PyDict_New();
    for (Py_ssize_t i = 0; dict && i < node->size; i++) {
        if (PyDict_SetItem(dict, PyTuple_GET_ITEM(node->own_keys, i), Py_None) < 0) Py_CLEAR(dict);
    }
    return dict;
}

static int add_child(PyObject *built, long kind, PyObject *key, PyObject *child) {
    if (kind == MAPPING) return PyDict_SetItem(built, key, child);
    return kind == RECORD ? PyObject_GenericSetAttr(built, key, child) : PyList_Append(built, child);
}

static PyObject *assemble(PyObject *tree, PyObject *leaves, PyObject *like, PyObject *outer, int depth) {
    Node node;
    if (!read_node(&node, tree, depth)) return NULL;
    if (node.kind == LEAF) return PyIter_Next(leaves);
    if (node.kind == NONE) return Py_NewRef(Py_None);
    bool is_ours = can_build(&node, like);
    if (!is_ours && outer == Py_Ellipsis) return NULL;
    PyObject *built = is_ours ? start_container(&node, like) : PyList_New(0), *models = NULL;
    for (Py_ssize_t i = 0; built && i < node.size; i++) {
        PyObject *below = PyTuple_GET_ITEM(node.children, i), *model = NULL, *child = NULL;
        if (is_leaf_node(below)) {
            child = PyIter_Next(leaves);
        } else {
            if (like && is_ours) model = child_of(&node, like, i);
            else if (like && (models || (models = ask_for_children(tree, &node, like, false)))) {
                model = Py_NewRef(PyList_GET_ITEM(models, i));
            }
            if (model || !like) child = assemble(below, leaves, model, outer, depth + 1);
        }
        PyObject *key = PyTuple_GET_ITEM(node.keys, i);
        if (!child || add_child(built, is_ours ? node.kind : LIST, key, child) < 0) Py_CLEAR(built);
        Py_XDECREF(model);
        Py_XDECREF(child);
    }
    Py_XDECREF(models);
    if (!built) return NULL;
    if (!is_ours) {
        Py_SETREF(built, PyObject_CallFunctionObjArgs(build_container, tree, built, outer,
                                                      like ? like : Py_None, NULL));
    } else if (node.kind == MAPPING && PyDict_GET_SIZE(built) != node.size) {
        Py_CLEAR(built); /* a copy of `like` has grown, since that had other keys */
    } else if (node.kind == TUPLE) {
        Py_SETREF(built, PyList_AsTuple(built));
    } else if (node.kind == NAMED_TUPLE) {
        Py_SETREF(built, PyTuple_Pack(1, built));
        if (built) Py_SETREF(built, PyTuple_Type.tp_new((PyTypeObject *)node.cls, built, NULL));
    }
    return built;
}

/* build(tree, leaves, outer, like) -> the nest, or NotImplemented if `like` has another structure,
   or if `outer` is `...` and a container may need it. */
static PyObject *build(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    PyObject *leaves = has_arguments(given, 4) ? PyObject_GetIter(args[1]) : NULL;
    if (!leaves) return NULL;
    PyObject *built = assemble(args[0], leaves, args[3] == Py_None ? NULL : args[3], args[2], 0);
    Py_DECREF(leaves);
    return built || PyErr_Occurred() ? built : Py_NewRef(Py_NotImplemented);
}
