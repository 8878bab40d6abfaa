/*
 * What the two attention loops share: which keys a query sees, and the running softmax.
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

    /* Late queries go first, since causal ones take longest. */
    SN_DEVICE Work(const Problem &p, u32 index)
    {
        u32 tiles = cdiv(p.queries, C::M);
        Banded<8> at(index, p.batches * C::HEADS, tiles);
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

/* A thread's share of 16 queries: two rows, with score or output i in row i / 2 % 2. */
template <class C> struct Softmax {
    static constexpr float SCALE = C::SCALE * 1.44269504f; /* for exp2 */
    static constexpr bool FP8 = C::DEPTH < C::WIDTH;
    /* In e4m3 the largest weight is 2 to this power, so that few are too small to count. */
    static constexpr float LIFT = C::FP8_VALUES ? 8 : 0;

    u32 row;
    int2 spans[2];
    const real *biases[2];
    float most[2], shift[2], sum[2], correction[2], scales[2];

    static SN_DEVICE float hidden()
    {
        return __uint_as_float(0xff800000);
    }

    /* It is never 0, which a hidden score could not be multiplied by. */
    static SN_DEVICE float narrow_scale(const Problem &p, const Work<C> &work, u32 query)
    {
        u64 rows = (u64)p.batches * p.queries, block = work.head * C::WIDTH / FP8_BLOCK;
        const float *own = (const float *)(p.narrow_q + rows * C::HEADS * C::WIDTH);

        return fmaxf(SCALE * own[block * rows + (u64)work.batch * p.queries + query] *
                         p.key_scales[work.batch * C::KV_HEADS + work.kv_head()],
                     1e-30f);
    }

    SN_DEVICE void start(const Problem &p, const Work<C> &work, u32 offset)
    {
        row = work.query + offset + threadIdx.x % 32 / 4;
        SN_FOR (r, 2)
            spans[r] = work.seen_by(p, row + 8 * r), most[r] = hidden(), sum[r] = 0;
        SN_FOR (r, FP8 ? 2 : 0)
            scales[r] = narrow_scale(p, work, min(row + 8 * r, p.queries - 1));
        if constexpr (C::BIAS_HEADS > 0) {
            u64 head = (u64)(p.bias_batches > 1 ? work.batch : 0) * C::BIAS_HEADS +
                       work.head % C::BIAS_HEADS;

            SN_FOR (r, 2)
                biases[r] = p.bias +
                            (head * p.bias_queries + min(row + 8 * r, p.bias_queries - 1)) * p.keys;
        }
    }

    /* A bias so low that it is meant as a mask hides its key, as scaling it could overflow. */
    SN_DEVICE void add_bias(float (&scores)[C::N / 2], KeyBlock block) const
    {
        SN_FOR (i, C::N / 2) {
            int key = block.first + threadIdx.x % 4 * 2 + i / 4 * 8 + i % 2;
            float bias = key < block.end ? unpack(biases[i / 2 % 2][key], 0) : 0;

            scores[i] = bias < -30000 ? hidden() : fmaf(bias, 1 / C::SCALE, scores[i]);
        }
    }

    SN_DEVICE void hide(float (&scores)[C::N / 2], KeyBlock block) const
    {
        int first = block.first + threadIdx.x % 4 * 2;
        bool whole = block.first + C::N <= block.end;

        SN_FOR (r, C::CAUSAL || C::SPANS ? 2 : 0)
            whole &= block.first + C::N <= spans[r].y && (!C::SPANS || spans[r].x <= block.first);
        if (__all_sync(ALL_LANES, whole))
            return;
        SN_FOR (i, C::N / 2) {
            int key = i / 4 * 8 + i % 2;
            int2 span = spans[i / 2 % 2];

            if (key >= min(span.y, block.end) - first || (C::SPANS && key < span.x - first))
                scores[i] = hidden();
        }
    }

    SN_DEVICE float scale_of(int r) const
    {
        return FP8 ? scales[r] : SCALE;
    }

    /* Finds each row's largest score, and notes how much the output so far must shrink. */
    SN_DEVICE void measure(float (&scores)[C::N / 2], KeyBlock block, const KeyMask<C> &mask)
    {
        if constexpr (C::BIAS_HEADS > 0)
            add_bias(scores, block);
        mask.apply(scores, hidden());
        hide(scores, block);
        SN_FOR (r, 2) {
            float tops[2] = {most[r], hidden()};

            SN_FOR (i, C::N / 4)
                tops[i % 2] = fmaxf(tops[i % 2], scores[i / 2 * 4 + 2 * r + i % 2]);
            float top = fmaxf(tops[0], tops[1]);

            SN_FOR (bit, 2)
                top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, 1 << bit));
            shift[r] = top == hidden() ? 0 : top * scale_of(r);
            correction[r] = fast_exp2(__fmul_rn(most[r], scale_of(r)) - shift[r]);
            most[r] = top;
        }
    }

    /* Then turns the scores into weights. */
    SN_DEVICE void weigh(float (&scores)[C::N / 2])
    {
        SN_FOR (r, 2) {
            float offset = C::FP8_VALUES ? LIFT - shift[r] : -shift[r], sums[2] = {};

            SN_FOR (i, C::N / 4) {
                float &score = scores[i / 2 * 4 + 2 * r + i % 2];

                score = fast_exp2(fmaf(score, scale_of(r), offset));
                sums[i % 2] = i < 2 ? score : sums[i % 2] + score;
            }
            sum[r] = fmaf(sum[r], correction[r], sums[0] + sums[1]);
        }
    }

    SN_DEVICE void correct(float (&out)[C::WIDTH / 2]) const
    {
        SN_FOR (i, C::WIDTH / 2)
            out[i] *= correction[i / 2 % 2];
    }

    /* Pairs of weights, which in this order are the next product's left operands. */
    static SN_DEVICE void narrow(u32 (&weights)[C::N / 4], const float (&scores)[C::N / 2])
    {
        SN_FOR (i, C::N / 4)
            weights[i] = pack(scores[2 * i], scores[2 * i + 1]);
    }

    static SN_DEVICE void narrow(u32 (&weights)[C::N / 8], const float (&scores)[C::N / 2])
    {
        SN_FOR (i, C::N / 8) {
            const float *x = scores + i / 2 * 8 + i % 2 * 2;

            weights[i] = pack_fp8(x[0], x[1], x[4], x[5]);
        }
    }

    /* Transposes 4 x 4 words among four lanes, so that each has 8 neighbouring columns to store. */
    static SN_DEVICE uint4 gather_run(u32 (&words)[4])
    {
        SN_FOR (bit, 2)
            SN_FOR (other, 2) {
                u32 &low = words[other << (1 - bit)], &high = words[other << (1 - bit) | 1 << bit];
                bool upper = threadIdx.x >> bit & 1;
                u32 got = __shfl_xor_sync(ALL_LANES, upper ? low : high, 1 << bit);

                low = upper ? got : low, high = upper ? high : got;
            }
        return {words[0], words[1], words[2], words[3]};
    }

    /* One row of the result. A query that saw no key gives zeros. */
    SN_DEVICE void finish(float (&x)[C::WIDTH / 4], const Problem &p, const Work<C> &work,
                          const float (&out)[C::WIDTH / 2], int r)
    {
        constexpr u32 CHANNELS = C::KV_HEADS * C::WIDTH;

        SN_FOR (bit, 2)
            sum[r] += __shfl_xor_sync(ALL_LANES, sum[r], 1 << bit);
        float scale = sum[r] == 0 ? 0 : fast_inverse(sum[r]);

        SN_FOR (i, C::WIDTH / 4) {
            x[i] = out[i / 2 * 4 + 2 * r + i % 2] * scale;
            if constexpr (C::FP8_VALUES) {
                const float *terms = p.value_terms + work.batch * 2 * CHANNELS +
                                     work.kv_head() * C::WIDTH + threadIdx.x % 4 * 2;

                x[i] = fmaf(x[i], terms[i / 2 * 8 + i % 2], terms[CHANNELS + i / 2 * 8 + i % 2]);
            }
        }
    }

    /* The largest magnitude in a row. */
    static SN_DEVICE float range_of(const float (&x)[C::WIDTH / 4])
    {
        float range = FP8_LEAST_RANGE;

        SN_FOR (i, C::WIDTH / 4)
            range = fmaxf(range, fabsf(x[i]));
        SN_FOR (bit, 2)
            range = fmaxf(range, __shfl_xor_sync(ALL_LANES, range, 1 << bit));
        return range;
    }

    SN_DEVICE void store(const Problem &p, const Work<C> &work, const float (&out)[C::WIDTH / 2])
    {
        SN_FOR (r, 2) {
            u64 token = (u64)work.batch * p.queries + row + 8 * r,
                rows = (u64)p.batches * p.queries;
            u64 at = (token * C::HEADS + work.head) * C::WIDTH / 8 + threadIdx.x % 4;
            bool live = row + 8 * r < p.queries;
            float x[C::WIDTH / 4], inverse;

            finish(x, p, work, out, r);
            if constexpr (C::FP8_RESULT) {
                float range = range_of(x), *all = (float *)p.out + rows * C::HEADS * C::WIDTH / 4;

                inverse = FP8_MOST * fast_inverse(range);
                if (live && threadIdx.x % 4 == 0)
                    all[work.head * rows + token] = range * (1 / FP8_MOST);
            }
            SN_FOR (group, C::WIDTH / 32) {
                const float *own = x + 8 * group;
                u32 words[4];

                SN_FOR (i, 4)
                    if constexpr (C::FP8_RESULT)
                        words[i] = pack_fp8(own[2 * i] * inverse, own[2 * i + 1] * inverse);
                    else
                        words[i] = pack(own[2 * i], own[2 * i + 1]);
                uint4 run = gather_run(words);

                if (live && C::FP8_RESULT)
                    ((uint2 *)p.out)[at + 4 * group] = {run.x | run.y << 16, run.z | run.w << 16};
                else if (live)
                    ((uint4 *)p.out)[at + 4 * group] = run;
            }
        }
    }
};
