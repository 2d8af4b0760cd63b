/* Whisper's log-mel spectrogram. */
#pragma once

#include "base/threads.h"
#include "signal/spectrum.h"

#define MEL_MAX_BINS 128

/* Read-only once made, so any number of threads may share one. */
struct mel;

clinfer_status mel_create(size_t bins, struct mel **mel, clinfer_error *error);
void mel_free(struct mel *mel);

/* Writes out[bins][frames] for one window, as transformers' feature extractor does: the samples
 * are cut or padded with zeros to frames * AUDIO_HOP. Whisper has 3000 frames. */
void mel_compute(const struct mel *mel, struct threads *threads, const float *samples, size_t count,
                 size_t frames, float *out);
