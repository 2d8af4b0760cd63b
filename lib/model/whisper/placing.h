/* Which types Whisper's matrices are computed in, and where each part goes. */
#pragma once

#include "base/bytes.h"
#include "model/whisper/graphs.h"

enum whisper_compute {
    WHISPER_COMPUTE_AUTO, /* float16 if everything then lies on devices, and else int8 */
    WHISPER_COMPUTE_EXACT,
    WHISPER_COMPUTE_FLOAT16,
    WHISPER_COMPUTE_INT8,
    WHISPER_COMPUTE_COUNT,
};

extern const char *const whisper_compute_names[WHISPER_COMPUTE_COUNT];

/* The rows that the plans of the decoder may have together. */
#define WHISPER_PLANNED_ROWS 288

/* Settles `*compute`, gives the network's matrices their types, places the blocks, and gives
 * the decoder as many slots as then fit. */
clinfer_status whisper_place(struct whisper_network *network, struct scheduler *scheduler,
                             size_t most_slots, size_t beams, enum whisper_compute *compute,
                             const struct logger *logger, clinfer_error *error);
/* Then makes the contents of the matrices whose type has changed. */
clinfer_status whisper_convert(struct whisper_network *network, struct threads *threads,
                               struct arena *arena, clinfer_error *error);
/* Appends what each backend holds, as lines of text for a person. */
void whisper_describe(const struct whisper_network *network, const struct scheduler *scheduler,
                      struct bytes *text);
