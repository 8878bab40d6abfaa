/* The instructions of the portable loops, for sm_80 and up: cp.async, ldmatrix and mma.sync. */
#pragma once

#include "common.cuh"

/* Copies 16 bytes, or writes zeros and reads nothing. */
SN_DEVICE void copy_async(u32 to, const real *from, bool there)
{
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                 "r"(there ? 16 : 0)
                 : "memory");
}

/* The same from any address, for the first `count` elements, and done when it returns. */
SN_DEVICE void copy_unaligned(u32 to, const real *from, int count)
{
    u32 words[4] = {};

    SN_FOR (i, 8)
        words[i / 2] |= (i < count ? from[i] : 0u) << 16 * (i % 2);
    asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(words[0]), "r"(words[1]),
                 "r"(words[2]), "r"(words[3])
                 : "memory");
}

SN_DEVICE void commit_copies()
{
    asm volatile("cp.async.commit_group;" ::: "memory");
}

/* Waits until the whole block has at most PENDING groups of copies left. */
template <int PENDING> SN_DEVICE void wait_for_copies()
{
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
    __syncthreads();
}

/* Rows of WIDTH elements in shared memory, as pieces of 8 that are swizzled over the banks. */
template <int WIDTH> struct Tile {
    static constexpr u32 PIECES = WIDTH / 8, ROW_BYTES = WIDTH * 2;

    u32 base;

    /* `rows` more, a multiple of 8, keep the swizzle, so they fold into the instruction. */
    SN_DEVICE u32 at(u32 row, u32 piece, u32 rows = 0) const
    {
        u32 swizzle = PIECES < 8 ? row / 2 % 4 : row % 8;

        return base + row * ROW_BYTES + (piece ^ swizzle) * 16 + rows * ROW_BYTES;
    }

    /* 16 rows by 16 columns, as the left operand. */
    SN_DEVICE void load_left(u32 (&out)[4], u32 rows, u32 step) const
    {
        u32 lane = threadIdx.x % 32;

        load(out, at(lane % 16, 2 * step + lane / 16, rows));
    }

    /* The same as two right operands, each for 8 of the rows. */
    SN_DEVICE void load_right(u32 (&out)[4], u32 rows, u32 step) const
    {
        u32 lane = threadIdx.x % 32;

        load(out, at(lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2, rows));
    }

    /* The same where the product runs down the rows: each operand is for 8 of the columns. */
    SN_DEVICE void load_transposed(u32 (&out)[4], u32 rows, u32 step) const
    {
        u32 lane = threadIdx.x % 32;

        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                     : "r"(at(lane % 16, 2 * step + lane / 16, rows))
                     : "memory");
    }

    static SN_DEVICE void load(u32 (&out)[4], u32 address)
    {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                     : "r"(address)
                     : "memory");
    }
};

/* Adds a 16 x 16 by 16 x 16 product to 8 accumulators. */
SN_DEVICE void multiply(float *sums, const u32 *left, const u32 (&right)[4])
{
    SN_FOR (half, 2) {
        float *d = sums + 4 * half;

        asm("mma.sync.aligned.m16n8k16.row.col.f32." SN_REAL "." SN_REAL ".f32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
            : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[2 * half]),
              "r"(right[2 * half + 1]));
    }
}

/* The same for 16 x 32 by 32 x 16 in e4m3. */
SN_DEVICE void multiply_fp8(float *sums, const u32 *left, const u32 (&right)[4])
{
    SN_FOR (half, 2) {
        float *d = sums + 4 * half;

        asm("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
            : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[2 * half]),
              "r"(right[2 * half + 1]));
    }
}

/* The same, times a scale for the upper row and one for the lower. */
SN_DEVICE void multiply_scaled(float *sums, const u32 *left, const u32 (&right)[4],
                               const float *scales)
{
    float products[8] = {};

    multiply_fp8(products, left, right);
    SN_FOR (i, 8)
        sums[i] = fmaf(products[i], scales[i / 2 % 2], sums[i]);
}
