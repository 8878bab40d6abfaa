/* libsn: runs the packages that sn-build makes, with nothing on the host but the NVIDIA driver. */
#ifndef SN_H
#define SN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SN_API __attribute__((visibility("default")))

typedef enum sn_status {
    SN_OK = 0,
    SN_ERR_INVALID,     /* a bad argument, input or document */
    SN_ERR_NOT_FOUND,   /* a file, model, weight or package that is not there */
    SN_ERR_UNSUPPORTED, /* well formed, but asks for something that is not implemented */
    SN_ERR_CORRUPT,     /* stored bytes differ from their size or checksum */
    SN_ERR_IO,
    SN_ERR_MEMORY,
    SN_ERR_NO_DEVICE, /* no driver, or no such card */
    SN_ERR_DEVICE,    /* the driver reported an error */
    SN_ERR_FAILED,    /* a compiler or a command ran and failed */
} sn_status;

/* Filled by a call that fails. The message names the thing and, where there is one, the remedy. */
typedef struct sn_error {
    sn_status status;
    char message[4096];
} sn_error;

typedef enum sn_dtype {
    SN_F32,
    SN_F16,
    SN_BF16,
    SN_F64,
    SN_I64,
    SN_I32,
    SN_I16,
    SN_I8,
    SN_U64,
    SN_U32,
    SN_U16,
    SN_U8,
    SN_BOOL,
} sn_dtype;

#define SN_MAX_RANK 8

/* A dense row-major array. It does not own its name or its data. */
typedef struct sn_tensor {
    const char *name;
    sn_dtype dtype;
    int rank;
    int64_t shape[SN_MAX_RANK];
    void *data;
    int on_device; /* nonzero when `data` is an address on the card */
} sn_tensor;

#ifdef __cplusplus
}
#endif

#endif
