/* Short-time power spectra of mono audio at 16 kHz, several frames at a time. */
#pragma once

#include <stddef.h>

#define AUDIO_RATE 16000
#define AUDIO_HOP 160 /* samples from one frame to the next */
#define SPECTRUM_SPAN 400
#define SPECTRUM_BINS (SPECTRUM_SPAN / 2 + 1)
#define SPECTRUM_FRAMES 4

/* One value for each of SPECTRUM_FRAMES consecutive frames. */
typedef float frame_vector __attribute__((vector_size(SPECTRUM_FRAMES * sizeof(float))));

struct spectrum {
    float window[SPECTRUM_SPAN];
    float cosines[SPECTRUM_SPAN], sines[SPECTRUM_SPAN];
};

/* `count` samples, then zeros up to `length`, and mirrored beyond both ends. */
struct signal {
    const float *samples;
    size_t count, length;
    float gain;
};

/* Floats that were left on an integer's scale, such as up to 32,768, get the gain that undoes it.
 */
struct signal signal_of(const float *samples, size_t count, size_t length);

void spectrum_init(struct spectrum *spectrum);
/* Frame n is centred on sample n * AUDIO_HOP. Samples that are not finite count as zero. */
void spectrum_power(const struct spectrum *spectrum, const struct signal *signal,
                    size_t first_frame, frame_vector power[SPECTRUM_BINS]);
