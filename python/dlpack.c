#include "python/dlpack.h"

#include <stdlib.h>
#include <string.h>

#define CAPSULE "dltensor"

enum { HOST = 1, CARD = 2, PINNED_HOST = 3 };
enum { INT = 0, UINT = 1, FLOAT = 2, BFLOAT = 4, BOOL = 6 };

/* The layout of DLPack's DLManagedTensor. */
typedef struct managed {
    void *data;
    int32_t device_type, device;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t offset;
    void *owner;
    void (*deleter)(struct managed *);
} managed;

static const struct {
    uint8_t code, bits;
} types[] = {
    [SN_F32] = {FLOAT, 32}, [SN_F16] = {FLOAT, 16}, [SN_BF16] = {BFLOAT, 16},
    [SN_F64] = {FLOAT, 64}, [SN_I64] = {INT, 64},   [SN_I32] = {INT, 32},
    [SN_I16] = {INT, 16},   [SN_I8] = {INT, 8},     [SN_U64] = {UINT, 64},
    [SN_U32] = {UINT, 32},  [SN_U16] = {UINT, 16},  [SN_U8] = {UINT, 8},
    [SN_BOOL] = {BOOL, 8},
};

bool sn_dlpack_read(sn_tensor *out, const char *name, PyObject *capsule)
{
    const managed *m = PyCapsule_GetPointer(capsule, CAPSULE);
    int dtype = 0;

    if (!m)
        return false;
    while (dtype <= SN_BOOL && (types[dtype].code != m->code || types[dtype].bits != m->bits))
        dtype++;
    if (dtype > SN_BOOL || m->lanes != 1 || m->rank > SN_MAX_RANK || m->device_type < HOST ||
        m->device_type > PINNED_HOST) {
        PyErr_Format(PyExc_TypeError, "%s has a dtype, a rank or a device that libsn does not take",
                     name);
        return false;
    }
    *out = (sn_tensor){name,
                       (sn_dtype)dtype,
                       m->rank,
                       .data = m->data ? (char *)m->data + m->offset : NULL,
                       m->device_type == CARD,
                       m->strides};
    for (int i = 0; i < m->rank; i++)
        out->shape[i] = m->shape[i];
    return true;
}

static void delete_managed(managed *m)
{
    PyGILState_STATE state = PyGILState_Ensure();

    Py_DecRef(m->owner);
    PyGILState_Release(state);
    free(m);
}

/* A consumer renames the capsule, and then calls the deleter itself. */
static void delete_capsule(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, CAPSULE))
        delete_managed(PyCapsule_GetPointer(capsule, CAPSULE));
}

PyObject *sn_dlpack_make(const sn_tensor *tensor, int device, PyObject *owner)
{
    managed *m = malloc(sizeof *m + sizeof tensor->shape);
    PyObject *capsule;

    if (!m)
        return PyErr_NoMemory();
    *m = (managed){tensor->data,
                   tensor->on_device ? CARD : HOST,
                   tensor->on_device ? device : 0,
                   tensor->rank,
                   types[tensor->dtype].code,
                   types[tensor->dtype].bits,
                   1,
                   memcpy(m + 1, tensor->shape, sizeof tensor->shape),
                   .owner = Py_NewRef(owner),
                   delete_managed};
    if (!(capsule = PyCapsule_New(m, CAPSULE, delete_capsule)))
        delete_managed(m);
    return capsule;
}
