/* The model that turns texts into vectors. */
#pragma once

#include "cli/serve/resident.h"

#include <clinfer/encoder.h>

struct embedder {
    struct resident resident;
    clinfer_encoder *encoder;
    size_t width, max_tokens; /* copied from the encoder, which may be unloaded */
};

extern const struct resident_calls embedder_calls;

/* Writes `width` numbers for each text. Stops if the peer of `socket` leaves. */
bool embedder_run(struct embedder *embedder, const clinfer_encoder_text *texts, size_t count,
                  int socket, float *vectors, size_t *token_count, struct refusal *refusal);
