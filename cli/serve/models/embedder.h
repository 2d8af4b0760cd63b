/* The encoders: one turns texts into vectors, and one scores them for a query. */
#pragma once

#include "cli/serve/models/resident.h"

#include <clinfer/encoder.h>

struct embedder {
    struct resident resident;
    clinfer_encoder *encoder;
    size_t width, max_tokens; /* copied from the encoder, which may be unloaded */
};

extern const struct resident_calls embedder_calls, reranker_calls;

struct embedding {
    const clinfer_encoder_text *texts;
    size_t count;
    size_t truncate; /* as in clinfer_encoder_text_options */
    int socket;      /* the work stops if its peer leaves */
    float *vectors;  /* gets `width` numbers for each text */
    size_t token_count;
    const clinfer_encoder_text
        *query; /* for the reranker, whose `truncate` is of each text alone */
};

bool embedder_run(struct embedder *embedder, struct embedding *embedding, struct refusal *refusal);
