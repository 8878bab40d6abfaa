/*
 * The instructions of the Hopper loops, on the host. A copy or a product is done as it is issued,
 * and a thread that waits lets the others run.
 */
#include "card.cuh"
#include "map.h"

#define ptx_mov_u32(out) (out = self->rank)
#define ptx_mapa_shared(out, address, rank) (out = (address) | ((rank) + 1) << 24)
#define ptx_barrier_cluster() meet(cluster.all)
#define ptx_fence_mbarrier_init()
#define ptx_prefetch_tensormap(...)
#define ptx_createpolicy_fractional(out) (out = 0)
#define ptx_setmaxnreg_dec(...)
#define ptx_setmaxnreg_inc(...)
#define ptx_wgmma_fence()
#define ptx_wgmma_commit_group()
#define ptx_wgmma_wait_group(...) exchange(0)

/* Barriers */

static void ptx_bar_arrive(unsigned which, unsigned threads)
{
    Meeting &m = own_block().named[which];

    m.members = threads, m.arrived++;
    close_if_whole(m);
}

static void ptx_bar_sync(unsigned which, unsigned threads)
{
    own_block().named[which].members = threads;
    meet(own_block().named[which]);
}

struct Phase {
    int bytes;
    unsigned short pending, arrivals : 15, parity : 1;
};

static void count_on(unsigned barrier, int arrivals, int bytes)
{
    Phase &phase = *(Phase *)shared_at(barrier);

    phase.pending -= arrivals, phase.bytes += bytes;
    if (!phase.pending && !phase.bytes)
        phase.pending = phase.arrivals, phase.parity ^= 1;
}

#define ptx_mbarrier_init(barrier, count) (*(Phase *)shared_at(barrier) = Phase{0, count, count})
#define ptx_mbarrier_arrive(barrier) count_on(barrier, 1, 0)
#define ptx_mbarrier_arrive_expect_tx(barrier, bytes) count_on(barrier, 1, bytes)

static void ptx_mbarrier_try_wait(unsigned barrier, unsigned parity)
{
    while (((Phase *)shared_at(barrier))->parity == parity)
        let_others_run();
}

static void ptx_st_async(unsigned to, float a, float b, float c, float d, unsigned barrier)
{
    *(float4 *)shared_at(to) = {a, b, c, d};
    count_on(barrier, 0, -16);
}

/* TMA */

static unsigned swizzled(unsigned address, unsigned span)
{
    return span ? address ^ (address >> 7 & (span / 16 - 1)) << 4 : address;
}

static void copy_element(unsigned to, const emulated_map &map, const int *at)
{
    const char *from = map.base;
    bool inside = true;

    for (int i = 0; i < map.rank; i++)
        inside &= (unsigned)at[i] < map.dims[i], from += at[i] * map.strides[i];
    *(uint16_t *)shared_at(swizzled(to, map.swizzle)) = inside ? *(const uint16_t *)from : 0;
}

static void copy_box(unsigned to, const emulated_map &map, const int *first, unsigned barrier)
{
    int count = 1, at[5];

    for (int i = 0; i < map.rank; i++)
        count *= map.box[i];
    for (int element = 0; element < count; element++) {
        for (int i = 0, left = element; i < map.rank; left /= map.box[i++])
            at[i] = first[i] + left % map.box[i];
        copy_element(to + 2 * element, map, at);
    }
    count_on(barrier, 0, -2 * count);
}

/* The coordinates, and then the barrier. */
template <class... Rest> static void ptx_cp_async_tensor(unsigned to, const void *map, Rest... rest)
{
    const int words[] = {(int)rest...};

    copy_box(to, *(const emulated_map *)map, words, words[sizeof...(rest) - 1]);
}

/* The same, and then a mask of blocks. */
template <class... Rest>
static void ptx_cp_async_tensor_multicast(unsigned to, const void *map, Rest... rest)
{
    const int words[] = {(int)rest...}, *last = words + sizeof...(rest) - 1;

    for (unsigned rank = 0; rank < MOST_BLOCKS; rank++)
        if (*last >> rank & 1)
            copy_box(to | (rank + 1) << 24, *(const emulated_map *)map, words,
                     last[-1] | (rank + 1) << 24);
}

