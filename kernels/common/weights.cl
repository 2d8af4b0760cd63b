/* Reads weights of every type, 32 values (a group) at a time. lib/backend/opencl/layout.c writes
 * this layout and explains it. A `format` is always a constant. */
#include "dot.cl"
#include "halves.cl"

/* Whether rows may end within a group. */
#ifndef RAGGED
#define RAGGED 1
#endif

/* A group as loaded. The compiler drops the fields that a format does not use. */
typedef struct {
    uint4 wide[8];
    uint2 two;
    uint one, factors, scales;
} group;

/* An entry of the plane at `start`. A 32-bit offset serves every row, which spares registers and
 * additions where there are many planes. With few, NVIDIA is faster with a pointer to each. */
#define AT(type, start, index)                                                                     \
    (format & FORMAT_SUPERBLOCK                                                                    \
         ? *(global const type *)(row + ((start) + (index) * (uint)sizeof(type)))                  \
         : ((global const type *)(row + (start)))[index])

INLINE void load_group(const uint format, global const uchar *row, uint width, uint index,
                       group *out)
{
    const uint bits = FORMAT_BITS(format);
    if (bits == 32) {
        unrolled_for (uint quad = 0; quad < 8; quad++)
            out->wide[quad] =
                RAGGED
                    ? as_uint4(load_quad((global const float *)row, index * 32 + quad * 4, width))
                    : ((global const uint4 *)row + index * 8)[quad];
        return;
    }
    const uint groups = (width + 31) / 32;
    unrolled_for (uint plane = 0; plane < 4; plane++) {
        if (plane < bits / 4)
            out->wide[plane] = AT(uint4, 0, plane * groups + index);
    }
    if (bits == 16)
        return;
    if (bits & 2)
        out->two = AT(uint2, bits / 4 * 16 * groups, index);
    if (bits & 1)
        out->one = AT(uint, (bits - 1) * 4 * groups, index);
    uint scales = bits * 4 * groups;
    if (format & FORMAT_GRID) {
        const uint wide = GRID_EXTRA_BYTES(format) & 2;
        out->factors = AT(ushort, scales, index / 8);
        scales += groups / 4;
        out->scales = wide ? AT(ushort, scales, index) : 0;
        if (GRID_EXTRA_BYTES(format) & 1)
            out->scales |= (uint)AT(uchar, scales + wide * groups, index) << 8 * wide;
        return;
    }
    if (format & FORMAT_SUPERBLOCK) {
        out->factors = AT(uint, scales, index / 8);
        scales += groups / 2;
    }
    const bool four_bytes =
        format & FORMAT_MINIMUM && (format & FORMAT_SPAN_16 || !(format & FORMAT_SUPERBLOCK));
    out->scales = four_bytes ? AT(uint, scales, index) : AT(ushort, scales, index);
}

/* Only values 8 * chunk to 8 * chunk + 7 of an unquantised group. */
INLINE void load_chunk(const uint format, global const uchar *row, uint width, uint index,
                       const uint chunk, group *out)
{
    const uint planes = FORMAT_BITS(format) / 16;
    group whole;
    load_group(format, row, width, index, &whole);
    unrolled_for (uint plane = 0; plane < planes; plane++)
        out->wide[chunk * planes + plane] = whole.wide[chunk * planes + plane];
}

/* A program has at most one codebook or grid. A codebook's 16 levels lie in as many banks of local
 * memory, as floats in the portable tier and otherwise as bytes; HAS_PERMUTE needs none. A grid is
 * worth copying there only where each weight is used a few times. */
#if GRID_ENTRIES && !STAGES_GRID
typedef global const uint *codebook;
#else
typedef local const uint *codebook;
#endif

#ifdef CODEBOOK_LOW
#define CODEBOOK_WORDS CODEBOOK_LEVELS
#else
#define CODEBOOK_LOW 0
#define CODEBOOK_HIGH 0
#if STAGES_GRID
#define CODEBOOK_WORDS GRID_ENTRIES
#else
#define CODEBOOK_WORDS 1
#endif
#endif

