/* Reads weights of every type, 32 values (a group) at a time. lib/backend/opencl/layout.c writes
 * this layout and explains it. A `format` is always a constant. */
#define FORMAT_BITS(format) ((format)&63)
#define FORMAT_BRAIN_FLOAT 0x40 /* of the values, or of a quantised type's scale */
#define FORMAT_SUPERBLOCK 0x80
#define FORMAT_SPAN_16 0x100
#define FORMAT_MINIMUM 0x200
#define FORMAT_CODEBOOK 0x400

#ifndef CODEBOOK_LOW
#define CODEBOOK_LOW 0
#define CODEBOOK_HIGH 0
#endif

/* A group as loaded. The compiler drops the fields that a format does not use. */
typedef struct {
    uint4 wide[8];
    uint2 two;
    uint one, factors, scales;
} group;

INLINE void load_group(const uint format, global const uchar *row, uint width, uint index,
                       group *out)
{
    const uint bits = FORMAT_BITS(format);
    if (bits == 32) {
        unrolled_for (uint quad = 0; quad < 8; quad++)
            out->wide[quad] =
                as_uint4(load_quad((global const float *)row, index * 32 + quad * 4, width));
        return;
    }
    const uint groups = (width + 31) / 32;
    unrolled_for (uint plane = 0; plane < 4; plane++) {
        if (plane < bits / 4)
            out->wide[plane] = ((global const uint4 *)row)[plane * groups + index];
    }
    if (bits == 16)
        return;
    if (bits & 2)
        out->two = ((global const uint2 *)(row + bits / 4 * 16 * groups))[index];
    if (bits & 1)
        out->one = ((global const uint *)(row + (bits - 1) * 4 * groups))[index];
    global const uchar *scales = row + bits * 4 * groups;
    if (format & FORMAT_SUPERBLOCK) {
        out->factors = ((global const uint *)scales)[index / 8];
        scales += groups / 2;
    }
    const bool four_bytes =
        format & FORMAT_MINIMUM && (format & FORMAT_SPAN_16 || !(format & FORMAT_SUPERBLOCK));
    out->scales =
        four_bytes ? ((global const uint *)scales)[index] : ((global const ushort *)scales)[index];
}

INLINE uint word_of(uint4 words, const uint index)
{
    return index == 0 ? words.x : index == 1 ? words.y : index == 2 ? words.z : words.w;
}

INLINE uint look_up_level(uint code)
{
    ulong levels = code & 8 ? (ulong)CODEBOOK_HIGH : (ulong)CODEBOOK_LOW;
    return (uint)(levels >> (code & 7) * 8) & 0xff;
}

/* Values 4 * quad to 4 * quad + 3 of a quantised group, as signed bytes. */
INLINE uint group_bytes(const uint format, const group *from, const uint quad)
{
    const uint bits = FORMAT_BITS(format);
    if (bits == 8)
        return word_of(from->wide[quad / 4], quad % 4);
    uint bytes = 0;
    if (bits & 4)
        bytes = (word_of(from->wide[0], quad % 4) << (quad < 4 ? 0 : 4)) & 0xf0f0f0f0;
    if (bits & 2) {
        uint top = (quad < 4 ? from->two.x : from->two.y) << 2 * (quad % 4);
        bytes |= (top >> (bits & 4)) & (0xc0c0c0c0 >> (bits & 4));
    }
    if (bits & 1)
        bytes |= ((from->one << quad) >> (bits & 6)) & (0x80808080 >> (bits & 6));
    if (format & FORMAT_CODEBOOK)
        return look_up_level(bytes >> 4) | look_up_level(bytes >> 12) << 8 |
               look_up_level(bytes >> 20) << 16 | look_up_level(bytes >> 28) << 24;
    return bytes;
}

INLINE uint4 group_sixteen(const uint format, const group *from, const uint part)
{
    return (uint4)(group_bytes(format, from, part * 4), group_bytes(format, from, part * 4 + 1),
                   group_bytes(format, from, part * 4 + 2),
                   group_bytes(format, from, part * 4 + 3));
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
    return convert_float4(as_char4(bytes));
#endif
}

/* Four values of any group, before its scale and offset. */
INLINE float4 group_levels(const uint format, const group *from, const uint quad)
{
    if (FORMAT_BITS(format) == 32)
        return as_float4(from->wide[quad]);
    if (FORMAT_BITS(format) != 16)
        return bytes_to_floats(group_bytes(format, from, quad));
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

INLINE float4 group_values(const uint format, const group *from, float4 scales, const uint quad)
{
    float4 values = group_levels(format, from, quad) * (quad < 4 ? scales.x : scales.y);
    return format & FORMAT_MINIMUM ? values + (quad < 4 ? scales.z : scales.w) : values;
}
