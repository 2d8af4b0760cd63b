/* A loaded Whisper model. It does not change, and knows no device. */
#pragma once

#include "model/layers/weights.h"
#include "model/whisper/bounds.h"
#include "model/whisper/tokens.h"

enum whisper_global {
    WHISPER_FIRST_CONVOLUTION,
    WHISPER_SECOND_CONVOLUTION,
    WHISPER_AUDIO_POSITIONS,
    WHISPER_ENCODER_NORM,
    WHISPER_EMBEDDING,
    WHISPER_TEXT_POSITIONS,
    WHISPER_DECODER_NORM,
    WHISPER_HEAD, /* absent if it is the embedding */
    WHISPER_GLOBAL_COUNT,
};

/* An encoder's layer lacks the cross attention. */
enum whisper_part {
    WHISPER_SELF_NORM,
    WHISPER_SELF_QUERY,
    WHISPER_SELF_KEY,
    WHISPER_SELF_VALUE,
    WHISPER_SELF_OUTPUT,
    WHISPER_FEED_NORM,
    WHISPER_FEED_UP,
    WHISPER_FEED_DOWN,
    WHISPER_CROSS_NORM,
    WHISPER_CROSS_QUERY,
    WHISPER_CROSS_KEY,
    WHISPER_CROSS_VALUE,
    WHISPER_CROSS_OUTPUT,
    WHISPER_PART_COUNT,
};

struct whisper {
    struct whisper_source source;
    struct whisper_tokens tokens;
    /* The globals, then the parts of each layer of the encoder and of the decoder. */
    struct parameter *parameters;
    size_t parameter_count;
    struct alignment_head alignment_heads[WHISPER_MAX_ALIGNMENT_HEADS];
    size_t alignment_head_count;
};

/* Where a layer's parts start. The decoder's layers count on from the encoder's. */
static inline size_t whisper_layer_start(size_t layer)
{
    return WHISPER_GLOBAL_COUNT + layer * WHISPER_PART_COUNT;
}

/* Both fill a zeroed model, which is to be released after a failure too. */
clinfer_status whisper_load(const char *path, struct whisper *model, clinfer_error *error);
/* A published model's shapes with random fp16 weights and no text, to be timed. */
clinfer_status whisper_invent(const char *name, struct whisper *model, clinfer_error *error);
void whisper_release(struct whisper *model);
