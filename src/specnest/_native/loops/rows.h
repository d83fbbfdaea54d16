/* Take, put and arrange the rows of host arrays and tensors. */
#pragma once
#include "index.h"

/* The processor cannot guess which row comes next, but follows on from its first few lines. */
INLINE void prefetch_row(const char *row, size_t bytes) {
#if defined(__GNUC__)
    for (size_t offset = 0; offset < MIN(bytes, 256); offset += 64) __builtin_prefetch(row + offset);
#endif
}

/* Copy between the rows of `buffer` that ints and arrays select, and all of a contiguous array. */
INLINE void move_rows(const Index *index, PyArrayObject *buffer, PyArrayObject *packed, bool is_put) {
    int rank = PyArray_NDIM(buffer) - index->count, arrays = 0;
    Block row = is_put ? block_of(buffer, packed, rank) : block_of(packed, buffer, rank);
    const npy_intp *places[MAX_RANK];
    npy_intp steps[MAX_RANK], count = PyArray_SIZE(index->first_array);
    char *origin = PyArray_DATA(buffer), *next = PyArray_DATA(packed);
    for (int axis = 0; axis < index->count; axis++) {
        if (PyArray_Check(index->entries[axis])) {
            places[arrays] = PyArray_DATA((PyArrayObject *)index->entries[axis]);
            steps[arrays++] = PyArray_STRIDE(buffer, axis);
        } else {
            origin += index->start[axis] * PyArray_STRIDE(buffer, axis);
        }
    }
    size_t bytes = bytes_from(buffer, index->count);
    PyThreadState *thread = PAUSE_IF_LONG_COPY((size_t)count * bytes);
    for (npy_intp i = 0; arrays && i < count; i++, next += bytes) {
        char *at = origin + places[0][i] * steps[0];
        for (int k = 1; k < arrays; k++) at += places[k][i] * steps[k];
        if (arrays == 1 && i + 2 < count) prefetch_row(origin + places[0][i + 2] * steps[0], row.run);
        copy_block(&row, is_put ? at : next, is_put ? next : at);
    }
    RESUME(thread);
}

/* The shape of the rows that an index with no slice, or no array, selects. */
static void selected_shape(Shape *shape, const Index *index, PyArrayObject *array) {
    int rank = 0;
    for (; index->first_array && rank < PyArray_NDIM(index->first_array); rank++) {
        shape->dims[rank] = PyArray_DIM(index->first_array, rank);
    }
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        if (axis >= index->count) shape->dims[rank++] = PyArray_DIM(array, axis);
        else if (PySlice_Check(index->entries[axis])) shape->dims[rank++] = index->length[axis];
    }
    shape->rank = rank;
}

static bool is_within_rank(const Index *index, PyArrayObject *array) {
    int added = index->first_array ? PyArray_NDIM(index->first_array) - 1 : 0;
    return has_the_outer_dims(index, array) && PyArray_NDIM(array) + added <= MAX_RANK;
}

static PyObject *take_array(const Index *index, PyArrayObject *array) {
    if (!is_within_rank(index, array)) return NULL;
    if (!index->first_array) {
        PyObject *view = (PyObject *)sliced(index, array);
        if (view && index->goes_back) Py_SETREF(view, PyArray_NewCopy((PyArrayObject *)view, NPY_CORDER));
        return view;
    }
    if (index->has_slice || !has_plain_bytes(array)) return get_item(index, (PyObject *)array);
    Shape shape;
    selected_shape(&shape, index, array);
    PyObject *taken = new_array((PyObject *)PyArray_DESCR(array), shape.rank, shape.dims);
    if (taken) move_rows(index, array, (PyArrayObject *)taken, false);
    return taken;
}

typedef struct {
    Index index;
    PyObject *places; /* a tensor of the index, if that is one vector; made when first needed */
} Taking;

