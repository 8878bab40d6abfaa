/*
 * As much of CUDA as the portable kernels use, on the host. Blocks run one after another, and a
 * block's threads are fibers that take turns at its barriers. That shows wrong indexing, fusion and
 * arithmetic. It shows no race, and nothing of the Hopper loops.
 */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#ifndef SN_BF16
#define SN_BF16 0
#endif
#define __device__
#define __global__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __sinf sinf
#define __cosf cosf

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};
struct alignas(16) float4 {
    float x, y, z, w;
};
struct alignas(16) longlong2 {
    long long x, y;
};
struct int2 {
    int x, y;
};

static struct {
    unsigned x, y, z;
} threadIdx, blockIdx, blockDim, gridDim;
alignas(1024) char shared_memory[227 << 10];

template <class A, class B> static constexpr auto min(A a, B b) -> decltype(a + b)
{
    return a < b ? a : b;
}

template <class A, class B> static constexpr auto max(A a, B b) -> decltype(a + b)
{
    return a > b ? a : b;
}

template <class To, class From> static To as(From from)
{
    return __builtin_bit_cast(To, from);
}

#define __uint_as_float(x) as<float>((unsigned)(x))
#define __float_as_uint(x) as<unsigned>((float)(x))
#define __fmul_rn(a, b) ((a) * (b))
#define rsqrtf(x) (1 / sqrtf(x))
#define __cvta_generic_to_shared(pointer) ((char *)(pointer)-shared_memory)

/* Threads */

enum { MOST_THREADS = 1024, STACK = 256 << 10 };

struct Meeting {
    unsigned members, arrived, round;
};

static struct {
    ucontext_t host, fibers[MOST_THREADS];
    bool ended[MOST_THREADS];
    Meeting all, warps[MOST_THREADS / 32];
    unsigned posted[2][MOST_THREADS]
                   [8]; /* by the warp's round, so one meeting an exchange will do */
    void (*kernel)();
    void **arguments;
} block;

static void close_if_whole(Meeting &m)
{
    if (m.arrived == m.members)
        m.arrived = 0, m.round++;
}

static void meet(Meeting &m)
{
    unsigned round = m.round;

    m.arrived++;
    close_if_whole(m);
    while (m.round == round)
        swapcontext(&block.fibers[threadIdx.x], &block.host);
}

static void __syncthreads()
{
    meet(block.all);
}

/* Posts this lane's words, and gives those of all 32. */
template <class... Words> static auto exchange(Words... words)
{
    Meeting &warp = block.warps[threadIdx.x / 32];
    auto lanes = block.posted[warp.round % 2] + threadIdx.x / 32 * 32;
    unsigned own[] = {as<unsigned>(words)...};

    memcpy(lanes[threadIdx.x % 32], own, sizeof own);
    meet(warp);
    return lanes;
}

template <class T> static T __shfl_xor_sync(unsigned, T x, int bits)
{
    return as<T>(exchange(x)[threadIdx.x % 32 ^ bits][0]);
}

template <class Join> static int join_lanes(int x, Join join)
{
    auto lanes = exchange(x);

    for (int lane = 0; lane < 32; lane++)
        x = join(x, (int)lanes[lane][0]);
    return x;
}

#define __reduce_min_sync(lanes, x) join_lanes(x, min<int, int>)
#define __reduce_max_sync(lanes, x) join_lanes(x, max<int, int>)
#define __all_sync(lanes, x) join_lanes(!!(x), min<int, int>)

static unsigned __ballot_sync(unsigned, bool x)
{
    return join_lanes((unsigned)x << threadIdx.x % 32, [](int a, int b) { return a | b; });
}

/* Instructions */

static float widened(unsigned bits)
{
    return SN_BF16 ? as<float>(bits << 16) : (float)as<_Float16>((uint16_t)bits);
}

