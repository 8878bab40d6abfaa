/* Row programs' loads and stores of fewer than 16 bits: encoded weights in, and e4m3 out. */
#pragma once

#include "decode.h"
#include "fragment.cuh"

/* `index(row, column)` gives a run's place in the weight, which lies after its header. */
template <u32 COLUMNS, class F, class Index>
SN_DEVICE Values<F> expanded(const F &f, const real *weight, u32 rows, Index index)
{
    const sn_encoded encoded = {*(const sn_encoding *)weight, rows, COLUMNS,
                                (const u8 *)weight + SN_ENCODED_HEADER};
    Values<F> out = {};

    SN_FOR (run, F::RUNS) {
        u64 at = f.holds(run * RUN) ? index(f.row, f.column(run * RUN)) : 0;

        if (encoded.encoding != SN_PLAIN)
            sn_decode_run(out.x + run * RUN, &encoded, at);
        else
            SN_FOR (i, RUN)
                out[run * RUN + i] = unpack(((const u32 *)encoded.bytes)[(at + i) / 2], i % 2);
    }
    return out;
}

SN_DEVICE u32 pack_scaled(const float *x, float scale)
{
    return pack_fp8(x[0] * scale, x[1] * scale, x[2] * scale, x[3] * scale);
}

/*
 * Stores part of [rows, WIDTH] as e4m3. Unless BLOCK is 0, each so many columns of a row are
 * divided by a scale of their own, and the scales follow the bytes as f32 [WIDTH / BLOCK, rows].
 */
template <u32 WIDTH, int BLOCK, class F>
SN_DEVICE void store_fp8(u8 *out, u32 rows, const F &f, const Values<F> &x)
{
    constexpr int LANES = BLOCK == WIDTH || F::STEP < BLOCK ? F::LANES : BLOCK / RUN;
    constexpr int SIZE = BLOCK ? cdiv(BLOCK, F::STEP) * RUN : RUN;

    SN_FOR (block, F::SIZE / SIZE) {
        bool there = f.live && f.holds(block * SIZE);
        float most = FP8_LEAST_RANGE, inverse = 1;

        if constexpr (BLOCK > 0) {
            SN_FOR (i, SIZE)
                most = fmaxf(most, f.holds(block * SIZE + i) ? fabsf(x[block * SIZE + i]) : 0);
            most = most_of_lanes<LANES>(most);
            inverse = FP8_MOST * fast_inverse(most);
            if (there && threadIdx.x % LANES == 0)
                ((float *)(out + (u64)rows *
                                     WIDTH))[(u64)(f.column(block * SIZE) / BLOCK) * rows + f.row] =
                    most * (1 / FP8_MOST);
        }
        SN_FOR (run, SIZE / RUN) {
            int i = block * SIZE + run * RUN;

            store_if(f.live && f.holds(i), out + (u64)f.row * WIDTH + f.first + f.offset(i),
                     uint2{pack_scaled(x.x + i, inverse), pack_scaled(x.x + i + 4, inverse)});
        }
    }
}
