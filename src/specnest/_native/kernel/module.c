/* The sampling kernel: one call allocates and fills every array of a nest.

   It writes only to arrays that it has just allocated, and checks all that it is given. */
#include "common.h"
#include "sets.h"

/* In bytes of random bits or of output, whichever is more. */
#define WORK_TO_RELEASE_GIL (64 << 10)
#define WORK_PER_THREAD (512 << 10)
#define WORK_PER_PIECE (64 << 10)
#define WORK_BETWEEN_SIGNAL_CHECKS (32 << 20) /* for each thread */
#define MOST_THREADS 256

/* The jobs that are left, which threads take a piece at a time. */
typedef struct {
    const Job *job, *end;
    size_t index;
    size_t allowance; /* the work that may still be taken before the threads stop */
    uint64_t key;
    Fill *fill;
    PyThread_type_lock lock; /* NULL when there is one thread */
} Queue;

typedef struct {
    Queue *queue;
    PyThread_type_lock running;
} Helper;

static size_t work_per_element(const Job *job) {
    return (size_t)(job->width / 8 > job->item_size ? job->width / 8 : job->item_size);
}

static void drain(Queue *queue) {
    for (;;) {
        if (queue->lock) PyThread_acquire_lock(queue->lock, WAIT_LOCK);
        const Job *job = queue->job;
        size_t index = queue->index, end = index;
        if (job != queue->end && queue->allowance) {
            end = MIN(job->count, index + WORK_PER_PIECE / work_per_element(job));
            queue->allowance -= MIN(queue->allowance, (end - index) * work_per_element(job));
            queue->index = end == job->count ? 0 : end;
            queue->job += end == job->count;
        }
        if (queue->lock) PyThread_release_lock(queue->lock);
        if (index == end) return;
        queue->fill(job, queue->key, index, end);
    }
}

static void help(void *argument) {
    Helper *helper = argument;
    drain(helper->queue);
    PyThread_release_lock(helper->running);
}

/* Threads live for one round only, so there is no pool for fork() to break. A thread that cannot
   be started leaves its share to the others. */
static void run_round(Queue *queue, size_t threads) {
    if (queue->allowance < WORK_TO_RELEASE_GIL) {
        drain(queue);
        return;
    }
    Helper helpers[MOST_THREADS];
    size_t started = 0;
    threads = MIN(threads, queue->allowance / WORK_PER_THREAD);
    queue->lock = threads > 1 ? PyThread_allocate_lock() : NULL;
    for (; queue->lock && started + 1 < threads; started++) {
        Helper *helper = &helpers[started];
        *helper = (Helper){queue, PyThread_allocate_lock()};
        if (!helper->running) break;
        PyThread_acquire_lock(helper->running, WAIT_LOCK);
        if (PyThread_start_new_thread(help, helper) == PYTHREAD_INVALID_THREAD_ID) {
            PyThread_free_lock(helper->running);
            break;
        }
    }
    Py_BEGIN_ALLOW_THREADS
    drain(queue);
    for (size_t i = 0; i < started; i++) {
        PyThread_acquire_lock(helpers[i].running, WAIT_LOCK);
        PyThread_free_lock(helpers[i].running);
    }
    Py_END_ALLOW_THREADS
    if (queue->lock) PyThread_free_lock(queue->lock);
    queue->lock = NULL;
}

/* Do all the work, unless a signal handler raises, as that of Ctrl-C does. Handlers run between
   rounds, when no thread of ours does. */
static bool run(Queue *queue, size_t work, size_t threads) {
    threads = threads ? MIN(threads, MOST_THREADS) : 1;
    for (;;) {
        queue->allowance = (size_t)MIN(work, (uint64_t)threads * WORK_BETWEEN_SIGNAL_CHECKS);
        run_round(queue, threads);
        if (queue->job == queue->end) return true;
        if (PyErr_CheckSignals() < 0) return false;
    }
}

