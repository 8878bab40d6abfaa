#include "runtime/base/dtype.h"

#include <math.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))

enum { CHUNK = 1024, INFINITE = 0x7f800000, MAGNITUDE = 0x7fffffff };

static const struct {
    const char *name;
    size_t size;
    long double min, max; /* of an integer */
} types[] = {
    [SN_F32] = {"fp32", 4},
    [SN_F16] = {"fp16", 2},
    [SN_BF16] = {"bf16", 2},
    [SN_F64] = {"fp64", 8},
    [SN_I64] = {"i64", 8, INT64_MIN, INT64_MAX},
    [SN_I32] = {"i32", 4, INT32_MIN, INT32_MAX},
    [SN_I16] = {"i16", 2, INT16_MIN, INT16_MAX},
    [SN_I8] = {"i8", 1, INT8_MIN, INT8_MAX},
    [SN_U64] = {"u64", 8, 0, UINT64_MAX},
    [SN_U32] = {"u32", 4, 0, UINT32_MAX},
    [SN_U16] = {"u16", 2, 0, UINT16_MAX},
    [SN_U8] = {"u8", 1, 0, UINT8_MAX},
    [SN_BOOL] = {"bool", 1, 0, 1},
};

typedef union element {
    float f32;
    double f64;
    int64_t i64;
    int32_t i32;
    int16_t i16;
    int8_t i8;
    uint64_t u64;
    uint32_t u32;
    uint16_t u16;
    uint8_t u8;
} element;

typedef uint16_t __attribute__((aligned(1), may_alias)) loose16;
typedef uint32_t __attribute__((aligned(1), may_alias)) loose32;

size_t sn_dtype_size(sn_dtype dtype)
{
    return types[dtype].size;
}

bool sn_dtype_is_float(sn_dtype dtype)
{
    return dtype <= SN_F64;
}

const char *sn_dtype_name(sn_dtype dtype)
{
    return types[dtype].name;
}

bool sn_dtype_parse(sn_dtype *out, const char *name)
{
    for (size_t i = 0; i < SN_COUNT(types); i++)
        if (!strcmp(name, types[i].name)) {
            *out = (sn_dtype)i;
            return true;
        }
    return false;
}

const char *sn_dtype_tag(const char *word)
{
    static const char *const spellings[][5] = {
        {"fp32", "float32", "f32", "float"},
        {"fp16", "float16", "f16", "half"},
        {"bf16", "bfloat16"},
        {"fp8", "float8", "f8", "float8_e4m3fn"},
        {"i8", "int8"},
    };
    const char *bare = strncmp(word, "torch.", 6) != 0 ? word : word + 6;

    for (size_t i = 0; i < SN_COUNT(spellings); i++)
        for (const char *const *each = spellings[i]; *each; each++)
            if (!strcasecmp(bare, *each))
                return spellings[i][0];
    return word;
}

/* The functions on 16-bit floats take and give an f32 as its bits. */
INLINE uint32_t from_f16(uint16_t half)
{
    element wide = {.u32 = (uint32_t)(half & 0x7fff) << 13};

    if ((half & 0x7c00) == 0x7c00)
        wide.u32 |= INFINITE;
    else
        wide.f32 *= 0x1p112f; /* the difference of the exponents' biases */
    return wide.u32 | (uint32_t)(half & 0x8000) << 16;
}

INLINE uint16_t to_f16(uint32_t bits)
{
    element size = {.u32 = bits & MAGNITUDE};
    uint32_t sign = bits >> 16 & 0x8000;

    if (size.u32 > INFINITE)
        return sign | 0x7e00;
    if (size.f32 >= 0x1p-14f)
        return sign | MIN((size.u32 - (112u << 23) + 0xfff + (size.u32 >> 13 & 1)) >> 13, 0x7c00);
    size.f32 += 0.5f; /* whose last place is a subnormal's, so the addition rounds for us */
    return sign | (size.u32 & 0x7ff);
}

