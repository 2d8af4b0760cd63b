#include "model/whisper/windows.h"

#include "base/sizes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* With its margin, speech then starts within the second that the first timestamp may name. */
#define KEPT_SILENCE (AUDIO_RATE / 2)
/* A window that ends in a pause takes in this much of it, in case a weak word is there. */
#define KEPT_PAUSE ((size_t)AUDIO_RATE)
/* The detector may miss speech that starts this near the end of what it has. */
#define UNJUDGED ((size_t)AUDIO_RATE * 3 / 2)
/* In rows, to either side: the gap between two words, and that between two phrases. */
#define WORD_GAP 2
#define PHRASE_GAP 8
/* A cut that is a second later may be 0.5 dB louder, so that windows are full. */
#define DECIBELS_FOR_A_ROW 0.01F

clinfer_status windows_open(struct windows *windows, const struct whisper_config *config,
                            clinfer_error *error)
{
    *windows = (struct windows){.most = config->audio_context * WHISPER_ROW_SAMPLES,
                                .capacity = windows_capacity(config)};
    windows->samples = malloc(windows->capacity * sizeof(float));
    return windows->samples ? CLINFER_OK : FAIL_MEMORY(error, "transcription");
}

void windows_release(struct windows *windows)
{
    free(windows->samples);
    windows->samples = NULL;
}

void windows_advance(struct windows *windows, size_t count)
{
    windows->count -= count;
    windows->start += count;
    memmove(windows->samples, windows->samples + count, windows->count * sizeof(float));
}

clinfer_status windows_split_off(struct windows *windows, size_t count, struct windows *part,
                                 clinfer_error *error)
{
    *part = *windows;
    part->count = part->capacity = count;
    part->ended = true;
    part->samples = malloc(count * sizeof(float));
    if (!part->samples)
        return FAIL_MEMORY(error, "transcription");
    memcpy(part->samples, windows->samples, count * sizeof(float));
    windows_advance(windows, count);
    return CLINFER_OK;
}

clinfer_status windows_fill(struct windows *windows, clinfer_audio_fn read, void *user,
                            clinfer_error *error)
{
    while (!windows->ended && windows->count < windows->capacity) {
        size_t room = windows->capacity - windows->count, count = 0;
        error_set(error, CLINFER_ERROR_FAILED, "audio", "it could not be read");
        clinfer_status status = read(user, windows->samples + windows->count, room, &count, error);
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

/* Of the steps from sample to sample, so that hum does not count and a hissed sound does. */
static float decibels_of(const float *samples)
{
    float power = 1e-8F;
    for (size_t at = 1; at < WHISPER_ROW_SAMPLES; at++)
        power += (samples[at] - samples[at - 1]) * (samples[at] - samples[at - 1]);
    return 10 * log10f(power);
}

static float mean_around(const float *levels, size_t at, size_t reach)
{
    float total = 0;
    for (size_t row = at - reach; row < at + reach; row++)
        total += levels[row];
    return total / (float)(2 * reach);
}

/* In the last third of a full window. */
static void end_at_quietest(struct window *window)
{
    size_t rows = window->length / WHISPER_ROW_SAMPLES, first = rows / 3 * 2;
    float levels[WHISPER_MAX_AUDIO_CONTEXT], least = INFINITY;
    for (size_t row = first - PHRASE_GAP; row < rows; row++)
        levels[row] = decibels_of(window->samples + row * WHISPER_ROW_SAMPLES);
    for (size_t row = first; row + PHRASE_GAP <= rows; row++) {
        float level =
            (mean_around(levels, row, WORD_GAP) + mean_around(levels, row, PHRASE_GAP)) / 2 -
            DECIBELS_FOR_A_ROW * (float)row;
        if (level < least) {
            least = level;
            window->length = row * WHISPER_ROW_SAMPLES;
        }
    }
    window->closed = window->is_split = true;
    if (window->span_count)
        window->spans[window->span_count - 1].end = window->length;
}

static size_t skip_silence(struct windows *windows, struct window *window)
{
    size_t silence = size_less(windows->count, windows->ended ? 0 : UNJUDGED);
    if (window->span_count)
        silence = window->spans[0].start / WHISPER_ROW_SAMPLES * WHISPER_ROW_SAMPLES;
    windows_advance(windows, silence);
    window->length = 0;
    return silence;
}

size_t windows_next(struct windows *windows, struct window *window)
{
    *window = (struct window){.samples = windows->samples,
                              .start = windows->start,
                              .length = size_min(windows->count, windows->most),
                              .closed = windows->count <= windows->most};
    if (windows->vad && windows->count > 0) {
        const struct speech_span *spans;
        size_t count = vad_find(windows->vad, windows->samples, windows->count, &spans);
        window->span_count = size_min(count, WINDOW_MAX_SPANS);
        memcpy(window->spans, spans, window->span_count * sizeof *spans);
        if (count == 0 || spans[0].start > KEPT_SILENCE)
            return skip_silence(windows, window);
        end_at_pause(window, windows->most);
    }
    if (windows->closes_all && !window->closed)
        end_at_quietest(window);
    window->voiced = window->span_count ? vad_last_sure(windows->vad, window->length) : 0;
    window->faint = window->span_count && !window->voiced;
    return 0;
}
