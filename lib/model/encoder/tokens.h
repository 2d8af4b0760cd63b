/* An encoder's tokenizer, of whichever kind, and the tokens that it frames texts with. */
#pragma once

#include "format/checkpoint.h"
#include "text/tokenizer/wordpiece.h"

/* Zeroed means empty. */
struct encoder_tokenizer {
    struct wordpiece *wordpiece; /* or else: */
    struct tokenizer *tokenizer;
    size_t id_limit;
    int32_t first, last;
    bool doubles_separator; /* between a pair's texts, as RoBERTa does instead of token types */
    bool renumbers;         /* XLM-R's ids are not those of its SentencePiece model */
};

/* `overrides` is tokenizer_config.json, or NULL. Free it after a failure too. */
clinfer_status encoder_tokenizer_read(struct encoder_tokenizer *tokenizer,
                                      struct checkpoint *folder, const json_t *overrides,
                                      clinfer_error *error);
void encoder_tokenizer_free(struct encoder_tokenizer *tokenizer);

/* As tokenizer_encode_spans. It refuses a text that is not UTF-8, which errors call `what`. */
clinfer_status encoder_tokenize(const struct encoder_tokenizer *tokenizer, struct text_view text,
                                const char *what, struct token_list *tokens,
                                struct span_list *spans, clinfer_error *error);

struct token_run {
    const int32_t *ids;
    size_t count;
};

static inline struct token_run token_run_of(const struct token_list *list, size_t start, size_t end)
{
    return (struct token_run){start ? list->ids + start : list->ids, end - start};
}

static inline size_t frame_size(const struct encoder_tokenizer *tokenizer, bool is_pair)
{
    return is_pair ? 3U + tokenizer->doubles_separator : 2;
}

/* Cuts one text or two to `room` tokens with their frame, which must fit: the longer text first. */
void frame_cut(const struct encoder_tokenizer *tokenizer, struct token_run texts[2], bool is_pair,
               size_t room);
/* Appends them in their frame. False when out of memory. */
bool frame_append(const struct encoder_tokenizer *tokenizer, const struct token_run texts[2],
                  bool is_pair, struct token_list *out);
