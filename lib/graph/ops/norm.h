/* X, NORM_WEIGHT [span], NORM_BIAS?, RESIDUAL? -> each run of `span` values normalised,
 * weighted and biased, plus the residual */
#pragma once

#include "graph/ports.h"

/* With a NULL weight, no norm. Weight and bias are fp32. */
struct norm {
    enum norm_kind kind;
    float epsilon;
    struct tensor *weight, *bias;
};

struct tensor *graph_norm(struct graph *graph, struct tensor *x, const struct norm *norm,
                          struct tensor *residual);

/* For the ops that have a norm as their prologue. */
void connect_norm(struct node *node, const struct norm *norm);
const char *check_norm(const struct node *node, size_t span);
/* In a decomposition: appends the norm, and then the rest of the node. */
void split_off_norm(struct graph *graph, const struct node *node);
