/*
 * The epilogue of a GEMM whose sums cuBLASLt has left in memory. Four threads take C::N columns of
 * one row, as they would have from the tensor cores, so the same row programs serve.
 */
#pragma once

#include "gemm.cuh"

/* `sums(i)` gives those of the `i`th weight, counting through the parts. */
template <class C, class... Parts, class Sums, class Args>
SN_DEVICE void gemm(const real *, Sums sums, u32 rows, const Args &args)
{
    constexpr u32 ACROSS = COLUMN_TILES<C::CHUNK, Parts...>;

    wait_for_previous_kernel();
    let_next_kernel_start();
    with_part<C::CHUNK, Parts...>(blockIdx.x % ACROSS, [&](auto part, int place, u32 column) {
        using E = Epilogue<C, decltype(part), C::CHUNK, 1>;
        E epilogue = {blockIdx.x / ACROSS * C::M + threadIdx.x / 4, rows, column};
        Loaded<real, typename E::F> loaded[C::PRODUCTS];

        SN_FOR (product, C::PRODUCTS)
            load<VECTOR>(loaded[product], epilogue.at(0, 0), [&](u32 row, int at) {
                return At<real>{sums(place + product) + (u64)row * part.WIDTH + at, true};
            });
        epilogue.fetch_weights(args);
        epilogue.fetch(args);
        epilogue.programs[0].finish(epilogue.at(0, 0), args, loaded[0].widen(),
                                    loaded[C::PRODUCTS - 1].widen());
    });
}
