/* A transcript, and the formats that it is written in. Nothing here prints to a terminal. */
#pragma once

#include <clinfer/speech.h>

#include <jansson.h>
#include <stdbool.h>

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
    char language[8]; /* this and `duration` are the caller's to set */
    double duration;
    double offset; /* seconds added to the times of each segment as it comes */
    bool failed;   /* out of memory; then the functions below return NULL */
};

/* A clinfer segment callback; `user` is the transcript. */
bool transcript_add(void *user, const clinfer_segment *segment);
void transcript_free(struct transcript *transcript);

/* {text, language, duration, segments}. `text` is one line without spaces at its ends. */
json_t *transcript_json(const struct transcript *transcript);
/* The segments from `first` on as txt (a line each), srt or vtt; the caller frees it. */
char *transcript_text(const struct transcript *transcript, enum transcript_format format,
                      size_t first);
