/* Floating-point kernels for AVX-512. */
#include "backend/cpu/kernels.h"

#include <immintrin.h>

#define LANES 16
#define REGISTERS 32
typedef __m512 vector;

ALWAYS_INLINE vector splat(float value)
{
    return _mm512_set1_ps(value);
}

ALWAYS_INLINE vector multiply_add(vector a, vector b, vector c)
{
    return _mm512_fmadd_ps(a, b, c);
}

ALWAYS_INLINE vector larger(vector a, vector b)
{
    return _mm512_max_ps(a, b);
}

ALWAYS_INLINE vector load_halves(const void *data)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256(data));
}

ALWAYS_INLINE vector load_brain_halves(const void *data)
{
    return (vector)_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256(data)), 16);
}

ALWAYS_INLINE vector load_bytes(const void *data)
{
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(data)));
}

ALWAYS_INLINE vector add_pairs(vector a, vector b)
{
    return _mm512_shuffle_ps(a, b, 0x88) + _mm512_shuffle_ps(a, b, 0xdd);
}

ALWAYS_INLINE void store_sums(const vector v[4], float out[4])
{
    vector quarters = add_pairs(add_pairs(v[0], v[1]), add_pairs(v[2], v[3]));
    __m256 halves = _mm512_castps512_ps256(quarters) + _mm512_extractf32x8_ps(quarters, 1);
    _mm_storeu_ps(out, _mm256_castps256_ps128(halves) + _mm256_extractf128_ps(halves, 1));
}

#include "backend/cpu/float_kernels.h"

void kernels_use_avx512(struct kernels *kernels)
{
    use_float_kernels(kernels);
}
