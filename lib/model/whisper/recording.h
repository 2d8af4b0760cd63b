/* What a caller has asked of one recording, and what is handed back. */
#pragma once

#include "model/whisper/decoding.h"

struct recording {
    const struct whisper *model;
    clinfer_transcribe_options options; /* whose texts are not used after opening */
    clinfer_transcription result;
    struct decoding_context context;
};

static inline double seconds_of(uint64_t samples)
{
    return (double)samples / AUDIO_RATE;
}

/* Checks the options, and makes tokens of the texts. It holds nothing that needs releasing. */
clinfer_status recording_open(struct recording *recording, const struct whisper *model,
                              const clinfer_transcribe_options *options, clinfer_error *error);
/* Fills in the default beams, or refuses more than the runner has. */
clinfer_status recording_fit_beams(clinfer_transcribe_options *options,
                                   const struct whisper_runner *runner, clinfer_error *error);
/* Takes the language that a window was decoded in. Later windows then detect none. */
void recording_settle_language(struct recording *recording, const struct decoding_context *window);
void recording_remember(struct recording *recording, const int32_t *ids, size_t count);

/* These two call the caller, who may cancel. */
clinfer_status recording_report(const struct recording *recording, uint64_t samples_done,
                                clinfer_error *error);
/* All segments of a task that is done. */
clinfer_status recording_deliver(struct recording *recording, const struct decoding_task *task,
                                 clinfer_error *error);
