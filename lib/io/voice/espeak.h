/* Phonemes from espeak-ng, which runs in a process of its own because of its licence. */
#pragma once

#include "base/bytes.h"
#include "io/voice/clauses.h"

#define MAX_CLAUSES 128

/* Runs it once, and appends a line of IPA for each clause, which is empty for one that is phonemes
 * already. A clause loses its mark where espeak-ng reads on, as after an ordinal number's dot. With
 * a NULL `data_folder` it takes its own. */
clinfer_status espeak_transcribe(const char *voice, const char *data_folder, struct clause *clauses,
                                 size_t count, struct bytes *phonemes, clinfer_error *error);
