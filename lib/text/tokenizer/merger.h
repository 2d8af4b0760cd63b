/* One word to tokens. BPE starts from its characters, and joins the best neighbours until none fit;
 * Unigram finds the likeliest pieces. */
#pragma once

#include "text/tokenizer.h"

/* One thread's scratch. Set the first three fields and zero the rest. */
struct merger {
    const struct tokenizer *tokenizer;
    struct token_list *out;
    struct span_list *spans; /* NULL, or gets the place of each token in its word */
    struct text_view word;
    struct symbol *symbols;
    size_t symbol_count, symbol_capacity;
    uint64_t *queue; /* a min-heap of rank, then symbol index */
    size_t queue_count, queue_capacity;
    struct lattice_node *nodes;
    size_t node_capacity;
    bool after_unknown;
};

/* These return false when out of memory. A word is under 2 GiB. */
bool merger_encode_word(struct merger *merger, struct text_view word);
bool token_list_append(struct token_list *list, int32_t id);
/* For merger_encode_word. NO_TOKEN stands for a character that is no token. */
bool unigram_encode_word(struct merger *merger);
bool merger_emit(struct merger *merger, int32_t id, struct text_span span);

void merger_free(struct merger *merger);
