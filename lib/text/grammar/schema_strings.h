/* The strings that a schema allows, in a grammar of code points. */
#pragma once

#include "text/grammar/schema_keywords.h"

/* By their length and pattern; `with_formats` adds their format. */
node_id strings_language(struct grammar *grammar, const struct applied *applied, bool with_formats);
/* For a node of an analysed grammar. `text` is valid UTF-8. */
bool strings_match(const struct grammar *grammar, node_id node, struct text_view text);
