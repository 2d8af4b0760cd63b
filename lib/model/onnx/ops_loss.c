/* The losses that score a classifier against its labels. */
#include "model/onnx/lowering.h"

#include <inttypes.h>

static void give_loss(struct lowering *at, struct tensor *logarithms)
{
    const struct shape *shape = shape_of(at, 0);
    struct wholes labels = wholes_of(at, 1, NULL);
    size_t classes = shape->sizes[1], rest = shape_span(shape, 2, shape->rank);
    bool ignores = node_attribute(at->operation->node, "ignore_index") != NULL;
    int64_t ignored = whole_attribute(at, "ignore_index", 0);
    if (shape->rank < 2 || labels.count != shape->sizes[0] * rest)
        lowering_refuse(at, "it needs a label for each row of scores");
    int64_t *places = lowering_allocate(at, labels.count, sizeof *places);
    uint8_t *counts = lowering_allocate(at, labels.count, 1);
    if (!places || !counts)
        return;
    for (size_t index = 0; index < labels.count; index++) {
        counts[index] = !ignores || labels.items[index] != ignored;
        places[index] = counts[index] ? labels.items[index] : 0;
        if ((size_t)places[index] >= classes)
            lowering_refuse(at, "label %" PRId64 " is outside its %zu classes", places[index],
                            classes);
    }
    struct shape layout = SHAPE(shape->sizes[0], 1, rest);
    struct tensor *indices = graph_constant(at->graph, TYPE_I64, layout, places);
    struct tensor *counted = graph_constant(at->graph, TYPE_BOOL, layout, counts);
    struct tensor *weights =
        input_of(at, 2) ? operand(at, 2) : graph_expand(at->graph, SCALAR(1), SHAPE(classes));
    lowering_expect(at, weights, SHAPE(classes), "weights");
    weights = WHERE(counted, graph_take(at->graph, weights, indices, 0), SCALAR(0));
    struct tensor *loss = graph_take_elements(
        at->graph, RESHAPED(logarithms, shape->sizes[0], classes, rest), indices, 1);
    loss = WHERE(counted, BINARY(MULTIPLY, UNARY(NEGATE, loss), weights), SCALAR(0));
    if (attribute_is(at, "reduction", "none")) {
        give(at, 0, graph_reshape(at->graph, loss, *shape_of(at, 1)));
        return;
    }
    loss = graph_reduce(at->graph, REDUCE_SUM, loss, 0x7, false);
    if (!attribute_is(at, "reduction", "sum"))
        loss = BINARY(DIVIDE, loss, graph_reduce(at->graph, REDUCE_SUM, weights, 0x7, false));
    give(at, 0, loss);
}

static void lower_likelihood(struct lowering *at)
{
    give_loss(at, operand(at, 0));
}

static void lower_cross_entropy(struct lowering *at)
{
    struct tensor *logarithms = log_softmax(at, operand(at, 0), 1);
    give_loss(at, logarithms);
    give(at, 1, logarithms);
}

/* clang-format off */
#define LOSS(name, lower, yields) \
    {name, lower, NULL, yields, "ignore_index reduction=none|sum|mean", 0, 2, 3, 0x2, .flags = REAL_ONLY}

const struct onnx_op onnx_loss_ops[] = {
    LOSS("NegativeLogLikelihoodLoss", lower_likelihood, "0"),
    LOSS("SoftmaxCrossEntropyLoss", lower_cross_entropy, "00"),
    {0},
};
/* clang-format on */
