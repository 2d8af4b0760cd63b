/* Text to 16-bit mono audio at the voice's rate, a sentence at a time. Nothing here prints. */
#pragma once

#include <clinfer/voice.h>

/* Zeroed means Piper's defaults. */
struct utterance_options {
    clinfer_voice_style style; /* its `size` need not be set */
    const char *espeak_data;   /* a folder; NULL for the program's own */
    float sentence_silence;    /* seconds between sentences */
    float volume;              /* a factor; 0 means 1 */
    bool keep_level;           /* do not scale each sentence to full volume */
    bool continues;            /* it follows a sentence, so it starts with that silence */
};

struct utterance;

/* Keeps a copy of `text`, which is any `size` bytes; [[ ]] encloses IPA in it. The voice is
 * used only during utterance_next, so utterances may take turns with one voice. */
clinfer_status utterance_start(clinfer_voice *voice, const char *text, size_t size,
                               const struct utterance_options *options,
                               struct utterance **utterance, clinfer_error *error);
/* The next sentence, valid until the next call; `*count` is 0 after the last. It runs
 * espeak-ng as needed. */
clinfer_status utterance_next(struct utterance *utterance, const int16_t **samples, size_t *count,
                              clinfer_error *error);
/* Of the sentence that utterance_next last gave. */
const char *utterance_phonemes(const struct utterance *utterance);
void utterance_free(struct utterance *utterance);

/* For text that arrives in pieces: how many of its first bytes are sentences that have ended. */
size_t utterance_finished_size(const char *text, size_t size);
