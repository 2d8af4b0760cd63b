#include "signal/mel.h"

#include "base/sizes.h"

#include <math.h>
#include <stdlib.h>

#define LEAST_POWER 1e-10F
#define LEAST_LOG (-10.0F)
#define DECADES_KEPT 8.0F
#define TASKS 32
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

struct spectrogram {
    const struct mel *mel;
    struct signal signal;
    size_t frames, heard;
    float *out;
    float largest[TASKS], least;
};

static void take_logarithms(void *context, size_t task, size_t thread)
{
    (void)thread;
    struct spectrogram *own = context;
    const struct mel *mel = own->mel;
    size_t share = round_up(divide_up(own->heard, TASKS), SPECTRUM_FRAMES);
    size_t end = size_min((task + 1) * share, own->heard);
    float largest = LEAST_LOG;
    for (size_t first = task * share; first < end; first += SPECTRUM_FRAMES) {
        frame_vector power[SPECTRUM_BINS];
        spectrum_power(&mel->spectrum, &own->signal, first, power);
        for (size_t bin = 0; bin < mel->bins; bin++) {
            frame_vector total = apply(&mel->filters[bin], power);
            for (size_t i = 0; i < size_min(SPECTRUM_FRAMES, end - first); i++) {
                float level = total[i] > LEAST_POWER ? logf(total[i]) * (float)M_LOG10E : LEAST_LOG;
                own->out[bin * own->frames + first + i] = level;
                largest = level > largest ? level : largest;
            }
        }
    }
    own->largest[task] = largest;
}

static void scale_bin(void *context, size_t bin, size_t thread)
{
    (void)thread;
    const struct spectrogram *own = context;
    float *row = own->out + bin * own->frames, least = own->least;
    for (size_t i = 0; i < own->frames; i++)
        row[i] = ((i < own->heard && row[i] > least ? row[i] : least) + 4) / 4;
}

void mel_compute(const struct mel *mel, struct threads *threads, const float *samples, size_t count,
                 size_t frames, float *out)
{
    struct spectrogram own = {
        .mel = mel,
        .signal = signal_of(samples, size_min(count, frames * AUDIO_HOP), frames * AUDIO_HOP),
        .frames = frames,
        .out = out,
        .least = LEAST_LOG};
    own.heard = size_min(frames, divide_up(own.signal.count + SPECTRUM_SPAN / 2, AUDIO_HOP));
    threads_run(threads, TASKS, take_logarithms, &own);
    for (size_t task = 0; task < TASKS; task++)
        own.least = fmaxf(own.least, own.largest[task] - DECADES_KEPT);
    threads_run(threads, mel->bins, scale_bin, &own);
}
