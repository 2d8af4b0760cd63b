/* Arithmetic on pairs of halves, which lie in a uint. HALVES is a spelling from abi.h. */
#include "common.cl"

#ifndef HALVES
#define HALVES HALVES_NONE
#endif

#if HALVES == HALVES_PTX && !EMULATED
INLINE uint pack_halves(float low, float high)
{
    uint pair;
    __asm__("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

INLINE uint halves_add(uint a, uint b)
{
    __asm__("add.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

INLINE uint halves_fma(uint a, uint b, uint sum)
{
    uint result;
    __asm__("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(sum));
    return result;
}
#elif HALVES && !EMULATED
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

INLINE uint pack_halves(float low, float high)
{
    return as_uint((half2)((half)low, (half)high));
}

INLINE uint halves_add(uint a, uint b)
{
    return as_uint(as_half2(a) + as_half2(b));
}

INLINE uint halves_fma(uint a, uint b, uint sum)
{
    return as_uint(as_half2(a) * as_half2(b) + as_half2(sum));
}

#if HALVES == HALVES_DOT2
INLINE float halves_dot(uint a, uint b, float sum)
{
    return __builtin_amdgcn_fdot2(as_half2(a), as_half2(b), sum, false);
}
#endif
#endif

#if HALVES
INLINE uint4 pack_eight(float4 low, float4 high)
{
    return (uint4)(pack_halves(low.x, low.y), pack_halves(low.z, low.w),
                   pack_halves(high.x, high.y), pack_halves(high.z, high.w));
}

/* The power of two that takes `largest` just below 2^`exponent`, so that no half overflows. */
INLINE float scale_below(float largest, int exponent)
{
    return as_float(clamp(253 + exponent - (int)(as_uint(largest) >> 23), 2, 240) << 23);
}

/* Of what peaks.cl found. Loading them all at once would exhaust AMD's scalar registers. */
INLINE float largest_peak(global const float4 *peaks)
{
    float4 largest = 0.0f;
    rolled_for (uint index = 0; index < PEAK_GROUPS / 4; index += 8)
        unrolled_for (uint part = 0; part < 8; part++)
            largest = fmax(largest, peaks[index + part]);
    return max4(largest);
}
#endif
