#include "tensor/unpack.h"

/* Every layout is made of runs of 16 bytes. A vector type makes them fast at any -O level. */
typedef uint8_t run __attribute__((vector_size(16)));
typedef uint64_t run_halves __attribute__((vector_size(16)));

const int8_t iq4_codebook[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                 1,    13,   25,  38,  53,  69,  89,  113};
/* E2M1, doubled to make it whole; the scale is halved to match. */
const int8_t mxfp4_codebook[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static inline run load(const uint8_t *bytes)
{
    run value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static inline void store(void *bytes, run value)
{
    memcpy(bytes, &value, sizeof value);
}

/* The `bits` bits from `shift` upwards of each byte. */
static inline run field(const uint8_t *bytes, size_t shift, unsigned bits)
{
    return (run)((run_halves)load(bytes) >> shift) & (uint8_t)((1U << bits) - 1);
}

/* 16 in each byte whose bit is set in the two bytes at `bits`. */
static inline run fifth_bits(const uint8_t *bits)
{
    const uint64_t every_byte = 0x0101010101010101U, own_bit = 0x8040201008040201U;
    run_halves picked = (run_halves){bits[0] * every_byte, bits[1] * every_byte} & own_bit;
    return (run)((run)picked != 0) & 16;
}

static inline void split_nibbles(const uint8_t *bytes, uint8_t *codes)
{
    store(codes, field(bytes, 0, 4));
    store(codes + 16, field(bytes, 4, 4));
}

static inline void split_five_bits(const uint8_t *high, const uint8_t *low, uint8_t *codes)
{
    store(codes, field(low, 0, 4) | fifth_bits(high));
    store(codes + 16, field(low, 4, 4) | fifth_bits(high + 2));
}

static inline void set_scale(struct quant_block *out, float scale)
{
    out->scale = scale;
    out->minimum = 0;
    out->scales[0] = 1;
    memset(out->minimums, 0, sizeof out->minimums);
}

/* Q4_1 and Q5_1 store an offset to add. */
static inline void set_scale_and_offset(struct quant_block *out, const uint8_t *block)
{
    out->scale = half_load(block);
    out->minimum = -half_load(block + 2);
    out->scales[0] = 1;
    out->minimums[0] = 1;
}

/* scale, 32 signed bytes */
void unpack_q8_0(const uint8_t *block, struct quant_block *out)
{
    set_scale(out, half_load(block));
    store(out->codes, load(block + 2) ^ 128);
    store(out->codes + 16, load(block + 18) ^ 128);
}

/* scale, 16 bytes of nibbles */
void unpack_q4_0(const uint8_t *block, struct quant_block *out)
{
    set_scale(out, half_load(block));
    split_nibbles(block + 2, out->codes);
}

/* scale, offset, 16 bytes of nibbles */
void unpack_q4_1(const uint8_t *block, struct quant_block *out)
{
    set_scale_and_offset(out, block);
    split_nibbles(block + 4, out->codes);
}

/* scale, 4 bytes of fifth bits, 16 of nibbles */
void unpack_q5_0(const uint8_t *block, struct quant_block *out)
{
    set_scale(out, half_load(block));
    split_five_bits(block + 2, block + 6, out->codes);
}

/* scale, offset, 4 bytes of fifth bits, 16 of nibbles */
void unpack_q5_1(const uint8_t *block, struct quant_block *out)
{
    set_scale_and_offset(out, block);
    split_five_bits(block + 4, block + 8, out->codes);
}

/* Run `index` of 256 two-bit fields, where 32 bytes hold 128 values. */
static inline run two_bit_run(const uint8_t *bytes, size_t index)
{
    return field(bytes + index / 8 * 32 + index % 2 * 16, index / 2 % 4 * 2, 2);
}

/* Run `index` of 256 single bits in 32 bytes. */
static inline run one_bit_run(const uint8_t *bytes, size_t index)
{
    return field(bytes + index % 2 * 16, index / 2, 1);
}

/* Run `index` of 256 nibbles, where 32 bytes hold 64 values. */
static inline run nibble_run(const uint8_t *bytes, size_t index)
{
    return field(bytes + index / 4 * 32 + index % 2 * 16, index / 2 % 2 * 4, 4);
}

/* 16 bytes of scales and minimums, 64 of codes, scale, minimum */
void unpack_q2_k(const uint8_t *block, struct quant_block *out)
{
    out->scale = half_load(block + 80);
    out->minimum = half_load(block + 82);
    store(out->scales, field(block, 0, 4));
    store(out->minimums, field(block, 4, 4));
#pragma GCC unroll 16
    for (size_t i = 0; i < 16; i++)
        store(out->codes + 16 * i, two_bit_run(block + 16, i));
}

/* 32 bytes of third bits, 64 of low bits, 12 of six-bit scales, scale */
void unpack_q3_k(const uint8_t *block, struct quant_block *out)
{
    set_scale(out, half_load(block + 108));
    uint32_t packed[3], scales[4];
    memcpy(packed, block + 96, sizeof packed);
    for (size_t i = 0; i < 4; i++) {
        uint32_t low = packed[i % 2] >> (i / 2 * 4) & 0x0f0f0f0f;
        scales[i] = low | (packed[2] >> (2 * i) & 0x03030303) << 4;
    }
    store(out->scales, load((const uint8_t *)scales) - 32);
#pragma GCC unroll 16
    for (size_t i = 0; i < 16; i++)
        store(out->codes + 16 * i, two_bit_run(block + 32, i) | one_bit_run(block, i) << 2);
}

/* scale, minimum, 12 bytes of six-bit scales and minimums */
static inline void unpack_k_header(const uint8_t *block, struct quant_block *out)
{
    out->scale = half_load(block);
    out->minimum = half_load(block + 2);
    uint64_t scales, minimums;
    unpack_six_bit_pairs(block + 4, &scales, &minimums);
    memcpy(out->scales, &scales, sizeof scales);
    memcpy(out->minimums, &minimums, sizeof minimums);
}

/* header, 128 bytes of nibbles */
void unpack_q4_k(const uint8_t *block, struct quant_block *out)
{
    unpack_k_header(block, out);
#pragma GCC unroll 16
    for (size_t i = 0; i < 16; i++)
        store(out->codes + 16 * i, nibble_run(block + 16, i));
}

/* header, 32 bytes of fifth bits, 128 of nibbles */
void unpack_q5_k(const uint8_t *block, struct quant_block *out)
{
    unpack_k_header(block, out);
#pragma GCC unroll 16
    for (size_t i = 0; i < 16; i++)
        store(out->codes + 16 * i, nibble_run(block + 48, i) | one_bit_run(block + 16, i) << 4);
}

/* 128 bytes of nibbles, 64 of high bits, 16 signed scales, scale */
void unpack_q6_k(const uint8_t *block, struct quant_block *out)
{
    set_scale(out, half_load(block + 208));
    store(out->scales, load(block + 192));
#pragma GCC unroll 16
    for (size_t i = 0; i < 16; i++) {
        run low = field(block + i / 8 * 64 + i % 4 * 16, i / 4 % 2 * 4, 4);
        store(out->codes + 16 * i, low | two_bit_run(block + 128, i) << 4);
    }
}

/* scale, 2 bytes of the scales' high bits, 4 of their nibbles, 128 of codes */
void unpack_iq4_xs(const uint8_t *block, struct quant_block *out)
{
    set_scale(out, half_load(block));
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++) {
        int low = block[4 + i / 2] >> (i % 2 * 4) & 15;
        int high = block[2 + i / 4] >> (i % 4 * 2) & 3;
        out->scales[i] = (int8_t)((low | high << 4) - 32);
        split_nibbles(block + 8 + 16 * i, out->codes + 32 * i);
    }
}

/* exponent, 16 bytes of nibbles */
void unpack_mxfp4(const uint8_t *block, struct quant_block *out)
{
    set_scale(out, mxfp4_scale(block[0]));
    split_nibbles(block + 1, out->codes);
}
