/* SentencePiece's precompiled normalisation map: the size of a double-array trie in 4 bytes, that
 * trie, and the terminated replacements that its leaves point to. It is read in place. */
#pragma once

#include "base/view.h"

/* `size` bytes of a text become `replacement`. No rule applies if that is 0. */
struct character_rule {
    size_t size;
    struct text_view replacement;
};

/* An empty map has no rules. Lookups need a sound map, and then stay within it. */
bool character_map_is_sound(struct text_view map);
/* The rule for the longest, or else the shortest, start of `text` that has one. */
struct character_rule character_map_find(struct text_view map, struct text_view text, bool longest);
