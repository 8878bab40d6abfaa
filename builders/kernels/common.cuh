/*
 * What every kernel needs. The kernels include no toolkit header, so NVRTC alone compiles them, and
 * quickly. The including program defines SN_BF16 as 0 or 1.
 */
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define SN_DEVICE __device__ __forceinline__
#define SN_FOR(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

/* The graph's 16-bit float, as its bits. */
typedef u16 real;
#if SN_BF16
#define SN_REAL "bf16"
#else
#define SN_REAL "f16"
#endif

constexpr u32 ALL_LANES = 0xffffffff;
constexpr int FP8_BLOCK = 128; /* columns of e4m3 that share a scale */
constexpr int ONES_ROWS = 8;   /* that follow each head of values in e4m3 (narrow_values.cuh) */
constexpr float FP8_MOST = 448, FP8_LEAST_RANGE = 1e-20f;

SN_DEVICE constexpr u32 cdiv(u32 a, u32 b)
{
    return (a + b - 1) / b;
}

SN_DEVICE u32 pack(float low, float high)
{
    u32 pair;

    asm("cvt.rn." SN_REAL "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

SN_DEVICE u32 pack_fp8(float low, float high)
{
    u16 pair;

    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    return pair;
}

SN_DEVICE u32 pack_fp8(float a, float b, float c, float d)
{
    return pack_fp8(a, b) | pack_fp8(c, d) << 16;
}

SN_DEVICE float unpack(u32 pair, int which)
{
#if SN_BF16
    return __uint_as_float(which ? pair & 0xffff0000 : pair << 16);
#else
    float value;

    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((u16)(pair >> 16 * which)));
    return value;
#endif
}

SN_DEVICE float fast_exp2(float x)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

SN_DEVICE float fast_inverse(float x)
{
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

/* Joins the values of LANES neighbouring threads. More than a warp's must be the whole block. */
template <int LANES, class Join> SN_DEVICE float reduce_lanes(float x, Join join)
{
    SN_FOR (bit, 5)
        if (1 << bit < LANES)
            x = join(x, __shfl_xor_sync(ALL_LANES, x, 1 << bit));
    if constexpr (LANES > 32) {
        __shared__ float parts[LANES / 32];

        parts[threadIdx.x / 32] = x;
        __syncthreads();
        SN_FOR (warp, LANES / 32)
            x = warp ? join(x, parts[warp]) : parts[0];
        __syncthreads();
    }
    return x;
}

template <int LANES> SN_DEVICE float sum_lanes(float x)
{
    return reduce_lanes<LANES>(x, [](float a, float b) { return a + b; });
}

template <int LANES> SN_DEVICE float most_of_lanes(float x)
{
    return reduce_lanes<LANES>(x, [](float a, float b) { return fmaxf(a, b); });
}

/* A branch here would keep a row's arithmetic from running between its stores, and spill it. */
SN_DEVICE void store_if(bool wanted, void *to, uint4 x)
{
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v4.b32 [%1], {%2, %3, %4, %5}; }" ::"r"(
            (u32)wanted),
        "l"(to), "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w));
}

SN_DEVICE void store_if(bool wanted, void *to, uint2 x)
{
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v2.b32 [%1], {%2, %3}; }" ::"r"(
            (u32)wanted),
        "l"(to), "r"(x.x), "r"(x.y));
}

/* Asks for what a load will soon want, at the cost of no register. */
SN_DEVICE void prefetch(const void *address)
{
    asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

/* The first byte of dynamic shared memory, aligned as the widest swizzle needs. */
SN_DEVICE u32 shared_base()
{
    extern __shared__ __align__(1024) char shared_memory[];

    return (u32)__cvta_generic_to_shared(shared_memory);
}

/*
 * From sm_90 a kernel starts while the one before it still runs. Until it has waited it may read
 * weights and nothing else, and may write nothing. No pointer here is __restrict__, which would let
 * loads move above the wait.
 */
SN_DEVICE void wait_for_previous_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

SN_DEVICE void let_next_kernel_start()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/* Walks a grid in bands of BAND rows, down each column, so that blocks in flight share operands. */
template <u32 BAND> struct Banded {
    u32 row, column;

    SN_DEVICE Banded(u32 index, u32 rows, u32 columns)
    {
        u32 first = index / (BAND * columns) * BAND, height = min(BAND, rows - first);

        index -= first * columns;
        column = index / height;
        row = first + index - column * height;
    }
};