/* By PyTorch, for a gradient. `index_select` is the quickest, but needs the places on its device. */
static PyObject *take_tracked(Taking *it, PyObject *tensor) {
    const Index *index = &it->index;
    if (index->has_slice) return NULL; /* among arrays, PyTorch reads some otherwise than NumPy */
    if (index->count > 1 || PyArray_NDIM(index->first_array) > 1) return get_item(index, tensor);
    if (!gave(attribute(tensor, IS_CPU), Py_True)) return NULL;
    if (!it->places && !(it->places = as_result(Py_NewRef(index->first_array), true))) return NULL;
    PyObject *axis = PyLong_FromLong(0);
    Py_SETREF(axis, PyObject_CallMethodObjArgs(tensor, attributes[INDEX_SELECT], axis, it->places, NULL));
    return axis;
}

static PyObject *take_step(PyObject *leaf, Py_ssize_t position, void *context) {
    Taking *it = context;
    bool is_view = !it->index.first_array && !it->index.goes_back;
    if (is_tensor(leaf) && is_view) return get_item(&it->index, leaf);
    if (needs_gradient(leaf)) return take_tracked(it, leaf);
    PyArrayObject *array = host_array(leaf);
    PyObject *taken = array ? take_array(&it->index, array) : NULL;
    Py_XDECREF(array);
    return as_result(taken, is_tensor(leaf));
}

/* take_rows(leaves, outer, index) */
static PyObject *take_rows(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 3)) return NULL;
    Taking it;
    it.places = NULL;
    PyObject *done = each_leaf(args[0], read_index(&it.index, args[2], args[1]) ? take_step : NULL, &it);
    release_index(&it.index);
    Py_XDECREF(it.places);
    return done;
}

/* One leaf's part of a `put`, of which nothing can fail any more. */
typedef struct {
    PyArrayObject *target, *source;
} Write;

static bool is_broadcast(PyArrayObject *array) {
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        if (PyArray_DIM(array, axis) > 1 && !PyArray_STRIDE(array, axis)) return true;
    }
    return false;
}

static bool can_hold(PyArrayObject *target, PyArrayObject *source) {
    PyArray_Descr *to = PyArray_DESCR(target), *from = PyArray_DESCR(source);
    if (to->kind == 'O') return holds_strings(source);
    if (to->kind == 'U' && from->kind == 'U' && PyArray_ISNBO(to->byteorder) == PyArray_ISNBO(from->byteorder)) {
        return PyDataType_ELSIZE(from) <= PyDataType_ELSIZE(to);
    }
    return has_plain_bytes(target) && same_dtype(to, from);
}

static bool prepare_write(Write *it, const Index *index, PyObject *target, PyObject *source) {
    if (!(it->target = untracked_array(target))) return false;
    if (!is_tensor(target) && is_tensor(source)) return false;
    if (!(it->source = contiguous(untracked_array(source)))) return false;
    if (is_tensor(target) && !gave(call_method(target, IS_INFERENCE), Py_False) &&
        (PyErr_Occurred() || !gave(PyObject_CallNoArgs(torch->in_inference), Py_True))) {
        return false;
    }
    if (!PyArray_ISWRITEABLE(it->target) || is_broadcast(it->target)) return false;
    if (!is_within_rank(index, it->target) || !can_hold(it->target, it->source)) return false;
    Shape shape;
    selected_shape(&shape, index, it->target);
    if (PyArray_NDIM(it->source) != shape.rank || !same_dims(PyArray_DIMS(it->source), shape.dims, shape.rank)) {
        return false;
    }
    if (PyArray_DESCR(it->target)->kind != PyArray_DESCR(it->source)->kind ||
        PyArray_ITEMSIZE(it->target) != PyArray_ITEMSIZE(it->source)) {
        Py_INCREF(PyArray_DESCR(it->target));
        Py_SETREF(it->source, (PyArrayObject *)PyArray_CastToType(it->source, PyArray_DESCR(it->target), 0));
    }
    return it->source != NULL;
}

/* NumPy's own copy takes several times as long for a small array. */
static PyArrayObject *copy_of(PyArrayObject *array) {
    if (!has_plain_bytes(array)) return (PyArrayObject *)PyArray_NewCopy(array, NPY_CORDER);
    PyObject *copy = new_array((PyObject *)PyArray_DESCR(array), PyArray_NDIM(array), PyArray_DIMS(array));
    if (copy) memcpy(PyArray_DATA((PyArrayObject *)copy), PyArray_DATA(array), bytes_from(array, 0));
    return (PyArrayObject *)copy;
}

