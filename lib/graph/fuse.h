/* What the parts of graph_fuse share. */
#pragma once

#include "graph/array_op.h"

/* A temporary's place in the graph. */
struct usage {
    struct node *producer;
    size_t readers; /* ports that read it, and one more if it is an output */
};

struct fusion {
    struct graph *graph;
    struct usage *usages; /* by tensor id */
    size_t *state_writes; /* for each node, how many before it write a state */
};

/* NULL unless `tensor` is a temporary, or an alias of one. */
struct usage *fusion_usage(const struct fusion *fusion, const struct tensor *tensor);
/* The node that computes `tensor`, if it may run as late as `consumer`. */
struct node *fusion_producer(const struct fusion *fusion, const struct node *consumer,
                             const struct tensor *tensor);
/* Puts `replacement` in the place of `node`, whose result it takes over. Nodes that nothing reads
 * any more are dropped. */
void fusion_replace(struct fusion *fusion, struct node *node, const struct node *replacement);

/* Each of these tries to make `node` do the work of those that feed it, and says if it did. */
typedef bool rewrite_fn(struct fusion *fusion, struct node *node);
rewrite_fn fuse_pattern, fuse_epilogue, fuse_dense_inputs, fuse_maps;
