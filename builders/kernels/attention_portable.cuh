/*
 * The portable attention. Four warps share the queries. Values are copied in while the scores are
 * computed, and the next keys while the values are used.
 */
#pragma once

#include "portable.cuh"
#include "softmax.cuh"

/* Copies ROWS tokens of one head, with zeros after the first `count`. */
template <int ROWS, int HEADS, int WIDTH>
SN_DEVICE void copy_head(Tile<WIDTH> to, const real *from, u64 token, u32 head, int count)
{
    constexpr int PASS = 128 / to.PIECES;
    u32 row = threadIdx.x / to.PIECES, piece = threadIdx.x % to.PIECES;

    from += ((token + row) * HEADS + head) * WIDTH + piece * 8;
    SN_FOR (pass, ROWS / PASS)
        copy_async(to.at(row, piece, pass * PASS), from + pass * PASS * HEADS * WIDTH,
                   pass * PASS < count - (int)row);
    commit_copies();
}

template <class C>
SN_DEVICE void attention(const real *q, const real *k, const real *v, const real *prefix_k,
                         const real *prefix_v, const Problem &p)
{
    constexpr int TILES = C::M / 64; /* of 16 queries, in each warp */
    const Tile<C::DEPTH> queries = {shared_base()}, keys = {queries.at(0, 0, C::M)};
    const Tile<C::WIDTH> values = {keys.at(0, 0, C::N)};
    u32 offset = threadIdx.x / 32 * 16 * TILES;
    Softmax<C> softmax[TILES];
    float out[TILES][C::WIDTH / 2] = {};

    wait_for_previous_kernel();
    let_next_kernel_start();
    const Work<C> work(p, blockIdx.x);
    auto copy_block = [&](auto to, const real *prefix, const real *rest, KeyBlock block) {
        u32 length = block.in_prefix ? p.prefix : p.keys - p.prefix;

        copy_head<C::N, C::KV_HEADS>(to, block.in_prefix ? prefix : rest,
                                     (u64)work.batch * length + block.row, work.kv_head(),
                                     block.end - block.first);
    };

    copy_head<C::M, C::HEADS>(queries, q, (u64)work.batch * p.queries + work.query, work.head,
                              p.queries - work.query);
    copy_block(keys, prefix_k, k, work.keys(p, work.first));
    SN_FOR (m, TILES)
        softmax[m].start(p, work, offset + 16 * m);
#pragma unroll 1
    for (u32 index = work.first; index < work.end; index++) {
        KeyBlock block = work.keys(p, index);
        KeyMask<C> mask(p, work.batch, block);
        float scores[TILES][C::N / 2] = {};
        u32 weights[TILES][C::N / 4], left[TILES][4], right[4];

        wait_for_copies<0>();
        copy_block(values, prefix_v, v, block);
        SN_FOR (step, C::DEPTH / 16) {
            SN_FOR (m, TILES)
                queries.load_left(left[m], offset + 16 * m, step);
            SN_FOR (n, C::N / 16) {
                keys.load_right(right, 16 * n, step);
                SN_FOR (m, TILES)
                    if constexpr (C::DEPTH < C::WIDTH)
                        multiply_fp8(scores[m] + 8 * n, left[m], right);
                    else
                        multiply(scores[m] + 8 * n, left[m], right);
            }
        }
        wait_for_copies<0>();
        if (index + 1 < work.end)
            copy_block(keys, prefix_k, k, work.keys(p, index + 1));
        SN_FOR (m, TILES) {
            softmax[m].admit(scores[m], block, mask);
            softmax[m].raise(scores[m], 0);
            softmax[m].correct(out[m]);
            softmax[m].weigh(weights[m], scores[m]);
        }
        SN_FOR (n, C::N / 16)
            SN_FOR (step, C::WIDTH / 16) {
                values.load_transposed(right, 16 * n, step);
                SN_FOR (m, TILES)
                    multiply(out[m] + 8 * step, weights[m] + 4 * n, right);
            }
    }
    SN_FOR (m, TILES)
        softmax[m].store(p, work, out[m]);
}
