/* One recording on its way through a transcriber. */
#pragma once

#include "cli/support/diarize.h"

#include <clinfer/io.h>

struct listening_settings {
    clinfer_transcribe_options decoding;
    struct diarize_settings speakers;
    clinfer_diarizer *diarizer;    /* if they are on */
    size_t offset, duration;       /* milliseconds; a duration of 0 is up to the end */
    size_t track;                  /* as in clinfer_audio_options */
    size_t max_length;             /* characters in a segment, or 0 */
    size_t line_width, line_count; /* as in a transcript */
    enum transcript_format format; /* of standard output; JSON is left to the caller */
    bool is_saved;                 /* so it is worth finishing when standard output closes */
    bool is_quiet, is_live;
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
    clinfer_diarization *diarization; /* from the first samples on */
    uint64_t position;                /* samples read */
    double seconds;                   /* as the file states it, or 0 */
    struct bytes ahead;               /* samples that were read before they were asked for */
    size_t ahead_given;
    /* Called when the transcript is whole. False cancels all other recordings. */
    bool (*on_end)(struct listening *recording, const clinfer_transcription *result);
    bool is_live, line_is_open; /* live text is printed word by word */
};

/* Reads up to the first sample that is wanted, so that most bad files are refused here. */
int listening_open(const char *path, const struct listening_settings *settings,
                   struct listening *recording);
/* Whether it is a pipe or a device, which may keep its reader waiting. */
bool listening_is_stream(const char *path);
/* As clinfer_transcriber_add: on_end may be called now or later, and may free the recording. Prints
 * segments as they come, or with speakers at the end. CLINFER_CANCELLED means that nobody reads
 * them any more. */
clinfer_status listening_add(struct listening *recording, const clinfer_speech_model *model,
                             clinfer_transcriber *transcriber, clinfer_error *error);
/* After a failure: prints what was held back for the words to follow. */
void listening_abandon(struct listening *recording);
void listening_close(struct listening *recording);
