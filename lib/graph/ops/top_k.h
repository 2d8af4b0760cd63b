/* X [rows, width] -> i32 [rows, count, 2]: each row's `count` largest values, best first, as the
 * bits of the value and its index. They are one tensor so that one read fetches both. Ties go to
 * the lower index. NaN becomes minus infinity, and -0 becomes 0. */
#pragma once

#include "graph/ports.h"

/* What devices take. */
#define TOP_K_MAX_COUNT 128
#define TOP_K_MAX_WIDTH 294912

struct tensor *graph_top_k(struct graph *graph, struct tensor *x, size_t count);
/* One row's on the host, written `step` apart. */
void top_k_of_row(const float *x, size_t width, size_t count, float *values, int32_t *indices,
                  size_t step);
