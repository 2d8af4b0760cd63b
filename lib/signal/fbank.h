/* Kaldi's log mel filter bank, which speaker embedding models take. */
#pragma once

#include "signal/spectrum.h"

#include <stdbool.h>

#define FBANK_BINS 80
#define FBANK_POINTS 512

struct fbank {
    float window[SPECTRUM_SPAN];
    float cosines[FBANK_POINTS / 2], sines[FBANK_POINTS / 2];
    /* Each frequency lies on the rising side of this filter, and the falling side of the last. */
    int filters[FBANK_POINTS / 2];
    float heights[FBANK_POINTS / 2];
};

/* WeSpeaker has Hamming's window and samples up to 32,768; 3D-Speaker has Povey's and up to 1. */
void fbank_init(struct fbank *fbank, bool is_wespeaker);
/* Writes out[frames][FBANK_BINS]. Frame n is the SPECTRUM_SPAN samples from n * AUDIO_HOP. */
void fbank_compute(const struct fbank *fbank, const float *samples, size_t frames, float *out);
