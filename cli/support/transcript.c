#include "cli/support/transcript.h"

#include "base/view.h"
#include "cli/support/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n"
#define SPEAKER_PREFIX "[" SPEAKER_LABEL "%02d]: " /* as in whisperX */

/* JSON has no infinities. */
static double rounded(double value, double scale)
{
    return isfinite(value) ? round(value * scale) / scale : 0;
}

static json_t *json_from_words(const clinfer_segment *segment, double offset)
{
    json_t *words = json_array();
    for (size_t i = 0; i < segment->word_count; i++) {
        const clinfer_word *word = &segment->words[i];
        json_append(&words, json_pack("{s:o, s:f, s:f, s:f}", "word", json_from_text(word->text),
                                      "start", rounded(offset + word->start, 1e3), "end",
                                      rounded(offset + word->end, 1e3), "probability",
                                      rounded(word->probability, 1e4)));
    }
    return words;
}

bool transcript_add(void *user, const clinfer_segment *segment)
{
    struct transcript *transcript = user;
    if (!transcript->segments && !transcript->failed)
        transcript->segments = json_array();
    /* clang-format off */
    json_append(&transcript->segments, json_pack(
        "{s:I, s:I, s:f, s:f, s:o, s:o, s:o, s:f, s:f, s:f, s:f}",
        "id", (json_int_t)json_array_size(transcript->segments),
        "seek", (json_int_t)llround((transcript->offset + segment->window_start) * 100),
        "start", rounded(transcript->offset + segment->start, 1e3),
        "end", rounded(transcript->offset + segment->end, 1e3),
        "text", json_from_text(segment->text),
        "words", json_from_words(segment, transcript->offset),
        "tokens", json_from_ids(segment->tokens, segment->token_count),
        "temperature", rounded(segment->temperature, 1e4),
        "avg_logprob", rounded(segment->average_log_probability, 1e4),
        "compression_ratio", rounded(segment->compression_ratio, 1e4),
        "no_speech_prob", rounded(segment->no_speech_probability, 1e4)));
    /* clang-format on */
    transcript->failed = !transcript->segments;
    return !transcript->failed;
}

bool transcript_join_last(struct transcript *transcript)
{
    size_t count = json_array_size(transcript->segments);
    json_t *first = json_array_get(transcript->segments, count - 2),
           *last = json_array_get(transcript->segments, count - 1);
    json_t *text = json_sprintf("%s%s", json_text_at(first, "text"), json_text_at(last, "text"));
    transcript->failed |=
        json_object_set_new(first, "text", text) ||
        json_object_set(first, "end", json_object_get(last, "end")) ||
        json_array_extend(json_object_get(first, "words"), json_object_get(last, "words")) ||
        json_array_extend(json_object_get(first, "tokens"), json_object_get(last, "tokens")) ||
        json_array_remove(transcript->segments, count - 1);
    return !transcript->failed;
}

void transcript_free(struct transcript *transcript)
{
    json_decref(transcript->segments);
    json_decref(transcript->turns);
    *transcript = (struct transcript){0};
}

/* Without blanks at the ends, and without what would end a cue or be markup in it. */
static void write_line(struct bytes *out, struct text_view text, enum transcript_format format)
{
    const char *end = text.data + text.size, *start = text.data + strspn(text.data, BLANKS);
    while (end > start && strchr(BLANKS, end[-1]))
        end--;
    for (const char *at = start; at < end; at++) {
        if (format == TRANSCRIPT_VTT && strchr("&<>", *at))
            bytes_append_text(out, *at == '&' ? "&amp;" : *at == '<' ? "&lt;" : "&gt;");
        else if (format != TRANSCRIPT_SRT || *at != '-' || at[1] != '-' ||
                 at[strspn(at, "-")] != '>')
            bytes_append(out, strchr(BLANKS, *at) ? " " : at, 1);
    }
}

static json_t *whole_text(const struct transcript *transcript)
{
    struct bytes text = {0};
    for (size_t i = 0; i < json_array_size(transcript->segments); i++)
        bytes_append_text(&text, json_text_at(json_array_get(transcript->segments, i), "text"));
    struct bytes line = {0};
    write_line(&line, view_of_bytes(&text), TRANSCRIPT_TXT);
    json_t *result = text.failed || line.failed ? NULL : json_string(view_of_bytes(&line).data);
    bytes_free(&line);
    bytes_free(&text);
    return result;
}

json_t *transcript_json(const struct transcript *transcript)
{
    if (transcript->failed)
        return NULL;
    return json_pack("{s:o, s:s, s:f, s:o, s:O*}", "text", whole_text(transcript), "language",
                     transcript->language, "duration", rounded(transcript->duration, 1e3),
                     "segments",
                     transcript->segments ? json_incref(transcript->segments) : json_array(),
                     "turns", transcript->turns);
}

