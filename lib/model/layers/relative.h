/* T5's relative position bias: what each head adds to a score for the distance from the query to
 * the key. Near distances have a bucket each, and further ones share ever wider buckets. */
#pragma once

#include "model/layers/stack.h"

/* Into the embedding's block, from PART_RELATIVE_BIAS [relative_buckets, heads]. */
void load_relative_bias(struct loader *loader, const struct config *config);
/* At that block: the mask of every layer's self-attention, or NULL if the model has no such bias.
 * A causal pass must have a sequence for each row. */
struct tensor *relative_bias(const struct pass *pass);
