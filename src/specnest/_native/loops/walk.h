/* Take a value apart against its plan, and check each leaf's shape and dtype. The twin of
   _plan/walker.py, which is asked whenever this declines, and alone describes a mismatch.
   In this file NULL or false means "declined", with or without an error set. */
#pragma once
#include "nests.h"
#include "tensors.h"

/* A `LeafTable` of walker.py, field by field. */
typedef struct {
    PyObject *tree, *dtypes, *shapes, *ranges, *kinds, *as_array, *batch_class, *numpy_backend;
} LeafTable;

typedef struct {
    PyObject *held;
    const LeafTable *table; /* the fields of `held` */
    int flags;
    npy_intp *sizes;      /* of each named dim in the value at hand; -1 until it is met */
    PyObject *tensor;     /* the first that was met, or NULL */
    bool keeps_strings;   /* as they are, since NumPy joins those more quickly than arrays */
    bool met_host_number; /* a numeric leaf that is no tensor */
} Walk;

static bool start_walk(Walk *walk, PyObject *plan, PyObject *table_of, PyObject *flags) {
    *walk = (Walk){PyObject_GetAttr(plan, attributes[TABLE])};
    if (walk->held == Py_None) Py_SETREF(walk->held, PyObject_CallOneArg(table_of, plan));
    PyObject *table = walk->held;
    if (!table || !is_tuple(table, sizeof(LeafTable) / sizeof(PyObject *))) return false;
    walk->table = (const LeafTable *)PySequence_Fast_ITEMS(table);
    walk->flags = (int)PyLong_AsLong(flags);
    if (PyErr_Occurred() || !is_tuple(walk->table->ranges, 0)) return false;
    size_t names = (size_t)PyTuple_GET_SIZE(walk->table->ranges);
    return !names || (walk->sizes = PyMem_New(npy_intp, names));
}

static void end_walk(Walk *walk) {
    PyMem_Free(walk->sizes);
    Py_XDECREF(walk->held);
    Py_XDECREF(walk->tensor);
}

/* `wanted` is NULL for text. */
static bool dtype_fits(const Walk *walk, PyArray_Descr *own, PyArray_Descr *wanted) {
    if (!wanted) return is_text(own) && PyArray_ISNBO(own->byteorder);
    return same_dtype(own, wanted) || (!(walk->flags & EXACT_DTYPES) && is_numeric(own));
}

/* Whether it is a string with no NUL at its end, which an array of fixed width would drop. */
static bool is_whole_as_array(PyObject *obj) {
    Py_ssize_t length = PyUnicode_CheckExact(obj) ? PyUnicode_GET_LENGTH(obj) : -1;
    return !length || (length > 0 && PyUnicode_READ_CHAR(obj, length - 1));
}

/* A number as an array of no dims. */
static PyObject *number_array(PyObject *leaf, PyArray_Descr *wanted) {
    View view;
    if (wanted && view_leaf(&view, leaf, wanted)) {
        PyObject *array = new_array((PyObject *)wanted, 0, NULL);
        if (array) memcpy(PyArray_DATA((PyArrayObject *)array), view.data, view.bytes);
        return array;
    }
    return PyArray_IsScalar(leaf, Number) ? PyArray_FromScalar(leaf, NULL) : NULL;
}

/* A new reference to leaf i as an array or tensor, and its shape. */
static PyObject *read_leaf(Walk *walk, Py_ssize_t i, PyObject *leaf, Shape *shape) {
    PyObject *dtype = PyTuple_GET_ITEM(walk->table->dtypes, i);
    PyArray_Descr *wanted = PyArray_DescrCheck(dtype) ? (PyArray_Descr *)dtype : NULL;
    if (!wanted && dtype != Py_None) return NULL;
    if (is_tensor(leaf)) {
        Tensor it;
        if (!describe_tensor(&it, leaf, wanted) || !dtype_fits(walk, it.dtype, wanted)) return NULL;
        shape->rank = it.shape.rank;
        memcpy(shape->dims, it.shape.dims, sizeof(npy_intp) * (size_t)shape->rank);
        if (!walk->tensor) walk->tensor = Py_NewRef(leaf);
        return Py_NewRef(leaf);
    }
    walk->met_host_number |= wanted != NULL;
    /* `as_array` would give a copy of these, and a write to that would be lost. */
    if (walk->flags & IN_PLACE && !(PyArray_Check(leaf) && PyArray_ISNOTSWAPPED((PyArrayObject *)leaf))) {
        return NULL;
    }
    PyObject *array = PyArray_CheckExact(leaf) ? Py_NewRef(leaf) : NULL;
    if (!PyArray_Check(leaf)) {
        shape->rank = 0;
        bool is_scalar = wanted ? is_python_number(leaf) || PyComplex_CheckExact(leaf) || Py_TYPE(leaf) == wanted->typeobj
                                : PyUnicode_CheckExact(leaf);
        if (walk->flags & AS_GIVEN && is_scalar) return Py_NewRef(leaf);
        bool is_string = !wanted && is_whole_as_array(leaf);
        if (is_string && walk->keeps_strings) return Py_NewRef(leaf);
        if (!is_string) array = number_array(leaf, wanted);
        else array = walk->flags & LOOSELY ? PyArray_FROM_OT(leaf, NPY_OBJECT) : PyArray_FROM_O(leaf);
    }
    if (!array && !PyErr_Occurred()) {
        array = PyObject_CallFunctionObjArgs(walk->table->as_array, PyTuple_GET_ITEM(walk->table->kinds, i),
                                             leaf, walk->flags & LOOSELY ? Py_True : Py_False, NULL);
    }
    PyArrayObject *it = (PyArrayObject *)array;
    if (array && PyArray_CheckExact(array) && PyArray_NDIM(it) <= MAX_RANK &&
        dtype_fits(walk, PyArray_DESCR(it), wanted)) {
        for (shape->rank = 0; shape->rank < PyArray_NDIM(it); shape->rank++) {
            shape->dims[shape->rank] = PyArray_DIM(it, shape->rank);
        }
        return array;
    }
    Py_XDECREF(array);
    return NULL;
}