/* `room` has CODEBOOK_WORDS. A barrier must follow. */
INLINE codebook open_codebook(local uint *room, global const uint *grid)
{
#if STAGES_GRID
    unrolled_for (uint turn = 0; turn < GRID_ENTRIES / GROUP; turn++)
        room[turn * GROUP + get_local_id(0)] = grid[turn * GROUP + get_local_id(0)];
#elif CODEBOOK_WORDS > 1 && !HAS_PERMUTE
    for (uint code = get_local_id(0); code < CODEBOOK_LEVELS; code += get_local_size(0)) {
        const char level =
            ((code < 8 ? (ulong)CODEBOOK_LOW : (ulong)CODEBOOK_HIGH) >> code % 8 * 8);
#if DOT || HALVES
        room[code] = (uchar)level;
#else
        room[code] = as_uint((float)level);
#endif
    }
#endif
#if GRID_ENTRIES && !STAGES_GRID
    return grid;
#else
    return room;
#endif
}

INLINE uint4 look_up_levels(const group *from, const uint quad, codebook levels)
{
    const uint codes = word_of(from->wide[0], quad / 2) >> quad % 2 * 16;
    return (uint4)(levels[codes & 15], levels[codes >> 4 & 15], levels[codes >> 8 & 15],
                   levels[codes >> 12 & 15]);
}

#if HAS_PERMUTE
INLINE uint negated_bytes(uint bytes)
{
    return (0x80808080 - (bytes & 0x7f7f7f7f)) ^ (~bytes & 0x80808080);
}

/* Of eight levels of one sign. A code with its top bit set gives 0. */
INLINE uint look_up_magnitudes(const ulong levels, uint codes)
{
    const uint low = (uint)levels, high = (uint)(levels >> 32);
    return levels >> 63 ? permute_bytes(negated_bytes(low), negated_bytes(high), codes)
                        : permute_bytes(low, high, codes);
}
#endif

INLINE uint look_up_bytes(const group *from, const uint quad, codebook levels)
{
#if HAS_PERMUTE
    /* One half of a codebook is negative, and the other positive. The bias keeps bytes apart. */
    const uint codes = word_of(from->wide[0], quad / 2) >> quad % 2 * 16;
    const uint low = look_up_magnitudes(CODEBOOK_LOW, codes);
    const uint high = look_up_magnitudes(CODEBOOK_HIGH, codes ^ 0x8888);
    return ((ulong)CODEBOOK_LOW >> 63 ? 0x80808080 + high - low : 0x80808080 + low - high) ^
           0x80808080;
#else
    const uint4 bytes = look_up_levels(from, quad, levels);
    return bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
#endif
}

INLINE uint grid_signs(const uint format, const group *from)
{
    return FORMAT_BITS(format) == 2 ? from->two.y : from->one;
}

INLINE uint grid_extra_bits(const uint format, const group *from)
{
    if (!(format & FORMAT_EVEN_SIGNS))
        return from->scales;
    uint odd = grid_signs(format, from) ^ grid_signs(format, from) >> 16;
    odd ^= odd >> 8;
    return from->scales << 4 | ((odd ^ odd >> 4) & 15);
}

/* lib/tensor/grids.h explains the entries. A bias of 128 keeps the bytes apart. */
INLINE uint look_up_grid(const uint format, const group *from, const uint quad, codebook grid)
{
    const uint bits = FORMAT_BITS(format), which = bits == 3 ? quad : quad / 2;
    const uint extra = grid_extra_bits(format, from), high = GRID_HIGH_BITS(format);
    const uint low = bits == 1 ? from->one : which < 4 ? from->two.x : from->two.y;
    /* Masking before the last shift makes a funnel shift, which Oclgrind lacks. */
    const uint above = extra << 8 >> which * high & ((1 << high) - 1) << 8;
    const uint entry = grid[(low >> which % 4 * 8 & 255) | above];
    if (bits == 1) {
        const uint sign = GRID_SIGNS_AT(format) + (format & FORMAT_SPAN_16 ? which : 0);
        const uint base = extra >> sign & 1 ? 0x77777777 : 0x79797979;
        return ((entry >> quad % 2 * 2 & 0x18181818) + base) ^ 0x80808080;
    }
    const uint sizes = bits == 3 ? entry : (entry >> quad % 2 * 2 & 0x33333333) | 0x08080808;
    const uint signs = grid_signs(format, from) ^ (format & FORMAT_EVEN_SIGNS ? extra & 15 : 0);
    const uint negative = signs >> (quad / 2 + quad % 2 * 4) & 0x01010101;
    return ((sizes ^ (0x80808080 - negative)) + negative) ^ 0x80808080;
}

