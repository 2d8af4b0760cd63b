/* Text to speech with one voice, for both protocols. */
#pragma once

#include "cli/serve/models/resident.h"

#include <clinfer/voice.h>

#define MAX_SPOKEN_CHARACTERS 4096

struct speaker {
    struct resident resident;
    clinfer_voice *voice;
    /* Copied from the voice, which may be unloaded. */
    char language[32];
    uint32_t sample_rate;
    json_t *names; /* of its speakers, if it has several */
};

struct speech {
    const char *text;
    size_t size;
    const char *speaker; /* or NULL */
    float speed;
    int socket; /* it stops if that peer leaves */
    /* Gets each sentence, while others may use the voice. Returns false to stop. */
    bool (*on_audio)(void *user, const int16_t *samples, size_t count);
    void *user;
};

extern const struct resident_calls speaker_calls;

bool speaker_check_length(const char *text, size_t size, struct refusal *refusal);
bool speaker_say(struct speaker *speaker, const struct speech *speech, struct refusal *refusal);
