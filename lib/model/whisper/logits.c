#include "model/whisper/logits.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#define LANES 4
#define BLOCK 32
/* Even a whole vocabulary this far below the peak adds less than a ten-thousandth. */
#define NEGLIGIBLE (-21.0F)

typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t integers __attribute__((vector_size(LANES * sizeof(int32_t))));

static floats load(const float *data)
{
    floats values;
    memcpy(&values, data, sizeof values);
    return values;
}

static bool block_exceeds(const float *block, float bound)
{
    integers above = {0};
#pragma GCC unroll 8
    for (size_t at = 0; at < BLOCK; at += LANES)
        above |= load(block + at) > bound;
    return (above[0] | above[1] | above[2] | above[3]) != 0;
}

void logits_take_best(const float *logits, struct token_range range, struct scored_token *best,
                      size_t count)
{
    for (int32_t start = range.start; start < range.end; start += BLOCK) {
        int32_t end = start + BLOCK <= range.end ? start + BLOCK : range.end;
        if (end - start == BLOCK && !block_exceeds(logits + start, best[count - 1].score))
            continue;
        for (int32_t token = start; token < end; token++) {
            size_t place = count;
            for (; place > 0 && logits[token] > best[place - 1].score; place--) {
                if (place < count)
                    best[place] = best[place - 1];
            }
            if (place < count)
                best[place] = (struct scored_token){token, logits[token]};
        }
    }
}

/* For x up to 0, within two millionths; 0 for what is negligible or NaN. */
static floats exponential(floats x)
{
    const float rounder = 0x1.8p23F; /* adding it leaves the nearest integer in the low bits */
    integers counts = x > NEGLIGIBLE;
    floats power = (floats)((integers)x & counts) * (float)M_LOG2E, shifted = power + rounder;
    floats r = (power - (shifted - rounder)) * (float)M_LN2;
    floats series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120)))));
    floats scale = (floats)((((integers)shifted + 127) & 0xff) << 23);
    return (floats)((integers)(series * scale) & counts);
}

float logits_mass(const float *logits, struct token_range range, float peak, float sharpness)
{
    double total = 0;
    int32_t start = range.start;
    for (; start + BLOCK <= range.end; start += BLOCK) {
        if (!block_exceeds(logits + start, peak + NEGLIGIBLE / sharpness))
            continue;
        floats sums = {0};
        for (size_t at = 0; at < BLOCK; at += LANES)
            sums += exponential((load(logits + start + at) - peak) * sharpness);
        total += (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    for (; start < range.end; start++)
        total += exponential((floats){(logits[start] - peak) * sharpness})[0];
    return (float)total;
}

int32_t logits_find_mass(const float *logits, struct token_range range, float peak, float sharpness,
                         float mass)
{
    double left = mass;
    for (int32_t step = BLOCK; range.start < range.end;) {
        struct token_range part = {range.start, range.start + step <= range.end ? range.start + step
                                                                                : range.end};
        float own = logits_mass(logits, part, peak, sharpness);
        if (own <= left) {
            left -= own;
            range.start = part.end;
        } else if (step == 1) {
            return part.start;
        } else {
            step = 1;
        }
    }
    return -1;
}