/* A named dim is (its number, its offset), and its range (least, greatest). */
static bool named_dim_fits(Walk *walk, PyObject *dim, npy_intp size) {
    npy_intp name, offset, least, greatest;
    if (!PyArg_ParseTuple(dim, "nn", &name, &offset)) return false;
    PyObject *range = PyTuple_GetItem(walk->table->ranges, name);
    if (!range || !PyArg_ParseTuple(range, "nn", &least, &greatest)) return false;
    if (offset < 0 && size > NPY_MAX_INTP + offset) return false;
    size -= offset;
    if (walk->sizes[name] < 0 && least <= size && size <= greatest) walk->sizes[name] = size;
    return size >= 0 && walk->sizes[name] == size;
}

/* How many dims come before a spec's shape, or -1 unless they end in it. */
static int outer_rank_of(Walk *walk, const Shape *shape, PyObject *inner) {
    if (!is_tuple(inner, 0) || PyTuple_GET_SIZE(inner) > shape->rank) return -1;
    int spare = shape->rank - (int)PyTuple_GET_SIZE(inner);
    for (int axis = spare; axis < shape->rank; axis++) {
        PyObject *dim = PyTuple_GET_ITEM(inner, axis - spare);
        bool fits = PyLong_CheckExact(dim) ? PyLong_AsSsize_t(dim) == shape->dims[axis]
                                           : dim == Py_None || named_dim_fits(walk, dim, shape->dims[axis]);
        if (!fits) return -1;
    }
    return spare;
}

/* A list of the leaves of one value, and its outer shape. `shapes`, if given, gets each leaf's. */
static PyObject *walk_value(Walk *walk, PyObject *value, Shape *outer, Shape *shapes) {
    const LeafTable *table = walk->table;
    PyObject *leaves = PyList_New(0);
    bool ok = leaves && collect(table->tree, value, leaves, walk->flags, 0) == DONE;
    Py_ssize_t count = ok ? PyList_GET_SIZE(leaves) : 0;
    ok = count && is_tuple(table->dtypes, count) && is_tuple(table->shapes, count) && is_tuple(table->kinds, count);
    for (Py_ssize_t name = 0; name < PyTuple_GET_SIZE(table->ranges); name++) walk->sizes[name] = -1;
    for (Py_ssize_t i = 0; ok && i < count; i++) {
        Shape own, *shape = shapes ? shapes + i : &own;
        PyObject *leaf = read_leaf(walk, i, PyList_GET_ITEM(leaves, i), shape);
        int rank = leaf && PyList_SetItem(leaves, i, leaf) == 0
                       ? outer_rank_of(walk, shape, PyTuple_GET_ITEM(table->shapes, i))
                       : -1;
        if (!i && (outer->rank = rank) > 0) memcpy(outer->dims, shape->dims, sizeof(npy_intp) * (size_t)rank);
        ok = rank >= 0 && rank == outer->rank && same_dims(shape->dims, outer->dims, rank);
    }
    if (!ok) Py_CLEAR(leaves);
    return leaves;
}

/* Make tensors of the numeric NumPy arrays in a list. */
static bool join_torch(PyObject *leaves, PyObject *device) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(leaves); i++) {
        PyObject *leaf = PyList_GET_ITEM(leaves, i);
        if (PyList_Check(leaf) && !join_torch(leaf, device)) return false;
        if (!PyArray_Check(leaf) || is_text(PyArray_DESCR((PyArrayObject *)leaf))) continue;
        PyObject *tensor = PyObject_CallFunctionObjArgs(torch->from_host, leaf, device, NULL);
        if (!tensor || PyList_SetItem(leaves, i, tensor) < 0) return false;
    }
    return true;
}

