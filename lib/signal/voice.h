/* Tells a voice from music and other sounds, with a small convolutional network. */
#pragma once

#include "base/threads.h"
#include "signal/spectrum.h"

/* For one thread at a time. A step is SPECTRUM_FRAMES frames. */
struct voice;

/* NULL if out of memory. */
struct voice *voice_create(size_t max_steps);
void voice_free(struct voice *voice);

/* Threads may set different steps at once. */
void voice_set_step(struct voice *voice, size_t step, const frame_vector power[SPECTRUM_BINS]);
/* For each of the first `count` steps, all of which were set, the log-odds that someone speaks in
 * it. They last until the next call. */
const float *voice_judge(struct voice *voice, struct threads *threads, size_t count);
