/* Added tokens, which are found in the text by their spelling before anything is merged. */
#pragma once

#include "text/marked.h"
#include "text/tokenizer/pair_table.h"

struct added_token {
    struct text_view spelling;
    int32_t id;
    bool control;
    bool reserved; /* structures a chat, so a message may not spell it */
    bool tag;      /* such as <think>: of the messages, only the assistant's may spell it */
    bool strip_left, strip_right, single_word;
};

/* The spelling and the rules for matching, from an entry of tokenizer.json's "added_tokens". */
struct added_token added_token_from_json(const json_t *entry, int32_t id);

/* The tokens, and a trie of their spellings. Zeroed means empty. */
struct added_set {
    struct added_token *tokens;
    size_t count, capacity;
    struct pair_table edges; /* (node, byte) to node */
    const struct added_token **token_at_node;
    bool first_bytes[256];
};

/* These return false when out of memory. The token's spelling is not copied. */
bool added_set_append(struct added_set *set, struct added_token token);
/* After the last token, and before any search. */
bool added_set_index(struct added_set *set, struct arena *arena);
void added_set_free(struct added_set *set);

struct added_match {
    const struct added_token *token; /* or NULL, with an empty range at the end of the text */
    size_t start, end;               /* with the spaces that the token strips */
};

/* The leftmost, then longest, permitted token at or after `from`. */
struct added_match added_set_find(const struct added_set *set, struct marked_view text, size_t from,
                                  bool parse_special);
