/* Floating-point kernels for AVX2 with FMA and F16C. */
#include "backend/cpu/kernels.h"

#include <immintrin.h>

#define LANES 8
#define REGISTERS 16
typedef __m256 vector;

ALWAYS_INLINE vector splat(float value)
{
    return _mm256_set1_ps(value);
}

ALWAYS_INLINE vector multiply_add(vector a, vector b, vector c)
{
    return _mm256_fmadd_ps(a, b, c);
}

ALWAYS_INLINE vector larger(vector a, vector b)
{
    return _mm256_max_ps(a, b);
}

ALWAYS_INLINE vector load_halves(const void *data)
{
    return _mm256_cvtph_ps(_mm_loadu_si128(data));
}

ALWAYS_INLINE vector load_brain_halves(const void *data)
{
    return (vector)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(data)), 16);
}

ALWAYS_INLINE vector load_bytes(const void *data)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(data)));
}

/* A horizontal add, from instructions that AMD's cores run faster than haddps. */
ALWAYS_INLINE vector add_pairs(vector a, vector b)
{
    return _mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xdd);
}

ALWAYS_INLINE void store_sums(const vector v[4], float out[4])
{
    vector halves = add_pairs(add_pairs(v[0], v[1]), add_pairs(v[2], v[3]));
    _mm_storeu_ps(out, _mm256_castps256_ps128(halves) + _mm256_extractf128_ps(halves, 1));
}

#include "backend/cpu/float_kernels.h"

void kernels_use_avx2(struct kernels *kernels)
{
    use_float_kernels(kernels);
}
