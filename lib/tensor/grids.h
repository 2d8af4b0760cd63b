/* The types whose codes index a grid of 4 or 8 values: IQ1, IQ2 and IQ3.
 *
 * Levels are in eighths of the scale. An entry of a 3-bit grid is four levels, a byte each. In the
 * others, the first four and the last four take different bits of the same bytes: with the mask
 * and the base from `grid_mask` and `grid_base`, they are (entry >> 0 or 2 & mask) + base.
 * Devices read the same tables. */
#pragma once

#include "tensor/type.h"

#define GRID_UNIT 0.125F

extern const uint32_t iq1_s_grid[2048], iq2_xxs_grid[256], iq2_xs_grid[512], iq2_s_grid[1024],
    iq3_xxs_grid[256], iq3_s_grid[512];

static inline uint8_t grid_mask(const struct quant_grid *grid)
{
    return grid->bits == 1 ? 0x18 : grid->bits == 2 ? 0x33 : 0xff;
}

static inline uint8_t grid_base(const struct quant_grid *grid)
{
    return (uint8_t)(grid->bits == 1 ? -8 : grid->bits == 2 ? 8 : 0);
}

/* 32 values of a block. A sign negates its value's level, except in a 1-bit grid, where it says
 * that the level is 1 lower instead of 1 higher. */
struct grid_group {
    uint32_t indexes[8]; /* four, unless the grid has 3 bits */
    uint32_t signs;
    uint32_t scales[2]; /* each sixteen values are multiplied by 2 * this + 1 */
};

#define GRID_INLINE static inline __attribute__((always_inline))

GRID_INLINE uint32_t load_bits(const uint8_t *bytes, size_t size)
{
    uint32_t bits = 0;
    memcpy(&bits, bytes, size);
    return bits;
}

/* Seven signs in each byte get an eighth, which makes the number of negative ones even. */
GRID_INLINE uint32_t complete_signs(uint32_t sevens)
{
    uint32_t odd = sevens ^ sevens << 4;
    odd ^= odd << 2;
    return sevens | ((odd ^ odd << 1) & 0x80808080);
}

/* Low bytes, and above each the next `bits` bits of `high`, of which `used` belong to it. */
GRID_INLINE void read_indexes(const uint8_t *low, size_t count, uint32_t high, unsigned bits,
                              unsigned used, struct grid_group *out)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        out->indexes[i] = low[i] | (high >> (bits * i) & ((1U << used) - 1)) << 8;
}

/* Four times seven signs, then the scale. */
GRID_INLINE void read_signs_and_scale(const uint8_t *bytes, struct grid_group *out)
{
    uint32_t word = load_bits(bytes, 4);
    uint32_t pairs = (word & 0x3fff) | (word << 2 & 0x3fff0000);
    out->signs = complete_signs(pairs + (pairs & 0x3f803f80));
    out->scales[0] = out->scales[1] = word >> 28;
}

GRID_INLINE void read_scale_pair(uint32_t pair, unsigned bits, struct grid_group *out)
{
    out->scales[0] = pair & ((1U << bits) - 1);
    out->scales[1] = pair >> bits & ((1U << bits) - 1);
}

/* Group `i` of the eight in a block, which starts with its scale in all but IQ1_M. */
GRID_INLINE struct grid_group grid_group_of(enum type type, const uint8_t *block, size_t i)
{
    struct grid_group out = {0};
    uint32_t word;
    uint64_t codes;
    switch (type) {
    case TYPE_IQ2_XXS: /* for each group, 4 bytes of indexes and 4 of signs and scale */
        read_indexes(block + 2 + 8 * i, 4, 0, 0, 0, &out);
        read_signs_and_scale(block + 6 + 8 * i, &out);
        break;
    case TYPE_IQ2_XS: /* 32 times 9 bits of index and 7 signs, 8 bytes of scales */
        memcpy(&codes, block + 2 + 8 * i, sizeof codes);
#pragma GCC unroll 4
        for (size_t entry = 0; entry < 4; entry++)
            out.indexes[entry] = codes >> 16 * entry & 511;
        codes = codes >> 9 & 0x007f007f007f007fU;
        codes = (codes | codes >> 8) & 0x0000ffff0000ffffU;
        out.signs = complete_signs((uint32_t)(codes | codes >> 16));
        read_scale_pair(block[66 + i], 4, &out);
        break;
    case TYPE_IQ2_S: /* 32 bytes of indexes, 32 of signs, 8 of high bits, 8 of scales */
        read_indexes(block + 2 + 4 * i, 4, block[66 + i], 2, 2, &out);
        out.signs = load_bits(block + 34 + 4 * i, 4);
        read_scale_pair(block[74 + i], 4, &out);
        break;
    case TYPE_IQ3_XXS: /* 64 bytes of indexes, 32 of signs and scales */
        read_indexes(block + 2 + 8 * i, 8, 0, 0, 0, &out);
        read_signs_and_scale(block + 66 + 4 * i, &out);
        break;
    case TYPE_IQ3_S: /* 64 bytes of indexes, 8 of high bits, 32 of signs, 4 of scales */
        read_indexes(block + 2 + 8 * i, 8, block[66 + i], 1, 1, &out);
        out.signs = load_bits(block + 74 + 4 * i, 4);
        out.scales[0] = out.scales[1] = block[106 + i / 2] >> (i % 2 * 4) & 15;
        break;
    case TYPE_IQ1_S: /* 32 bytes of indexes; for each group 12 high bits, 3 of scale and a sign */
        word = load_bits(block + 34 + 2 * i, 2);
        read_indexes(block + 2 + 4 * i, 4, word, 3, 3, &out);
        out.signs = -(word >> 15);
        out.scales[0] = out.scales[1] = word >> 12 & 7;
        break;
    default: /* IQ1_M: 32 bytes of indexes, 32 times 3 high bits and a sign, 8 bytes of scales */
        word = load_bits(block + 32 + 2 * i, 2);
        read_indexes(block + 4 * i, 4, word, 4, 3, &out);
        word = (word | word << 8) >> 3 & 0x00110011;
        out.signs = ((word | word << 4) & 0x01010101) * 255;
        read_scale_pair(load_bits(block + 48 + i / 2 * 2, 2) >> (i % 2 * 6), 3, &out);
    }
    return out;
}

/* The half that scales the whole block. */
GRID_INLINE uint16_t grid_scale_bits(const struct type_traits *traits, const uint8_t *block)
{
    const uint8_t *at = block + traits->scale_offset;
    if (!traits->scale_in_nibbles)
        return (uint16_t)load_bits(at, 2);
    return (uint16_t)(at[1] >> 4 | (at[3] & 0xf0) | (at[5] & 0xf0) << 4 | (at[7] & 0xf0) << 8);
}
