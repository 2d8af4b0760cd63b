#include "cli/commands/listening.h"

#include "base/path.h"
#include "base/sizes.h"
#include "base/text.h"
#include "base/utf8.h"
#include "cli/support/progress.h"
#include "cli/support/report.h"

#include <stdlib.h>
#include <string.h>

#define SAMPLES_IN_MILLISECOND ((uint64_t)CLINFER_SPEECH_SAMPLE_RATE / 1000)

/* Reads no further than `end`. 0 there, at the end of the audio, and where it breaks off. */
static size_t read_until(struct listening *recording, uint64_t end, float *samples, size_t capacity)
{
    uint64_t left = end - recording->position;
    size_t count = 0;
    if (left)
        clinfer_audio_read(recording->audio, samples, left < capacity ? (size_t)left : capacity,
                           &count, &recording->damage);
    recording->position += count;
    return count;
}

int listening_open(const char *path, const struct listening_settings *settings,
                   struct listening *recording)
{
    *recording = (struct listening){
        .transcript = {.line_width = settings->line_width, .line_count = settings->line_count},
        .printer.format = settings->format,
        .settings = settings,
        .path = path,
    };
    if (clinfer_audio_open(path, NULL, &recording->audio, &recording->damage) == CLINFER_OK) {
        float skipped[1 << 12];
        while (read_until(recording, settings->offset * SAMPLES_IN_MILLISECOND, skipped,
                          COUNT_OF(skipped)))
            continue;
        recording->holds_first = read_until(recording, UINT64_MAX, &recording->first, 1);
    }
    if (recording->holds_first)
        return EXIT_DONE;
    if (recording->damage.status != CLINFER_OK)
        return report_status(recording->damage.status, &recording->damage);
    return report_failure(EXIT_USAGE, path, "it ends after %.1f seconds, before the offset",
                          (double)recording->position / CLINFER_SPEECH_SAMPLE_RATE);
}

void listening_close(struct listening *recording)
{
    clinfer_audio_close(recording->audio);
    transcript_free(&recording->transcript);
    transcript_writer_free(&recording->printer);
    recording->audio = NULL;
}

static clinfer_status give_samples(void *user, float *samples, size_t capacity, size_t *count,
                                   clinfer_error *error)
{
    (void)error;
    struct listening *recording = user;
    const struct listening_settings *settings = recording->settings;
    uint64_t end = settings->duration
                       ? (settings->offset + settings->duration) * SAMPLES_IN_MILLISECOND
                       : UINT64_MAX;
    *samples = recording->first;
    *count = recording->holds_first ? 1 : read_until(recording, end, samples, capacity);
    recording->holds_first = false;
    return CLINFER_OK;
}

static bool show_progress(void *user, double seconds)
{
    const struct listening *recording = user;
    const struct listening_settings *settings = recording->settings;
    double total = clinfer_audio_seconds(recording->audio) - (double)settings->offset / 1000;
    if (settings->duration && (total <= 0 || total > (double)settings->duration / 1000))
        total = (double)settings->duration / 1000;
    long done = (long)seconds;
    char time[64];
    snprintf(time, sizeof time, "%ld:%02ld:%02ld", done / 3600, done / 60 % 60, done % 60);
    if (!settings->is_quiet)
        progress_show(text_file_name(recording->path), total > 0 ? seconds / total : 0, time);
    return true;
}

static void print_more(struct listening *recording, bool is_whole)
{
    if (recording->settings->format == TRANSCRIPT_JSON)
        return;
    const char *text = transcript_write(&recording->printer, &recording->transcript, is_whole);
    progress_clear();
    if (text)
        report_stream(text, strlen(text));
    recording->transcript.failed |= !text;
}

/* As many of the words as fit in a line, and at least one. */
static size_t count_fitting(const clinfer_word *words, size_t count, size_t max_length)
{
    size_t length = utf8_count(view_of(words[0].text + (*words[0].text == ' '))), taken = 1;
    while (taken < count && (length += utf8_count(view_of(words[taken].text))) <= max_length)
        taken++;
    return taken;
}

static void add_in_pieces(struct transcript *transcript, const clinfer_segment *whole,
                          size_t max_length)
{
    clinfer_segment piece = *whole;
    piece.token_count = 0;
    for (size_t left = whole->word_count; left && !transcript->failed; left -= piece.word_count) {
        piece.words = whole->words + whole->word_count - left;
        piece.word_count = count_fitting(piece.words, left, max_length);
        piece.start = piece.words[0].start;
        piece.end = piece.words[piece.word_count - 1].end;
        struct bytes text = {0};
        for (size_t i = 0; i < piece.word_count; i++)
            bytes_append_text(&text, piece.words[i].text);
        piece.text = text.data;
        transcript->failed = text.failed || !transcript_add(transcript, &piece);
        bytes_free(&text);
    }
}

static bool take_segment(void *user, const clinfer_segment *segment)
{
    struct listening *recording = user;
    struct transcript *transcript = &recording->transcript;
    if (recording->settings->max_length && segment->word_count)
        add_in_pieces(transcript, segment, recording->settings->max_length);
    else
        transcript_add(transcript, segment);
    print_more(recording, false);
    return !transcript->failed && (report_flush() || recording->settings->is_saved);
}

clinfer_status listening_run(struct listening *recording, clinfer_transcriber *transcriber,
                             clinfer_error *error)
{
    struct transcript *transcript = &recording->transcript;
    clinfer_transcribe_options options = recording->settings->decoding;
    options.size = sizeof options;
    options.on_segment = take_segment;
    options.on_progress = show_progress;
    options.user = recording;
    transcript->offset = (double)recording->settings->offset / 1000;
    clinfer_status status =
        clinfer_transcriber_run(transcriber, give_samples, recording, &options, error);
    progress_clear();
    if (status == CLINFER_OK) {
        const clinfer_transcription *result = clinfer_transcriber_get_result(transcriber);
        snprintf(transcript->language, sizeof transcript->language, "%s", result->language);
        transcript->duration = result->duration;
    }
    if (status == CLINFER_OK || transcript->segments)
        print_more(recording, true);
    return transcript->failed ? FAIL_MEMORY(error, recording->path) : status;
}
