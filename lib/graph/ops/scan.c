#include "graph/lines.h"

struct tensor *graph_cumulative_sum(struct graph *graph, struct tensor *x, size_t axis,
                                    bool exclusive, bool reverse)
{
    return append_along(graph, x, axis,
                        &(struct node){.op = OP_SCAN, .params.scan = {exclusive, reverse}});
}

static void reference(const struct node *node, const struct operands *operands)
{
    const struct scan_params *scan = &node->params.scan;
    for (size_t line = 0; line < count_lines(node); line++) {
        const struct line x = line_of(node, operands, line);
        double total = 0;
        for (size_t step = 0; step < x.length; step++) {
            size_t index = scan->reverse ? x.length - 1 - step : step;
            double earlier = total;
            total += line_at(&x, index);
            line_store(&x, operands->out[0], index, scan->exclusive ? earlier : total);
        }
    }
}

static struct tensor *make_example(struct example *example)
{
    size_t option = example->extent.variety / LINE_VARIETIES, axis;
    struct tensor *x = example_lines(example, -3, 5, &axis);
    return graph_cumulative_sum(&example->graph, x, axis, option % 2, option / 2);
}

const struct op_traits scan_op = {
    .name = "scan",
    .required = {[IN_X] = true},
    .reference = reference,
    FORMS({.op = OP_SCAN, .varieties = LINE_VARIETIES * 4}),
    .example = make_example,
};
