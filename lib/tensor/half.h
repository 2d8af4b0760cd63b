/* IEEE half precision. */
#pragma once

#include <stdint.h>
#include <string.h>

#ifdef __F16C__
#include <immintrin.h>
#endif

static inline float float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float half_to_float(uint16_t half)
{
#if defined(__F16C__)
    return _cvtsh_ss(half);
#elif defined(__aarch64__)
    __fp16 value;
    memcpy(&value, &half, sizeof value);
    return value;
#else
    uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    uint32_t magnitude = half & 0x7fffU;
    if (magnitude < 0x400)
        return float_from_bits(sign | float_bits((float)magnitude * 0x1p-24F));
    uint32_t rebias = magnitude < 0x7c00 ? 127 - 15 : 255 - 31;
    return float_from_bits(sign | ((magnitude << 13) + (rebias << 23)));
#endif
}

/* Rounds to nearest, ties to even. */
static inline uint16_t float_to_half(float value)
{
    uint32_t sign = float_bits(value) >> 16 & 0x8000;
    uint32_t magnitude = float_bits(value) & 0x7fffffff;
    if (magnitude >= float_bits(65536.0F))
        return (uint16_t)(sign | (magnitude > 0x7f800000 ? 0x7e00 : 0x7c00));
    /* Floats near 0.5 are spaced like subnormal halves, so the addition does the rounding. */
    if (magnitude < float_bits(0x1p-14F))
        return (uint16_t)(sign | (float_bits(float_from_bits(magnitude) + 0.5F) & 0x7ff));
    uint32_t rounded = magnitude + 0xfff + (magnitude >> 13 & 1);
    return (uint16_t)(sign | (rounded - ((127U - 15) << 23)) >> 13);
}

/* These need no alignment. */
static inline float half_load(const void *data)
{
    uint16_t half;
    memcpy(&half, data, sizeof half);
    return half_to_float(half);
}

static inline void half_store(void *data, float value)
{
    uint16_t half = float_to_half(value);
    memcpy(data, &half, sizeof half);
}
