/*
 * A sum, mean or maximum along the middle of [outer, count, inner]. A block takes C::LANES
 * neighbours of the last, and its other threads share the middle.
 */
#pragma once

#include "row_ops.cuh"

template <class C, class In> SN_DEVICE void reduce(const In *x, float *out, u32 count, u32 inner)
{
    __shared__ float totals[C::THREADS];
    u32 across = cdiv(inner, C::LANES),
        column = blockIdx.x % across * C::LANES + threadIdx.x % C::LANES;
    u64 outer = blockIdx.x / across;
    auto join = [](float a, float b) { return C::MAX ? maximum(a, b) : a + b; };
    float total = __uint_as_float(C::MAX ? 0xff800000 : 0);

    let_next_kernel_start();
    wait_for_previous_kernel();
#pragma unroll 8
    for (u32 k = threadIdx.x / C::LANES; column < inner && k < count; k += C::THREADS / C::LANES)
        total = join(total, float_of(x[(outer * count + k) * inner + column]));
    for (u32 half = C::THREADS / 2; half >= C::LANES; half /= 2) {
        if (threadIdx.x < 2 * half && threadIdx.x >= half)
            totals[threadIdx.x] = total;
        __syncthreads();
        if (threadIdx.x < half)
            total = join(total, totals[threadIdx.x + half]);
    }
    if (threadIdx.x < C::LANES && column < inner)
        out[outer * inner + column] = C::MEAN ? total / count : total;
}
