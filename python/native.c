/*
 * sn_build._native: libsn's calls, with tensors as DLPack capsules. A handle is a capsule that
 * keeps its parent alive. sn_build/_native.pyi has the signatures.
 */
#define PY_SSIZE_T_CLEAN
#include "python/dlpack.h"

#include <stdlib.h>

#include "manifests/matrix.h"
#include "python/graph_run.h"
#include "runtime/base/arena.h"

static PyObject *error_type;

/* Runs a call of libsn, which fills `err`, while other Python threads go on. Yields whether it
 * worked. */
#define CALL(call)                                                                                 \
    ({                                                                                             \
        sn_error err;                                                                              \
        PyThreadState *thread = PyEval_SaveThread();                                               \
        sn_status status = (call);                                                                 \
        PyEval_RestoreThread(thread);                                                              \
        !status || raise_error(status, &err);                                                      \
    })

static bool raise_error(sn_status status, const sn_error *err)
{
    PyObject *args = Py_BuildValue("(Ni)", PyUnicode_DecodeFSDefault(err->message), status);

    if (args)
        PyErr_SetObject(error_type, args);
    Py_DecRef(args);
    return false;
}

static PyObject *none_if(bool ok)
{
    return ok ? Py_NewRef(Py_None) : NULL;
}

/* Defines free_KIND, the destructor of a handle, and as_KIND, a converter for PyArg_ParseTuple. */
#define HANDLE(kind, release)                                                                      \
    static void free_##kind(PyObject *handle)                                                      \
    {                                                                                              \
        release(PyCapsule_GetPointer(handle, #kind));                                              \
        Py_DecRef(PyCapsule_GetContext(handle));                                                   \
    }                                                                                              \
    static int as_##kind(PyObject *handle, void **out)                                             \
    {                                                                                              \
        return (*out = PyCapsule_GetPointer(handle, #kind)) != NULL;                               \
    }

typedef struct room {
    sn_tensor tensor;
    sn_engine *engine;
} room;

static void release_room(room *own)
{
    sn_engine_release(&own->tensor, own->engine);
    free(own);
}

HANDLE(room, release_room)
HANDLE(engine, sn_engine_close)
HANDLE(weights, sn_weights_free)
HANDLE(context, sn_context_free)
HANDLE(bank, sn_bank_free)

static PyObject *wrap(void *pointer, const char *kind, PyCapsule_Destructor release,
                      PyObject *parent)
{
    PyObject *handle = PyCapsule_New(pointer, kind, release);

    if (handle && parent)
        PyCapsule_SetContext(handle, Py_NewRef(parent));
    return handle;
}

static void *allocate(sn_arena *arena, Py_ssize_t count, size_t size)
{
    void *memory = count < 0 ? NULL : sn_arena_alloc(arena, (size_t)count, size);

    return memory || count < 0 ? memory : PyErr_NoMemory();
}

static bool read_texts(const char *const **out, size_t *count, sn_arena *arena, PyObject *list)
{
    const char **texts = allocate(arena, PyList_Size(list), sizeof *texts);

    for (*count = 0; texts && (Py_ssize_t)*count < PyList_Size(list); ++*count)
        if (!(texts[*count] = PyBytes_AsString(PyList_GetItem(list, (Py_ssize_t)*count))))
            return false;
    return (*out = texts) != NULL;
}

static bool read_tensors(const sn_tensor **out, size_t *count, sn_arena *arena, PyObject *capsules)
{
    sn_tensor *tensors = allocate(arena, PyDict_Size(capsules), sizeof *tensors);
    PyObject *name, *capsule;
    const char *text;

    *count = 0;
    for (Py_ssize_t at = 0; tensors && PyDict_Next(capsules, &at, &name, &capsule);)
        if (!(text = PyUnicode_AsUTF8AndSize(name, NULL)) ||
            !sn_dlpack_read(&tensors[(*count)++], text, capsule))
            return false;
    return (*out = tensors) != NULL;
}

static bool read_axes(const sn_binding **out, size_t *count, sn_arena *arena, PyObject *sizes)
{
    sn_binding *axes = allocate(arena, PyDict_Size(sizes), sizeof *axes);
    PyObject *name, *size;

    *count = 0;
    for (Py_ssize_t at = 0; axes && !PyErr_Occurred() && PyDict_Next(sizes, &at, &name, &size);)
        axes[(*count)++] =
            (sn_binding){PyUnicode_AsUTF8AndSize(name, NULL), PyLong_AsLongLong(size)};
    *out = axes;
    return !PyErr_Occurred();
}

static bool read_source(sn_weight_source *out, sn_arena *arena, PyObject *tuple)
{
    PyObject *files, *tensors, *aliases;
    const char *const *pairs;
    sn_alias *paired;
    int splat;

    if (!PyArg_ParseTuple(tuple, "OOOzp", &files, &tensors, &aliases, &out->prefix, &splat) ||
        !read_texts(&out->files, &out->file_count, arena, files) ||
        !read_tensors(&out->tensors, &out->tensor_count, arena, tensors) ||
        !read_texts(&pairs, &out->alias_count, arena, aliases) ||
        !(paired = allocate(arena, (Py_ssize_t)(out->alias_count /= 2), sizeof *paired)))
        return false;
    for (size_t i = 0; i < out->alias_count; i++)
        paired[i] = (sn_alias){pairs[2 * i], pairs[2 * i + 1]};
    out->aliases = paired;
    out->splat = splat;
    return true;
}

static PyObject *engine_open(PyObject *args, sn_arena *arena)
{
    sn_options options = {SN_OPTIONS_VERSION};
    PyObject *filters, *source;
    const char *path, *model;
    sn_engine *engine;
    Py_ssize_t budget;
    int flags[3];

    if (!PyArg_ParseTuple(args, "yzipOzOpnp", &path, &model, &options.device, &flags[0], &filters,
                          &options.config, &source, &flags[1], &budget, &flags[2]) ||
        !read_texts(&options.filters, &options.filter_count, arena, filters) ||
        !read_source(&options.weights, arena, source))
        return NULL;
    options.cpu_fallback = flags[0], options.no_weights = flags[1], options.no_graphs = flags[2];
    options.budget = (size_t)budget;
    if (!CALL(sn_engine_open(&engine, path, model, &options, &err)))
        return NULL;
    return Py_BuildValue("Nis", wrap(engine, "engine", free_engine, NULL), sn_engine_device(engine),
                         sn_engine_describe(engine));
}

static PyObject *graph_run(PyObject *args, sn_arena *arena)
{
    PyObject *weights, *axes;
    sn_graph_trial trial = {0};

    if (!PyArg_ParseTuple(args, "yOyO!y", &trial.graph, &weights, &trial.inputs, &PyList_Type,
                          &axes, &trial.results) ||
        !read_texts(&trial.weights, &trial.weight_count, arena, weights))
        return NULL;
    if ((trial.axis_count = (size_t)PyList_Size(axes)) > SN_MAX_AXES)
        return PyErr_Format(error_type, "a graph has at most %d axes", SN_MAX_AXES);
    for (size_t i = 0; i < trial.axis_count; i++) {
        sn_axis *axis = &trial.axes[i];

        if (!PyArg_ParseTuple(PyList_GetItem(axes, (Py_ssize_t)i), "sLLL", &axis->name, &axis->min,
                              &axis->max, &trial.sizes[i].value))
            return NULL;
        trial.sizes[i].name = axis->name;
    }
    return none_if(CALL(sn_graph_run(&trial, arena, &err)));
}

static PyObject *memory_of(sn_memory memory)
{
    return Py_BuildValue("{snsnsn}", "weights", memory.weights, "state", memory.state, "arena",
                         memory.arena);
}

static PyObject *engine_predict(PyObject *args, sn_arena *arena)
{
    const sn_binding *axes;
    sn_engine *engine;
    sn_memory memory;
    PyObject *sizes;
    size_t count;

    return PyArg_ParseTuple(args, "O&O", as_engine, &engine, &sizes) &&
                   read_axes(&axes, &count, arena, sizes) &&
                   CALL(sn_engine_predict(&memory, engine, axes, count, &err))
               ? memory_of(memory)
               : NULL;
}

static PyObject *weights_create(PyObject *args, sn_arena *arena)
{
    sn_weight_source source;
    sn_weights *weights;
    sn_engine *engine;
    PyObject *tuple;

    return PyArg_ParseTuple(args, "O&O", as_engine, &engine, &tuple) &&
                   read_source(&source, arena, tuple) &&
                   CALL(sn_weights_create(&weights, engine, &source, &err))
               ? wrap(weights, "weights", free_weights, PyTuple_GetItem(args, 0))
               : NULL;
}

static PyObject *weights_replace(PyObject *args, sn_arena *arena)
{
    PyObject *handle, *tuple;
    sn_weight_source source;
    void *pointer;
    bool own;

    if (!PyArg_ParseTuple(args, "OO", &handle, &tuple) || !read_source(&source, arena, tuple))
        return NULL;
    own = PyCapsule_IsValid(handle, "engine");
    return none_if(
        (own ? as_engine : as_weights)(handle, &pointer) &&
        CALL(sn_weights_replace(own ? sn_engine_weights(pointer) : pointer, &source, &err)));
}

static PyObject *room_create(PyObject *module, PyObject *args)
{
    room made = {0}, *own;
    sn_tensor *tensor = &made.tensor;
    PyObject *shape;

    (void)module;
    if (!PyArg_ParseTuple(args, "O&iO!", as_engine, &made.engine, &tensor->dtype, &PyTuple_Type,
                          &shape))
        return NULL;
    for (; tensor->rank < SN_MAX_RANK && tensor->rank < PyTuple_Size(shape); tensor->rank++)
        tensor->shape[tensor->rank] = PyLong_AsLongLong(PyTuple_GetItem(shape, tensor->rank));
    if (!(own = malloc(sizeof *own)))
        return PyErr_NoMemory();
    *own = made;
    if (CALL(sn_engine_allocate(&own->tensor, own->engine, &err)))
        return wrap(own, "room", free_room, PyTuple_GetItem(args, 0));
    free(own);
    return NULL;
}

static PyObject *room_lend(PyObject *module, PyObject *handle)
{
    room *own;

    (void)module;
    return as_room(handle, (void **)&own)
               ? sn_dlpack_make(&own->tensor, sn_engine_device(own->engine), handle)
               : NULL;
}

static PyObject *context_create(PyObject *module, PyObject *handle)
{
    sn_context *context;
    void *engine;

    (void)module;
    return as_engine(handle, &engine) && CALL(sn_context_create(&context, engine, &err))
               ? wrap(context, "context", free_context, handle)
               : NULL;
}

static PyObject *shape_of(const sn_tensor *tensor)
{
    PyObject *shape = PyTuple_New(tensor->rank);

    for (int i = 0; shape && i < tensor->rank; i++)
        PyTuple_SetItem(shape, i, PyLong_FromLongLong(tensor->shape[i]));
    return shape;
}

/* `make(name, dtype, shape)` gives each output's capsule, or None for one that is not wanted. */
static bool make_outputs(sn_call *call, PyObject *capsules, sn_context *context, PyObject *make,
                         sn_arena *arena)
{
    const sn_tensor *shapes;
    sn_status st;
    sn_error err;
    size_t count;

    if ((st = sn_context_outputs(&shapes, &count, context, call, &err)))
        return raise_error(st, &err);
    for (size_t i = 0; i < count; i++) {
        PyObject *capsule = PyObject_CallFunction(make, "siN", shapes[i].name, shapes[i].dtype,
                                                  shape_of(&shapes[i]));
        bool ok = capsule &&
                  (capsule == Py_None || !PyDict_SetItemString(capsules, shapes[i].name, capsule));

        Py_DecRef(capsule);
        if (!ok)
            return false;
    }
    return read_tensors(&call->outputs, &call->output_count, arena, capsules);
}

static PyObject *context_run(PyObject *args, sn_arena *arena)
{
    PyObject *inputs, *make, *sizes, *weights, *capsules = PyDict_New();
    sn_context *context;
    sn_call call = {0};
    int wait;
    bool ok = capsules &&
              PyArg_ParseTuple(args, "O&zOOOOp", as_context, &context, &call.function, &inputs,
                               &make, &sizes, &weights, &wait) &&
              (weights == Py_None || as_weights(weights, (void **)&call.weights)) &&
              read_tensors(&call.inputs, &call.input_count, arena, inputs) &&
              read_axes(&call.axes, &call.axis_count, arena, sizes) &&
              make_outputs(&call, capsules, context, make, arena) &&
              CALL((wait ? sn_context_run : sn_context_enqueue)(context, &call, &err));

    Py_DecRef(capsules);
    return none_if(ok);
}

static PyObject *context_set_stream(PyObject *module, PyObject *args)
{
    unsigned long long stream;
    sn_context *context;

    (void)module;
    return none_if(PyArg_ParseTuple(args, "O&K", as_context, &context, &stream) &&
                   CALL(sn_context_set_stream(context, (void *)stream, &err)));
}

static PyObject *context_prewarm(PyObject *args, sn_arena *arena)
{
    const sn_binding *axes;
    sn_context *context;
    PyObject *sizes;
    size_t count;

    return none_if(PyArg_ParseTuple(args, "O&O", as_context, &context, &sizes) &&
                   read_axes(&axes, &count, arena, sizes) &&
                   CALL(sn_context_prewarm(context, axes, count, &err)));
}

static PyObject *context_state(PyObject *module, PyObject *args)
{
    sn_context *context;
    const char *name;
    sn_tensor state;
    int device;

    (void)module;
    return PyArg_ParseTuple(args, "O&si", as_context, &context, &name, &device) &&
                   CALL(sn_context_state(&state, context, name, &err))
               ? sn_dlpack_make(&state, device, PyTuple_GetItem(args, 0))
               : NULL;
}

static PyObject *context_report(PyObject *module, PyObject *handle)
{
    void *context;
    sn_report r;

    (void)module;
    if (!as_context(handle, &context))
        return NULL;
    sn_context_report(&r, context);
    return Py_BuildValue(
        "{sssssN sKsKsKsKsKsK s{sKsKsKsK} sKsKsK sN s{sdsdsdsdsdsd}}", "mode", r.mode, "package",
        r.package, "reason", PyUnicode_DecodeFSDefault(r.reason), "calls", r.calls, "exact",
        r.exact, "padded", r.padded, "ranged", r.ranged, "refused", r.refused, "replays", r.replays,
        "plain", "first", r.plain_first, "frozen", r.plain_frozen, "failed", r.plain_failed,
        "asked", r.plain_asked, "captures", r.captures, "graphs", r.graphs, "allocations",
        r.allocations, "memory", memory_of(r.memory), "seconds", "open", r.seconds.open, "driver",
        r.seconds.driver, "files", r.seconds.files, "weights", r.seconds.weights, "kernels",
        r.seconds.kernels, "capture", r.seconds.capture);
}

static bool read_numbers(int64_t **out, size_t *count, sn_arena *arena, PyObject *list)
{
    *out = allocate(arena, PyList_Size(list), sizeof **out);
    for (*count = 0; *out && !PyErr_Occurred() && (Py_ssize_t)*count < PyList_Size(list); ++*count)
        (*out)[*count] = PyLong_AsLongLong(PyList_GetItem(list, (Py_ssize_t)*count));
    return !PyErr_Occurred();
}

static PyObject *bank_create(PyObject *args, sn_arena *arena)
{
    sn_bank_options options = {SN_OPTIONS_VERSION};
    sn_context *context;
    PyObject *list;
    sn_bank *bank;

    return PyArg_ParseTuple(args, "O&sO", as_context, &context, &options.input, &list) &&
                   read_numbers((int64_t **)&options.capacities, &options.capacity_count, arena,
                                list) &&
                   CALL(sn_bank_create(&bank, context, &options, &err))
               ? wrap(bank, "bank", free_bank, PyTuple_GetItem(args, 0))
               : NULL;
}

static PyObject *bank_set(PyObject *module, PyObject *args)
{
    PyObject *capsule;
    sn_tensor tokens;
    sn_bank *bank;
    long long id;

    (void)module;
    return none_if(PyArg_ParseTuple(args, "O&LO", as_bank, &bank, &id, &capsule) &&
                   sn_dlpack_read(&tokens, "a prompt", capsule) &&
                   CALL(sn_bank_set(bank, id, &tokens, &err)));
}

static PyObject *bank_place(PyObject *module, PyObject *args)
{
    PyObject *ids_capsule, *spans_capsule;
    sn_tensor ids, spans, tokens;
    sn_bank *bank;
    int device;

    (void)module;
    return PyArg_ParseTuple(args, "O&OOi", as_bank, &bank, &ids_capsule, &spans_capsule, &device) &&
                   sn_dlpack_read(&ids, "ids", ids_capsule) &&
                   sn_dlpack_read(&spans, "spans", spans_capsule) &&
                   CALL(sn_bank_place(&tokens, spans.data, bank, ids.data, (size_t)ids.shape[0],
                                      &err))
               ? sn_dlpack_make(&tokens, device, PyTuple_GetItem(args, 0))
               : NULL;
}

static PyObject *bank_status(PyObject *module, PyObject *handle)
{
    sn_bank_report r;
    void *bank;

    (void)module;
    if (!as_bank(handle, &bank))
        return NULL;
    sn_bank_status(&r, bank);
    return Py_BuildValue("{sKsKsKsKsKsKsKsK}", "prompts", r.prompts, "active_tokens",
                         r.active_tokens, "peak_tokens", r.peak_tokens, "capacity", r.capacity,
                         "uploads", r.uploads, "compactions", r.compactions, "drops", r.drops,
                         "overflows", r.overflows);
}

/* Defines KIND_VERB, for a call that takes only a handle. */
#define PLAIN(kind, verb)                                                                          \
    static PyObject *kind##_##verb(PyObject *module, PyObject *handle)                             \
    {                                                                                              \
        void *pointer;                                                                             \
                                                                                                   \
        (void)module;                                                                              \
        return none_if(as_##kind(handle, &pointer) && CALL(sn_##kind##_##verb(pointer, &err)));    \
    }

PLAIN(context, wait)
PLAIN(context, freeze)
PLAIN(context, reset)
PLAIN(bank, reset)

/* Defines NAME_in_arena, which gives NAME an arena for the length of the call. */
#define IN_ARENA(name)                                                                             \
    static PyObject *name##_in_arena(PyObject *module, PyObject *args)                             \
    {                                                                                              \
        sn_arena arena = {0};                                                                      \
        PyObject *result = name(args, &arena);                                                     \
                                                                                                   \
        (void)module;                                                                              \
        sn_arena_free(&arena);                                                                     \
        return result;                                                                             \
    }

IN_ARENA(engine_open)
IN_ARENA(graph_run)
IN_ARENA(engine_predict)
IN_ARENA(weights_create)
IN_ARENA(weights_replace)
IN_ARENA(context_run)
IN_ARENA(context_prewarm)
IN_ARENA(bank_create)

static PyObject *axis_is_reserved(PyObject *module, PyObject *args)
{
    static const char *reserved[] = {SN_RESERVED_NAMES};
    const char *name;

    (void)module;
    return PyArg_ParseTuple(args, "s", &name)
               ? PyBool_FromLong(sn_words_has((sn_words){reserved, SN_COUNT(reserved)}, name))
               : NULL;
}

static PyMethodDef methods[] = {
    {"engine_open", engine_open_in_arena, METH_VARARGS},
    {"graph_run", graph_run_in_arena, METH_VARARGS},
    {"axis_is_reserved", axis_is_reserved, METH_VARARGS},
    {"engine_predict", engine_predict_in_arena, METH_VARARGS},
    {"weights_create", weights_create_in_arena, METH_VARARGS},
    {"weights_replace", weights_replace_in_arena, METH_VARARGS},
    {"room_create", room_create, METH_VARARGS},
    {"room_lend", room_lend, METH_O},
    {"context_create", context_create, METH_O},
    {"context_run", context_run_in_arena, METH_VARARGS},
    {"context_set_stream", context_set_stream, METH_VARARGS},
    {"context_prewarm", context_prewarm_in_arena, METH_VARARGS},
    {"context_state", context_state, METH_VARARGS},
    {"context_report", context_report, METH_O},
    {"context_wait", context_wait, METH_O},
    {"context_freeze", context_freeze, METH_O},
    {"context_reset", context_reset, METH_O},
    {"bank_create", bank_create_in_arena, METH_VARARGS},
    {"bank_set", bank_set, METH_VARARGS},
    {"bank_place", bank_place, METH_VARARGS},
    {"bank_status", bank_status, METH_O},
    {"bank_reset", bank_reset, METH_O},
    {0},
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "sn_build._native", NULL, -1, methods};
    PyObject *errors = PyImport_ImportModule("sn_build.errors");
    PyObject *module = errors && (error_type = PyObject_GetAttrString(errors, "Error"))
                           ? PyModule_Create(&definition)
                           : NULL;

    Py_DecRef(errors);
    if (module && PyModule_AddStringConstant(module, "version", sn_version()))
        Py_CLEAR(module);
    return module;
}
