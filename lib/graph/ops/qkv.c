#include "graph/heads.h"

static struct tensor *attend(struct graph *graph, struct tensor *queries,
                             const struct self_attention *attention, const struct paged_rows *rows)
{
    return APPEND(.op = OP_ATTENTION,
                  .params = {.head_size = attention->head_size,
                             .window = attention->window < rows->span ? attention->window : 0,
                             .span = rows->span,
                             .one_sequence = rows->one_sequence,
                             .looks_ahead = rows->looks_ahead,
                             .scale = attention->scale,
                             .soft_cap = attention->soft_cap},
                  .in = {[IN_X] = queries,
                         [IN_BIAS] = attention->sinks,
                         [IN_MASK] = attention->mask,
                         [IN_KEYS] = attention->key_cache,
                         [IN_VALUES] = attention->value_cache,
                         [IN_BATCH] = rows->batch,
                         [IN_PAGES] = rows->pages});
}

/* Completes an OP_QKV or an OP_ROPE_STORE. */
static struct tensor *append_heads(struct graph *graph, struct node node,
                                   const struct self_attention *attention)
{
    node.in[IN_QUERY_NORM] = attention->query_norm;
    node.in[IN_KEY_NORM] = attention->key_norm;
    node.in[IN_ROPE] = attention->rope;
    node.in[IN_BATCH] = attention->paged.batch;
    node.out[1] = attention->key_cache;
    node.out[2] = attention->value_cache;
    node.params.epsilon = attention->norm.epsilon;
    node.params.rope_style = attention->rope_style;
    node.params.head_size = attention->head_size;
    return graph_append(graph, &node);
}

struct tensor *graph_rope_store(struct graph *graph, struct tensor *const qkv[static 3],
                                const struct self_attention *attention)
{
    struct node node = {.op = OP_ROPE_STORE,
                        .in = {[IN_X] = qkv[0], [IN_KEYS] = qkv[1], [IN_VALUES] = qkv[2]}};
    return append_heads(graph, node, attention);
}

struct tensor *graph_self_attention(struct graph *graph, struct tensor *x,
                                    const struct self_attention *attention)
{
    struct tensor *apart[MAX_RESULTS];
    struct matmul matmul = {.norm = attention->norm,
                            .linear = {attention->query, attention->key, attention->value},
                            .results = apart};
    if (!matmul_make_plain(graph, &x, &matmul)) {
        graph_matmul_apart(graph, x, &matmul);
        return graph_attend(graph, graph_rope_store(graph, apart, attention), attention);
    }
    struct node qkv = matmul_node(x, &matmul);
    qkv.op = OP_QKV;
    return graph_attend(graph, append_heads(graph, qkv, attention), attention);
}

struct tensor *graph_attend(struct graph *graph, struct tensor *queries,
                            const struct self_attention *attention)
{
    if (attention->query_scales)
        queries = graph_multiply(graph, queries, attention->query_scales);
    const struct paged_rows *parts = attention->paged.parts;
    if (!queries || !parts[1].batch)
        return attend(graph, queries, attention, parts);
    struct tensor *attended[2];
    for (size_t part = 0, first = 0; part < 2; first += tensor_rows(parts[part++].batch)) {
        struct tensor *own = graph_narrow(graph, queries, 0, first, tensor_rows(parts[part].batch));
        attended[part] = attend(graph, own, attention, &parts[part]);
    }
    return graph_concat(graph, attended, 2, 0);
}

static const char *infer(const struct node *node, struct results *results)
{
    const char *problem = op_traits(OP_MATMUL)->infer(node, results);
    return problem ? problem : infer_stored_heads(node, results);
}

static void decompose(struct graph *graph, const struct node *node)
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
    project.params.roles = MATMUL_PROJECT;
    heads.in[IN_X] = graph_append(graph, &project);
    heads.in[IN_KEYS] = project.out[1];
    heads.in[IN_VALUES] = project.out[2];
    graph_append(graph, &heads);
}

static void add_cost(const struct node *node, struct cost *cost)
{
    op_traits(OP_MATMUL)->cost(node, cost);
}

static struct tensor *make_example(struct example *example)
{
    struct head_widths widths = example_heads(example, 1, 2);
    example_products(example, (size_t[]){widths.queries, widths.keys, widths.keys});
    return graph_append(&example->graph, &example->node);
}

const struct op_traits qkv_op = {
    .name = "qkv",
    .required = {[IN_X] = true,
                 [IN_WEIGHT] = true,
                 [IN_WEIGHT + 1] = true,
                 [IN_WEIGHT + 2] = true,
                 [IN_BATCH] = true},
    .infer = infer,
    .decompose = decompose,
    .cost = add_cost,
    FORMS({.op = OP_QKV,
           .params.head_size = 32,
           .in = {TYPE_F32, [IN_WEIGHT] = TYPE_Q4_K, TYPE_Q4_K, TYPE_Q6_K, [IN_BATCH] = TYPE_I32},
           .out = {TYPE_F32, TYPE_F16, TYPE_F16}}),
    .form_of = form_of_ports,
    .example = make_example,
};
