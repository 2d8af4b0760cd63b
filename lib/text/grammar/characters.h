/* Sets of code points, and the bytes that spell them. */
#pragma once

#include "text/grammar/grammar.h"

enum spelling {
    AS_CODE_POINTS,
    AS_UTF8,
    AS_JSON, /* inside a string */
};

struct character_range {
    uint32_t first, last;
};

/* In any order. Zeroed means empty. */
struct character_set {
    struct character_range *ranges;
    size_t count, capacity;
};

void characters_add(struct character_set *set, uint32_t first, uint32_t last,
                    struct effort *effort);
void characters_invert(struct character_set *set, struct effort *effort);
/* One character of the set, which it frees. */
node_id characters_take(struct grammar *grammar, struct character_set *set, enum spelling spelling);

node_id characters_range(struct grammar *grammar, uint32_t first, uint32_t last,
                         enum spelling spelling);
/* `text` is valid UTF-8. */
node_id characters_text(struct grammar *grammar, struct text_view text, enum spelling spelling);
/* Copies a node from a grammar of code points. */
node_id characters_spell(struct grammar *grammar, struct grammar *from, node_id root,
                         enum spelling spelling);
