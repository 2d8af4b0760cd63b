#include "graph/define.h"

#define MAX_RANKED 1024 /* experts whose order is not that of their logits */

struct route graph_route(struct graph *graph, struct tensor *logits, const struct routing *routing,
                         struct tensor *bias, struct tensor *scales)
{
    struct node node = {.op = OP_ROUTE,
                        .params.routing = *routing,
                        .in = {[IN_X] = logits, [IN_Y] = scales, [IN_BIAS] = bias}};
    graph_append(graph, &node);
    return (struct route){node.out[0], node.out[1]};
}

static bool is_grouped(const struct routing *routing)
{
    return routing->groups_used < routing->groups;
}

static const char *infer(const struct node *node, struct results *results)
{
    const struct tensor *x = node->in[IN_X];
    const struct routing *routing = &node->params.routing;
    size_t count = tensor_width(x);
    if (!is_f32_matrix(x) || routing->used == 0 || routing->used > count)
        return "more experts are used than exist, or none";
    if (!is_absent_or_f32(node->in[IN_BIAS], SHAPE(count)) ||
        !is_absent_or_f32(node->in[IN_Y], SHAPE(count)) || (node->in[IN_BIAS] && !routing->sigmoid))
        return "the bias or the scales do not match the experts";
    if (is_grouped(routing) &&
        (count % routing->groups || count / routing->groups * routing->groups_used < routing->used))
        return "the groups do not match the experts";
    if ((routing->sigmoid || is_grouped(routing)) && count > MAX_RANKED)
        return "there are over 1024 experts";
    produce(results, 0, TYPE_I32, SHAPE(tensor_rows(x), routing->used));
    produce(results, 1, TYPE_F32, results->shapes[0]);
    return NULL;
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static void hide_worse_groups(const struct routing *routing, float *ranks, size_t count)
{
    size_t size = count / routing->groups;
    float worth[MAX_RANKED], sorted[MAX_RANKED];
    int32_t order[MAX_RANKED] = {0};
    for (size_t group = 0; group < routing->groups; group++) {
        float best[2] = {0};
        top_k_of_row(ranks + group * size, size, routing->sigmoid ? 2 : 1, best, order, 1);
        worth[group] = best[0] + best[1];
    }
    top_k_of_row(worth, routing->groups, routing->groups, sorted, order, 1);
    for (size_t place = routing->groups_used; place < routing->groups; place++) {
        for (size_t i = 0; i < size; i++)
            ranks[(size_t)order[place] * size + i] = -INFINITY;
    }
}

static void reference(const struct node *node, const struct operands *operands)
{
    const struct routing *routing = &node->params.routing;
    size_t count = tensor_width(node->in[IN_X]), used = routing->used;
    bool reranked = routing->sigmoid || is_grouped(routing);
    for (size_t row = 0; row < tensor_rows(node->in[IN_X]); row++) {
        const float *logits = (const float *)operands->in[IN_X] + row * count;
        int32_t *experts = (int32_t *)operands->out[0] + row * used;
        float *weights = (float *)operands->out[1] + row * used, ranks[MAX_RANKED];
        for (size_t i = 0; reranked && i < count; i++)
            ranks[i] = routing->sigmoid
                           ? (float)(sigmoid(logits[i]) + optional_at(operands->in[IN_BIAS], i))
                           : logits[i];
        if (is_grouped(routing))
            hide_worse_groups(routing, ranks, count);
        top_k_of_row(reranked ? ranks : logits, count, used, weights, experts, 1);
        double peak = logits[experts[0]], total = routing->sigmoid && !routing->renormalise;
        for (size_t i = 0; i < (routing->renormalise ? used : routing->sigmoid ? 0 : count); i++) {
            double logit = logits[routing->renormalise ? (size_t)experts[i] : i];
            total += routing->sigmoid ? sigmoid(logit) : exp(logit - peak);
        }
        for (size_t i = 0; i < used; i++) {
            size_t expert = (size_t)experts[i];
            double weight = routing->sigmoid ? sigmoid(logits[expert]) : exp(logits[expert] - peak);
            weights[i] = (float)(weight / (total + 1e-20) * routing->scale *
                                 (node->in[IN_Y] ? float_at(operands->in[IN_Y], expert) : 1));
        }
    }
}

static struct tensor *make_example(struct example *example)
{
    uint32_t variety = example->extent.variety;
    bool grouped = variety == 2 || variety == 5;
    const struct routing routing = {.used = 5,
                                    .sigmoid = variety >= 3,
                                    .renormalise = variety % 2,
                                    .groups = grouped ? 7 : 0,
                                    .groups_used = grouped ? 2 : 0,
                                    .scale = variety ? 1.5F : 1};
    size_t count = grouped ? 133 : size_min(example->extent.width, 131);
    struct tensor *x =
        example_tensor(example, TENSOR_INPUT, TYPE_F32, SHAPE(example->extent.rows, count));
    struct tensor *bias =
        example_tensor(example, TENSOR_WEIGHT, variety >= 4 ? TYPE_F32 : TYPE_NONE, SHAPE(count));
    struct tensor *scales =
        example_tensor(example, TENSOR_WEIGHT, variety == 1 ? TYPE_F32 : TYPE_NONE, SHAPE(count));
    return graph_route(&example->graph, x, &routing, bias, scales).experts;
}

const struct op_traits route_op = {
    .name = "route",
    .required = {[IN_X] = true},
    .infer = infer,
    .reference = reference,
    FORMS({.op = OP_ROUTE, .varieties = 6}),
    .example = make_example,
};