/* Read one of host._jobs, and allocate its array. dims[:outer_rank] are the outer dims. */
static PyObject *prepare(Job *job, PyObject *given, npy_intp *dims, int outer_rank, uint64_t start) {
    if (!is_tuple(given, 8)) return NULL;
    PyObject **field = PySequence_Fast_ITEMS(given);
    int rank = is_plain_dtype(field[0]) ? append_dims(dims, outer_rank, field[1]) : -1;
    PyObject *array = rank < 0 ? NULL : new_array(field[0], rank, dims);
    if (!array) return NULL;
    job->out = PyArray_DATA((PyArrayObject *)array);
    job->item_size = (int)PyArray_ITEMSIZE((PyArrayObject *)array);
    uint64_t row = 1;
    for (int axis = 1; axis < rank; axis++) row *= (uint64_t)dims[axis];
    job->count = (size_t)(rank ? row * (uint64_t)dims[0] : 1);
    job->first = start * row;
    job->stream = PyLong_AsUnsignedLongLong(field[2]);
    job->width = (int)PyLong_AsSize_t(field[3]);
    job->fraction_bits = (int)PyLong_AsSize_t(field[4]);
    job->kind = !job->fraction_bits ? INTEGER : field[5] == Py_True ? FLOAT_BY_BITS : FLOAT;
    if (PyErr_Occurred()) goto fail;
    if (!job->count) return array;
    size_t column_size = TABLE_ROWS(job->item_size, job->kind) * sizeof(uint32_t);
    if (!read_runs(&job->runs, field[6], field[7], column_size)) goto fail;
    job->table = (const uint32_t *)PyBytes_AS_STRING(field[7]);
    if (is_supported(job)) return array;
    PyErr_SetString(PyExc_ValueError, "no such combination of width and dtype");
fail:
    Py_DECREF(array);
    return NULL;
}

/* sample(jobs, key, outer, start, threads) -> list of arrays */
static PyObject *sample(PyObject *module, PyObject *const *args, Py_ssize_t given) {
    if (!has_arguments(given, 5) || !is_tuple(args[0], 0)) return NULL;
    npy_intp dims[NPY_MAXDIMS];
    int outer_rank = append_dims(dims, 0, args[2]);
    if (outer_rank < 0) return NULL;
    uint64_t key = PyLong_AsUnsignedLongLong(args[1]), start = PyLong_AsUnsignedLongLong(args[3]);
    size_t threads = PyLong_AsSize_t(args[4]), work = 0;
    if (PyErr_Occurred()) return NULL;

    /* The arrays go in a list only when they are full, since other threads can find a list. */
    Py_ssize_t count = PyTuple_GET_SIZE(args[0]), made = 0;
    Job *jobs = PyMem_New(Job, (size_t)count + 1), *end = jobs;
    PyObject **arrays = PyMem_New(PyObject *, (size_t)count + 1), *result = NULL;
    if (!jobs || !arrays) PyErr_NoMemory();
    for (; jobs && arrays && made < count; made++) {
        arrays[made] = prepare(end, PyTuple_GET_ITEM(args[0], made), dims, outer_rank, start);
        if (!arrays[made]) break;
        if (!end->count) continue;
        work += end->count * work_per_element(end);
        end++;
    }
    Queue queue = {.job = jobs, .end = end, .key = key, .fill = FILLS[instruction_set]};
    if (!PyErr_Occurred() && run(&queue, work, threads)) result = PyList_New(count);
    for (Py_ssize_t i = 0; i < made; i++) {
        if (result) PyList_SET_ITEM(result, i, arrays[i]);
        else Py_DECREF(arrays[i]);
    }
    PyMem_Free(jobs);
    PyMem_Free(arrays);
    return result;
}

#define METHOD(name) {#name, (PyCFunction)(void (*)(void))name, METH_FASTCALL, NULL}

static PyMethodDef methods[] = {METHOD(sample), METHOD(use_instruction_set), {NULL, NULL, 0, NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_methods = methods};

PyMODINIT_FUNC PyInit__kernel(void) {
    import_array();
    return new_module(&definition);
}
