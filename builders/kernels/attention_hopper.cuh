/*
 * The Hopper attention. One thread loads by TMA, and each warpgroup takes 64 queries. A warpgroup
 * starts this block's scores and the last block's output together. The warpgroups take turns at the
 * tensor cores, so that one's softmax runs beside another's products.
 *
 * They keep only 14 bits of a sum of e4m3, so with such values each block's output is made apart,
 * and then added to the rest.
 */
#pragma once

#include "hopper.cuh"
#include "softmax.cuh"

/* A tile lies in slabs of up to 64 columns, the most that one swizzle spans. */
template <u32 WIDTH> constexpr u32 SLAB = WIDTH < 64 ? WIDTH : 64;

template <class C> struct HopperAttention {
    static constexpr u32 WARPS = C::M / 16, GROUPS = C::M / 64;
    static constexpr int CHANNELS = C::WIDTH + C::FP8_VALUES * ONES_ROWS, SUMS = CHANNELS / 2;
    static constexpr u32 QUERY_BYTES = C::M * C::DEPTH * 2, KEY_BYTES = C::N * C::DEPTH * 2,
                         VALUE_BYTES = C::N * CHANNELS * 2 >> C::FP8_VALUES;
    static constexpr int WEIGHT_WORDS = C::N / 4 >> C::FP8_VALUES;

    /* Shared memory: the stages of queries, of keys and of values, and the barriers. */
    u32 query_tiles = shared_base(), key_tiles = query_tiles + C::QUERY_STAGES * QUERY_BYTES;
    u32 value_tiles = key_tiles + C::STAGES * KEY_BYTES;
    Ring<C::QUERY_STAGES> queries = {value_tiles + C::STAGES * VALUE_BYTES};
    Ring<C::STAGES> keys = {queries.barriers + queries.BYTES},
                    values = {keys.barriers + keys.BYTES};

    template <int ROWS, int WIDTH, class R>
    static SN_DEVICE void fill(R &ring, u32 tiles, const Map *map, u32 head, u32 row, u32 batch)
    {
        constexpr u32 BYTES = ROWS * WIDTH * 2, COLUMNS = SLAB<WIDTH>;

        ring.wait_empty();
        if (elected()) {
            ring.full().expect(BYTES);
            SN_FOR (slab, WIDTH / COLUMNS)
                load_box(tiles + ring.stage * BYTES + slab * ROWS * COLUMNS * 2, map, ring.full(),
                         head * WIDTH + slab * COLUMNS, row, batch);
        }
        ring.advance();
    }

    /* Keys run one block ahead of values, as they are used. */
    SN_DEVICE void load(const Map *q, const Map *k, const Map *v, const Map *prefix_k,
                        const Map *prefix_v, const Problem &p)
    {
        prefetch_map(q), prefetch_map(k), prefetch_map(v);
        wait_for_previous_kernel();
        let_next_kernel_start();
        for (u32 index = blockIdx.x; index < Work<C>::count(p); index += gridDim.x) {
            const Work<C> work(p, index);

#pragma unroll 1
            for (u32 at = work.first; at <= work.end; at++) {
                KeyBlock next = work.keys(p, at), last = work.keys(p, at - 1);

                if (at < work.end)
                    fill<C::N, C::DEPTH>(keys, key_tiles, next.in_prefix ? prefix_k : k,
                                         work.kv_head(), next.row, work.batch);
                if (at == work.first)
                    fill<C::M, C::DEPTH>(queries, query_tiles, q, work.head, work.query,
                                         work.batch);
                else if constexpr (C::FP8_VALUES)
                    fill<CHANNELS, C::N / 2>(values, value_tiles, v, at - 1,
                                             work.kv_head() * CHANNELS, work.batch);
                else
                    fill<C::N, C::WIDTH>(values, value_tiles, last.in_prefix ? prefix_v : v,
                                         work.kv_head(), last.row, work.batch);
            }
        }
    }

    SN_DEVICE void start_scores(float (&scores)[C::N / 2], u32 group) const
    {
        constexpr u32 COLUMNS = SLAB<C::DEPTH>, ROW_BYTES = 2 * COLUMNS;
        u64 q =
            describe<ROW_BYTES>(query_tiles + queries.stage * QUERY_BYTES + group * 64 * ROW_BYTES);
        u64 k = describe<ROW_BYTES>(key_tiles + keys.stage * KEY_BYTES);

        begin_products();
        SN_FOR (step, C::DEPTH / 16) {
            u32 slab = step * 16 / COLUMNS * ROW_BYTES / 16, within = step * 16 % COLUMNS / 8;

            Wgmma<C::N>::shared(scores, q + slab * C::M + within, k + slab * C::N + within, step);
        }
        commit_products();
    }

    SN_DEVICE void start_output(float (&out)[SUMS], u32 (&weights)[WEIGHT_WORDS]) const
    {
        constexpr u32 ROW_BYTES = C::FP8_VALUES ? C::N : 2 * SLAB<C::WIDTH>;
        u64 v = describe<ROW_BYTES>(value_tiles + values.stage * VALUE_BYTES,
                                    C::FP8_VALUES ? 16 : C::N * ROW_BYTES);

        values.wait_full();
        if constexpr (!C::FP8_VALUES)
            pin(out);
        pin(weights);
        begin_products();
        SN_FOR (step, WEIGHT_WORDS / 4)
            Wgmma<CHANNELS>::held(out, weights + 4 * step,
                                  v + step * (C::FP8_VALUES ? 2 : ROW_BYTES),
                                  step || !C::FP8_VALUES);
        commit_products();
    }

    template <int PENDING, class R, int COUNT>
    static SN_DEVICE void finish(R &ring, float (&x)[COUNT])
    {
        wait_for_products<PENDING>();
        pin(x);
        ring.release();
        ring.advance();
    }

    static SN_DEVICE void add(float (&out)[SUMS], const Softmax<C> &softmax,
                              const float (&more)[SUMS])
    {
        SN_FOR (i, SUMS)
            out[i] = fmaf(out[i], softmax.correction[i / 2 % 2], more[i]);
    }

    /* Later blocks seldom need a new shift, so none is looked for unless their weights overflow. */
    static SN_DEVICE void weigh_later(u32 (&weights)[WEIGHT_WORDS], float (&out)[SUMS],
                                      Softmax<C> &softmax, const float (&scores)[C::N / 2])
    {
        softmax.weigh(weights, scores);
        if (softmax.weights_fit())
            return;
        softmax.raise(scores, softmax.SLACK);
        softmax.correct(out);
        softmax.weigh(weights, scores);
    }

    SN_DEVICE void attend(const Problem &p, const Work<C> &work, u32 warp)
    {
        u32 group = warp / 4, weights[WEIGHT_WORDS];
        float scores[C::N / 2], out[SUMS] = {}, apart[SUMS];
        float(&sums)[SUMS] = C::FP8_VALUES ? apart : out;
        KeyMask<C> first_mask(p, work.batch, work.keys(p, work.first));
        Softmax<C> softmax;

        softmax.start(p, work, 16 * warp);
        queries.wait_full();
        keys.wait_full();
        start_scores(scores, group);
        finish<0>(keys, scores);
        softmax.admit(scores, work.keys(p, work.first), first_mask);
        softmax.follow(scores);
        softmax.weigh(weights, scores);
#pragma unroll 1
        for (u32 index = work.first + 1; index < work.end; index++) {
            KeyBlock block = work.keys(p, index);
            KeyMask<C> mask(p, work.batch, block);

            keys.wait_full();
            Turns<GROUPS>::take(group);
            start_scores(scores, group);
            start_output(sums, weights);
            Turns<GROUPS>::pass(group);
            finish<1>(keys, scores);
            softmax.admit(scores, block, mask);
            finish<0>(values, sums);
            pin(weights);
            if constexpr (C::FP8_VALUES) {
                add(out, softmax, apart);
                softmax.follow(scores);
                softmax.weigh(weights, scores);
            } else {
                weigh_later(weights, out, softmax, scores);
            }
        }
        queries.release();
        queries.advance();
        start_output(sums, weights);
        finish<0>(values, sums);
        if constexpr (C::FP8_VALUES)
            add(out, softmax, apart);
        softmax.store(p, work, out);
    }
};

template <class C>
SN_DEVICE void attention(const Map *q, const Map *k, const Map *v, const Map *prefix_k,
                         const Map *prefix_v, const Problem &p)
{
    HopperAttention<C> block;

    if (threadIdx.x == 0) {
        block.queries.init(block.WARPS);
        block.keys.init(block.WARPS);
        block.values.init(block.WARPS);
        Barrier::publish();
    }
    __syncthreads();
    split_roles<C>([&] { block.load(q, k, v, prefix_k, prefix_v, p); },
                   [&](u32 warp) {
                       Turns<C::M / 64>::start(warp / 4);
                       wait_for_previous_kernel();
                       for (u32 index = blockIdx.x; index < Work<C>::count(p); index += gridDim.x)
                           block.attend(p, Work<C>(p, index), warp);
                       Turns<C::M / 64>::end(warp / 4);
                   });
}
