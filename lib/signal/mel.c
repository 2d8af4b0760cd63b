#include "signal/mel.h"

#include "base/sizes.h"

#include <math.h>
#include <stdlib.h>

#define LEAST_POWER 1e-10F
#define LEAST_LOG (-10.0F)
#define DECADES_KEPT 8.0F
/* Slaney's scale is linear up to this point and logarithmic above it. */
#define KNEE_HERTZ 1000.0
#define KNEE_MEL 15.0
#define LOG_STEP (log(6.4) / 27)

struct filter {
    size_t first, end; /* the bins of the spectrum where it is not zero */
    float weights[SPECTRUM_BINS];
};

struct mel {
    size_t bins;
    struct spectrum spectrum;
    struct filter filters[];
};

static double hertz_of(double mel)
{
    return KNEE_HERTZ * (mel < KNEE_MEL ? mel / KNEE_MEL : exp((mel - KNEE_MEL) * LOG_STEP));
}

/* A triangle whose area is 1. */
static void make_filter(double low, double peak, double high, struct filter *filter)
{
    for (size_t i = 0; i < SPECTRUM_BINS; i++) {
        double hertz = (double)i * AUDIO_RATE / SPECTRUM_SPAN;
        double height = fmin((hertz - low) / (peak - low), (high - hertz) / (high - peak));
        if (height <= 0)
            continue;
        filter->weights[i] = (float)(height * 2 / (high - low));
        filter->first = filter->end ? filter->first : i;
        filter->end = i + 1;
    }
}

clinfer_status mel_create(size_t bins, struct mel **mel, clinfer_error *error)
{
    if (bins == 0 || bins > MEL_MAX_BINS)
        return FAIL(error, CLINFER_ERROR_UNSUPPORTED, "the mel spectrogram",
                    "%zu bins; from 1 to %d are supported", bins, MEL_MAX_BINS);
    struct mel *made = calloc(1, sizeof *made + bins * sizeof(struct filter));
    if (!made)
        return FAIL_MEMORY(error, "the mel spectrogram");
    made->bins = bins;
    spectrum_init(&made->spectrum);
    double step = (KNEE_MEL + log(AUDIO_RATE / 2.0 / KNEE_HERTZ) / LOG_STEP) / (double)(bins + 1);
    for (size_t i = 0; i < bins; i++)
        make_filter(hertz_of((double)i * step), hertz_of((double)(i + 1) * step),
                    hertz_of((double)(i + 2) * step), &made->filters[i]);
    *mel = made;
    return CLINFER_OK;
}

void mel_free(struct mel *mel)
{
    free(mel);
}

static frame_vector apply(const struct filter *filter, const frame_vector *power)
{
    frame_vector total = {0};
    for (size_t i = filter->first; i < filter->end; i++)
        total += filter->weights[i] * power[i];
    return total;
}

void mel_compute(const struct mel *mel, const float *samples, size_t count, size_t frames,
                 float *out)
{
    struct signal signal =
        signal_of(samples, size_min(count, frames * AUDIO_HOP), frames * AUDIO_HOP);
    size_t heard = size_min(frames, divide_up(signal.count + SPECTRUM_SPAN / 2, AUDIO_HOP));
    float largest = LEAST_LOG;
    for (size_t first = 0; first < heard; first += SPECTRUM_FRAMES) {
        frame_vector power[SPECTRUM_BINS];
        spectrum_power(&mel->spectrum, &signal, first, power);
        for (size_t bin = 0; bin < mel->bins; bin++) {
            frame_vector total = apply(&mel->filters[bin], power);
            for (size_t i = 0; i < size_min(SPECTRUM_FRAMES, heard - first); i++) {
                float level = total[i] > LEAST_POWER ? logf(total[i]) * (float)M_LOG10E : LEAST_LOG;
                out[bin * frames + first + i] = level;
                largest = level > largest ? level : largest;
            }
        }
    }
    float least = fmaxf(largest - DECADES_KEPT, LEAST_LOG);
    for (float *row = out; row < out + mel->bins * frames; row += frames) {
        for (size_t i = 0; i < frames; i++)
            row[i] = ((i < heard && row[i] > least ? row[i] : least) + 4) / 4;
    }
}
