/* NEON with the dot product extension of Armv8.2. */
#include "backend/cpu/kernels.h"

#include <arm_neon.h>

ALWAYS_INLINE int32x4_t add_dots(int32x4_t sums, int8x16_t a, int8x16_t b)
{
    return vdotq_s32(sums, a, b);
}

#include "backend/cpu/neon_integers.h"

void kernels_use_neon_dot(struct kernels *kernels)
{
    use_integer_kernels(kernels);
}
