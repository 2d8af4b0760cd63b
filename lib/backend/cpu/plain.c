/* The level for any processor: the compiler maps these vectors to what the baseline has. On x86 it
 * is built once more for AVX, which has wider vectors, but no FMA, halves or wide integers. */
#include "backend/cpu/kernels.h"

#ifdef FOR_AVX
#define LANES 8
#define kernels_use_plain kernels_use_avx
#else
#define LANES 4
#endif
#define REGISTERS 16
typedef float vector __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));

ALWAYS_INLINE vector splat(float value)
{
    return value - (vector){0};
}

ALWAYS_INLINE vector multiply_add(vector a, vector b, vector c)
{
    c += a * b;
#ifdef __x86_64__
    /* Or GCC puts off the additions of an unrolled loop, and spills all their factors. */
    __asm__("" : "+x"(c));
#endif
    return c;
}

ALWAYS_INLINE vector larger(vector a, vector b)
{
    words greater = (words)(a > b);
    return (vector)((greater & (words)a) | (~greater & (words)b));
}

ALWAYS_INLINE vector load_brain_halves(const void *data)
{
    uint16_t halves __attribute__((vector_size(2 * LANES)));
    memcpy(&halves, data, sizeof halves);
    return (vector)(__builtin_convertvector(halves, words) << 16);
}

/* No step has a subnormal float, which old processors are slow with. */
ALWAYS_INLINE vector load_halves(const void *data)
{
    const uint32_t rebias = (127U - 15) << 23;
    words bits = (words)load_brain_halves(data), normal = ((bits & 0x7fff0000U) >> 3) + rebias;
    words is_tiny = (words)((vector)normal < 0x1p-14F),
          is_special = (words)((vector)normal >= 0x1p16F);
    words tiny = (words)((vector)normal * 2 - 0x1p-14F);
    return (vector)((bits & 0x80000000U) | (is_tiny & tiny) | (~is_tiny & normal) |
                    (is_special & 0x7f800000U));
}

ALWAYS_INLINE vector load_bytes(const void *data)
{
    typedef int32_t integers __attribute__((vector_size(4 * LANES)));
    int8_t bytes __attribute__((vector_size(LANES)));
    memcpy(&bytes, data, sizeof bytes);
    return __builtin_convertvector(__builtin_convertvector(bytes, integers), vector);
}

ALWAYS_INLINE void store_sums(const vector v[4], float out[4])
{
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        out[i] = (v[i][0] + v[i][1]) + (v[i][2] + v[i][3]);
#if LANES == 8
        out[i] += (v[i][4] + v[i][5]) + (v[i][6] + v[i][7]);
#endif
    }
}

#include "backend/cpu/float_kernels.h"

void kernels_use_plain(struct kernels *kernels)
{
    use_float_kernels(kernels);
}
