/*
 * The row kernel: norms, embeddings and whatever else no GEMM took as its epilogue.
 *
 * C has THREADS, LANES and RUNS, and CHUNK, the columns that LANES threads share. Each Part has a
 * WIDTH and a row program, and takes one layer of the grid.
 */
#pragma once

#include "row_ops.cuh"

template <class C, class Part, class Args> SN_DEVICE void run_rows(u32 rows, const Args &args)
{
    constexpr u32 CHUNKS = cdiv(Part::WIDTH, C::CHUNK);
    using F = Fragment<C::LANES, C::RUNS,
                       Part::WIDTH % C::CHUNK == 0 && C::CHUNK == C::LANES * C::RUNS * RUN>;
    u32 team = blockIdx.x * (C::THREADS / C::LANES) + threadIdx.x / C::LANES, row = team / CHUNKS;
    int start = team % CHUNKS * C::CHUNK;
    F f = {min(row, rows - 1), row < rows, start + (int)(threadIdx.x % C::LANES) * RUN,
           min(start + C::CHUNK, Part::WIDTH)};
    typename Part::template Row<F> program;

    /* This kernel takes little room, so the next one can fetch its weights beside it. */
    let_next_kernel_start();
    program.fetch_weights(f, args);
    wait_for_previous_kernel();
    program.fetch(f, args);
    program.finish(f, args, {}, {});
}

template <class C, class... Parts, class Args> SN_DEVICE void rows(u32 count, const Args &args)
{
    u32 part = 0;

    ((sizeof...(Parts) == 1 || blockIdx.y == part++ ? run_rows<C, Parts>(count, args) : void()),
     ...);
}