static unsigned narrowed(float x)
{
    unsigned bits = as<unsigned>(x);

    return !SN_BF16 ? as<uint16_t>((_Float16)x)
           : x != x ? 0x7fff
                    : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

#define ptx_cvt_rn(out, high, low) (out = narrowed(high) << 16 | narrowed(low))
#define ptx_cvt_f32(out, bits) (out = widened(bits))
#define ptx_ex2_approx(x) (x = exp2f(x))
#define ptx_rcp_approx(x) (x = 1 / x)

/* cp.async's copy is done at once, so its commit and its wait do nothing. */
static void ptx_cp_async(int = 0)
{
}

static void ptx_cp_async(unsigned to, const void *from, int bytes)
{
    *(uint4 *)(shared_memory + to) = bytes ? *(const uint4 *)from : uint4{};
}

static void ptx_st_shared(unsigned to, unsigned a, unsigned b, unsigned c, unsigned d)
{
    *(uint4 *)(shared_memory + to) = {a, b, c, d};
}

template <bool TRANSPOSED>
static void load_matrices(unsigned &a, unsigned &b, unsigned &c, unsigned &d, unsigned address)
{
    auto rows = exchange(address);
    unsigned group = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2, *out[] = {&a, &b, &c, &d};

    for (int m = 0; m < 4; m++) {
        auto at = [&](int i) {
            unsigned row = TRANSPOSED ? pair + i : group, column = TRANSPOSED ? group : pair + i;

            return (unsigned)((const uint16_t *)(shared_memory + rows[8 * m + row][0]))[column];
        };

        *out[m] = at(0) | at(1) << 16;
    }
}

#define ptx_ldmatrix_sync load_matrices<false>
#define ptx_ldmatrix_sync_trans load_matrices<true>

/* m16n8k16: four words of the left operand, and then two of the right. */
template <class... Words>
static void ptx_mma_sync(float &d0, float &d1, float &d2, float &d3, Words... words)
{
    auto lanes = exchange(words...);
    unsigned group = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;
    float *sums[] = {&d0, &d1, &d2, &d3};

    for (int i = 0; i < 4; i++)
        for (int k = 0; k < 16; k++)
            *sums[i] +=
                widened(lanes[4 * group + k % 8 / 2][i / 2 + k / 8 * 2] >> k % 2 * 16 & 0xffff) *
                widened(lanes[4 * (pair + i % 2) + k % 8 / 2][4 + k / 8] >> k % 2 * 16 & 0xffff);
}

/* Launches */

static void run_fiber()
{
    Meeting &warp = block.warps[threadIdx.x / 32];

    block.kernel();
    block.ended[threadIdx.x] = true;
    block.all.members--, warp.members--;
    close_if_whole(block.all), close_if_whole(warp);
}

static void run_block(char *stacks)
{
    memset(shared_memory, 0xff, sizeof shared_memory);
    block.all = {blockDim.x};
    for (unsigned i = 0; i < blockDim.x; i++) {
        getcontext(&block.fibers[i]);
        block.fibers[i].uc_stack = {stacks + (size_t)i * STACK, 0, STACK};
        block.fibers[i].uc_link = &block.host;
        makecontext(&block.fibers[i], run_fiber, 0);
        block.ended[i] = false;
        block.warps[i / 32] = {i % 32 + 1};
    }
    while (block.all.members)
        for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++)
            if (!block.ended[threadIdx.x])
                swapcontext(&block.host, &block.fibers[threadIdx.x]);
}

template <class... Types> static void call_with_arguments(void (*kernel)(Types...))
{
    struct InOrder {
        InOrder(void (*call)(Types...), Types... values)
        {
            call(values...);
        }
    };
    void **next = block.arguments;

    InOrder{kernel, *(Types *)*next++...};
}

/* `sides` are the grid's and then the block's, which must be a line. */
static void run_grid(const unsigned *sides)
{
    char *stacks = (char *)malloc((size_t)sides[3] * STACK);

    gridDim = {sides[0], sides[1], sides[2]}, blockDim = {sides[3], 1, 1};
    for (blockIdx.z = 0; blockIdx.z < gridDim.z; blockIdx.z++)
        for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++)
            for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++)
                run_block(stacks);
    free(stacks);
}

#define SN_EMULATE(entry)                                                                          \
    extern "C" void sn_emulate(const unsigned *sides, void **arguments)                            \
    {                                                                                              \
        block.kernel = [] { call_with_arguments(entry); };                                         \
        block.arguments = arguments;                                                               \
        run_grid(sides);                                                                           \
    }
