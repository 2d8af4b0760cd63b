/* What the encoders that are built like BERT share: all that comes before and after the layers. */
#pragma once

#include "model/encoder/family.h"

#define BERT_LIKE(naming, place, pooler)                                                           \
    {                                                                                              \
        .folder_naming = &(naming), .norm = NORM_LAYER, .norm_place = (place),                     \
        .mixer = MIXER_BIDIRECTIONAL, .pooler_activation = (pooler), .plain_feed = true            \
    }

extern const struct naming bert_naming;

/* False after an error. */
bool bert_read_config(struct native *native);
void bert_load_words(struct native *native);
/* Those of the longest text, from row `first` of the file's table on. */
void bert_load_positions(struct native *native, size_t first);
/* The layers, and the head's block but for its classifier. A unit is a token or an image. */
void bert_load_rest(struct native *native, size_t tokens_in_unit);

/* The batch's texts -> [count, span, width]. It sets the pass's span and lengths. */
struct tensor *bert_build_words(const struct native *native, struct pass *pass);
/* At an embedding's block, adds positions: [count, span, width] -> [count * span, width] */
struct tensor *bert_build_input(const struct pass *pass, struct tensor *x);
/* That and the layers, which with `first_only` give [count, width]. */
struct tensor *bert_build_layers(struct pass *pass, struct tensor *x, bool first_only);
/* Moves to the head's block, and applies what precedes its classifier. */
struct tensor *bert_build_head(const struct native *native, const struct pass *pass,
                               struct tensor *x);
