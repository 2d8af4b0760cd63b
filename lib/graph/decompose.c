/* The parts of each fused op. */
#include "graph/definitions.h"
#include "graph/graph.h"

/* Appends a part with the fused node's parameters. */
static struct tensor *append_part(struct graph *graph, const struct node *fused, struct node part)
{
    part.params = fused->params;
    return graph_append(graph, &part);
}

#define PART(kind, ...) append_part(graph, node, (struct node){.op = (kind), .in = {__VA_ARGS__}})

/* Makes the node just appended write the fused node's own result. */
static void deliver(struct graph *graph, struct tensor *result)
{
    if (!latched(&graph->error))
        graph->nodes[graph->node_count - 1].out[0] = result;
}

/* The norm becomes an op of its own, and the rest stays fused. */
static void split_off_norm(struct graph *graph, const struct node *node)
{
    struct norm norm = {node->params.norm, node->params.epsilon, node->in[IN_NORM_WEIGHT],
                        node->in[IN_NORM_BIAS]};
    struct node rest = *node;
    rest.in[IN_X] = graph_norm(graph, node->in[IN_X], &norm, NULL);
    rest.in[IN_NORM_WEIGHT] = rest.in[IN_NORM_BIAS] = NULL;
    rest.params.norm = NORM_RMS;
    graph_append(graph, &rest);
}

/* The product with one weight, which keeps its bias and activation if `whole`. */
static struct tensor *one_product(struct graph *graph, const struct node *node, size_t index,
                                  bool whole)
{
    struct matmul part = {.linear = {{node->in[IN_WEIGHT + index]}},
                          .experts = node->in[IN_EXPERTS]};
    if (whole)
        part.linear[0].bias = node->in[IN_BIAS + index];
    if (whole && index == 0) {
        part.activation = node->params.activation;
        part.soft_cap = node->params.soft_cap;
        part.slope = node->params.slope;
    }
    return graph_matmul(graph, node->in[IN_X], &part);
}

/* A little at a time, so that a backend can take the largest piece that it runs well. */
void decompose_matmul(struct graph *graph, const struct node *node)
{
    if (node->in[IN_NORM_WEIGHT]) {
        split_off_norm(graph, node);
        return;
    }
    if (node->out[1]) {
        for (size_t index = 0; index < MAX_RESULTS && node->out[index]; index++) {
            one_product(graph, node, index, true);
            deliver(graph, node->out[index]);
        }
        return;
    }
    struct tensor *y = one_product(graph, node, 0, node->params.gated);
    if (node->params.gated) {
        y = graph_multiply(graph, y, one_product(graph, node, 1, true));
    } else {
        if (node->in[IN_BIAS])
            y = graph_add(graph, y, node->in[IN_BIAS]);
        if (node->params.activation)
            y = PART(OP_ACTIVATE, [IN_X] = y);
    }
    if (node->in[IN_RESIDUAL])
        graph_add(graph, y, node->in[IN_RESIDUAL]);
    deliver(graph, node->out[0]);
}

static struct tensor *turned_heads(struct graph *graph, const struct node *node, struct tensor *x,
                                   struct tensor *norm_weight)
{
    if (norm_weight)
        x = graph_norm(graph, x, &(struct norm){NORM_RMS, node->params.epsilon, norm_weight, NULL},
                       NULL);
    if (!node->in[IN_ROPE])
        return x;
    return PART(
        OP_ROPE, [IN_X] = x, [IN_ROPE] = node->in[IN_ROPE], [IN_BATCH] = node->in[IN_BATCH]);
}

static void store(struct graph *graph, const struct node *node, struct tensor *x,
                  struct tensor *cache)
{
    graph_append(graph, &(struct node){.op = OP_STORE,
                                       .in = {[IN_X] = x, [IN_BATCH] = node->in[IN_BATCH]},
                                       .out = {cache}});
}

void decompose_rope_store(struct graph *graph, const struct node *node)
{
    if (turned_heads(graph, node, node->in[IN_X], node->in[IN_QUERY_NORM]) == node->in[IN_X])
        graph_cast(graph, node->in[IN_X], TYPE_F32);
    deliver(graph, node->out[0]);
    store(graph, node, turned_heads(graph, node, node->in[IN_KEYS], node->in[IN_KEY_NORM]),
          node->out[1]);
    store(graph, node, node->in[IN_VALUES], node->out[2]);
}

void decompose_qkv(struct graph *graph, const struct node *node)
{
    /* A plain RMS norm is more likely to stay with the products than the heads are. */
    if (node->in[IN_NORM_WEIGHT] && (node->params.norm != NORM_RMS || node->in[IN_NORM_BIAS])) {
        split_off_norm(graph, node);
        return;
    }
    /* The ports before IN_BATCH are the projection's, and the rest are the heads'. */
    struct node project = {.op = OP_MATMUL, .params = node->params};
    struct node heads = {.op = OP_ROPE_STORE,
                         .params = node->params,
                         .out = {node->out[0], node->out[1], node->out[2]}};
    for (size_t port = 0; port < PORT_COUNT; port++)
        (port < IN_BATCH ? &project : &heads)->in[port] = node->in[port];
    heads.in[IN_X] = graph_append(graph, &project);
    heads.in[IN_KEYS] = project.out[1];
    heads.in[IN_VALUES] = project.out[2];
    graph_append(graph, &heads);
}

size_t graph_decompose(struct graph *graph, const struct node *node,
                       struct node parts[static MAX_PARTS])
{
    struct node fused = *node; /* appending may move the graph's nodes */
    size_t first = graph->node_count;
    graph->block = fused.block;
    op_traits(fused.op)->decompose(graph, &fused);
    size_t count = latched(&graph->error) ? 0 : graph->node_count - first;
    for (size_t index = 0; index < count; index++)
        parts[index] = graph->nodes[first + index];
    graph->node_count = first;
    return count;
}
