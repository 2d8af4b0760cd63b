/* Speech to text for both protocols. Only the transcriber and the diarizer are unloaded. */
#pragma once

#include "base/reports.h"
#include "cli/serve/models/resident.h"
#include "cli/support/transcript.h"

struct recogniser {
    struct resident resident;
    clinfer_speech_model *model;
    const clinfer_speech_model_info *info;
    clinfer_transcriber *transcriber;
    struct diarize_files speaker_files;
    clinfer_diarizer *diarizer;
    struct report_sum report;
    size_t max_beams;
    _Atomic double window_seconds; /* what a window took in the latest request */
};

extern const struct resident_calls recogniser_calls;

/* The server's defaults. `language` may be NULL, "auto", a code, an English name, or a tag such as
 * en-GB; one that the model lacks is refused. */
clinfer_transcribe_options recogniser_options(const struct recogniser *recogniser,
                                              const char *language, struct refusal *refusal);
bool recogniser_check_length(const struct recogniser *recogniser, double seconds,
                             struct refusal *refusal);
/* The audio is not read until the model is free. Stops if the peer of `socket` leaves. The
 * options' on_segment is called after a segment is in the transcript. `speakers` may be NULL, and
 * must be without --diarize. */
bool recogniser_run(struct recogniser *recogniser, clinfer_audio *audio,
                    clinfer_transcribe_options options, const clinfer_diarization_options *speakers,
                    int socket, struct transcript *transcript, struct refusal *refusal);
/* Gives all of `audio` to a dictation, and holds the model only meanwhile. */
bool recogniser_dictate(struct recogniser *recogniser, clinfer_dictation *dictation,
                        clinfer_audio *audio, bool is_last, int socket, struct refusal *refusal);
