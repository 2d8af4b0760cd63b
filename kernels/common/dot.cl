/* The dot tier: activations rounded to signed bytes, and a dot product of four such bytes. */
#include "common.cl"

#if DOT == DOT_PTX
#define HAS_PERMUTE 1

/* Each of the four low nibbles of `choices` picks one of eight bytes, or with its top bit set
 * fills a byte with that one's sign. */
INLINE uint permute_bytes(uint low, uint high, uint choices)
{
    uint result;
    __asm__("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(choices));
    return result;
}
#endif

#if DOT
INLINE int dot_bytes(uint a, uint b, int sum)
{
#if DOT == DOT_KHRONOS
    return sum + dot_4x8packed_ss_int(a, b);
#elif DOT == DOT_AMD
    return __builtin_amdgcn_sdot4((int)a, (int)b, sum, false);
#elif DOT == DOT_AMD_MIXED
    return __builtin_amdgcn_sudot4(true, (int)a, true, (int)b, sum, false);
#elif DOT == DOT_PTX
    int result;
    __asm__("dp4a.s32.s32 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(sum));
    return result;
#else
    int4 products = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
    return sum + products.x + products.y + products.z + products.w;
#endif
}

INLINE int dot_sixteen(uint4 a, uint4 b, int sum)
{
    sum = dot_bytes(a.x, b.x, sum);
    sum = dot_bytes(a.y, b.y, sum);
    sum = dot_bytes(a.z, b.z, sum);
    return dot_bytes(a.w, b.w, sum);
}

INLINE float sum_of_bytes(uint4 bytes)
{
    return (float)dot_sixteen(bytes, (uint4)(0x01010101), 0);
}

INLINE float largest_of_sixteen(const float4 *quads)
{
    return max4(fmax(fmax(fabs(quads[0]), fabs(quads[1])), fmax(fabs(quads[2]), fabs(quads[3]))));
}

/* Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits. */
INLINE uint round_to_bytes(float4 values)
{
    uint4 bits = as_uint4(values + 12582912.0f);
    return as_uint(convert_uchar4(bits & 0xff));
}

INLINE uint4 quantise_sixteen(const float4 *quads, float largest)
{
    float factor = largest > 1e-30f ? native_divide(127.0f, largest) : 0.0f;
    return (uint4)(round_to_bytes(quads[0] * factor), round_to_bytes(quads[1] * factor),
                   round_to_bytes(quads[2] * factor), round_to_bytes(quads[3] * factor));
}
#endif
