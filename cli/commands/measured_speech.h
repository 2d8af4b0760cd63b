/* The Whisper model that `bench` or `tune` is to time: the one that -m names, or random weights. */
#pragma once

#include "cli/support/source.h"

#include <clinfer/speech.h>

struct measured_speech {
    const char *random_size;
    clinfer_speech_model *model; /* the caller frees it */
};

extern const struct option_row measured_speech_rows[];

/* Checks and resolves `source`, unless the weights are random. Sets `model` if it is Whisper. */
int measured_speech_load(struct measured_speech *speech, struct source *source,
                         const struct usage *usage);
