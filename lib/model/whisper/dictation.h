/* Speech that is transcribed while it is spoken. The utterance so far is decoded again and again,
 * and words are settled when two passes in a row agree on them, or at a pause. Each pass is made to
 * start with what is settled, so no word is ever taken back or given twice. */
#pragma once

#include "model/whisper/recording.h"

struct dictation {
    struct recording recording;
    struct windows windows;    /* from the start of the utterance */
    struct hypothesis settled; /* of that audio */
    struct hypothesis latest;  /* what the last pass made of it */
    uint64_t delivered;        /* where the last word ended, in samples */
    struct decoding_task task;
};

/* Fills a zeroed one, which is to be released after a failure too. */
clinfer_status dictation_open(struct dictation *dictation, const struct whisper *model,
                              const clinfer_transcribe_options *options, clinfer_error *error);
void dictation_release(struct dictation *dictation);
/* In the runner's first slot. `error` is not NULL, and holds anything on success. */
clinfer_status dictation_feed(struct dictation *dictation, struct whisper_runner *runner,
                              const float *samples, size_t count, bool is_last,
                              clinfer_error *error);
