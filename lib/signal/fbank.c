#include "signal/fbank.h"

#include "base/sizes.h"

#include <float.h>
#include <math.h>

#define LOWEST_HERTZ 20
#define PREEMPHASIS 0.97F

static double mel_of(double hertz)
{
    return log(1 + hertz / 700);
}

void fbank_init(struct fbank *fbank, bool is_wespeaker)
{
    for (size_t i = 0; i < SPECTRUM_SPAN; i++) {
        double cosine = cos(2 * M_PI * (double)i / (SPECTRUM_SPAN - 1));
        fbank->window[i] =
            (float)(is_wespeaker ? 32768 * (0.54 - 0.46 * cosine) : pow(0.5 - 0.5 * cosine, 0.85));
    }
    double step = (mel_of(AUDIO_RATE / 2.0) - mel_of(LOWEST_HERTZ)) / (FBANK_BINS + 1);
    for (size_t i = 0; i < FBANK_POINTS / 2; i++) {
        double share = (double)i / FBANK_POINTS;
        double place = (mel_of(share * AUDIO_RATE) - mel_of(LOWEST_HERTZ)) / step;
        fbank->cosines[i] = (float)cos(2 * M_PI * share);
        fbank->sines[i] = (float)sin(2 * M_PI * share);
        fbank->filters[i] = (int)floor(place);
        fbank->heights[i] = (float)(place - floor(place));
    }
}

/* By decimation in frequency, which leaves each one at its index with the bits reversed. */
static void transform(const struct fbank *fbank, frame_vector *real, frame_vector *imaginary)
{
    for (size_t half = FBANK_POINTS / 2, stride = 1; half; half /= 2, stride *= 2) {
        for (size_t group = 0; group < FBANK_POINTS; group += 2 * half) {
            for (size_t i = 0, a = group, b = group + half; i < half; i++, a++, b++) {
                frame_vector x = real[a] - real[b], y = imaginary[a] - imaginary[b];
                real[a] += real[b];
                imaginary[a] += imaginary[b];
                real[b] = fbank->cosines[i * stride] * x + fbank->sines[i * stride] * y;
                imaginary[b] = fbank->cosines[i * stride] * y - fbank->sines[i * stride] * x;
            }
        }
    }
}

static size_t next_reversed(size_t reversed)
{
    size_t bit = FBANK_POINTS / 2;
    for (; reversed & bit; bit /= 2)
        reversed ^= bit;
    return reversed | bit;
}

static void fill_lane(const struct fbank *fbank, const float *samples, size_t lane,
                      frame_vector *real)
{
    float mean = 0;
    for (size_t i = 0; i < SPECTRUM_SPAN; i++)
        mean += samples[i];
    mean /= SPECTRUM_SPAN;
    for (size_t i = 0; i < SPECTRUM_SPAN; i++)
        real[i][lane] =
            fbank->window[i] * (samples[i] - mean - PREEMPHASIS * (samples[i ? i - 1 : 0] - mean));
}

void fbank_compute(const struct fbank *fbank, const float *samples, size_t frames, float *out)
{
    for (size_t first = 0; first < frames; first += SPECTRUM_FRAMES) {
        size_t lanes = size_min(SPECTRUM_FRAMES, frames - first);
        frame_vector real[FBANK_POINTS] = {0}, imaginary[FBANK_POINTS] = {0};
        for (size_t lane = 0; lane < lanes; lane++)
            fill_lane(fbank, samples + (first + lane) * AUDIO_HOP, lane, real);
        transform(fbank, real, imaginary);
        frame_vector totals[FBANK_BINS + 2] = {0}; /* with a spare one at each end */
        for (size_t i = 0, at = 0; i < FBANK_POINTS / 2; i++, at = next_reversed(at)) {
            if (fbank->filters[i] < 0)
                continue;
            frame_vector power = real[at] * real[at] + imaginary[at] * imaginary[at];
            totals[fbank->filters[i] + 1] += fbank->heights[i] * power;
            totals[fbank->filters[i]] += (1 - fbank->heights[i]) * power;
        }
        for (size_t lane = 0; lane < lanes; lane++) {
            for (size_t bin = 0; bin < FBANK_BINS; bin++)
                out[(first + lane) * FBANK_BINS + bin] =
                    logf(fmaxf(totals[bin + 1][lane], FLT_EPSILON));
        }
    }
}
