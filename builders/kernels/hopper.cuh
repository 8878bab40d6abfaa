/* The instructions of the Hopper loops: barriers, TMA, clusters and wgmma. */
#pragma once

#include "common.cuh"

/* A TMA tensor map. */
struct alignas(64) Map {
    u64 opaque[16];
};

/*
 * One wgmma of 64 x N x 16 has N / 2 operands, which no template can list, so the compiler writes
 * the widths that a kernel needs. `shared` takes both operands from shared memory. `held` takes the
 * left from registers, and the right transposed unless it is e4m3.
 */
template <int N> struct Wgmma;

/* A warp's number, in a form that the compiler knows to be the same in all its lanes. */
SN_DEVICE u32 warp_number()
{
    return __shfl_sync(ALL_LANES, threadIdx.x / 32, 0);
}

/* True in one lane of the warp. */
SN_DEVICE bool elected()
{
    u32 chosen;

    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
                 : "=r"(chosen));
    return chosen;
}

SN_DEVICE u32 cluster_rank()
{
    u32 rank;

    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

/* The same place in another block of the cluster. */
SN_DEVICE u32 in_block(u32 address, u32 rank)
{
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}

/* Meets every thread of the cluster that has not exited. It publishes barriers, and no other data.
 */
SN_DEVICE void cluster_meet()
{
    asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::
                     : "memory");
}

struct Barrier {
    u32 address;

    SN_DEVICE void init(u32 arrivals) const
    {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals)
                     : "memory");
    }

    static SN_DEVICE void publish()
    {
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }

    /* Arrives, and holds the phase open until so many more bytes have come. */
    SN_DEVICE void expect(u32 bytes) const
    {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address),
                     "r"(bytes)
                     : "memory");
    }

    SN_DEVICE void arrive() const
    {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
    }

    SN_DEVICE void arrive_in(u32 rank) const
    {
        asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(address, rank))
                     : "memory");
    }

    SN_DEVICE void wait(u32 parity) const
    {
        asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;"
                     "@!p bra again; }" ::"r"(address),
                     "r"(parity)
                     : "memory");
    }
};

/* A place in a ring of STAGES buffers, each with a barrier for "full" and one for "empty". */
template <int STAGES> struct Ring {
    static constexpr u32 BYTES = 16 * STAGES;

    u32 barriers, stage = 0, parity = 0;

    SN_DEVICE Barrier full() const
    {
        return {barriers + 16 * stage};
    }

    SN_DEVICE Barrier empty() const
    {
        return {barriers + 16 * stage + 8};
    }

    SN_DEVICE void init(u32 readers) const
    {
        SN_FOR (i, STAGES) {
            Ring{barriers, (u32)i}.full().init(1);
            Ring{barriers, (u32)i}.empty().init(readers);
        }
    }

    SN_DEVICE void wait_full() const
    {
        full().wait(parity);
    }

    /* Passes at once on the first round. */
    SN_DEVICE void wait_empty() const
    {
        empty().wait(parity ^ 1);
    }

    /* Each reading warp calls this once. With BLOCKS > 1 it tells the whole cluster. */
    template <int BLOCKS = 1> SN_DEVICE void release() const
    {
        if (threadIdx.x % 32 < BLOCKS)
            BLOCKS > 1 ? empty().arrive_in(threadIdx.x % 32) : empty().arrive();
    }

    SN_DEVICE void advance()
    {
        if (++stage == STAGES)
            stage = 0, parity ^= 1;
    }
};

SN_DEVICE void prefetch_map(const Map *map)
{
    asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

/* For a copy. What it reads `once` is the first to leave L2. `evict_normal` would slow the rest. */
SN_DEVICE u64 cache_policy(bool once)
{
    u64 first, normal;

    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first));
    asm("createpolicy.fractional.L2::evict_unchanged.b64 %0;" : "=l"(normal));
    return once ? first : normal;
}

#define SN_TMA(rank)                                                                               \
    "cp.async.bulk.tensor." rank ".shared::cluster.global.mbarrier::complete_tx::bytes"

SN_DEVICE void load_box(u32 to, const Map *map, Barrier done, u32 x, u32 y, u64 policy)
{
    asm volatile(SN_TMA("2d") ".L2::cache_hint [%0], [%1, {%3, %4}], [%2], %5;" ::"r"(to), "l"(map),
                 "r"(done.address), "r"(x), "r"(y), "l"(policy)
                 : "memory");
}

SN_DEVICE void load_box(u32 to, const Map *map, Barrier done, u32 x, u32 y, u32 z)
{
    asm volatile(SN_TMA("3d") " [%0], [%1, {%3, %4, %5}], [%2];" ::"r"(to), "l"(map),
                 "r"(done.address), "r"(x), "r"(y), "r"(z)
                 : "memory");
}

