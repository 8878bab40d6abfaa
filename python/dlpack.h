/* Tensors to and from DLPack capsules. On failure each sets a Python exception. */
#pragma once

#include <Python.h>
#include <sn.h>

/* The capsule is not consumed, and must outlast the tensor. */
bool sn_dlpack_read(sn_tensor *out, const char *name, PyObject *capsule);

/* `device` is the card's ordinal. The capsule keeps `owner` alive. */
PyObject *sn_dlpack_make(const sn_tensor *tensor, int device, PyObject *owner);
