#include "runtime/weights/stored.h"

#include "runtime/base/dtype.h"

size_t sn_stored_bytes(const sn_stored *weight)
{
    return weight->encoding ? sn_encoded_bytes(sn_encoded_of(weight->encoding, &weight->tensor))
                            : sn_tensor_bytes(&weight->tensor);
}

sn_status sn_stored_read(float *out, const sn_stored *weight, size_t first, size_t count,
                         sn_error *err)
{
    const sn_tensor *tensor = &weight->tensor;

    if (!weight->encoding)
        return sn_dtype_convert(out, SN_F32,
                                (const char *)tensor->data + first * sn_dtype_size(tensor->dtype),
                                tensor->dtype, count, err);
    sn_decode(out, sn_encoded_of(weight->encoding, tensor), first, count);
    return SN_OK;
}

sn_status sn_stored_check(const sn_stored *weight, const char *path, sn_error *err)
{
    const sn_tensor *tensor = &weight->tensor;

    if (!sn_tensor_is_sound(tensor))
        return sn_fail(err, SN_ERR_CORRUPT, "%s: %s has an impossible shape", path, tensor->name);
    if (weight->encoding &&
        (!tensor->rank || tensor->shape[tensor->rank - 1] % sn_encoding_block(weight->encoding)))
        return sn_fail(err, SN_ERR_UNSUPPORTED,
                       "%s: %s is %s, whose rows must be a multiple of %d long", path, tensor->name,
                       sn_encoding_name(weight->encoding),
                       (int)sn_encoding_block(weight->encoding));
    return SN_OK;
}