/* Values 4 * quad to 4 * quad + 3 of a quantised group, as signed bytes. */
INLINE uint group_bytes(const uint format, const group *from, const uint quad, codebook levels)
{
    const uint bits = FORMAT_BITS(format);
    if (bits == 8)
        return word_of(from->wide[quad / 4], quad % 4);
    if (format & FORMAT_CODEBOOK)
        return look_up_bytes(from, quad, levels);
    if (format & FORMAT_GRID)
        return look_up_grid(format, from, quad, levels);
    uint bytes = 0;
    if (bits & 4)
        bytes = (word_of(from->wide[0], quad % 4) << (quad < 4 ? 0 : 4)) & 0xf0f0f0f0;
    if (bits & 2) {
        uint top = (quad < 4 ? from->two.x : from->two.y) << 2 * (quad % 4);
        bytes |= (top >> (bits & 4)) & (0xc0c0c0c0 >> (bits & 4));
    }
    if (bits & 1)
        bytes |= ((from->one << quad) >> (bits & 6)) & (0x80808080 >> (bits & 6));
    return bytes;
}

INLINE uint4 group_sixteen(const uint format, const group *from, const uint part, codebook levels)
{
    return (uint4)(group_bytes(format, from, part * 4, levels),
                   group_bytes(format, from, part * 4 + 1, levels),
                   group_bytes(format, from, part * 4 + 2, levels),
                   group_bytes(format, from, part * 4 + 3, levels));
}

INLINE float4 bytes_to_floats(uint bytes)
{
#if SLOW_CONVERSION
    /* Puts each byte in the mantissa of a large float, and subtracts that float. Exact. */
    uint high = bytes >> 16;
    return (float4)(as_float((bytes & 0xff) ^ 0x4b000080) - 8388736.0f,
                    as_float((bytes & 0xff00) ^ 0x47008000) - 32896.0f,
                    as_float((high & 0xff) ^ 0x4b000080) - 8388736.0f,
                    as_float((high & 0xff00) ^ 0x47008000) - 32896.0f);
#else
    /* One instruction each on AMD. From a char4, LLVM makes three. */
    return (float4)((float)((int)(bytes << 24) >> 24), (float)((int)(bytes << 16) >> 24),
                    (float)((int)(bytes << 8) >> 24), (float)((int)bytes >> 24));
#endif
}

/* Four values of any group, before its scale and offset. */
INLINE float4 group_levels(const uint format, const group *from, const uint quad, codebook levels)
{
    if (FORMAT_BITS(format) == 32)
        return as_float4(from->wide[quad]);
    if (format & FORMAT_CODEBOOK)
        return as_float4(look_up_levels(from, quad, levels));
    if (FORMAT_BITS(format) != 16)
        return bytes_to_floats(group_bytes(format, from, quad, levels));
    uint2 pair = quad % 2 ? from->wide[quad / 2].zw : from->wide[quad / 2].xy;
    if (format & FORMAT_BRAIN_FLOAT)
        return as_float4(
            (uint4)(pair.x << 16, pair.x & 0xffff0000, pair.y << 16, pair.y & 0xffff0000));
    return (float4)(halves_to_floats(pair.x), halves_to_floats(pair.y));
}

