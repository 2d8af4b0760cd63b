#include "graph/graph.h"

#include "base/bytes.h"

#include <stdlib.h>
#include <string.h>

void graph_free(struct graph *graph)
{
    free(graph->nodes);
    arena_free(&graph->arena);
    *graph = (struct graph){0};
}

struct tensor *graph_refuse(struct graph *graph, const char *what, const char *problem)
{
    if (graph->error.status == CLINFER_OK)
        error_set(&graph->error, CLINFER_ERROR_INPUT, what, "%s", problem);
    return NULL;
}

static struct tensor *out_of_memory(struct graph *graph)
{
    error_set(&graph->error, CLINFER_ERROR_MEMORY, "graph", "out of memory");
    return NULL;
}

void *graph_hold(struct graph *graph, const void *data, size_t size)
{
    void *copy = arena_allocate(&graph->arena, size, 1);
    if (!copy)
        return out_of_memory(graph);
    return size ? memcpy(copy, data, size) : copy;
}

struct tensor *graph_temporary(struct graph *graph, enum type type, struct shape shape)
{
    size_t bytes;
    if (graph->error.status != CLINFER_OK)
        return NULL;
    if (!shape_bytes(&shape, type, &bytes))
        return graph_refuse(graph, "graph", "a tensor is too large or has too many axes");
    struct tensor *tensor = arena_allocate(&graph->arena, 1, sizeof *tensor);
    if (!tensor)
        return out_of_memory(graph);
    *tensor = (struct tensor){.type = type, .shape = shape, .id = graph->tensor_count++};
    return tensor;
}

static const char *check_ports(const struct node *node)
{
    for (size_t port = 0; port < PORT_COUNT; port++) {
        const struct tensor *input = node->in[port];
        size_t bytes;
        if (input ? input->replaced : op_traits(node->op)->required >> port & 1)
            return "an input is missing";
        if (input && (!shape_bytes(&input->shape, input->type, &bytes) || bytes == 0))
            return "an input is empty, too large or not a whole number of blocks";
    }
    return NULL;
}

struct tensor *graph_append(struct graph *graph, struct node *node)
{
    if (graph->error.status != CLINFER_OK)
        return NULL;
    const struct op_traits *traits = op_traits(node->op);
    struct results results = {0};
    const char *problem = check_ports(node);
    if (!problem)
        problem = traits->infer(node, &results);
    if (problem)
        return graph_refuse(graph, traits->name, problem);
    for (size_t index = 0; index < MAX_RESULTS && results.types[index]; index++) {
        if (!node->out[index])
            node->out[index] = graph_temporary(graph, results.types[index], results.shapes[index]);
        if (!node->out[index])
            return NULL;
    }
    if (!array_reserve(&graph->nodes, &graph->node_capacity, graph->node_count + 1, sizeof *node))
        return out_of_memory(graph);
    node->block = graph->block;
    graph->nodes[graph->node_count++] = *node;
    return node->out[0];
}

#define APPEND(...) graph_append(graph, &(struct node){__VA_ARGS__})

struct tensor *graph_input(struct graph *graph, enum type type, struct shape shape,
                           const void *data)
{
    struct tensor *input = graph_temporary(graph, type, shape);
    if (input) {
        input->kind = TENSOR_INPUT;
        input->data = data;
    }
    return input;
}

static bool is_unclaimed_result(const struct tensor *tensor)
{
    const struct tensor *root = tensor_root(tensor);
    return root && root->kind == TENSOR_TEMPORARY && !root->result;
}

void graph_output(struct graph *graph, struct tensor *tensor, void *result)
{
    if (graph->error.status != CLINFER_OK)
        return;
    if (is_unclaimed_result(tensor))
        tensor_root(tensor)->result = result;
    else
        graph_refuse(graph, "graph", "only the result of an op can be an output, and only once");
}

/* Whether the op that produces `tensor`, or a later one, uses `state`. */
static bool is_used_since(const struct graph *graph, const struct tensor *tensor,
                          const struct tensor *state)
{
    bool used = false, found = false;
    for (size_t index = graph->node_count; index-- > 0 && !found;) {
        const struct node *node = &graph->nodes[index];
        for (size_t port = 0; port < PORT_COUNT; port++)
            used |= tensor_root(node->in[port]) == state;
        for (size_t result = 0; result < MAX_RESULTS; result++) {
            used |= tensor_root(node->out[result]) == state;
            found |= node->out[result] == tensor;
        }
    }
    return used;
}

struct tensor *graph_keep(struct graph *graph, struct tensor *tensor, struct tensor *kept)
{
    if (graph->error.status != CLINFER_OK)
        return NULL;
    if (!is_unclaimed_result(tensor) || kept->kind != TENSOR_STATE || kept->type != tensor->type ||
        !shape_equal(&kept->shape, &tensor->shape))
        return graph_refuse(graph, "graph", "a result can be kept only in a state like it");
    if (is_used_since(graph, tensor_root(tensor), tensor_root(kept)))
        return graph_refuse(graph, "graph",
                            "a result would overwrite a state that is still in use");
    /* Aliases of the result follow it, and its op may know it by another shape. */
    struct tensor *root = tensor_root(tensor);
    root->base = kept;
    root->kind = TENSOR_STATE;
    tensor->replaced = true;
    for (struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (size_t port = 0; port < PORT_COUNT; port++)
            node->in[port] = node->in[port] == tensor ? kept : node->in[port];
        for (size_t index = 0; index < MAX_RESULTS; index++)
            node->out[index] = node->out[index] == tensor ? kept : node->out[index];
    }
    return kept;
}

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

struct tensor *graph_matmul(struct graph *graph, struct tensor *x, struct tensor *weight,
                            struct tensor *experts)
{
    return APPEND(.op = OP_MATMUL,
                  .in = {[IN_X] = x, [IN_WEIGHT] = weight, [IN_EXPERTS] = experts});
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

struct tensor *graph_project(struct graph *graph, struct tensor *x,
                             const struct projection *projection)
{
    struct node node = normed_node(OP_PROJECT, x, &projection->norm);
    connect_linear(&node, 0, &projection->linear);
    node.in[IN_RESIDUAL] = projection->residual;
    node.params.activation = projection->activation;
    node.params.soft_cap = projection->soft_cap;
    return graph_append(graph, &node);
}

struct tensor *graph_gated(struct graph *graph, struct tensor *x, const struct gated *gated)
{
    struct node node = normed_node(OP_GATED, x, &gated->norm);
    node.in[IN_WEIGHT] = gated->gate;
    node.in[IN_WEIGHT + 1] = gated->up;
    node.in[IN_EXPERTS] = gated->experts;
    node.params.activation = gated->activation;
    return graph_append(graph, &node);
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
                         [IN_LENGTHS] = attention->lengths});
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

size_t graph_decompose(struct graph *graph, const struct node *node,
                       struct node parts[static MAX_PARTS])
{
    struct node fused = *node; /* appending may move the graph's nodes */
    size_t first = graph->node_count;
    graph->block = fused.block;
    op_traits(fused.op)->decompose(graph, &fused);
    size_t count = graph->error.status == CLINFER_OK ? graph->node_count - first : 0;
    for (size_t index = 0; index < count; index++)
        parts[index] = graph->nodes[first + index];
    graph->node_count = first;
    return count;
}
