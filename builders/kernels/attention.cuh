/*
 * What the two attention loops share: which keys a query sees.
 *
 * A block takes C::M queries of one head, and goes through the keys C::N at a time. C also has
 * WIDTH, HEADS, KV_HEADS and SCALE, and says whether it is CAUSAL, MASKED, has SPANS, and has a
 * PREFIX: a first segment of keys and values that lies apart from the rest. A bias has BIAS_HEADS,
 * which is 0 if there is none. DEPTH is a head of q or k in 16-bit elements: half of WIDTH where
 * they are e4m3. With FP8_VALUES so are v (narrow_values.cuh) and the softmax's weights, and with
 * FP8_RESULT the result, which is then followed by f32 scales [HEADS, rows].
 */
#pragma once

#include "common.cuh"

struct Problem {
    void *out;
    const i64 *mask, *spans;
    u32 batches, queries, prefix, keys; /* `keys` counts the prefix too */
    u32 span_batches;
    const real *bias;
    u32 bias_batches, bias_queries;
    const u8 *narrow_q; /* its scales follow it */
    const float *key_scales, *value_terms;
};

/* Up to C::N keys of one segment. */
struct KeyBlock {
    bool in_prefix;
    int row;        /* in its segment */
    int first, end; /* among all keys; `end` is the segment's */
};

/* One block's queries, and the key blocks that any of them sees. All lanes of a warp make it. */
template <class C> struct Work {
    u32 batch, head, query, first, end;

    static SN_DEVICE u32 count(const Problem &p)
    {
        return p.batches * C::HEADS * cdiv(p.queries, C::M);
    }

    static SN_DEVICE u32 prefix_blocks(const Problem &p)
    {
        return C::PREFIX ? cdiv(p.prefix, C::N) : 0;
    }

    static SN_DEVICE u32 block_of(const Problem &p, u32 key)
    {
        return C::PREFIX && key >= p.prefix ? prefix_blocks(p) + (key - p.prefix) / C::N
                                            : key / C::N;
    }

    /* Blocks in flight share a head's keys, but late queries go first where they take longest. */
    SN_DEVICE Work(const Problem &p, u32 index)
    {
        u32 tiles = cdiv(p.queries, C::M);
        Banded<C::CAUSAL ? 8 : 1> at(index, p.batches * C::HEADS, tiles);
        int low = 0, high = p.keys;

        batch = at.row / C::HEADS, head = at.row % C::HEADS;
        query = (tiles - 1 - at.column) * C::M;
        if (C::SPANS && p.keys > 2 * C::N) {
            low = p.keys, high = 0;
            SN_FOR (i, cdiv(C::M, 32)) {
                int2 span = seen_by(p, query + 32 * i + threadIdx.x % 32);

                if (span.x < span.y)
                    low = min(low, span.x), high = max(high, span.y);
            }
            low = __reduce_min_sync(ALL_LANES, low), high = __reduce_max_sync(ALL_LANES, high);
        } else if (C::CAUSAL) {
            high = min(high, (int)(query + C::M + p.keys - p.queries));
        }
        /* There is always one block, even if all of it is masked. */
        first = low < high ? block_of(p, low) : 0;
        end = low < high ? block_of(p, high - 1) + 1 : 1;
    }

    /* The first key that a query sees and the one after its last, the mask aside. */
    SN_DEVICE int2 seen_by(const Problem &p, u32 row) const
    {
        int2 span = {0, (int)p.keys};

        row = min(row, p.queries - 1);
        if constexpr (C::SPANS) {
            u64 at = (u64)(p.span_batches > 1 ? batch : 0) * p.queries + row;
            longlong2 given = ((const longlong2 *)p.spans)[at];

            span = {(int)max(0ll, min(given.x, (i64)p.keys)),
                    (int)max(0ll, min(given.y, (i64)p.keys))};
        }
        if constexpr (C::CAUSAL)
            span.y = min(span.y, (int)(row + 1 + p.keys - p.queries));
        return span;
    }

    SN_DEVICE u32 kv_head() const
    {
        return head / (C::HEADS / C::KV_HEADS);
    }

    static SN_DEVICE KeyBlock keys(const Problem &p, u32 block)
    {
        int row = (block - prefix_blocks(p)) * C::N;

        if (block < prefix_blocks(p))
            return {true, (int)block * C::N, (int)block * C::N, (int)p.prefix};
        return {false, row, (C::PREFIX ? (int)p.prefix : 0) + row, (int)p.keys};
    }
};

/* A block's part of the key mask, a key to each lane. It is fetched ahead of the scores. */
template <class C> struct KeyMask {
    static constexpr int WORDS = cdiv(C::N, 32);

    i64 flags[WORDS];

    SN_DEVICE KeyMask(const Problem &p, u32 batch, KeyBlock block)
    {
        SN_FOR (word, C::MASKED ? WORDS : 0) {
            int key = block.first + 32 * word + threadIdx.x % 32;

            flags[word] = key < block.end ? p.mask[(u64)batch * p.keys + key] : 1;
        }
    }

    template <int COUNT> SN_DEVICE void apply(float (&scores)[COUNT], float hidden) const
    {
        SN_FOR (word, C::MASKED ? WORDS : 0) {
            u32 bits = __ballot_sync(ALL_LANES, flags[word] != 0),
                own = bits >> threadIdx.x % 4 * 2;

            if (bits != ALL_LANES)
                SN_FOR (i, 16)
                    if (16 * word + i < COUNT && !(own >> (i / 4 * 8 + i % 2) & 1))
                        scores[16 * word + i] = hidden;
        }
    }
};
