#include "cli/commands/listening.h"

#include "base/clock.h"
#include "base/path.h"
#include "base/sizes.h"
#include "base/text.h"
#include "base/utf8.h"
#include "cli/support/json.h"
#include "cli/support/line_breaks.h"
#include "cli/support/progress.h"
#include "cli/support/report.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SAMPLES_IN_MILLISECOND ((uint64_t)CLINFER_SPEECH_SAMPLE_RATE / 1000)
#define RATE ((size_t)CLINFER_SPEECH_SAMPLE_RATE)
/* A stream is read in such pieces. One that takes a fifth of its length to read had not arrived. */
#define PIECE (RATE / 10)
#define WAITED_SECONDS 0.02
/* More than piles up behind a live stream while the model loads. */
#define LONGEST_BACKLOG (60 * RATE)
#define LIVE_STEP (RATE / 2)

/* Reads no further than `end`. 0 there, at the end of the audio, and where it breaks off. */
static size_t read_until(struct listening *recording, uint64_t end, float *samples, size_t capacity)
{
    uint64_t left = end - recording->position;
    size_t count = 0;
    if (left)
        clinfer_audio_read(recording->audio, samples, left < capacity ? (size_t)left : capacity,
                           &count, &recording->damage);
    recording->position += count;
    recording->seconds = clinfer_audio_seconds(recording->audio);
    return count;
}

static uint64_t end_of(const struct listening_settings *settings)
{
    return settings->duration ? (settings->offset + settings->duration) * SAMPLES_IN_MILLISECOND
                              : UINT64_MAX;
}

/* False at the end. */
static bool read_ahead(struct listening *recording)
{
    float piece[PIECE];
    size_t count = read_until(recording, end_of(recording->settings), piece, PIECE);
    recording->transcript.failed |= !bytes_append(&recording->ahead, piece, count * sizeof *piece);
    return count > 0 && !recording->transcript.failed;
}

static size_t count_ahead(const struct listening *recording)
{
    return recording->ahead.size / sizeof(float) - recording->ahead_given;
}

bool listening_is_stream(const char *path)
{
    struct stat info;
    return (strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &info) : stat(path, &info)) == 0 &&
           !S_ISREG(info.st_mode);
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
    const clinfer_audio_options options = {.size = sizeof options, .track = settings->track};
    if (clinfer_audio_open(path, &options, &recording->audio, &recording->damage) == CLINFER_OK) {
        float skipped[1 << 12];
        while (read_until(recording, settings->offset * SAMPLES_IN_MILLISECOND, skipped,
                          COUNT_OF(skipped)))
            continue;
        if (read_ahead(recording))
            return EXIT_DONE;
    }
    if (recording->transcript.failed)
        return report_no_memory();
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
    bytes_free(&recording->ahead);
    clinfer_diarization_free(recording->diarization);
    recording->diarization = NULL;
    recording->audio = NULL;
}

static clinfer_status hear_speakers(struct listening *recording, const float *samples, size_t count,
                                    clinfer_error *error)
{
    const clinfer_diarization_options options = diarize_options(&recording->settings->speakers);
    clinfer_status status =
        recording->diarization ? CLINFER_OK
                               : clinfer_diarization_create(recording->settings->diarizer, &options,
                                                            &recording->diarization, error);
    if (status != CLINFER_OK)
        return status;
    const clinfer_speakers *speakers;
    return count ? clinfer_diarization_add(recording->diarization, samples, count, error)
                 : clinfer_diarization_finish(recording->diarization, &speakers, error);
}

static clinfer_status give_samples(void *user, float *samples, size_t capacity, size_t *count,
                                   clinfer_error *error)
{
    struct listening *recording = user;
    *count = size_min(count_ahead(recording), capacity);
    if (*count > 0) {
        memcpy(samples, recording->ahead.data + recording->ahead_given * sizeof *samples,
               *count * sizeof *samples);
        recording->ahead_given += *count;
    } else {
        *count = read_until(recording, end_of(recording->settings), samples, capacity);
    }
    /* A batch may hold the ends of hundreds of files. */
    if (*count == 0) {
        clinfer_audio_close(recording->audio);
        recording->audio = NULL;
    }
    return recording->settings->diarizer ? hear_speakers(recording, samples, *count, error)
                                         : CLINFER_OK;
}

