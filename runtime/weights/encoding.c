#include "runtime/weights/encoding.h"

#include <strings.h>

#include "runtime/base/dtype.h"

static const struct {
    const char *name;
    size_t block, bytes; /* so many elements take so many bytes, before any scales of rows */
} encodings[] = {
    [SN_Q8_ROW] = {"q8row", 8, 8},    [SN_Q8_2F] = {"q8_2f", 8, 8},
    [SN_Q4_TILED] = {"q4tp", 32, 16}, [SN_Q8_0] = {"q8_0", 32, 34},
    [SN_Q4_0] = {"q4_0", 32, 18},     [SN_Q4_1] = {"q4_1", 32, 20},
    [SN_Q5_0] = {"q5_0", 32, 22},     [SN_Q5_1] = {"q5_1", 32, 24},
    [SN_Q4_K] = {"q4_k", 256, 144},   [SN_Q5_K] = {"q5_k", 256, 176},
    [SN_Q6_K] = {"q6_k", 256, 210},
};

const char *sn_encoding_name(sn_encoding encoding)
{
    return encodings[encoding].name;
}

sn_encoding sn_encoding_find(const char *name)
{
    for (sn_encoding encoding = SN_PLAIN + 1; encoding < SN_ENCODINGS; encoding++)
        if (!strcasecmp(name, encodings[encoding].name))
            return encoding;
    return SN_PLAIN;
}

int64_t sn_encoding_block(sn_encoding encoding)
{
    return (int64_t)encodings[encoding].block;
}

sn_encoded sn_encoded_of(sn_encoding encoding, const sn_tensor *tensor)
{
    size_t columns = tensor->rank ? (size_t)tensor->shape[tensor->rank - 1] : 1;

    return (sn_encoded){encoding, columns ? sn_tensor_count(tensor) / columns : 0, columns,
                        tensor->data};
}

size_t sn_encoded_bytes(sn_encoded w)
{
    size_t bytes = w.rows * w.columns / encodings[w.encoding].block * encodings[w.encoding].bytes;

    if (w.encoding == SN_Q4_TILED)
        return bytes + w.rows * (4 + (w.columns / 32 * 5 + 7) / 8);
    return w.encoding > SN_Q8_2F ? bytes
                                 : bytes + 2 * (w.rows + (w.encoding == SN_Q8_2F) * w.columns);
}

void sn_decode(float *out, sn_encoded weight, size_t first, size_t count)
{
    for (size_t i = 0; i < count; i += SN_RUN)
        sn_decode_run(out + i, &weight, first + i);
}
