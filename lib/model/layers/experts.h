/* A layer's mixture of experts. The router is in the layer's block, and the experts in the next. */
#pragma once

#include "model/layers/stack.h"

void load_mixture(struct loader *loader, const struct config *config);
/* PART_EXPERT_GATE, PART_EXPERT_UP or PART_EXPERT_DOWN, with its bias. */
void load_interleaved(struct loader *loader, enum part part, size_t experts, size_t rows,
                      size_t width);
/* residual (optional) + the weighted sum of the feed-forward blocks that the router picks for each
 * row of x */
struct tensor *mix_experts(const struct pass *pass, struct tensor *x, struct tensor *residual);