static bool show_progress(void *user, double seconds)
{
    const struct listening *recording = user;
    const struct listening_settings *settings = recording->settings;
    double total = recording->seconds - (double)settings->offset / 1000;
    if (settings->duration && (total <= 0 || total > (double)settings->duration / 1000))
        total = (double)settings->duration / 1000;
    long done = (long)seconds;
    char time[64];
    snprintf(time, sizeof time, "%ld:%02ld:%02ld", done / 3600, done / 60 % 60, done % 60);
    if (!settings->is_quiet && !recording->is_live)
        progress_show(text_file_name(recording->path), total > 0 ? seconds / total : 0, time);
    return true;
}

/* What is printed and will not be saved takes no memory. Live words may still join the last. */
static void forget_printed(struct listening *recording)
{
    json_t *segments = recording->transcript.segments;
    for (size_t i = size_less(recording->printer.segments, 1);
         i-- > 0 && !json_is_null(json_array_get(segments, i));)
        json_array_set_new(segments, i, json_null());
}

static void print_more(struct listening *recording, bool is_whole)
{
    if (recording->settings->format == TRANSCRIPT_JSON || (recording->diarization && !is_whole))
        return;
    const char *text = transcript_write(&recording->printer, &recording->transcript, is_whole);
    progress_clear();
    if (text)
        report_stream(text, strlen(text));
    recording->transcript.failed |= !text;
    if (!recording->settings->is_saved)
        forget_printed(recording);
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

/* Whether these words belong to the sentence that the transcript ends with. */
static bool continues(const struct listening *recording, const clinfer_segment *words)
{
    const json_t *segments = recording->transcript.segments;
    const json_t *last = json_array_get(segments, json_array_size(segments) - 1);
    double end = json_real_value(json_object_get(last, "end")) - recording->transcript.offset;
    if (!last || words->start > end + 1)
        return false;
    const char *text = json_text_at(last, "text"), *space = strrchr(text, ' ');
    text = space && space[1] ? space + 1 : text;
    /* The next word is not known yet, and is taken to have a capital. */
    return line_break_between(view_of(text), view_of("The"), true) != BREAK_SENTENCE;
}

/* The few words that are settled at a time make one segment, and one line, for each sentence. */
static void add_live(struct listening *recording, const clinfer_segment *words)
{
    struct transcript *transcript = &recording->transcript;
    bool joins = continues(recording, words);
    if (!transcript_add(transcript, words))
        return;
    const char *line = transcript_write(&recording->printer, transcript, false);
    transcript->failed |= !line;
    if (line && recording->settings->format == TRANSCRIPT_TXT) {
        const char *gap = joins                     ? (*words->text == ' ' ? " " : "")
                          : recording->line_is_open ? "\n"
                                                    : "";
        report_stream(gap, strlen(gap));
        report_stream(line, strcspn(line, "\n"));
        /* What reads lines gets this one now, not with the next sentence. */
        recording->line_is_open = continues(recording, words);
        report_stream("\n", !recording->line_is_open);
    } else if (line && recording->settings->format != TRANSCRIPT_JSON) {
        report_stream(line, strlen(line));
    }
    if (joins && transcript_join_last(transcript))
        recording->printer.segments--;
}

static bool take_segment(void *user, const clinfer_segment *segment)
{
    struct listening *recording = user;
    struct transcript *transcript = &recording->transcript;
    if (recording->settings->max_length && segment->word_count)
        add_in_pieces(transcript, segment, recording->settings->max_length);
    else if (recording->is_live)
        add_live(recording, segment);
    else
        transcript_add(transcript, segment);
    print_more(recording, false);
    return !transcript->failed && (report_flush() || recording->settings->is_saved);
}

static void print_rest(struct listening *recording)
{
    progress_clear();
    report_stream("\n", recording->line_is_open);
    recording->line_is_open = false;
    print_more(recording, true);
}

void listening_abandon(struct listening *recording)
{
    progress_clear();
    if (recording->transcript.segments)
        print_rest(recording);
}

static bool take_end(void *user, const clinfer_transcription *result)
{
    struct listening *recording = user;
    struct transcript *transcript = &recording->transcript;
    snprintf(transcript->language, sizeof transcript->language, "%s", result->language);
    transcript->duration = result->duration;
    /* The audio has ended, so only memory can be lacking. */
    if (recording->diarization)
        transcript->failed |=
            diarize_transcript(recording->diarization, transcript, NULL) != CLINFER_OK;
    print_rest(recording);
    return !transcript->failed && recording->on_end(recording, result);
}

/* Once what had piled up is read, a live stream takes about a second to give a second. One stall of
 * a download does not look like that. */
static bool proves_live(struct listening *recording)
{
    double since = 0; /* the end of a wait, when there was so much: */
    size_t then = 0;
    while (count_ahead(recording) < LONGEST_BACKLOG) {
        double began = clock_seconds();
        if (!read_ahead(recording))
            break;
        double now = clock_seconds();
        if (since > 0 && count_ahead(recording) >= then + RATE) {
            if (now - since > 0.5)
                return true;
            since = 0;
        }
        if (since == 0 && now - began > WAITED_SECONDS) {
            since = now;
            then = count_ahead(recording);
        }
    }
    return false;
}

/* At least a step, and then all that has arrived. Lest that be waited for when the sender stops, it
 * is no more than `most`. False at the end. */
static bool read_arrived(struct listening *recording, size_t most)
{
    for (bool waited = false;
         count_ahead(recording) < (waited ? LIVE_STEP : size_max(most, LIVE_STEP));) {
        double began = clock_seconds();
        if (!read_ahead(recording))
            return false;
        waited = clock_seconds() - began > WAITED_SECONDS;
    }
    return true;
}

static clinfer_status follow(struct listening *recording, const clinfer_speech_model *model,
                             clinfer_transcriber *transcriber,
                             const clinfer_transcribe_options *options, clinfer_error *error)
{
    clinfer_dictation *dictation;
    clinfer_status status = clinfer_dictation_create(model, options, &dictation, error);
    double taken = 0;
    for (bool is_last = false; status == CLINFER_OK && !is_last;) {
        is_last = !read_arrived(recording, size_min((size_t)(3 * taken * RATE), LONGEST_BACKLOG));
        double began = clock_seconds();
        status = clinfer_dictation_feed(dictation, transcriber, (const void *)recording->ahead.data,
                                        count_ahead(recording), is_last, error);
        taken = clock_seconds() - began;
        recording->ahead.size = 0;
    }
    if (status == CLINFER_OK && !take_end(recording, clinfer_dictation_get_result(dictation)))
        status = CLINFER_CANCELLED;
    clinfer_dictation_free(dictation);
    return status;
}

clinfer_status listening_add(struct listening *recording, const clinfer_speech_model *model,
                             clinfer_transcriber *transcriber, clinfer_error *error)
{
    const struct listening_settings *settings = recording->settings;
    clinfer_transcribe_options options = settings->decoding;
    options.size = sizeof options;
    options.on_segment = take_segment;
    options.on_progress = show_progress;
    options.on_end = take_end;
    options.user = recording;
    recording->transcript.offset = (double)settings->offset / 1000;
    /* JSON and speakers are printed only at the end. */
    recording->is_live =
        settings->is_live || (settings->format != TRANSCRIPT_JSON && !settings->diarizer &&
                              listening_is_stream(recording->path) && proves_live(recording));
    if (recording->is_live)
        return follow(recording, model, transcriber, &options, error);
    return clinfer_transcriber_add(transcriber, give_samples, recording, &options, error);
}
