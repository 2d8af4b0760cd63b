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
    if (!is_f32_matrix(x) || node->params.count > tensor_width(x))
        return "more experts are used than exist";
    produce(results, 0, TYPE_I32, SHAPE(tensor_rows(x), node->params.count));
    produce(results, 1, TYPE_F32, results->shapes[0]);
    return NULL;
}

/* How many logits come before this one. Ties go to the lower index and NaN comes last, so every
 * place is taken exactly once. */
static size_t place_of(const float *logits, size_t count, size_t index)
{
    float own = fmaxf(logits[index], -INFINITY);
    size_t place = 0;
    for (size_t other = 0; other < count; other++) {
        float rival = fmaxf(logits[other], -INFINITY);
        place += rival > own || (rival == own && other < index);
    }
    return place;
}

static void reference(const struct node *node, const struct operands *operands)
{
    size_t count = tensor_width(node->in[IN_X]), used = node->params.count;
    for (size_t row = 0; row < tensor_rows(node->in[IN_X]); row++) {
        const float *logits = (const float *)operands->in[IN_X] + row * count;
        int32_t *experts = (int32_t *)operands->out[0] + row * used;
        float *weights = (float *)operands->out[1] + row * used;
        for (size_t index = 0; index < count; index++) {
            size_t place = place_of(logits, count, index);
            if (place < used)
                experts[place] = (int32_t)index;
        }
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