static void ptx_cp_async_tensor_im2col(unsigned to, const void *given, int c, int x, int y, int n,
                                       unsigned barrier, int dx, int dy)
{
    const emulated_map &map = *(const emulated_map *)given;
    auto past = [&](int at, int i) { return at >= (int)map.dims[1 + i] + map.upper[i]; };

    if (x < map.lower[0] || y < map.lower[1] || past(x, 0) || past(y, 1))
        abort();
    for (int pixel = 0; pixel < map.box[1]; pixel++) {
        for (int i = 0; i < map.box[0]; i++, to += 2)
            copy_element(to, map, std::initializer_list<int>{c + i, x + dx, y + dy, n}.begin());
        if (past(x += map.steps[0], 0))
            x = map.lower[0], y += map.steps[1];
        if (past(y, 1))
            y = map.lower[1], n++;
    }
    count_on(barrier, 0, -2 * map.box[0] * map.box[1]);
}

/* wgmma */

struct Operand {
    unsigned start, slab, eight_rows, span;

    Operand(unsigned long long d)
        : start((d & 0x3fff) * 16), slab((d >> 16 & 0x3fff) * 16),
          eight_rows((d >> 32 & 0x3fff) * 16), span(d >> 62 == 1 ? 128 : 64)
    {
    }

    const uint8_t *at(unsigned row, unsigned byte) const
    {
        return (uint8_t *)shared_at(swizzled(start + row / 8 * eight_rows + row % 8 * span +
                                                 byte / span * slab + byte % span,
                                             span));
    }

    float real(unsigned row, unsigned column) const
    {
        return widened(*(const uint16_t *)at(row, 2 * column));
    }
};

/* `term(row, column, k)` is one term of a sum. The row counts through the warpgroup. */
template <class Term> static void add_terms(float *sums, int count, int depth, bool add, Term term)
{
    for (int i = 0; i < count; i++) {
        unsigned row = threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4 + i / 2 % 2 * 8;

        sums[i] = add ? sums[i] : 0;
        for (int k = 0; k < depth; k++)
            sums[i] += term(row, i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2, k);
    }
}

static void ptx_wgmma_mma_async(float *sums, int count, Operand a, Operand b, int add, int, int,
                                int, int)
{
    add_terms(sums, count, 16, add,
              [&](int row, int column, int k) { return a.real(row, k) * b.real(column, k); });
}

static void ptx_wgmma_mma_async_e4m3(float *sums, int count, Operand a, Operand b, int add, int,
                                     int)
{
    add_terms(sums, count, 32, add, [&](int row, int column, int k) {
        return from_e4m3(*a.at(row, k)) * from_e4m3(*b.at(column, k));
    });
}

/* The left from registers, and the right transposed. */
static void ptx_wgmma_mma_async(float *sums, int count, unsigned a0, unsigned a1, unsigned a2,
                                unsigned a3, Operand b, int add, int, int, int)
{
    auto lanes = exchange(a0, a1, a2, a3);

    add_terms(sums, count, 16, add, [&](int row, int column, int k) {
        return half_of(lanes[row % 8 * 4 + k % 8 / 2][row / 8 % 2 + k / 8 * 2], k % 2) *
               b.real(k, column);
    });
}

static void ptx_wgmma_mma_async_e4m3(float *sums, int count, unsigned a0, unsigned a1, unsigned a2,
                                     unsigned a3, Operand b, int add, int, int)
{
    auto lanes = exchange(a0, a1, a2, a3);

    add_terms(sums, count, 32, add, [&](int row, int column, int k) {
        return from_e4m3(lanes[row % 8 * 4 + k % 16 / 4][row / 8 % 2 + k / 16 * 2] >> k % 4 * 8) *
               from_e4m3(*b.at(column, k));
    });
}
