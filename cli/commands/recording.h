/* Where `speak` puts its sound: a WAV file, or raw samples on standard output. */
#pragma once

#include "base/bytes.h"
#include "cli/support/output.h"

#include <clinfer/io.h>

#include <jansson.h>

/* Zero it and set `voice`. */
struct recording {
    clinfer_voice *voice;
    json_t *sentences; /* if set, each sentence is described here */
    size_t total;      /* samples in every file together */
    size_t count;      /* samples in the one that is open */
    struct output output;
    struct bytes held; /* what cannot be sent before its header, which needs its length */
    bool raw, holds;
};

/* With a NULL path, raw samples. */
int recording_open(struct recording *recording, const char *path, struct output_rule rule);
/* Stops early, without a failure, once standard output cannot be written. */
int recording_add(struct recording *recording, const char *text, size_t size,
                  clinfer_utterance_options options);
/* As output_close. Takes one that is not open. */
int recording_close(struct recording *recording, int exit_status);