/* From a map of windows: one tap's channels from `c`, for the window at x, y, n and those after. */
SN_DEVICE void load_windows(u32 to, const Map *map, Barrier done, int c, int x, int y, int n,
                            u16 dx, u16 dy)
{
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
        "l"(map), "r"(done.address), "r"(c), "r"(x), "r"(y), "r"(n), "h"(dx), "h"(dy)
        : "memory");
}

/*
 * From a weight's map, whose five dimensions shuffle each 32 rows. Its second is long enough to
 * start at the 32 rows that the weight ends with. It may write to `both` blocks of a pair.
 */
SN_DEVICE void load_weights(u32 to, const Map *map, Barrier done, u32 k, u32 row, u64 policy,
                            bool both)
{
    if (both)
        asm volatile(SN_TMA("5d") ".multicast::cluster.L2::cache_hint [%0], [%1, {%3, %4, 0, 0, "
                                  "%5}], [%2], %6, %7;" ::"r"(to),
                     "l"(map), "r"(done.address), "r"(k), "r"(row % 32), "r"(row / 32), "h"((u16)3),
                     "l"(policy)
                     : "memory");
    else
        asm volatile(
            SN_TMA("5d") ".L2::cache_hint [%0], [%1, {%3, %4, 0, 0, %5}], [%2], %6;" ::"r"(to),
            "l"(map), "r"(done.address), "r"(k), "r"(row % 32), "r"(row / 32), "l"(policy)
            : "memory");
}

/* Stores into another block, and counts the 16 bytes on its barrier. */
SN_DEVICE void send(u32 to, u32 barrier, float4 x)
{
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 "
                 "[%0], {%2, %3, %4, %5}, [%1];" ::"r"(to),
                 "r"(barrier), "f"(x.x), "f"(x.y), "f"(x.z), "f"(x.w)
                 : "memory");
}

SN_DEVICE float4 load_shared(u32 from)
{
    return *(const float4 *)__cvta_shared_to_generic(from);
}

/*
 * How wgmma finds an operand whose rows have ROW_BYTES (64 or 128), swizzled to match. A transposed
 * one that is wider than that continues `slab` bytes on. Adding n moves it by 16 n bytes.
 */
template <u32 ROW_BYTES> SN_DEVICE u64 describe(u32 address, u32 slab = 16)
{
    constexpr u64 FIXED = (u64)(ROW_BYTES == 128 ? 1 : 2) << 62 | (u64)(8 * ROW_BYTES / 16) << 32;

    return FIXED | (slab / 16 << 16 | (address & 0x3ffff) / 16);
}

SN_DEVICE void begin_products()
{
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

SN_DEVICE void commit_products()
{
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int PENDING> SN_DEVICE void wait_for_products()
{
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

/* Keeps the compiler from moving uses of registers across a point where wgmma owns them. */
template <int COUNT> SN_DEVICE void pin(float (&x)[COUNT])
{
    SN_FOR (i, COUNT)
        asm volatile("" : "+f"(x[i])::"memory");
}

template <int COUNT> SN_DEVICE void pin(u32 (&x)[COUNT])
{
    SN_FOR (i, COUNT)
        asm volatile("" : "+r"(x[i])::"memory");
}

/* So many warpgroups take turns at the tensor cores, from the first. With 1, none waits. */
template <u32 GROUPS> struct Turns {
    static SN_DEVICE void take(u32 group)
    {
        if constexpr (GROUPS > 1)
            asm volatile("bar.sync %0, 256;" ::"r"(1 + group) : "memory");
    }

    static SN_DEVICE void pass(u32 group)
    {
        if constexpr (GROUPS > 1)
            asm volatile("bar.arrive %0, 256;" ::"r"(1 + (group + 1) % GROUPS) : "memory");
    }

    static SN_DEVICE void start(u32 group)
    {
        if (group == GROUPS - 1)
            pass(group);
    }

    static SN_DEVICE void end(u32 group)
    {
        if (group == 0)
            take(0);
    }
};

/*
 * A block is C::M / 64 warpgroups that multiply, and then a warp that loads. Where the others need
 * more than their share of the registers, the loader is a whole warpgroup that gives up its own.
 */
template <class C, class Load, class Multiply>
SN_DEVICE void split_roles(Load load, Multiply multiply)
{
    constexpr u32 LOADER = C::M / 16, KEPT = C::M == 128 ? 40 : 32;
    constexpr bool LENDS = C::THREADS == (LOADER + 4) * 32;
    u32 warp = warp_number();

    if (warp >= LOADER) {
        if constexpr (LENDS)
            asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(KEPT));
        if (warp == LOADER)
            load();
    } else {
        if constexpr (LENDS)
            asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(C::LENT));
        multiply(warp);
    }
}
