/* WEIGHT [n, width] of any type (a temporary too), BATCH -> scale * the rows that `column`
 * of the batch names, [count, width] */
#pragma once

#include "graph/ports.h"

struct tensor *graph_gather(struct graph *graph, struct tensor *table, struct tensor *batch,
                            enum batch_column column, size_t count, float scale);
