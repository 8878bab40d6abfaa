/*
 * A row program computes part of one row of a result. LANES threads share that part: each holds
 * RUNS runs of 8 columns, LANES * 8 apart. Row kernels and GEMM epilogues run the same programs.
 */
#pragma once

#include "common.cuh"

constexpr int RUN = 8;

template <int LANES_, int RUNS_, bool WHOLE_> struct Fragment {
    static constexpr bool WHOLE = WHOLE_; /* all its columns exist */
    static constexpr bool HINTS = false;
    static constexpr int LANES = LANES_, RUNS = RUNS_, STEP = LANES * RUN, SIZE = RUNS * RUN;

    u32 row;   /* always one that exists, so that loads need no guard */
    bool live; /* false where `row` stands in for one past the end */
    int first, end;

    static SN_DEVICE constexpr int offset(int i)
    {
        return i / RUN * STEP + i % RUN;
    }

    SN_DEVICE int column(int i) const
    {
        return first + offset(i);
    }

    SN_DEVICE bool holds(int i) const
    {
        return WHOLE || column(i) < end;
    }
};

/* Up to 256 columns over a warp, where a load only asks for its data. */
struct Hint : Fragment<32, 1, false> {
    static constexpr bool HINTS = true;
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
    if constexpr (F::HINTS) {
        if (At<T> at = PATTERN == VECTOR && f.holds(0) ? find(f.row, f.first) : At<T>{}; at.there)
            prefetch(at.address);
    } else if constexpr (PATTERN == VECTOR) {
        SN_FOR (run, F::RUNS) {
            /* Column 0 stands in past the end, as with a guard rows would not share a load. */
            At<T> at = find(f.row, f.holds(run * RUN) ? f.column(run * RUN) : 0);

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

/* The 8 elements that start `back` before `own`, where `before` are the 8 that precede those. */
SN_DEVICE uint4 run_from(const u32 (&before)[4], const u32 (&own)[4], u32 back)
{
    u32 words[8] = {before[0], before[1], before[2], before[3], own[0], own[1], own[2], own[3]};

    SN_FOR (i, 6)
        words[7 - i] = back & 4 ? words[5 - i] : words[7 - i];
    SN_FOR (i, 5)
        words[7 - i] = back & 2 ? words[6 - i] : words[7 - i];
    SN_FOR (i, 4)
        words[7 - i] = __funnelshift_l(words[6 - i], words[7 - i], back % 2 * 16);
    return {words[4], words[5], words[6], words[7]};
}

/*
 * Stores a GEMM's fragment in a row that may start anywhere. Each lane borrows the end of the run
 * before its own, so that all but the fragment's two ends go as aligned vectors.
 */
template <class F> SN_DEVICE void store_realigned(real *row, const F &f, const Values<F> &x)
{
    u32 lane = threadIdx.x % 4, back = (u64)(row + f.first) / 2 % RUN, own[4] = {}, before[4];

    SN_FOR (run, F::RUNS) {
        real *to = row + f.first + f.offset(run * RUN);
        bool first = !run && !lane, last = run == F::RUNS - 1 && lane == 3;

        SN_FOR (i, 4) {
            u32 next = pack(x[run * RUN + 2 * i], x[run * RUN + 2 * i + 1]);

            before[i] = __shfl_sync(ALL_LANES, lane == 3 ? own[i] : next,
                                    threadIdx.x % 32 - lane + (lane + 3) % 4);
            own[i] = next;
        }
        store_if(f.live && !first, to - back, run_from(before, own, back));
        SN_FOR (i, RUN)
            if (f.live && (i + back < RUN ? first : last))
                to[i] = own[i / 2] >> 16 * (i % 2);
    }
}

/* `row` is where the fragment's row starts. Gives the largest number, or with SIZES magnitude. */
template <Pattern PATTERN, bool SIZES, class T, class F>
SN_DEVICE float store(T *row, const F &f, const Values<F> &x)
{
    constexpr int EACH = PATTERN == VECTOR ? 16 / sizeof(T) : 1;
    constexpr bool REALIGNS = PATTERN == GATHER && sizeof(T) == 2 && F::LANES == 4 && F::WHOLE;
    float most = 0;

    if constexpr (REALIGNS)
        store_realigned(row, f, x);
    SN_FOR (part, F::SIZE / EACH) {
        const float *v = x.x + part * EACH;
        T *to = row + f.first + f.offset(part * EACH);
        bool there = f.holds(part * EACH), wanted = f.live && there;

        SN_FOR (i, EACH)
            most = there ? fmaxf(most, SIZES ? fabsf(v[i]) : v[i]) : most;
        if constexpr (EACH == 8)
            store_if(wanted, to,
                     uint4{pack(v[0], v[1]), pack(v[2], v[3]), pack(v[4], v[5]), pack(v[6], v[7])});
        else if constexpr (EACH == 4)
            store_if(wanted, to, uint4{bits_of(v[0]), bits_of(v[1]), bits_of(v[2]), bits_of(v[3])});
        else if (wanted && !REALIGNS)
            *to = sizeof(T) == 2 ? (T)(real)pack(*v, 0) : (T)*v;
    }
    return f.live ? most : 0;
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

/* Reports a whole number that f32 may have rounded, if it is `there`. */
SN_DEVICE float checked_exact(float x, bool there, i64 *fault, i64 message)
{
    if (there && fabsf(x) >= 0x1p24f)
        *(longlong2 *)fault = {message + 1, (i64)x};
    return x;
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