/* Copy each source that may share memory with a target, or an earlier write could change it. */
static bool set_apart(Write *writes, Py_ssize_t count) {
    Span *spans = PyMem_New(Span, (size_t)count);
    Py_ssize_t targets = 0;
    bool ok = spans != NULL, any_mapped = false;
    for (Py_ssize_t i = 0; ok && i < count; i++) {
        if (!writes[i].target) continue;
        spans[targets++] = span_of(writes[i].target);
        any_mapped |= may_be_mapped(writes[i].target);
    }
    if (ok) order_spans(spans, targets);
    for (Py_ssize_t i = 0; ok && i < count; i++) {
        PyArrayObject *source = writes[i].source;
        if (source && (meets_any(span_of(source), spans, targets) || (any_mapped && may_be_mapped(source)))) {
            Py_SETREF(writes[i].source, copy_of(source));
            ok = writes[i].source != NULL;
        }
    }
    PyMem_Free(spans);
    return ok;
}

static bool write_rows(const Index *index, PyArrayObject *target, PyArrayObject *source) {
    if (!index->first_array) {
        PyArrayObject *view = sliced(index, target);
        bool ok = view && (has_plain_bytes(view) || PyArray_CopyInto(view, source) == 0);
        if (ok && has_plain_bytes(view)) {
            Block all = block_of(view, source, PyArray_NDIM(view));
            PyThreadState *thread = PAUSE_IF_LONG_COPY(bytes_from(source, 0));
            copy_block(&all, PyArray_DATA(view), PyArray_DATA(source));
            RESUME(thread);
        }
        Py_XDECREF(view);
        return ok;
    }
    if (has_plain_bytes(target)) return move_rows(index, target, source, true), true;
    PyObject *key = key_of(index);
    bool ok = key && PyObject_SetItem((PyObject *)target, key, (PyObject *)source) == 0;
    Py_XDECREF(key);
    return ok;
}

/* So that autograd refuses to use what it saved of the tensors that were written. */
static bool note_writes(PyObject *targets, const Write *writes) {
    PyObject *tensors = NULL;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(targets); i++) {
        PyObject *target = PyList_GET_ITEM(targets, i);
        if (!writes[i].target || !is_tensor(target)) continue;
        if ((!tensors && !(tensors = PyList_New(0))) || PyList_Append(tensors, target) < 0) break;
    }
    if (tensors && !PyErr_Occurred()) Py_SETREF(tensors, PyObject_CallOneArg(torch->note_writes, tensors));
    Py_XDECREF(tensors);
    return !PyErr_Occurred();
}

/* put_rows(targets, sources, outer, index) -> the positions of the leaves that it cannot write.
   If there are any, it has written nothing. A target of None is passed over. */
static PyObject *put_rows(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 4)) return NULL;
    PyObject *targets = args[0], *sources = args[1], *rest = NULL;
    if (!PyList_Check(targets) || !PyList_Check(sources) || PyList_GET_SIZE(targets) != PyList_GET_SIZE(sources)) {
        return PyErr_Format(PyExc_TypeError, "expected two lists of leaves");
    }
    Py_ssize_t count = PyList_GET_SIZE(targets);
    Write *writes = PyMem_Calloc((size_t)count, sizeof(Write));
    if (!writes) return PyErr_NoMemory();
    Index index;
    bool is_known = read_index(&index, args[3], args[2]) && !(index.has_slice && index.first_array);
    bool ok = forget_error();
    for (Py_ssize_t i = 0; ok && i < count; i++) {
        PyObject *target = PyList_GET_ITEM(targets, i);
        if (target == Py_None) continue;
        if (!is_known || !prepare_write(writes + i, &index, target, PyList_GET_ITEM(sources, i))) ok = leave(&rest, i);
    }
    if (ok && !rest) {
        ok = set_apart(writes, count) && note_writes(targets, writes);
        for (Py_ssize_t i = 0; ok && i < count; i++) {
            ok = !writes[i].target || write_rows(&index, writes[i].target, writes[i].source);
        }
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        Py_XDECREF(writes[i].target);
        Py_XDECREF(writes[i].source);
    }
    PyMem_Free(writes);
    release_index(&index);
    if (ok) return rest ? rest : PyTuple_New(0);
    Py_XDECREF(rest);
    return PyErr_Occurred() ? NULL : PyErr_NoMemory();
}