/* value = level * scale + offset. The scale of each sixteen values, then the offset of each. */
INLINE float4 group_scales(const uint format, const group *from)
{
    const uint bits = FORMAT_BITS(format);
    if (bits >= 16)
        return (float4)(1.0f, 1.0f, 0.0f, 0.0f);
    if (format & FORMAT_GRID) {
        const uint small = grid_extra_bits(format, from) >> GRID_SCALES_AT(format);
        const uint size = GRID_SCALE_BITS(format), mask = (1 << size) - 1;
        const uint second = format & FORMAT_SPAN_16 ? small >> size : small;
        const float2 eighths = convert_float2((uint2)(small, second) & mask) * 0.25f + 0.125f;
        return (float4)(low_half_to_float(from->factors) * eighths, 0.0f, 0.0f);
    }
    float2 scale, minimum;
    if (format & FORMAT_SUPERBLOCK) {
        float2 factors = halves_to_floats(from->factors);
        float4 small = bytes_to_floats(from->scales);
        scale = factors.x * (format & FORMAT_SPAN_16 ? small.xy : small.xx);
        minimum = factors.y * (format & FORMAT_SPAN_16 ? small.zw : small.yy);
    } else {
        float2 factors = format & FORMAT_BRAIN_FLOAT ? (float2)(as_float(from->scales << 16), 0.0f)
                                                     : halves_to_floats(from->scales);
        scale = factors.xx;
        minimum = factors.yy;
    }
    /* A byte holds its code at the top, less half the code's range. */
    const float middle = (float)(1 << ((bits - 1) & 7));
    const float step = format & FORMAT_CODEBOOK ? 1.0f : middle / 128.0f;
    return (float4)(scale * step,
                    format & FORMAT_MINIMUM ? scale * middle - minimum : (float2)(0.0f));
}

INLINE float4 group_values(const uint format, const group *from, float4 scales, const uint quad,
                           codebook levels)
{
    float4 values = group_levels(format, from, quad, levels) * (quad < 4 ? scales.x : scales.y);
    return format & FORMAT_MINIMUM ? values + (quad < 4 ? scales.z : scales.w) : values;
}

#if HALVES
/* group_scales for group_halves, times `factor`: each twice, as halves. */
INLINE uint4 group_half_scales(const uint format, const group *from, float factor)
{
    if (FORMAT_BITS(format) >= 16)
        return (uint4)(as_uint(factor));
    const float4 scales =
        group_scales(format, from) * factor * (float4)(256.0f, 256.0f, 1.0f, 1.0f);
    return (uint4)(pack_halves(scales.x, scales.x), pack_halves(scales.y, scales.y),
                   pack_halves(scales.z, scales.z), pack_halves(scales.w, scales.w));
}

/* Bytes 0 and 2 become the mantissas of halves near 4.5, which less 4.5 are the bytes over 256. */
INLINE uint bytes_to_halves(uint bytes, uint scale, uint offset)
{
    return halves_fma(halves_add((bytes & 0x00ff00ff) ^ 0x44804480, 0xc480c480), scale, offset);
}

/* Values 8 * chunk to 8 * chunk + 7 of any group; f16 is not scaled. Quantised ones come in the
 * order 0, 2, 1, 3. */
INLINE uint4 group_halves(const uint format, const group *from, uint4 scales, const uint chunk,
                          codebook levels)
{
    if (format == 16)
        return from->wide[chunk];
    if (FORMAT_BITS(format) >= 16)
        return pack_eight(as_float(scales.x) * group_levels(format, from, 2 * chunk, levels),
                          as_float(scales.x) * group_levels(format, from, 2 * chunk + 1, levels));
    const uint low = group_bytes(format, from, 2 * chunk, levels),
               high = group_bytes(format, from, 2 * chunk + 1, levels);
    const uint scale = chunk < 2 ? scales.x : scales.y,
               offset = format & FORMAT_MINIMUM ? chunk < 2 ? scales.z : scales.w : 0;
    return (uint4)(bytes_to_halves(low, scale, offset), bytes_to_halves(low >> 8, scale, offset),
                   bytes_to_halves(high, scale, offset), bytes_to_halves(high >> 8, scale, offset));
}
#endif
