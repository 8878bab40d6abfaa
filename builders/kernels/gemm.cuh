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

/*
 * The two forms of x. `source` is a tensor map or an address, as the loop needs. In fp8, C::K
 * counts pairs of elements, so that a step is as many bytes, and C::BLOCKS blocks of a row's scales
 * (narrow.cuh).
 */
struct Matrix {
    const void *source;
    const float *scales;
};

/* An image [batch, height, width, C::CHANNELS], whose windows at [down, across] places are the
 * rows. */
template <class C> struct Windows {
    const void *source;
    u32 height, width, down, across;

    struct Point {
        int x, y, z;
    };

    /* Where a row's window starts, and in which picture. */
    SN_DEVICE Point corner(u32 row) const
    {
        return {(int)(row % across * C::STRIDE_X) - C::BEFORE_X,
                (int)(row / across % down * C::STRIDE_Y) - C::BEFORE_Y, (int)(row / across / down)};
    }

    /* How far from there a column lies, and in which channel. */
    static SN_DEVICE Point tap(u32 k)
    {
        return {(int)(k / C::CHANNELS % C::TAPS_X * C::DILATION_X),
                (int)(k / C::CHANNELS / C::TAPS_X * C::DILATION_Y), (int)(k % C::CHANNELS)};
    }
};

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
 * WITHIN says that no tile passes the part's last column.
 */
template <class C, class Part, int COLUMNS, int ROWS, bool WITHIN = false> struct Epilogue {
    using F = Fragment<4, C::CHUNK / 32, WITHIN || Part::WIDTH % (C::N / C::PRODUCTS) == 0>;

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

    template <class Args> SN_DEVICE void hint_weights(const Args &args) const
    {
        Hint hint = {{min(row, rows - 1), true, (int)(column + threadIdx.x % 32 * RUN),
                      min((int)column + COLUMNS, Part::WIDTH)}};

        typename Part::template Row<Hint>().fetch_weights(hint, args);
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
