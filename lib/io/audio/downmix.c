#include "io/audio/downmix.h"

#include <math.h>

#define MEMORY_SECONDS 0.25
#define OFFSET_SECONDS 0.02
#define FADE_SECONDS 0.005
/* Far below any sound. It keeps the means of a silence from becoming subnormal, which is slow. */
#define FLOOR 1e-30

static void follow(double *mean, double value, double share)
{
    *mean += (value + FLOOR - *mean) * share;
}

static float mix_frame(struct downmix *downmix, const float *samples)
{
    const double step = 1 / (double)downmix->rate, fade = step * (1 / FADE_SECONDS);
    double total = 0, swing = 0, weight = 0;
    for (size_t index = 0; index < downmix->count; index++) {
        struct downmix_channel *channel = &downmix->channels[index];
        follow(&channel->offset, samples[index], step * (1 / OFFSET_SECONDS));
        double own = samples[index] - channel->offset;
        follow(&channel->product, swing * own, step * (1 / MEMORY_SECONDS));
        follow(&channel->power, swing * swing + own * own, step * (1 / MEMORY_SECONDS));
        /* Adding it would lose more than half of the power that the two have apart. */
        bool cancels = 4 * channel->product < -channel->power;
        if (cancels || channel->muting > 0)
            channel->muting = fmax(0, fmin(1, channel->muting + (cancels ? fade : -fade)));
        double gain = 1 - channel->muting;
        total += gain * samples[index];
        swing += gain * own;
        weight += gain;
    }
    return (float)(total / weight);
}

void downmix_in_place(struct downmix *downmix, float *samples, size_t frames)
{
    for (size_t i = 0; i < frames * downmix->count; i++)
        samples[i] = isfinite(samples[i]) ? samples[i] : 0;
    for (size_t i = 0; downmix->count > 1 && i < frames; i++)
        samples[i] = mix_frame(downmix, samples + i * downmix->count);
}
