#include "graph/define.h"

void connect_norm(struct node *node, const struct norm *norm)
{
    node->params.norm = norm->kind;
    node->params.epsilon = norm->epsilon;
    node->in[IN_NORM_WEIGHT] = norm->weight;
    node->in[IN_NORM_BIAS] = norm->bias;
}

struct tensor *graph_norm(struct graph *graph, struct tensor *x, const struct norm *norm,
                          struct tensor *residual)
{
    if (!norm->weight)
        return residual ? graph_add(graph, x, residual) : x;
    struct node node = {.op = OP_NORM, .in = {[IN_X] = x, [IN_RESIDUAL] = residual}};
    connect_norm(&node, norm);
    return graph_append(graph, &node);
}

void split_off_norm(struct graph *graph, const struct node *node)
{
    struct norm norm = {node->params.norm, node->params.epsilon, node->in[IN_NORM_WEIGHT],
                        node->in[IN_NORM_BIAS]};
    struct node rest = *node;
    rest.in[IN_X] = graph_norm(graph, node->in[IN_X], &norm, NULL);
    rest.in[IN_NORM_WEIGHT] = rest.in[IN_NORM_BIAS] = NULL;
    rest.params.norm = NORM_RMS;
    graph_append(graph, &rest);
}

const char *check_norm(const struct node *node, size_t span)
{
    if (!is_absent_or_f32(node->in[IN_NORM_WEIGHT], SHAPE(span)) ||
        !is_absent_or_f32(node->in[IN_NORM_BIAS], SHAPE(span)))
        return "the norm's weight or bias does not match its input";
    return NULL;
}

static const char *infer(const struct node *node, struct results *results)
{
    const struct tensor *x = node->in[IN_X];
    size_t span = tensor_width(node->in[IN_NORM_WEIGHT]);
    if (x->type != TYPE_F32 || tensor_width(x) % span != 0)
        return "rows are not a multiple of the norm's weight";
    if (!is_absent_or_f32(node->in[IN_RESIDUAL], x->shape))
        return "the residual has another shape";
    produce(results, 0, TYPE_F32, x->shape);
    return check_norm(node, span);
}

static void reference(const struct node *node, const struct operands *operands)
{
    size_t span = tensor_width(node->in[IN_NORM_WEIGHT]);
    const float *x = operands->in[IN_X];
    float *out = operands->out[0];
    for (size_t start = 0; start < shape_count(&node->in[IN_X]->shape); start += span) {
        double mean = 0, variance = 0;
        for (size_t i = 0; i < span && node->params.norm == NORM_LAYER; i++)
            mean += x[start + i] / (double)span;
        for (size_t i = 0; i < span; i++)
            variance += (x[start + i] - mean) * (x[start + i] - mean) / (double)span;
        for (size_t i = 0; i < span; i++) {
            double normal = (x[start + i] - mean) / sqrt(variance + node->params.epsilon);
            out[start + i] = (float)(normal * float_at(operands->in[IN_NORM_WEIGHT], i) +
                                     optional_at(operands->in[IN_NORM_BIAS], i) +
                                     optional_at(operands->in[IN_RESIDUAL], start + i));
        }
    }
}

static bool is_fused(const struct node *node)
{
    return node->params.scale != 0;
}

static void decompose(struct graph *graph, const struct node *node)
{
    struct node plain = *node;
    plain.params.scale = 0;
    plain.out[0] = NULL;
    struct tensor *normed = graph_append(graph, &plain);
    graph_multiply(graph, normed, graph_scalar(graph, node->params.scale));
    deliver(graph, node->out[0]);
}

static struct tensor *make_example(struct example *example)
{
    size_t width = example->extent.width;
    struct shape shape = SHAPE(example->extent.rows, width);
    uint32_t variety = example->extent.variety;
    struct norm norm = {.kind = variety % 2 ? NORM_LAYER : NORM_RMS, .epsilon = 1e-5F};
    norm.weight = example_tensor(example, TENSOR_WEIGHT, TYPE_F32, SHAPE(width));
    norm.bias =
        example_tensor(example, TENSOR_WEIGHT, variety % 2 ? TYPE_F32 : TYPE_NONE, SHAPE(width));
    struct tensor *residual =
        example_tensor(example, TENSOR_INPUT, variety / 2 ? TYPE_F32 : TYPE_NONE, shape);
    struct node node = {.op = OP_NORM, .params.scale = variety == 2 ? 0.75F : 0};
    node.in[IN_X] = example_tensor(example, TENSOR_INPUT, TYPE_F32, shape);
    node.in[IN_RESIDUAL] = residual;
    connect_norm(&node, &norm);
    return graph_append(&example->graph, &node);
}

const struct op_traits norm_op = {
    .name = "norm",
    .required = {[IN_X] = true, [IN_NORM_WEIGHT] = true},
    .infer = infer,
    .reference = reference,
    .decompose = decompose,
    .is_fused = is_fused,
    FORMS({.op = OP_NORM, .varieties = 4}),
    .example = make_example,
};
