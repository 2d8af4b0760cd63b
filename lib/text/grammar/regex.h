/* Regular expressions as in JavaScript, without backreferences, lookbehind, \b and flags. */
#pragma once

#include "text/grammar/grammar.h"

/* Both build in a grammar of code points: the texts that match as a whole, or that hold a match. */
node_id regex_whole(struct grammar *grammar, struct text_view pattern);
node_id regex_within(struct grammar *grammar, struct text_view pattern);
