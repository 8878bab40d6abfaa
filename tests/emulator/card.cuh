/*
 * As much of CUDA as the portable kernels use, on the host. Clusters run one after another, and a
 * cluster's threads are fibers that take turns at its barriers. That shows wrong indexing, fusion
 * and arithmetic, and no race.
 */
#include <initializer_list>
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
#define __cluster_dims__(...)
#define __grid_constant__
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
struct alignas(8) uint2 {
    unsigned x, y;
};
struct int2 {
    int x, y;
};

static struct {
    unsigned x, y, z;
} threadIdx, blockIdx, blockDim, gridDim;
alignas(1024) char shared_memory[1]; /* only its address is taken, which counts as 0 */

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
#define __funnelshift_l(low, high, by) (unsigned)(((uint64_t)(high) << 32 | (low)) << (by) >> 32)
#define rsqrtf(x) (1 / sqrtf(x))
#define __cvta_generic_to_shared(pointer) 0
#define __cvta_shared_to_generic shared_at

/* Threads */

enum { MOST_THREADS = 1024, MOST_BLOCKS = 8, STACK = 128 << 10 };

struct Meeting {
    unsigned members, arrived, round;
};

struct Fiber {
    ucontext_t context;
    unsigned rank, thread;
    bool ended;
};

struct Block {
    Meeting all, warps[MOST_THREADS / 32], named[16];
    unsigned posted[2][MOST_THREADS][8]; /* by the warp's round, so one meeting will do */
    alignas(1024) char shared[227 << 10];
};

static struct {
    ucontext_t host;
    Meeting all;
    Block *blocks;
    void (*kernel)();
    void **arguments;
} cluster;
static Fiber *self;

static Block &own_block()
{
    return cluster.blocks[self->rank];
}

/* An address's top byte is 0 for this block, or else one more than a block's rank. */
static char *shared_at(unsigned address)
{
    return cluster.blocks[address >> 24 ? (address >> 24) - 1 : self->rank].shared +
           (address & 0xffffff);
}

static void let_others_run()
{
    swapcontext(&self->context, &cluster.host);
}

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
        let_others_run();
}

static void __syncthreads()
{
    meet(own_block().all);
}

/* Posts this lane's words, and gives those of all 32. */
template <class... Words> static auto exchange(Words... words)
{
    Meeting &warp = own_block().warps[threadIdx.x / 32];
    auto lanes = own_block().posted[warp.round % 2] + threadIdx.x / 32 * 32;
    unsigned own[] = {as<unsigned>(words)...};

    memcpy(lanes[threadIdx.x % 32], own, sizeof own);
    meet(warp);
    return lanes;
}

template <class T> static T __shfl_sync(unsigned, T x, int lane)
{
    return as<T>(exchange(x)[lane][0]);
}

