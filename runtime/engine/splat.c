/* Stand-in weights, scaled so that activations keep their size from layer to layer. */
#include <math.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "runtime/base/dtype.h"
#include "runtime/engine/weights.h"

enum { CHUNK = 4096, SPREAD = 74 /* the deviation of a random signed byte */ };

static uint64_t mix(uint64_t x)
{
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

/* Each is a whole number of up to 8 bits times a power of two, which bf16 and fp16 both hold. */
void sn_splat(void *out, sn_dtype dtype, const sn_tensor *like, size_t first, size_t count)
{
    uint64_t seed = XXH3_64bits(like->name, strlen(like->name)), words[CHUNK / 8 + 1];
    bool gain = like->rank < 2 && !strstr(like->name, "bias") && !strstr(like->name, "beta");
    double inputs = like->rank < 2 ? 100 : (double)sn_tensor_count(like) / (double)like->shape[0];
    float step = gain ? 0x1p-7f : exp2f(roundf(-log2f(SPREAD * sqrtf((float)inputs)))),
          values[CHUNK];

    if (!sn_dtype_is_float(dtype)) {
        memset(out, 0, count * sn_dtype_size(dtype));
        return;
    }
    for (size_t done = 0, size; done < count; done += size) {
        const int8_t *bytes = (const int8_t *)words + (first + done) % 8;

        size = MIN(CHUNK, count - done);
        for (size_t i = 0; i < SN_COUNT(words); i++)
            words[i] = mix(seed + ((first + done) / 8 + i) * 0x9e3779b97f4a7c15);
        for (size_t i = 0; i < size; i++)
            values[i] = (float)(gain ? 128 + bytes[i] / 8 : bytes[i] | 1) * step;
        sn_dtype_convert((char *)out + done * sn_dtype_size(dtype), dtype, values, SN_F32, size,
                         NULL);
    }
}
