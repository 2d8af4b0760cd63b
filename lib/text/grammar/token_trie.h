/* A vocabulary by the bytes of its tokens, so that a start which is refused is tried once. */
#pragma once

#include "text/grammar/grammar.h"
#include "text/tokenizer.h"

/* Most tokens are plain: at most so many characters of text that needs no escape in a JSON string.
 * A state that takes all such text up to some length takes those tokens, untried. */
#define LONGEST_PLAIN 16
#define PLAIN_STATES 8

/* The state of plain text, which is 0 between characters, after one more byte; or PLAIN_STATES. */
unsigned plain_after(unsigned state, uint8_t byte);

/* In depth-first order. Tokens that are spelled alike each have a last node of their own. */
struct trie_node {
    uint32_t after; /* the first node that is not under it */
    int32_t token;  /* that ends here, or NO_TOKEN */
    uint32_t depth : 24, byte : 8;
};

struct trie_nodes {
    struct trie_node *items;
    size_t count;
};

/* Control and end tokens are not among the nodes. */
struct token_trie {
    const struct tokenizer *tokenizer;
    size_t token_count, longest;
    struct trie_nodes all, not_plain;
    /* For each length, a bit for each plain token that starts at most so many characters. */
    uint64_t *plain[LONGEST_PLAIN + 1];
};

/* To be freed with free(); NULL when out of memory. */
struct token_trie *token_trie_create(const struct tokenizer *tokenizer);

/* Whether it is never shown, and so matches only as a whole. */
static inline bool token_is_hidden(const struct tokenizer *tokenizer, int32_t token)
{
    return tokenizer_is_control(tokenizer, token) || tokenizer_is_end(tokenizer, token);
}

static inline uint32_t token_symbol(const struct tokenizer *tokenizer, int32_t token)
{
    return (token_is_hidden(tokenizer, token) ? FIRST_CONTROL : FIRST_TOKEN) + (uint32_t)token;
}

/* Appends the bytes of a text, with a symbol in place of each hidden token's spelling. */
void token_symbols_of(const struct tokenizer *tokenizer, struct text_view text, struct ids *symbols,
                      struct effort *effort);
