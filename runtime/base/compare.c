#include "runtime/base/compare.h"

#include <math.h>
#include <sys/param.h>

#include "runtime/base/dtype.h"

enum { CHUNK = 2048 };

static bool widen(float *out, const sn_tensor *tensor, size_t first, size_t count)
{
    return !sn_dtype_convert(out, SN_F32,
                             (const char *)tensor->data + first * sn_dtype_size(tensor->dtype),
                             tensor->dtype, count, NULL);
}

double sn_tensor_error(const sn_tensor *got, const sn_tensor *wanted)
{
    size_t total = sn_tensor_count(wanted);
    double error = 0, size = 0;
    float a[CHUNK], b[CHUNK];

    for (size_t first = 0, count; first < total; first += count) {
        count = MIN(CHUNK, total - first);
        if (!widen(a, got, first, count) || !widen(b, wanted, first, count))
            return INFINITY;
        for (size_t i = 0; i < count; i++) {
            double difference = (double)a[i] - b[i];

            if (isfinite(difference))
                error += difference * difference, size += (double)b[i] * b[i];
            else if (a[i] != b[i] && !(isnan(a[i]) && isnan(b[i])))
                return INFINITY;
        }
    }
    return error == 0 ? 0 : sqrt(error / size);
}

double sn_dtype_tolerance(sn_dtype dtype)
{
    return dtype == SN_BF16 ? 5e-2 : dtype == SN_F16 ? 1e-2 : sn_dtype_is_float(dtype) ? 1e-3 : 0;
}

double sn_axes_tolerance(const cJSON *axes)
{
    const char *tag = cJSON_GetStringValue(sn_json_get(axes, "dtype"));
    sn_dtype dtype;

    return tag && sn_dtype_parse(&dtype, tag) ? sn_dtype_tolerance(dtype) : 0.2; /* fp8 */
}