/* The `Batch`, or None. It ends the walk, and steals the leaves, which may be NULL. */
static PyObject *finish_walk(Walk *walk, PyObject *module, PyObject *plan, PyObject *leaves, const Shape *outer) {
    PyObject *device = !leaves ? NULL : walk->tensor ? attribute(walk->tensor, DEVICE) : Py_NewRef(Py_None);
    bool is_mixed = walk->tensor && walk->met_host_number && !(walk->flags & AS_GIVEN);
    bool ok = device && (!walk->tensor || torch_runs_plainly()) && (!is_mixed || join_torch(leaves, device));
    PyObject *dims = ok ? PyArray_IntTupleFromIntp(outer->rank, (npy_intp *)outer->dims) : NULL, *batch = NULL;
    if (dims && is_named_tuple_class(walk->table->batch_class)) {
        PyTypeObject *cls = (PyTypeObject *)walk->table->batch_class;
        PyObject *xp = walk->tensor ? torch->backend : walk->table->numpy_backend;
        PyObject *fields[] = {xp, plan, leaves, dims, device, module};
        batch = cls->tp_alloc(cls, 6);
        for (int i = 0; batch && i < 6; i++) PyTuple_SET_ITEM(batch, i, Py_NewRef(fields[i]));
    }
    Py_XDECREF(dims);
    Py_XDECREF(device);
    Py_XDECREF(leaves);
    end_walk(walk);
    return batch ? batch : decline();
}

/* walk(plan, table_of, value, flags) -> a Batch, or None */
static PyObject *walk(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 4)) return NULL;
    Walk it;
    Shape outer;
    PyObject *leaves = start_walk(&it, args[0], args[1], args[3]) ? walk_value(&it, args[2], &outer, NULL) : NULL;
    return finish_walk(&it, module, args[0], leaves, &outer);
}

/* Whether two items' leaves have one shape, but for an outer axis or, if allowed, the named dims. */
static bool are_alike(const Shape *a, const Shape *b, PyObject *inner, long free_axis, bool names_are_free) {
    int spare = a->rank - (int)PyTuple_GET_SIZE(inner);
    bool alike = a->rank == b->rank;
    for (int axis = 0; alike && axis < a->rank; axis++) {
        alike = a->dims[axis] == b->dims[axis] || axis == free_axis ||
                (names_are_free && axis >= spare && PyTuple_Check(PyTuple_GET_ITEM(inner, axis - spare)));
    }
    return alike;
}

/* walk_items(plan, table_of, items, flags, axis, names_are_free) -> a Batch, or None.
   Each of its leaves is a list with that leaf of every item, and its outer shape is the first's. */
static PyObject *walk_items(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 6) || !is_tuple(args[2], 1)) return NULL;
    Walk it;
    Shape outer, later;
    bool ok = start_walk(&it, args[0], args[1], args[3]) && is_tuple(it.table->shapes, 1);
    it.keeps_strings = true;
    Py_ssize_t count = ok ? PyTuple_GET_SIZE(it.table->shapes) : 0, items = PyTuple_GET_SIZE(args[2]);
    Shape *shapes = ok ? PyMem_New(Shape, 2 * (size_t)count) : NULL; /* the first item's, and another's */
    PyObject *columns = shapes ? PyList_New(count) : NULL;
    for (Py_ssize_t i = 0; columns && i < count; i++) {
        PyList_SET_ITEM(columns, i, PyList_New(items));
        if (!PyList_GET_ITEM(columns, i)) Py_CLEAR(columns);
    }
    long axis = -1;
    for (Py_ssize_t item = 0; columns && item < items; item++) {
        Shape *own = item ? shapes + count : shapes;
        PyObject *leaves = walk_value(&it, PyTuple_GET_ITEM(args[2], item), item ? &later : &outer, own);
        ok = leaves && PyList_GET_SIZE(leaves) == count;
        if (ok && !item && args[4] != Py_None) {
            axis = PyLong_AsLong(args[4]);
            axis += axis < 0 ? outer.rank : 0;
            ok = !PyErr_Occurred() && 0 <= axis && axis < outer.rank;
        }
        for (Py_ssize_t i = 0; ok && i < count; i++) {
            ok = are_alike(shapes + i, own + i, PyTuple_GET_ITEM(it.table->shapes, i), axis, args[5] == Py_True);
            PyList_SET_ITEM(PyList_GET_ITEM(columns, i), item, Py_NewRef(PyList_GET_ITEM(leaves, i)));
        }
        Py_XDECREF(leaves);
        if (!ok) Py_CLEAR(columns);
    }
    PyMem_Free(shapes);
    return finish_walk(&it, module, args[0], columns, &outer);
}
