#include "builders/quantize/encode.h"

#include <string.h>

#include "runtime/base/dtype.h"

enum { GROUP = 32, TOP_CODE = 31 };
static const float LEAST_HALF = 0x1p-24f;

typedef struct encoding {
    sn_encoded w;
    unsigned char *out;
    float *row;      /* the one in hand */
    float *divisors; /* of the columns in Q8_2f; of the row's groups in Q4TiledP, as log2 */
    sn_error *err;
} encoding;

bool sn_encoding_is_written(sn_encoding which)
{
    return which >= SN_Q8_ROW && which <= SN_Q4_TILED;
}

/* Writes `*x` as f16, and leaves in it what a reader will get. */
static sn_status put_half(unsigned char *at, float *x, sn_error *err)
{
    SN_TRY(sn_dtype_convert(at, SN_F16, x, SN_F32, 1, err));
    *x = sn_decode_half(at);
    return SN_OK;
}

static float largest(const float *x, size_t count)
{
    float most = 0;

    for (size_t i = 0; i < count; i++)
        most = fabsf(x[i]) > most ? fabsf(x[i]) : most;
    return most;
}

static int nearest(float x, float least, float most)
{
    static const float ROUNDER = 0x1.8p23f; /* adding it leaves no bits for a fraction */

    return (int)((x < least ? least : x > most ? most : x) + ROUNDER - ROUNDER);
}

static sn_status read_row(const encoding *e, const sn_stored *weight, size_t row)
{
    bool finite = true;

    SN_TRY(sn_stored_read(e->row, weight, row * e->w.columns, e->w.columns, e->err));
    for (size_t i = 0; i < e->w.columns; i++)
        finite &= isfinite(e->row[i]);
    return finite ? SN_OK : sn_fail(e->err, SN_ERR_INVALID, "it holds a NaN or an infinity");
}

static sn_status scale_columns(const encoding *e, const sn_stored *weight)
{
    unsigned char *scales = e->out + e->w.rows * (e->w.columns + 2);

    for (size_t row = 0; row < e->w.rows; row++) {
        SN_TRY(read_row(e, weight, row));
        for (size_t i = 0; i < e->w.columns; i++)
            e->divisors[i] += e->row[i] * e->row[i];
    }
    for (size_t i = 0; i < e->w.columns; i++) {
        e->divisors[i] = fmaxf(LEAST_HALF, sqrtf(e->divisors[i] / (float)e->w.rows));
        SN_TRY(put_half(scales + 2 * i, &e->divisors[i], e->err));
    }
    return SN_OK;
}

static sn_status encode_q8(const encoding *e, size_t row, float *spare)
{
    size_t columns = e->w.columns;
    float scale;

    for (size_t i = 0; i < columns; i++)
        spare[i] = e->w.encoding == SN_Q8_2F ? e->row[i] / e->divisors[i] : e->row[i];
    scale = fmaxf(LEAST_HALF, largest(spare, columns) / 127);
    SN_TRY(put_half(e->out + e->w.rows * columns + 2 * row, &scale, e->err));
    for (size_t i = 0; i < columns; i++)
        e->out[row * columns + i] = (unsigned char)nearest(spare[i] / scale, -127, 127);
    return SN_OK;
}

static sn_status encode_q4(const encoding *e, size_t row)
{
    size_t columns = e->w.columns, groups = columns / GROUP;
    unsigned char *ladders = e->out + e->w.rows * columns / 2,
                  *nibbles = e->out + row * columns / 2;
    unsigned char *codes = ladders + 4 * e->w.rows + row * ((5 * groups + 7) / 8);
    float low = INFINITY, high = -INFINITY, step;

    for (size_t g = 0; g < groups; g++)
        if (isfinite(e->divisors[g] = log2f(largest(e->row + g * GROUP, GROUP) / 7)))
            low = fminf(low, e->divisors[g]), high = fmaxf(high, e->divisors[g]);
    low = isfinite(low) ? low : 0;
    SN_TRY(put_half(ladders + 4 * row, &low, e->err));
    step = fmaxf(LEAST_HALF, (high - low) / TOP_CODE);
    SN_TRY(put_half(ladders + 4 * row + 2, &step, e->err));
    for (size_t g = 0; g < groups; g++) {
        int code = nearest((e->divisors[g] - low) / step, 0, TOP_CODE);
        float scale = fmaxf(0x1p-126f, exp2f(low + (float)code * step));

        for (size_t bit = 5 * g; bit < 5 * g + 5; bit++, code >>= 1)
            codes[bit / 8] |= (code & 1) << bit % 8;
        for (size_t i = g * GROUP; i < (g + 1) * GROUP; i += 2)
            nibbles[i / 2] = (nearest(e->row[i] / scale, -8, 7) + 8) |
                             (nearest(e->row[i + 1] / scale, -8, 7) + 8) << 4;
    }
    return SN_OK;
}

sn_status sn_encode(unsigned char *out, double *error, sn_encoding which, const sn_stored *weight,
                    sn_arena *scratch, sn_error *err)
{
    sn_encoded w = sn_encoded_of(which, &weight->tensor);
    encoding e = {w, out, SN_NEW(scratch, float, w.columns), SN_NEW(scratch, float, w.columns),
                  err};
    float *spare = SN_NEW(scratch, float, w.columns);
    double lost = 0, whole = 0;

    e.w.bytes = out;
    if (which == SN_Q8_2F)
        SN_TRY(scale_columns(&e, weight));
    for (size_t row = 0; row < w.rows; row++) {
        SN_TRY(read_row(&e, weight, row));
        SN_TRY(which == SN_Q4_TILED ? encode_q4(&e, row) : encode_q8(&e, row, spare));
        sn_decode(spare, e.w, row * w.columns, w.columns);
        for (size_t i = 0; i < w.columns; i++)
            lost += (double)(spare[i] - e.row[i]) * (spare[i] - e.row[i]),
                whole += (double)e.row[i] * e.row[i];
    }
    *error = lost == 0 ? 0 : sqrt(lost / whole);
    return SN_OK;
}