static void __syncwarp()
{
    exchange(0);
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

static float half_of(unsigned pair, int which)
{
    return widened(pair >> 16 * which & 0xffff);
}

static float from_e4m3(uint8_t bits)
{
    int exponent = bits >> 3 & 15;
    float size = ldexpf((exponent ? 8 : 0) + bits % 8, max(exponent, 1) - 10);

    return bits % 128 == 127 ? NAN : bits >> 7 ? -size : size;
}

/* To the nearest, or the even one of two, and at most 448. */
static unsigned to_e4m3(float x)
{
    float size = fminf(fabsf(x), 448);
    int exponent = max(ilogbf(size), -6);

    return x != x ? 127
                  : signbit(x) << 7 | (exponent + 6) * 8 + (int)rintf(ldexpf(size, 3 - exponent));
}

static unsigned positive_half(float x)
{
    return as<uint16_t>((_Float16)(x <= 0 ? 0 : x));
}

static unsigned __byte_perm(unsigned low, unsigned high, unsigned picks)
{
    unsigned out = 0;

    for (int i = 0; i < 4; i++)
        out |= (((uint64_t)high << 32 | low) >> 8 * (picks >> 4 * i & 7) & 255) << 8 * i;
    return out;
}

#define ptx_cvt_rn_relu(out, high, low) (out = positive_half(high) << 16 | positive_half(low))
#define ptx_cvt_rn(out, high, low) (out = narrowed(high) << 16 | narrowed(low))
#define ptx_cvt_rn_e4m3x2(out, high, low) (out = to_e4m3(high) << 8 | to_e4m3(low))
#define ptx_cvt_f32(out, bits) (out = widened(bits))
#define ptx_ex2_approx(out, x) (out = exp2f(x))
#define ptx_prefetch_global(address) (void)*(const volatile char *)(address)
#define ptx_max_NaN(out, a, b) (out = (a) > (b) || (a) != (a) ? (a) : (b))
#define ptx_min_NaN(out, a, b) (out = (a) < (b) || (a) != (a) ? (a) : (b))
#define ptx_rcp_approx(out, x) (out = 1 / x)

/* cp.async's copy is done at once, so its commit and its wait do nothing. */
static void ptx_cp_async(int = 0)
{
}

static void ptx_cp_async(unsigned to, const void *from, int, int bytes)
{
    *(uint4 *)shared_at(to) = bytes ? *(const uint4 *)from : uint4{};
}

static void ptx_st_global(void *to, unsigned a, unsigned b)
{
    *(uint2 *)to = {a, b};
}

static void ptx_st_global(void *to, unsigned a, unsigned b, unsigned c, unsigned d)
{
    *(uint4 *)to = {a, b, c, d};
}

static void ptx_st_shared(unsigned to, unsigned a, unsigned b, unsigned c, unsigned d)
{
    *(uint4 *)shared_at(to) = {a, b, c, d};
}

template <bool TRANSPOSED>
static void load_matrices(unsigned &a, unsigned &b, unsigned &c, unsigned &d, unsigned address)
{
    auto rows = exchange(address);
    unsigned group = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2, *out[] = {&a, &b, &c, &d};

    for (int m = 0; m < 4; m++) {
        auto at = [&](int i) {
            unsigned row = TRANSPOSED ? pair + i : group, column = TRANSPOSED ? group : pair + i;

            return (unsigned)((const uint16_t *)shared_at(rows[8 * m + row][0]))[column];
        };

        *out[m] = at(0) | at(1) << 16;
    }
}

#define ptx_ldmatrix_sync load_matrices<false>
#define ptx_ldmatrix_sync_trans load_matrices<true>

/* m16n8, with EACH elements in a word: four words of the left operand, and two of the right. */
template <int EACH>
static void multiply_words(float &d0, float &d1, float &d2, float &d3, unsigned a0, unsigned a1,
                           unsigned a2, unsigned a3, unsigned b0, unsigned b1, float c0, float c1,
                           float c2, float c3)
{
    auto lanes = exchange(a0, a1, a2, a3, b0, b1);
    unsigned group = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;
    float sums[] = {c0, c1, c2, c3};
    auto element = [](unsigned word, int i) {
        return EACH == 2 ? half_of(word, i) : from_e4m3(word >> 8 * i);
    };

    for (int i = 0; i < 4; i++)
        for (int word = 0; word < 8; word++)
            for (int k = 0; k < EACH; k++)
                sums[i] += element(lanes[4 * group + word % 4][i / 2 + word / 4 * 2], k) *
                           element(lanes[4 * (pair + i % 2) + word % 4][4 + word / 4], k);
    d0 = sums[0], d1 = sums[1], d2 = sums[2], d3 = sums[3];
}

#define ptx_mma_sync multiply_words<2>
#define ptx_mma_sync_e4m3 multiply_words<4>

/* Launches */

static void run_fiber()
{
    cluster.kernel();
    self->ended = true;
    for (Meeting *m : {&cluster.all, &own_block().all, &own_block().warps[threadIdx.x / 32]})
        m->members--, close_if_whole(*m);
}

static void run_cluster(unsigned first, unsigned blocks, Fiber *fibers, char *stacks)
{
    cluster.all = {blocks * blockDim.x};
    for (unsigned i = 0; i < cluster.all.members; i++) {
        *(self = &fibers[i]) = {{}, i / blockDim.x, i % blockDim.x};
        getcontext(&self->context);
        self->context.uc_stack = {stacks + (size_t)i * STACK, 0, STACK};
        self->context.uc_link = &cluster.host;
        makecontext(&self->context, run_fiber, 0);
        if (!self->thread) {
            memset(own_block().shared, 0xff, sizeof own_block().shared);
            memset(own_block().named, 0, sizeof own_block().named);
        }
        own_block().all = {blockDim.x};
        own_block().warps[self->thread / 32] = {self->thread % 32 + 1};
    }
    while (cluster.all.members)
        for (self = fibers; self < fibers + blocks * blockDim.x; self++) {
            blockIdx.x = first + self->rank, threadIdx.x = self->thread;
            if (!self->ended)
                swapcontext(&cluster.host, &self->context);
        }
}

template <class... Types> static void call_with_arguments(void (*kernel)(Types...))
{
    struct InOrder {
        InOrder(void (*call)(Types...), Types... values)
        {
            call(values...);
        }
    };
    void **next = cluster.arguments;

    InOrder{kernel, *(Types *)*next++...};
}

/* `sides` are the grid's and then the block's, which must be a line. */
static void run_grid(const unsigned *sides, unsigned blocks)
{
    char *stacks = (char *)malloc((size_t)blocks * sides[3] * STACK);
    Fiber *fibers = (Fiber *)malloc(blocks * sides[3] * sizeof *fibers);

    cluster.blocks = (Block *)aligned_alloc(alignof(Block), blocks * sizeof(Block));
    gridDim = {sides[0], sides[1], sides[2]}, blockDim = {sides[3], 1, 1};
    for (blockIdx.z = 0; blockIdx.z < gridDim.z; blockIdx.z++)
        for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++)
            for (unsigned first = 0; first < gridDim.x; first += blocks)
                run_cluster(first, blocks, fibers, stacks);
    free(stacks), free(fibers), free(cluster.blocks);
}

#define SN_EMULATE(entry, blocks)                                                                  \
    extern "C" void sn_emulate(const unsigned *sides, void **arguments)                            \
    {                                                                                              \
        cluster.kernel = [] { call_with_arguments(entry); };                                       \
        cluster.arguments = arguments;                                                             \
        run_grid(sides, blocks);                                                                   \
    }
