/* Added tokens, which are found in the text by their spelling before anything is merged. */
#pragma once

#include "text/marked.h"
#include "text/tokenizer/pair_table.h"

struct added_token {
    struct text_view spelling;
    int32_t id;
    bool control;
    bool reserved; /* structures a chat, so a message may not spell it */
    bool strip_left, strip_right, single_word;
};

/* A trie of spellings. Zeroed means empty. */
struct added_set {
    struct pair_table edges; /* (node, byte) to node */
    const struct added_token **token_at_node;
    bool first_bytes[256];
};

/* Keeps pointers to `tokens`. False when out of memory. */
bool added_set_create(struct added_set *set, struct arena *arena, const struct added_token *tokens,
                      size_t count);

struct added_match {
    const struct added_token *token; /* or NULL, with an empty range at the end of the text */
    size_t start, end;               /* with the spaces that the token strips */
};

/* The leftmost, then longest, permitted token at or after `from`. */
struct added_match added_set_find(const struct added_set *set, struct marked_view text, size_t from,
                                  bool parse_special);
