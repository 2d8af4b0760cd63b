/* GBNF, the grammar notation of llama.cpp. */
#pragma once

#include "text/grammar/token_trie.h"

struct gbnf_options {
    const struct token_trie *trie;
    json_t *given;      /* NULL, or the nodes of rules that the text may use, by their names */
    bool parse_special; /* spellings of control tokens in literals stand for those tokens */
};

/* The rule `root`. */
node_id gbnf_compile(struct grammar *grammar, struct text_view text,
                     const struct gbnf_options *options);
