/* One batch for an encoder's network, and what comes back. */
#pragma once

#include "model/encoder/description.h"

#define MAX_BATCH_TEXTS 32
#define MAX_BATCH_IMAGES 8
#define BATCH_TOKENS 2048 /* with padding; only a single text may have more */

struct encoder_batch {
    size_t count;
    size_t length;                    /* of every text with its padding; 0 for images */
    int32_t lengths[MAX_BATCH_TEXTS]; /* without */
    int32_t ids[MAX_TEXT_TOKENS];     /* [count, length] */
    int32_t types[MAX_TEXT_TOKENS];   /* likewise: 1 in a pair's second text, if there are types */
    float *pixels;                    /* [count, CHANNELS, height, width] */
};

/* [count, tokens, width]. With one token, the network has pooled already. */
struct features {
    const float *values;
    size_t tokens;
};
