/* Rewriting text before it is split. Bytes that are not UTF-8 pass through. */
#pragma once

#include "text/marked.h"

#define MAX_NORMALIZER_STEPS 8

enum normalizer_kind {
    NORMALIZER_PREPEND,
    NORMALIZER_REPLACE,
    NORMALIZER_NFC,
    NORMALIZER_NFD,
    NORMALIZER_NFKC,
    NORMALIZER_NFKD,
};

struct normalizer_step {
    enum normalizer_kind kind;
    struct text_view pattern, content;
};

struct normalizer {
    struct normalizer_step steps[MAX_NORMALIZER_STEPS];
    size_t count;
};

/* Whether NFKC or NFKD would make more characters than the text has bytes. One can become 18. */
bool normalizer_inflates(const struct normalizer *normalizer, struct text_view text);
/* Afterwards `text` may point into `scratch`. False when out of memory. */
bool normalizer_apply(const struct normalizer *normalizer, struct marked_view *text,
                      struct marked_bytes scratch[2]);
/* `pattern` is not empty. */
void replace_all(struct marked_view text, struct text_view pattern, struct text_view content,
                 struct marked_bytes *out);
