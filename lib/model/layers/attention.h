/* A layer's causal attention, over the KV cache. */
#pragma once

#include "model/layers/stack.h"

/* [rows, width] -> [rows, heads * the size of a value] */
struct tensor *attend_causally(struct pass *pass, size_t layer, struct tensor *x);

/* All but the norm before it. */
void load_latent_attention(struct loader *loader, const struct config *config);
struct tensor *attend_to_latents(struct pass *pass, struct tensor *x,
                                 struct self_attention attention);
