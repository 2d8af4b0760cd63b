#include "text/search/logits.h"

#include "base/sizes.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

#define LANES 4
#define BLOCK 32
#define VALUES_IN_A_FLOAT_SUM 256
/* Adding this rounds to a whole number, and leaves that in the low bits. */
#define ROUNDER 0x1.8p23F
#define MANTISSA_BITS 23
/* Even 100,000 logits this far below the best add less than a ten-thousandth. */
#define NEGLIGIBLE 21.0F

/* Of the width that every x86-64 and AArch64 processor has. */
typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t words __attribute__((vector_size(LANES * sizeof(float))));

static floats load(const float *data)
{
    floats values;
    memcpy(&values, data, sizeof values);
    return values;
}

static bool block_exceeds(const float *block, float floor)
{
    words above = {0};
#pragma GCC unroll 8
    for (size_t at = 0; at < BLOCK; at += LANES)
        above |= (words)(load(block + at) > floor);
    return above[0] | above[1] | above[2] | above[3];
}

size_t logits_find_above(const float *logits, size_t from, size_t count, float floor)
{
    while (from + BLOCK <= count && !block_exceeds(logits + from, floor))
        from += BLOCK;
    while (from < count && !(logits[from] > floor))
        from++;
    return size_min(from, count);
}

struct scored_token logits_best(const float *logits, size_t count)
{
    struct scored_token best = {-INFINITY, 0};
    for (size_t at = 0; (at = logits_find_above(logits, at, count, best.logit)) < count; at++)
        best = (struct scored_token){logits[at], (int32_t)at};
    return best;
}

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

double logits_weigh(const float *logits, size_t count, float best, float temperature)
{
    const float scale = fminf((float)M_LOG2E / temperature, FLT_MAX);
    double total = 0;
    for (size_t at = 0; (at = logits_find_above(logits, at, count, -INFINITY)) < count;) {
        size_t end = size_min(at + VALUES_IN_A_FLOAT_SUM, count);
        floats sums = {0};
        for (; at + LANES <= end; at += LANES)
            sums += two_to_the((load(logits + at) - best) * scale);
        for (; at < end; at++)
            total += two_to_the(((floats){logits[at]} - best) * scale)[0];
        for (size_t lane = 0; lane < LANES; lane++)
            total += sums[lane];
    }
    return total;
}

void logits_keep(float *logits, size_t count, const uint64_t *bits, size_t word_count)
{
    const words never = (words)((floats){0} - INFINITY), places = {1, 2, 4, 8};
    for (size_t start = 0; start < count; start += 64) {
        uint64_t kept = start / 64 < word_count ? bits[start / 64] : 0;
        size_t at = start, end = kept == UINT64_MAX ? start : size_min(start + 64, count);
        for (; !kept && at + LANES <= end; at += LANES)
            memcpy(logits + at, &never, sizeof never);
        for (; at + LANES <= end; at += LANES, kept >>= LANES) {
            words goes = (words)((places & (uint32_t)kept) == 0);
            words values = ((words)load(logits + at) & ~goes) | (never & goes);
            memcpy(logits + at, &values, sizeof values);
        }
        for (; at < end; at++, kept >>= 1)
            logits[at] = kept & 1 ? logits[at] : -INFINITY;
    }
}

float logits_log_sum_exp(const float *logits, size_t count, float best)
{
    const size_t run = (size_t)2 * BLOCK;
    float floor = nextafterf(best - NEGLIGIBLE, -INFINITY);
    double total = 0;
    for (size_t at = 0; (at = logits_find_above(logits, at, count, floor)) < count; at += run)
        total += logits_weigh(logits + at, size_min(run, count - at), best, 1);
    return best + (float)log(total);
}
