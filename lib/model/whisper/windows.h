/* Cuts a stream of audio into the windows that Whisper decodes, leaving out what is not speech. */
#pragma once

#include "model/whisper/bounds.h"
#include "model/whisper/source.h"
#include "signal/vad.h"

#include <clinfer/speech.h>

/* What lies beyond a window tells whether its end is a pause. */
#define WINDOW_LOOK_AHEAD ((size_t)10 * AUDIO_RATE)
#define WINDOW_MAX_SPANS 64
#define SPEECH_MARGIN ((size_t)AUDIO_RATE * 2 / 5)

/* All counted in samples. */
struct window {
    const float *samples;
    uint64_t start; /* in the stream */
    size_t length;  /* 0 if there is nothing to decode */
    /* Where the speech is, counted from `start`, with margins; none if that is not known. */
    struct speech_span spans[WINDOW_MAX_SPANS];
    size_t span_count;
    size_t voiced; /* a voice is surely heard up to here, or 0 */
    bool closed;   /* it ends in a pause or with the stream, so no word is cut in two */
    bool is_split; /* closed only by its quietest moment, so the sound goes on */
    bool faint;    /* the detector is not sure that it is speech */
};

struct windows {
    struct vad *vad; /* borrowed; NULL to keep everything */
    size_t most;     /* in a window */
    float *samples;
    size_t count, capacity; /* none are left after the last window */
    uint64_t start;
    bool ended;
    bool closes_all; /* speech without a pause is cut at its quietest moment */
};

static inline size_t windows_capacity(const struct whisper_config *config)
{
    return config->audio_context * WHISPER_ROW_SAMPLES + WINDOW_LOOK_AHEAD;
}

/* The owner then sets `vad` and `closes_all`. It may be released any number of times. */
clinfer_status windows_open(struct windows *windows, const struct whisper_config *config,
                            clinfer_error *error);
void windows_release(struct windows *windows);

/* Reads until there is no room or no more. `error` is not NULL. */
clinfer_status windows_fill(struct windows *windows, clinfer_audio_fn read, void *user,
                            clinfer_error *error);
/* Finds the next window. Or, so that a long silence can be cancelled, skips some of it and gives an
 * empty one. Returns the samples that it skipped. */
size_t windows_next(struct windows *windows, struct window *window);
/* The next window starts at least this far into the last one. */
void windows_advance(struct windows *windows, size_t count);
/* Moves the first `count` samples into a stream of their own. */
clinfer_status windows_split_off(struct windows *windows, size_t count, struct windows *part,
                                 clinfer_error *error);
