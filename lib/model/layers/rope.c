#include "model/layers/rope.h"

#include <math.h>

static double clamp_to_unit(double value)
{
    return fmin(fmax(value, 0), 1);
}

/* `kept` is 1 for the frequency as it is, and 0 for all of the scaling. */
static double blend(double frequency, double factor, double kept)
{
    return frequency * (kept + (1 - kept) / factor);
}

void rope_start(struct rope *rope, size_t pairs, double base)
{
    rope->pairs = pairs;
    rope->magnitude = 1;
    for (size_t i = 0; i < pairs; i++)
        rope->frequencies[i] = pow(base, -(double)i / (double)pairs);
}

void rope_scale_linearly(struct rope *rope, double factor)
{
    for (size_t i = 0; i < rope->pairs; i++)
        rope->frequencies[i] /= factor;
}

/* The pair that turns so many times over the original context. */
static double pair_turning(const struct yarn *yarn, size_t pairs, double turns)
{
    return (double)pairs * log(yarn->original_context / (turns * 2 * M_PI)) / log(yarn->base);
}

double yarn_magnitude(double factor, double weight)
{
    return factor > 1 ? 1 + 0.1 * weight * log(factor) : 1;
}

void rope_scale_yarn(struct rope *rope, const struct yarn *yarn)
{
    double low = pair_turning(yarn, rope->pairs, yarn->beta_fast);
    double high = pair_turning(yarn, rope->pairs, yarn->beta_slow);
    low = fmax(yarn->truncate ? floor(low) : low, 0);
    high = fmin(yarn->truncate ? ceil(high) : high, 2 * (double)rope->pairs - 1);
    for (size_t i = 0; i < rope->pairs; i++) {
        double scaled = clamp_to_unit(((double)i - low) / fmax(high - low, 0.001));
        rope->frequencies[i] = blend(rope->frequencies[i], yarn->factor, 1 - scaled);
    }
    rope->magnitude = yarn_magnitude(yarn->factor, 1);
}

void rope_scale_llama3(struct rope *rope, const struct llama3_scaling *scaling)
{
    for (size_t i = 0; i < rope->pairs; i++) {
        double turns = scaling->original_context * rope->frequencies[i] / (2 * M_PI);
        double kept = clamp_to_unit((turns - scaling->low_factor) /
                                    (scaling->high_factor - scaling->low_factor));
        rope->frequencies[i] = blend(rope->frequencies[i], scaling->factor, kept);
    }
}

bool rope_is_valid(const struct rope *rope)
{
    bool valid = !rope->pairs || (rope->magnitude > 0 && rope->magnitude < 1e3);
    for (size_t i = 0; i < rope->pairs; i++)
        valid = valid && rope->frequencies[i] >= 0 && rope->frequencies[i] < 1e6;
    return valid;
}

void rope_fill_pair(const struct rope *rope, size_t pair, size_t position, float turn[static 2])
{
    double angle = (double)position * rope->frequencies[pair];
    turn[0] = (float)(rope->magnitude * cos(angle));
    turn[1] = (float)(rope->magnitude * sin(angle));
}

void rope_fill_table(const struct rope *rope, size_t first, size_t positions, float *table)
{
    table += first * rope->pairs * 2;
    for (size_t position = first; position < positions; position++) {
        for (size_t i = 0; i < rope->pairs; i++, table += 2)
            rope_fill_pair(rope, i, position, table);
    }
}
