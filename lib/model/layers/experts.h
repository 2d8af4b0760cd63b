/* A layer's mixture of experts. The router is in the layer's block, and the experts in the next. */
#pragma once

#include "model/layers/stack.h"

void load_mixture(struct loader *loader, const struct config *config);
/* residual + the weighted sum of the feed-forward blocks that the router picks for each row of x */
struct tensor *mix_experts(const struct pass *pass, struct tensor *x, struct tensor *residual);
