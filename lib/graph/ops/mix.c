#include "graph/define.h"

struct tensor *graph_mix(struct graph *graph, struct tensor *x, struct route route,
                         struct tensor *bias, struct tensor *residual)
{
    return APPEND(.op = OP_MIX, .in = {[IN_X] = x,
                                       [IN_Y] = route.weights,
                                       [IN_BIAS] = bias,
                                       [IN_EXPERTS] = bias ? route.experts : NULL,
                                       [IN_RESIDUAL] = residual});
}

static const char *infer(const struct node *node, struct results *results)
{
    const struct tensor *x = node->in[IN_X], *y = node->in[IN_Y];
    size_t rows = tensor_rows(y), width = tensor_width(x);
    if (!is_f32_matrix(y) || !is_f32(x, SHAPE(rows, tensor_width(y), width)) ||
        !is_absent_or_f32(node->in[IN_RESIDUAL], SHAPE(rows, width)))
        return "the weights or the residual do not match the input";
    const struct tensor *bias = node->in[IN_BIAS], *experts = node->in[IN_EXPERTS];
    if (bias && (!is_f32(bias, SHAPE(tensor_rows(bias), width)) || !experts ||
                 !is_absent_or_i32(experts, y->shape)))
        return "the bias or the experts do not match the input";
    produce(results, 0, TYPE_F32, SHAPE(rows, width));
    return NULL;
}

static void reference(const struct node *node, const struct operands *operands)
{
    const float *x = operands->in[IN_X], *weights = operands->in[IN_Y];
    const int32_t *experts = operands->in[IN_EXPERTS];
    size_t width = tensor_width(node->in[IN_X]), used = tensor_width(node->in[IN_Y]);
    for (size_t index = 0; index < shape_count(&node->out[0]->shape); index++) {
        double sum = optional_at(operands->in[IN_RESIDUAL], index);
        size_t first = index / width * used;
        for (size_t part = first; part < first + used; part++) {
            size_t own = experts ? (size_t)experts[part] * width + index % width : 0;
            sum += (x[part * width + index % width] + optional_at(operands->in[IN_BIAS], own)) *
                   weights[part];
        }
        ((float *)operands->out[0])[index] = (float)sum;
    }
}

static struct tensor *make_example(struct example *example)
{
    size_t rows = example->extent.rows, width = example->extent.width, used = 5;
    struct tensor *x = example_tensor(example, TENSOR_INPUT, TYPE_F32, SHAPE(rows, used, width));
    struct tensor *y = example_tensor(example, TENSOR_INPUT, TYPE_F32, SHAPE(rows, used));
    enum type optional = example->extent.variety ? TYPE_F32 : TYPE_NONE;
    struct tensor *bias = example_tensor(example, TENSOR_WEIGHT, optional, SHAPE(7, width));
    if (bias)
        example_choices(example, IN_EXPERTS, SHAPE(rows, used), 7);
    return graph_mix(&example->graph, x, (struct route){example->node.in[IN_EXPERTS], y}, bias,
                     example_tensor(example, TENSOR_INPUT, optional, SHAPE(rows, width)));
}

const struct op_traits mix_op = {
    .name = "mix",
    .required = {[IN_X] = true, [IN_Y] = true},
    .infer = infer,
    .reference = reference,
    FORMS({.op = OP_MIX, .in[IN_EXPERTS] = TYPE_I32, .varieties = 2}),
    .example = make_example,
};
