#include "text/search/logits.h"

#include "base/sizes.h"

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#define LANES 4
#define VALUES_IN_A_FLOAT_SUM 256
/* Adding this rounds to a whole number, and leaves that in the low bits. */
#define ROUNDER 0x1.8p23F
#define MANTISSA_BITS 23

/* Of the width that every x86-64 and AArch64 processor has. */
typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t words __attribute__((vector_size(LANES * sizeof(float))));

/* For x up to 0: the Taylor series for the fraction, with the whole part added to its exponent. */
static floats two_to_the(floats x)
{
    words counts = (words)(x > -125.0F);
    floats shifted = x + ROUNDER, f = x - (shifted - ROUNDER), square = f * f;
    floats low = 1.0F + f * 0.69314718F + square * (0.24022651F + f * 0.055504109F);
    floats high = 0.0096181291F + f * 0.0013333558F + square * 0.00015403530F;
    floats power = low + square * square * high;
    return (floats)(((words)power + ((words)shifted << MANTISSA_BITS)) & counts);
}

double weigh_logits(const float *logits, size_t count, float best, float temperature)
{
    const float scale = fminf((float)M_LOG2E / temperature, FLT_MAX);
    double total = 0;
    for (size_t at = 0; at < count;) {
        size_t end = size_min(at + VALUES_IN_A_FLOAT_SUM, count);
        floats sums = {0};
        for (floats values; at + LANES <= end; at += LANES) {
            memcpy(&values, logits + at, sizeof values);
            sums += two_to_the((values - best) * scale);
        }
        for (; at < end; at++)
            total += two_to_the(((floats){logits[at]} - best) * scale)[0];
        for (size_t lane = 0; lane < LANES; lane++)
            total += sums[lane];
    }
    return total;
}
