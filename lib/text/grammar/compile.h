/* The public options of a grammar, to its nodes. */
#pragma once

#include "text/grammar/token_trie.h"

#include <clinfer/grammar.h>

/* Gives an analysed grammar that matches something. Free it after a failure too. */
clinfer_status grammar_compile(const clinfer_grammar_options *options,
                               const struct token_trie *trie, struct grammar *grammar,
                               node_id *root, clinfer_error *error);
