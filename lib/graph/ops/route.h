/* X [rows, experts] -> 0: the `count` largest as i32 [rows, count], best first;
 * 1: their softmax weights, summing to 1 if `renormalise` */
#pragma once

#include "graph/ports.h"

struct route {
    struct tensor *experts, *weights;
};

struct route graph_route(struct graph *graph, struct tensor *logits, size_t used, bool renormalise);
