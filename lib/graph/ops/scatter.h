/* X, Y (indices), updates -> X with the updates where the indices point: ONNX's ScatterElements and
 * ScatterND. Indices are as in OP_TAKE, but one that is out of range writes nothing. Of updates to
 * one place, any may win. */
#pragma once

#include "graph/ports.h"

struct tensor *graph_scatter_elements(struct graph *graph, struct tensor *x, struct tensor *indices,
                                      struct tensor *updates, size_t axis);
struct tensor *graph_scatter_nd(struct graph *graph, struct tensor *x, struct tensor *indices,
                                struct tensor *updates);
