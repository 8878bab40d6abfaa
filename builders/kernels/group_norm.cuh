/*
 * A group norm's statistics, of x [batch, places, channels]. Each chunk of C::CHUNK places gives a
 * mean and the squares about it, so that a large mean costs the variance no accuracy.
 */
#pragma once

#include "row_ops.cuh"

/* A block takes C::COLUMNS channels of one chunk, and writes [batch, chunks, 2, channels]. */
template <class C> SN_DEVICE void moments(const real *x, float *out, u32 places, u32 channels)
{
    constexpr int LANES = C::COLUMNS / RUN, DOWN = C::THREADS / LANES;
    __shared__ float totals[2][C::THREADS / 32][C::COLUMNS];
    u32 across = cdiv(channels, C::COLUMNS), chunk = blockIdx.x / across,
        side = blockIdx.x % across * C::COLUMNS;
    u32 count = min(places - chunk * C::CHUNK, (u32)C::CHUNK), own = threadIdx.x % LANES * RUN;
    using F = Fragment<LANES, 1, false>;
    const F f = {0, true, (int)(side + own), (int)channels};
    float sums[2][RUN] = {};

    x += ((u64)blockIdx.y * places + chunk * C::CHUNK) * channels;
    auto row = [&](u32 place) {
        Loaded<real, F> loaded;

        load<VECTOR>(loaded, f, [&](u32, int column) {
            return At<real>{x + (place < count ? place : 0) * channels + column, true};
        });
        return loaded.widen();
    };

    let_next_kernel_start();
    wait_for_previous_kernel();
    /* Sums are taken about the first place, which also stands in for those past the end. */
    Values<F> first = row(0);

    SN_FOR (pass, C::CHUNK / DOWN) {
        Values<F> next = row(pass * DOWN + threadIdx.x / LANES);

        SN_FOR (i, RUN)
            sums[0][i] += next[i] - first[i],
                sums[1][i] += (next[i] - first[i]) * (next[i] - first[i]);
    }
    SN_FOR (i, 2 * RUN) {
        float sum = sums[i / RUN][i % RUN];

        for (int bit = LANES; bit < 32; bit *= 2)
            sum += __shfl_xor_sync(ALL_LANES, sum, bit);
        if (threadIdx.x % 32 < LANES)
            totals[i / RUN][threadIdx.x / 32][own + i % RUN] = sum;
    }
    __syncthreads();
    if (u32 channel = side + threadIdx.x; threadIdx.x < C::COLUMNS && channel < channels) {
        float sum = 0, squares = 0;

        SN_FOR (warp, C::THREADS / 32)
            sum += totals[0][warp][threadIdx.x], squares += totals[1][warp][threadIdx.x];
        out += ((u64)blockIdx.y * (gridDim.x / across) + chunk) * 2 * channels + channel;
        out[0] = unpack(x[channel], 0) + sum / count;
        out[channels] = fmaxf(0, squares - sum * sum / count);
    }
}

/* A block takes one sample's group, and writes its part of [batch, 2, channels]. */
template <class C, class Weight, class Bias>
SN_DEVICE void group_terms(const float *moments, const Weight *weight, const Bias *bias, float *out,
                           u32 places, u32 channels, float eps)
{
    u32 chunks = cdiv(places, C::CHUNK), width = channels / gridDim.x, first = blockIdx.x * width;
    auto average = [&](auto term) {
        float sum = 0;

        for (u32 i = threadIdx.x; i < chunks * width; i += C::THREADS)
            sum += term(moments + ((u64)blockIdx.y * chunks + i / width) * 2 * channels + first +
                            i % width,
                        (float)min(places - i / width * C::CHUNK, (u32)C::CHUNK));
        return sum_lanes<C::THREADS>(sum) / ((float)places * width);
    };

    let_next_kernel_start();
    wait_for_previous_kernel();
    float mean = average([](const float *own, float count) { return count * *own; });
    float variance = average([&](const float *own, float count) {
        return own[channels] + count * (*own - mean) * (*own - mean);
    });

    out += (u64)blockIdx.y * 2 * channels;
    for (u32 i = first + threadIdx.x; i < first + width; i += C::THREADS) {
        float scale = rsqrtf(variance + eps) * (weight ? float_of(weight[i]) : 1);

        out[i] = scale;
        out[channels + i] = (bias ? float_of(bias[i]) : 0) - mean * scale;
    }
}
