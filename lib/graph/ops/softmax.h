/* X -> its softmax along an axis, or the logarithm of that */
#pragma once

#include "graph/ports.h"

struct tensor *graph_softmax(struct graph *graph, struct tensor *x, size_t axis);
struct tensor *graph_log_softmax(struct graph *graph, struct tensor *x, size_t axis);
