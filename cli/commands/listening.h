/* One recording on its way through a transcriber. */
#pragma once

#include "cli/support/transcript.h"

#include <clinfer/io.h>

struct listening_settings {
    clinfer_transcribe_options decoding;
    size_t offset, duration;       /* milliseconds; a duration of 0 is up to the end */
    size_t max_length;             /* characters in a segment, or 0 */
    size_t line_width, line_count; /* as in a transcript */
    enum transcript_format format; /* of standard output; JSON is left to the caller */
    bool is_saved;                 /* so it is worth finishing when standard output closes */
    bool is_quiet;
};

/* Zeroed means closed. */
struct listening {
    struct transcript transcript;
    struct transcript_writer printer;
    /* Audio that breaks off is transcribed as far as it goes, and this says why it did. */
    clinfer_error damage;
    const struct listening_settings *settings;
    const char *path;
    clinfer_audio *audio;
    uint64_t position; /* samples read */
    float first;       /* the first that is wanted */
    bool holds_first;
};

/* Reads up to the first sample that is wanted, so that most bad files are refused here. */
int listening_open(const char *path, const struct listening_settings *settings,
                   struct listening *recording);
/* Prints segments as they come. CLINFER_CANCELLED means that nobody reads them any more. */
clinfer_status listening_run(struct listening *recording, clinfer_transcriber *transcriber,
                             clinfer_error *error);
void listening_close(struct listening *recording);
