/*
 * Products whose sides may all be ranges: out [M, N] from a [M, K] and b [N, K], for each of a
 * stack. Four warps share a tile of 64 x 64. It is the general case, and not tuned as the GEMM is.
 */
#pragma once

#include "portable.cuh"

/* 64 columns from `first` of up to 64 rows, with zeros past either edge. */
SN_DEVICE void copy_tile(Tile<64> to, const real *from, int rows, u32 depth, u32 first)
{
    u32 row = threadIdx.x / 8, column = first + threadIdx.x % 8 * 8;

    SN_FOR (pass, 4) {
        const real *piece = from + (u64)(row + 16 * pass) * depth + column;
        int count = (int)row + 16 * pass < rows ? (int)(depth - column) : 0;

        if (depth % 8)
            copy_unaligned(to.at(row, threadIdx.x % 8, 16 * pass), piece, count);
        else
            copy_async(to.at(row, threadIdx.x % 8, 16 * pass), piece, count > 0);
    }
}

SN_DEVICE void matmul(const real *a, const real *b, float *out, u32 m, u32 n, u32 depth)
{
    const Tile<64> lefts = {shared_base()}, rights = {lefts.at(0, 0, 64)};
    u32 across = cdiv(n, 64), down = cdiv(m, 64), own = threadIdx.x / 32 * 16;
    u32 top = blockIdx.x / across % down * 64, side = blockIdx.x % across * 64, left[4], right[4];
    u64 index = blockIdx.x / across / down;
    float sums[32] = {};

    wait_for_previous_kernel();
    let_next_kernel_start();
    for (u32 first = 0; first < depth; first += 64) {
        __syncthreads();
        copy_tile(lefts, a + (index * m + top) * depth, m - top, depth, first);
        copy_tile(rights, b + (index * n + side) * depth, n - side, depth, first);
        commit_copies();
        wait_for_copies<0>();
        SN_FOR (step, 4) {
            lefts.load_left(left, own, step);
            SN_FOR (j, 4) {
                rights.load_right(right, 16 * j, step);
                multiply(sums + 8 * j, left, right);
            }
        }
    }
    SN_FOR (i, 32) {
        u32 row = top + own + threadIdx.x % 32 / 4 + i / 2 % 2 * 8;
        u32 column = side + i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2;

        if (row < m && column < n)
            out[(index * m + row) * n + column] = sums[i];
    }
}
