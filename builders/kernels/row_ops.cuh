/* The arithmetic of row programs. All of it is in f32. */
#pragma once

#include "fragment.cuh"
#include "narrow.cuh"

constexpr float LOG2_E = 1.44269504f;

SN_DEVICE float maximum(float a, float b)
{
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

SN_DEVICE float minimum(float a, float b)
{
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

SN_DEVICE float sigmoid(float x)
{
    return fast_inverse(1 + fast_exp2(-LOG2_E * x));
}

SN_DEVICE float gelu_tanh(float x)
{
    constexpr float SCALE = -1.59576912f * LOG2_E;

    return x * fast_inverse(1 + fast_exp2(x * fmaf(x * x, 0.044715f * SCALE, SCALE)));
}

/*
 * max(x, 0) - |x| Q(|x|), with log2 of the normal tail Q fitted by a polynomial over 0 to 6. That
 * is within 1e-6 of the erf form, for a third of erff's instructions.
 */
SN_DEVICE float gelu(float x)
{
    constexpr float TERMS[] = {-0.000492256436f, 0.00722452841f, -0.0521979007f,
                               -0.459564064f,    -1.15099576f,   -1.00000606f};
    float size = fminf(fabsf(x), 6), tail = TERMS[0];

    SN_FOR (i, 5)
        tail = fmaf(tail, size, TERMS[i + 1]);
    return fmaf(-size, fast_exp2(tail), maximum(x, 0));
}

/* The same angle between -pi and pi, where the hardware's sine is good to 5e-7. */
SN_DEVICE float within_a_turn(float angle)
{
    constexpr float ROUNDER = 12582912; /* adding it leaves no bits for a fraction */
    float turns = fmaf(angle, 0.159154943f, ROUNDER) - ROUNDER;

    return fmaf(turns, 1.74845553e-7f, fmaf(turns, -6.28318548f, angle));
}

SN_DEVICE float sine(float x)
{
    return __sinf(within_a_turn(x));
}

SN_DEVICE float cosine(float x)
{
    return __cosf(within_a_turn(x));
}

/* Normalises each WIDTH columns: a power of two from 8 up, or else all that the lanes hold. */
template <int WIDTH, bool CENTRED, class F>
SN_DEVICE Values<F> normalise(const F &f, Values<F> x, float eps)
{
    constexpr bool NESTS = WIDTH >= RUN && !(WIDTH & (WIDTH - 1));
    constexpr int LANES = NESTS && WIDTH < F::STEP ? WIDTH / RUN : F::LANES;
    constexpr int SIZE = NESTS ? cdiv(WIDTH, F::STEP) * RUN : F::SIZE;

    SN_FOR (segment, F::SIZE / SIZE) {
        float *v = x.x + segment * SIZE, sums[2] = {}, squares[2] = {};

        if constexpr (CENTRED) {
            SN_FOR (i, SIZE)
                sums[i % 2] += f.holds(segment * SIZE + i) ? v[i] : 0;
            float mean = sum_lanes<LANES>(sums[0] + sums[1]) * (1.0f / WIDTH);

            SN_FOR (i, SIZE)
                v[i] -= mean;
        }
        SN_FOR (i, SIZE)
            squares[i % 2] += f.holds(segment * SIZE + i) ? v[i] * v[i] : 0;
        float scale = rsqrtf(fmaf(sum_lanes<LANES>(squares[0] + squares[1]), 1.0f / WIDTH, eps));

        SN_FOR (i, SIZE)
            v[i] *= scale;
    }
    return x;
}

/* Each column's value from the column whose number differs in the bit DISTANCE. */
template <int DISTANCE, class F> SN_DEVICE Values<F> partners(const Values<F> &x)
{
    Values<F> out;

    SN_FOR (i, F::SIZE) {
        if constexpr (DISTANCE < RUN)
            out[i] = x[i ^ DISTANCE];
        else if constexpr (DISTANCE < F::STEP)
            out[i] = __shfl_xor_sync(ALL_LANES, x[i], DISTANCE / RUN);
        else
            out[i] = x[i ^ (DISTANCE / F::STEP * RUN)];
    }
    return out;
}

/* One member of a pair that turns by `angle`. */
SN_DEVICE float rotate(float x, float partner, float angle, bool second)
{
    float across = sine(angle);

    return fmaf(x, cosine(angle), partner * (second ? across : -across));
}
