/*
 * The running softmax of both attention loops, and the result's store. A row's weights are 2 to the
 * power of its scaled scores less a shift, which need only be near enough to the largest of them.
 */
#pragma once

#include "attention.cuh"

/* A thread's share of 16 queries: two rows, with score or output i in row i / 2 % 2. */
template <class C> struct Softmax {
    static constexpr float SCALE = C::SCALE * 1.44269504f; /* for exp2 */
    static constexpr bool FP8 = C::DEPTH < C::WIDTH;
    /* Scores may pass the shift by this much, as fp16 holds 2 to that power. */
    static constexpr int SLACK = 12;

    u32 row;
    int2 spans[2];
    const real *biases[2];
    float most[2], shift[2], sum[2], added[2], correction[2], scales[2];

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
            spans[r] = work.seen_by(p, row + 8 * r), most[r] = shift[r] = -1e30f,
            sum[r] = added[r] = 0;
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

    SN_DEVICE void hide_unseen(float (&scores)[C::N / 2], KeyBlock block) const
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

    /* A block's scores come here first. */
    SN_DEVICE void admit(float (&scores)[C::N / 2], KeyBlock block, const KeyMask<C> &mask)
    {
        if constexpr (C::BIAS_HEADS > 0)
            add_bias(scores, block);
        mask.apply(scores, hidden());
        hide_unseen(scores, block);
        SN_FOR (r, 2)
            sum[r] += added[r];
    }

    /* A row's largest score, scaled. */
    SN_DEVICE float top_of(const float (&scores)[C::N / 2], int r) const
    {
        float tops[2] = {scores[2 * r], scores[2 * r + 1]};

        SN_FOR (i, C::N / 4)
            if (i >= 2)
                tops[i % 2] = fmaxf(tops[i % 2], scores[i / 2 * 4 + 2 * r + i % 2]);
        return most_of_lanes<4>(fmaxf(tops[0], tops[1])) * scale_of(r);
    }

    /* Notes what the output so far must be multiplied by. */
    SN_DEVICE void move_shift(int r, float to)
    {
        correction[r] = fast_exp2(shift[r] - to);
        sum[r] *= correction[r];
        shift[r] = to;
    }

    /* Raises the shift of each row that has a score more than `slack` above it. */
    SN_DEVICE void raise(const float (&scores)[C::N / 2], int slack)
    {
        SN_FOR (r, 2) {
            float top = top_of(scores, r);

            move_shift(r, top > shift[r] + slack ? top : shift[r]);
        }
    }

    SN_DEVICE void correct(float (&out)[C::WIDTH / 2]) const
    {
        SN_FOR (i, C::WIDTH / 2)
            out[i] *= correction[i / 2 % 2];
    }

    /* Pairs of weights, which in this order are the next product's left operands. */
    SN_DEVICE void weigh(u32 (&weights)[C::N / 4], const float (&scores)[C::N / 2])
    {
        SN_FOR (i, C::N / 4) {
            int r = i % 2;
            float low = fast_exp2(fmaf(scores[2 * i], scale_of(r), -shift[r]));
            float high = fast_exp2(fmaf(scores[2 * i + 1], scale_of(r), -shift[r]));

            added[r] = i < 2 ? low + high : added[r] + (low + high);
            weights[i] = pack(low, high);
        }
    }

    /* False if a score of the warp's may be past the slack, so that it must be weighed again. */
    SN_DEVICE bool weights_fit() const
    {
        return __all_sync(ALL_LANES, fmaxf(added[0], added[1]) < 0.99f * (1 << SLACK));
    }

    /* e4m3 has little range, so its shift follows each block down too, as far as f32 allows. */
    SN_DEVICE void follow(const float (&scores)[C::N / 2])
    {
        SN_FOR (r, 2) {
            float top = top_of(scores, r);

            most[r] = fmaxf(most[r], top);
            move_shift(r, fmaxf(top, most[r] - 32));
        }
    }

    /*
     * An e4m3's bits are 8 times its log2 and a constant, to within 3%, which is about its own
     * rounding. So they are made with no exp2, as the low bytes of subnormal fp16s. They are not
     * summed here either: the values have rows of ones for that.
     */
    SN_DEVICE void weigh(u32 (&weights)[C::N / 8], const float (&scores)[C::N / 2]) const
    {
        constexpr float UNIT = 0x1p-24f, TOP_BITS = 121;
        auto pair = [&](int i) {
            int r = i / 2 % 2;
            float slope = 8 * UNIT * scale_of(r),
                  offset = fmaf(shift[r], -8 * UNIT, TOP_BITS * UNIT);
            u32 halves;

            asm("cvt.rn.relu.f16x2.f32 %0, %1, %2;"
                : "=r"(halves)
                : "f"(fmaf(scores[i + 1], slope, offset)), "f"(fmaf(scores[i], slope, offset)));
            return halves;
        };

        SN_FOR (i, C::N / 8)
            weights[i] =
                __byte_perm(pair(i / 2 * 8 + i % 2 * 2), pair(i / 2 * 8 + i % 2 * 2 + 4), 0x6420);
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
                          const float *out, int r)
    {
        constexpr u32 CHANNELS = C::KV_HEADS * C::WIDTH;

        sum[r] = C::FP8_VALUES ? out[C::WIDTH / 2 + 2 * r] : sum_lanes<4>(sum[r] + added[r]);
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
        return most_of_lanes<4>(range);
    }

    SN_DEVICE void store(const Problem &p, const Work<C> &work, const float *out)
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

                if constexpr (C::FP8_RESULT)
                    store_if(live, (uint2 *)p.out + at + 4 * group,
                             uint2{run.x | run.y << 16, run.z | run.w << 16});
                else
                    store_if(live, (uint4 *)p.out + at + 4 * group, run);
            }
        }
    }
};