int transcript_speaker(const json_t *segment)
{
    const char *label = json_string_value(json_object_get(segment, "speaker"));
    return label ? (int)strtol(label + strlen(SPEAKER_LABEL), NULL, 10) : -1;
}

static int64_t milliseconds_at(const json_t *object, const char *key)
{
    return llround(json_real_value(json_object_get(object, key)) * 1000);
}

static void write_time(struct bytes *out, long long time, enum transcript_format format)
{
    bytes_printf(out, "%02lld:%02lld:%02lld%c%03lld", time / 3600000, time / 60000 % 60,
                 time / 1000 % 60, format == TRANSCRIPT_SRT ? ',' : '.', time % 1000);
}

static void write_cue(void *user, const struct cue *cue)
{
    struct transcript_writer *writer = user;
    struct bytes *out = &writer->out;
    enum transcript_format format = writer->format;
    if (format == TRANSCRIPT_SRT)
        bytes_printf(out, "%zu\n", ++writer->cues);
    if (format != TRANSCRIPT_TXT) {
        write_time(out, cue->start, format);
        bytes_append_text(out, " --> ");
        write_time(out, cue->end, format);
        bytes_append_text(out, "\n");
    }
    if (cue->speaker >= 0 && format == TRANSCRIPT_VTT)
        bytes_printf(out, "<v " SPEAKER_LABEL "%02d>", cue->speaker);
    else if (cue->speaker >= 0)
        bytes_printf(out, SPEAKER_PREFIX, cue->speaker);
    /* A newline in a segment's own text is only a blank. */
    const char *line_ends = writer->subtitles.width ? "\n" : "";
    for (const char *line = cue->text;; line++) {
        size_t size = strcspn(line, line_ends);
        write_line(out, (struct text_view){line, size}, format);
        bytes_append_text(out, "\n");
        if (!*(line += size))
            break;
    }
    bytes_append_text(out, format == TRANSCRIPT_TXT ? "" : "\n");
}

static void write_segment(struct transcript_writer *writer, const json_t *segment)
{
    const json_t *words = json_object_get(segment, "words");
    struct cue whole = {milliseconds_at(segment, "start"), milliseconds_at(segment, "end"),
                        json_text_at(segment, "text"), transcript_speaker(segment)};
    if (!writer->subtitles.width) {
        write_cue(writer, &whole);
        return;
    }
    if (!json_array_size(words))
        subtitles_add(&writer->subtitles, whole.text, whole.start, whole.end, whole.speaker);
    for (size_t i = 0; i < json_array_size(words); i++) {
        const json_t *word = json_array_get(words, i);
        subtitles_add(&writer->subtitles, json_text_at(word, "word"),
                      milliseconds_at(word, "start"), milliseconds_at(word, "end"), whole.speaker);
    }
}

static void begin(struct transcript_writer *writer, const struct transcript *transcript)
{
    writer->has_begun = true;
    bytes_append_text(&writer->out, writer->format == TRANSCRIPT_VTT ? "WEBVTT\n\n" : "");
    writer->subtitles = (struct subtitles){
        .width = writer->format == TRANSCRIPT_TXT ? 0 : transcript->line_width,
        .lines = transcript->line_count,
        .on_cue = write_cue,
        .user = writer,
    };
    size_t label = (size_t)snprintf(NULL, 0, SPEAKER_PREFIX, (int)transcript->speaker_count);
    if (transcript->turns && writer->format == TRANSCRIPT_SRT && 2 * label < transcript->line_width)
        writer->subtitles.indent = label;
}

const char *transcript_write(struct transcript_writer *writer, const struct transcript *transcript,
                             bool is_whole)
{
    writer->out.size = 0;
    if (!writer->has_begun)
        begin(writer, transcript);
    while (writer->segments < json_array_size(transcript->segments))
        write_segment(writer, json_array_get(transcript->segments, writer->segments++));
    if (is_whole)
        subtitles_finish(&writer->subtitles,
                         llround((transcript->offset + transcript->duration) * 1000));
    return bytes_append_text(&writer->out, "") && !writer->subtitles.failed && !transcript->failed
               ? writer->out.data
               : NULL;
}

void transcript_writer_free(struct transcript_writer *writer)
{
    subtitles_free(&writer->subtitles);
    bytes_free(&writer->out);
}

char *transcript_text(const struct transcript *transcript, enum transcript_format format)
{
    struct transcript_writer writer = {.format = format};
    const char *text = transcript_write(&writer, transcript, true);
    char *copy = text ? strdup(text) : NULL;
    transcript_writer_free(&writer);
    return copy;
}
