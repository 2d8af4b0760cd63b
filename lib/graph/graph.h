/* Building graphs. The first error is latched and later calls return NULL, so a model is written
 * as its equations and checked once, by plan_create. Shapes are validated here.
 * The ops' builders are in ops.h. */
#pragma once

#include "base/arena.h"
#include "base/latch.h"
#include "graph/op.h"

struct graph {
    struct node *nodes;
    size_t node_count, node_capacity;
    size_t tensor_count;
    size_t block; /* given to the nodes added from now on */
    struct arena arena;
    clinfer_error error;
};

/* A zeroed graph is empty and ready. */
void graph_free(struct graph *graph);

/* `data` is read at the start of every run. */
struct tensor *graph_input(struct graph *graph, enum type type, struct shape shape,
                           const void *data);
/* Every run ends by copying `tensor` to `result`. */
void graph_output(struct graph *graph, struct tensor *tensor, void *result);
/* Makes the op that produced `tensor` write the caller's state `kept` instead, and returns that.
 * This is how a plan is cut where a shape depends on data: one segment keeps its large results
 * where they are and outputs the numbers from which the next segment's graph is built. */
struct tensor *graph_keep(struct graph *graph, struct tensor *tensor, struct tensor *kept);

/* `data` is copied now and sent with each run, so this is for small tensors that belong to one
 * graph. What every graph of a model shares is better a weight. */
struct tensor *graph_constant(struct graph *graph, enum type type, struct shape shape,
                              const void *data);
/* An f32 constant of rank 0. Like any constant or weight of one value, it costs nothing as an
 * operand of an element-wise function. */
struct tensor *graph_scalar(struct graph *graph, float value);
/* Free: the result is an alias, which any op, graph_output and graph_keep accept. */
struct tensor *graph_reshape(struct graph *graph, struct tensor *x, struct shape shape);

/* Lets a policy that names `role` keep the nodes of `op` so far on the CPU. See op_traits. */
void graph_give_role(struct graph *graph, enum op op, const char *role);

/* The fusion pass, which has nothing to do with the nodes that decompose.
 * Rewrites a finished graph into fewer nodes with the same outputs and states, and drops the
 * nodes that neither needs. Call it last, after graph_output and graph_keep. */
void graph_fuse(struct graph *graph);
/* Likewise for a decoder's graph of one token. A policy's `cpu_ops` cannot name what it joins. */
void graph_fuse_token(struct graph *graph);

/* Latches an error and returns NULL. */
struct tensor *graph_refuse(struct graph *graph, const char *what, const char *problem);
/* Zeroed memory, or a copy, that lives as long as the graph. NULL comes with a latched error. */
void *graph_allocate(struct graph *graph, size_t count, size_t size);
void *graph_hold(struct graph *graph, const void *data, size_t size);
/* For an op whose builder decides what it produces. */
struct tensor *graph_temporary(struct graph *graph, enum type type, struct shape shape);
/* Validates and appends any node, creating the results that are NULL. Returns result 0. */
struct tensor *graph_append(struct graph *graph, struct node *node);
/* Makes result 0 first, and appends nothing if that is empty. */
struct tensor *graph_append_unless_empty(struct graph *graph, enum type type, struct shape shape,
                                         struct node *node);

#define MAX_PARTS 8

/* The parts of a fused node, which are not added to the graph. 0 after an error. */
size_t graph_decompose(struct graph *graph, const struct node *node,
                       struct node parts[static MAX_PARTS]);
