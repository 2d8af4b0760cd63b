/* BERT's tokenizer, as the `tokenizers` package runs it. It does not change once made. */
#pragma once

#include "text/tokenizer.h"

struct wordpiece;

struct wordpiece_source {
    const char *name;        /* the file that errors name */
    json_t *definition;      /* tokenizer.json; or NULL, and then: */
    struct text_view lines;  /* vocab.txt */
    const json_t *overrides; /* tokenizer_config.json; may be NULL */
};

clinfer_status wordpiece_create(const struct wordpiece_source *source, struct wordpiece **wordpiece,
                                clinfer_error *error);
void wordpiece_free(struct wordpiece *wordpiece);
/* Every id is below this. */
size_t wordpiece_id_limit(const struct wordpiece *wordpiece);
/* [CLS] and [SEP], or what the model has for them. */
int32_t wordpiece_first(const struct wordpiece *wordpiece);
int32_t wordpiece_last(const struct wordpiece *wordpiece);

/* As tokenizer_encode_spans. False when out of memory. */
bool wordpiece_encode(const struct wordpiece *wordpiece, struct text_view text,
                      struct token_list *tokens, struct span_list *spans);
