/*
 * An attention's values in e4m3. wgmma transposes no 8-bit operand, so each head's [keys, C::WIDTH]
 * becomes [C::WIDTH + ONES_ROWS, keys], with zeros up to a multiple of C::CHUNK keys. The rows of
 * ones sum the weights. Each 16 keys take the order in which four lanes hold their scores: 0, 1, 8,
 * 9, then 2, 3, 10, 11, and so on.
 */
#pragma once

#include "common.cuh"

/* `terms` [batch, 2, C::CHANNELS] are a scale and a centre. A thread takes 2 channels of 32 keys.
 */
template <class C>
SN_DEVICE void narrow_values(const real *v, const float *terms, u8 *out, u32 keys)
{
    constexpr u32 ACROSS = C::CHANNELS / 64;
    u32 channel = blockIdx.x % ACROSS * 64 + threadIdx.x % 32 * 2, pairs[32];
    u32 first = blockIdx.x / ACROSS * C::CHUNK + threadIdx.x / 32 * 32;
    u64 batch = blockIdx.y, padded = cdiv(keys, C::CHUNK) * C::CHUNK;

    let_next_kernel_start();
    wait_for_previous_kernel();
    SN_FOR (key, 32)
        pairs[key] =
            *(const u32 *)(v + (batch * keys + min(first + key, keys - 1)) * C::CHANNELS + channel);
    terms += batch * 2 * C::CHANNELS + channel;
    out += (batch * C::CHANNELS + channel) / C::WIDTH * (C::WIDTH + ONES_ROWS) * padded + first;
    if (u32 row = channel % C::WIDTH / 4; row < ONES_ROWS) {
        u32 ones = pack_fp8(1, 1, 1, 1);

        ((uint4 *)(out + (C::WIDTH + row) * padded))[threadIdx.x % 2] = {ones, ones, ones, ones};
    }
    SN_FOR (c, 2) {
        float inverse = fast_inverse(terms[c]), centre = terms[C::CHANNELS + c];
        uint4 *to = (uint4 *)(out + (channel % C::WIDTH + c) * padded);
        auto at = [&](int key) {
            return first + key < keys ? (unpack(pairs[key], c) - centre) * inverse : 0;
        };
        auto word = [&](int key) {
            return pack_fp8(at(key), at(key + 1), at(key + 8), at(key + 9));
        };

        to[0] = {word(0), word(2), word(4), word(6)};
        to[1] = {word(16), word(18), word(20), word(22)};
    }
}
