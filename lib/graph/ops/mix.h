/* X [rows, used, n], Y [rows, used], RESIDUAL? -> sum over `used` of X * Y, plus residual */
#pragma once

#include "graph/ports.h"

struct tensor *graph_mix(struct graph *graph, struct tensor *x, struct tensor *weights,
                         struct tensor *residual);
