#include "cli/support/transcript.h"

#include "base/view.h"
#include "cli/support/json.h"

#include <math.h>
#include <string.h>

#define BLANKS " \t\r\n"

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

void transcript_free(struct transcript *transcript)
{
    json_decref(transcript->segments);
    *transcript = (struct transcript){0};
}

/* Without blanks at the ends, and without what would end a cue or be markup in it. */
static void write_line(struct bytes *out, const char *text, enum transcript_format format)
{
    const char *start = text + strspn(text, BLANKS), *end = start + strlen(start);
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
    write_line(&line, view_of_bytes(&text).data, TRANSCRIPT_TXT);
    json_t *result = text.failed || line.failed ? NULL : json_string(view_of_bytes(&line).data);
    bytes_free(&line);
    bytes_free(&text);
    return result;
}

json_t *transcript_json(const struct transcript *transcript)
{
    if (transcript->failed)
        return NULL;
    return json_pack("{s:o, s:s, s:f, s:o}", "text", whole_text(transcript), "language",
                     transcript->language, "duration", rounded(transcript->duration, 1e3),
                     "segments",
                     transcript->segments ? json_incref(transcript->segments) : json_array());
}

static void write_time(struct bytes *out, const json_t *seconds, enum transcript_format format)
{
    long long time = llround(json_real_value(seconds) * 1000);
    bytes_printf(out, "%02lld:%02lld:%02lld%c%03lld", time / 3600000, time / 60000 % 60,
                 time / 1000 % 60, format == TRANSCRIPT_SRT ? ',' : '.', time % 1000);
}

char *transcript_text(const struct transcript *transcript, enum transcript_format format,
                      size_t first)
{
    struct bytes text = {.failed = transcript->failed}, *out = &text;
    if (format == TRANSCRIPT_VTT && first == 0)
        bytes_append_text(out, "WEBVTT\n\n");
    for (size_t i = first; i < json_array_size(transcript->segments); i++) {
        const json_t *segment = json_array_get(transcript->segments, i);
        if (format == TRANSCRIPT_SRT)
            bytes_printf(out, "%zu\n", i + 1);
        if (format != TRANSCRIPT_TXT) {
            write_time(out, json_object_get(segment, "start"), format);
            bytes_append_text(out, " --> ");
            write_time(out, json_object_get(segment, "end"), format);
            bytes_append_text(out, "\n");
        }
        write_line(out, json_text_at(segment, "text"), format);
        bytes_append_text(out, format == TRANSCRIPT_TXT ? "\n" : "\n\n");
    }
    if (!bytes_append_text(out, ""))
        bytes_free(out);
    return text.data;
}
