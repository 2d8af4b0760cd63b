#include "graph/define.h"

struct route graph_route(struct graph *graph, struct tensor *logits, size_t used, bool renormalise)
{
    struct node node = {.op = OP_ROUTE,
                        .params = {.count = (uint32_t)used, .renormalise = renormalise},
                        .in = {[IN_X] = logits}};
    graph_append(graph, &node);
    return (struct route){node.out[0], node.out[1]};
}

static const char *infer(const struct node *node, struct results *results)
{
    const struct tensor *x = node->in[IN_X];
    if (!is_f32_matrix(x) || node->params.count == 0 || node->params.count > tensor_width(x))
        return "more experts are used than exist, or none";
    produce(results, 0, TYPE_I32, SHAPE(tensor_rows(x), node->params.count));
    produce(results, 1, TYPE_F32, results->shapes[0]);
    return NULL;
}

static void reference(const struct node *node, const struct operands *operands)
{
    size_t count = tensor_width(node->in[IN_X]), used = node->params.count;
    for (size_t row = 0; row < tensor_rows(node->in[IN_X]); row++) {
        const float *logits = (const float *)operands->in[IN_X] + row * count;
        int32_t *experts = (int32_t *)operands->out[0] + row * used;
        float *weights = (float *)operands->out[1] + row * used;
        top_k_of_row(logits, count, used, weights, experts, 1);
        double peak = logits[experts[0]], total = 0;
        bool among_used = node->params.renormalise;
        for (size_t i = 0; i < (among_used ? used : count); i++)
            total += exp(logits[among_used ? (size_t)experts[i] : i] - peak);
        for (size_t i = 0; i < used; i++)
            weights[i] = (float)(exp(logits[experts[i]] - peak) / total);
    }
}

static struct tensor *make_example(struct example *example)
{
    const struct extent *extent = &example->extent;
    struct tensor *x = example_tensor(example, TENSOR_INPUT, TYPE_F32,
                                      SHAPE(extent->rows, size_min(extent->width, 131)));
    return graph_route(&example->graph, x, 5, extent->variety).experts;
}

const struct op_traits route_op = {
    .name = "route",
    .required = {[IN_X] = true},
    .infer = infer,
    .reference = reference,
    FORMS({.op = OP_ROUTE, .varieties = 2}),
    .example = make_example,
};
