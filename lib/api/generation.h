/* One generation. generation_step.c decides what is computed when. */
#pragma once

#include "api/handles.h"
#include "text/search/sampler.h"
#include "text/stream.h"

#include <clinfer/generation.h>

struct clinfer_generation {
    clinfer_decoder *owner;
    size_t sequence, max_tokens;
    struct sampler sampler;
    struct text_stream *stream;
    int32_t *tokens; /* the prompt, then the answer; with room for a full context */
    size_t prompt_count;
    uint64_t served_at; /* by the decoder's clock: when a part of its prompt was last computed */
    uint64_t cache_salt;
    bool borrows; /* from other sequences */
    struct bytes text;
    clinfer_generation_state state;
    clinfer_error failure;
};

/* How much of the prompt could be taken from that sequence. */
size_t generation_held_in(const clinfer_generation *generation, size_t sequence);
/* Empties its sequence if that holds tokens of another salt. */
void generation_claim_sequence(clinfer_generation *generation);
struct history generation_history(const clinfer_generation *generation);
/* Adds a token to the answer, by that row. Each generation may do so on a thread of its own. */
clinfer_status generation_choose(clinfer_generation *generation,
                                 const struct decoder_logits *logits, size_t row,
                                 clinfer_error *error);
