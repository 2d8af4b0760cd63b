/* One word to tokens: start from its characters, and join the best neighbours until none fit. */
#pragma once

#include "text/tokenizer.h"

/* One thread's scratch. Set the first two fields and zero the rest. */
struct merger {
    const struct tokenizer *tokenizer;
    struct token_list *out;
    struct text_view word;
    struct symbol *symbols;
    size_t symbol_count, symbol_capacity;
    uint64_t *queue; /* a min-heap of rank, then symbol index */
    size_t queue_count, queue_capacity;
    bool after_unknown;
};

/* These return false when out of memory. A word is under 2 GiB. */
bool merger_encode_word(struct merger *merger, struct text_view word);
bool token_list_append(struct token_list *list, int32_t id);

void merger_free(struct merger *merger);
