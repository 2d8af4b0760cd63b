/* The builders of the ops that transformers are made of. */
#include "graph/graph.h"

#define APPEND(...) graph_append(graph, &(struct node){__VA_ARGS__})

struct tensor *graph_gather(struct graph *graph, struct tensor *table, struct tensor *batch,
                            enum batch_column column, size_t count, float scale)
{
    return APPEND(.op = OP_GATHER,
                  .params = {.column = column, .count = (uint32_t)count, .scale = scale},
                  .in = {[IN_WEIGHT] = table, [IN_BATCH] = batch});
}

static struct node normed_node(enum op op, struct tensor *x, const struct norm *norm)
{
    return (struct node){
        .op = op,
        .params = {.norm = norm->kind, .epsilon = norm->epsilon},
        .in = {[IN_X] = x, [IN_NORM_WEIGHT] = norm->weight, [IN_NORM_BIAS] = norm->bias}};
}

struct tensor *graph_norm(struct graph *graph, struct tensor *x, const struct norm *norm,
                          struct tensor *residual)
{
    if (!norm->weight)
        return residual ? graph_add(graph, x, residual) : x;
    struct node node = normed_node(OP_NORM, x, norm);
    node.in[IN_RESIDUAL] = residual;
    return graph_append(graph, &node);
}

struct tensor *graph_add(struct graph *graph, struct tensor *x, struct tensor *y)
{
    return APPEND(.op = OP_ADD, .in = {[IN_X] = x, [IN_Y] = y});
}

struct tensor *graph_multiply(struct graph *graph, struct tensor *x, struct tensor *y)
{
    return APPEND(.op = OP_MULTIPLY, .in = {[IN_X] = x, [IN_Y] = y});
}

struct tensor *graph_cast(struct graph *graph, struct tensor *x, enum type type)
{
    return APPEND(.op = OP_CAST, .in = {[IN_X] = x},
                  .out = {x ? graph_temporary(graph, type, x->shape) : NULL});
}

static void connect_linear(struct node *node, size_t index, const struct linear *linear)
{
    node->in[IN_WEIGHT + index] = linear->weight;
    node->in[IN_BIAS + index] = linear->bias;
}

struct tensor *graph_matmul(struct graph *graph, struct tensor *x, const struct matmul *matmul)
{
    struct node node = normed_node(OP_MATMUL, x, &matmul->norm);
    for (size_t index = 0; index < MAX_RESULTS; index++)
        connect_linear(&node, index, &matmul->linear[index]);
    node.in[IN_EXPERTS] = matmul->experts;
    node.in[IN_RESIDUAL] = matmul->residual;
    node.params.gated = matmul->gated;
    node.params.activation = matmul->activation;
    node.params.soft_cap = matmul->soft_cap;
    node.params.slope = matmul->slope;
    struct tensor *first = graph_append(graph, &node);
    for (size_t index = 0; matmul->results && index < MAX_RESULTS; index++)
        matmul->results[index] = node.out[index];
    return first;
}

struct tensor *graph_self_attention(struct graph *graph, struct tensor *x,
                                    const struct self_attention *attention)
{
    struct node qkv = normed_node(OP_QKV, x, &attention->norm);
    connect_linear(&qkv, 0, &attention->query);
    connect_linear(&qkv, 1, &attention->key);
    connect_linear(&qkv, 2, &attention->value);
    qkv.in[IN_QUERY_NORM] = attention->query_norm;
    qkv.in[IN_KEY_NORM] = attention->key_norm;
    qkv.in[IN_ROPE] = attention->rope;
    qkv.in[IN_BATCH] = attention->batch;
    qkv.out[1] = attention->key_cache;
    qkv.out[2] = attention->value_cache;
    qkv.params.rope_style = attention->rope_style;
    qkv.params.head_size = attention->head_size;
    struct tensor *queries = graph_append(graph, &qkv);
    return APPEND(.op = OP_ATTENTION,
                  .params = {.head_size = attention->head_size,
                             .window = attention->window,
                             .span = attention->span,
                             .one_sequence = attention->one_sequence,
                             .scale = attention->scale,
                             .soft_cap = attention->soft_cap},
                  .in = {[IN_X] = queries,
                         [IN_KEYS] = attention->key_cache,
                         [IN_VALUES] = attention->value_cache,
                         [IN_BATCH] = attention->batch,
                         [IN_ANCESTRY] = attention->ancestry});
}

struct tensor *graph_full_attention(struct graph *graph, struct tensor *queries,
                                    const struct full_attention *attention)
{
    return APPEND(.op = OP_ATTENTION,
                  .params = {.head_size = attention->head_size,
                             .span = attention->span,
                             .bidirectional = true,
                             .scale = attention->scale},
                  .in = {[IN_X] = queries,
                         [IN_KEYS] = attention->keys,
                         [IN_VALUES] = attention->values,
                         [IN_LENGTHS] = attention->lengths,
                         [IN_MASK] = attention->mask});
}

struct route graph_route(struct graph *graph, struct tensor *logits, size_t used, bool renormalise)
{
    struct node node = {.op = OP_ROUTE,
                        .params = {.count = (uint32_t)used, .renormalise = renormalise},
                        .in = {[IN_X] = logits}};
    graph_append(graph, &node);
    return (struct route){node.out[0], node.out[1]};
}

struct tensor *graph_mix(struct graph *graph, struct tensor *x, struct tensor *weights,
                         struct tensor *residual)
{
    return APPEND(.op = OP_MIX, .in = {[IN_X] = x, [IN_Y] = weights, [IN_RESIDUAL] = residual});
}
