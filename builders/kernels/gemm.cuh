/*
 * What the two GEMM loops share. A GEMM multiplies one x [rows, K] by the weights [WIDTH, K] of
 * each of its Parts, and runs that part's row program on the sums. With C::PRODUCTS == 2 its one
 * part has two weights, such as gate and up, and the program gets both sums.
 *
 * The tensor cores give a thread 2 columns out of every 8. Both loops therefore shuffle each 32
 * rows of a weight on the way into shared memory, so that the thread ends with 8 neighbouring
 * columns, which it can load and store as one vector.
 */
#pragma once

#include "row_ops.cuh"

constexpr int TILE_K = 64;

/* The weight's row that goes to this row of shared memory. */
SN_DEVICE constexpr u32 shuffled(u32 row)
{
    return (row & ~30u) | (row & 6) << 2 | (row & 24) >> 2;
}

/* Which accumulator holds a thread's `i`th value, of its upper or lower row. */
SN_DEVICE constexpr int accumulator(int lower, int i)
{
    return i / 2 * 4 + lower * 2 + i % 2;
}

template <u32 COLUMNS, class... Parts>
constexpr u32 COLUMN_TILES = (cdiv(Parts::WIDTH, COLUMNS) + ...);

/* Calls `use(Part(), its place among the parts, first column)` for a tile of COLUMNS columns. */
template <u32 COLUMNS, class Part, class... Rest, class Use>
SN_DEVICE void with_part(u32 tile, Use use, int place = 0)
{
    if constexpr (sizeof...(Rest) > 0)
        if (tile >= COLUMN_TILES<COLUMNS, Part>)
            return with_part<COLUMNS, Rest...>(tile - COLUMN_TILES<COLUMNS, Part>, use, place + 1);
    use(Part(), place, tile * COLUMNS);
}

/*
 * A thread's share of a warp's COLUMNS columns, in ROWS rows that are 8 apart. It goes C::CHUNK
 * columns at a time, and the caller fetches the first chunk's operands whenever it likes.
 */
template <class C, class Part, int COLUMNS, int ROWS> struct Epilogue {
    using F = Fragment<4, C::CHUNK / 32, Part::WIDTH % (C::N / C::PRODUCTS) == 0>;

    u32 row, rows, column;
    typename Part::template Row<F> programs[ROWS];

    SN_DEVICE F at(int r, int chunk) const
    {
        return {min(row + 8 * r, rows - 1), row + 8 * r < rows,
                (int)(column + threadIdx.x % 4 * RUN) + chunk * C::CHUNK, Part::WIDTH};
    }

    template <class Args> SN_DEVICE void fetch_weights(const Args &args, int chunk = 0)
    {
        SN_FOR (r, ROWS)
            programs[r].fetch_weights(at(r, chunk), args);
    }

    template <class Args> SN_DEVICE void fetch(const Args &args, int chunk = 0)
    {
        SN_FOR (r, ROWS)
            programs[r].fetch(at(r, chunk), args);
    }

    /* `sum(r, i)` is the thread's `i`th value in row `r`; the second product follows the first. */
    template <class Args, class Sum> SN_DEVICE void finish(const Args &args, Sum sum)
    {
        SN_FOR (chunk, COLUMNS / C::CHUNK) {
            if (chunk) {
                fetch_weights(args, chunk);
                fetch(args, chunk);
            }
            SN_FOR (r, ROWS) {
                Values<F> sums[2] = {};

                SN_FOR (product, C::PRODUCTS)
                    SN_FOR (i, F::SIZE)
                        sums[product][i] = sum(r, product * COLUMNS / 4 + chunk * F::SIZE + i);
                programs[r].finish(at(r, chunk), args, sums[0], sums[1]);
            }
        }
    }
};
