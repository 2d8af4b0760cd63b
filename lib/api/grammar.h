/* What the public grammar handle holds. */
#pragma once

#include "text/grammar/compile.h"

struct clinfer_grammar {
    const struct token_trie *trie; /* its model's */
    struct grammar grammar;
    node_id root;
};
