/* For the APIs whose reply is a list of blocks, each of which opens, grows and closes. */
#pragma once

#include "cli/serve/routes/chat.h"

struct block_format {
    /* Takes `text` over, which is empty for a block that opens. */
    json_t *(*json)(const struct completion *completion, const struct block *block, json_t *text);
    /* These take their values over. */
    void (*open)(struct completion *completion, const struct block *block, json_t *empty,
                 FILE *out);
    void (*grow)(struct completion *completion, const struct block *block, json_t *piece,
                 FILE *out);
    void (*close)(struct completion *completion, const struct block *block, json_t *text,
                  json_t *whole, FILE *out);
};

/* Deals with what the reply has gained, and adds the blocks that close to the completion's. Without
 * `out`, no events are made. */
void blocks_write(struct completion *completion, const struct block_format *format, bool last,
                  FILE *out);
