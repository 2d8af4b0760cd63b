/* The bit layouts of the quantised types, as GGUF files store them. */
#pragma once

#include "tensor/type.h"

extern const int8_t iq4_codebook[16];
extern const int8_t mxfp4_codebook[16];

void unpack_q8_0(const uint8_t *block, struct quant_block *out);
void unpack_q4_0(const uint8_t *block, struct quant_block *out);
void unpack_q4_1(const uint8_t *block, struct quant_block *out);
void unpack_q5_0(const uint8_t *block, struct quant_block *out);
void unpack_q5_1(const uint8_t *block, struct quant_block *out);
void unpack_q2_k(const uint8_t *block, struct quant_block *out);
void unpack_q3_k(const uint8_t *block, struct quant_block *out);
void unpack_q4_k(const uint8_t *block, struct quant_block *out);
void unpack_q5_k(const uint8_t *block, struct quant_block *out);
void unpack_q6_k(const uint8_t *block, struct quant_block *out);
void unpack_iq4_xs(const uint8_t *block, struct quant_block *out);
void unpack_mxfp4(const uint8_t *block, struct quant_block *out);

/* 2 to the power of exponent - 128, which is subnormal for the two smallest. */
static inline float mxfp4_scale(uint32_t exponent)
{
    return float_from_bits(exponent < 2 ? 0x00200000U << exponent : (exponent - 1) << 23);
}

/* The 12 bytes in which Q4_K and Q5_K keep eight scales and eight minimums, as a byte each. */
static inline void unpack_six_bit_pairs(const uint8_t *bytes, uint64_t *scales, uint64_t *minimums)
{
    uint32_t packed[3];
    memcpy(packed, bytes, sizeof packed);
    uint32_t late_scales = (packed[2] & 0x0f0f0f0f) | (packed[0] >> 2 & 0x30303030);
    uint32_t late_minimums = (packed[2] >> 4 & 0x0f0f0f0f) | (packed[1] >> 2 & 0x30303030);
    *scales = (packed[0] & 0x3f3f3f3f) | (uint64_t)late_scales << 32;
    *minimums = (packed[1] & 0x3f3f3f3f) | (uint64_t)late_minimums << 32;
}
