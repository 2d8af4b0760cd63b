/* Whisper's vocabulary: text tokens, then special ones, then timestamps. */
#pragma once

#include "model/whisper/source.h"
#include "text/tokenizer.h"

struct whisper_tokens {
    int32_t end; /* <|endoftext|>, which follows the text tokens */
    int32_t start, first_language, translate, transcribe, previous, no_speech, no_timestamps;
    int32_t first_timestamp;
    int32_t space;                /* which no text starts with; or NO_TOKEN */
    size_t language_count;        /* 0 in an English-only model */
    struct token_list suppressed; /* text tokens only */
    struct tokenizer *tokenizer;  /* of the text tokens */
};

/* Only the special tokens. */
struct whisper_tokens whisper_tokens_for(const struct whisper_config *config);
/* Free them after a failure too. */
clinfer_status whisper_tokens_load(const struct whisper_source *source,
                                   struct whisper_tokens *tokens, clinfer_error *error);
void whisper_tokens_free(struct whisper_tokens *tokens);

/* Appends the text of the text tokens among `ids`, as valid UTF-8 without NUL. A lack of memory
 * is latched in `text`. */
void whisper_tokens_text(const struct whisper_tokens *tokens, const int32_t *ids, size_t count,
                         struct bytes *text);
