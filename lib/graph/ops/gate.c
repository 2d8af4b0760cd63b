#include "graph/define.h"

struct tensor *graph_gate(struct graph *graph, struct tensor *const inputs[static 2],
                          struct tensor *const biases[static 2], struct tensor *experts,
                          const struct gating *gating)
{
    return APPEND(.op = OP_GATE, .params.gating = *gating,
                  .in = {[IN_X] = inputs[0],
                         [IN_Y] = inputs[1],
                         [IN_BIAS] = biases[0],
                         [IN_BIAS + 1] = biases[1],
                         [IN_EXPERTS] = experts});
}

static const char *infer(const struct node *node, struct results *results)
{
    const struct tensor *x = node->in[IN_X], *experts = node->in[IN_EXPERTS],
                        *bias = node->in[IN_BIAS], *second = node->in[IN_BIAS + 1];
    size_t parts = node->in[IN_Y] ? 1 : 2, width = tensor_width(x) / parts;
    size_t rows = tensor_rows(experts), used = tensor_width(experts);
    if (experts->type != TYPE_I32 || !is_f32(x, SHAPE(rows, used, parts * width)) ||
        !is_absent_or_f32(node->in[IN_Y], x->shape))
        return "the gate, up and the experts do not match";
    if (!bias != !second ||
        (bias && (!is_f32(bias, SHAPE(tensor_rows(bias), width)) || !is_f32(second, bias->shape))))
        return "the biases do not match the input";
    produce(results, 0, TYPE_F32, SHAPE(rows, used, width));
    return NULL;
}

static void reference(const struct node *node, const struct operands *operands)
{
    const struct gating *gating = &node->params.gating;
    const struct op_params activation = {.activation = gating->activation};
    const int32_t *experts = operands->in[IN_EXPERTS];
    size_t width = tensor_width(node->out[0]), step = tensor_width(node->in[IN_X]);
    const float *gates = operands->in[IN_X];
    const float *ups = node->in[IN_Y] ? operands->in[IN_Y] : gates + width;
    for (size_t index = 0; index < shape_count(&node->out[0]->shape); index++) {
        size_t row = index / width, column = index % width;
        size_t own = (size_t)experts[row] * width + column;
        double gate = gates[row * step + column] + optional_at(operands->in[IN_BIAS], own);
        double up = ups[row * step + column] + optional_at(operands->in[IN_BIAS + 1], own);
        if (gating->limit > 0) {
            gate = fmin(gate, gating->limit) * gating->slope;
            up = (fmin(fmax(up, -gating->limit), gating->limit) + 1) / gating->slope;
        }
        ((float *)operands->out[0])[index] = (float)(apply_epilogue(&activation, gate, 0) * up);
    }
}

static struct tensor *make_example(struct example *example)
{
    size_t rows = example->extent.rows, width = example->extent.width, used = 3, experts = 4;
    bool clamped = example->extent.variety;
    enum type optional = clamped ? TYPE_F32 : TYPE_NONE;
    struct shape shape = SHAPE(rows, used, clamped ? width : 2 * width);
    struct tensor *inputs[2], *biases[2];
    for (size_t i = 0; i < 2; i++) {
        inputs[i] = example_tensor(example, TENSOR_INPUT, i ? optional : TYPE_F32, shape);
        biases[i] = example_tensor(example, TENSOR_WEIGHT, optional, SHAPE(experts, width));
    }
    example_choices(example, IN_EXPERTS, SHAPE(rows, used), experts);
    return graph_gate(&example->graph, inputs, biases, example->node.in[IN_EXPERTS],
                      clamped ? &(struct gating){ACTIVATION_SILU, 0.75F, 1.702F}
                              : &(struct gating){.activation = ACTIVATION_GELU_TANH});
}

const struct op_traits gate_op = {
    .name = "gate",
    .required = {[IN_X] = true, [IN_EXPERTS] = true},
    .infer = infer,
    .reference = reference,
    FORMS({.op = OP_GATE, .in[IN_EXPERTS] = TYPE_I32, .varieties = 2}),
    .example = make_example,
};
