/* X, Y (indices) -> the values that they point at: ONNX's Gather, GatherElements and GatherND.
 * Indices are i32 or i64, and negative ones count from the end. One that is out of range reads the
 * nearest end. */
#pragma once

#include "graph/walk.h"

/* `depth` consecutive indices each choose a position below `limits`, `steps` values apart. */
struct indexing {
    struct walk walk; /* over the result, or over a scatter's updates */
    size_t depth, limits[MAX_RANK], steps[MAX_RANK];
};

struct tensor *graph_take(struct graph *graph, struct tensor *x, struct tensor *indices,
                          size_t axis);
struct tensor *graph_take_elements(struct graph *graph, struct tensor *x, struct tensor *indices,
                                   size_t axis);
struct tensor *graph_take_nd(struct graph *graph, struct tensor *x, struct tensor *indices,
                             size_t batch_axes);

/* For OP_SCATTER, whose updates lie as the result of a take would. */

/* What a take reads. Errors are latched. */
struct lookup {
    struct indexing indexing;
    struct shape shape;
};

struct lookup lookup_elements(struct graph *graph, const char *what, const struct tensor *x,
                              const struct tensor *indices, size_t axis);
struct lookup lookup_tuples(struct graph *graph, const char *what, const struct tensor *x,
                            const struct tensor *indices, size_t batch_axes);
const char *infer_indexed(const struct node *node, struct results *results);
/* Where the indices from `place` on point. `inside` may be NULL. */
size_t indexed_offset(const struct node *node, const void *indices, size_t place, bool *inside);
/* All different even when wrapped, as long as there are at most `limit`; some negative, and some
 * out of range. */
struct tensor *example_indices(struct example *example, struct shape shape, size_t limit);
