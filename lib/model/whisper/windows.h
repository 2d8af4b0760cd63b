/* Cuts a stream of audio into the windows that Whisper decodes, leaving out what is not speech. */
#pragma once

#include "signal/vad.h"

#include <clinfer/speech.h>

/* All counted in samples. */
struct window {
    const float *samples;
    uint64_t start; /* in the stream */
    size_t length;  /* 0 if there is nothing to decode */
    bool closed;    /* it ends in a pause or with the stream, so no word is cut in two */
    /* Where the speech is, counted from `start`, with margins; none if that is not known. */
    const struct speech_span *spans;
    size_t span_count;
    bool faint; /* the detector is not sure that it is speech */
};

#define SPEECH_MARGIN ((size_t)AUDIO_RATE * 2 / 5)

struct windows {
    clinfer_audio_fn read;
    void *user;
    struct vad *vad; /* NULL to keep everything */
    size_t most;     /* in a window */
    float *samples;
    size_t count, capacity; /* none are left after the last window */
    uint64_t start, skipped;
    bool ended;
};

/* Release it after a failure too. */
clinfer_status windows_open(struct windows *windows, clinfer_audio_fn read, void *user, size_t most,
                            bool skips_silence, clinfer_error *error);
void windows_release(struct windows *windows);

/* Finds the next window, which lasts until the next call. Or, so that a long silence can be
 * cancelled, skips some of it and gives an empty one. `error` is not NULL. */
clinfer_status windows_next(struct windows *windows, struct window *window, clinfer_error *error);
/* The next window starts at least this far into the last one. */
void windows_advance(struct windows *windows, size_t count);
