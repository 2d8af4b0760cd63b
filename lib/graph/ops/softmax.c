#include "graph/lines.h"

struct tensor *graph_softmax(struct graph *graph, struct tensor *x, size_t axis)
{
    return append_along(graph, x, axis,
                        &(struct node){.op = OP_SOFTMAX, .params.logarithm = false});
}

struct tensor *graph_log_softmax(struct graph *graph, struct tensor *x, size_t axis)
{
    return append_along(graph, x, axis, &(struct node){.op = OP_SOFTMAX, .params.logarithm = true});
}

static void reference(const struct node *node, const struct operands *operands)
{
    for (size_t line = 0; line < count_lines(node); line++) {
        const struct line x = line_of(node, operands, line);
        double peak = line_at(&x, line_extreme(REDUCE_MAX, &x)), total = 0;
        for (size_t index = 0; index < x.length; index++)
            total += exp(line_at(&x, index) - peak);
        for (size_t index = 0; index < x.length; index++) {
            double shifted = line_at(&x, index) - peak;
            line_store(&x, operands->out[0], index,
                       node->params.logarithm ? shifted - log(total) : exp(shifted) / total);
        }
    }
}

static struct tensor *make_example(struct example *example)
{
    size_t option = example->extent.variety / LINE_VARIETIES, axis;
    struct tensor *x = example_lines(example, -3, 5, &axis);
    return (option ? graph_log_softmax : graph_softmax)(&example->graph, x, axis);
}

const struct op_traits softmax_op = {
    .name = "softmax",
    .required = {[IN_X] = true},
    .reference = reference,
    FORMS({.op = OP_SOFTMAX, .varieties = LINE_VARIETIES * 2}),
    .example = make_example,
};
