/* X (queries), KEYS, VALUES (this batch's), QUERY_NORM?, KEY_NORM? (RMS, per head), ROPE?,
 * BATCH -> 0: the queries, normed and turned; 1, 2: the key and value states */
#include "graph/heads.h"

static const char *infer(const struct node *node, struct results *results)
{
    const struct tensor *parts[] = {node->in[IN_X], node->in[IN_KEYS], node->in[IN_VALUES]};
    for (size_t index = 0; index < COUNT_OF(parts); index++) {
        if (!is_f32_matrix(parts[index]))
            return "an input is not an fp32 matrix";
        produce(results, index, TYPE_F32, parts[index]->shape);
    }
    return infer_stored_heads(node, results);
}

static struct tensor *turned_heads(struct graph *graph, const struct node *node, struct tensor *x,
                                   struct tensor *norm_weight)
{
    if (norm_weight)
        x = graph_norm(graph, x, &(struct norm){NORM_RMS, node->params.epsilon, norm_weight, NULL},
                       NULL);
    return graph_rope(graph, x,
                      &(struct self_attention){.rope = node->in[IN_ROPE],
                                               .rope_style = node->params.rope_style,
                                               .paged.batch = node->in[IN_BATCH],
                                               .head_size = node->params.head_size});
}

static void decompose(struct graph *graph, const struct node *node)
{
    if (turned_heads(graph, node, node->in[IN_X], node->in[IN_QUERY_NORM]) == node->in[IN_X])
        graph_unary(graph, FUNCTION_IDENTITY, node->in[IN_X]);
    deliver(graph, node->out[0]);
    graph_store(graph, turned_heads(graph, node, node->in[IN_KEYS], node->in[IN_KEY_NORM]),
                node->in[IN_BATCH], node->out[1]);
    graph_store(graph, node->in[IN_VALUES], node->in[IN_BATCH], node->out[2]);
}

static struct tensor *make_example(struct example *example)
{
    struct head_widths widths = example_heads(example, 1, 2);
    example_port(example, IN_X, SHAPE(example->extent.rows, widths.queries));
    example_port(example, IN_KEYS, SHAPE(example->extent.rows, widths.keys));
    example_port(example, IN_VALUES, SHAPE(example->extent.rows, widths.keys));
    return graph_append(&example->graph, &example->node);
}

const struct op_traits rope_store_op = {
    .name = "rope_store",
    .required = {[IN_X] = true, [IN_KEYS] = true, [IN_VALUES] = true, [IN_BATCH] = true},
    .infer = infer,
    .decompose = decompose,
    FORMS({.op = OP_ROPE_STORE,
           .params.head_size = 32,
           .in = {TYPE_F32, [IN_BATCH] = TYPE_I32, [IN_KEYS] = TYPE_F32, [IN_VALUES] = TYPE_F32},
           .out = {TYPE_F32, TYPE_F16, TYPE_Q8_0}}),
    .form_of = form_of_ports,
    .example = make_example,
};
