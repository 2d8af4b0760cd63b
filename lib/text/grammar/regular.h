/* What only regular languages allow. The nodes given here must not nest without end. */
#pragma once

#include "text/grammar/grammar.h"

node_id regular_intersect(struct grammar *grammar, node_id one, node_id other);
node_id regular_subtract(struct grammar *grammar, node_id one, node_id other);

/* Any symbols, up to and with the first place where `mark` occurs. */
node_id regular_until(struct grammar *grammar, const uint32_t *mark, size_t count);
/* Any text of a model's symbols that has no such start. */
node_id regular_except(struct grammar *grammar, node_id start);
