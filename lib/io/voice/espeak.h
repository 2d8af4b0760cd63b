/* Phonemes from espeak-ng, which runs in a process of its own because of its licence. */
#pragma once

#include "io/voice/clauses.h"

#include <clinfer/status.h>

struct espeak {
    const char *voice;
    const char *data_folder; /* NULL: its own */
};

/* Runs it once. `*phonemes` gets a line of IPA for each clause, which is empty for one that is
 * phonemes already. The caller frees it. */
clinfer_status espeak_transcribe(const struct espeak *espeak, const struct clause *clauses,
                                 size_t count, char **phonemes, clinfer_error *error);
