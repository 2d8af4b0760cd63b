/* Per-layer embeddings: each layer has a small one of its own for every token, which it gates with
 * the residual stream and adds to that. */
#pragma once

#include "model/layers/stack.h"

/* After the embedding. The table is most of a model's bytes and is only looked up, so it is a block
 * that leaves a small device early. */
void load_layer_embeddings(struct loader *loader, const struct config *config);
void load_layer_input(struct loader *loader, const struct config *config, size_t layer);

/* From the embedded batch: [rows, layers * input_width]. It moves on to the table's block. */
struct tensor *embed_for_layers(const struct pass *pass, struct tensor *embedded);
/* `input` is the layer's share of that. */
struct tensor *add_layer_input(const struct pass *pass, struct tensor *x, struct tensor *input);
