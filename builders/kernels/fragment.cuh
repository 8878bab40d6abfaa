/*
 * A row program computes part of one row of a result. LANES threads share that part: each holds
 * RUNS runs of 8 columns, LANES * 8 apart. Row kernels and GEMM epilogues run the same programs.
 */
#pragma once

#include "common.cuh"

constexpr int RUN = 8;

template <int LANES_, int RUNS_, bool WHOLE> struct Fragment {
    static constexpr int LANES = LANES_, RUNS = RUNS_, STEP = LANES * RUN, SIZE = RUNS * RUN;

    u32 row;   /* always one that exists, so that loads need no guard */
    bool live; /* false where `row` stands in for one past the end */
    int first, end;

    SN_DEVICE int column(int i) const
    {
        return first + i / RUN * STEP + i % RUN;
    }

    SN_DEVICE bool holds(int i) const
    {
        return WHOLE || column(i) < end;
    }
};

template <class F> struct Values {
    float x[F::SIZE];

    SN_DEVICE float &operator[](int i)
    {
        return x[i];
    }

    SN_DEVICE float operator[](int i) const
    {
        return x[i];
    }
};

/* `value(i, row, column)` gives the `i`th. */
template <class F, class Value> SN_DEVICE Values<F> each(const F &f, Value value)
{
    Values<F> out;

    SN_FOR (i, F::SIZE)
        out[i] = value(i, f.row, f.column(i));
    return out;
}

/* Values as they were loaded. Nothing waits for the load until they are widened. */
template <class T, class F> struct Loaded {
    static constexpr int WORDS = RUN * sizeof(T) / 4;

    u32 words[F::RUNS][WORDS];

    SN_DEVICE Values<F> widen() const
    {
        Values<F> out;

        SN_FOR (i, F::SIZE)
            out[i] = sizeof(T) == 2 ? unpack(words[i / RUN][i % RUN / 2], i % 2)
                                    : __uint_as_float(words[i / RUN][i % WORDS]);
        return out;
    }
};

/* How a run lies in memory: as 8 aligned neighbours, as one element, or anyhow. */
enum Pattern { VECTOR, SPLAT, GATHER };

/* Where an element is. One that is not `there` reads as 0. */
template <class T> struct At {
    const T *address;
    bool there;
};

SN_DEVICE u32 bits_of(real x)
{
    return x;
}

SN_DEVICE u32 bits_of(float x)
{
    return __float_as_uint(x);
}

SN_DEVICE float float_of(real x)
{
    return unpack(x, 0);
}

SN_DEVICE float float_of(float x)
{
    return x;
}

/* `element(row, column)` gives one value. */
template <Pattern PATTERN, class T, class F, class Element>
SN_DEVICE void compute(Loaded<T, F> &out, const F &f, Element element)
{
    constexpr int EACH = 4 / sizeof(T);

    SN_FOR (i, F::SIZE) {
        int at = PATTERN == SPLAT ? i / RUN * RUN : i;
        u32 bits = f.holds(at) ? bits_of(element(f.row, f.column(at))) : 0;
        u32 &word = out.words[i / RUN][i % RUN / EACH];

        word = i % EACH ? word | bits << 16 : bits;
    }
}

/* `find(row, column)` gives an At. */
template <Pattern PATTERN, class T, class F, class Find>
SN_DEVICE void load(Loaded<T, F> &out, const F &f, Find find)
{
    if constexpr (PATTERN == VECTOR) {
        SN_FOR (run, F::RUNS) {
            At<T> at = f.holds(run * RUN) ? find(f.row, f.column(run * RUN)) : At<T>{};

            SN_FOR (part, out.WORDS / 4) {
                uint4 got = at.there ? ((const uint4 *)at.address)[part] : uint4{};
                u32 *words = out.words[run] + 4 * part;

                words[0] = got.x, words[1] = got.y, words[2] = got.z, words[3] = got.w;
            }
        }
    } else {
        compute<PATTERN>(out, f, [&](u32 row, int column) {
            At<T> at = find(row, column);

            return at.there ? *at.address : T();
        });
    }
}

/* `row` is where the fragment's row starts. Gives the largest number, or with SIZES magnitude. */
template <Pattern PATTERN, bool SIZES, class T, class F>
SN_DEVICE float store(T *row, const F &f, const Values<F> &x)
{
    constexpr int EACH = PATTERN == VECTOR ? 16 / sizeof(T) : 1;
    float most = 0;

    SN_FOR (part, F::SIZE / EACH) {
        const float *v = x.x + part * EACH;
        T *to = row + f.column(part * EACH);

        if (!f.live || !f.holds(part * EACH))
            continue;
        SN_FOR (i, EACH)
            most = fmaxf(most, SIZES ? fabsf(v[i]) : v[i]);
        if constexpr (EACH == 8)
            *(uint4 *)to = {pack(v[0], v[1]), pack(v[2], v[3]), pack(v[4], v[5]), pack(v[6], v[7])};
        else if constexpr (EACH == 4)
            *(float4 *)to = {v[0], v[1], v[2], v[3]};
        else if constexpr (sizeof(T) == 2)
            *to = (real)pack(*v, 0);
        else
            *to = *v;
    }
    return most;
}

template <class F, class Element>
SN_DEVICE void store_integers(i64 *row, const F &f, Element element)
{
    SN_FOR (i, F::SIZE)
        if (f.live && f.holds(i))
            row[f.column(i)] = element(f.row, f.column(i));
}

/* Reports a store's largest number if fp16 cannot hold it. An infinity was one already. */
SN_DEVICE void check_range(float most, i64 *fault, i64 message)
{
    if (most >= 65520 && most < 0x1p62f)
        *(longlong2 *)fault = {message + 1, (i64)most};
}

/* What to add to a table's row: NaN for one outside it, so that no result from it looks right. */
SN_DEVICE float row_poison(i64 id, u32 rows)
{
    return __uint_as_float((u64)id < rows ? 0 : 0x7fffffff);
}

/* A row of a table. One outside it is reported (docs/formats.md), and row 0 is read instead. */
SN_DEVICE u32 checked_row(i64 id, u32 rows, i64 *fault, i64 message)
{
    if ((u64)id < rows)
        return (u32)id;
    *(longlong2 *)fault = {message + 1, id};
    return 0;
}
