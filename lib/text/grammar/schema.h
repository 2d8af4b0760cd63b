/* JSON Schema to a grammar. All that it matches is valid; doc/grammars.md says which valid texts
 * it leaves out, and which keywords are refused. */
#pragma once

#include "text/grammar/grammar.h"

node_id schema_compile(struct grammar *grammar, struct text_view text);