INLINE uint16_t to_bf16(uint32_t bits)
{
    return ((bits & MAGNITUDE) > INFINITE ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >>
           16;
}

/* Whether a finite value rounds to infinity in `to`. */
INLINE bool overflows(uint32_t bits, sn_dtype to)
{
    uint32_t first = to == SN_F16 ? 0x477ff000 : to == SN_BF16 ? 0x7f7f8000 : INFINITE;

    return (bits & MAGNITUDE) - first < INFINITE - first;
}

static long double load(const void *in, sn_dtype dtype)
{
    element e = {.u64 = 0};

    memcpy(&e, in, types[dtype].size);
    /* clang-format off */
    switch (dtype) {
    case SN_F32: return e.f32;
    case SN_F16: return (element){.u32 = from_f16(e.u16)}.f32;
    case SN_BF16: return (element){.u32 = (uint32_t)e.u16 << 16}.f32;
    case SN_F64: return e.f64;
    case SN_I64: return e.i64;
    case SN_I32: return e.i32;
    case SN_I16: return e.i16;
    case SN_I8: return e.i8;
    case SN_BOOL: return e.u8 != 0;
    default: return e.u64;
    }
    /* clang-format on */
}

static bool store(void *out, sn_dtype to, long double value)
{
    element e = {.f32 = (float)value};

    if (!sn_dtype_is_float(to)) {
        if (!(value >= types[to].min && value <= types[to].max) || value != truncl(value))
            return false;
        e.u64 = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
    } else if (to == SN_F64) {
        e.f64 = (double)value;
    } else if (isinf(e.f32) && !isinf(value)) {
        return false;
    } else if (to != SN_F32) {
        /* Rounding to odd first keeps the second rounding exact. */
        if (e.f32 != value)
            e.u32 = (e.u32 - (fabsl(e.f32) > fabsl(value))) | 1;
        if (overflows(e.u32, to))
            return false;
        e.u16 = to == SN_F16 ? to_f16(e.u32) : to_bf16(e.u32);
    }
    memcpy(out, &e, types[to].size);
    return true;
}

#ifdef __x86_64__
#define WITH_F16C __attribute__((target("avx2,f16c")))

WITH_F16C static void widen_f16c(loose32 *out, const loose16 *in)
{
    for (size_t i = 0; i < CHUNK; i += 8)
        _mm256_storeu_ps((float *)(out + i), _mm256_cvtph_ps(_mm_loadu_si128((void *)(in + i))));
}

WITH_F16C static void narrow_f16c(loose16 *out, const loose32 *in)
{
    for (size_t i = 0; i < CHUNK; i += 8)
        _mm_storeu_si128((void *)(out + i), _mm256_cvtps_ph(_mm256_loadu_ps((void *)(in + i)), 0));
}

/* Converts CHUNK floats of at most 32 bits, in loops that vectorise. False if one overflows. */
WITH_F16C static bool convert_chunk(void *restrict out, sn_dtype to, const void *restrict in,
                                    sn_dtype from)
{
    uint32_t spare[CHUNK], bad = 0;
    loose32 *widened = to == SN_F32 ? out : spare;
    const loose32 *wide = from == SN_F32 ? in : widened;

    if (from == SN_F16)
        widen_f16c(widened, in);
    for (size_t i = 0; from != SN_F16 && from != SN_F32 && i < CHUNK; i++)
        widened[i] = (uint32_t)((const loose16 *)in)[i] << 16;
    if (to == SN_F32)
        return true;
    if (to == SN_F16)
        narrow_f16c(out, wide);
    for (size_t i = 0; to == SN_BF16 && i < CHUNK; i++)
        ((loose16 *)out)[i] = to_bf16(wide[i]);
    for (size_t i = 0; i < CHUNK; i++)
        bad |= overflows(wide[i], to);
    return !bad;
}
#endif

/* Converts as many leading elements as have a quick way, and returns how many that was. */
static size_t convert_quickly(char *out, sn_dtype to, const char *in, sn_dtype from, size_t count)
{
    size_t done = 0;

#ifdef __x86_64__
    /* Every processor with AVX2 has F16C. */
    if (MAX(to, from) <= SN_BF16 && __builtin_cpu_supports("avx2"))
        while (count - done >= CHUNK &&
               convert_chunk(out + done * types[to].size, to, in + done * types[from].size, from))
            done += CHUNK;
#endif
    for (; to == SN_I64 && from == SN_I32 && done < count; done++)
        memcpy(out + 8 * done, &(int64_t){(int32_t)((const loose32 *)in)[done]}, 8);
    return done;
}

sn_status sn_dtype_convert(void *out, sn_dtype to, const void *in, sn_dtype from, size_t count,
                           sn_error *err)
{
    if (to == from && count) {
        memcpy(out, in, count * types[to].size);
        return SN_OK;
    }
    for (size_t i = convert_quickly(out, to, in, from, count); i < count; i++) {
        long double value = load((const char *)in + i * types[from].size, from);

        if (!store((char *)out + i * types[to].size, to, value))
            return sn_fail(err, SN_ERR_INVALID, "the value %.*Lg does not fit in %s",
                           sn_dtype_is_float(from) ? 9 : 20, value, types[to].name);
    }
    return SN_OK;
}

size_t sn_tensor_count(const sn_tensor *tensor)
{
    size_t count = 1;

    for (int i = 0; i < tensor->rank; i++)
        count *= (size_t)tensor->shape[i];
    return count;
}

size_t sn_tensor_bytes(const sn_tensor *tensor)
{
    return sn_tensor_count(tensor) * types[tensor->dtype].size;
}

bool sn_tensor_is_sound(const sn_tensor *tensor)
{
    int64_t bytes = sizeof(element);

    if ((size_t)tensor->dtype >= SN_COUNT(types) || tensor->rank < 0 || tensor->rank > SN_MAX_RANK)
        return false;
    for (int i = 0; i < tensor->rank; i++)
        if (tensor->shape[i] < 0 || __builtin_mul_overflow(bytes, MAX(tensor->shape[i], 1), &bytes))
            return false;
    return true;
}

void sn_error_append_shape(sn_error *err, const sn_tensor *tensor)
{
    sn_error_append(err, "[");
    for (int i = 0; i < tensor->rank; i++)
        sn_error_append(err, "%s%lld", i ? ", " : "", (long long)tensor->shape[i]);
    sn_error_append(err, "]");
}

bool sn_tensor_same_shape(const sn_tensor *a, const sn_tensor *b)
{
    return a->rank == b->rank && !memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape);
}
