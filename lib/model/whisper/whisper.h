/* A loaded Whisper model. It does not change, and knows no device. */
#pragma once

#include "model/layers/weights.h"
#include "model/whisper/bounds.h"
#include "model/whisper/tokens.h"

struct whisper {
    struct whisper_source source;
    struct whisper_tokens tokens;
    struct config encoder, decoder;
    struct weights weights;
    struct alignment_head alignment_heads[WHISPER_MAX_ALIGNMENT_HEADS];
    size_t alignment_head_count;
};

/* The block of the decoder's embedding, which follows the convolutions and the encoder's layers. */
static inline size_t whisper_decoder_block(const struct whisper *model)
{
    return 1 + model->encoder.layers;
}

/* Both fill a zeroed model, which is to be released after a failure too. */
clinfer_status whisper_load(const char *path, struct whisper *model, clinfer_error *error);
/* A published model's shapes with random fp16 weights and no text, to be timed. */
clinfer_status whisper_invent(const char *name, struct whisper *model, clinfer_error *error);
void whisper_release(struct whisper *model);
