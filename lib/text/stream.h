/* Generated tokens to text that is safe to show: whole UTF-8 characters only (bytes that can never
 * be one become U+FFFD), no control tokens, and nothing that may be the start of a stop string. */
#pragma once

#include "text/tokenizer.h"

struct text_stream_options {
    const char *const *stops; /* copied; empty ones are ignored */
    size_t stop_count;
    /* The tokens begin a text, as a chat answer does, so the space that SentencePiece puts before
     * the first word is dropped. False when they continue a raw prompt. */
    bool starts_text;
    bool keep_stop; /* a stop string is given out too, so nothing is held back for it */
};

struct text_stream;

clinfer_status text_stream_create(const struct tokenizer *tokenizer,
                                  const struct text_stream_options *options,
                                  struct text_stream **stream, clinfer_error *error);
void text_stream_free(struct text_stream *stream);

/* `ready` is the new text, often empty; it is terminated and lasts until the next call. */
clinfer_status text_stream_push(struct text_stream *stream, int32_t token, struct text_view *ready,
                                clinfer_error *error);
/* After the last token: whatever was held back. */
clinfer_status text_stream_finish(struct text_stream *stream, struct text_view *ready,
                                  clinfer_error *error);
/* The stop string that was completed, or NULL. Nothing after it is given out. */
const char *text_stream_stopped(const struct text_stream *stream);
