/* Voice activity: tells speech from silence, noises and music, at any loudness.
 *
 * It keeps nothing between calls. A stream is given window by window, in any overlap, and each
 * moment is judged against the seconds around it in the same call: so give all that is at hand. */
#pragma once

#include "base/threads.h"
#include "signal/spectrum.h"

#include <stdbool.h>

/* Samples from `start` up to `end`. */
struct speech_span {
    size_t start, end;
};

/* For one thread at a time. */
struct vad;

/* `max_samples` is the most that one call looks at. The threads are borrowed. */
clinfer_status vad_create(size_t max_samples, struct threads *threads, struct vad **vad,
                          clinfer_error *error);
void vad_free(struct vad *vad);

/* Returns the number of stretches of speech, in order; they last until the next call. Each has a
 * margin of 0.4 s before and 0.64 s after, as far as the samples reach, and they do not touch.
 * Speech that starts in the last moments may be missed: keep the last second when skipping a silent
 * window. */
size_t vad_find(struct vad *vad, const float *samples, size_t count,
                const struct speech_span **spans);
/* After a call that found speech: where in its first `count` samples a voice was last beyond doubt.
 * With 0 it may be an instrument or an animal that sounds like one. */
size_t vad_last_sure(const struct vad *vad, size_t count);
