/*
 * The portable GEMM: one tile of C::M x C::N a block, through a ring of C::STAGES stages. Each warp
 * takes C::WARP_M x C::WARP_N of it. Any K and any width will do.
 */
#pragma once

#include "gemm.cuh"
#include "portable.cuh"

/* The rows that a block copies at once. */
template <class C> constexpr int PASS_OF = C::M / C::WARP_M *(C::N / C::WARP_N) * 4;

/* Gives `find(pass, step)`, where this thread's piece of x lies, for a tile's rows from `row`. */
template <class C> SN_DEVICE auto finder(const Matrix &x, u32 row, u32 rows)
{
    const real *first = (const real *)x.source + (u64)row * C::K + threadIdx.x % 8 * 8;

    return [first, left = (int)(rows - row)](int pass, int step) {
        return At<real>{first + (u64)pass * PASS_OF<C> * C::K + step * TILE_K,
                        pass * PASS_OF<C> < left};
    };
}

template <class C> SN_DEVICE auto finder(const Windows<C> &x, u32 row, u32 rows)
{
    struct {
        int x, y, line; /* `line` counts through all the pictures */
    } corners[C::M / PASS_OF<C>];

    SN_FOR (pass, C::M / PASS_OF<C>) {
        auto corner = x.corner(min(row + pass * PASS_OF<C>, rows - 1));

        corners[pass] = {corner.x, corner.y, corner.z * (int)x.height + corner.y};
    }
    return [=](int pass, int step) {
        auto tap = x.tap(step * TILE_K);
        u32 column = corners[pass].x + tap.x;
        bool there = column < x.width && (u32)(corners[pass].y + tap.y) < x.height;
        u32 pixel = there ? (corners[pass].line + tap.y) * x.width + column : 0;

        return At<real>{
            (const real *)x.source + (u64)pixel * C::CHANNELS + tap.z + threadIdx.x % 8 * 8, there};
    };
}

/* The scales of a thread's ROWS rows, which are 8 apart. Each step's are fetched a step ahead. */
template <int ROWS, int BLOCKS> struct Scales {
    const float *from;
    u32 row, rows;
    float now[BLOCKS][ROWS], next[BLOCKS][ROWS];

    SN_DEVICE void advance(bool more)
    {
        SN_FOR (b, BLOCKS) {
            SN_FOR (r, ROWS)
                now[b][r] = next[b][r], next[b][r] = more ? from[min(row + 8 * r, rows - 1)] : 0;
            from += rows;
        }
    }
};

