/* What an encoder's JSON files and vocabulary say about its inputs and its results. */
#pragma once

#include "format/checkpoint.h"
#include "model/encoder/preprocess.h"
#include "model/encoder/tokens.h"

#define MAX_TEXT_TOKENS 8192
#define MAX_RESULT_WIDTH MIB

enum token_pooling {
    POOLING_MEAN,
    POOLING_FIRST,
    POOLING_MAX,
    POOLING_LAST,
    POOLING_ROOT, /* the sum over the square root of the count */
    POOLING_NONE, /* each token has its own labels */
};

enum finish {
    FINISH_NONE,
    FINISH_UNIT_LENGTH,
    FINISH_SOFTMAX,
    FINISH_SIGMOID,
};

struct description {
    clinfer_encoder_info info; /* an embedding's width is left to the network */
    struct encoder_tokenizer tokenizer;
    size_t first_position; /* the row of their table that a text begins with */
    clinfer_encoder_task task;
    bool has_token_types; /* which tell the texts of a pair apart */
    bool needs_pairs;     /* it says that it is a cross-encoder */
    struct preprocess preprocess;
    enum token_pooling pooling;
    enum finish finish;
};

/* "timm" for the models of that library, which state none. */
const char *description_model_type(const json_t *config);
/* The caller has zeroed `description` and set `info.takes_images`, and frees `tokenizer`. Texts
 * last as long as `folder`. */
clinfer_status description_read(struct description *description, struct checkpoint *folder,
                                const clinfer_encoder_options *options, clinfer_error *error);
