/* Up to four inputs -> joined along an axis */
#pragma once

#include "graph/ports.h"

struct tensor *graph_concat(struct graph *graph, struct tensor *const *parts, size_t count,
                            size_t axis);
