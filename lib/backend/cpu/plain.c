/* The level for any processor: the compiler maps these vectors to what the baseline has. */
#include "backend/cpu/kernels.h"

#define LANES 4
#define REGISTERS 16
typedef float vector __attribute__((vector_size(16)));

ALWAYS_INLINE vector splat(float value)
{
    return (vector){value, value, value, value};
}

ALWAYS_INLINE vector multiply_add(vector a, vector b, vector c)
{
    return a * b + c;
}

ALWAYS_INLINE vector larger(vector a, vector b)
{
    for (size_t lane = 0; lane < LANES; lane++)
        b[lane] = a[lane] > b[lane] ? a[lane] : b[lane];
    return b;
}

static vector load_halves(const void *data)
{
    const uint8_t *bytes = data;
    return (vector){half_load(bytes), half_load(bytes + 2), half_load(bytes + 4),
                    half_load(bytes + 6)};
}

ALWAYS_INLINE vector load_brain_halves(const void *data)
{
    typedef uint32_t words __attribute__((vector_size(16)));
    uint16_t halves[LANES];
    memcpy(halves, data, sizeof halves);
    return (vector)((words){halves[0], halves[1], halves[2], halves[3]} << 16);
}

ALWAYS_INLINE vector load_bytes(const void *data)
{
    const int8_t *bytes = data;
    return (vector){bytes[0], bytes[1], bytes[2], bytes[3]};
}

ALWAYS_INLINE void store_sums(const vector v[4], float out[4])
{
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        out[i] = (v[i][0] + v[i][1]) + (v[i][2] + v[i][3]);
}

#include "backend/cpu/float_kernels.h"

void kernels_use_plain(struct kernels *kernels)
{
    use_float_kernels(kernels);
}
