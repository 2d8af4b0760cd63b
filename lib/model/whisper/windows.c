#include "model/whisper/windows.h"

#include "base/sizes.h"
#include "model/whisper/bounds.h"

#include <stdlib.h>
#include <string.h>

/* What lies beyond a window tells whether its end is a pause. */
#define LOOK_AHEAD ((size_t)10 * AUDIO_RATE)
/* With its margin, speech then starts within the second that the first timestamp may name. */
#define KEPT_SILENCE (AUDIO_RATE / 2)
/* A window that ends in a pause takes in this much of it, in case a weak word is there. */
#define KEPT_PAUSE ((size_t)AUDIO_RATE)

clinfer_status windows_open(struct windows *windows, clinfer_audio_fn read, void *user, size_t most,
                            bool skips_silence, clinfer_error *error)
{
    *windows =
        (struct windows){.read = read, .user = user, .most = most, .capacity = most + LOOK_AHEAD};
    windows->samples = malloc(windows->capacity * sizeof(float));
    if (!windows->samples)
        return FAIL_MEMORY(error, "transcription");
    return skips_silence ? vad_create(windows->capacity, &windows->vad, error) : CLINFER_OK;
}

void windows_release(struct windows *windows)
{
    vad_free(windows->vad);
    free(windows->samples);
}

void windows_advance(struct windows *windows, size_t count)
{
    windows->count -= count;
    windows->start += count;
    memmove(windows->samples, windows->samples + count, windows->count * sizeof(float));
}

static clinfer_status fill(struct windows *windows, clinfer_error *error)
{
    while (!windows->ended && windows->count < windows->capacity) {
        size_t room = windows->capacity - windows->count, count = 0;
        error_set(error, CLINFER_ERROR_FAILED, "audio", "it could not be read");
        clinfer_status status =
            windows->read(windows->user, windows->samples + windows->count, room, &count, error);
        if (status != CLINFER_OK)
            return error->status = status;
        if (count > room)
            return FAIL(error, CLINFER_ERROR_INPUT, "audio",
                        "its callback gave %zu samples where %zu fit", count, room);
        windows->count += count;
        windows->ended = count == 0;
    }
    return CLINFER_OK;
}

/* A pause in the last third is worth a shorter window. */
static void end_at_pause(struct window *window, size_t most)
{
    const struct speech_span *spans = window->spans, *beyond = spans + window->span_count;
    while (window->span_count > 1 && spans[window->span_count - 1].start >= most)
        window->span_count--;
    const struct speech_span *last = &spans[window->span_count - 1];
    if (last->end > most && window->span_count > 1 && last->start >= most / 3 * 2) {
        window->span_count--;
        last--;
    }
    window->closed = last->end <= most;
    window->length = size_min(window->length, last->end + KEPT_PAUSE);
    if (last + 1 < beyond)
        window->length = size_min(window->length, last[1].start);
}

clinfer_status windows_next(struct windows *windows, struct window *window, clinfer_error *error)
{
    clinfer_status status = fill(windows, error);
    *window = (struct window){.samples = windows->samples,
                              .start = windows->start,
                              .length = size_min(windows->count, windows->most),
                              .closed = windows->count <= windows->most};
    if (status != CLINFER_OK || !windows->vad || windows->count == 0)
        return status;
    window->span_count = vad_find(windows->vad, windows->samples, windows->count, &window->spans);
    if (window->span_count && window->spans[0].start <= KEPT_SILENCE) {
        end_at_pause(window, windows->most);
        window->faint = !vad_is_sure(windows->vad, window->length);
        return CLINFER_OK;
    }
    size_t silence = windows->count - (windows->ended ? 0 : AUDIO_RATE);
    if (window->span_count)
        silence = window->spans[0].start / WHISPER_ROW_SAMPLES * WHISPER_ROW_SAMPLES;
    windows->skipped += silence;
    windows_advance(windows, silence);
    window->length = 0;
    return CLINFER_OK;
}
