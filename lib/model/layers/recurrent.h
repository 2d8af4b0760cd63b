/* The mixers that carry a state of fixed size from token to token. */
#pragma once

#include "model/layers/stack.h"

/* Its last projection becomes the layer's PART_ATTENTION_OUTPUT. */
void load_recurrent(struct loader *loader, const struct config *config, enum mixer mixer);
/* A layer's states: in `keys` its convolution's, and in `values` its heads', if it has any. */
struct kv_cache recurrent_states(const struct config *config, enum mixer mixer, size_t slots);
/* The most temporary values that such a mixer has for each row. */
size_t recurrent_row_values(const struct config *config);

/* The halves of a mixer: what every row must go through, and the gate, which only output rows need.
 * `x` is the layer's input. */
struct tensor *recur(const struct pass *pass, enum mixer mixer, struct tensor *x);
struct tensor *gate_mixed(const struct pass *pass, enum mixer mixer, struct tensor *x,
                          struct tensor *mixed);