static PyObject *split_step(PyObject *leaf, Py_ssize_t position, void *context) {
    if (is_tensor(leaf)) return call_method(leaf, UNBIND);
    PyArrayObject *array = (PyArrayObject *)leaf;
    if (!PyArray_CheckExact(leaf) || !PyArray_NDIM(array)) return NULL;
    PyObject *rows = PyList_New(PyArray_DIM(array, 0)); /* iterating would give scalars for a vector */
    for (Py_ssize_t i = 0; rows && i < PyList_GET_SIZE(rows); i++) {
        PyArrayObject *row = view_of(leaf, PyArray_DESCR(array), PyArray_NDIM(array) - 1, PyArray_DIMS(array) + 1,
                                     PyArray_STRIDES(array) + 1, PyArray_BYTES(array) + i * PyArray_STRIDE(array, 0),
                                     PyArray_FLAGS(array) & NPY_ARRAY_WRITEABLE);
        if (row) PyList_SET_ITEM(rows, i, (PyObject *)row);
        else Py_CLEAR(rows);
    }
    return rows;
}

/* split_rows(leaves) */
static PyObject *split_rows(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    return has_arguments(given, 1) ? each_leaf(args[0], split_step, NULL) : NULL;
}

typedef struct {
    Py_ssize_t old_rank;
    Shape outer;
} Reshaping;

static PyObject *reshape_step(PyObject *leaf, Py_ssize_t position, void *context) {
    Reshaping *it = context;
    Tensor tensor;
    bool is_array = PyArray_CheckExact(leaf);
    if (!is_array && !(is_tensor(leaf) && describe_tensor(&tensor, leaf, NULL))) return NULL;
    int rank = is_array ? PyArray_NDIM((PyArrayObject *)leaf) : tensor.shape.rank;
    const npy_intp *dims = is_array ? PyArray_DIMS((PyArrayObject *)leaf) : tensor.shape.dims;
    PyArray_Dims shape = {it->outer.dims, it->outer.rank};
    for (Py_ssize_t axis = it->old_rank; axis < rank; axis++) {
        if (shape.len == MAX_RANK) return NULL;
        shape.ptr[shape.len++] = dims[axis];
    }
    if (is_array) return PyArray_Newshape((PyArrayObject *)leaf, &shape, NPY_CORDER);
    PyObject *sizes = PyArray_IntTupleFromIntp(shape.len, shape.ptr);
    if (sizes) Py_SETREF(sizes, PyObject_CallMethodOneArg(leaf, attributes[RESHAPE], sizes));
    return sizes;
}

/* Put a size in place of a -1. False unless the new dims then hold just so many rows. */
static bool resolve_dims(Shape *outer, npy_intp rows) {
    npy_intp known = 1, *free_dim = NULL;
    for (npy_intp *dim = outer->dims; dim < outer->dims + outer->rank; dim++) {
        if (*dim == -1 && !free_dim) free_dim = dim;
        else if (*dim < 1 || *dim > rows / known) return false;
        else known *= *dim;
    }
    if (free_dim) *free_dim = rows / known;
    return free_dim ? rows % known == 0 : rows == known;
}

/* reshape_rows(leaves, old_outer, new_outer) */
static PyObject *reshape_rows(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 3)) return NULL;
    Reshaping it;
    bool is_known = are_plain_ints(args[1]) && (it.old_rank = append_dims(it.outer.dims, 0, args[1])) >= 0;
    npy_intp rows = is_known ? PyArray_MultiplyList(it.outer.dims, (int)it.old_rank) : 0;
    if (PyLong_CheckExact(args[2])) it.outer.rank = 1, it.outer.dims[0] = PyLong_AsSsize_t(args[2]);
    else it.outer.rank = are_plain_ints(args[2]) ? append_dims(it.outer.dims, 0, args[2]) : -1;
    is_known = is_known && it.outer.rank >= 0 && !PyErr_Occurred() && resolve_dims(&it.outer, rows);
    return each_leaf(args[0], is_known ? reshape_step : NULL, &it);
}
