/* A transcript, and the formats that it is written in. Nothing here prints to a terminal. */
#pragma once

#include "cli/support/subtitles.h"

#include <clinfer/speech.h>

#include <jansson.h>
#include <stdbool.h>

#define SPEAKER_LABEL "SPEAKER_" /* and a number, as in pyannote */

enum transcript_format {
    TRANSCRIPT_TXT,
    TRANSCRIPT_SRT,
    TRANSCRIPT_VTT,
    TRANSCRIPT_JSON,
    TRANSCRIPT_FORMAT_COUNT,
};

/* Zeroed means empty. */
struct transcript {
    json_t *segments; /* [{id, start, end, text, words: [{word, start, end, probability}], ...}] */
    json_t *turns;    /* [{start, end, speaker}], once each segment and word has a speaker */
    size_t speaker_count;
    char language[8]; /* this and `duration` are the caller's to set */
    double duration;
    double offset; /* seconds added to the times of each segment as it comes */
    /* Of subtitles. With a width of 0, each segment is a cue as it stands. */
    size_t line_width, line_count;
    bool failed; /* out of memory; then the functions below return NULL */
};

/* A clinfer segment callback; `user` is the transcript. */
bool transcript_add(void *user, const clinfer_segment *segment);
/* Makes one segment of the last two. */
bool transcript_join_last(struct transcript *transcript);
void transcript_free(struct transcript *transcript);

/* The number of a segment's speaker, or -1. */
int transcript_speaker(const json_t *segment);
/* {text, language, duration, segments, turns}. `text` is one line without spaces at its ends. */
json_t *transcript_json(const struct transcript *transcript);
/* As txt (a line for each segment), srt or vtt; the caller frees it. */
char *transcript_text(const struct transcript *transcript, enum transcript_format format);

/* The same text in parts, while the transcript grows. Zero it and set `format`. */
struct transcript_writer {
    struct subtitles subtitles;
    struct bytes out;
    size_t segments, cues; /* done so far */
    enum transcript_format format;
    bool has_begun;
};

/* What is new since the last call; it lasts until the next. A cue waits for the words after it,
 * unless the transcript `is_whole`. */
const char *transcript_write(struct transcript_writer *writer, const struct transcript *transcript,
                             bool is_whole);
void transcript_writer_free(struct transcript_writer *writer);