template <class C, class Find> struct PortableGemm {
    static constexpr int ACROSS = C::N / C::WARP_N, PASS = PASS_OF<C>;
    static constexpr int WARP_COLUMNS = C::WARP_N / C::PRODUCTS, STEPS = cdiv(C::K, TILE_K);
    static constexpr u32 STAGE_BYTES = (C::M + C::N) * TILE_K * 2;
    static_assert(PASS == 16 || PASS == 32, "a pass must stay within one shuffled group");

    Find find_x;
    /* At this thread's first piece, with the number of rows that exist from there on. */
    const real *weights[C::PRODUCTS];
    int columns;

    static SN_DEVICE Tile<TILE_K> stage(int index)
    {
        return {shared_base() + index * STAGE_BYTES};
    }

    static SN_DEVICE void copy(int index, u32 row, const real *from, bool there, int step)
    {
        u32 to = stage(index).at(threadIdx.x / 8, threadIdx.x % 8, row);
        int left = C::K - step * TILE_K - (int)(threadIdx.x % 8) * 8;

        if constexpr (C::K % 8)
            copy_unaligned(to, from, there ? left : 0);
        else
            copy_async(to, from, there && (C::K % TILE_K == 0 || left > 0));
    }

    SN_DEVICE void copy_x(int index, int step) const
    {
        SN_FOR (pass, C::M / PASS) {
            At<real> at = find_x(pass, step);

            copy(index, pass * PASS, at.address, at.there, step);
        }
    }

    /* A warp's rows hold its columns of the first product, then the same of the second. */
    SN_DEVICE void copy_weights(int index, int step) const
    {
        SN_FOR (pass, C::N / PASS) {
            int row = pass * PASS, group = row / WARP_COLUMNS;
            int column = group / C::PRODUCTS * WARP_COLUMNS + shuffled(row % WARP_COLUMNS);

            copy(index, C::M + row,
                 weights[group % C::PRODUCTS] + (u64)column * C::K + step * TILE_K,
                 column < columns, step);
        }
    }

    /* Fills all stages but one. The weights need not wait for the previous kernel. */
    SN_DEVICE void start() const
    {
        if (!C::WEIGHTS_FIXED)
            wait_for_previous_kernel();
#pragma unroll 1
        for (int step = 0; step < min(C::STAGES - 1, STEPS); step++)
            copy_weights(step, step);
        wait_for_previous_kernel();
        let_next_kernel_start();
#pragma unroll 1
        for (int step = 0; step < C::STAGES - 1; step++) {
            if (step < STEPS)
                copy_x(step, step);
            commit_copies();
        }
    }

    struct Operands {
        u32 left[C::WARP_M / 16][4], right[C::WARP_N / 16][4];

        SN_DEVICE void load(int index, int k)
        {
            u32 warp = threadIdx.x / 32;

            SN_FOR (m, C::WARP_M / 16)
                stage(index).load_left(left[m], warp / ACROSS * C::WARP_M + 16 * m, k);
            SN_FOR (n, C::WARP_N / 16)
                stage(index).load_right(right[n], C::M + warp % ACROSS * C::WARP_N + 16 * n, k);
        }
    };

    /* Operands are read one slice of 16 ahead, across the stages' barrier too. */
    SN_DEVICE void run(float (&sums)[C::WARP_M / 16][C::WARP_N / 2],
                       Scales<C::WARP_M / 8, C::FP8 ? C::BLOCKS : 1> scales) const
    {
        Operands operands[2];
        int reading = 0, writing = C::STAGES - 1;

        start();
        if constexpr (C::FP8)
            scales.advance(true);
        wait_for_copies<C::STAGES - 2>();
        operands[0].load(reading, 0);
#pragma unroll 1
        for (int ahead = C::STAGES - 1; ahead < STEPS + C::STAGES - 1; ahead++) {
            if constexpr (C::FP8)
                scales.advance(ahead + 1 < STEPS + C::STAGES - 1);
            SN_FOR (k, 4) {
                if (k == 3) {
                    commit_copies();
                    wait_for_copies<C::STAGES - 2>();
                    writing = reading;
                    reading = reading + 1 == C::STAGES ? 0 : reading + 1;
                }
                operands[~k & 1].load(reading, (k + 1) % 4);
                if (k == 0 && ahead < STEPS)
                    copy_x(writing, ahead);
                if (k == 1 && ahead < STEPS)
                    copy_weights(writing, ahead);
                SN_FOR (m, C::WARP_M / 16)
                    SN_FOR (n, C::WARP_N / 16)
                        if constexpr (C::FP8)
                            multiply_scaled(sums[m] + 8 * n, operands[k & 1].left[m],
                                            operands[k & 1].right[n],
                                            scales.now[k * C::BLOCKS / 4] + 2 * m);
                        else
                            multiply(sums[m] + 8 * n, operands[k & 1].left[m],
                                     operands[k & 1].right[n]);
            }
        }
    }
};

/* `weight(i)` gives the `i`th weight, counting through the parts. */
template <class C, class... Parts, class X, class Weight, class Args>
SN_DEVICE void gemm(const X &x, Weight weight, u32 rows, const Args &args)
{
    constexpr u32 COLUMNS = C::N / C::PRODUCTS;
    Banded<16> tile(blockIdx.x, cdiv(rows, C::M), COLUMN_TILES<COLUMNS, Parts...>);
    u32 warp = threadIdx.x / 32, piece = threadIdx.x % 8 * 8;
    auto find_x = finder<C>(x, tile.row * C::M + threadIdx.x / 8, rows);
    using G = PortableGemm<C, decltype(find_x)>;
    u32 row = tile.row * C::M + warp / G::ACROSS * C::WARP_M + threadIdx.x % 32 / 4;
    G loop = {find_x};
    float sums[C::WARP_M / 16][C::WARP_N / 2] = {};

    with_part<COLUMNS, Parts...>(tile.column, [&](auto part, int place, u32 column) {
        column += shuffled(threadIdx.x / 8);
        loop.columns = part.WIDTH - (int)column;
        SN_FOR (product, C::PRODUCTS)
            loop.weights[product] = weight(place + product) + (u64)column * C::K + piece;
    });
    if constexpr (C::FP8)
        loop.run(sums, {x.scales, row, rows});
    else
        loop.run(sums, {});
    with_part<COLUMNS, Parts...>(tile.column, [&](auto part, int, u32 column) {
        SN_FOR (m, C::WARP_M / 16) {
            Epilogue<C, decltype(part), G::WARP_COLUMNS, 2> epilogue = {
                row + 16 * m, rows, column + warp % G::ACROSS * G::WARP_COLUMNS};

            epilogue.fetch_weights(args);
            epilogue.fetch(args);
            epilogue.finish(args, [&](int r, int i) { return sums[m][accumulator(r, i)]; });
        }
    });
}
