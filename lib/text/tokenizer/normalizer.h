/* Rewriting text before it is split. Bytes that are not UTF-8 pass through. */
#pragma once

#include "text/tokenizer/added.h"
#include "text/tokenizer/alignment.h"

#define MAX_NORMALIZER_STEPS 8

enum normalizer_kind {
    NORMALIZER_PREPEND,
    NORMALIZER_REPLACE,
    NORMALIZER_NFC,
    NORMALIZER_NFD,
    NORMALIZER_NFKC,
    NORMALIZER_NFKD,
    /* `pattern` is a precompiled map, which the tokenizers package applies in its own way... */
    NORMALIZER_MAP_GRAPHEMES,
    /* ...and SentencePiece by the longest rule, with U+FFFD for a byte that is not UTF-8. */
    NORMALIZER_MAP_LONGEST,
    NORMALIZER_REPLACE_RUNS, /* `pattern`, which is spaces, with the spaces that follow it */
    NORMALIZER_STRIP_LEFT,   /* repeats of `pattern`, or without one any white space */
    NORMALIZER_STRIP_RIGHT,
};

struct normalizer_step {
    enum normalizer_kind kind;
    struct text_view pattern, content;
    const struct added_set *spared; /* by NORMALIZER_MAP_LONGEST */
};

struct normalizer {
    struct normalizer_step steps[MAX_NORMALIZER_STEPS];
    size_t count;
};

/* Whether NFKC or NFKD would make more characters than the text has bytes. One can become 18. */
bool normalizer_inflates(const struct normalizer *normalizer, struct text_view text);
/* Afterwards `text` may point into `scratch`. `alignments` is NULL, or has one for each step. False
 * when out of memory. */
bool normalizer_apply(const struct normalizer *normalizer, struct marked_view *text,
                      struct marked_bytes scratch[2], struct alignment *alignments);
/* `pattern` is not empty. `alignment` may be NULL. */
void replace_all(struct marked_view text, struct text_view pattern, struct text_view content,
                 struct marked_bytes *out, struct alignment *alignment);
