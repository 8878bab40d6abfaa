/*
 * The decoder of each encoding of a weight (docs/precision.md). Kernels include this file too, so
 * it is both C and CUDA, and includes nothing.
 */
#pragma once

#ifdef SN_DEVICE
#define SN_DECODER SN_DEVICE
#else
#define SN_DECODER static inline
#endif

/* Packages hold these numbers in their kernels, so a new encoding goes last. */
typedef enum sn_encoding {
    SN_PLAIN,
    SN_Q8_ROW,
    SN_Q8_2F,
    SN_Q4_TILED,
    SN_Q8_0,
    SN_Q4_0,
    SN_Q4_1,
    SN_Q5_0,
    SN_Q5_1,
    SN_Q4_K,
    SN_Q5_K,
    SN_Q6_K,
    SN_ENCODINGS,
} sn_encoding;

/* On the card a weight follows a header, which starts with its encoding. */
enum { SN_ENCODED_HEADER = 256, SN_RUN = 8 };

typedef struct sn_encoded {
    sn_encoding encoding;
    unsigned long long rows, columns;
    const unsigned char *bytes;
} sn_encoded;

/* A finite f16. */
SN_DECODER float sn_decode_half(const unsigned char *at)
{
    union {
        unsigned bits;
        float number;
    } wide = {(at[1] & 128U) << 24 | (at[1] & 127U) << 21 | (unsigned)at[0] << 13};

    return wide.number * 0x1p112f;
}

SN_DECODER void sn_decode_q8(float *out, const sn_encoded *w, unsigned long long first)
{
    const unsigned char *scales = w->bytes + w->rows * w->columns;
    float scale = sn_decode_half(scales + 2 * (first / w->columns));

    scales += 2 * (w->rows + first % w->columns);
    for (int i = 0; i < SN_RUN; i++, scales += 2)
        out[i] = (float)(signed char)w->bytes[first + i] * scale *
                 (w->encoding == SN_Q8_2F ? sn_decode_half(scales) : 1);
}

SN_DECODER void sn_decode_q4_tiled(float *out, const sn_encoded *w, unsigned long long first)
{
    unsigned long long row = first / w->columns, bit = first % w->columns / 32 * 5;
    const unsigned char *ladders = w->bytes + w->rows * w->columns / 2, *ladder = ladders + 4 * row;
    const unsigned char *codes =
        ladders + 4 * w->rows + row * ((w->columns / 32 * 5 + 7) / 8) + bit / 8;
    int code = (codes[0] | (bit % 8 > 3 ? codes[1] << 8 : 0)) >> bit % 8 & 31;
    float scale = exp2f(sn_decode_half(ladder) + (float)code * sn_decode_half(ladder + 2));

    for (int i = 0; i < SN_RUN; i++)
        out[i] = (float)((w->bytes[first / 2 + i / 2] >> i % 2 * 4 & 15) - 8) * scale;
}

SN_DECODER void sn_decode_q8_0(float *out, const unsigned char *block, unsigned first)
{
    for (int i = 0; i < SN_RUN; i++)
        out[i] = (float)(signed char)block[2 + first + i] * sn_decode_half(block);
}

/* Blocks of 32: a scale, perhaps a least value, perhaps the fifth bits, and then the nibbles. */
SN_DECODER void sn_decode_small(float *out, const unsigned char *blocks, unsigned long long at,
                                int least, int fifth)
{
    const unsigned char *block = blocks + at / 32 * (unsigned)(18 + 2 * least + 4 * fifth);
    const unsigned char *fifths = block + (least ? 4 : 2), *nibbles = fifths + (fifth ? 4 : 0);
    unsigned first = at % 32;

    for (int i = 0; i < SN_RUN; i++) {
        int q = (nibbles[first % 16 + i] >> first / 16 * 4 & 15) |
                (fifth ? (fifths[first / 8] >> i & 1) << 4 : 0);

        out[i] = least ? (float)q * sn_decode_half(block) + sn_decode_half(block + 2)
                       : (float)(q - (8 << fifth)) * sn_decode_half(block);
    }
}

/* Blocks of 256, in which each 32 have a scale and an offset of 6 bits. */
SN_DECODER void sn_decode_k(float *out, const unsigned char *block, unsigned first, int fifth)
{
    unsigned group = first / 32, lane = first % 32;
    const unsigned char *s = block + 4 + group,
                        *nibbles = block + (fifth ? 48 : 16) + (group / 2 * 32 + lane);
    int scale = group < 4 ? s[0] & 63 : (s[4] & 15) | s[-4] >> 6 << 4;
    int offset = group < 4 ? s[4] & 63 : s[4] >> 4 | s[0] >> 6 << 4;

    for (int i = 0; i < SN_RUN; i++) {
        int q = (nibbles[i] >> group % 2 * 4 & 15) |
                (fifth ? (block[16 + lane + i] >> group & 1) << 4 : 0);

        out[i] = sn_decode_half(block) * (float)scale * (float)q -
                 sn_decode_half(block + 2) * (float)offset;
    }
}

SN_DECODER void sn_decode_q6_k(float *out, const unsigned char *block, unsigned first)
{
    unsigned half = first / 128, quarter = first / 32 % 4, lane = first % 32;
    const unsigned char *low = block + (half * 64 + quarter % 2 * 32 + lane),
                        *high = block + (128 + half * 32 + lane);
    float scale = sn_decode_half(block + 208) * (float)(signed char)block[192 + first / 16];

    for (int i = 0; i < SN_RUN; i++)
        out[i] =
            scale *
            (float)(((low[i] >> quarter / 2 * 4 & 15) | (high[i] >> 2 * quarter & 3) << 4) - 32);
}

/* SN_RUN elements from `first`, which is a multiple of that and counts through the rows. */
SN_DECODER void sn_decode_run(float *out, const sn_encoded *w, unsigned long long first)
{
    sn_encoding e = w->encoding;

    if (e == SN_Q8_ROW || e == SN_Q8_2F)
        sn_decode_q8(out, w, first);
    else if (e == SN_Q4_TILED)
        sn_decode_q4_tiled(out, w, first);
    else if (e == SN_Q8_0)
        sn_decode_q8_0(out, w->bytes + first / 32 * 34, first % 32);
    else if (e < SN_Q4_K)
        sn_decode_small(out, w->bytes, first, e == SN_Q4_1 || e == SN_Q5_1, e >= SN_Q5_0);
    else if (e < SN_Q6_K)
        sn_decode_k(out, w->bytes + first / 256 * (e == SN_Q5_K ? 176 : 144), first % 256,
                    e == SN_Q5_K);
    else
        sn_decode_q6_k(out, w->bytes + first / 256 * 210, first % 256);
}
